"""An adapted model's confidence and checks, from takes that are left out of the fit in turn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csi_edge.closed_form.calibration import (
    Observed,
    fit_confidence,
    least_threshold,
    noise_limits,
    novelty_limit,
    usual_margin,
)
from csi_edge.closed_form.kernel_ridge import Array, distances
from csi_edge.closed_form.old_site import OldSite, Windows
from csi_edge.runtime.confidence import Confidence, NoveltyCheck

_ENOUGH_FOR_A_TEMPERATURE = 10  # left-out windows
_SHARES = 0.8, 0.2  # of the embedding and of the motion, in the novelty's squared distance
_DISTANCE_UNIT = 0.4  # of the usual distance between classes; it weighs as the usual margin does
# With one take a class, none can be left out. These stand in for the usual margin and the limit.
_FIRST_MARGIN, _FIRST_LIMIT = 5.0, 3.1
# With this many takes, the limit lies halfway between `_FIRST_LIMIT` and the one that they give.
_HALF_TRUSTED_TAKES = 6
_DEVIATIONS = 1.5  # fewer than in training, since a fit without a take is worse than the final one


class Fold(NamedTuple):
    rest: Windows  # what the fit kept
    seen: Observed  # of the windows that it left out


def fit_site_confidence(
    site: OldSite,
    takes: Windows,
    classes: int,
    noise: Array,
    folds: Sequence[Fold],
    old: Confidence,
) -> tuple[Confidence, list[Confidence]]:
    """The confidence of the adapted model, and that of each fold's fit. `noise` has each receiver's
    highest level in the new takes."""
    temperature, margin, limit = old.temperature, _FIRST_MARGIN, _FIRST_LIMIT
    limits = noise_limits(noise)
    if old.novelty:
        limits = tuple(map(max, limits, old.novelty.noise_limits))
        if old.at_old_site:  # it has been adapted before
            margin, limit = old.novelty.margin_unit, old.novelty.limit or limit
    # A margin or a temperature that was fitted to only some classes would not suit the others.
    targets = np.concatenate([np.empty(0, int), *(fold.seen.targets for fold in folds)])
    if covers_all := set(targets.tolist()) == set(takes.targets.tolist()):
        margin = usual_margin(logits := np.concatenate([fold.seen.logits for fold in folds]))
        if len(targets) >= _ENOUGH_FOR_A_TEMPERATURE:
            temperature = fit_confidence(logits, targets).temperature

    scales = _scales(site, takes)
    whole, *others = (
        _check(site, each, classes, scales, margin, limits)
        for each in (takes, *(fold.rest for fold in folds))
    )
    of_right_answers = (
        check.novelty(seen.logits, seen.embeddings[:, : len(scales)])[
            seen.logits.argmax(1) == seen.targets
        ]
        for check, (_, seen) in zip(others, folds, strict=True)
    )
    novelty = np.concatenate([[], *of_right_answers])
    if covers_all and len(novelty) > 1:
        trust = (count := len(np.unique(takes.takes))) / (count + _HALF_TRUSTED_TAKES)
        own = novelty_limit(novelty, _DEVIATIONS)
        limit = round(_FIRST_LIMIT + trust * (own - _FIRST_LIMIT), 4)
    found, *of_folds = (
        Confidence(
            temperature,
            least_threshold(classes),
            replace(check, limit=limit),
            old.at_old_site or old,
        )
        for check in (whole, *others)
    )
    return found, of_folds


def _scales(site: OldSite, takes: Windows) -> Array:
    """For a point's embedding and motion, so that the nearest other class usually lies 1 away."""
    rows = takes if len(np.unique(takes.targets)) > 1 else takes.joined(site.anchors)
    scales = []
    for part, share in zip(site.parts, _SHARES, strict=False):
        lengths = distances(takes.points[:, part], rows.points[:, part])
        nearest = np.where(takes.targets[:, None] != rows.targets, lengths, np.inf).min(1)
        unit = np.clip(np.median(nearest), 1e-3, 1e3)
        scales.append(np.full(part.stop - part.start, share**0.5 / unit))
    return np.concatenate(scales)


def _check(
    site: OldSite,
    takes: Windows,
    classes: int,
    scales: Array,
    margin: float,
    limits: tuple[float, ...],
) -> NoveltyCheck:
    width = len(scales)
    examples = takes.points[np.argsort(takes.targets, kind="stable"), :width] * scales
    step = max(float(np.abs(examples).max()), 1e-6) / 127
    return NoveltyCheck(
        centre=_rounded(site.origin[:width]),
        examples=NoveltyCheck.encode(examples / step),
        counts=tuple(np.bincount(takes.targets, minlength=classes).tolist()),
        distance_unit=_DISTANCE_UNIT / step,
        margin_unit=margin,
        limit=None,
        noise_limits=limits,
        scales=_rounded(site.scales[:width] * scales / step),
    )


def _rounded(values: Array) -> tuple[float, ...]:
    return tuple(float(f"{value:.5g}") for value in values)
