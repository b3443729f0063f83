"""Kernel ridge regression, as the default model's site vote and its adaptation use it.

csrc/engine/ridge.h computes the same likeness.
"""

from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

NO_CLASS = -1  # the target of a window that shows no whole class: all are to be equally likely
# Added to squared distances, whose root would blow up float rounding near 0. Fixed by the format.
SOFTENING = 1e-3
_SHRINKAGE = 0.3  # of the covariance within classes, towards a sphere

Array = NDArray[Any]


class Smoothing(NamedTuple):
    # Without this floor, an input that varies only by rounding would be scaled up to count in full.
    least_deviation: float
    ridge: float


OF_MEASURES = Smoothing(0.01, 0.02)
OF_EMBEDDINGS = Smoothing(0.3, 0.5)  # they may come from int8 layers


class Classifier(NamedTuple):
    """Inputs are whitened within classes, and scaled so that the median distance is 1."""

    origin: Array
    whitening: Array
    exemplars: Array  # whitened inputs
    weights: Array  # (classes, exemplars)

    def inputs(self) -> Array:
        """The exemplars as they were before the whitening."""
        return np.asarray(
            np.linalg.solve(self.whitening.astype(float), self.exemplars.T).T + self.origin
        )

    def own_scores(self) -> Array:
        """(exemplars, classes)"""
        return np.asarray(likeness(distances(self.exemplars, self.exemplars)) @ self.weights.T)


def distances(rows: Array, others: Array) -> Array:
    rows, others = rows.astype(float, copy=False), others.astype(float, copy=False)
    squares = (rows * rows).sum(1)[:, None] + (others * others).sum(1) - 2 * rows @ others.T
    return np.asarray(np.sqrt(np.maximum(squares, 0)))


def softened(lengths: Array) -> Array:
    return np.asarray(np.sqrt(lengths * lengths + SOFTENING))


def likeness(lengths: Array) -> Array:
    """The kernel function. It falls much as exp(-distance) does, and is cheaper to compute."""
    return np.asarray((1 + softened(lengths) / 4) ** -4)


def solver(to_exemplars: Array, among_exemplars: Array, ridge: float) -> Array:
    """From the likeness of each row to each exemplar, the matrix that turns the scores wanted for
    the rows into the exemplars' weights."""
    system = to_exemplars.T @ to_exemplars + ridge * among_exemplars
    return np.linalg.solve(system + 1e-6 * np.eye(len(system)), to_exemplars.T)


def wanted_scores(targets: Array, classes: int) -> Array:
    """(rows, classes), which add up to 0 in each row."""
    return np.where(targets[:, None] == NO_CLASS, 0, np.eye(classes)[targets] - 1 / classes)


def fit_classifier(
    inputs: Array, targets: Array, classes: int, chosen: Array, smoothing: Smoothing
) -> tuple[Classifier, Array]:
    """The rows `chosen` become the exemplars. Also returns each row's distances to them."""
    inputs, (least_deviation, ridge) = inputs.astype(float), smoothing
    origin, deviation = inputs.mean(0), inputs.std(0) + least_deviation
    whitening = _whitening((inputs - origin) / deviation, targets) / deviation
    points = (inputs - origin) @ whitening.T
    lengths = distances(points, points[chosen])
    # Where all rows are nearly alike, their rounding must not be blown up to the whole scale.
    unit = max(
        float(np.quantile(lengths, 0.5, method="lower")),
        least_deviation * float(np.linalg.norm(whitening, 2)),
    )
    alike = likeness(lengths / unit)
    weights = solver(alike, alike[chosen], ridge) @ wanted_scores(targets, classes)
    fitted = Classifier(origin, whitening / unit, points[chosen] / unit, weights.T)
    return fitted, softened(lengths / unit)


def distance_between_takes(
    lengths: Array, targets: Array, takes: Array, chosen: Array, rows: Array
) -> float:
    """How far one of `rows` usually lies from the nearest exemplar of its class in another take.

    Where classes were recorded in one sitting each, that is little, and any later drift silences
    the site's votes. A class of one take counts the median distance within it.
    """
    found = []
    for row in rows[targets[rows] != NO_CLASS]:
        is_alike = targets[chosen] == targets[row]
        if (is_other := is_alike & (takes[chosen] != takes[row])).any():
            found.append(lengths[row, is_other].min())
        elif is_alike.any():
            found.append(median_low(lengths[row, is_alike]))
    return float(median_low(found or [0]))


def _whitening(inputs: Array, targets: Array) -> Array:
    groups = [inputs[targets == target] for target in sorted(set(targets.tolist()) - {NO_CLASS})]
    within = np.concatenate([group - group.mean(0) for group in groups])
    covariance = within.T @ within / len(within)
    sphere = max(float(covariance.diagonal().mean()), 1e-3) * np.eye(len(covariance))
    root = np.linalg.cholesky((1 - _SHRINKAGE) * covariance + _SHRINKAGE * sphere)
    return np.tril(np.linalg.inv(root))  # the engine skips exact zeros
