"""Knowing a motion again after the receivers have moved.

A few centimetres change every point of a template. What stays is its rhythm: when the robot is
quick and when it stops.
"""

from collections.abc import Sequence

import numpy as np

from csi_edge.cycles.frames import TINY, Doubles, smoothed, squares
from csi_edge.cycles.program import Motion

_STEPS = 64  # of a rhythm
_SURE, _LEAD = 0.58, 0.15  # a resemblance, and by how much it beats every other pairing


def pair_up(old: Sequence[Motion], new: Sequence[Motion]) -> dict[int, int]:
    """For each new motion that is surely an old one, the place of that."""
    scores = np.array([[resemblance(before, each) for before in old] for each in new])
    pairs = {}
    for i, j in enumerate(scores.argmax(axis=1).tolist()):
        rivals = np.r_[np.delete(scores[i], j), np.delete(scores[:, j], i)]
        if scores[i, j] >= max(_SURE, rivals.max(initial=0) + _LEAD):
            pairs[i] = j
    return pairs


def resemblance(old: Motion, new: Motion) -> float:
    """The correlation of their rhythms, less a cost for durations that differ."""
    stretch = abs(np.log(new.done[-1] / old.done[-1]))
    return float(_rhythm(old) @ _rhythm(new) - stretch - 2 * max(stretch - _LEAD, 0))


def _rhythm(motion: Motion) -> Doubles:
    """The logarithm of its speed over its time, with mean 0 and length 1."""
    points = motion.template.points
    later = np.minimum(np.arange(len(points)) + 4, len(points) - 1)
    speeds = smoothed(squares(points[later] - points), len(points) // _STEPS + 1)
    steps = np.linspace(0, motion.done[-1], _STEPS)
    curve = np.interp(steps, motion.done, np.log(speeds + speeds.mean() / 8 + TINY))
    return np.asarray((curve - curve.mean()) / (curve.std() * np.sqrt(_STEPS) + TINY))
