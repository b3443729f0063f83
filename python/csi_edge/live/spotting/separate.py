"""Events of motions that are separated by rests.

The detector finds where each motion starts and stops. The network then gets a window like those
of its training: the whole motion, in its usual place, with only rest around it.
"""

import math

import numpy as np

from csi_edge.features.motion import continued
from csi_edge.features.scene import MeterSettings, Motions
from csi_edge.features.windowing.store import of_one_type
from csi_edge.live.messages import Message, Prediction
from csi_edge.live.settings import LiveSettings
from csi_edge.live.spotting.rests import Rest
from csi_edge.live.spotting.spotter import UNSURE, Answer, Levels, Spotter, Timebase
from csi_edge.runtime import Model
from csi_edge.runtime.confidence import UNKNOWN

# How much shorter and longer than any of its class in training a motion may be.
_SHORTER, _LONGER = 0.75, 1.3
_TWITCH = 0.2  # of the shortest motion; anything briefer is not reported
_LEAST_COVERAGE = 0.9
_TOO_LONG = "longer than any class"


class SeparateMotions(Spotter):
    def __init__(
        self,
        model: Model,
        settings: LiveSettings,
        timebase: Timebase,
        meter: MeterSettings,
        motions: Motions,
    ) -> None:
        self._meter, self._motions = meter, motions
        least, most = zip(*motions.lengths.values(), strict=True)
        self._shortest, self._longest = math.ceil(_SHORTER * min(least)), round(_LONGER * max(most))
        self._twitch = max(_TWITCH * min(least), meter.step * meter.smoothing)
        self._margin = motions.pause + meter.delay + meter.step
        super().__init__(
            model, settings, timebase, self._longest + model.spec.packets + self._margin
        )
        self._rest_labels = set(model.labels) - set(motions.lengths)
        self._start: int | None = None  # of the motion that is under way
        self._stop = 0  # of that motion so far, or of the one before
        self._rest_from: int | None = None  # None until a rest has been seen
        self._before: Rest | None = None  # the rest at which it began, if that was seen
        self._adjoins = True  # False once other motions have been split off its front
        self._unknown_from: int | None = None  # of an unreported stretch that ends at its start
        self._done, self._done_until = Answer(), 0

    def advance(self, levels: Levels, predict: bool) -> list[Message]:
        found: list[Message] = []
        for moment, level in levels:
            end = moment + self._meter.delay + 1
            if level > self._motions.threshold:
                start = self._begin(max(moment, 0)) if self._start is None else self._start
                self._stop = moment + self._meter.step
                if self._before and self._stop - start > self._longest:
                    found += self._split_overlong(self._before, start, end)
            elif self._start is None:
                self._rest_from = self._stop
            elif moment + self._meter.step - self._stop >= self._motions.pause:
                found += self._conclude(self._start, end)
        return [*found, self._predict()] if predict else found

    def finish(self, predict: bool) -> list[Message]:
        return [] if self._start is None else self._conclude(self._start, self.history.end)

    def _begin(self, start: int) -> int:
        self._start, self._before, self._adjoins = start, None, True
        if self._rest_from is not None:
            count = min(start + 1 - self._rest_from, self._packets // 2 + 1)
            self._before = Rest(self.history, start - np.arange(count), self._meter)
        return start

    def _conclude(self, start: int, end: int) -> list[Message]:
        """Label the motion from the ticks before `end`."""
        stop, answer, doubt = self._stop, Answer(), self._doubt(start, self._stop, end)
        if self._before and doubt is None:
            after = Rest(self.history, np.arange(stop, end), self._meter)
            answer = self._classify(self._before, start, stop, after)
            limit = stop - self._shortest
            if answer.label == UNKNOWN and (part := self._part(self._before, start, limit)):
                return self._split_off(*part, start, end) + self._conclude(part[1], end)
        self._start, self._rest_from = None, stop
        if answer.label == UNKNOWN and self._unknown_from is not None:
            start, doubt, self._unknown_from = self._unknown_from, _TOO_LONG, None
        if stop - start < self._twitch:
            return []
        return self._announce(answer, start, stop, end, doubt or UNSURE)

    def _split_overlong(self, before: Rest, start: int, end: int) -> list[Message]:
        """Motions that follow each other with no rest are divided where the arm is at home."""
        if part := self._part(before, start, self._stop):
            return self._split_off(*part, start, end)
        self._unknown_from = start if self._unknown_from is None else self._unknown_from
        returns = self._returns(before, start, self._stop)
        self._start, self._adjoins = returns[0] if returns else start + self._shortest, False
        return []

    def _split_off(self, answer: Answer, stop: int, start: int, end: int) -> list[Message]:
        self._start, self._adjoins = stop, False
        return self._announce(answer, start, stop, end)

    def _part(self, before: Rest, start: int, limit: int) -> tuple[Answer, int] | None:
        """A known motion at the start of a longer one, and its stop, which is up to `limit`."""
        for stop in self._returns(before, start, limit):
            if (answer := self._classify(before, start, stop)).label != UNKNOWN:
                return answer, stop
        return None

    def _returns(self, before: Rest, start: int, limit: int) -> list[int]:
        found = before.returns(self.history, start, self._stop)
        return [tick for tick in found if start + self._shortest <= tick <= limit]

    def _doubt(self, start: int, stop: int, end: int) -> str | None:
        if self._before is None:
            return "its start was not seen"
        if stop + self._meter.delay >= end:
            return "its end was not seen"
        if stop - start < self._shortest:
            return "shorter than any class"
        if self.history.coverage(start, stop) < _LEAST_COVERAGE:
            return "too many packets are missing"
        return None

    def _classify(self, before: Rest, start: int, stop: int, after: Rest | None = None) -> Answer:
        """The network's answer, if the motion also lasts as that class does."""
        first = self._first_tick(start, stop)
        lead = min(max(start - first, 0), self._packets)
        body = np.arange(max(first, start), min(stop, first + self._packets))
        parts = [
            before.rows(np.arange(lead)[::-1], self._adjoins),
            self.history.take(body),
            (after or before).rows(np.arange(self._packets - lead - len(body)), bool(after)),
        ]
        answer = self._ask(np.concatenate(of_one_type(parts), axis=1), first)
        least, most = self._motions.lengths.get(answer.label, (0, 0))
        fits = _SHORTER * least <= stop - start <= _LONGER * most
        is_whole = self.history.coverage(start, stop) >= _LEAST_COVERAGE
        return answer if fits and is_whole else answer.withheld()

    def _announce(
        self, answer: Answer, start: int, stop: int, end: int, doubt: str = UNSURE
    ) -> list[Message]:
        found = []
        if self._unknown_from is not None:
            found = self._report(Answer(), self._unknown_from, start, end - 1)
        self._done, self._unknown_from = answer, None
        self._done_until = max(start + self._packets, end + self._margin)
        return found + self._report(answer, start, stop, end - 1, doubt)

    def _predict(self) -> Prediction:
        end, start, answer = self.history.end, self._start, Answer()
        if start is not None and (self._stop - start >= self._twitch or not self._adjoins):
            self.window = None
            if self._before:
                answer = self._classify(self._before, start, self._stop)
            return self._prediction(answer.withheld(), "moving")
        if end <= self._done_until:
            return self._prediction(self._done, "done")
        self.window = None
        if self._rest_labels and self._rest_from is not None:
            first = max(self._rest_from, self.history.first)
            ticks = continued(np.arange(end - self._packets, end), first, end)
            answer = self._ask(self.history.take(ticks), end - self._packets)
        return self._prediction(answer if answer.label in self._rest_labels else Answer(), "rest")

    def _first_tick(self, start: int, stop: int) -> int:
        constant, slope = self._motions.lead
        return start - round(constant + slope * (stop - start))
