"""What the levels of folders above the recordings name: classes, or days, people and splits."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from csi_edge.datasets import candidates
from csi_edge.datasets.candidates import Candidate, FilePath
from csi_edge.datasets.entries import Entry, split_name
from csi_edge.datasets.receivers import DEVICE, RECEIVER
from csi_edge.datasets.recordings import File
from csi_edge.datasets.vocabulary import (
    DAYS,
    NUMBERED_GROUP,
    names_a_time,
    names_storage,
    share_of_classes,
)
from csi_edge.formats.tables import GROUP_NAMES

_GROUP_FOLDER = re.compile(
    rf"(?P<day>{DAYS})|(?P<shift>(morning|afternoon|evening|night)([-_ ]?shift)?)"
    rf"|(?P<field>{GROUP_NAMES})([-_ ]?[0-9]+|[-_ ][a-z][0-9]*|(?-i:(?<=[a-z])[A-Z]))",
    re.IGNORECASE,
)
_MEASURE = re.compile(r"[\d.]+ ?(c?m|[gm]?hz)", re.IGNORECASE)
_RECORDED = re.compile(r"_\d{3,}\.pcap")  # csi-record's names, after their label


class Levels:
    """The folders between `root` and its recordings, less those that name a receiver."""

    def __init__(self, root: Path, files: Iterable[File]) -> None:
        depth = len(root.parts)
        self.files, self.loose, self._parts = list[File](), list[File](), list[list[str]]()
        for file in files:
            *folders, name = file.path.parts[depth:]
            (self.files if folders else self.loose).append(file)
            if folders:
                kept = [each for each in folders if each != file.receiver] or folders[:1]
                self._parts.append([*kept, name])
        self.names = list(zip(*(parts[:-1] for parts in self._parts), strict=False))  # by level
        varying = [at for at, names in enumerate(self.names) if len(set(names)) > 1]
        self.varying = varying or [len(self.names) - 1] * bool(self.names)
        self.groups = {at: field for at in self.varying if (field := self._group_field(at))}
        self.classes = [at for at in self.varying if at not in self.groups]  # the outermost first

    @property
    def likeliest(self) -> int:
        """The level that names the classes, if any does."""
        return (self.classes or self.varying)[0]

    @cached_property
    def paths(self) -> list[FilePath]:
        at = self.likeliest
        return [
            FilePath(file.path, parts[at], "/".join(parts[at + 1 :]))
            for file, parts in zip(self.files, self._parts, strict=True)
        ]

    def _group_field(self, at: int) -> str | None:
        folders = set(self.names[at])
        if (field := group_field(folders)) in ("split", "receiver", "day", "shift"):
            return field
        if field is None and self.varying == [at] and all(map(names_storage, folders)):
            field = "stage"
        elif field is None and any(share_of_classes(set(n)) > 0.5 for n in self.names[at + 1 :]):
            field = "group" if _may_be_groups(folders) else None
        return None if field and self._were_recorded_as(at) else field

    def _were_recorded_as(self, at: int) -> bool:
        """Whether csi-record made this level. Its folders are classes, even one like part1."""
        return all(_RECORDED.fullmatch(parts[-1].removeprefix(parts[at])) for parts in self._parts)

    @property
    def are_surely_classes(self) -> bool:
        """Whether the likeliest level's folders are known activities, or csi-record's."""
        are_known = bool(self.classes) and share_of_classes(set(self.names[self.likeliest])) > 0.5
        return are_known or self._were_recorded_as(self.likeliest)

    def other_classes(self) -> Iterator[Candidate]:
        """What could be the classes in place of the likeliest level."""
        if not self._were_recorded_as(self.likeliest):
            yield from candidates.in_folders(self.paths)
            yield from candidates.in_names(self.paths, only_activities=self.are_surely_classes)

    def doubtful_classes(self) -> list[str]:
        """Those of the likeliest level's folders whose names suggest something else."""
        if self._were_recorded_as(self.likeliest):
            return []
        folders = sorted(set(self.names[self.likeliest]))
        return folders if _may_be_groups(folders) else list(filter(names_storage, folders))

    def entries(self, level: int | None) -> list[Entry]:
        """An entry for each file, labelled by its folder at this level, or unlabelled for None."""
        groups = [(at, f) for at, f in self.groups.items() if at != level and f != "receiver"]
        return [
            Entry(
                (file,),
                "" if level is None else parts[level],
                {
                    field: (field == "split" and split_name(parts[at])) or parts[at]
                    for at, field in groups
                },
            )
            for file, parts in zip(self.files, self._parts, strict=True)
        ]

    def pattern_of_folders(self) -> str | None:
        """A --pattern that makes the likeliest level the labels, checked on every file."""
        path, folder, _ = self.paths[0]
        below = path.parts[::-1].index(folder, 1)
        text = "{label}" + "/*" * below
        is_right = candidates.labels_by(text, self.paths) == list(self.names[self.likeliest])
        return text if is_right else None


def _may_be_groups(folders: Collection[str]) -> bool:
    """Whether most folders may name people, times or places, as S01, 14-03 and 2m do."""
    tests = NUMBERED_GROUP.search, names_a_time, _MEASURE.fullmatch, DEVICE.fullmatch
    groups = sum(any(test(name) for test in (*tests, _GROUP_FOLDER.fullmatch)) for name in folders)
    return 2 * groups > len(folders) and not share_of_classes(folders)


def group_field(names: Collection[str]) -> str | None:
    """The field of folders such as train and test, user1 and user2, or monday and tuesday."""
    if len(set(map(split_name, names)) - {None}) == len(names):
        return "split"
    if all(map(RECEIVER.fullmatch, names)):
        return "receiver"
    matches = map(_GROUP_FOLDER.fullmatch, names)
    fields = {m and (m["field"] or ("day" if m["day"] else "shift")).lower() for m in matches}
    return fields.pop() if len(fields) == 1 else None
