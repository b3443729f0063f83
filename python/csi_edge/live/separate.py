"""Events of motions that are separated by rests.

The detector finds where each motion starts and stops. The network then gets a window like those
of its training: the whole motion, in its usual place, with only rest around it.
"""

import numpy as np

from csi_edge.features.motion import amplitudes, continued
from csi_edge.features.scene import MeterSettings, Motions
from csi_edge.features.timing import Ticks
from csi_edge.live.messages import Message, Prediction
from csi_edge.live.settings import LiveSettings
from csi_edge.live.spotter import UNSURE, Answer, Clock, Levels, Spotter
from csi_edge.runtime import Model
from csi_edge.runtime.confidence import UNKNOWN

# How much shorter and longer than any of its class in training a motion may be.
_SHORTER, _LONGER = 0.75, 1.3
_TWITCH = 0.2  # of the shortest motion; anything briefer is not reported
_LEAST_COVERAGE = 0.9
_JUMP = 2.0  # times the usual change from one packet of a rest to the next


class SeparateMotions(Spotter):
    def __init__(
        self,
        model: Model,
        settings: LiveSettings,
        clock: Clock,
        meter: MeterSettings,
        motions: Motions,
    ) -> None:
        self._meter, self._motions = meter, motions
        least, most = zip(*motions.lengths.values(), strict=True)
        self._shortest, self._longest = _SHORTER * min(least), round(_LONGER * max(most))
        self._twitch = max(_TWITCH * min(least), meter.step * meter.smoothing)
        self._margin = motions.pause + meter.delay + meter.step
        super().__init__(model, settings, clock, self._longest + model.spec.packets + self._margin)
        self._rest_labels = set(model.labels) - set(motions.lengths)
        self._start: int | None = None  # of the motion that is under way
        self._stop = 0  # of that motion so far, or of the one before
        self._rest_from: int | None = None  # before it; None if no rest has been seen
        self._done, self._done_until = Answer(), 0

    def advance(self, levels: Levels, predict: bool) -> list[Message]:
        found: list[Message] = []
        for moment, level in levels:
            if level > self._motions.threshold:
                self._start = max(moment, 0) if self._start is None else self._start
                self._stop = moment + self._meter.step
            elif self._start is None:
                self._rest_from = self._stop
            elif moment + self._meter.step - self._stop >= self._motions.pause:
                found += self._conclude(self._start, moment + self._meter.delay + 1)
        return [*found, self._predict()] if predict else found

    def finish(self) -> list[Message]:
        return [] if self._start is None else self._conclude(self._start, self.history.end)

    def _conclude(self, start: int, end: int) -> list[Message]:
        """Label the motion from the ticks before `end`."""
        stop, found = self._stop, []
        if stop - start >= self._twitch:
            answer, doubt = Answer(), self._doubt(start, stop, end)
            if doubt is None:
                answer = self._ask(self._window_ticks(start, stop, end))
            if answer.label != UNKNOWN and not self._lasts_as(answer.label, stop - start):
                answer = answer.withheld()
            self._done = answer
            self._done_until = max(
                self._first_tick(start, stop) + self._packets, end + self._margin
            )
            found = self._report(answer, start, stop, end - 1, doubt or UNSURE)
        self._start, self._rest_from = None, stop
        return found

    def _doubt(self, start: int, stop: int, end: int) -> str | None:
        if self._rest_from is None:
            return "its start was not seen"
        if stop + self._meter.delay >= end:
            return "its end was not seen"
        if stop - start > self._longest:
            return "longer than any class"
        if stop - start < self._shortest:
            return "shorter than any class"
        if self.history.coverage(start, stop) < _LEAST_COVERAGE:
            return "too many packets are missing"
        return None

    def _lasts_as(self, label: str, length: int) -> bool:
        least, most = self._motions.lengths.get(label, (0, 0))
        return _SHORTER * least <= length <= _LONGER * most

    def _predict(self) -> Prediction:
        end = self.history.end
        if self._start is not None and self._stop - self._start >= self._twitch:
            answer, self.window = Answer(), None
            if self._rest_from is not None and self._stop - self._start <= self._longest:
                answer = self._ask(self._window_ticks(self._start, self._stop, end))
            return self._prediction(answer.withheld(), "moving")
        if end <= self._done_until:
            return self._prediction(self._done, "done")
        answer, self.window = Answer(), None
        if self._rest_labels and self._rest_from is not None:
            first = max(self._rest_from, self.history.first)
            answer = self._ask(continued(np.arange(end - self._packets, end), first, end))
        return self._prediction(answer if answer.label in self._rest_labels else Answer(), "rest")

    def _first_tick(self, start: int, stop: int) -> int:
        constant, slope = self._motions.lead
        return start - round(constant + slope * (stop - start))

    def _window_ticks(self, start: int, stop: int, end: int) -> Ticks:
        """Where the rest around a motion is too short for the window, it is repeated."""
        first = self._first_tick(start, stop)
        ticks = np.arange(first, first + self._packets)
        earliest = max(first, self._rest_from or 0, start - self._packets, 0)
        before = self._unbroken(np.arange(start, min(earliest, start) - 1, -1))
        after = self._unbroken(np.arange(stop - 1, end))
        # The third of a rest that is nearest to the motion may hold its slow start or end.
        low, high = start - before + 1, stop - 1 + after
        return np.select(
            [ticks < low, ticks >= high],
            [
                continued(ticks, low, start + 1 - before // 3),
                continued(ticks, stop - 1 + after // 3, high),
            ],
            ticks,
        )

    def _unbroken(self, rest: Ticks) -> int:
        """How many of these ticks come before a jump of the channel, as between two files."""
        found = amplitudes(self.history.take(rest[:: self._meter.step]), self._meter.columns)
        changes = np.abs(np.diff(found, axis=1)).mean((0, 2))
        moved = np.sort(changes[changes > 0])
        jumps = np.flatnonzero(changes > _JUMP * moved[len(moved) // 2]) if len(moved) else moved
        return int(jumps[0]) * self._meter.step + 1 if len(jumps) else len(rest)
