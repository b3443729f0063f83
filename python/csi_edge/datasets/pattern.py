"""Reading a label and group fields from the end of a path."""

import re
from dataclasses import replace
from pathlib import Path

from csi_edge.datasets.entries import Entry
from csi_edge.datasets.recordings import File
from csi_edge.errors import InputError

_PART = re.compile(r"\{ *([A-Za-z]\w*) *(:d)? *\}|(\*+)|([^{}*]+)|(.)", re.ASCII)
_MAX_WILDCARDS = 12
_ANY = "[^/]+?"
# A label takes all the words that it can, as in sit_down_3, before it takes any digit.
_LABEL = f"[^/0-9]+|{_ANY}"


class Pattern:
    """Within one folder or file name, `{name}` is some text, `{name:d}` digits, `*` anything."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: list[str] = []
        parts = _PART.findall(text.replace("\\", "/").removeprefix("./").lstrip("/"))
        if sum(bool(name or star) for name, _, star, _, _ in parts) > _MAX_WILDCARDS:
            raise InputError(f"--pattern {text!r} has more than {_MAX_WILDCARDS} fields")
        expressions = [self._expression(*part) for part in parts]
        loose = "".join("x" if _ANY in e or e == "[^/]*?" else "-" for e in expressions)
        if "xxx" in loose:
            raise InputError(f"--pattern {text!r} needs some text between its fields")
        self._regex = re.compile(f"(?:^|/){''.join(expressions)}(?:\\.gz)?\\Z", re.IGNORECASE)

    def _expression(self, name: str, digits: str, star: str, literal: str, stray: str) -> str:
        if stray:
            raise InputError(
                f"--pattern {self.text!r} has a {stray} that is no part of a {{field}}"
            )
        if not name:
            return "[^/]*?" if star else re.escape(literal)
        name = name.lower()
        if name in self.names:
            return f"(?P={name})"
        self.names.append(name)
        return f"(?P<{name}>{'[0-9]+' if digits else _LABEL if name == 'label' else _ANY})"

    def match(self, path: Path) -> dict[str, str] | None:
        match = self._regex.search(path.absolute().as_posix())
        return match.groupdict() if match else None


def with_fields(entry: Entry, pattern: Pattern) -> Entry:
    """Add what a pattern reads from the path to an entry that has its label from elsewhere."""
    (path, receiver, example), *others = entry.files
    if (values := pattern.match(path)) is None:
        raise InputError(f"{path}: does not match --pattern {pattern.text!r}")
    matched = Entry.of_values(path, values | {"label": entry.label})
    file = File(path, receiver or matched.files[0].receiver, example)
    return replace(entry, files=(file, *others), fields=matched.fields | entry.fields)
