"""Finding a data set's files and their labels."""

import os
import re
import warnings
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from typing import Literal, NamedTuple

from csi_edge.datasets.entries import Entry, join_receivers, select, split_name, unify_spelling
from csi_edge.datasets.folders import label_by_folder, recordings_among
from csi_edge.datasets.manifest import is_manifest, read_manifest
from csi_edge.datasets.manifest_search import find_manifests, report_unlisted
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.own_labels import (
    divide_stacks,
    label_by_content,
    neighbours,
    only_repeat_folders,
    pair_label_files,
    refuse_stray_labels,
)
from csi_edge.datasets.pattern import Pattern, label_by_pattern, with_fields
from csi_edge.errors import CsiWarning, InputError, blaming
from csi_edge.formats import sniff
from csi_edge.formats.capture import receiver_order

Layout = Literal["manifest", "pattern", "RoboFiSense", "RoboMNIST", "files", "folders"]

MAX_FILES = 1_000_000
HIDDEN = re.compile(r"\.|~\$|(__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN)$")
_TREES: dict[Layout, re.Pattern[str]] = {
    "RoboFiSense": re.compile(
        r"(?:/(?P<location>Loc\d+))?/(?P<label>[^/]+)/(?P<speed>V\d+)/[^/]+_csi\.(?:cmplx|dat)$"
    ),
    "RoboMNIST": re.compile(
        r"/Rp(?P<repetition>\d+)_Ac(?P<label>\d)_V(?P<speed>[a-z]+)_Ar(?P<arm>\d+)"
        r"_UNC(?P<uncertainty>\d+)_Rxall_csi\.json$"
    ),
}


class Listing(NamedTuple):
    root: Path
    layout: Layout  # where the labels come from
    entries: list[Entry]  # those that were asked for
    left_out: list[str]  # the recordings that nothing labels


def find_entries(data: Path, options: DataOptions) -> Listing:
    """`data` is a folder, a manifest, or the one long recording that `options.manifest` labels."""
    if not data.exists():
        raise InputError(f"{data}: no such file or folder")
    root = data if data.is_dir() else data.parent
    manifest = _given_manifest(options, root)
    is_recording = not data.is_dir() and bool(manifest or sniff(data))
    files = [data] if is_recording else list_files(root)
    manifest = manifest or (None if data.is_dir() or is_recording else data)
    pattern = Pattern(options.pattern) if options.pattern else None
    layout: Layout
    left_out: list[str] = []
    if manifest is None and pattern and "label" in pattern.names:
        layout, entries = "pattern", label_by_pattern(root, files, pattern, left_out)
    else:
        layout, entries = _label_without_pattern(data, files, manifest, options, left_out)
        entries = [with_fields(entry, pattern) for entry in entries] if pattern else entries
    if data.is_file() and data != manifest:
        entries = [entry for entry in entries if entry.files[0].path.samefile(data)]
    if not entries:
        raise InputError(f"{data}: holds no recording")
    with blaming(data):
        entries = select(
            join_receivers(unify_spelling(divide_stacks(entries, options))), options.where
        )
    return Listing(root, layout, entries, left_out)


def list_files(root: Path) -> list[Path]:
    """The files below `root` that are not hidden. Links are followed, but not in circles."""
    files, visited = [], set()
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=_warn_unreadable):
        real = os.path.realpath(folder)
        if real in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not HIDDEN.match(name))
        paths = map(Path(folder).joinpath, filterfalse(HIDDEN.match, names))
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


def _label_without_pattern(
    data: Path, files: list[Path], manifest: Path | None, options: DataOptions, left_out: list[str]
) -> tuple[Layout, list[Entry]]:
    root = data if data.is_dir() else data.parent
    nearby = files if data.is_dir() else neighbours(data)
    label_files = {} if manifest else pair_label_files(root, nearby)
    paired = set(label_files.values())
    files = [path for path in files if path not in paired] if paired else files
    manifests = [manifest] if manifest else find_manifests(root, files)
    if not any(path.parent == root or path == manifest for path in manifests):
        for layout, tree in _TREES.items():
            if entries := _by_tree(_one_form_each(files), tree):
                return layout, entries
    if not manifests:
        return _without_manifest(data, _one_form_each(files), label_files, options, left_out)
    below: dict[Path, list[Path]] = {root if manifest else path.parent: [] for path in manifests}
    for file in files:
        below.get(next((p for p in file.parents if p in below), root), []).append(file)
    entries = []
    for path in manifests:
        folder = root if manifest else path.parent
        name = split_name(str(path.relative_to(root))) if len(manifests) > 1 else None
        split, inside = {"split": name} if name else {}, below[folder]
        try:
            listed = read_manifest(path, folder, inside, options.reading)
        except InputError as error:
            if manifest or is_manifest(path):
                raise
            raise InputError(
                f"{error}; if it holds no labels, rename it or give --pattern '{{label}}/*'"
            ) from error
        entries += [replace(entry, fields=split | entry.fields) for entry in listed]
    left_out += report_unlisted(manifests[0], files, entries, was_named=manifest is not None)
    return "manifest", entries


def _without_manifest(
    data: Path,
    files: list[Path],
    label_files: dict[Path, Path],
    options: DataOptions,
    left_out: list[str],
) -> tuple[Layout, list[Entry]]:
    """The files' own labels, or else their folders."""
    root, recordings = data if data.is_dir() else data.parent, recordings_among(files)
    own = label_by_content(root, recordings, label_files, options)
    if not own and not data.is_dir():
        raise InputError(
            f"{data}: is one recording; give a folder of them, or label it with --manifest"
        )
    if not own:
        refuse_stray_labels(files)
    try:
        remarks: list[str] = []
        by_folder = label_by_folder(root, recordings, remarks)
        if not own or only_repeat_folders(own, by_folder):
            left_out += remarks
            return "folders", by_folder
    except InputError:
        if not own:
            raise
    labelled = {entry.files[0].path for entry in own}
    if others := [path for path in recordings if path not in labelled]:
        share = f"{len(others)} of {len(recordings)} recordings"
        line = f"{root}: {share} hold no labels, such as {others[0]}"
        if len(others) > len(labelled):
            raise InputError(f"{line}; to label all by their folders, give --pattern '{{label}}/*'")
        left_out.append(line)
    return "files", own


def _by_tree(files: list[Path], tree: re.Pattern[str]) -> list[Entry]:
    matches = ((p, tree.search(os.path.abspath(p))) for p in files if "_csi." in p.name)  # noqa: PTH100
    return [
        Entry.of_values(path, {name: value for name, value in match.groupdict().items() if value})
        for path, match in matches
        if match
    ]


def _one_form_each(files: list[Path]) -> list[Path]:
    """A .cmplx file is its .dat file decoded."""
    decoded = {path.with_suffix(".dat") for path in files if path.name.endswith(".cmplx")}
    return [path for path in files if path not in decoded] if decoded else files
