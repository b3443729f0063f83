"""What a table's columns hold. Options, signatures and plain evidence all do so by naming them."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from csi_edge.errors import InputError, brief
from csi_edge.formats.matrices.variables import Array, role_of
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.tables import column_name
from csi_edge.formats.times import parse_time

_SERIES_ROLES = ("csi", "phase", "phase_deg", "phase_rad", "real", "imag")

_NUMBER, _NO_LETTERS = re.compile(r"\d{1,9}"), re.compile(r"[\W\d_]+")
_MAC = re.compile(r"([0-9a-f]{1,2}[:-]){5}[0-9a-f]{1,2}|[0-9a-f]{12}", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d][\w -]*")
_ROW_MARK = re.compile("csi|(data|amp|amplitudes?)$", re.IGNORECASE)  # that a sketch prints first
_FEWEST_ROWS_FOR_A_TREND, _FEWEST_TONES, _MOST_ANTENNA_PAIRS = 12, 12, 16


def stated(names: Sequence[str], options: ReadOptions) -> list[str]:
    """Renames the columns of `--columns` to their roles, and skips others that had those roles."""
    if not (roles := options.column_roles()):
        return list(names)
    given = {}
    for role, which in roles:
        for column in column_numbers(which, names, role):
            given[column] = f"{role}_{column}" if role in _SERIES_ROLES else role
    taken = {role_of(role) for role, _ in roles} - {None}
    has_samples = any(role in ("csi", "real") for role, _ in roles)
    series = {at for columns in families(names).values() for at in columns} if has_samples else ()
    others = ("skip" if at in series or role_of(n) in taken else n for at, n in enumerate(names))
    return [given.get(column, name) for column, name in enumerate(others)]


def column_numbers(which: str, names: Sequence[str], role: str) -> Sequence[int]:
    """The indices that `--columns` means by a number or range from 1, or by a name."""
    if match := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", which):
        found: Sequence[int] = range(int(match[1]) - 1, int(match[2] or match[1]))
        if found and found[0] >= 0 and found[-1] < len(names):
            return found
    elif (name := column_name(which)) in names:
        return [names.index(name)]
    elif found := families(names).get(_family_of(name), []):
        return found
    if role == "label":  # a model remembers the option, and new recordings have no labels
        return []
    listing = brief([*dict.fromkeys(filter(None, map(_family_of, names)))], 12)
    raise InputError(f"has no column {which!r} among its {len(names)}; their names are {listing}")


def _family_of(name: str) -> str:
    return "" if name.isdigit() else _NO_LETTERS.sub("_", name).strip("_")


def families(names: Sequence[str]) -> dict[str, list[int]]:
    """The series of columns whose names differ only in their numbers, in the order of those."""
    return {name: list(columns) for name, columns in _families(tuple(names)).items()}


@lru_cache(maxsize=2)  # a data set's files share their header
def _families(names: tuple[str, ...]) -> dict[str, list[int]]:
    found = defaultdict(list)
    numbers = [tuple(map(int, _NUMBER.findall(name))) for name in names]
    for column, name in enumerate(names):
        if numbers[column] and not name.startswith("unnamed:"):
            found[_family_of(name)].append(column)
    for columns in found.values():
        # Some tools put amp_10 before amp_2. Signed tones repeat, and keep their order.
        if len({numbers[column] for column in columns}) == len(columns):
            columns.sort(key=numbers.__getitem__)
    return {name: columns for name, columns in found.items() if len(columns) > 1}


def by_antenna(names: Sequence[str]) -> tuple[list[str], int | None]:
    """Renames a series such as sc5_ant1 so that it sorts by antenna, and counts the antennas.

    Every antenna must have every subcarrier, and every long series the same antennas.
    """
    renamed, counts = list(names), set()
    for family, columns in families(names).items():
        if len(columns) < _FEWEST_TONES or not family:
            continue
        numbers = [_NUMBER.findall(names[at]) for at in columns]
        sizes = [len(set(each)) for each in zip(*numbers, strict=False)]
        tone, antennas = sizes.index(max(sizes)), math.prod(sizes) // max(sizes)
        is_a_grid = math.prod(sizes) == len(columns) and max(sizes) >= _FEWEST_TONES
        counts.add(antennas if is_a_grid and antennas <= _MOST_ANTENNA_PAIRS else 1)
        for at, each in zip(columns, numbers, strict=True):
            renamed[at] = "_".join([family, *each[:tone], *each[tone + 1 :], each[tone]])
    return (renamed, min(counts)) if len(counts) == 1 and counts != {1} else (list(names), None)


class UnnamedText(NamedTuple):
    cells: Sequence[str]  # none of them empty
    is_at_an_end: bool


def addresses(column: UnnamedText) -> str | None:
    return (
        "mac" if 2 * sum(map(bool, map(_MAC.fullmatch, column.cells))) > len(column.cells) else None
    )


def dates(column: UnnamedText) -> str | None:
    return "time" if 2 * sum(map(bool, map(parse_time, column.cells))) > len(column.cells) else None


def words(column: UnnamedText) -> str | None:
    are_words = all(map(_WORD.fullmatch, column.cells)) and not _ROW_MARK.match(column.cells[0])
    return "label" if column.is_at_an_end and are_words else None


class UnnamedNumbers(NamedTuple):
    values: Array  # the finite ones, of which there are some
    subcarrier: Array | None  # a column of samples, if they have columns


def unix_times(column: UnnamedNumbers) -> str | None:
    return "time" if column.values.min() > 1e9 else None


def signal_strengths(column: UnnamedNumbers) -> str | None:
    values, subcarrier = column
    are_dbm = not (values % 1).any() and values.min() > -128 and values.max() < 0
    return "rssi" if are_dbm and (subcarrier is None or np.mean(subcarrier < 0) < 0.75) else None


def counts_or_times(column: UnnamedNumbers) -> str | None:
    steps = np.diff(column.values)
    is_even = len(steps) > 1 and np.ptp(steps) < 1e-6 * steps[0]
    rises = is_even or (len(column.values) >= _FEWEST_ROWS_FOR_A_TREND and _rises(column.values))
    if not rises or (column.subcarrier is not None and _rises(column.subcarrier)):
        return None
    return "index" if is_even and steps[0] == 1 else "time"


def _rises(column: Array) -> bool:
    """Whether a column keeps rising. A coarse clock may stand still, and a device's may restart."""
    steps = np.diff(column[np.isfinite(column)])
    return bool(np.sum(steps > 0) > max(1, 100 * int(np.sum(steps < 0))))
