"""Labels from a folder for each class, and which of the files in them are recordings."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median

from csi_edge.datasets.entries import Entry, split_name
from csi_edge.datasets.recordings import File
from csi_edge.errors import InputError
from csi_edge.formats import sniff
from csi_edge.formats.tables import GROUP_NAMES

CAPTURE_SUFFIXES = (".pcap", ".pcapng", ".cmplx", ".csi")  # worth a warning when they hold no CSI
_SHARED_SUFFIXES = {".csv", ".txt", ".json", ".npy", ""}  # notes and labels have these too
_NO_DATA_SUFFIXES = {
    *(".md", ".pdf", ".html", ".py", ".m", ".log", ".xml", ".yaml", ".bag"),
    *(".png", ".jpg", ".jpeg", ".bmp", ".svg", ".mp4", ".avi", ".mkv", ".mov", ".wav"),
}
_GROUP_FOLDER = re.compile(
    rf"(?P<field>{GROUP_NAMES})[-_ ]?[0-9]+"
    r"|(?P<day>(mon|tues|wednes|thurs|fri|satur|sun)day|20[0-9]{2}[-_.]?[01][0-9][-_.]?[0-3][0-9])",
    re.IGNORECASE,
)
RECEIVER = re.compile(r"(?<![a-z])(?:rx|receiver|sniffer)[-_ ]?[0-9]{1,2}(?![0-9])", re.IGNORECASE)


def label_by_folder(root: Path, files: Iterable[Path], left_out: list[str]) -> list[Entry]:
    """The class is the first level of folders at which the recordings differ, groups aside."""
    below = {path: path.parts[len(root.parts) :] for path in files}
    recordings = [path for path in below if below[path][1:]]
    loose = [path for path in below if not below[path][1:]]
    no_labels = InputError(
        f"{root}: its recordings have no labels; put them in a folder for each class, "
        "or give --pattern or --manifest"
    )
    if len(loose) > len(recordings):
        raise no_labels
    if not recordings:
        return []
    if loose:
        left_out.append(
            f"{root}: {len(loose)} recordings are in no class's folder, such as {loose[0].name}"
        )
    receivers = _receivers_in_paths(["/".join(below[path]) for path in recordings])
    folders = [
        [name for name in below[path][:-1] if name != receiver] or [str(receiver)]
        for path, receiver in zip(recordings, receivers, strict=True)
    ]
    levels = list(zip(*folders, strict=False))
    varying = [at for at, names in enumerate(levels) if len(set(names)) > 1] or [len(levels) - 1]
    groups = {at: field for at in varying if (field := group_field(levels[at]))}
    level, *inner = (
        [at for at in varying if at not in groups]
        or [at for at in varying if groups[at] != "split"]
        or [len(levels) - 1]
    )
    if inner and (level in groups or _are_crossed(levels[level], levels[inner[0]])):
        outside, between = "*/" * (len(levels) - 1 - inner[0]) + "*", "*/" * (inner[0] - level - 1)
        raise InputError(
            f"{root}: the classes could be folders such as {levels[level][0]}, or such as "
            f"{levels[inner[0]][0]}; give --pattern '{{label}}/{between}{{group}}/{outside}' for "
            f"the first, or --pattern '{{group}}/{between}{{label}}/{outside}'"
        )
    if groups.pop(level, None) == "split" and len(set(levels[level])) > 1:
        raise no_labels
    return [
        Entry(
            (File(path, receiver),),
            parts[level],
            {
                field: (field == "split" and split_name(parts[at])) or parts[at]
                for at, field in groups.items()
            },
        )
        for path, receiver, parts in zip(recordings, receivers, folders, strict=True)
    ]


def group_field(folders: Sequence[str]) -> str | None:
    """The field of folders such as train and test, user1 and user2, or monday and tuesday."""
    if len(set(map(split_name, set(folders))) - {None}) == len(set(folders)):
        return "split"
    matches = map(_GROUP_FOLDER.fullmatch, set(folders))
    fields = {match and (match["field"] or "day").lower() for match in matches}
    return fields.pop() if len(fields) == 1 else None


def _are_crossed(outer: Sequence[str], inner: Sequence[str]) -> bool:
    """As people and activities are. Numbered folders within each class are only its takes."""
    pairs = set(zip(outer, inner, strict=True))
    numbered = all(name.isdigit() for name in inner) and not any(map(str.isdigit, outer))
    return not numbered and len(pairs) >= 1.5 * len(set(inner))


def _receivers_in_paths(paths: list[str]) -> Sequence[str | None]:
    """Names such as rx1, where most paths differ from another only in that name.

    Taken as recordings of their own, two views of one motion could fall on both sides of a split.
    """
    found = [match[0] for path in paths if (match := RECEIVER.search(path))]
    takes = Counter(path.replace(name, "") for path, name in zip(paths, found, strict=False))
    paired = sum(count for count in takes.values() if count > 1)
    return found if len(found) == len(paths) and 2 * paired > len(paths) else [None] * len(paths)


def recordings_among(files: Sequence[Path]) -> dict[Path, str | None]:
    """The format of each file that holds CSI. Those that only look as if they should have None,
    and will be named as damaged."""
    formats = {path: sniff(path) for path in files}
    if len(known := [path for path in files if formats[path]]) == len(files):
        return formats
    sizes: dict[str, list[int]] = defaultdict(list)
    for path in known:
        sizes[path.suffix.lower()].append(path.stat().st_size)
    # Notes and labels share some suffixes with recordings, but are far smaller.
    least = dict.fromkeys(CAPTURE_SUFFIXES, 0.0) | {
        suffix: median(each) / 2 * (suffix in _SHARED_SUFFIXES) for suffix, each in sizes.items()
    }
    # Files of an unknown format count where they are the bulk, and belong to no known recording.
    stems = {path.with_suffix("") for path in known}
    folders = {path.parent for path in known}
    strangers = Counter(
        path.suffix.lower()
        for path in files
        if path.suffix.lower() not in _NO_DATA_SUFFIXES
        and path.with_suffix("") not in stems
        and (path.parent not in folders or path.suffix.lower() not in _SHARED_SUFFIXES)
    )
    least = {suffix: 0.0 for suffix, n in strangers.items() if n > 2 * len(known) > 0} | least
    return {
        path: format
        for path, format in formats.items()
        if format
        or (
            path.suffix.lower() in least
            and (path.stat().st_size if path.exists() else 0) >= least[path.suffix.lower()]
        )
    }
