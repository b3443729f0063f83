"""Finding a data set's files and their labels."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from csi_edge.datasets.entries import Entry, join_receivers, select, unify_spelling
from csi_edge.datasets.manifest import is_manifest, read_manifest
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.pattern import Pattern
from csi_edge.datasets.recordings import File
from csi_edge.errors import CsiWarning, InputError, blaming
from csi_edge.formats import sniff
from csi_edge.formats.capture import receiver_order

Layout = Literal["manifest", "pattern", "RoboFiSense", "RoboMNIST", "folders"]

MAX_FILES = 1_000_000
_HIDDEN = re.compile(r"\.|~\$|(__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN)$")
_CAPTURE_SUFFIXES = (".pcap", ".pcapng", ".cmplx")  # worth a warning when they hold no CSI
_SPLIT_FOLDERS = {"train", "training", "val", "valid", "validation", "test", "testing"}
_RECEIVER = re.compile(r"(?<![a-z])(?:rx|receiver|sniffer)[-_ ]?[0-9]{1,2}(?![0-9])", re.IGNORECASE)
_TREES: dict[Layout, re.Pattern[str]] = {
    "RoboFiSense": re.compile(
        r"(?:/(?P<location>Loc\d+))?/(?P<label>[^/]+)/(?P<speed>V\d+)/[^/]+_csi\.(?:cmplx|dat)$"
    ),
    "RoboMNIST": re.compile(
        r"/Rp(?P<repetition>\d+)_Ac(?P<label>\d)_V(?P<speed>[a-z]+)_Ar(?P<arm>\d+)"
        r"_UNC(?P<uncertainty>\d+)_Rxall_csi\.json$"
    ),
}


def find_entries(data: Path, options: DataOptions) -> tuple[Path, Layout, list[Entry]]:
    """The data set's folder, where its labels come from, and the entries that were asked for.

    `data` is a folder, a manifest, or the one long recording that `options.manifest` labels.
    """
    if not data.exists():
        raise InputError(f"{data}: no such file or folder")
    root = data if data.is_dir() else data.parent
    manifest = _given_manifest(options, root)
    if data.is_dir() or (manifest is None and not sniff(data)):
        files = list_files(root)
        manifest = manifest or (None if data.is_dir() else data)
    elif manifest or options.pattern:
        files = [data]
    else:
        raise InputError(
            f"{data}: is one recording; give a folder of them, or label it with --manifest"
        )
    pattern = Pattern(options.pattern) if options.pattern else None
    layout, entries = _label(root, files, manifest, pattern)
    if data.is_file() and data != manifest:
        entries = [entry for entry in entries if entry.files[0].path.samefile(data)]
    if not entries:
        raise InputError(f"{data}: holds no recording")
    with blaming(data):
        return root, layout, select(join_receivers(unify_spelling(entries)), options.where)


def list_files(root: Path) -> list[Path]:
    """The files below `root` that are not hidden. Links are followed, but not in circles."""
    files, visited = [], set()
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=_warn_unreadable):
        real = os.path.realpath(folder)
        if real in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not _HIDDEN.match(name))
        paths = (Path(folder, name) for name in names if not _HIDDEN.match(name))
        files += [path for path in paths if path.is_file() or not path.exists()]
        if len(files) > MAX_FILES:
            raise InputError(f"{root}: holds more than {MAX_FILES:,} files")
    return sorted(files, key=lambda path: receiver_order(str(path)))


def _warn_unreadable(error: OSError) -> None:
    warnings.warn(f"{error.filename}: {error.strerror}; left out", CsiWarning, stacklevel=2)


def _given_manifest(options: DataOptions, root: Path) -> Path | None:
    if options.manifest is None:
        return None
    for path in (Path(options.manifest), root / options.manifest):
        if path.is_file():
            return path
    raise InputError(f"{options.manifest}: no such manifest file")


def _label(
    root: Path, files: list[Path], manifest: Path | None, pattern: Pattern | None
) -> tuple[Layout, list[Entry]]:
    if manifest is None and pattern and "label" in pattern.names:
        return "pattern", _by_pattern(root, files, pattern)
    layout, entries = _label_without_pattern(root, files, manifest)
    return layout, [_with_fields(entry, pattern) for entry in entries] if pattern else entries


def _label_without_pattern(
    root: Path, files: list[Path], manifest: Path | None
) -> tuple[Layout, list[Entry]]:
    tables = [p for p in files if p.parent == root and p.suffix.lower() in (".csv", ".tsv")]
    named = [path for path in tables if path.stem.lower() == "manifest"]
    likely = [path for path in tables if re.search("manifest|label", path.stem.lower())]
    manifests = [manifest] if manifest else list(filter(is_manifest, named or likely))
    if len(manifests) > 1:
        raise InputError(
            f"{root}: choose {manifests[0].name} or {manifests[1].name} with --manifest"
        )
    if not manifests:
        for layout, tree in _TREES.items():
            if entries := _by_tree(_one_form_each(files), tree):
                return layout, entries
    if manifests or named:
        return "manifest", read_manifest((manifests or named)[0], root, files)
    return "folders", _by_folder(root, _one_form_each(files))


def _with_fields(entry: Entry, pattern: Pattern) -> Entry:
    """Add what a pattern reads from the path to an entry that has its label from elsewhere."""
    path, receiver = entry.files[0]
    if (values := pattern.match(path)) is None:
        raise InputError(f"{path}: does not match --pattern {pattern.text!r}")
    matched = Entry.of_values(path, values | {"label": entry.label})
    file = File(path, receiver or matched.files[0].receiver)
    return replace(entry, files=(file,), fields=matched.fields | entry.fields)


def _by_pattern(root: Path, files: list[Path], pattern: Pattern) -> list[Entry]:
    matches = {path: values for path in files if (values := pattern.match(path))}
    kept = _recordings(list(matches))
    suffixes = {path.suffix for path in kept}
    others = [
        p for p in files if p not in matches and (p.suffix in suffixes or not kept) and sniff(p)
    ]
    if not kept:
        example = f", such as {others[0].relative_to(root)}" if others else ""
        raise InputError(
            f"{root}: no recording{example and example + ','} matches --pattern {pattern.text!r}"
        )
    if others:
        warnings.warn(
            f"{len(others)} of {len(others) + len(kept)} recordings do not match --pattern and are "
            f"left out, such as {others[0]}",
            CsiWarning,
            stacklevel=2,
        )
    return [Entry.of_values(path, matches[path]) for path in kept]


def _by_tree(files: list[Path], tree: re.Pattern[str]) -> list[Entry]:
    matches = ((path, tree.search(Path(os.path.abspath(path)).as_posix())) for path in files)  # noqa: PTH100
    return [
        Entry.of_values(path, {name: value for name, value in match.groupdict().items() if value})
        for path, match in matches
        if match
    ]


def _by_folder(root: Path, files: list[Path]) -> list[Entry]:
    """The class is the first level of folders at which the recordings differ."""
    recordings = _recordings([path for path in files if path.parent != root])
    if not recordings and any(map(sniff, files)):
        raise InputError(
            f"{root}: its recordings have no labels; put them in a folder for each class, "
            "or give --pattern or --manifest"
        )
    receivers = _receivers_in_paths([str(path.relative_to(root)) for path in recordings])
    folders = [
        [name for name in path.relative_to(root).parts[:-1] if name != receiver] or [str(receiver)]
        for path, receiver in zip(recordings, receivers, strict=True)
    ]
    level, fields = 0, [dict[str, str]() for _ in folders]
    while folders and all(len(parts) > level + 1 for parts in folders):
        names = {parts[level].lower() for parts in folders}
        if len(names) > 1 and not names <= _SPLIT_FOLDERS:
            warnings.warn(
                f"{root}: the classes are the outer folders, such as {folders[0][level]}; "
                "for the inner ones give --pattern '{group}/{label}/*'",
                CsiWarning,
                stacklevel=2,
            )
            break
        if len(names) > 1:
            fields = [{"split": parts[level]} for parts in folders]
        level += 1
    return [
        Entry((File(path, receiver),), parts[level], values)
        for path, receiver, parts, values in zip(
            recordings, receivers, folders, fields, strict=True
        )
    ]


def _receivers_in_paths(paths: list[str]) -> Sequence[str | None]:
    """Names such as rx1, where most paths differ from another only in that name.

    Taken as recordings of their own, two views of one motion could fall on both sides of a split.
    """
    found = [match[0] for path in paths if (match := _RECEIVER.search(path))]
    takes = Counter(path.replace(name, "") for path, name in zip(paths, found, strict=False))
    paired = sum(count for count in takes.values() if count > 1)
    return found if len(found) == len(paths) and 2 * paired > len(paths) else [None] * len(paths)


def _recordings(files: Sequence[Path]) -> list[Path]:
    """The files that hold CSI, and those that look as if they should, to be named as damaged."""
    known = {path for path in files if path.exists() and sniff(path)}
    suffixes = {path.suffix.lower() for path in known} - {".csv", ".txt", ".json", ".npy", ""}
    suffixes.update(_CAPTURE_SUFFIXES)
    return [path for path in files if path in known or path.suffix.lower() in suffixes]


def _one_form_each(files: list[Path]) -> list[Path]:
    """A .cmplx file is its .dat file decoded."""
    decoded = {path.with_suffix(".dat") for path in files if path.suffix == ".cmplx"}
    return [path for path in files if path not in decoded]
