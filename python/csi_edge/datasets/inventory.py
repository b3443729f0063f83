"""What a user's files are: for each its receiver, recording, label, span and fields, and why.

Every command that takes a folder or a manifest reads this. A user who disagrees with it has
`csi-info` write it as a manifest, corrects that, and gives it back.
"""

import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from csi_edge.datasets import rules
from csi_edge.datasets.entries import Entry, folded, select, unify_spelling
from csi_edge.datasets.folders import Levels
from csi_edge.datasets.labels import Layout, Survey
from csi_edge.datasets.listing import HIDDEN
from csi_edge.datasets.manifest import is_manifest
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.own_labels import divide_stacks
from csi_edge.datasets.pattern import with_fields
from csi_edge.datasets.receivers import RECEIVER, Parts, heard_in, join_entries, listen
from csi_edge.datasets.recordings import File, Files
from csi_edge.errors import InputError, blaming
from csi_edge.features.spec import InputSpec
from csi_edge.formats import sniff
from csi_edge.formats.advice import DoubtError
from csi_edge.formats.signatures import ARRAY_FORMATS
from csi_edge.streams.selection import device_of
from csi_edge.streams.store import StoredStream


class LabelsError(InputError):
    """A folder's labels are in doubt, or cannot be read. Its cause says why."""


@dataclass(frozen=True)
class Inventory:
    path: Path
    root: Path
    layout: Layout | None  # where the labels come from
    entries: list[Entry]  # those that --where leaves
    why: dict[str, str]  # for the labels, and for the receivers
    left_out: Sequence[str]  # on the recordings that nothing labels
    why_no_labels: str

    @property
    def recordings(self) -> list[Files]:
        return list(dict.fromkeys(entry.files for entry in self.entries))

    def why_of(self, entry: Entry) -> dict[str, str]:
        if self.layout and not entry.label:
            return {"label": "none; fill it in, or this row is left out"}
        return self.why | ({"label": entry.listed_at} if entry.listed_at else {})


def take_inventory(path: Path, options: DataOptions, with_labels: bool = True) -> Inventory:
    """Lists a folder, a manifest or one recording, and refuses labels that are in doubt.

    With `with_labels` off, each file is a recording, unless a manifest is given that joins some.
    """
    why: dict[str, str] = {}
    survey = Survey(path, options, lambda paths: _named(paths, options, why))
    if not (with_labels or survey.manifest):
        found_alone = [Entry((File(each),), "") for each in survey.recordings]
        return Inventory(path, survey.root, None, found_alone, why, (), "")
    try:
        found = rules.LABELS.settle(survey, why)
    except InputError as error:
        if survey.manifest or survey.is_recording or isinstance(error, DoubtError):
            raise
        raise LabelsError(f"{error}{_way_out(path)}") from error
    entries = found.entries
    if survey.pattern and found.layout not in ("pattern", None):
        entries = [with_fields(entry, survey.pattern) for entry in entries]
    if found.layout and not entries:
        raise InputError(f"{path}: holds no recording")
    with blaming(path):
        entries = join_entries(unify_spelling(divide_stacks(entries, options)))
        entries = select(entries, options.where) if options.where and entries else entries
    if any(entry.files[0].receiver for entry in entries):
        why.setdefault("receiver", why["label"])
    way_out = _way_out(path) if entries and not survey.manifest else ""
    why_none = found.why_none and found.why_none + way_out
    return Inventory(path, survey.root, found.layout, entries, why, found.left_out, why_none)


def inventory_to_correct(path: Path, options: DataOptions) -> Inventory:
    """Lists every recording, with an empty label where that is missing or in doubt."""
    try:
        found = take_inventory(path, options)
    except LabelsError:
        found = take_inventory(path, options, with_labels=False)
        found = replace(found, why={"label": "none: the folder leaves them in doubt"})
    if not found.entries:
        raise InputError(f"{path}: holds no recording")
    if found.layout and found.left_out and path.is_dir() and not options.where:
        labelled = {file.path for files in found.recordings for file in files}
        every = take_inventory(path, replace(options, manifest=None), with_labels=False).entries
        others = [entry for entry in every if entry.files[0].path not in labelled]
        return replace(found, entries=found.entries + others)
    if found.layout:
        return found
    fields = {entry.files[0].path: entry.fields for entry in found.entries}
    recordings = join_by_listening(found.recordings, options, found.why)
    return replace(found, entries=[Entry(each, "", fields[each[0].path]) for each in recordings])


