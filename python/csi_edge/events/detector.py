"""What all ways of finding events share."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.events.activity import Progress
from csi_edge.events.messages import Event, Message, Prediction, State, Unknown
from csi_edge.events.settings import LiveSettings
from csi_edge.runtime import Model
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.streams.ticks import TickBuffer
from csi_edge.streams.timing import Rows

UNSURE = "like no class"


class Answer(NamedTuple):
    label: str = UNKNOWN
    confidence: float = 0.0
    probabilities: NDArray[np.float32] | None = None

    def withheld(self) -> "Answer":
        return Answer(probabilities=self.probabilities)


class Detector(ABC):
    """Turns the ticks of one unbroken signal into predictions and events."""

    def __init__(self, model: Model, settings: LiveSettings, rate_hz: float) -> None:
        self.reach = model.spec.packets  # the number of ticks that it looks back
        self.window: Rows | None = None  # behind the latest answer
        self.window_first = 0  # the tick that its first row stands for
        self._model, self._settings, self._rate_hz = model.remembering, settings, rate_hz
        self._packets = model.spec.packets
        self._idle = settings.idle_labels(model.spec)

    @abstractmethod
    def advance(self, ticks: TickBuffer, predict: bool) -> list[Message]:
        """Called after each hop of new ticks."""

    @abstractmethod
    def finish(self, ticks: TickBuffer, predict: bool) -> list[Message]:
        """The signal has ended: report what was under way."""

    @abstractmethod
    def progress(self, ticks: TickBuffer) -> Progress:
        """Called about once a second, and after `finish`."""

    def ask(self, ticks: TickBuffer, window: Rows, first: int) -> Answer:
        """Every live window reaches the model here."""
        # A model that stands a dead receiver has seen it constant throughout a window.
        if dead := [n for n, since in enumerate(ticks.alive_from) if since > first]:
            window = window.copy()
            window[dead] = window[dead, :1]
        self.window, self.window_first = window, first
        probabilities = self._model.unchecked_probabilities(window)
        label, confidence, *_ = self._model.decide(probabilities)
        if label == UNKNOWN or confidence < self._settings.min_confidence:
            return Answer(probabilities=probabilities)
        return Answer(label, round(confidence, 4), probabilities)

    def _prediction(
        self, ticks: TickBuffer, answer: Answer, state: State, likely: str | None = None
    ) -> Prediction:
        shares = [] if answer.probabilities is None else answer.probabilities.tolist()
        by_label = {name: round(p, 4) for name, p in zip(self._model.labels, shares, strict=False)}
        now = ticks.time(ticks.end - 1)
        return Prediction(now, answer.label, answer.confidence, state, by_label, likely)

    def _report(
        self,
        ticks: TickBuffer,
        answer: Answer,
        span: tuple[int, int],
        now: int,
        doubt: str = UNSURE,
    ) -> list[Message]:
        time, start, end = map(ticks.time, (now, *span))
        if answer.label == UNKNOWN:
            return [Unknown(time, start, end, doubt)]
        if answer.label in self._idle:
            return []
        return [Event(time, answer.label, start, end, answer.confidence)]
