"""Telling a table's CSI from the times, row numbers and other columns beside it."""

import re
from collections import defaultdict
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import InputError
from csi_edge.formats.matrices.arrays import RSSI_NAME, TIME_NAME

_FEWEST_ROWS_FOR_A_TREND = 12
_AMPLITUDE_NAME = re.compile(r"amp|mag|abs")
_PART_NAMES = [("real", "imag"), ("re", "im"), ("i", "q")]


def pick_named(
    table: NDArray[Any], names: list[str], wanted: str | None
) -> tuple[NDArray[Any], dict[str, NDArray[Any]]]:
    """The CSI is the largest family of columns whose names differ only in their numbers."""
    families: dict[str, list[int]] = defaultdict(list)
    beside = {}
    for index, name in enumerate(names):
        if TIME_NAME.fullmatch(name) or RSSI_NAME.fullmatch(name):
            beside[name] = table[:, index].real
        elif name and not name.startswith("unnamed:"):
            families[_family(name)].append(index)
    for indices in families.values():
        _sort_by_number(indices, names)
    largest = max(map(len, families.values()), default=0)
    rivals = [family for family, indices in families.items() if len(indices) == largest]
    if wanted is not None:
        rivals = [family for family in families if family.startswith(_family(wanted))]
    for real, imaginary in permutations(rivals if len(rivals) == 2 else (), 2):
        if _are_parts(real, imaginary) and len(families[real]) == len(families[imaginary]):
            values = table[:, families[real]].astype(complex)
            values.imag = table[:, families[imaginary]].real
            return values, beside
    if len(rivals) > 1:
        rivals = [family for family in rivals if _AMPLITUDE_NAME.search(family)]
    if len(rivals) != 1 or len(families[rivals[0]]) < 2:
        raise InputError(
            f"is a table of {', '.join(families) or 'times':.100}, where no numbered series of "
            "columns is clearly the CSI; name one with --variable"
        )
    return table[:, families[rivals[0]]], beside


def _sort_by_number(indices: list[int], names: list[str]) -> None:
    """Tools that sort columns by name put amp_10 before amp_2."""
    numbers = {index: tuple(map(int, re.findall(r"\d{1,9}", names[index]))) for index in indices}
    if len(set(numbers.values())) == len(indices):  # signed tones repeat, and keep their order
        indices.sort(key=numbers.__getitem__)


def _family(name: str) -> str:
    return re.sub(r"-?\d+|[\s_]", "", name.casefold())


def _are_parts(real: str, imaginary: str) -> bool:
    return any(
        imaginary in (real.replace(one, other, 1), real.removesuffix(one) + other)
        for one, other in _PART_NAMES
    )


def pick_unnamed(
    table: NDArray[Any], problems: list[str]
) -> tuple[NDArray[Any], dict[str, NDArray[Any]]]:
    """A first column that alone rises from each row to the next holds times or row numbers."""
    whole = table[np.isfinite(table[:, :2]).all(axis=1), :2].real
    if len(whole) >= _FEWEST_ROWS_FOR_A_TREND and table.shape[1] > 2:
        first_rises, second_rises = ((column[1:] > column[:-1]).all() for column in whole.T)
        if first_rises and not second_rises:
            problems.append("its first column only rises, so it is not taken for a subcarrier")
            return table[:, 1:], {"time": table[:, 0].real}
    return table, {}
