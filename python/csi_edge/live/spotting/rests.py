"""Packets of rest: they fill the window around a motion, and show where the arm is at home."""

import numpy as np

from csi_edge.features.motion import amplitudes, continued
from csi_edge.features.scene import MeterSettings
from csi_edge.features.windowing.timing import Rows, Ticks
from csi_edge.live.spotting.history import History

_JUMP = 2.0  # times the usual change from one packet of a rest to the next
_BAND_WIDTH = 8
_AT_HOME = 0.25  # of a motion's usual squared distance from rest
_MOST_RETURNS = 6


class Rest:
    """A copy of the rest on one side of a motion, ordered from the motion outwards."""

    def __init__(self, history: History, outwards: Ticks, meter: MeterSettings) -> None:
        """It ends before a jump of the channel, such as that between two replayed files."""
        self._meter, rows = meter, history.take(outwards)
        found = amplitudes(rows[:, :: meter.step], meter.columns)
        changes = np.abs(np.diff(found, axis=1)).mean((0, 2))
        moved = np.sort(changes[changes > 0])
        jumps = np.flatnonzero(changes > _JUMP * moved[len(moved) // 2]) if len(moved) else moved
        self._rows = rows[:, : int(jumps[0]) * meter.step + 1] if len(jumps) else rows
        # The third that is nearest to the motion may hold its slow start or end.
        self._still = self._rows.shape[1] // 3, self._rows.shape[1]

    def rows(self, places: Ticks, adjoining: bool = True) -> Rows:
        """Any length of it. Rest that does not adjoin the motion is of the still part alone."""
        repeated = continued(places, *self._still)
        is_real = adjoining & (places < self._still[1])
        return self._rows.take(np.where(is_real, places, repeated), axis=1)

    def returns(self, history: History, first: int, stop: int) -> list[int]:
        """The ticks in a span at which the channel is as in this rest, the most alike first."""
        meter = self._meter
        ticks = np.arange(first, stop, meter.step)
        if len(ticks) < meter.smoothing:
            return []
        home = amplitudes(self._rows[:, self._still[0] :], meter.columns).mean(1, keepdims=True)
        offsets = amplitudes(history.take(ticks), meter.columns) - home
        bands = np.add.reduceat(offsets, np.arange(0, offsets.shape[2], _BAND_WIDTH), axis=2)
        distances = np.convolve((bands * bands).sum((0, 2)), np.ones(meter.lag), "valid")
        limit = _AT_HOME * np.sort(distances)[len(distances) // 2]
        found: list[int] = []
        while len(found) < _MOST_RETURNS and distances[best := int(distances.argmin())] < limit:
            found.append(int(ticks[best + meter.lag // 2]))
            distances[max(0, best - meter.smoothing) : best + meter.smoothing] = np.inf
        return found
