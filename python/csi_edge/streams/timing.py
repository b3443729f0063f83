"""The rules of time that files and live packets share.

A window's rows are the ticks of an even grid, and each tick takes the packet nearest to it. Every
packet has an arbitrary phase, so interpolating between two would destroy the amplitude.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.int64]  # nanoseconds
Ticks = NDArray[np.int64]  # positions on a grid, counted from its origin
Rows = NDArray[Any]  # (packets, subcarriers), or int16 (packets, subcarriers, 2)

SECOND = 1_000_000_000
YEAR_2000 = 946_684_800 * SECOND  # earlier times count from a boot or from the first packet
MIN_COVERAGE = 0.5  # the share of a window's ticks that must have a packet near them
_NEAR = SECOND // 4
_CLOCK_STEP = SECOND
_PACKETS_TO_TRUST_A_STEP = 5


class Grid(NamedTuple):
    origin_ns: int
    rate_hz: float

    @property
    def period_ns(self) -> float:
        return SECOND / self.rate_hz

    @property
    def near_ns(self) -> int:
        """How far from its tick a packet can be and still count as measured then."""
        return max(_NEAR, round(2 * self.period_ns))

    def times(self, ticks: Ticks) -> Times:
        offsets: Times = np.rint(ticks * self.period_ns).astype(np.int64)
        return offsets + self.origin_ns

    def time(self, tick: int) -> int:
        return self.origin_ns + round(tick * self.period_ns)

    def tick(self, time_ns: int) -> int:
        return round((time_ns - self.origin_ns) / self.period_ns)

    def nearest(self, time_ns: Times, ticks: Ticks) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """For each tick the nearest packet, the earliest of equals, and whether it is near.

        A packet that is not near is held over a gap or past an end. `time_ns` never decreases.
        """
        wanted = self.times(ticks)
        after = np.searchsorted(time_ns, wanted).clip(max=len(time_ns) - 1)
        earlier, later = time_ns[(after - 1).clip(min=0)], time_ns[after]
        chosen = np.where(wanted - earlier <= later - wanted, earlier, later)
        near = np.abs(chosen - wanted) <= self.near_ns
        return np.searchsorted(time_ns, chosen), near


class Clock:
    """Turns one receiver's times into times that never decrease, however they are chunked.

    A late packet gets the time of the newest one, so no tick takes it. Several in a row that are
    over a second late mean that the clock was set back: time then goes on from where it was.
    """

    def __init__(self) -> None:
        self.steps = 0
        self._latest = np.iinfo(np.int64).min
        self._offset = 0
        self._late_in_a_row = 0

    def push(self, time_ns: Times) -> Times:
        if not len(time_ns):
            return time_ns
        shifted = time_ns + self._offset
        steady = np.maximum(np.maximum.accumulate(shifted), self._latest)
        if (steady - shifted).max() > _CLOCK_STEP:
            return np.array([self._push_one(time) for time in time_ns.tolist()], np.int64)
        self._latest, self._late_in_a_row = int(steady[-1]), 0
        return steady

    def _push_one(self, time_ns: int) -> int:
        behind = self._latest - (time_ns + self._offset)
        self._late_in_a_row = self._late_in_a_row + 1 if behind > _CLOCK_STEP else 0
        if self._late_in_a_row == _PACKETS_TO_TRUST_A_STEP:
            self._offset += behind
            self._late_in_a_row = 0
            self.steps += 1
        self._latest = max(self._latest, time_ns + self._offset)
        return self._latest


def packet_rate(time_ns: Times) -> float | None:
    """The pace at which packets are sent, in Hz: losses and pauses do not lower it."""
    intervals = np.diff(time_ns)
    intervals = intervals[intervals > 0]
    if not len(intervals):
        return None
    usual = middle(intervals)
    regular = intervals[(intervals > usual / 2) & (intervals < usual * 1.5)]
    if len(regular) < 0.8 * len(intervals):
        # Bursts: the usual interval says little, so average over everything but the pauses.
        regular = intervals[intervals <= max(2 * _NEAR, 10 * usual)]
    return SECOND / float(regular.mean())


def middle(values: NDArray[Any]) -> float:
    """The upper median. The first call of `np.median` imports more than a prediction takes."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])
