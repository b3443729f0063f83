"""Fitting a model's temperature and threshold to validation windows."""

import numpy as np
from numpy.typing import NDArray

from csi_edge.closed_form.novelty import Observed, fit_novelty
from csi_edge.runtime.confidence import Confidence

TEMPERATURES = np.geomspace(0.1, 10, 121)
REJECTED_SHARE = 0.02  # of the right answers
# Without this cap, a model that was always right in validation would answer `unknown` at the least
# drift.
HIGHEST_THRESHOLD = 0.8
HALF_TRUSTED_WINDOWS = 5


def calibrate(
    known: Observed,
    held_out: Observed | None,
    inherited: Confidence,
    scaled: bool = True,
    measure_widths: tuple[int, int] | None = None,
) -> Confidence:
    """Fits the temperature, the threshold and the checks. Those that need `held_out` windows are
    taken from `inherited` if there are none. Unless `scaled`, the temperature and the threshold are
    always inherited."""
    confidence = inherited
    if held_out and scaled:
        confidence = fit_confidence(held_out.logits, held_out.targets)
    threshold = max(confidence.threshold, least_threshold(known.logits.shape[1]))
    novelty = fit_novelty(known, held_out, inherited.novelty, measure_widths)
    return Confidence(confidence.temperature, min(threshold, 1), novelty)


def least_threshold(classes: int) -> float:
    """The lowest threshold that rejects the even probabilities of a window that fails a check."""
    return round(1.01 / classes, 6)


def fit_confidence(logits: NDArray[np.float32], targets: NDArray[np.int64]) -> Confidence:
    """The temperature of least log loss, and a threshold that spares nearly all right answers."""
    windows, classes = logits.shape
    # A few right answers are no proof of certainty. By Laplace's rule of succession the next
    # one is wrong with this chance, and without it the temperature would go to zero.
    doubt = 1 / (windows + 2)
    shares = np.where(np.eye(classes, dtype=bool)[targets], 1 - doubt, doubt / (classes - 1))

    def log_loss(temperature: float) -> float:
        scaled = logits / temperature
        return float((shares * (np.logaddexp.reduce(scaled, 1, keepdims=True) - scaled)).sum())

    temperature = float(min(TEMPERATURES, key=log_loss))
    right = Confidence(temperature).probabilities(logits).max(1)[logits.argmax(1) == targets]
    lowest = np.quantile(right, REJECTED_SHARE, method="lower") if len(right) else 0
    # Fresh windows often fall below the least of a few, so a small sample stays nearer chance.
    trust, chance = len(right) / (len(right) + HALF_TRUSTED_WINDOWS), 1 / classes
    threshold = min(chance + trust * (float(lowest) - chance), HIGHEST_THRESHOLD)
    return Confidence(round(temperature, 3), round(threshold, 3))
