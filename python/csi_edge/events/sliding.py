"""Events of classes that follow each other without a rest: runs of the sliding window's label."""

import math
from dataclasses import dataclass

from csi_edge.events.detector import Answer, Detector
from csi_edge.events.messages import Message, State
from csi_edge.events.settings import LiveSettings
from csi_edge.runtime import Model
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.streams.recording import centred
from csi_edge.streams.ticks import TickBuffer
from csi_edge.streams.timing import MIN_COVERAGE

# Of a window: for the first answer, and for the only one of a signal that ends before that.
_LEAST_FILL, _LEAST_WHOLE = 0.9, 0.75
# In windows: how long a label must last to be an event, and how long doubt must last to end one.
_PERSISTENCE, _PATIENCE = 0.2, 1.0
_REST = ""  # in place of a label


@dataclass
class _Run:
    """Windows with one label. Each stands for the tick in its middle."""

    label: str
    start: int
    stop: int
    confidences: float = 0.0
    windows: int = 0

    def add(self, middle: int, confidence: float) -> None:
        self.stop = middle
        self.confidences += confidence
        self.windows += 1


class SlidingLabels(Detector):
    def __init__(self, model: Model, settings: LiveSettings, rate_hz: float) -> None:
        super().__init__(model, settings, rate_hz)
        least_peak = model.spec.scene.least_peak if model.spec.scene else None
        self._least_peak = least_peak or math.inf
        self._moved_at = -math.inf if least_peak else math.inf
        self._held: _Run | None = None
        self._rival: _Run | None = None

    def advance(self, ticks: TickBuffer, predict: bool) -> list[Message]:
        self._ticks = ticks
        for tick, level in ticks.new_levels:
            self._moved_at = tick if level >= self._least_peak else self._moved_at
        end = self._ticks.end
        if end < _LEAST_FILL * self._packets:
            return []
        answer, state = self._answer(end - self._packets, end)
        label = _REST if state == "rest" else answer.label
        found = self._follow(label, answer.confidence, end - self._packets // 2)
        return [*found, self._prediction(self._ticks, answer, state)] if predict else found

    def finish(self, ticks: TickBuffer, predict: bool) -> list[Message]:
        self._ticks = ticks
        last, end = self._rival or self._held, self._ticks.end
        if last is None:
            return self._label_whole(end, predict) if end >= _LEAST_WHOLE * self._packets else []
        last.stop = end
        # The last label has had no time to persist, but it holds for the rest of its window.
        is_real = last.windows > 1 or self._held is None
        found = self._hand_over(last) if last is self._rival and is_real else []
        return found + self._end(self._held, max(end if last is self._held else 0, last.start))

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

    def _follow(self, label: str, confidence: float, middle: int) -> list[Message]:
        if self._held and label == self._held.label:
            self._held.add(middle, confidence)
            self._rival = None
            return []
        if self._rival is None or self._rival.label != label:
            is_first = self._held is None and self._rival is None
            self._rival = _Run(label, 0 if is_first else middle, middle)
        self._rival.add(middle, confidence)
        needed = _PATIENCE if label == UNKNOWN else _PERSISTENCE
        if self._rival.windows > 1 and middle - self._rival.start >= needed * self._packets:
            return self._hand_over(self._rival)
        if self._held and self._held.label != UNKNOWN and self._is_stale(self._held, middle):
            return self._hand_over(_Run(UNKNOWN, self._held.stop, middle, windows=1))
        return []

    def _is_stale(self, held: _Run, middle: int) -> bool:
        """Labels that keep changing end an event too."""
        return middle - held.stop > (_PATIENCE + _PERSISTENCE) * self._packets

    def _hand_over(self, rival: _Run) -> list[Message]:
        """The doubtful time between two labels is shared between them."""
        held, self._held, self._rival = self._held, rival, None
        if held is None:
            return []
        rival.start = (held.stop + rival.start) // 2
        return self._end(held, rival.start)

    def _end(self, run: _Run | None, stop: int) -> list[Message]:
        if run is None or run.label == _REST:
            return []
        answer = Answer(run.label, round(run.confidences / run.windows, 4))
        return self._report(self._ticks, answer, (run.start, stop), self._ticks.end - 1)
