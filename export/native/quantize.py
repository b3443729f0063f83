"""Choosing the int8 form of activations and weights."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge._engine import GROUP, TOP_ACTIVATION, WEIGHT_SUM_BOUND

Floats = NDArray[np.float32]

_LARGEST_WEIGHT = 127
_NARROWEST_RANGE = 1e-3
_BLOCK = 512  # inputs among which errors are carried; the time grows with its square
_DAMPING = 0.02  # of the mean input variance


class ActivationGrid(NamedTuple):
    """value = scale * (stored - zero_point), with stored from 0 to TOP_ACTIVATION."""

    scale: float
    zero_point: int


def fit_activations(values: Floats) -> ActivationGrid:
    """The range that loses least, in squared error, to rounding and clipping together."""
    ordered = np.sort(values, axis=None).astype(np.float64)
    lows, low_errors = _clipping(-ordered[::-1])
    highs, high_errors = _clipping(ordered)
    spans = np.maximum(lows[:, None] + highs, _NARROWEST_RANGE)
    errors = (spans / TOP_ACTIVATION) ** 2 / 12 + low_errors[:, None] + high_errors
    low, high = np.unravel_index(errors.argmin(), errors.shape)
    scale = float(np.float32(spans[low, high] / TOP_ACTIVATION))
    return ActivationGrid(scale, min(round(float(lows[low]) / scale), TOP_ACTIVATION))


def _clipping(ordered: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Candidate upper limits, and the mean squared error of clipping at each."""
    limits = max(ordered[-1], 0) * np.geomspace(0.05, 1, 40)
    above = (ordered[ordered.searchsorted(limit) :] - limit for limit in limits)
    return limits, np.array([excess @ excess for excess in above]) / len(ordered)


def quantize_weights(
    weights: Floats, inputs: Floats, smallest_scale: Floats
) -> tuple[NDArray[np.int8], Floats]:
    """Per-channel int8 for `weights` (outputs, strips, length), given `inputs` (n, strips, length).

    The scales are the finest at which the engine's bound on sums of weights holds. Each rounding
    error is handed to the weights that follow, as far as their inputs are correlated (GPTQ).
    """
    needed = np.maximum(
        np.abs(weights).max((1, 2)) / _LARGEST_WEIGHT, largest_sums(weights) / WEIGHT_SUM_BOUND
    )
    scales = np.maximum(needed * np.float32(1.01), smallest_scale)
    samples = inputs.reshape(len(inputs), -1)
    blocks = [slice(at, at + _BLOCK) for at in range(0, samples.shape[1], _BLOCK)]
    carries = [(block, _error_carry(samples[:, block])) for block in blocks]
    steps = np.empty_like(weights)
    pending = np.arange(len(weights))
    while len(pending):
        exact = weights[pending] / scales[pending, None, None]
        flat = exact.reshape(len(pending), -1)
        rounded = np.hstack([_round(flat[:, block], carry) for block, carry in carries])
        steps[pending] = rounded.reshape(exact.shape)
        pending = np.flatnonzero(largest_sums(steps) > WEIGHT_SUM_BOUND)
        scales[pending] *= 1.02
    return steps.astype(np.int8), scales


def largest_sums(weights: Floats) -> Floats:
    """Per output, the largest sum of like-signed weights that the engine adds in 16 bits."""
    padded = np.pad(weights, ((0, 0), (0, 0), (0, -weights.shape[2] % GROUP)))
    pairs = padded.reshape(len(weights), -1, GROUP // 4, 2, 2)
    positive, negative = (np.maximum(sign * pairs, 0).sum((2, 4)).max((1, 2)) for sign in (1, -1))
    largest: Floats = np.maximum(positive, negative)
    return largest


def _error_carry(inputs: Floats) -> Floats:
    """Row k: how much of weight k's rounding error each later weight takes on."""
    covariance = (inputs.T @ inputs).astype(np.float64) / len(inputs)  # about zero, not the mean
    # With few samples for its size, the covariance is trusted less.
    damping = (_DAMPING + len(covariance) / len(inputs)) * covariance.diagonal().mean() + 1e-12
    factor = np.linalg.cholesky(np.linalg.inv(covariance + damping * np.eye(len(covariance)))).T
    carry: Floats = (factor / factor.diagonal()[:, None]).astype(np.float32)
    return carry


def _round(exact: Floats, carry: Floats) -> Floats:
    columns = exact.T.copy()
    errors, taken = np.empty_like(columns), carry.T.copy()
    for k, column in enumerate(columns):
        wanted = column - taken[k, :k] @ errors[:k]
        columns[k] = np.rint(wanted).clip(-_LARGEST_WEIGHT, _LARGEST_WEIGHT)
        errors[k] = wanted - columns[k]
    return columns.T
