"""The engine's `adaptation` stage, fitted to a few takes from a new site or of a new class.

The trained network stays as it is. Three kinds of kernel ridge regression follow it:

- The *takes' vote* tells the known classes apart by the takes alone. The network's logits join it,
  less their bias on the takes, and count for more the more often they were right there.
- The *gate* tells the takes from training windows. Where a window is like those of training, the
  network's logits stand, and so the old site keeps its answers.
- Each added class has a *detector*, which tells its takes from all other windows.
"""

import numpy as np

from csi_edge.closed_form.kernel_ridge import Array, distances, likeness, solver, wanted_scores
from csi_edge.closed_form.old_site import OldSite, Windows
from csi_edge.runtime.native_file import Stage

ADAPTATION = "adaptation"
_RIDGE = 0.1
_LOGITS_PER_SCORE = 12.0
# The weight of the network's logits: at least, and at most on top of that.
_LEAST_SAY, _EARNED_SAY = 0.36, 1.2
# The gate opens between these shares of the way from its usual score for an anchor to a take's.
_GATE_SHUT, _GATE_OPEN = 0.2, 0.6
_LEAST_TAKE_SCORE = 0.3  # a lone take that is left out of the gate scores as an anchor would
# Standard deviations by which a detector's threshold lies above the scores of other classes.
_ABOVE_ANCHORS, _ABOVE_TAKES = 4.0, 2.5
# What each regression sees of a point: its embedding, its motion and its static channel.
_OF_MOTION, _OF_SITE = np.array([1, 1, 0]) / 2, np.array([1, 1, 1]) / 3


def fit_stage(site: OldSite, takes: Windows, classes: int) -> Stage:
    """Classes from `takes.logits.shape[1]` on are added ones."""
    known, rows = takes.logits.shape[1], takes.joined(site.anchors)
    is_take = np.arange(len(rows.targets)) < len(takes.targets)
    alike = np.stack(
        [likeness(distances(rows.points[:, p], rows.points[:, p])) for p in site.parts]
    )
    of_motion, of_site = np.tensordot(_OF_MOTION, alike, 1), np.tensordot(_OF_SITE, alike, 1)
    weights, biases = np.zeros((classes + 1, len(is_take))), np.zeros(classes + 1)

    # A class without takes is represented by its training windows.
    voters = np.where(is_take, rows.targets < known, ~np.isin(rows.targets, takes.targets))
    among, (_, logits, targets, _) = of_motion[np.ix_(voters, voters)], rows.pick(voters)
    votes = solver(among, among, _RIDGE) @ wanted_scores(targets, known)
    weights[:known, voters] = _LOGITS_PER_SCORE * votes.T
    usual = np.mean([logits[targets == each].mean(0) for each in np.unique(targets)], 0)
    biases[:known] = -_LEAST_SAY * usual

    for added in range(known, classes):
        if (is_own := rows.targets == added).any():
            found, scores = _tell_apart(of_motion, is_own, rows.takes)
            # Windows from the takes' site score higher than the anchors do.
            least = max(
                _far_above(scores[~is_take], _ABOVE_ANCHORS),
                _far_above(scores[is_take & ~is_own], _ABOVE_TAKES),
                scores[is_own].mean() / 2,
            )
            weights[added], biases[added] = _LOGITS_PER_SCORE * found, -_LOGITS_PER_SCORE * least
        else:
            biases[added] = -_LOGITS_PER_SCORE

    if (is_new := is_take & voters).any():
        found, scores = _tell_apart(of_site, is_new, rows.takes)
        shut = scores[~is_new].mean()
        span = max(scores[is_new].mean() - shut, _LEAST_TAKE_SCORE)
        weights[-1] = found / span / (_GATE_OPEN - _GATE_SHUT)
        biases[-1] = -(shut / span + _GATE_SHUT) / (_GATE_OPEN - _GATE_SHUT)

    shares = np.vstack([np.tile(_OF_MOTION, (classes, 1)), _OF_SITE])
    arrays = {
        "origin": site.origin,
        "scales": site.scales,
        "points": rows.points,
        "weights": (shares[:, :, None] * weights[:, None]).reshape(classes + 1, -1),
        "biases": biases,
        # The engine does not read these. They let a later adaptation keep the takes.
        **{f"takes.{name}": getattr(takes, name) for name in Windows._fields[1:]},
    }
    say = _LEAST_SAY + _EARNED_SAY * _skill(rows.pick(is_new)) ** 4
    return Stage(ADAPTATION, {"say": say}, {k: v.astype(np.float32) for k, v in arrays.items()})


def stored_takes(stage: Stage) -> Windows:
    logits, targets, takes = (stage.arrays[f"takes.{name}"] for name in Windows._fields[1:])
    return Windows(
        stage.arrays["points"][: len(takes)], logits, targets.astype(int), takes.astype(int)
    )


def _far_above(scores: Array, deviations: float) -> float:
    return float(scores.mean() + deviations * scores.std()) if len(scores) else 0.0


def _skill(takes: Windows) -> float:
    """How far the network is from guessing on the takes: 0 to 1."""
    right, chance = takes.logits.argmax(1) == takes.targets, 1 / takes.logits.shape[1]
    accuracy = (right.sum() + 0.5) / (len(right) + 1)
    return float(max(accuracy - chance, 0) / (1 - chance))


def _tell_apart(alike: Array, is_wanted: Array, takes: Array) -> tuple[Array, Array]:
    """Weights that score the wanted rows 1 and the others 0, and the score that each row would
    get if its take were left out."""
    solve, wanted = solver(alike, alike, _RIDGE), is_wanted.astype(float)
    unexplained = np.eye(len(alike)) - alike @ solve
    errors, scores = unexplained @ wanted, wanted.copy()
    for take in np.unique(takes):
        own = np.flatnonzero(takes == take)
        scores[own] -= np.linalg.solve(unexplained[np.ix_(own, own)], errors[own])
    return solve @ wanted, scores
