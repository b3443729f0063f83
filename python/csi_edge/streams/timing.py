"""A stream's pace, and the difference between two receivers' clocks.

The rules for single packets (the steady clock, the grid of ticks) are in csrc/streams/timing.h.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge._streams import packet_rate as packet_rate

Times = NDArray[np.int64]  # nanoseconds
Ticks = NDArray[np.int64]  # positions on a grid, counted from its origin
Rows = NDArray[Any]  # (packets, subcarriers), or int16 (packets, subcarriers, 2)

SECOND = 1_000_000_000
YEAR_2000 = 946_684_800 * SECOND  # earlier times count from a boot or from the first packet
ASSUMED_RATE_HZ = 50  # of packets without times, where nothing else tells
# The share of the ticks that must have a measurement near them: of a window, and of a motion that
# a model takes whole. A frozen packet is no measurement.
MIN_COVERAGE, MIN_MOTION_COVERAGE = 0.5, 0.9
MIN_SHARE_OF_NEW_TIMES = 0.25  # of the packets; where fewer advance the time, it is no clock
SAME_CLOCK = SECOND // 2  # clocks that differ by less are left as they are
SILENCE_S = 2.0  # after which a receiver is dead
_PERIODS_OF_SILENCE = 10
_LONGEST_GAP_S, _PERIODS_OF_LONGEST_GAP = 10.0, 20
_SHARED_FRAMES = 5
_FRAMES_COMPARED = 2048  # sequence numbers repeat after 4,096


class Arrivals(NamedTuple):
    time_ns: Times
    sequence: NDArray[np.integer[Any]]  # of each packet; empty where the format has none

    def since(self, time_ns: int) -> "Arrivals":
        first = int(np.searchsorted(self.time_ns, time_ns))
        part = slice(first, first + _FRAMES_COMPARED)
        return Arrivals(self.time_ns[part], self.sequence[part])


def longest_silence(rate_hz: float | None, least_s: float = SILENCE_S) -> int:
    """Nanoseconds for which a receiver that works may stay unheard."""
    return round(SECOND * max(least_s, _PERIODS_OF_SILENCE / rate_hz if rate_hz else 0))


def longest_gap(rate_hz: float | None) -> int:
    """Nanoseconds of silence that a window may bridge, if it still has `MIN_COVERAGE`."""
    return round(SECOND * max(_LONGEST_GAP_S, _PERIODS_OF_LONGEST_GAP / rate_hz if rate_hz else 0))


def clock_offset(
    reference: Arrivals, other: Arrivals, one_file: bool = False, ends_within: int | None = None
) -> int:
    """What to add to the other receiver's times to get the reference's.

    Receivers hear the same stretch of time, so one's span should contain the other's. Where it
    does not, the frames that both heard tell. Failing those, spans that overlap in `one_file` are
    on one clock, and others are moved by as little as makes one contain the other. Live streams
    were both heard just now, so their ends must also come to lie `ends_within` each other.
    """
    ours, theirs = other.time_ns, reference.time_ns
    at_start, at_end = int(theirs[0] - ours[0]), int(theirs[-1] - ours[-1])
    overlap = ours[0] <= theirs[-1] and theirs[0] <= ours[-1]
    guess = at_start
    if overlap:
        guess = min(at_start, at_end, key=abs) if at_start * at_end > 0 else 0
    if ends_within is not None and abs(guess - at_end) > ends_within:
        guess = at_end
    if abs(guess) <= SAME_CLOCK:
        return 0
    both_heard = max(int(ours[0]), int(theirs[0]))
    in_overlap = _by_shared_frames(reference.since(both_heard), other.since(both_heard))
    if in_overlap is not None and abs(in_overlap) <= SAME_CLOCK:
        return 0
    measured = _by_shared_frames(reference.since(int(theirs[0])), other.since(int(ours[0])))
    if measured is None or (ends_within is not None and abs(measured - at_end) > ends_within):
        return 0 if one_file and overlap else guess
    return measured if abs(measured) > SAME_CLOCK else 0


def _by_shared_frames(reference: Arrivals, other: Arrivals) -> int | None:
    _, theirs, ours = np.intersect1d(reference.sequence, other.sequence, return_indices=True)
    if len(ours) < _SHARED_FRAMES:
        return None
    offsets = (reference.time_ns[theirs] - other.time_ns[ours])[np.argsort(theirs)]
    agree = np.abs(offsets - middle(offsets)) < SAME_CLOCK / 10
    # The first few settle it, so that a live stream's first second gives what its file gives.
    first_few = np.sort(offsets[agree][:_SHARED_FRAMES])
    return int(first_few[len(first_few) // 2]) if agree.mean() > 0.8 else None


def middle(values: NDArray[Any]) -> float:
    """The upper median. The first call of `np.median` imports more than a prediction takes."""
    (copy := values.copy()).partition(len(values) // 2)
    return float(copy[len(values) // 2])
