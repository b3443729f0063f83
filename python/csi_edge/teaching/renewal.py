"""Knowing a motion again after the receivers have moved.

A few centimetres change every direction of a template. What stays is its rhythm: when the robot
is quick and when it stops, and how fast the channel turns meanwhile.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from csi_edge.cycles.frames import Encoding
from csi_edge.cycles.repertoire import Repertoire, TaughtMotion
from csi_edge.cycles.template import Template, around
from csi_edge.errors import InputError
from csi_edge.teaching.material import Material

# By how much of their size the mean amplitudes change. In between, it may be drift or a move.
_UNCHANGED, _MOVED = 0.08, 0.25
_FOLLOWED = 0.1  # of the movement: the model still works
_EXAMPLES_S = 120.0  # less than this is a few examples, and too little to renew a model
_STEPS = 64  # of a rhythm
_SAME_DURATION = 0.2  # of the logarithm: cycles at the cell's different speeds lie within it
LEAST_RESEMBLANCE, _FAINT_RESEMBLANCE = 0.4, 0.15


def has_moved(earlier: Repertoire, material: Material, now: Encoding) -> bool:
    """`material` has the earlier encoding, and `now` was fitted to the same recordings."""
    before, heard = earlier.encoding.shape, now.shape.any(axis=1)
    size = np.linalg.norm(before, axis=1) + 1e-9
    change = (np.linalg.norm(now.shape - before, axis=1) / size)[heard].max(initial=0)
    if change < _UNCHANGED:
        return False
    templates = [motion.template for motion in earlier.followed]
    fits = (each.fit for each in material.follow(templates, earlier.threshold))
    followed = sum(len(fit.path) for fit in fits if fit.is_whole)
    if followed > _FOLLOWED * np.count_nonzero(material.moving):
        return False
    if change < _MOVED and len(material.frames) > _EXAMPLES_S * material.rate_hz:
        raise InputError(
            "none of the model's motions is in these recordings, and the channel has changed a "
            "little; give --moved if a receiver was moved, or --no-moved if the motions are new"
        )
    return bool(change >= _MOVED)


def pair_up(old: Sequence[TaughtMotion], new: Sequence[Template]) -> dict[int, TaughtMotion]:
    """For the new templates that are old motions which wait to be renewed, that motion.

    The surest are paired first. A faint resemblance counts if no old motion has a stronger one.
    """
    scores = np.array([[resemblance(motion.template, each) for motion in old] for each in new])
    pairs: dict[int, int] = {}
    for i, j in sorted(product(range(len(new)), range(len(old))), key=lambda pair: -scores[pair]):
        least = _FAINT_RESEMBLANCE if j == scores[i].argmax() else LEAST_RESEMBLANCE
        if (
            scores[i, j] >= least
            and not old[j].count
            and i not in pairs
            and j not in pairs.values()
        ):
            pairs[i] = j
    return {i: old[j] for i, j in pairs.items()}


def resemblance(old: Template, new: Template) -> float:
    """The correlation of their rhythms, less a cost for durations that differ."""
    if old.endless != new.endless:
        return 0.0
    stretch = abs(np.log(len(new) / len(old)))
    # Where the radio itself moves, only the duration of an endless cycle stays.
    alike = max(_correlations(old, new).max(), 0.6) if old.endless else _correlations(old, new)[0]
    return float(alike - 0.3 * stretch - 2 * max(stretch - _SAME_DURATION, 0))


def in_phase(old: Template, new: Template) -> Template:
    """An endless template, turned so that its progress counts from the same place as before."""
    correlations = _correlations(old, new)
    if not new.endless or correlations.max() < LEAST_RESEMBLANCE:
        return new
    return new.from_point(round(int(correlations.argmax()) * len(new) / len(correlations)))


def _correlations(old: Template, new: Template) -> NDArray[np.float64]:
    """For each shift of the new one."""
    steps = max(_STEPS, len(old) // 4) if old.endless else _STEPS
    before, after = (np.fft.rfft(_rhythm(each, steps), axis=0) for each in (old, new))
    return np.fft.irfft((before.conj() * after).mean(axis=1), steps)


def _rhythm(template: Template, steps: int) -> NDArray[np.float64]:
    """(steps, curves), each with mean 0 and length 1."""
    turns = np.sqrt(np.sum(np.gradient(template.points, axis=0) ** 2, axis=2))
    curves = np.c_[template.levels, turns, template.levels.mean(axis=1), turns.mean(axis=1)]
    width = 2 * (len(template) // steps) + 3
    curves = around(curves, width) / around(np.ones(len(template)), width)[:, None]
    curves = curves[np.linspace(0, len(template) - 1, steps).round().astype(int)]
    curves -= curves.mean(axis=0)
    return np.asarray(curves / (np.linalg.norm(curves, axis=0) + 1e-9))
