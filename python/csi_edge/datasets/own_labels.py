"""Labels that tables and arrays carry themselves: in a column, an array, or a file beside them."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from csi_edge.datasets.entries import Entry, folded, split_name
from csi_edge.datasets.manifest import is_manifest
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.recordings import File
from csi_edge.datasets.segments import Segment
from csi_edge.errors import InputError
from csi_edge.formats import sniff
from csi_edge.formats.matrices.annotations import (
    LABELLED_FORMATS,
    Annotation,
    pairing_key,
    possible_labels,
    read_annotations,
    read_label_file,
)
from csi_edge.formats.matrices.variables import LABEL_WORDS, is_label_name, plain_name

_NUMBER = re.compile(r"\d+")
_LABEL_WORD = re.compile(f"(?<![a-z])({'|'.join(LABEL_WORDS)})(?![a-z])", re.IGNORECASE)
_LABEL_ARRAY = re.compile(r"label[^/]*\.(npy|npz|mat|h5|hdf5)$", re.IGNORECASE)
_FILES_TRIED = 8
_SUFFIXES = (".csv", ".tsv", ".txt", ".npy", ".npz", ".mat", ".h5", ".hdf5")


def pair_label_files(root: Path, files: Sequence[Path]) -> dict[Path, Path]:
    """Each recording's file of labels: named like it, as y_train is, or alone with it."""
    names = {
        path: os.path.relpath(path.with_suffix(""), root).replace(".", "_")
        for path in files
        if str(path).lower().endswith(_SUFFIXES)
    }
    marked = {path for path, name in names.items() if is_label_name(name)}
    alike, beside = defaultdict(list), defaultdict(list)
    for path in names.keys() - marked if marked else ():
        alike[pairing_key(names[path])].append(path)
        beside[path.parent].append(path)
    pairs: dict[Path, Path] = {}
    for path in sorted(marked):
        recordings = list(filter(sniff, alike[pairing_key(names[path])]))
        if not recordings and not pairing_key(path.stem):  # such as labels.npy
            found = list(islice(filter(sniff, beside[path.parent]), 2))
            recordings = found if len(found) == 1 else []
        if recordings and _holds_labels(path):
            pairs |= dict.fromkeys(recordings, path)
    return pairs


def neighbours(recording: Path) -> list[Path]:
    """The few files beside a recording that `pair_label_files` needs, out of maybe thousands."""
    numbers = _NUMBER.findall(recording.stem)
    names = [name for name in os.listdir(recording.parent) if name != recording.name]  # noqa: PTH208
    marked = set(filter(_LABEL_WORD.search, names))
    likely = [name for name in marked if _NUMBER.findall(name.rpartition(".")[0]) in ([], numbers)]
    rival = (name for name in names if name not in marked and name.endswith(recording.suffix))
    return [recording, *map(recording.with_name, chain(likely, islice(rival, 1)))]


def stray_labels(files: Sequence[Path]) -> Path | None:
    """Finds an array of labels without a recording. A list of the classes has no repeats."""
    for path in (each for each in files if _LABEL_ARRAY.search(str(each)) and not sniff(each)):
        with suppress(InputError):
            if len(set(labels := read_label_file(path).tolist())) < len(labels):
                return path
    return None


def _holds_labels(path: Path) -> bool:
    """Whether a file named like labels holds any. y.npy may be a recording of the letter y."""
    if not sniff(path):
        return not is_manifest(path)
    with suppress(InputError):
        return bool(len(read_label_file(path)))
    return False


def label_by_content(
    root: Path,
    recordings: dict[Path, str | None],
    label_files: dict[Path, Path],
    options: DataOptions,
) -> list[Entry]:
    """The entries of the files that carry labels, or have a file of labels beside them."""
    dividing = {plain_name(condition.partition("=")[0]) for condition in options.where}
    entries = [
        _entry(root, path, annotation)
        for path, format in recordings.items()
        if format in (*LABELLED_FORMATS, None)
        for annotation in _read(path, label_files.get(path), options, dividing)
        if annotation.label
    ]
    common = set.intersection(*(set(entry.fields) for entry in entries)) if entries else set()
    return [
        replace(
            entry, fields={name: value for name, value in entry.fields.items() if name in common}
        )
        for entry in entries
    ]


def unread_labels(
    root: Path, recordings: dict[Path, str | None], options: DataOptions
) -> Iterator[tuple[str, list[Entry]]]:
    """Tries columns such as state as labels. Yields each --columns that gives several."""
    paths = [path for path, format in recordings.items() if format in LABELLED_FORMATS]
    some = {path: recordings[path] for path in paths[:: len(paths) // _FILES_TRIED + 1]}
    for name in possible_labels(paths[0]) if paths else ():
        columns = ",".join(filter(None, (options.columns, f"label={name}")))
        try:
            entries = label_by_content(root, some, {}, replace(options, columns=columns))
        except InputError:
            continue
        if len({entry.label for entry in entries}) > 1:
            yield columns, entries


def only_repeat_folders(own: Sequence[Entry], by_folder: Sequence[Entry]) -> bool:
    """Whether the files' labels add nothing to their folders' names, which are easier to read."""
    folders = {entry.files[0].path: entry.label for entry in by_folder}
    if any(entry.files[0].example or entry.files[0].path not in folders for entry in own):
        return False
    pairs = {(entry.label, folders[entry.files[0].path]) for entry in own}
    labels, classes = {label for label, _ in pairs}, {folder for _, folder in pairs}
    is_numbering = all(label.isdigit() or folded(label) == folded(name) for label, name in pairs)
    adds_nothing = len(labels) == 1 or (is_numbering and len(labels) == len(classes))
    return adds_nothing and len(pairs) == len(classes) and len(set(folders.values())) > 1


def divide_stacks(entries: Sequence[Entry], options: DataOptions) -> list[Entry]:
    """With an `e` in `--axes`, a file's label holds for each of its examples."""
    if "e" not in (options.axes or ""):
        return list(entries)
    return [
        replace(entry, files=(file._replace(example=example),))
        for entry in entries
        for file in entry.files[:1]
        for example in (
            [file.example]
            if file.example
            else [each.example for each in _read(file.path, None, options, ())] or [None]
        )
    ]


def _read(
    path: Path, label_file: Path | None, options: DataOptions, dividing: Collection[str]
) -> list[Annotation]:
    if not os.access(path, os.R_OK):
        return []  # decoding an unreadable file will name the cause
    return read_annotations(path, options.reading, label_file, dividing)


def _entry(root: Path, path: Path, annotation: Annotation) -> Entry:
    label, fields, example, span, in_packets = annotation
    variable = example.variable if example else ""
    if split := split_name(variable or "") or split_name(os.path.relpath(path, root)):
        fields = {"split": split} | fields
    segment = None
    if span and in_packets:
        place = f"{path} packets {span[0]} to {span[1]}"
        segment = Segment(float(span[0]), float(span[1]), "stop", "packets", place)
    elif span:
        segment = Segment(*span, "stop", "packet time", f"{path} at {span[0] / 1e9:.1f} s")
    return Entry((File(path, None, example),), label, fields, segment)