def _named(paths: list[Path], options: DataOptions, why: dict[str, str]) -> list[File]:
    """The files, each with the receiver that its path names, if any."""
    groups = rules.RECEIVERS.ask(Parts(paths, options), why) or []
    named = {file.path: file for files in groups for file in files}
    return [named.get(path) or File(path) for path in paths]


def join_for_model(
    parts: Mapping[Path, Sequence[StoredStream]], spec: InputSpec, options: DataOptions
) -> list[Files]:
    """Joins files that each hold too few of a model's receivers. No file is used twice."""
    devices = list(dict.fromkeys(map(device_of, spec.receivers)))
    heard = {
        path: found
        for path, streams in parts.items()
        if (found := heard_in((each.receiver, each.time_ns) for each in streams))
    }
    evidence = Parts(list(parts), options, heard, devices, spec.file_per_receiver)
    return _with_the_rest(rules.RECEIVERS.ask(evidence) if devices[1:] else None, evidence.paths)


def join_by_listening(
    recordings: Sequence[Files], options: DataOptions, why: dict[str, str] | None = None
) -> list[Files]:
    """Joins files without a model, by their names and their packets' times."""
    alone = [file.path for file, *others in recordings if not others and file.path.is_file()]
    if len(alone) < 2:
        return list(recordings)
    heard = {path: found for path in alone if (found := listen(path, options.reading))}
    groups = [
        files for files in rules.RECEIVERS.ask(Parts(alone, options, heard), why) or () if files[1:]
    ]
    firsts = {files[0].path: files for files in groups}
    later = {file.path for files in groups for file in files[1:]}
    return [firsts.get(files[0].path, files) for files in recordings if files[0].path not in later]


def _with_the_rest(groups: list[Files] | None, paths: Sequence[Path]) -> list[Files]:
    joined = {file.path for files in groups or () for file in files}
    return [*(groups or ()), *((File(path),) for path in paths if path not in joined)]


def _way_out(path: Path) -> str:
    command = f"csi-info {shlex.quote(str(path))} --write-manifest labels.csv"
    return f". A manifest settles it: {command} lists the files, for you to fill in"


def is_data_set(path: Path, options: DataOptions) -> bool:
    """Whether a file is more than one recording: a manifest, or a stack with its labels."""
    if options.manifest:
        return True
    if (format := sniff(path)) not in ARRAY_FORMATS:
        return not format and is_manifest(path)
    with suppress(InputError):
        return any(entry.files[0].example for entry in take_inventory(path, options).entries)
    return False


def check_new_root(root: Path) -> None:
    """Refuse a folder in which a new take in ROOT/LABEL/ would not get that label."""
    try:
        found = take_inventory(root, DataOptions())
    except InputError as error:
        cause = error.__cause__ if isinstance(error, LabelsError) else error
        raise InputError(f"{cause}; record into another folder") from error
    if found.layout not in ("folders", None) or any(entry.listed_at for entry in found.entries):
        verb = "list" if found.entries[0].listed_at else "label"
        raise InputError(
            f"{root}: training takes its labels from {found.why['label']}, which would not {verb} "
            "the new takes; record into another folder"
        )
    for entry in found.entries:
        top, *below = (path := entry.files[0].path).relative_to(root).parts
        if below and (entry.files[0].receiver or entry.label != top):
            raise InputError(
                f"{root}: its recordings, such as {path}, are not simply in a folder for "
                "each class, so new takes would change their labels; record into another folder"
            )


def check_classes(new: Collection[str], present: Collection[str]) -> None:
    """Refuse class folders that the inventory would hide, merge or take for something else."""
    names = {folded(name): name for name in present if not HIDDEN.match(name)}
    for label in new:
        if HIDDEN.match(label):
            raise InputError(f"{label!r} cannot be a label: training passes over such a folder")
        if (other := names.setdefault(folded(label), label)) != label:
            raise InputError(f"{label!r} cannot be a label: training takes it for {other!r}")
    classes = list(names.values())
    groups = Levels(Path(), (File(Path(name, f"{name}_000.pcap")) for name in classes)).groups
    field = "receiver" if classes[1:] and all(map(RECEIVER.search, classes)) else groups.get(0)
    if field:
        raise InputError(
            f"{' and '.join(map(repr, classes[:2]))} cannot be the labels: training takes such a "
            f"folder for a {field}"
        )
