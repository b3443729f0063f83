"""Fitting a model's confidence and its novelty check to training and validation windows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.runtime.confidence import Confidence, Floats, NoveltyCheck, unit_rows

TEMPERATURES = np.geomspace(0.1, 10, 121)
REJECTED_SHARE = 0.02  # of the right answers
# Without this cap, a model that was always right in validation would answer `unknown` at the least
# drift.
HIGHEST_THRESHOLD = 0.8
HALF_TRUSTED_WINDOWS = 5

KNOWN_WINDOWS, KNOWN_A_CLASS = 192, 12  # whichever is more
NOVEL_DEVIATIONS = 2.0  # above the mean novelty of right answers
# A robot's validation windows lie closer together than its live ones, which start less exactly.
LEAST_LIMIT = 0.02
# Two or three classes point away from each other, and so lie farther apart than a stranger does.
LARGEST_DISTANCE_UNIT = 1.2
NOISE_HEADROOM = 1.4  # times the noisiest training window's level: 3 dB
LEAST_NOISE_LIMIT = 0.02


class Observed(NamedTuple):
    """What a network gave for some windows."""

    logits: Floats
    embeddings: Floats
    noise_levels: Floats  # (windows, receivers)
    targets: NDArray[np.int64]


def calibrate(
    known: Observed, held_out: Observed | None, inherited: Confidence, scaled: bool = True
) -> Confidence:
    """Fits the temperature, the threshold and the checks. Those that need `held_out` windows are
    taken from `inherited` if there are none. Unless `scaled`, the temperature and the threshold are
    always inherited."""
    confidence = inherited
    if held_out and scaled:
        confidence = fit_confidence(held_out.logits, held_out.targets)
    threshold = max(confidence.threshold, least_threshold(known.logits.shape[1]))
    novelty = fit_novelty(known, held_out, inherited.novelty)
    return Confidence(confidence.temperature, min(threshold, 1), novelty)


def least_threshold(classes: int) -> float:
    """The lowest threshold that rejects the even probabilities of a window that fails a check."""
    return round(1.01 / classes, 6)


def usual_margin(logits: Floats) -> float:
    return round(max(float(np.median(np.diff(np.sort(logits)[:, -2:]))), 0.01), 4)


def novelty_limit(of_right_answers: Floats, deviations: float = NOVEL_DEVIATIONS) -> float:
    # A small sample understates the spread of future windows, so it is widened.
    spread = float(of_right_answers.std(ddof=1)) * (1 + 1 / len(of_right_answers))
    return round(max(float(of_right_answers.mean()) + deviations * spread, LEAST_LIMIT), 4)


def noise_limits(noisiest: Floats) -> tuple[float, ...]:
    """Each receiver's noise limit, from its highest level in windows that are known to be sound."""
    limits = np.maximum(NOISE_HEADROOM * noisiest.astype(float), LEAST_NOISE_LIMIT)
    return tuple(limits.round(4).tolist())


def fair_sample(targets: NDArray[np.int64]) -> NDArray[np.intp]:
    """Which training windows the novelty check keeps: as many of each class, evenly spaced."""
    classes = [np.flatnonzero(targets == target) for target in np.unique(targets)]
    each = max(KNOWN_WINDOWS // len(classes), KNOWN_A_CLASS)
    picks = (np.linspace(0, len(rows), min(each, len(rows)), endpoint=False) for rows in classes)
    return np.concatenate([rows[at.astype(int)] for rows, at in zip(classes, picks, strict=True)])


def fit_novelty(
    known: Observed, held_out: Observed | None, inherited: NoveltyCheck | None
) -> NoveltyCheck:
    order = np.argsort(known.targets, kind="stable")
    targets, centre = known.targets[order], known.embeddings.mean(0, dtype=np.float64).round(4)
    directions = unit_rows((known.embeddings[order] - centre).astype(np.float32))
    cosines = np.where(targets[:, None] != targets, directions @ directions.T, -1).max(1)
    between_classes = float(np.sqrt(max(2 - 2 * np.median(cosines), 0.01)))
    seen = [known, held_out] if held_out else [known]
    check = NoveltyCheck(
        centre=tuple(centre.tolist()),
        examples=NoveltyCheck.pack(directions),
        counts=tuple(np.bincount(targets, minlength=known.logits.shape[1]).tolist()),
        distance_unit=round(min(between_classes, LARGEST_DISTANCE_UNIT), 4),
        margin_unit=usual_margin(seen[-1].logits),
        limit=None,
        noise_limits=noise_limits(np.concatenate([each.noise_levels for each in seen]).max(0)),
    )
    if held_out and (right := held_out.logits.argmax(1) == held_out.targets).sum() > 1:
        novelty = check.novelty(held_out.logits[right], held_out.embeddings[right])
        return replace(check, limit=novelty_limit(novelty))
    if inherited:
        noise = tuple(map(max, check.noise_limits, inherited.noise_limits))
        return replace(
            check, limit=inherited.limit, margin_unit=inherited.margin_unit, noise_limits=noise
        )
    return check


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
