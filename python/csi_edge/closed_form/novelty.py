"""Fitting the novelty check of `runtime.novelty` to training and validation windows."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.closed_form.kernel_ridge import Array, distances
from csi_edge.runtime.novelty import Floats, LocalScale, NoveltyCheck, unit_rows

KNOWN_WINDOWS, KNOWN_A_CLASS = 192, 12  # whichever is more
NOVEL_DEVIATIONS = 2.0  # above the mean novelty of right answers
NOISE_HEADROOM = 1.4  # times the noisiest training window's level: 3 dB
LEAST_NOISE_LIMIT = 0.02

# A robot's validation windows lie closer together than its live ones, which start less exactly. So
# however close they lie, a window with the usual margin may be about as far away as other classes.
LEAST_LIMIT = 0.02  # where directions are compared
_LEAST_REACH = 0.75  # with a local scale, as a share of the usual distance between classes
# Where classes lie close together, that is no more than an example's radius. A window at that
# distance then still passes with a third of the usual margin.
_LEAST_LOCAL_LIMIT = -1 / 3
# Two or three classes point away from each other, and so lie farther apart than a stranger does.
_LARGEST_DISTANCE_UNIT = 1.2

_NEIGHBOURS = 3  # an example's radius is its mean distance to so many of its class
# Added to each value's deviation before it is standardised: for the embedding, and for the motion.
_LEAST_DEVIATIONS = 0.3, 0.1
_MOTION_SHARE = 0.5
_LOG_DISTANCE_UNIT = 0.7  # so the usual margin makes up for twice the distance


class Observed(NamedTuple):
    """What a network gave for some windows."""

    logits: Floats
    embeddings: Floats
    noise_levels: Floats  # (windows, receivers)
    targets: NDArray[np.int64]


def fit_novelty(
    known: Observed,
    held_out: Observed | None,
    inherited: NoveltyCheck | None,
    measure_widths: tuple[int, int] | None = None,
) -> NoveltyCheck:
    """`measure_widths` are the network's, and give the check a local scale.

    Without `held_out` windows the limit is `inherited`, and so is the way to measure distances.
    """
    seen = [known, held_out] if held_out else [known]
    blank = blank_check(
        usual_margin(seen[-1].logits),
        noise_limits(np.concatenate([each.noise_levels for each in seen]).max(0)),
    )
    right = held_out.logits.argmax(1) == held_out.targets if held_out else np.empty(0, bool)
    inherits_directions = inherited is not None and inherited.local is None and right.sum() < 2
    if measure_widths and not inherits_directions:
        check, least_limit = _with_local_scale(blank, known, measure_widths)
    else:
        width = measure_widths[0] if measure_widths else known.embeddings.shape[1]
        check, least_limit = _with_directions(blank, known, width), LEAST_LIMIT
    if held_out and right.sum() > 1:
        novelty = check.novelty(held_out.logits[right], held_out.embeddings[right])
        return replace(check, limit=round(max(novelty_limit(novelty), least_limit), 4))
    if inherited:
        noise = tuple(map(max, check.noise_limits, inherited.noise_limits))
        return replace(
            check, limit=inherited.limit, margin_unit=inherited.margin_unit, noise_limits=noise
        )
    return check


def blank_check(margin_unit: float, noise_limits: tuple[float, ...]) -> NoveltyCheck:
    """One that has no examples yet."""
    return NoveltyCheck((0.0,), "", (0,), 1.0, margin_unit, None, noise_limits)


def _with_directions(check: NoveltyCheck, known: Observed, width: int) -> NoveltyCheck:
    order, embeddings = np.argsort(known.targets, kind="stable"), known.embeddings[:, :width]
    targets, centre = known.targets[order], embeddings.mean(0, dtype=np.float64).round(4)
    directions = unit_rows((embeddings[order] - centre).astype(np.float32))
    cosines = np.where(targets[:, None] != targets, directions @ directions.T, -1).max(1)
    between_classes = float(np.sqrt(max(2 - 2 * np.median(cosines), 0.01)))
    largest = np.abs(directions).max(1, keepdims=True, initial=1e-30)
    return replace(
        check,
        centre=tuple(centre.tolist()),
        examples=NoveltyCheck.encode(directions / largest * 127),
        counts=tuple(np.bincount(targets, minlength=known.logits.shape[1]).tolist()),
        distance_unit=round(min(between_classes, _LARGEST_DISTANCE_UNIT), 4),
    )


def _with_local_scale(
    check: NoveltyCheck, known: Observed, widths: tuple[int, int]
) -> tuple[NoveltyCheck, float]:
    """The check, and the least limit that it may have."""
    measures = known.embeddings[:, : sum(widths)].astype(float)
    centre = measures.mean(0)
    scales = 1 / (measures.std(0) + np.repeat(_LEAST_DEVIATIONS, widths))
    points = (measures - centre) * scales
    radii, log_reaches = [], []
    for part in np.hsplit(points, widths[:1]):
        between = between_classes(part, known.targets)
        radii.append(_radii(part, known.targets, alone=between))
        log_reaches.append(math.log(_LEAST_REACH * between / np.median(radii[-1])))
    examples = Examples(centre, scales, points, known.targets, np.array(radii), widths[0])
    familiarity_at = known.embeddings.shape[1] - 1
    check = with_examples(check, examples, known.logits.shape[1], _MOTION_SHARE, familiarity_at)
    log_reach = (1 - _MOTION_SHARE) * log_reaches[0] + _MOTION_SHARE * log_reaches[1]
    least_limit = max(log_reach / _LOG_DISTANCE_UNIT - 1, _LEAST_LOCAL_LIMIT)
    return replace(check, distance_unit=_LOG_DISTANCE_UNIT), least_limit


class Examples(NamedTuple):
    """The windows of a check with a local scale, before they are rounded to int8."""

    centre: Array
    scales: Array
    points: Array  # (measures - centre) * scales
    targets: Array
    radii: Array  # (2, points): in the embedding, and in the motion
    embedding_width: int


def with_examples(
    check: NoveltyCheck,
    examples: Examples,
    classes: int,
    motion_share: float,
    familiarity_at: int | None = None,
) -> NoveltyCheck:
    order = np.argsort(examples.targets, kind="stable")
    parts = np.hsplit(examples.points[order], [examples.embedding_width])
    widths = np.array([part.shape[1] for part in parts])
    steps = np.array([max(float(np.abs(part).max()), 1e-6) / 127 for part in parts])
    # Rounding alone moves an example by this much, so no radius may be smaller.
    rounding = np.sqrt(widths / 12)
    radii = np.maximum(examples.radii[:, order] / steps[:, None], rounding[:, None])
    local = LocalScale(
        _rounded(examples.scales / np.repeat(steps, widths)),
        examples.embedding_width,
        _rounded(radii.ravel()),
        motion_share,
        familiarity_at,
    )
    return replace(
        check,
        centre=_rounded(examples.centre),
        examples=NoveltyCheck.encode(np.hstack(parts) / np.repeat(steps, widths)),
        counts=tuple(np.bincount(examples.targets, minlength=classes).tolist()),
        local=local,
    )


def between_classes(points: Array, targets: Array, first: int | None = None) -> float:
    """How far a point usually lies from the nearest of another class. `first` asks it of only so
    many leading points."""
    others = targets[:first, None] != targets
    nearest = np.where(others, distances(points[:first], points), np.inf).min(1)
    return float(np.clip(np.median(nearest), 1e-3, 1e3))


def _radii(points: Array, targets: Array, alone: float) -> Array:
    """`alone` is the radius of a point that has no other in its class."""
    alike = (targets[:, None] == targets) & ~np.eye(len(targets), dtype=bool)
    nearest = np.sort(np.where(alike, distances(points, points), np.inf))[:, :_NEIGHBOURS]
    return np.asarray(np.ma.masked_invalid(nearest).mean(1).filled(alone))


def _rounded(values: Array) -> tuple[float, ...]:
    return tuple(float(f"{value:.5g}") for value in values)


def usual_margin(logits: Floats) -> float:
    return round(max(float(np.median(np.diff(np.sort(logits)[:, -2:]))), 0.01), 4)


def novelty_limit(of_right_answers: Floats, deviations: float = NOVEL_DEVIATIONS) -> float:
    # A small sample understates the spread of future windows, so it is widened.
    spread = float(of_right_answers.std(ddof=1)) * (1 + 1 / len(of_right_answers))
    return float(of_right_answers.mean()) + deviations * spread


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
