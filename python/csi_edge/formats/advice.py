"""Refusing a file that could be read in several ways, with the options that do read it."""

import shlex
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from csi_edge.errors import InputError
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.source import Source

T = TypeVar("T")

_MOST_READINGS, _MOST_QUESTIONS = 4, 3  # in one message; one after the other for one reading
_PRINTED = ("variable", "axes", "columns", "antennas", "values")


class Reading:
    """One way to read a file: what it takes the file for, and the options that say so."""

    def __init__(self, meaning: str = "", **options: str | int | None) -> None:
        self.meaning, self.options = meaning, options

    def applied(self, options: ReadOptions) -> ReadOptions:
        """The options with this reading added. It replaces a role that the same column had."""
        changes = {name: value for name, value in self.options.items() if value}
        if new := ReadOptions(columns=str(changes.get("columns", ""))).column_roles():
            named = {which for _, which in new}
            roles = dict(each for each in options.column_roles() if each[1] not in named) | dict(
                new
            )
            changes["columns"] = ",".join(map("=".join, roles.items()))
        return replace(options, **changes)  # type: ignore[arg-type]


class DoubtError(InputError):
    """A rule's refusal. `with_advice` adds those of the readings that work to its message."""

    def __init__(self, cause: str, *readings: Reading) -> None:
        super().__init__(cause)
        self.readings = readings


class ValuesError(DoubtError):
    """It is open what the numbers are, which the other files of a data set may settle."""


class AxesError(DoubtError):
    """It is open which axis is time, which the other files' width may settle."""


def with_advice(
    source: Source, options: ReadOptions, read: Callable[[Source, ReadOptions], T]
) -> T:
    """Calls `read`. If the file is in doubt, the error advises only options that read it."""
    source, failures = source.repeatable(), list[str]()

    def working(doubt: DoubtError, tried: ReadOptions, meanings: list[str]) -> Iterator[str]:
        for reading in doubt.readings:
            changed, meant = reading.applied(tried), [*meanings, reading.meaning]
            try:
                read(source.again(), changed)
                yield f"{as_typed(changed, options)} {' and '.join(filter(None, meant))}".strip()
            except InputError as error:
                failures.append(f"with {as_typed(changed, options)} it {error}")
                if isinstance(error, DoubtError) and len(meant) < _MOST_QUESTIONS:
                    yield from working(error, changed, meant)

    try:
        return read(source, options)
    except DoubtError as doubt:
        with warnings.catch_warnings(action="ignore"):
            advice = ", or ".join(islice(working(doubt, options, []), _MOST_READINGS))
        parts = [f"give {advice}"] if advice else failures[-1:]
        raise type(doubt)("; ".join([str(doubt), *parts])) from None


def as_typed(options: ReadOptions, given: ReadOptions) -> str:
    """The command-line options that turn `given` into `options`."""
    changed = (name for name in _PRINTED if getattr(options, name) != getattr(given, name))
    return " ".join(f"--{name} {shlex.quote(str(getattr(options, name)))}" for name in changed)
