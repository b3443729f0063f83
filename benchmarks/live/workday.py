"""Simulated night shifts as pcap records, with the true state of every packet's moment.

One simulated hour is played over and over. Where the arm stands, in a stall or between two
cycles, its packets are drawn out; for an outage, or while nobody watches, they are left out.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from csi_edge.datasets.simulator import Setup, Shift
from csi_edge.history.schema import HOUR
from csi_edge.history.states import NO_SIGNAL, NOT_WATCHED, RUNNING, STOPPED

RATE_HZ = 10
SETUP = Setup(
    "motions", receivers=1, rate_hz=RATE_HZ, bandwidth_mhz=20, classes=("Arc", "Rectangle", "SLFW")
)
TEACHING = Shift(SETUP, 1200, seed=1)
WORK = Shift(SETUP, HOUR, seed=2, faults=0.04, walkers_per_hour=2)
ZONE = ZoneInfo("Europe/Berlin")
FIRST_SHIFT = datetime(2026, 3, 10, 23, tzinfo=ZONE)  # summer time begins on the 29th
BREAK = timedelta(hours=1), timedelta(hours=1, minutes=20)  # after the shift's start
OVERTIME_S = 1200
PCAP_HEADER_BYTES = 24
_EARLY_S = 60  # the arm starts before the shift does
_LONGEST_PIECE_S = 1800
_STILL_PACKETS = 6

Numbers = NDArray[np.intp]


class Piece(NamedTuple):
    state: str
    records: bytes  # none for an outage, or for time in which csi-live is to be dead


def calendar(hours: int) -> str:
    times = (FIRST_SHIFT + each for each in (timedelta(0), timedelta(hours=hours), *BREAK))
    return "night={:%H:%M}-{:%H:%M} break {:%H:%M}-{:%H:%M}".format(*times)


class Workdays:
    """`truth` counts what lies within the shifts: seconds by state, `downtime` and `parts`."""

    def __init__(self, capture: Path, hours: int) -> None:
        content = capture.read_bytes()
        self.header, self.truth = content[:PCAP_HEADER_BYTES], defaultdict[str, float](float)
        self._records = np.frombuffer(content, np.uint8, offset=PCAP_HEADER_BYTES)
        self._records = self._records.reshape(WORK.frames, -1)
        self._hours, self._rng = hours, np.random.default_rng(0)
        cycles = list(WORK.cycles())
        self._is_stalled, self._is_part = np.zeros((2, WORK.frames), np.bool_)
        self._rests, self._stalls = list[int](), list[int]()
        for event, fault in cycles:
            start_s, stop_s = event.start_s, event.stop_s
            self._rests.append(round((stop_s + 2) * RATE_HZ))
            self._is_part[round(start_s * RATE_HZ)] = not (fault and fault.kind == "aborted")
            if fault and fault.kind == "stalled" and fault.at and fault.size:
                halt = round((start_s + fault.at * (stop_s - start_s - fault.size)) * RATE_HZ)
                self._is_stalled[halt : halt + round(fault.size * RATE_HZ)] = True
                self._stalls.append(halt + round(fault.size * RATE_HZ / 2))
        # The loop goes from rest to rest, with a usual wait at its seam.
        self._loop = np.arange(round((cycles[0][0].start_s - 4) * RATE_HZ), self._rests.pop())
        self._played = 0  # packets of the loop
        self._now, self._edges = 0.0, [0.0] * 4

    def day(self, number: int, with_kill: bool) -> Iterator[Piece]:
        """A jam in a cycle, a break, a wait for material, an outage, a kill and overtime."""
        shift = FIRST_SHIFT + timedelta(number)
        offsets = timedelta(0), *BREAK, timedelta(hours=self._hours)
        start, pause, resumed, end = self._edges = [(shift + e).timestamp() for e in offsets]
        self._now = start - _EARLY_S
        yield from self._work(start + 300)
        yield from self._stand(self._stalls, self._minutes(2, 10))
        yield from self._work(pause - 30)
        yield from self._stand(self._rests, resumed - self._now + self._minutes(0, 2))
        yield from self._work(self._now + self._minutes(5, 10))
        yield from self._stand(self._rests, self._minutes(1, 10))
        yield from self._work(self._now + self._minutes(5, 10))
        yield self._piece(NO_SIGNAL, self._onward(self._minutes(1, 10)))
        yield from self._work(self._now + self._minutes(5, 10))
        if with_kill:
            yield self._piece(NOT_WATCHED, self._onward(self._minutes(5, 15)))
        yield from self._work(end + OVERTIME_S)

    def _minutes(self, least: float, most: float) -> float:
        return 60 * self._rng.uniform(least, most)

    def _onward(self, seconds: float) -> Numbers:
        first, self._played = self._played, self._played + round(seconds * RATE_HZ)
        return self._loop[np.arange(first, self._played) % len(self._loop)]

    def _work(self, until: float) -> Iterator[Piece]:
        while (seconds := min(until - self._now, _LONGEST_PIECE_S)) > 1:
            yield self._piece(RUNNING, self._onward(seconds))

    def _stand(self, places: list[int], seconds: float) -> Iterator[Piece]:
        """At the next of these places. No packet comes twice in a row, which would be frozen."""
        here = self._loop[self._played % len(self._loop)]
        ahead, place = min(((each - here) % len(self._loop), each) for each in places)
        yield self._piece(RUNNING, self._onward(ahead / RATE_HZ))
        steps = self._rng.integers(1, _STILL_PACKETS, round(seconds * RATE_HZ))
        yield self._piece(STOPPED, place - _STILL_PACKETS // 2 + steps.cumsum() % _STILL_PACKETS)

    def _piece(self, state: str, packets: Numbers) -> Piece:
        times = self._now + np.arange(len(packets)) / RATE_HZ
        self._now += len(packets) / RATE_HZ
        start, pause, resumed, end = self._edges
        counts = (start <= times) & (times < end)
        stands = counts & (self._is_stalled[packets] if state == RUNNING else state == STOPPED)
        self.truth[state] += int((counts & ~stands).sum()) / RATE_HZ
        self.truth[STOPPED] += int(stands.sum()) / RATE_HZ
        is_down = stands & ((times < pause) | (resumed <= times))
        self.truth["downtime"] += int(is_down.sum()) / RATE_HZ
        self.truth["parts"] += int((counts & self._is_part[packets]).sum()) * (state == RUNNING)
        if state in (NO_SIGNAL, NOT_WATCHED):
            return Piece(state, b"")
        records = self._records[packets]
        stamps = np.divmod(np.rint(times * RATE_HZ).astype(np.int64), RATE_HZ)
        per_second = 10**9 if self.header.startswith(b"M<") else 10**6
        records[:, :8].view("<u4")[:] = np.c_[stamps[0], stamps[1] * per_second // RATE_HZ]
        return Piece(state, records.tobytes())
