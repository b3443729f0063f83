"""Events of classes that follow each other without a rest, from a sliding window's answers."""

import math

from csi_edge.events.activity import Progress, UnderWay
from csi_edge.events.decoder import REST, DecodedSpan, SequenceDecoder
from csi_edge.events.detector import Answer, Detector
from csi_edge.events.messages import Message, State
from csi_edge.events.runs import LabelRuns
from csi_edge.events.settings import LiveSettings
from csi_edge.runtime import Model
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.streams.recording import centred
from csi_edge.streams.ticks import TickBuffer
from csi_edge.streams.timing import MIN_COVERAGE

# The share of a window that must have come for the first answer, and for the single answer to a
# signal that ends sooner.
_LEAST_FILL, _LEAST_WHOLE = 0.9, 0.75
_LONGEST_DELAY = 4.5  # windows, from a motion's end to its event


class SlidingLabels(Detector):
    def __init__(self, model: Model, settings: LiveSettings, rate_hz: float) -> None:
        super().__init__(model, settings, rate_hz)
        spec = model.spec
        least_peak = spec.scene.least_peak if spec.scene else None
        self._least_peak = least_peak or math.inf
        self._moved_at = -math.inf if least_peak else math.inf
        self._decoder: SequenceDecoder | LabelRuns = LabelRuns(spec.packets)
        if spec.sequence is not None:
            self._decoder = SequenceDecoder(spec.labels, spec.sequence, spec.packets)
        self._decoded_at: int | None = None
        self._under_way: UnderWay | None = None

    def advance(self, ticks: TickBuffer, predict: bool) -> list[Message]:
        self._ticks, end = ticks, ticks.end
        for tick, level in ticks.new_levels:
            self._moved_at = tick if level >= self._least_peak else self._moved_at
        is_due = self._decoded_at is None or end - self._decoded_at >= self._decoder.step
        if end < _LEAST_FILL * self._packets or not (is_due or predict):
            return []
        answer, state = self._answer(end - self._packets, end)
        found: list[Message] = []
        if is_due:
            self._decoded_at, middle = end, end - self._packets // 2
            seen = Answer(REST) if state == "rest" else answer
            found = self._announce(self._decoder.push(middle, seen))
        if predict:
            likely = self._decoder.likely
            is_motion = state != "rest" and self._is_motion(likely)
            found.append(self._prediction(ticks, answer, state, likely if is_motion else None))
        return found

    def finish(self, ticks: TickBuffer, predict: bool) -> list[Message]:
        self._ticks, end = ticks, ticks.end
        if self._decoded_at is not None:
            return self._announce(self._decoder.finish(end))
        return self._label_whole(end, predict) if end >= _LEAST_WHOLE * self._packets else []

    def progress(self, ticks: TickBuffer) -> Progress:
        """A label may hold for hours before its event comes, so the likely label counts as a motion
        under way."""
        judged = ticks.time(ticks.end - round(_LONGEST_DELAY * self._packets))
        middle, earlier = ticks.time(ticks.end - self._packets // 2), self._under_way
        if self._decoded_at is not None and self._is_motion(self._decoder.likely):
            start = earlier.start if earlier else middle
            self._under_way = UnderWay(start, middle, math.inf)
        elif earlier and earlier.advanced < judged:
            self._under_way = None
        return Progress(judged, ticks.time(ticks.end) - judged, under_way=self._under_way)

    def _is_motion(self, label: str) -> bool:
        return label not in (REST, UNKNOWN) and label not in self._idle

    def _label_whole(self, end: int, predict: bool) -> list[Message]:
        """A take that is shorter than the window goes in its middle, as in csi-predict."""
        first = centred((0, end), self._packets)
        answer, state = self._answer(first, first + self._packets)
        found = [] if state == "rest" else self._report(self._ticks, answer, (0, end), end - 1)
        return [self._prediction(self._ticks, answer, state), *found] if predict else found

    def _answer(self, first: int, end: int) -> tuple[Answer, State]:
        self.window, last = None, self._ticks.end - 1
        if self._ticks.coverage(first, last + 1) < MIN_COVERAGE:
            return Answer(), "sliding"
        if self._moved_at < first:
            return Answer(), "rest"
        return self.ask(self._ticks, self._ticks.window(first, end - first), first), "sliding"

    def _announce(self, segments: list[DecodedSpan]) -> list[Message]:
        ticks, found = self._ticks, []
        for label, start, stop, confidence in segments:
            if self._under_way and self._under_way.start < ticks.time(stop):
                self._under_way = self._under_way._replace(start=ticks.time(stop))
            if label != REST:
                found += self._report(
                    ticks, Answer(label, confidence), (start, stop), ticks.end - 1
                )
        return found
