"""Events of motions that are separated by rests.

The detector finds where each motion starts and stops. The network then gets a window like those
of its training: the whole motion, in its usual place, with only rest around it.
"""

import math

import numpy as np

from csi_edge.events.activity import Progress
from csi_edge.events.detector import UNSURE, Answer, Detector
from csi_edge.events.messages import Message, Prediction
from csi_edge.events.motion import amplitudes, continued
from csi_edge.events.settings import LiveSettings
from csi_edge.features.spec import MeterSettings
from csi_edge.runtime import Model
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.streams.gaps import MOTION_MISSED
from csi_edge.streams.ticks import TickBuffer
from csi_edge.streams.timing import MIN_MOTION_COVERAGE, Rows, Ticks

# How much shorter and longer than any of its class in training a motion may be.
_SHORTER, _LONGER = 0.75, 1.3
_TWITCH = 0.2  # of the shortest motion; anything briefer is not reported
_TOO_LONG = "longer than any class"
_JUMP = 2.0  # times the usual change from one packet of a rest to the next
_BAND_WIDTH = 8
_AT_HOME = 0.25  # of a motion's usual squared distance from rest
_MOST_RETURNS = 6


class Rest:
    """A copy of the rest on one side of a motion, ordered from the motion outwards."""

    def __init__(self, ticks: TickBuffer, outwards: Ticks, meter: MeterSettings) -> None:
        """The copy ends before any jump of the channel, such as that between two replayed files."""
        self._meter, rows = meter, ticks.take(outwards)
        found = amplitudes(rows[:, :: meter.step], meter.columns)
        changes = np.abs(np.diff(found, axis=1)).mean((0, 2))
        moved = np.sort(changes[changes > 0])
        jumps = np.flatnonzero(changes > _JUMP * moved[len(moved) // 2]) if len(moved) else moved
        self._rows = rows[:, : int(jumps[0]) * meter.step + 1] if len(jumps) else rows
        # The third that is nearest to the motion may hold its slow start or end.
        self._still = self._rows.shape[1] // 3, self._rows.shape[1]

    def fill(self, out: Rows, places: Ticks, adjoining: bool) -> None:
        """Fills `out` with rest, mirrored back and forth to any length. Unless it is `adjoining`
        the motion, only the still part is used."""
        repeated = continued(places, *self._still)
        is_real = adjoining & (places < self._still[1])
        places = np.where(is_real, places, repeated)
        for rows, receiver in zip(self._rows, out, strict=True):
            rows.take(places, axis=0, out=receiver, mode="clip")  # the mode that copies only once

    def returns(self, ticks: TickBuffer, first: int, stop: int) -> list[int]:
        """The ticks in a span at which the channel is as in this rest, the most alike first."""
        meter = self._meter
        steps = np.arange(first, stop, meter.step)
        if len(steps) < meter.smoothing:
            return []
        home = amplitudes(self._rows[:, self._still[0] :], meter.columns).mean(1, keepdims=True)
        offsets = amplitudes(ticks.take(steps), meter.columns) - home
        bands = np.add.reduceat(offsets, np.arange(0, offsets.shape[2], _BAND_WIDTH), axis=2)
        distances = np.convolve((bands * bands).sum((0, 2)), np.ones(meter.lag), "valid")
        limit = _AT_HOME * np.sort(distances)[len(distances) // 2]
        found: list[int] = []
        while len(found) < _MOST_RETURNS and distances[best := int(distances.argmin())] < limit:
            found.append(int(steps[best + meter.lag // 2]))
            distances[max(0, best - meter.smoothing) : best + meter.smoothing] = np.inf
        return found


class SeparateMotions(Detector):
    def __init__(self, model: Model, settings: LiveSettings, rate_hz: float) -> None:
        super().__init__(model, settings, rate_hz)
        profile = model.spec.scene
        assert profile and profile.motions
        self._meter, self._motions = meter, motions = profile.meter, profile.motions
        least, most = zip(*motions.lengths.values(), strict=True)
        self._shortest, self._longest = math.ceil(_SHORTER * min(least)), round(_LONGER * max(most))
        self._twitch = max(_TWITCH * min(least), meter.step * meter.smoothing)
        self._margin = motions.pause + meter.delay + meter.step
        self.reach += self._longest + self._margin
        self._rest_labels = set(model.labels) - set(motions.lengths)
        self._start: int | None = None  # of the motion that is under way
        self._stop = 0  # of that motion so far, or of the one before
        self._rest_from: int | None = None  # None until a rest has been seen
        self._before: Rest | None = None  # the rest at which it began, if that was seen
        self._adjoins = True  # False once other motions have been split off its front
        self._unknown_from: int | None = None  # of an unreported stretch that ends at its start
        self._done, self._done_until = Answer(), 0
        self._assembled: Rows | None = None  # reused: fresh memory costs more than filling it

    def advance(self, ticks: TickBuffer, predict: bool) -> list[Message]:
        self._ticks = ticks
        found: list[Message] = []
        for moment, level in ticks.new_levels:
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

    def finish(self, ticks: TickBuffer, predict: bool) -> list[Message]:
        self._ticks = ticks
        return [] if self._start is None else self._conclude(self._start, self._ticks.end)

    def progress(self, ticks: TickBuffer) -> Progress:
        """A movement under way may be a passer-by's. So it does not count as work, and only delays
        the decision that the robot has stopped."""
        judged = ticks.end - self._margin if self._start is None else self._start
        return Progress(
            ticks.time(judged), ticks.time(self._longest + self._margin) - ticks.time(0)
        )

    def _begin(self, start: int) -> int:
        self._start, self._before, self._adjoins = start, None, True
        if self._rest_from is not None:
            count = min(start + 1 - self._rest_from, self._packets // 2 + 1)
            self._before = Rest(self._ticks, start - np.arange(count), self._meter)
        return start

    def _conclude(self, start: int, end: int) -> list[Message]:
        """Label the motion from the ticks before `end`."""
        stop, answer, doubt = self._stop, Answer(), self._doubt(start, self._stop, end)
        if self._before and doubt is None:
            after = Rest(self._ticks, np.arange(stop, end), self._meter)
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
        found = before.returns(self._ticks, start, self._stop)
        return [tick for tick in found if start + self._shortest <= tick <= limit]

    def _doubt(self, start: int, stop: int, end: int) -> str | None:
        if self._before is None:
            return "its start was not seen"
        if stop + self._meter.delay >= end:
            return "its end was not seen"
        if stop - start < self._shortest:
            return "shorter than any class"
        if self._ticks.coverage(start, stop) < MIN_MOTION_COVERAGE:
            return MOTION_MISSED
        return None

    def _classify(self, before: Rest, start: int, stop: int, after: Rest | None = None) -> Answer:
        """The network's answer, if the motion also lasts as that class does."""
        first = self._first_tick(start, stop)
        lead = min(max(start - first, 0), self._packets)
        body = range(max(first, start), min(stop, first + self._packets))
        if self._assembled is None:
            self._assembled = self._ticks.take(np.arange(self._packets))
        window, rest_from = self._assembled, lead + len(body)
        before.fill(window[:, :lead], np.arange(lead)[::-1], self._adjoins)
        window[:, lead:rest_from] = self._ticks.window(body.start, len(body))
        tail = np.arange(self._packets - rest_from)
        (after or before).fill(window[:, rest_from:], tail, bool(after))
        answer = self.ask(self._ticks, window, first)
        least, most = self._motions.lengths.get(answer.label, (0, 0))
        fits = _SHORTER * least <= stop - start <= _LONGER * most
        is_whole = self._ticks.coverage(start, stop) >= MIN_MOTION_COVERAGE
        return answer if fits and is_whole else answer.withheld()

    def _announce(
        self, answer: Answer, start: int, stop: int, end: int, doubt: str = UNSURE
    ) -> list[Message]:
        found = []
        if self._unknown_from is not None:
            found = self._report(self._ticks, Answer(), (self._unknown_from, start), end - 1)
        self._done, self._unknown_from = answer, None
        self._done_until = max(start + self._packets, end + self._margin)
        return found + self._report(self._ticks, answer, (start, stop), end - 1, doubt)

    def _predict(self) -> Prediction:
        end, start, answer = self._ticks.end, self._start, Answer()
        if start is not None and (self._stop - start >= self._twitch or not self._adjoins):
            self.window = None
            if self._before:
                answer = self._classify(self._before, start, self._stop)
            return self._prediction(
                self._ticks, answer.withheld(), "moving", self._likely(answer, start)
            )
        if end <= self._done_until:
            return self._prediction(self._ticks, self._done, "done")
        self.window = None
        if self._rest_labels and self._rest_from is not None:
            first = max(self._rest_from, self._ticks.first)
            rest = continued(np.arange(end - self._packets, end), first, end)
            answer = self.ask(self._ticks, self._ticks.take(rest), end - self._packets)
        return self._prediction(
            self._ticks, answer if answer.label in self._rest_labels else Answer(), "rest"
        )

    def _likely(self, answer: Answer, start: int) -> str | None:
        """The likeliest of the motions that last as long as this one has, however unsure."""
        if answer.probabilities is None:
            return None
        chances = dict(zip(self._model.labels, answer.probabilities.tolist(), strict=True))
        lengths = self._motions.lengths.items()
        possible = (label for label, (_, most) in lengths if self._stop - start <= _LONGER * most)
        return max((k for k in possible if k in chances), key=chances.__getitem__, default=None)

    def _first_tick(self, start: int, stop: int) -> int:
        constant, slope = self._motions.lead
        return start - round(constant + slope * (stop - start))
