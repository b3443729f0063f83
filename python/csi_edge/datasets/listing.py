"""The files below a folder, and which of them are recordings."""

import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from csi_edge.errors import CsiWarning, InputError
from csi_edge.formats import sniff
from csi_edge.formats.capture import receiver_order

MAX_FILES = 1_000_000
HIDDEN = re.compile(r"\.|~\$|(__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN)$")
CAPTURE_SUFFIXES = (".pcap", ".pcapng", ".cmplx", ".csi")  # worth a warning when they hold no CSI

_SHARED_SUFFIXES = {".csv", ".txt", ".json", ".npy", ""}  # notes and labels have these too
_NO_DATA_SUFFIXES = {
    *(".md", ".pdf", ".html", ".py", ".m", ".log", ".xml", ".yaml", ".bag"),
    *(".png", ".jpg", ".jpeg", ".bmp", ".svg", ".mp4", ".avi", ".mkv", ".mov", ".wav"),
}


def list_files(root: Path) -> list[Path]:
    """The files below `root` that are not hidden. Links are followed, but not in circles."""
    files, visited, waiting = list[Path](), set(), [root]
    while waiting:
        folder = waiting.pop()
        if (real := os.path.realpath(folder)) in visited:
            continue
        visited.add(real)
        found = [entry for entry in _scan(folder) if not HIDDEN.match(entry.name)]
        waiting += sorted((folder / each.name for each in found if each.is_dir()), reverse=True)
        # A broken link is kept, so that it is named as a lost recording.
        files += [folder / e.name for e in found if e.is_file() or not os.path.exists(e)]  # noqa: PTH110
        if len(files) > MAX_FILES:
            raise InputError(f"{root}: holds more than {MAX_FILES:,} files")
    return sorted(files, key=lambda path: receiver_order(str(path)))


def _scan(folder: Path) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from entries
    except OSError as error:
        warnings.warn(f"{folder}: {error.strerror}; left out", CsiWarning, stacklevel=2)


def recordings_among(files: Sequence[Path]) -> dict[Path, str | None]:
    """The format of each file that holds CSI. Those that only look as if they should have None,
    and will be named as damaged."""
    formats = {path: sniff(path) for path in _one_form_each(files)}
    if len(known := [path for path in formats if formats[path]]) == len(formats):
        return formats
    sizes: dict[str, list[int]] = defaultdict(list)
    for path in known:
        sizes[path.suffix.lower()].append(path.stat().st_size)
    # Notes and labels share some suffixes with recordings, but are far smaller.
    least = dict.fromkeys(CAPTURE_SUFFIXES, 0.0) | {
        suffix: median(each) / 2 * (suffix in _SHARED_SUFFIXES) for suffix, each in sizes.items()
    }
    # Files of an unknown format count where they are the bulk, and belong to no known recording.
    stems, folders = {path.with_suffix("") for path in known}, {path.parent for path in known}
    strangers = Counter(
        path.suffix.lower()
        for path in formats
        if path.suffix.lower() not in _NO_DATA_SUFFIXES
        and path.with_suffix("") not in stems
        and (path.parent not in folders or path.suffix.lower() not in _SHARED_SUFFIXES)
    )
    least = {suffix: 0.0 for suffix, n in strangers.items() if n > 2 * len(known) > 0} | least
    return {
        path: format
        for path, format in formats.items()
        if format or _size(path) >= least.get(path.suffix.lower(), float("inf"))
    }


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _one_form_each(files: Sequence[Path]) -> Sequence[Path]:
    """A .cmplx file is its .dat file decoded."""
    decoded = {path.with_suffix(".dat") for path in files if str(path).endswith(".cmplx")}
    return [path for path in files if path not in decoded] if decoded else files
