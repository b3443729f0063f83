"""How far a model's answers are from the float model's, and whether that is too far."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.runtime.native_file import Precision

Logits = NDArray[np.float32]  # (windows, classes)

FLOAT_LOGIT_DIFFERENCE = 1e-3
INT8_AGREEMENT = 0.98
INT8_ACCURACY_LOSS = 0.01
INT8_LOGIT_ERROR = 0.10
# How often a model that is exactly as good as the two rates above may fail by chance, for each.
FALSE_ALARM_RATE = 0.005


@dataclass(frozen=True)
class Scores:
    """Shares run from 0 to 1. Without a float reference, only the accuracy is known."""

    windows: int
    accuracy: float
    float_accuracy: float | None = None
    agreement: float | None = None
    logit_error: float | None = None
    max_logit_difference: float | None = None

    @property
    def accuracy_loss(self) -> float | None:
        return None if self.float_accuracy is None else self.float_accuracy - self.accuracy


@dataclass(frozen=True)
class Limits:
    """Each is named for the score that it bounds. None leaves that score free."""

    min_accuracy: float | None = None
    min_agreement: float | None = None
    max_accuracy_loss: float | None = None
    max_logit_error: float | None = None
    max_logit_difference: float | None = None


def score(logits: Logits, labels: NDArray[np.integer[Any]], reference: Logits | None) -> Scores:
    answers = logits.argmax(1)
    accuracy = float((answers == labels).mean())
    if reference is None:
        return Scores(len(labels), accuracy)
    return Scores(
        len(labels),
        accuracy,
        float_accuracy=float((reference.argmax(1) == labels).mean()),
        agreement=float((reference.argmax(1) == answers).mean()),
        logit_error=logit_error(logits, reference),
        max_logit_difference=float(np.abs(logits - reference).max()),
    )


def relative_error(found: NDArray[Any], expected: NDArray[Any]) -> float:
    """RMS of the difference over RMS of what was expected."""
    return float(np.linalg.norm(found - expected) / max(float(np.linalg.norm(expected)), 1e-12))


def logit_error(logits: Logits, reference: Logits) -> float:
    """The relative error after taking out each window's mean, which no probability depends on."""
    return relative_error(*(x - x.mean(1, keepdims=True) for x in (logits, reference)))


def default_limits(precision: Precision, windows: int) -> Limits:
    """Counts get room for chance. The logit error needs none: it shows a broken model at once."""
    if precision == "float32":
        return Limits(max_logit_difference=FLOAT_LOGIT_DIFFERENCE)
    return Limits(
        min_agreement=1 - _most_by_chance(windows, 1 - INT8_AGREEMENT) / windows,
        max_accuracy_loss=_most_by_chance(windows, INT8_ACCURACY_LOSS) / windows,
        max_logit_error=INT8_LOGIT_ERROR,
    )


def failures(scores: Scores, limits: Limits) -> list[str]:
    """One sentence for each limit that is broken, or that cannot be checked."""
    checks = (
        ("accuracy", scores.accuracy, limits.min_accuracy, "under"),
        ("agreement with float", scores.agreement, limits.min_agreement, "under"),
        ("accuracy loss", scores.accuracy_loss, limits.max_accuracy_loss, "over"),
        ("logit error", scores.logit_error, limits.max_logit_error, "over"),
        ("logit difference", scores.max_logit_difference, limits.max_logit_difference, "over"),
    )
    found = []
    for name, value, limit, side in checks:
        if limit is None:
            continue
        if value is None:
            found.append(f"{name} is unknown without the float twin")
        elif not (value - limit if side == "over" else limit - value) <= 1e-9:
            found.append(f"{name} is {value:.4g}, {side} the limit of {limit:.4g}")
    return found


def _most_by_chance(trials: int, rate: float) -> int:
    """The binomial distribution's quantile at 1 - FALSE_ALARM_RATE."""
    log_chance, total = trials * math.log1p(-rate), 0.0
    for count in range(trials):
        total += math.exp(log_chance)
        if total >= 1 - FALSE_ALARM_RATE:
            return count
        log_chance += math.log((trials - count) / (count + 1) * rate / (1 - rate))
    return trials
