"""The events of a model without a `LabelSequence`: runs of the sliding window's label.

Models that were stored in version 1 keep their events by these rules.
"""

from dataclasses import dataclass

from csi_edge.events.decoder import DecodedSpan
from csi_edge.events.detector import Answer
from csi_edge.runtime.confidence import UNKNOWN

# In windows: how long a label must last to be an event, and how long doubt must last to end one.
_PERSISTENCE, _PATIENCE = 0.2, 1.0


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

    def until(self, stop: int) -> DecodedSpan:
        return DecodedSpan(self.label, self.start, stop, round(self.confidences / self.windows, 4))


class LabelRuns:
    step = 1  # it takes every window

    def __init__(self, window: int) -> None:
        self._window = window
        self._held: _Run | None = None
        self._rival: _Run | None = None

    @property
    def likely(self) -> str:
        return self._held.label if self._held else UNKNOWN

    def push(self, middle: int, answer: Answer) -> list[DecodedSpan]:
        if self._held and answer.label == self._held.label:
            self._held.add(middle, answer.confidence)
            self._rival = None
            return []
        if self._rival is None or self._rival.label != answer.label:
            is_first = self._held is None and self._rival is None
            self._rival = _Run(answer.label, 0 if is_first else middle, middle)
        self._rival.add(middle, answer.confidence)
        needed = _PATIENCE if answer.label == UNKNOWN else _PERSISTENCE
        if self._rival.windows > 1 and middle - self._rival.start >= needed * self._window:
            return self._hand_over(self._rival)
        if self._held and self._held.label != UNKNOWN and self._is_stale(self._held, middle):
            return self._hand_over(_Run(UNKNOWN, self._held.stop, middle, windows=1))
        return []

    def finish(self, end: int) -> list[DecodedSpan]:
        if (last := self._rival or self._held) is None:
            return []
        last.stop = end
        # The last label has had no time to persist, but it holds for the rest of its window.
        is_real = last.windows > 1 or self._held is None
        found = self._hand_over(last) if last is self._rival and is_real else []
        assert self._held
        return [*found, self._held.until(end if last is self._held else last.start)]

    def _is_stale(self, held: _Run, middle: int) -> bool:
        """Labels that keep changing end an event too."""
        return middle - held.stop > (_PATIENCE + _PERSISTENCE) * self._window

    def _hand_over(self, rival: _Run) -> list[DecodedSpan]:
        """The doubtful time between two labels is shared between them."""
        held, self._held, self._rival = self._held, rival, None
        if held is None:
            return []
        rival.start = (held.stop + rival.start) // 2
        return [held.until(rival.start)]
