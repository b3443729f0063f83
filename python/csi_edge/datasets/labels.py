"""Where labels come from. Each source gives entries or nothing; `rules.LABELS` has their order."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from csi_edge.datasets import own_labels
from csi_edge.datasets.candidates import pattern_for
from csi_edge.datasets.entries import Entry, split_name
from csi_edge.datasets.folders import Levels
from csi_edge.datasets.listing import list_files, recordings_among
from csi_edge.datasets.manifest import is_manifest, read_manifest
from csi_edge.datasets.manifest_search import find_manifests, report_unlisted
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.pattern import Pattern
from csi_edge.datasets.recordings import File
from csi_edge.errors import InputError, brief
from csi_edge.formats import read_chunks, sniff

Layout = Literal["manifest", "pattern", "RoboFiSense", "RoboMNIST", "files", "folders"]

_ROBOFISENSE = re.compile(
    r"(?:/(?P<location>Loc\d+))?/(?P<label>[^/]+)/(?P<speed>V\d+)/[^/]+_csi\.(?:cmplx|dat)$"
)
_ROBOMNIST = re.compile(
    r"/Rp(?P<repetition>\d+)_Ac(?P<label>\d)_V(?P<speed>[a-z]+)_Ar(?P<arm>\d+)"
    r"_UNC(?P<uncertainty>\d+)_Rxall_csi\.json$"
)
_MOST_PATTERNS = 4  # in one message
_MOST_TABLES_TRIED = 8
_HOW_TO_LABEL = "put them in a folder for each class, or give --pattern or --manifest"


class Labelling(NamedTuple):
    layout: Layout | None  # None where nothing labels the recordings
    entries: list[Entry]
    left_out: Sequence[str] = ()  # a line on the recordings that it leaves without a label
    why_none: str = ""


class Survey:
    """What lies at a path: a folder, a manifest, or one recording. Files are opened on demand."""

    def __init__(
        self, path: Path, options: DataOptions, name_receivers: Callable[[list[Path]], list[File]]
    ) -> None:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        self.path, self.options, self._name_receivers = path, options, name_receivers
        self.root = path if path.is_dir() else path.parent
        self.pattern = Pattern(options.pattern) if options.pattern else None
        self.manifest = _given_manifest(options, self.root)
        self.is_recording = not path.is_dir() and bool(self.manifest or sniff(path))
        if not (path.is_dir() or self.is_recording):
            self.manifest = path

    @cached_property
    def files(self) -> list[Path]:
        return [self.path] if self.is_recording else list_files(self.root)

    @cached_property
    def label_files(self) -> dict[Path, Path]:
        nearby = own_labels.neighbours(self.path) if self.is_recording else self.files
        return own_labels.pair_label_files(self.root, nearby)

    @cached_property
    def unpaired(self) -> list[Path]:
        paired = set(self.label_files.values())
        return [path for path in self.files if path not in paired] if paired else self.files

    @cached_property
    def manifests(self) -> list[Path]:
        return find_manifests(self.root, self.unpaired)

    @cached_property
    def recordings(self) -> dict[Path, str | None]:
        return recordings_among(self.unpaired)

    @cached_property
    def own(self) -> list[Entry]:
        return own_labels.label_by_content(
            self.root, self.recordings, self.label_files, self.options
        )

    @cached_property
    def levels(self) -> Levels:
        return Levels(self.root, self._name_receivers(list(self.recordings)))

    def without_labels(self, why_none: str) -> Labelling:
        loose = [Entry((file,), "") for file in self.levels.loose]
        for found in own_labels.unread_labels(self.root, self.recordings, self.options):
            why_none += _by_column(*found)
        return Labelling(None, self.levels.entries(None) + loose, (), f"{self.path}: {why_none}")


def _given_manifest(options: DataOptions, root: Path) -> Path | None:
    if options.manifest is None:
        return None
    for path in (Path(options.manifest), root / options.manifest):
        if path.is_file():
            return path
    raise InputError(f"{options.manifest}: no such manifest file")


def named_manifest(survey: Survey) -> Labelling | None:
    if not (path := survey.manifest):
        return None
    entries = read_manifest(path, survey.root, survey.files, survey.options.reading)
    left_out = report_unlisted(path, survey.files, entries, was_named=True)
    if survey.is_recording:
        entries = [e for e in entries if any(f.path.samefile(survey.path) for f in e.files)]
    return _of_manifest(entries, left_out)


def top_manifest(survey: Survey) -> Labelling | None:
    is_at_top = any(path.parent == survey.root for path in survey.manifests)
    return inner_manifests(survey) if is_at_top else None


def inner_manifests(survey: Survey) -> Labelling | None:
    """Labels by the manifests that were found, each for the files below its folder."""
    if not (manifests := survey.manifests):
        return None
    below: dict[Path, list[Path]] = {path.parent: [] for path in manifests}
    for file in survey.unpaired:
        below.get(next((p for p in file.parents if p in below), survey.root), []).append(file)
    entries = []
    for path in manifests:
        try:
            listed = read_manifest(path, path.parent, below[path.parent], survey.options.reading)
        except InputError as error:
            if is_manifest(path):
                raise
            raise InputError(
                f"{error}; if it holds no labels, rename it or give --pattern '{{label}}/*'"
            ) from error
        split = split_name(str(path.relative_to(survey.root))) if manifests[1:] else None
        entries += [replace(e, fields={"split": split} | e.fields) if split else e for e in listed]
    return _of_manifest(entries, report_unlisted(manifests[0], survey.unpaired, entries, False))


def _of_manifest(entries: list[Entry], left_out: list[str]) -> Labelling:
    """A manifest whose labels are all empty still lists the files and their receivers."""
    if not (empty := [entry for entry in entries if not entry.label]):
        return Labelling("manifest", entries, left_out)
    cause = f"{empty[0].listed_at}: the label is empty"
    if len(empty) < len(entries):
        raise InputError(f"{cause}; delete the rows that are not to be used")
    return Labelling(None, entries, left_out, cause)


def pattern(survey: Survey) -> Labelling | None:
    if not (given := survey.pattern) or "label" not in given.names:
        return None
    matches = {path: values for path in survey.files if (values := given.match(path))}
    kept = recordings_among(list(matches))
    suffixes = {path.suffix for path in kept}
    missed = (p for p in survey.files if p not in matches and (p.suffix in suffixes or not kept))
    others = list(filter(sniff, missed))
    if not kept:
        example = f", such as {others[0].relative_to(survey.root)}," if others else ""
        raise InputError(f"{survey.root}: no recording{example} matches --pattern {given.text!r}")
    share = f"{len(others)} of {len(others) + len(kept)} recordings"
    lines = [f"{survey.root}: {share} do not match --pattern, such as {p}" for p in others[:1]]
    return Labelling("pattern", [Entry.of_values(path, matches[path]) for path in kept], lines)


def robofisense(survey: Survey) -> Labelling | None:
    return _by_tree(survey, "RoboFiSense", _ROBOFISENSE)


def robomnist(survey: Survey) -> Labelling | None:
    return _by_tree(survey, "RoboMNIST", _ROBOMNIST)


def _by_tree(survey: Survey, layout: Layout, tree: re.Pattern[str]) -> Labelling | None:
    likely = (path for path in survey.files if "_csi." in str(path))
    matches = {path: match for path in likely if (match := tree.search(os.path.abspath(path)))}  # noqa: PTH100
    entries = [
        Entry.of_values(path, {name: value for name, value in match.groupdict().items() if value})
        for path, match in matches.items()
        if path.suffix != ".dat" or path.with_suffix(".cmplx") not in matches
    ]
    return Labelling(layout, entries) if entries else None


def ntu_fi(survey: Survey) -> Labelling | None:
    """Trusts NTU-Fi's folders. The letters in its files' names are clothes, and no classes."""
    in_tree = (path.parent.parent.name in ("train_amp", "test_amp") for path in survey.recordings)
    return folders(survey) if all(in_tree) and survey.levels.classes else None


def numbered_folders(survey: Survey) -> Labelling | None:
    for level in survey.levels.classes if survey.own else ():
        if own_labels.only_repeat_folders(survey.own, survey.levels.entries(level)):
            return _of_level(survey, level)
    return None


def own(survey: Survey) -> Labelling | None:
    if not (labelled := {entry.files[0].path for entry in survey.own}):
        return None
    others = [path for path in survey.recordings if path not in labelled]
    share = f"{len(others)} of {len(survey.recordings)} recordings"
    lines = [f"{survey.root}: {share} hold no labels, such as {path}" for path in others[:1]]
    if len(others) > len(labelled):
        raise InputError(
            f"{lines[0]}{_to_label_by(survey.levels, 'to label all by their folders')}"
        )
    return Labelling("files", survey.own, lines)


def refuse_stray(survey: Survey) -> None:
    if path := own_labels.stray_labels(survey.unpaired):
        advice = _to_label_by(survey.levels, "to label them by their folders")
        raise InputError(f"{path}: does not say which recordings it labels{advice}")


def refuse_unread_labels(survey: Survey) -> None:
    """Folders that are no known classes may be sites, if the labels lie elsewhere."""
    levels = survey.levels
    if not (levels.classes and levels.files) or levels.are_surely_classes:
        return
    doubt = f"{survey.root}: the classes could be its folders, or"
    for columns, entries in own_labels.unread_labels(
        survey.root, survey.recordings, survey.options
    ):
        folders = {file.path: file.folder for file in levels.paths}
        pairs = {(entry.label, folders.get(entry.files[0].path)) for entry in entries}
        if len(pairs) > len({folder for _, folder in pairs}):
            raise InputError(
                f"{doubt} values in its files{_to_label_by(levels, 'for the folders')}"
                f"{_by_column(columns, entries)}"
            )
    others = (p for p in survey.unpaired if p not in survey.recordings and p.suffix == ".csv")
    for path in filter(is_manifest, islice(others, _MOST_TABLES_TRIED)):
        raise InputError(
            f"{doubt} labels such as those in {path}{_to_label_by(levels, 'for the folders')}; "
            "for such files, name each labels.csv and put it above its recordings"
        )


def _by_column(columns: str, entries: Sequence[Entry]) -> str:
    labels = brief(sorted({entry.label for entry in entries}), 3)
    return f"; for {labels} give --columns {shlex.quote(columns)}"


def none_outside_folders(survey: Survey) -> Labelling | None:
    if survey.is_recording:
        return survey.without_labels(
            "is one recording; give a folder of them, or label it with --manifest"
        )
    if not survey.recordings:
        return survey.without_labels(f"holds no recording{_why_not(survey.files)}")
    if len(survey.levels.loose) > len(survey.levels.files):
        return survey.without_labels(f"its recordings have no labels; {_HOW_TO_LABEL}")
    return None


def _why_not(files: Sequence[Path]) -> str:
    """What is wrong with the largest file, which is the likeliest to be meant."""
    try:
        for path in sorted(filter(Path.is_file, files), key=lambda path: path.stat().st_size)[-1:]:
            next(read_chunks(path))
    except InputError as error:
        return f"; {error}"
    return ""


def none_in_groups(survey: Survey) -> Labelling | None:
    if (levels := survey.levels).classes:
        return None
    at, field = next(iter(levels.groups.items()))
    return survey.without_labels(
        f"its recordings have no labels, since a folder such as {levels.names[at][0]} names a "
        f"{field}; {_HOW_TO_LABEL}{_to_label_by_names(levels)}"
        + _to_label_by(levels, "if those folders are the classes")
    )


def refuse_other_classes(survey: Survey) -> None:
    levels = survey.levels
    if other := next(levels.other_classes(), None):
        folders = sorted(set(levels.names[levels.likeliest]))
        raise InputError(
            f"{survey.root}: the classes could be folders such as {brief(folders, 3)}, or parts of "
            f"the names such as {brief(sorted(set(other) - {''}), 3)}"
            f"{_to_label_by(levels, 'for the folders')}{_to_label_by_names(levels)}"
        )


def refuse_doubtful_classes(survey: Survey) -> None:
    if doubtful := survey.levels.doubtful_classes():
        raise InputError(
            f"{survey.root}: folders such as {brief(doubtful, 3)} could be people, places, days or "
            f"stages as well as classes{_to_label_by(survey.levels, 'if they are classes')}"
        )


def folders(survey: Survey) -> Labelling:
    return _of_level(survey, survey.levels.classes[0])


def _of_level(survey: Survey, level: int) -> Labelling:
    loose = survey.levels.loose
    lines = [
        f"{survey.root}: {len(loose)} recordings are in no class's folder, such as {file.path.name}"
        for file in loose[:1]
    ]
    return Labelling("folders", survey.levels.entries(level), lines)


def _to_label_by(levels: Levels, purpose: str) -> str:
    return _advice(levels.pattern_of_folders(), purpose) if levels.files else ""


def _to_label_by_names(levels: Levels) -> str:
    found = (pattern_for(each, levels.paths) for each in levels.other_classes())
    classes = dict(islice(filter(None, found), _MOST_PATTERNS))
    return "".join(_advice(text, f"for {brief(classes[text], 3)}") for text in classes)


def _advice(pattern: str | None, purpose: str) -> str:
    return f"; {purpose} give --pattern {shlex.quote(pattern)}" if pattern else ""
