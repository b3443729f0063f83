"""What the two ways of finding events share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.events.messages import Event, Message, Prediction, State, Unknown
from csi_edge.events.settings import LiveSettings
from csi_edge.runtime import Model
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.streams.ticks import History
from csi_edge.streams.timing import Grid, Rows

Probabilities = NDArray[np.float32]
Levels = Sequence[tuple[int, float]]  # ticks, and their motion levels

UNSURE = "like no class"


class Timebase(NamedTuple):
    grid: Grid
    unit_ns: int  # of the times in messages

    def time(self, tick: int) -> float:
        return round(self.grid.time(tick) / self.unit_ns, 3)


class Answer(NamedTuple):
    label: str = UNKNOWN
    confidence: float = 0.0
    probabilities: Probabilities | None = None

    def withheld(self) -> "Answer":
        return Answer(probabilities=self.probabilities)


class Detector(ABC):
    """Turns the ticks of one unbroken signal into predictions and events."""

    def __init__(
        self, model: Model, settings: LiveSettings, timebase: Timebase, reach: int
    ) -> None:
        """`reach` is the number of ticks that it looks back."""
        self.history = History(reach + settings.hop(model.spec, timebase.grid.rate_hz))
        self.window: Rows | None = None  # behind the latest answer
        self.window_first = 0  # the tick that its first row stands for
        self._model, self._settings, self._timebase = model, settings, timebase
        self._packets = model.spec.packets
        self._idle = settings.idle_labels(model.spec)

    @abstractmethod
    def advance(self, levels: Levels, predict: bool) -> list[Message]:
        """Called after each addition to the history."""

    @abstractmethod
    def finish(self, predict: bool) -> list[Message]:
        """The signal has ended: report what was under way."""

    def _ask(self, window: Rows, first: int) -> Answer:
        self.window, self.window_first = window, first
        probabilities = self._model.probabilities(window)
        label, confidence, *_ = self._model.decide(probabilities)
        if label == UNKNOWN or confidence < self._settings.min_confidence:
            return Answer(probabilities=probabilities)
        return Answer(label, round(confidence, 4), probabilities)

    def _prediction(self, answer: Answer, state: State) -> Prediction:
        shares = [] if answer.probabilities is None else answer.probabilities.tolist()
        by_label = {name: round(p, 4) for name, p in zip(self._model.labels, shares, strict=False)}
        now = self._timebase.time(self.history.end - 1)
        return Prediction(now, answer.label, answer.confidence, state, by_label)

    def _report(
        self, answer: Answer, start: int, stop: int, now: int, doubt: str = UNSURE
    ) -> list[Message]:
        time, began, ended = map(self._timebase.time, (now, start, stop))
        if answer.label == UNKNOWN:
            return [Unknown(time, began, ended, doubt)]
        if answer.label in self._idle:
            return []
        return [Event(time, answer.label, began, ended, answer.confidence)]
