"""Windows that show no whole example: half a motion, two halves, or only rest.

A sliding window meets these all the time. A network that never saw one answers it with any class,
and confidently, so training gives them the uniform distribution as their target.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.events.fitting import find_motion, trace
from csi_edge.events.motion import continued, shape_distances
from csi_edge.features.extract import extract
from csi_edge.features.spec import InputSpec, MeterSettings, Segmentation
from csi_edge.streams.recording import Timeline
from csi_edge.streams.store import of_one_type
from csi_edge.streams.timing import Rows, Ticks

_PART = (0.25, 0.65)  # of a motion; more than this still tells its class
# A take is spliced to the most similar of this many others, so that the network cannot tell a
# fragment by a jump at the joint.
_PARTNERS = 4


class _Take(NamedTuple):
    """A motion and the rest around it. Ticks are the timeline's."""

    timeline: Timeline
    rest_from: int
    start: int
    stop: int
    rest_until: int
    window_first: int
    shape: NDArray[np.float64]

    def rows(self, ticks: Ticks) -> Rows:
        first = int(ticks.min(initial=self.start))
        found = self.timeline.cut(first, int(ticks.max(initial=self.start)) + 1 - first)
        return found[:, ticks - first]

    def up_to(self, stop: int, count: int) -> Rows:
        """The `count` rows before tick `stop`. Rest is repeated where the recording has too little
        before the motion."""
        ticks = np.arange(stop - count, stop)
        rest = continued(ticks, self.rest_from, self.start - (self.start - self.rest_from) // 3)
        return self.rows(np.where(ticks < self.rest_from, rest, ticks))

    def on_from(self, first: int, count: int) -> Rows:
        """The `count` rows from tick `first` on. Rest is repeated where the recording has too
        little after the motion."""
        ticks = np.arange(first, first + count)
        rest = continued(ticks, self.stop + (self.rest_until - self.stop) // 3, self.rest_until)
        return self.rows(np.where(ticks >= self.rest_until, rest, ticks))

    def part(self, rng: np.random.Generator, most: int) -> int:
        return min(round(rng.uniform(*_PART) * (self.stop - self.start)), most)


def fragment_features(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec, count: int, seed: int
) -> NDArray[np.float32]:
    """`count` windows of the network's input, or none unless the examples are separate motions."""
    rng, scene = np.random.default_rng(seed), spec.scene
    if scene is None or scene.motions is None:
        return np.empty((0, *spec.feature_shape), np.float32)
    chosen = [examples[place] for place in rng.permutation(len(examples))[:count]]
    takes = _takes(dataset, chosen, spec, scene.meter, scene.motions)
    features = np.empty((count if takes else 0, *spec.feature_shape), np.float32)
    kinds = [_straddle, _tail, _head, _broken_off, _spliced]
    if len(scene.motions.lengths) == len(spec.labels):  # else rest has a class of its own
        kinds.append(_rest)
    for number, window in enumerate(features):
        take, others = takes[rng.integers(len(takes))], rng.integers(len(takes), size=_PARTNERS)
        distances = shape_distances(np.array([takes[n].shape for n in others]), take.shape)
        kind = kinds[number % len(kinds)]
        parts = kind(take, takes[others[distances.argmin()]], spec.packets, rng)
        window[...] = extract(np.concatenate(of_one_type(parts), axis=1)[None], spec.features)[0]
    return features


def _takes(
    dataset: Dataset,
    examples: Sequence[Example],
    spec: InputSpec,
    meter: MeterSettings,
    motions: Segmentation,
) -> list[_Take]:
    takes = []
    for example in examples:
        levels = trace(dataset, example, spec, meter)
        motion = find_motion(levels, meter, motions.threshold)
        if motion and motion.between_rests and example.label in motions.lengths:
            timeline, first = dataset.timeline(example, spec), dataset.first_tick(example, spec)
            start, stop = first + motion.start, first + motion.stop
            rest_from = max(0, min(first + levels.span[0], start - motions.pause))
            rest_until = min(timeline.length, max(first + levels.span[1], stop + motions.pause))
            takes.append(_Take(timeline, rest_from, start, stop, rest_until, first, levels.shape))
    return takes


def _straddle(a: _Take, b: _Take, packets: int, rng: np.random.Generator) -> list[Rows]:
    tail, head = a.part(rng, packets // 2), b.part(rng, packets // 2)
    joint = int(rng.integers(tail, packets - head + 1))
    return [a.on_from(a.stop - tail, joint), b.up_to(b.start + head, packets - joint)]


def _tail(a: _Take, _: _Take, packets: int, rng: np.random.Generator) -> list[Rows]:
    return [a.on_from(a.stop - a.part(rng, packets // 2), packets)]


def _head(a: _Take, _: _Take, packets: int, rng: np.random.Generator) -> list[Rows]:
    return [a.up_to(a.start + a.part(rng, packets // 2), packets)]


def _rest(a: _Take, _: _Take, packets: int, rng: np.random.Generator) -> list[Rows]:
    return [a.on_from((2 * a.stop + a.rest_until) // 3, packets)]


def _broken_off(a: _Take, _: _Take, packets: int, rng: np.random.Generator) -> list[Rows]:
    """The pieces of a window with only the start or only the end of a motion. It begins at the
    place in the window where whole motions do."""
    lead, length = min(max(a.start - a.window_first, 0), packets // 2), a.part(rng, packets // 2)
    if rng.random() < 0.5:
        return [
            a.up_to(a.start + length, lead + length),
            a.on_from(a.stop, packets - lead - length),
        ]
    return [a.up_to(a.start, lead), a.on_from(a.stop - length, packets - lead)]


def _spliced(a: _Take, b: _Take, packets: int, rng: np.random.Generator) -> list[Rows]:
    """The pieces of a window in which the end of one motion runs into the start of another. They
    begin at the place in the window where whole motions do."""
    lead = min(max(a.start - a.window_first, 0), packets // 3)
    tail, head = a.part(rng, packets // 3), b.part(rng, packets // 3)
    parts = [a.up_to(a.start, lead), a.on_from(a.stop - tail, tail), b.on_from(b.start, head)]
    return [*parts, b.on_from(b.stop, packets - lead - tail - head)]
