"""What the levels of folders above the recordings name: classes, or days, people and splits."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from csi_edge.datasets.entries import Entry, split_name
from csi_edge.datasets.pattern import Pattern
from csi_edge.datasets.receivers import DEVICE, RECEIVER
from csi_edge.datasets.recordings import File
from csi_edge.formats.tables import GROUP_NAMES, LABEL_NAMES

_DAYS = (
    r"(mon|tue|wed|thu|fri|sat|sun)|(mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|20\d\d[-_.]?[01]\d([-_.]?[0-3]\d([-_ T][\d_.:-]+)?)?|[0-3]\d[-_.][0-3]\d[-_.]20\d\d"
)
_GROUP_FOLDER = re.compile(
    rf"(?P<day>{_DAYS})|(?P<shift>(morning|afternoon|evening|night)([-_ ]?shift)?)"
    rf"|(?P<field>{GROUP_NAMES})([-_ ]?[0-9]+|[-_ ][a-z]|(?-i:(?<=[a-z])[A-Z]))",
    re.IGNORECASE,
)
_NUMBERED_GROUP = re.compile(rf"(?<![a-z])({GROUP_NAMES})[-_ ]?\d", re.IGNORECASE)
_NO_CLASS = re.compile(f"{GROUP_NAMES}|{_DAYS}|[ap]m")
# These only spare a refusal where folders and file names both vary, or cause one.
_ACTIVITY = re.compile(
    r"(walk|run+|sit+|stand|fall|jump|ly|lay|wav|push|pull|clap+|squat|bend|pick|plac|idl|rest|mov)"
    r"(e|ing)?|lie|empty|still|static|noactivity|circle|swipe|[a-z]+\d+"
)
_CLASS_WORD = "|".join((*LABEL_NAMES, "act", "pose", "program", "digit"))
# Such as class3, a small number alone, or a count such as 2_people.
_COUNTED_CLASS = re.compile(rf"({_CLASS_WORD})[-_ ]?\d+|\d{{1,3}}([-_ ]?(persons?|people))?")
# In gesture3_12 the first number is the class, but in gesture_12 it may be the take.
_NUMBERED_CLASS = re.compile(rf"(?<![a-z])({_CLASS_WORD}|a)[-_ ]?(\d+)(?=\D+\d)")
_RECORDED = re.compile(r"_\d{3,}\.pcap")  # csi-record's names, after their label
_NAME_PATTERNS = (
    *("{label}.*", "{label}_*", "{label}-*", "{label} *", "{label}{take:d}*"),
    *("*_{label}.*", "*_{label}_*", "*-{label}.*", "*-{label}-*", "*_{label}{take:d}*"),
    *("*_{take:d}_{label}.*", "*_*_{label}_*"),
)


class Levels:
    """The folders between `root` and its recordings, less those that name a receiver."""

    def __init__(self, root: Path, files: Iterable[File]) -> None:
        depth, files = len(root.parts), list(files)
        self.files = [file for file in files if len(file.path.parts) > depth + 1]
        self.loose = [file for file in files if len(file.path.parts) == depth + 1]
        self._folders = [
            [name for name in path.parts[depth:-1] if name != receiver] or [str(receiver)]
            for path, receiver, _ in self.files
        ]
        self.names = list(zip(*self._folders, strict=False))  # of each level, one for each file
        varying = [at for at, names in enumerate(self.names) if len(set(names)) > 1]
        self.varying = varying or [len(self.names) - 1] * bool(self.names)
        self.groups = {at: field for at in self.varying if (field := self._group_field(at))}
        self.classes = [at for at in self.varying if at not in self.groups]  # the outermost first

    @property
    def likeliest(self) -> int:
        """The level that names the classes, if any does."""
        return (self.classes or self.varying)[0]

    def _group_field(self, at: int) -> str | None:
        field = group_field(self.names[at])
        may_be_class = field not in (None, "split", "receiver", "day", "shift")
        return None if may_be_class and self._were_recorded_as(at) else field

    def _were_recorded_as(self, at: int) -> bool:
        """Whoever recorded part1/part1_000.pcap with csi-record meant a class by it."""
        return all(
            _RECORDED.fullmatch(file.path.name.removeprefix(name))
            for file, name in zip(self.files, self.names[at], strict=True)
        )

    def serial_names(self, at: int) -> list[str]:
        """Where most of a level's folders number something, as S01 and S02 do: those folders."""
        names = sorted(set(self.names[at]))
        forms = {name: re.sub(r"\d+", "0", name) for name in names}
        ((usual, count),) = Counter(forms.values()).most_common(1)
        is_series = count > max(1, len(names) / 2)
        serial = [
            name
            for name in names
            if _NUMBERED_GROUP.search(name)
            or _GROUP_FOLDER.fullmatch(name)
            or DEVICE.fullmatch(name)
            or (is_series and forms[name] == usual and not _COUNTED_CLASS.fullmatch(name.lower()))
        ]
        others = _words(" ".join({*names} - {*serial}))
        is_meant = any(map(_ACTIVITY.fullmatch, others)) or self._were_recorded_as(at)
        return serial if 2 * len(serial) > len(names) and not is_meant else []

    def entries(self, level: int | None) -> list[Entry]:
        """With the folders of that level as their labels."""
        groups = {at: field for at, field in self.groups.items() if at != level}
        return [
            Entry(
                (file,),
                "" if level is None else names[level],
                {
                    field: (field == "split" and split_name(names[at])) or names[at]
                    for at, field in groups.items()
                    if field != "receiver"
                },
            )
            for file, names in zip(self.files, self._folders, strict=True)
        ]

    def are_crossed(self, outer: int, inner: int) -> bool:
        """As people and activities are. Numbered folders within each class are only its takes."""
        outside, inside = self.names[outer], self.names[inner]
        numbered = all(map(str.isdigit, inside)) and not any(map(str.isdigit, outside))
        return not numbered and len(set(zip(outside, inside, strict=True))) >= 1.5 * len(
            set(inside)
        )

    def words_in_names(self) -> list[frozenset[str]]:
        """For each file, the words of its name that some files of its class lack."""
        words = [_words(DEVICE.sub("", file.path.name.partition(".")[0])) for file in self.files]
        shared: dict[str, frozenset[str]] = {}
        for folder, each in zip(self.names[self.likeliest], words, strict=True):
            shared[folder] = shared.get(folder, each) & each
        return [w - shared[f] for f, w in zip(self.names[self.likeliest], words, strict=True)]

    def may_be_named_by(self, words: Sequence[frozenset[str]]) -> bool:
        """Whether such words fit as the classes no worse than the folders do."""
        names, folders_of = self.names[self.likeliest], defaultdict(set)
        for folder, each in zip(names, words, strict=True):
            for word in each:
                folders_of[word].add(folder)
        if len(folders_of) < 2 or 2 * sum(map(bool, words)) <= len(words):
            return False
        in_folders = any(_ACTIVITY.fullmatch(w) for name in set(names) for w in _words(name))
        if in_folders != any(map(_ACTIVITY.fullmatch, folders_of)):
            return not in_folders
        least = min(2, len(set(names)))
        recurring = sum(any(len(folders_of[word]) >= least for word in each) for each in words)
        return 2 * recurring > len(words)

    def pattern_of_level(self, level: int, group: int | None = None) -> str | None:
        """One that has been tried, and reads that level's folders as the labels."""
        first, path = min(level, level if group is None else group), self.files[0].path
        below = len(path.parts) - 1 - path.parts[::-1].index(self.names[first][0], 1)
        parts = ["*"] * (len(path.parts) - below)
        for at, field in ((level, "{label}"), (group, "{group}")):
            if at is not None:
                parts[at - first] = field
        text = "/".join(parts)
        return text if self._labels(text) == list(self.names[level]) else None

    def pattern_of_names(self, words: Sequence[frozenset[str]]) -> str | None:
        """One that has been tried, and divides the files as their words do."""
        fitting = {
            text: sum(map(len, found))
            for text in _NAME_PATTERNS
            if all(found := self._labels(text))
            and 1 < len(set(found)) == len(set(words)) == len(set(zip(found, words, strict=True)))
        }
        return f"{{group}}/{min(fitting, key=fitting.__getitem__)}" if fitting else None

    def _labels(self, text: str) -> list[str]:
        pattern = Pattern(text)
        return [(pattern.match(file.path) or {}).get("label", "") for file in self.files]


def group_field(folders: Sequence[str]) -> str | None:
    """The field of folders such as train and test, user1 and user2, or monday and tuesday."""
    names = set(folders)
    if len(set(map(split_name, names)) - {None}) == len(names):
        return "split"
    if all(map(RECEIVER.fullmatch, names)):
        return "receiver"
    matches = map(_GROUP_FOLDER.fullmatch, names)
    fields = {m and (m["field"] or ("day" if m["day"] else "shift")).lower() for m in matches}
    return fields.pop() if len(fields) == 1 else None


def _words(name: str) -> frozenset[str]:
    """Without their numbers, except a class's. A mix of letters and digits is no word."""
    words = re.findall(r"(?<![^\W_])([^\W\d_]+)\d*(?![^\W_])", name := name.casefold())
    words += map("".join, _NUMBERED_CLASS.findall(name))
    return frozenset(w for w in words if not (_NO_CLASS.fullmatch(w) or split_name(w)))
