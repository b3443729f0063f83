"""Whether real numbers are amplitudes, decibels or I/Q, and what unit phases have."""

import math
from typing import NamedTuple, NoReturn

import numpy as np

from csi_edge.errors import InputError
from csi_edge.formats.advice import DoubtError, Reading, ValuesError
from csi_edge.formats.matrices.axes import USUAL_WIDTHS, LongAxes
from csi_edge.formats.matrices.variables import Array, plain_name
from csi_edge.formats.values import MAX_NEGATIVE_SHARE

ESP32_LENGTHS = (128, 256, 384)  # of a packet's I/Q bytes
DEGREE = math.pi / 180

_SAMPLE_PACKETS = 256
_FAINTEST_DB, _LOUDEST_DB = 10, 120  # of a file's largest value
_PI, _HALF_A_TURN = 3.15, 180.5  # with room for rounding


def sampled(values: Array) -> Array:
    """Some rows from all over an array, with 0 in place of values that are not finite."""
    sample = values[:: len(values) // _SAMPLE_PACKETS + 1].real.astype(float)
    return np.asarray(np.where(np.abs(sample) < 1e15, sample, 0))


class LastAxis(NamedTuple):
    """A sample of a real array whose last axis has two values."""

    first: Array
    second: Array
    axes: LongAxes  # with that axis taken for the parts of a complex number


def refuse_unsigned_parts(last: LastAxis) -> None:
    if last.first.min() >= 0 and _are_angles(last.second):
        likelier = Reading("for amplitudes and phases", values="amplitude-phase")
    elif min(last.first.min(), last.second.min()) >= 0:
        likelier = Reading("for the amplitudes of two antennas", axes=f"{last.axes.usual[:-1]}r")
    else:
        return
    raise DoubtError(
        "its last axis does not look like I/Q", likelier, Reading("if it is", values="real-imag")
    )


def parts_axis(last: LastAxis) -> bool:
    return True


class Numbers:
    """A sample of real (antennas, packets, subcarriers), whose columns count from `first`.

    `roles` are those of the file's other columns, which advice on --columns must repeat.
    """

    def __init__(self, packets: Array, first: int, axes: str, roles: str) -> None:
        # Where the array seems to have two antennas, those may be the parts of one.
        is_a_pair = len(packets) == 2 and axes.count("r") == 1
        self.pair_axes = axes.replace("r", "c") if is_a_pair else None
        self.packets = sampled(packets.swapaxes(0, 1))
        self.rows = self.packets.reshape(-1, packets.shape[-1])
        self.roles = roles
        self.negative = _negative_share(self.rows)
        self.first, self.last = first, first + packets.shape[-1] - 1
        middle = first + packets.shape[-1] // 2
        self.left, self.right = f"{first}-{middle - 1}", f"{middle}-{self.last}"

    @property
    def are_positive(self) -> bool:
        """Whether negative values are rare or slight enough to be a filter's overshoot."""
        is_slight = self.rows.max() > _LOUDEST_DB or -self.rows.min() < self.rows.max() / 10
        return self.negative < 0.005 or (self.negative < MAX_NEGATIVE_SHARE and is_slight)


def refuse_phases(numbers: Numbers) -> None:
    if _are_angles(numbers.rows, _PI if numbers.negative else _HALF_A_TURN):
        raise InputError("holds phases alone, or centred values; export amplitudes or complex CSI")


def refuse_polar(numbers: Numbers) -> None:
    rows, cause = numbers.rows, "some of its values look like phases"
    if numbers.pair_axes and _are_polar(numbers.packets[:, 0], numbers.packets[:, 1]):
        stacked = Reading("if they are", axes=numbers.pair_axes, values="amplitude-phase")
        raise ValuesError(cause, stacked)
    if rows.shape[1] % 2 == 0 and _are_polar(rows[:, ::2], rows[:, 1::2]):
        in_turn = Reading("for amplitudes and phases in turn", values="amplitude-phase")
        raise ValuesError(cause, in_turn)
    for step, halves in ((1, "csi={},phase={}"), (-1, "phase={},csi={}")):
        if (count := _count_amplitudes(rows[:, ::step])) * 2 == rows.shape[1]:
            columns = numbers.roles + halves.format(numbers.left, numbers.right)
            raise ValuesError(cause, Reading("for amplitudes and phases", columns=columns))
        if count:
            first = numbers.first if step > 0 else numbers.last - count + 1
            columns = f"{numbers.roles}csi={first}-{first + count - 1}"
            raise ValuesError(cause, Reading("for those amplitudes alone", columns=columns))


def _count_amplitudes(rows: Array) -> int:
    """How many columns of amplitudes come before a block of phases, or 0 without one."""
    width: int = rows.shape[1]
    is_phase = np.mean(rows < 0, axis=0) > MAX_NEGATIVE_SHARE
    is_phase |= (np.ptp(rows, axis=0) > 1.8 * math.pi) & (rows.max(axis=0) <= 2 * math.pi + 0.01)
    before = int(np.argmax(is_phase))
    # Phases that never turn negative are told from amplitudes by their size.
    reaches_further = rows[:, width // 2 : before].max(initial=0) > np.abs(rows[:, before:]).max()
    if width % 2 == 0 and not reaches_further and ends_in_phases(rows):
        return width // 2
    count = max((each for each in USUAL_WIDTHS if each <= before), default=0)
    block = rows[:, before : before + min(USUAL_WIDTHS)]
    is_a_block = count and width - count >= min(USUAL_WIDTHS) and _are_polar(rows[:, :count], block)
    return count if is_a_block else 0


def _are_polar(amplitudes: Array, phases: Array) -> bool:
    return _negative_share(amplitudes) < 0.02 and _are_angles(phases)


def ends_in_phases(rows: Array) -> bool:
    first, second = np.hsplit(rows, 2)
    are_phases = _are_angles(second) or _negative_share(second) > 0.3
    return _negative_share(first) < 0.02 and are_phases


def refuse_unsigned_bytes(numbers: Numbers) -> None:
    """Small signed bytes, stored without their sign, lie near 0 and near 255."""
    rows = numbers.rows
    if rows.shape[1] not in ESP32_LENGTHS or not 240 < rows.max() < 256 or (rows % 1).any():
        return
    if np.mean(rows > 192) > 0.15 and np.mean(np.abs(rows - 128) < 32) < 0.02:
        raise ValuesError(
            "its values look like an ESP32's I/Q bytes without their sign",
            Reading("if they are", values="imag-real"),
            Reading("for linear amplitudes", values="amplitude"),
        )


def refuse_decibels(numbers: Numbers) -> None:
    if numbers.are_positive and _may_be_decibels(numbers.packets):
        raise ValuesError(
            "its values look like decibels",
            Reading("for decibels", values="db"),
            Reading("for linear amplitudes", values="amplitude"),
        )


def amplitudes(numbers: Numbers) -> str | None:
    return "amplitude" if numbers.are_positive else None


def esp32_bytes(numbers: Numbers) -> str | None:
    """Finds interleaved signed bytes. A row of an ESP32's own length needs less evidence."""
    likeness = 1.1 if numbers.rows.shape[1] in ESP32_LENGTHS else 0.85
    return "imag-real" if _are_bytes(numbers.rows) and _alternate(numbers, likeness) else None


def interleaved(numbers: Numbers) -> str | None:
    return "real-imag" if _alternate(numbers, 0.85) else None


def refuse_signed(numbers: Numbers) -> NoReturn:
    """Refuses signed values. It advises I/Q only if about half of them are negative."""
    halves = f"{numbers.roles}real={numbers.left},imag={numbers.right}"
    parts = (
        *[Reading("if its axis of 2 holds I/Q", axes=numbers.pair_axes)] * bool(numbers.pair_axes),
        Reading("for interleaved I/Q", values="real-imag"),
        Reading("if all real parts come first", columns=halves),
    )
    may_be_parts = MAX_NEGATIVE_SHARE < numbers.negative < 0.85 and not numbers.rows.shape[1] % 2
    cause = (
        f"{numbers.negative:.0%} of its values are negative, so they are not amplitudes "
        "(centred values cannot be read)"
    )
    raise ValuesError(cause, *parts * may_be_parts, Reading("for decibels", values="db"))


class Phases(NamedTuple):
    name: str  # of their variable or columns; "" where they alternate with the amplitudes
    stated: str  # how --columns names them
    sample: Array


def unit_in_name(phases: Phases) -> float | None:
    words = set(plain_name(phases.name).split("_"))
    if words & {"deg", "degree", "degrees"}:
        return DEGREE
    return 1.0 if words & {"rad", "radian", "radians"} else None


def radians(phases: Phases) -> float | None:
    return 1.0 if np.abs(phases.sample).max() <= 2 * _PI else None


def refuse_large_angles(phases: Phases) -> NoReturn:
    largest = np.abs(phases.sample).max()
    cause = f"its phases reach {largest:.0f}, which is more than a turn in radians"
    may_be_degrees = bool(largest <= 2 * _HALF_A_TURN)
    if not phases.name:
        raise DoubtError(cause, Reading("for degrees", values="amplitude-degrees"))
    raise DoubtError(
        cause,
        *[Reading("for degrees", columns=f"phase_deg={phases.stated}")] * may_be_degrees,
        Reading("for unwrapped radians", columns=f"phase_rad={phases.stated}"),
        Reading("to do without the phases", columns=f"skip={phases.stated}"),
    )


def _may_be_decibels(values: Array) -> bool:
    """Tests (packets, antennas, subcarriers) for decibels. In linear amplitudes the noise is no
    larger on a weak subcarrier than on a strong one, but in decibels it is."""
    values = values[..., np.ptp(values, axis=0).all(axis=0)]
    if min(values.shape[::2]) < 16 or not _FAINTEST_DB < values.max() < _LOUDEST_DB:
        return False
    if _are_whole(values[:8] ** 2):
        return False
    faint = values[:8][(values[:8] > _FAINTEST_DB) & (values[:8] < 43)]  # within float32's digits
    if len(np.unique(faint)) >= 16 and _are_whole(10 ** (faint / 10)):
        return True
    order = np.argsort(values[2:, :, 2:] + values[1:-1, :, 1:-1] + values[:-2, :, :-2], axis=2)
    third = order.shape[2] // 3

    def weak_over_strong(levels: Array) -> Array:
        # Second differences leave out the gain, the channel's shape and slow motion.
        noise = np.take_along_axis(np.abs(np.diff(np.diff(levels, 2, axis=0), 2)), order, 2)
        return np.asarray(noise[..., :third].sum(2) / (noise[..., -third:].sum(2) + 1e-9))

    ratios = weak_over_strong(values)
    is_no_chance = np.mean(ratios > 1) > 0.5 + 2 / np.sqrt(ratios.size)
    if not (is_no_chance and np.median(ratios) > 1.15):
        return False
    # True decibels, once turned into amplitudes, have about even noise on all subcarriers.
    return bool(0.3 < np.median(weak_over_strong(10 ** (values / 20))) < np.median(ratios) ** 0.5)


def _are_whole(powers: Array) -> bool:
    """A radio gives whole numbers, so the power of each sample is whole too."""
    return bool(np.mean(np.abs(powers - powers.round()) < 0.02) > 0.9)


def _alternate(numbers: Numbers, likeness: float) -> bool:
    """Neighbouring subcarriers are alike, and in interleaved I/Q they are two places apart."""
    rows = numbers.rows
    if rows.shape[1] % 2 or rows.shape[1] < 4 or not 0.15 < numbers.negative < 0.85:
        return False
    is_signed = min(_negative_share(rows[:, at::2]) for at in (0, 1)) >= 0.02
    return is_signed and _roughness(rows, 2) < likeness * _roughness(rows, 1)


def _roughness(rows: Array, lag: int) -> float:
    """The median step between columns `lag` apart. A mean would follow the junk columns."""
    steps = np.abs(rows[:, lag:] - rows[:, :-lag]).mean(axis=0)
    return float(np.median([step for step in steps if step] or [0]))


def _are_bytes(rows: Array) -> bool:
    return bool(not (rows % 1).any() and rows.min() >= -128 and rows.max() < 128)


def _are_angles(values: Array, most: float = _HALF_A_TURN) -> bool:
    """Whether values look like phases. Small whole numbers are likelier to be I/Q."""
    largest = np.abs(values).max()
    for turn in (2 * math.pi, 360):  # from 0, a radio's phases fill the turn in every column
        if 0.98 * turn < largest <= 1.001 * turn and most > _PI and values.min() >= 0:
            return bool(np.median(np.ptp(values, axis=0)) > 0.9 * turn)
    is_signed = values.min() < 0 if largest < _PI else _negative_share(values) > MAX_NEGATIVE_SHARE
    return bool(is_signed and largest < most and ((values % 1).any() or largest > 127))


def _negative_share(values: Array) -> float:
    return int(np.count_nonzero(values < 0)) / max(int(np.count_nonzero(values)), 1)
