"""What labels say about files, before any file is decoded."""

import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from csi_edge.datasets.recordings import File, Files
from csi_edge.datasets.segments import Segment
from csi_edge.errors import CsiWarning, InputError
from csi_edge.formats.tables import column_name

_SPLITS = {
    **dict.fromkeys(("train", "training", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
}
_UNSEEN = re.compile("\x1b\\[[0-9;]*m|[\0\u200b\ufeff]")  # colour codes, padding, zero-width spaces


@dataclass(frozen=True)
class Entry:
    """A label for one recording, or for a segment of it."""

    files: Files
    label: str  # empty where nothing labels it
    fields: dict[str, str] = field(default_factory=dict)
    segment: Segment | None = None
    listed_at: str | None = None  # the manifest and its line; None for a file that was found

    @classmethod
    def of_values(cls, path: Path, values: dict[str, str]) -> "Entry":
        """`values` holds the label, the group fields and perhaps the receiver."""
        fields = {
            name: value for name, value in values.items() if name not in ("label", "receiver")
        }
        return cls((File(path, values.get("receiver") or None),), values["label"], fields)


def unify_spelling(entries: Sequence[Entry]) -> list[Entry]:
    """Give values that differ only in case, width or a full stop their commonest spelling."""
    spellings: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    written = Counter(pair for e in entries for pair in (("label", e.label), *e.fields.items()))
    for (name, value), count in written.items():
        spellings[name, folded(value)][unicodedata.normalize("NFC", value)] += count
    usual = {key: _usual_spelling(counts) for key, counts in spellings.items()}
    if all(usual[name, folded(value)] == value for name, value in written):
        return list(entries)
    for key, counts in spellings.items():
        if key[0] == "label" and len(counts) > 1:
            message = f"the labels {' and '.join(map(repr, counts))} are taken as one class"
            warnings.warn(message, CsiWarning, stacklevel=2)
    return [
        replace(
            entry,
            label=usual["label", folded(entry.label)],
            fields={name: usual[name, folded(value)] for name, value in entry.fields.items()},
        )
        for entry in entries
    ]


def _usual_spelling(counts: Counter[str]) -> str:
    """The commonest spelling. In a tie, the one in plain lower case wins."""
    return max(counts, key=lambda value: (counts[value], value == folded(value)))


def folded(value: str) -> str:
    """A value without case or unseen signs. One letter keeps its case: an arm may write a and A."""
    value = unicodedata.normalize("NFKC", _UNSEEN.sub("", value))
    value = re.sub(r"^(\d+)\.0+$|\.$", r"\1", value)
    return value.casefold() if len(value) > 1 else value


def field_name(typed: str, names: Sequence[str]) -> str:
    """The one of `names` that the user means."""
    for name in names:
        if name == column_name(typed):
            return name
    raise InputError(f"there is no field {typed!r}; the fields are {', '.join(names)}")


def select(entries: Sequence[Entry], conditions: Sequence[str]) -> list[Entry]:
    """Apply `--where`: one field's values are alternatives, and all fields must hold."""
    names = ["label", *dict.fromkeys(name for entry in entries for name in entry.fields)]
    chosen: dict[tuple[str, bool], set[str]] = defaultdict(set)
    for condition in conditions:
        if not (match := re.fullmatch("([^=!]+)(!?)==?(.+)", condition)):
            raise InputError(f"--where takes FIELD=VALUE or FIELD!=VALUE, not {condition!r}")
        name = field_name(match[1], names)
        present = (_value(entry, name) for entry in entries)
        chosen[name, not match[2]] |= values_meant(name, match[3].split(","), present)
    kept = [
        entry
        for entry in entries
        if all((_value(entry, name) in values) == keep for (name, keep), values in chosen.items())
    ]
    if not kept:
        raise InputError(f"no recording has {' and '.join(conditions)}")
    return kept


def _value(entry: Entry, name: str) -> str:
    return entry.label if name == "label" else entry.fields.get(name, "")


def values_meant(name: str, typed: Sequence[str], present: Iterable[str]) -> set[str]:
    """Which of a field's values the user means, in `--where` and `--test-on` alike."""
    values = sorted(set(present))
    if (whole := ",".join(typed)) in values:
        return {whole}
    return {_meant(text.strip(), name, values) for text in typed}


def _meant(typed: str, name: str, present: list[str]) -> str:
    """The field's value that was typed, perhaps in another case, or as 1 for Loc1, day_1 or 01."""
    wanted = typed, folded(typed), typed.casefold(), typed.lstrip("0") if typed.isdigit() else typed
    forms: tuple[Callable[[str], str], ...] = str, folded, str.casefold, _final_number
    if name == "split" and typed not in present:
        wanted = (split_name(typed) or typed, *wanted[1:])
    for form, text in zip(forms, wanted, strict=True):
        if len(alike := [value for value in present if form(value) == text]) == 1:
            return alike[0]
    shown = ", ".join(present[:12]) + (", ..." if present[12:] else "")
    raise InputError(f"no recording has {name}={typed}; the values are {shown}")


def _final_number(text: str) -> str:
    return re.sub(r"^\D*0*(?=[0-9]+$)", "", text)


def split_name(text: str) -> str | None:
    """train, validation or test, for a name such as val, Testing, train_amp or X_test."""
    found = {_SPLITS[word] for word in re.findall("[a-z]+", text.lower()) if word in _SPLITS}
    return found.pop() if len(found) == 1 else None
