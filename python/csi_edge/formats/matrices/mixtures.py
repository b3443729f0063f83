"""Whether a matrix holds more than one stream's samples: other columns, or other streams' rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.formats.advice import DoubtError, Reading
from csi_edge.formats.matrices.axes import MOST_ANTENNAS, ROW_WIDTHS
from csi_edge.formats.matrices.numbers import ESP32_LENGTHS, ends_in_phases, sampled
from csi_edge.formats.matrices.variables import Array, numbered

_FEWEST_ROWS, _FEWEST_TONES = 12, 12
_MOST_OTHER_COLUMNS = 30  # an ESP32's firmware prints 25 fields
_WHOLE_ROWS = {30, 64, 90, 192, *ESP32_LENGTHS}  # widths from which no tone was dropped
_RARE = 0.25  # of the columns; a trait that more of them have is that of the samples


class UnnamedColumns(NamedTuple):
    values: Array  # (packets, columns)
    first: int  # the number of the first column, from 1
    roles: str  # of the file's other columns, as --columns spells them


def starts_a_row(values: Array) -> bool:
    """Whether the first column must stay with the others, although it could pass for an RSSI."""
    is_a_byte = values.shape[1] in ESP32_LENGTHS and values[:, 0].real.max() < 0
    return bool(is_a_byte or _count_tone_numbers(values))


def _count_tone_numbers(values: Array) -> int:
    """How many leading columns hold tone numbers: they are the same in each row, they mostly rise,
    and their count divides the row's width."""
    rows = values[:: len(values) // 8 + 1].real
    tones = int(np.argmin((rows == rows[0]).all(axis=0) & (rows[0] == rows[0].round())))
    if tones < _FEWEST_TONES or rows.shape[1] % tones:
        return 0
    return tones if np.mean(np.diff(rows[0, :tones]) > 0) >= 0.9 else 0


def refuse_tone_numbers(matrix: UnnamedColumns) -> None:
    if not (tones := _count_tone_numbers(matrix.values)):
        return
    rows = sampled(matrix.values)[:, tones:]
    start, antennas = matrix.first + tones, rows.shape[1] // tones
    middle, end = start + rows.shape[1] // 2, start + rows.shape[1] - 1
    columns = f"csi={start}-{end}"
    if antennas % 2 == 0 and rows.min() < 0:  # I/Q, or amplitudes and phases
        antennas //= 2
        if ends_in_phases(rows):
            columns = f"csi={start}-{middle - 1},phase={middle}-{end}"
    raise DoubtError(
        f"its first {tones} columns look like the subcarriers' numbers",
        Reading("if they are", columns=matrix.roles + columns, antennas=antennas * (antennas > 1)),
    )


def refuse_other_columns(matrix: UnnamedColumns) -> None:
    """A time, a length or a label at either end of the rows is unlike the subcarriers."""
    rows, first = sampled(matrix.values), matrix.first
    if len(rows) < 2 or rows.shape[1] < _FEWEST_TONES:
        return
    traits = _rare_traits(rows)
    start, stop = _find_samples(rows, traits)
    if not (others := [*range(start), *range(stop, width := rows.shape[1])]):
        return
    is_label = traits["steady"] & (rows.max(axis=0) < 100) & (rows.min(axis=0) >= 0)
    is_label[:-1] &= np.ptp(rows[:, :-1], axis=0) > 0  # or it is likelier to be the channel
    found = {"time": traits["time"], "rssi": traits["rssi"], "label": is_label}
    roles = {role: at for role, has in found.items() for at in others[::-1] if has[at]}
    stated = "".join(f"{role}={first + at}," for role, at in roles.items())
    numbers = " and ".join(
        str(first + a) + f"-{first + b - 1}" * (b - a > 1)
        for a, b in ((0, start), (stop, width))
        if b > a
    )
    raise DoubtError(
        f"holds something unlike the subcarriers in column{'s' * (len(others) > 1)} {numbers}",
        Reading(
            f"for {stop - start} values a packet",
            columns=f"{matrix.roles}{stated}csi={first + start}-{first + stop - 1}",
        ),
        Reading(f"for all {width}", columns=f"{matrix.roles}csi={first}-{first + width - 1}"),
    )


def _rare_traits(rows: Array) -> dict[str, NDArray[np.bool_]]:
    """For each trait, such as rising or negative, a mask of the few columns that have it."""
    steps, lowest, highest = np.diff(rows, axis=0), rows.min(axis=0), rows.max(axis=0)
    ups, downs = np.count_nonzero(steps > 0, axis=0), np.count_nonzero(steps < 0, axis=0)
    is_live = rows.any(axis=0)
    is_whole = (rows == rows.round()).all(axis=0) & is_live
    rises = (ups > np.maximum(max(len(rows) / 2, _FEWEST_ROWS), 100 * downs)) | (lowest > 1e9)
    traits = {
        "time": rises,
        "rssi": lowest < 0,
        "whole": is_whole,
        "steady": is_whole & (ups + downs <= len(rows) / _FEWEST_ROWS),
        "past a byte": highest > 127,
    }
    if not is_whole[is_live].all():  # then the samples are not an ESP32's bytes
        del traits["past a byte"]
    rare = {name: has & (has.sum() < _RARE * is_live.sum()) for name, has in traits.items()}
    rare["rssi"] &= is_whole & (highest < 0) & (lowest < highest)
    return rare


def _find_samples(rows: Array, traits: dict[str, NDArray[np.bool_]]) -> tuple[int, int]:
    """The first column and the stop of the samples: the widest run of a radio's width that leaves
    mostly odd columns outside. Failing that, only times and RSSI are left outside."""
    width, is_odd = rows.shape[1], np.any(list(traits.values()), axis=0)
    if not is_odd.any():
        return 0, width
    is_sure = traits["time"] | traits["rssi"]
    for size in sorted(ROW_WIDTHS.intersection(range(width - _MOST_OTHER_COLUMNS, width)))[::-1]:
        outside = [np.r_[:start, start + size : width] for start in range(width - size + 1)]
        scores = [(is_sure[each].sum(), is_odd[each].sum()) for each in outside]
        sure, odd = scores[start := scores.index(max(scores))]
        are_most = odd and 2 * odd >= np.count_nonzero(rows[:, outside[start]].any(axis=0))
        if are_most and (sure or not _may_be_the_radios(rows, start, start + size, is_odd)):
            return start, start + size
    return int(np.argmin(is_sure)), width - int(np.argmin(is_sure[::-1]))


def _may_be_the_radios(rows: Array, start: int, stop: int, is_odd: NDArray[np.bool_]) -> bool:
    """Whether the odd columns outside a run may be junk of the radio's, which training masks.

    An ESP32's first word stays in front where only the empty tones were dropped.
    """
    are_labels = is_odd[stop:].all() and rows[:, stop:].max(initial=0) < 100
    is_like_a_word = start == 2 or (0 < start <= 4 and not (rows % 1).any())
    is_a_word = is_like_a_word and stop - start not in _WHOLE_ROWS
    return bool(rows.shape[1] in ROW_WIDTHS or is_a_word or not are_labels)


class RowsAndColumns(NamedTuple):
    """The first packets of what is taken for one stream."""

    amplitudes: Array  # (packets, subcarriers)
    columns: dict[str, Array]  # those that have no role


def refuse_streams_in_turn(rows: RowsAndColumns) -> None:
    """Refuses a column whose values group the rows into far more similar packets, as those of one
    antenna or board are."""
    for name, column in rows.columns.items():
        groups = numbered(column)
        changes = np.diff(groups) != 0
        if groups.max() >= min(MOST_ANTENNAS, len(groups) // 8) or changes.mean() < 0.5:
            continue
        shapes = rows.amplitudes / np.maximum(rows.amplitudes.mean(axis=1, keepdims=True), 1e-30)
        order = np.argsort(groups, kind="stable")
        between = np.abs(np.diff(shapes, axis=0))[changes].mean(axis=1)
        within = np.abs(np.diff(shapes[order], axis=0)).mean(axis=1)
        if 2 * np.median(within) < np.median(between):
            raise DoubtError(
                f"its column {name} seems to tell several streams apart",
                Reading("for receivers or antennas", columns=f"receiver={name}"),
                Reading("for senders", columns=f"transmitter={name}"),
                Reading("for one stream", columns=f"skip={name}"),
            )
