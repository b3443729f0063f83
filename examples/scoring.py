"""Scoring the events that were found against the true ones."""

from collections.abc import Sequence
from typing import NamedTuple

LEAST_OVERLAP = 0.5  # intersection over union


class Interval(NamedTuple):
    label: str
    start: float
    end: float


class EventScores(NamedTuple):
    true: int
    found: int
    right: int

    @property
    def precision(self) -> float:
        return self.right / max(self.found, 1)

    @property
    def recall(self) -> float:
        return self.right / max(self.true, 1)

    @property
    def f1(self) -> float:
        return 2 * self.right / max(self.true + self.found, 1)


def overlap(a: Interval, b: Interval) -> float:
    shared = min(a.end, b.end) - max(a.start, b.start)
    return shared / (max(a.end, b.end) - min(a.start, b.start)) if shared > 0 else 0.0


def match_events(
    true: Sequence[Interval], found: Sequence[Interval], least_overlap: float = LEAST_OVERLAP
) -> dict[int, int]:
    """Places in `true` -> places in `found`: one to one, of one label, the best overlaps first."""
    pairs = [
        (share, i, j)
        for i, a in enumerate(true)
        for j, b in enumerate(found)
        if a.label == b.label and (share := overlap(a, b)) >= least_overlap
    ]
    matched: dict[int, int] = {}
    taken = set()
    for _, i, j in sorted(pairs, reverse=True):
        if i not in matched and j not in taken:
            matched[i] = j
            taken.add(j)
    return matched
