"""Fitting a model's confidence to its validation windows."""

import numpy as np
from numpy.typing import NDArray

from csi_edge.runtime.confidence import Confidence

TEMPERATURES = np.geomspace(0.1, 10, 121)
REJECTED_SHARE = 0.02  # of the right answers
HIGHEST_THRESHOLD = 0.8  # or a model that was always right would refuse at the least drift
HALF_TRUSTED_WINDOWS = 5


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
