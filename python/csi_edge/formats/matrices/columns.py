"""What a table's columns hold. Options, signatures and plain evidence all do so by naming them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from csi_edge.errors import InputError, brief
from csi_edge.formats.matrices.axes import USUAL_WIDTHS
from csi_edge.formats.matrices.variables import Array, Variables, role_of
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.tables import column_name
from csi_edge.formats.times import parse_time

_SERIES_ROLES = ("csi", "phase", "real", "imag")

_NUMBER, _NO_LETTERS = re.compile(r"\d{1,9}"), re.compile(r"[\W\d_]+")
_MAC = re.compile(r"([0-9a-f]{1,2}[:-]){5}[0-9a-f]{1,2}|[0-9a-f]{12}", re.IGNORECASE)
_FEWEST_ROWS_FOR_A_TREND = 12


def stated(names: Sequence[str], options: ReadOptions) -> list[str]:
    """With the columns of `--columns` named for their roles, which no other column keeps."""
    if not (roles := options.column_roles()):
        return list(names)
    given = {}
    for role, which in roles:
        for column in _column_numbers(which, names, role):
            given[column] = f"{role}_{column}" if role in _SERIES_ROLES else role
    taken = {role_of(role) for role, _ in roles} - {None}
    has_samples = any(role in ("csi", "real") for role, _ in roles)
    series = {at for columns in families(names).values() for at in columns} if has_samples else ()
    others = ("skip" if at in series or role_of(n) in taken else n for at, n in enumerate(names))
    return [given.get(column, name) for column, name in enumerate(others)]


def stated_variables(variables: Variables, options: ReadOptions) -> Variables:
    """`--columns` outside text: names are variables or fields, numbers count in the matrix."""
    if not (roles := options.column_roles()):
        return variables
    taken = {role_of(role) for role, _ in roles} - {None} | {"skip"}
    dropped = {which for _, which in roles}
    if any(role in ("csi", "real") for role, _ in roles):
        dropped.update(variables.matrices())
    arrays = {
        n: a for n, a in variables.arrays.items() if n not in dropped and role_of(n) not in taken
    }
    for role, which in roles:
        if which in variables.arrays:
            arrays[role] = variables.arrays[which]
        elif role != "label" or which.isdigit():
            matrix = variables.load(variables.samples(options.variable).main)
            if not isinstance(matrix, np.ndarray) or matrix.ndim < 2 or not which[0].isdigit():
                raise InputError(f"has no variable {which!r}, only {brief([*variables.arrays])}")
            arrays[role] = matrix[..., _column_numbers(which, [""] * matrix.shape[-1], role)]
    arrays.pop("skip", None)
    return Variables(arrays, variables.by_packet, variables.skipped)


def _column_numbers(which: str, names: Sequence[str], role: str) -> Sequence[int]:
    """From 0, of a number or range that counts from 1, a name, or a series' name."""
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


def name_by_content(cells: Sequence[str], is_at_an_end: bool) -> str:
    """Of a column of text without a header."""
    filled = [cell for cell in cells if cell]
    if 2 * sum(bool(_MAC.fullmatch(cell)) for cell in filled) > len(filled):
        return "mac"
    if 2 * sum(parse_time(cell) is not None for cell in filled) > len(filled):
        return "time"
    is_word = all(re.fullmatch(r"[^\W\d][\w -]*", cell) for cell in filled)
    return "label" if is_at_an_end and is_word and "CSI_DATA" not in filled else "skip"


def name_by_trend(column: Array, neighbour: Array | None) -> str | None:
    """Of numbers without a header. `neighbour` is a subcarrier's column, if they have columns."""
    values = column[np.isfinite(column)]
    if not len(values):
        return None
    if values.min() > 1e9:
        return "time"
    is_rssi = not (values % 1).any() and values.min() > -128 and values.max() < 0
    if is_rssi and (neighbour is None or np.mean(neighbour < 0) < 0.75):
        return "rssi"
    steps = np.diff(values)
    is_even = len(steps) > 1 and np.ptp(steps) < 1e-6 * steps[0]
    if not (is_even or (len(values) >= _FEWEST_ROWS_FOR_A_TREND and _rises(values))):
        return None
    if neighbour is not None and _rises(neighbour):
        return None
    return "index" if is_even and steps[0] == 1 else "time"


def refuse_unnamed_labels(samples: Array, first: int) -> None:
    """`first` is the number of the samples' first column, from 1."""
    width, last = samples.shape[1], samples[:, -1].real
    if width in USUAL_WIDTHS or width - 1 not in USUAL_WIDTHS or not np.isfinite(last).all():
        return
    is_steady = np.count_nonzero(np.diff(last)) <= len(last) / _FEWEST_ROWS_FOR_A_TREND
    if is_steady and not (last % 1).any() and last.max() < 100 and (samples[:, -2] != last).any():
        end = first + width - 1
        raise InputError(
            f"its last column looks like labels; give --columns csi={first}-{end - 1},label={end}, "
            f"or --columns csi={first}-{end} if it is a subcarrier"
        )


def _rises(column: Array) -> bool:
    """A coarse clock stands still between its ticks, and a device's may start again."""
    steps = np.diff(column[np.isfinite(column)])
    return bool(np.sum(steps > 0) > max(1, 100 * int(np.sum(steps < 0))))
