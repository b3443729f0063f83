"""From the probabilities of successive windows to segments of one label, as they come.

It is a Viterbi search over segments, as in a hidden semi-Markov model. A path gains the evidence of
its windows, and pays for each change of label: more for one that training never saw, and more for a
segment of an unusual length. No price is infinite, so clear evidence overrules any habit.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge._engine import SURPRISE, Segment, SegmentSearch
from csi_edge.events.detector import Answer
from csi_edge.events.settings import DECODING_DELAY
from csi_edge.features.spec import LabelSequence
from csi_edge.runtime.confidence import UNKNOWN

REST = ""  # in place of a label
_STEPS_A_WINDOW = 16
# A window's length of overlapping windows counts as this many observations. A network that was
# trained on whole takes names a motion only while the window fits it, so its answers count double.
_EVIDENCE, _EVIDENCE_OF_TAKES = 4.0, 8.0


class DecodedSpan(NamedTuple):
    label: str  # a class, UNKNOWN or REST
    start: int
    stop: int
    confidence: float = 0.0  # the mean of the windows that have its label


class SequenceDecoder:
    """The states of its search, in `csrc/answers`, are the classes, UNKNOWN and REST."""

    def __init__(self, labels: Sequence[str], sequence: LabelSequence, window: int) -> None:
        self.step = window // _STEPS_A_WINDOW  # ticks; windows that lie closer add nothing
        self._names = (*labels, UNKNOWN, REST)
        durations = (sequence.durations.get(name, (1, math.inf)) for name in self._names)
        usual, deviations = zip(*durations, strict=True)
        evidence = _EVIDENCE if sequence.successors else _EVIDENCE_OF_TAKES
        changes, delay = _change_scores(labels, sequence), DECODING_DELAY * window
        self._search = SegmentSearch(changes, usual, deviations, window, evidence, delay)
        self._latest = Answer()

    @property
    def likely(self) -> str:
        """The label under way, as far as can be told yet."""
        return self._names[self._search.likely]

    def push(self, stop: int, answer: Answer) -> list[DecodedSpan]:
        """A window's answer, which stands for the ticks from the last `stop` to this one."""
        label, confidence, probabilities = self._latest = answer
        found = self._search.push(stop, self._names.index(label), confidence, probabilities)
        return list(map(self._named, found))

    def finish(self, end: int) -> list[DecodedSpan]:
        """The last answer holds for the rest of its window."""
        return [*self.push(end, self._latest), *map(self._named, self._search.finish(end))]

    def _named(self, segment: Segment) -> DecodedSpan:
        label = self._names[segment.state]
        return DecodedSpan(label, segment.start, segment.stop, round(segment.confidence, 4))


def _change_scores(labels: Sequence[str], sequence: LabelSequence) -> NDArray[np.float64]:
    """[from, to]: 0 is the score of a class's only successor, before the price of any change."""
    states = len(labels) + 2
    chances = np.full((states, states), 1 / max(len(labels) - 1, 1))
    for row, label in zip(chances, labels, strict=False):
        counts = np.array([sequence.successors.get(label, {}).get(name, 0) for name in labels])
        if total := counts.sum():
            trust = min(total / (total + 1), 1 - SURPRISE)
            row[:-2] += trust * (counts / total - row[:-2])
    scores: NDArray[np.float64] = np.log(SURPRISE * chances)
    np.fill_diagonal(scores, -math.inf)
    return scores
