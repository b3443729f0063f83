"""Sliding windows over packets as they arrive, by the same rules of time as for files."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.features.store import of_one_type
from csi_edge.features.timing import MIN_COVERAGE, SECOND, Clock, Grid, Rows, Times


class Window(NamedTuple):
    first: int  # its first tick on the grid
    raw: Rows  # (receivers, packets, subcarriers), as `extract` takes it
    coverage: float  # the share of its ticks with a packet near them, at the worst receiver


class Resampler:
    """One receiver's recent packets, from which any stretch of ticks can be cut."""

    def __init__(self, grid: Grid) -> None:
        self.clock = Clock()
        self.latest_ns: int | None = None
        self._grid = grid
        self._times: list[Times] = []
        self._rows: list[Rows] = []
        self._held = 0

    def __len__(self) -> int:
        return self._held

    def push(self, time_ns: Times, rows: Rows) -> None:
        if len(time_ns):
            self._times.append(self.clock.push(time_ns))
            self._rows.append(rows)
            self._held += len(rows)
            self.latest_ns = int(self._times[-1][-1])

    def nearest(
        self, first: int, count: int, horizon_ns: int
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """As `Grid.nearest`, among the packets up to the horizon."""
        time_ns = self._joined_times()
        time_ns = time_ns[: np.searchsorted(time_ns, horizon_ns, "right")]
        if not len(time_ns):
            return np.zeros(count, np.intp), np.zeros(count, bool)
        return self._grid.nearest(time_ns, np.arange(first, first + count))

    def take(self, packets: NDArray[np.intp]) -> Rows:
        if len(self._rows) > 1:
            self._rows = [np.concatenate(of_one_type(self._rows))]
        return self._rows[0][packets]

    def first_after(self, time_ns: int) -> int | None:
        times = self._joined_times()
        place = np.searchsorted(times, time_ns, "right")
        return int(times[place]) if place < len(times) else None

    def forget(self, before: int) -> None:
        """Keep only the packets that a tick from `before` on can take."""
        time_ns = self._joined_times()
        ticks = np.rint((time_ns - self._grid.origin_ns) / self._grid.period_ns).astype(np.int64)
        ticks = np.concatenate([ticks - 1, ticks, ticks + 1, [before]]).clip(min=before)
        wanted = np.zeros(len(time_ns), bool)
        wanted[self._grid.nearest(time_ns, ticks)[0]] = True
        # The packet before a gap is held until the one after it is within the horizon.
        last_before = time_ns[max(0, int(np.searchsorted(time_ns, self._grid.time(before))) - 1)]
        wanted[np.searchsorted(time_ns, last_before)] = True
        kept = np.flatnonzero(wanted)
        self._times, self._rows, self._held = [time_ns[kept]], [self.take(kept)], len(kept)

    def _joined_times(self) -> Times:
        if len(self._times) != 1:
            self._times = [np.concatenate([np.empty(0, np.int64), *self._times])]
        return self._times[0]


class SlidingWindows:
    """Windows of `packets` ticks, one every `hop` ticks from the grid's origin.

    A window is cut once every receiver has passed its end, or one of them is `patience_s` past it.
    Windows that are mostly gap at any receiver are skipped. How the packets are chunked changes
    nothing, provided that no receiver's packets arrive more than `patience_s` behind another's.
    """

    def __init__(
        self, grid: Grid, receivers: int, packets: int, hop: int, patience_s: float = 1.0
    ) -> None:
        self.grid = grid
        self.receivers = [Resampler(grid) for _ in range(receivers)]
        self._packets, self._hop = packets, hop
        self._patience_ns = round(max(patience_s * SECOND, 2 * grid.period_ns))
        self._most_held = packets + packets // 4 + round(self._patience_ns / grid.period_ns) + 64
        self._first = 0

    def push(self, packets: Mapping[int, tuple[Times, Rows]]) -> None:
        """Add times and rows, by the receiver's place in the window. The rows are not copied."""
        for place, (time_ns, rows) in packets.items():
            self.receivers[place].push(time_ns, rows)

    def pop(self, at_end: bool = False) -> Window | None:
        """The next window that is due. Call it after each push until it gives None.

        `at_end` says that no more packets will come, so that no receiver is waited for.
        """
        while self._is_due(at_end):
            first = self._first
            horizon_ns = self._end_ns + self._patience_ns
            found = [each.nearest(first, self._packets, horizon_ns) for each in self.receivers]
            counts = [int(near.sum()) for _, near in found]
            if min(counts) >= MIN_COVERAGE * self._packets:
                self._first += self._hop
                rows = [each.take(f[0]) for each, f in zip(self.receivers, found, strict=True)]
                return Window(first, np.stack(of_one_type(rows)), min(counts) / self._packets)
            self._skip(None if min(counts) else self.receivers[counts.index(0)])
        for each in self.receivers:
            if len(each) > self._most_held:
                each.forget(self._first)
        return None

    @property
    def _end_ns(self) -> int:
        return self.grid.time(self._first + self._packets - 1)

    def _latest_times(self) -> list[int]:
        return [each.latest_ns for each in self.receivers if each.latest_ns is not None]

    def _is_due(self, at_end: bool) -> bool:
        latest, end_ns = self._latest_times(), self._end_ns
        if len(latest) == len(self.receivers) and min(latest) >= end_ns:
            return True
        return bool(latest) and max(latest) > end_ns + (-1 if at_end else self._patience_ns)

    def _skip(self, silent: Resampler | None) -> None:
        """Go on by one hop, or by as many as a silent receiver's outage takes, however long."""
        hops = 1
        if silent is not None:
            back_ns = silent.first_after(self._end_ns)
            if back_ns is None:
                back_ns = max(self._latest_times()) - self._patience_ns
            missed = self.grid.tick(back_ns - self.grid.near_ns) - self._first - self._packets
            hops = max(1, missed // self._hop)
        self._first += hops * self._hop
