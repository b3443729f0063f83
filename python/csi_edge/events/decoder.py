"""From the probabilities of successive windows to segments of one label, as they come.

It is a Viterbi search over segments, as in a hidden semi-Markov model. A path gains the evidence of
its windows, and pays for each change of label: more for one that training never saw, and more for a
segment of an unusual length. No price is infinite, so clear evidence overrules any habit.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.events.detector import Answer
from csi_edge.events.settings import DECODING_DELAY
from csi_edge.features.spec import LabelSequence
from csi_edge.runtime.confidence import UNKNOWN

REST = ""  # in place of a label
_MEMORY = 4.0  # windows; a boundary that the evidence has not shown by then is given up
_STEPS_A_WINDOW = 16
_SURPRISE = 0.1  # the chance of what training or the network rules out, and the price of any change
# A window's length of overlapping windows counts as this many observations. A network that was
# trained on whole takes names a motion only while the window fits it, so its answers count double.
_EVIDENCE, _EVIDENCE_OF_TAKES = 4.0, 8.0
_DOUBT = 2.0  # how much better `unknown` explains a window without a label than a class does

Scores = NDArray[np.float64]
_Paths = tuple[NDArray[np.intp], Scores, NDArray[np.intp], Scores]


class DecodedSpan(NamedTuple):
    label: str  # a class, UNKNOWN or REST
    start: int
    stop: int
    confidence: float = 0.0  # the mean of the windows that have its label


class _Step(NamedTuple):
    start: int
    stop: int
    evidence: Scores  # for each state
    state: int  # the window's own answer
    confidence: float


class SequenceDecoder:
    """Its states are the classes, UNKNOWN and REST.

    The paths are a table with a row for each start of their last segment, and a column for its
    state. Row 0 starts at the settled boundary. Each path remembers only its first segment.
    """

    def __init__(self, labels: Sequence[str], sequence: LabelSequence, window: int) -> None:
        self.step = window // _STEPS_A_WINDOW  # ticks; windows that lie closer add nothing
        self._names, self._window = (*labels, UNKNOWN, REST), window
        self._weight = _EVIDENCE if sequence.successors else _EVIDENCE_OF_TAKES
        self._changes = _change_scores(labels, sequence)
        durations = [sequence.durations.get(name, (1, math.inf)) for name in self._names]
        self._usual, self._deviations = np.array(durations, np.float64).T
        self._steps: deque[_Step] = deque()  # since the settled boundary, as far as _MEMORY reaches
        self._latest = Answer()
        self._branched: _Paths | None = None  # what `prepare` has found
        self._restart(0, np.zeros(len(self._names)))

    @property
    def likely(self) -> str:
        """The label under way, as far as can be told yet."""
        row, state = self._best()
        seen = row == 0 and self._windows[state] > 0
        since = (step for step in self._steps if step.start >= self._starts[row])
        is_named = seen or any(step.state == state for step in since)
        return self._names[state] if is_named else UNKNOWN

    def push(self, stop: int, answer: Answer) -> list[DecodedSpan]:
        """A window's answer, which stands for the ticks from the last `stop` to this one."""
        label, confidence, probabilities = self._latest = answer
        start = self._steps[-1].stop if self._steps else int(self._starts[0])
        state, even = self._names.index(label), 1 / (len(self._names) - 2)
        chances = np.zeros(len(self._names))
        if label == REST:
            chances[state] = 1
        else:
            chances[:-2] = even if probabilities is None else probabilities
            chances[-2] = _DOUBT * even if label == UNKNOWN else 0
        # The first and the last step are long, and still only one window.
        weight = self._weight * min((stop - start) / self._window, 1 / 2)
        evidence = weight * np.log(chances + _SURPRISE * even)
        self._extend(_Step(start, stop, evidence, state, confidence))
        return self._settle(stop - DECODING_DELAY * self._window)

    def prepare(self) -> None:
        """Do now most of the next `push`, which does not depend on its answer."""
        if self._steps and self._branched is None:
            self._branched = self._branch(self._steps[-1].stop)

    def finish(self, end: int) -> list[DecodedSpan]:
        """The last answer holds for the rest of its window."""
        found = self.push(end, self._latest) + self._settle(math.inf)
        return [*found, self._segment(self._best()[1], end)]

    def _restart(self, start: int, scores: Scores) -> None:
        self._starts, self._scores = np.array([start]), scores[None].copy()
        self._first_states = np.zeros((1, len(scores)), np.intp)
        self._first_stops = np.full((1, len(scores)), math.inf)
        self._branched = None
        # Of the windows that have left `_steps`, by their answers.
        self._windows, self._confidences = np.zeros((2, len(scores)))

    def _extend(self, step: _Step) -> None:
        self.prepare()
        if self._branched:
            self._starts, self._scores, self._first_states, self._first_stops = self._branched
            self._branched = None
        self._scores += step.evidence
        self._steps.append(step)
        while len(self._steps) > 1 and self._steps[1].start < step.stop - _MEMORY * self._window:
            old = self._steps.popleft()
            self._windows[old.state] += 1
            self._confidences[old.state] += old.confidence
            kept = np.arange(len(self._starts)) != 1
            self._starts, self._scores = self._starts[kept], self._scores[kept]
            self._first_states, self._first_stops = (
                self._first_states[kept],
                self._first_stops[kept],
            )
            self._scores[self._first_stops <= self._steps[0].start] = -math.inf

    def _branch(self, tick: int) -> _Paths:
        """The table with a row more, of the paths whose label changes at this tick."""
        offsets = np.log((tick - self._starts)[:, None] / self._usual) / self._deviations
        if self._starts[0] == 0:  # it may have begun before the signal did
            offsets[0] = np.maximum(offsets[0], 0)
        ended = self._scores + np.log(_SURPRISE + (1 - _SURPRISE) * np.exp(-(offsets**2) / 2))
        changed = ended.max(0)[:, None] + self._changes
        states = changed.argmax(0)
        rows = ended.argmax(0)[states]
        first_states = np.where(rows == 0, states, self._first_states[rows, states])
        first_stops = np.where(rows == 0, tick, self._first_stops[rows, states])
        return (
            np.append(self._starts, tick),
            np.vstack([self._scores, changed.max(0)]),
            np.vstack([self._first_states, first_states]),
            np.vstack([self._first_stops, first_stops]),
        )

    def _best(self) -> tuple[int, int]:
        return divmod(int(self._scores.argmax()), len(self._names))

    def _settle(self, until: float) -> list[DecodedSpan]:
        """The best path's segments that end before a tick. The search starts again from each."""
        found = []
        while self._first_stops[best := self._best()] < until:
            state, stop = int(self._first_states[best]), int(self._first_stops[best])
            found.append(self._segment(state, stop))
            later, self._steps = [step for step in self._steps if step.start >= stop], deque()
            self._restart(stop, self._changes[state])
            for step in later:
                self._extend(step)
        return found

    def _segment(self, state: int, stop: int) -> DecodedSpan:
        """Habit alone makes no event: some window must have had the label."""
        named = [s.confidence for s in self._steps if s.state == state and s.start < stop]
        start, windows = int(self._starts[0]), self._windows[state] + len(named)
        if not windows:
            return DecodedSpan(UNKNOWN, start, stop)
        confidence = float((self._confidences[state] + sum(named)) / windows)
        return DecodedSpan(self._names[state], start, stop, round(confidence, 4))


def _change_scores(labels: Sequence[str], sequence: LabelSequence) -> Scores:
    """[from, to]: 0 is the score of a class's only successor, before the price of any change."""
    states = len(labels) + 2
    chances = np.full((states, states), 1 / max(len(labels) - 1, 1))
    for row, label in zip(chances, labels, strict=False):
        counts = np.array([sequence.successors.get(label, {}).get(name, 0) for name in labels])
        if total := counts.sum():
            trust = min(total / (total + 1), 1 - _SURPRISE)
            row[:-2] += trust * (counts / total - row[:-2])
    scores: Scores = np.log(_SURPRISE * chances)
    np.fill_diagonal(scores, -math.inf)
    return scores
