"""How far a model's answers are from the float model's, and whether that is too far."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.runtime.native_file import Precision
from csi_edge.training.metrics import recall_and_luck

Logits = NDArray[np.float32]  # (windows, classes)

UNSCORED = -1  # in place of the label of a window that training has seen
FLOAT_LOGIT_DIFFERENCE = 1e-3
INT8_AGREEMENT = 0.98
INT8_ACCURACY_LOSS = 0.01
INT8_LOGIT_ERROR = 0.10
# How often a model that is exactly as good as the two rates above may fail by chance, for each.
FALSE_ALARM_RATE = 0.005


@dataclass(frozen=True)
class Parity:
    """Shares run from 0 to 1. Accuracies need scored windows, and the rest a float reference."""

    windows: int
    scored_windows: int = 0
    accuracy: float | None = None
    mean_recall: float | None = None
    lucky_recall: float | None = None  # which guessing may reach
    float_accuracy: float | None = None
    agreement: float | None = None
    logit_error: float | None = None
    max_logit_difference: float | None = None

    @property
    def accuracy_loss(self) -> float | None:
        if self.float_accuracy is None or self.accuracy is None:
            return None
        return self.float_accuracy - self.accuracy


@dataclass(frozen=True)
class Limits:
    """Each is named for the score that it bounds. None leaves that score free."""

    min_accuracy: float | None = None
    min_mean_recall: float | None = None
    min_agreement: float | None = None
    max_accuracy_loss: float | None = None
    max_logit_error: float | None = None
    max_logit_difference: float | None = None


def score(
    logits: Logits, labels: NDArray[np.int64], reference: Logits | None, trials: int | None = None
) -> Parity:
    """`trials` is how many of the scored windows are independent of each other."""
    answers, scored = logits.argmax(1), labels != UNSCORED
    parity = Parity(len(labels))
    if scored.any():
        recalls = recall_and_luck(labels[scored], answers[scored], trials)
        parity = Parity(
            len(labels), int(scored.sum()), (answers == labels)[scored].mean().item(), *recalls
        )
    if reference is None:
        return parity
    right = (reference.argmax(1) == labels)[scored]
    return replace(
        parity,
        float_accuracy=float(right.mean()) if scored.any() else None,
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


def default_limits(precision: Precision, scores: Parity) -> Limits:
    """The limits on agreement and accuracy allow for chance on few windows. The limit on the logit
    error is fixed, since it shows a broken model on any number."""
    if precision == "float32":
        return Limits(
            min_mean_recall=scores.lucky_recall, max_logit_difference=FLOAT_LOGIT_DIFFERENCE
        )
    windows, scored = scores.windows, scores.scored_windows
    return Limits(
        min_mean_recall=scores.lucky_recall,
        min_agreement=1 - _most_by_chance(windows, 1 - INT8_AGREEMENT) / windows,
        max_accuracy_loss=_most_by_chance(scored, INT8_ACCURACY_LOSS) / scored if scored else None,
        max_logit_error=INT8_LOGIT_ERROR,
    )


def with_typed(defaults: Limits, typed: Limits) -> Limits:
    """The default limits, overruled by those that the user gave. A least accuracy of theirs also
    replaces the test against guessing."""
    given = {name: value for name, value in vars(typed).items() if value is not None}
    return replace(
        defaults, **given | ({"min_mean_recall": None} if "min_accuracy" in given else {})
    )


def failures(scores: Parity, limits: Limits) -> list[str]:
    """One sentence for each limit that is broken, or that cannot be checked."""
    checks = (
        (
            "no better than guessing: mean recall",
            scores.mean_recall,
            limits.min_mean_recall,
            "under",
        ),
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
        if value is None and name.startswith("accuracy") and not scores.scored_windows:
            found.append(
                f"{name} is unknown, since training has seen all these windows; score new "
                "recordings with csi-bench --data"
            )
        elif value is None:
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
