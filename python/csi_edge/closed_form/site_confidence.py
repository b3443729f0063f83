"""An adapted model's confidence and checks, from takes that are left out of the fit in turn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csi_edge.closed_form.calibration import fit_confidence, least_threshold
from csi_edge.closed_form.kernel_ridge import Array
from csi_edge.closed_form.novelty import (
    Examples,
    Observed,
    between_classes,
    blank_check,
    noise_limits,
    novelty_limit,
    usual_margin,
    with_examples,
)
from csi_edge.closed_form.old_site import OldSite, Windows
from csi_edge.runtime.confidence import Confidence
from csi_edge.runtime.novelty import NoveltyCheck

_ENOUGH_FOR_A_TEMPERATURE = 10  # left-out windows
_MOTION_SHARE = 0.25
_LOG_DISTANCE_UNIT = 0.3
# With one take a class, none can be left out. These stand in for the usual margin and the limit.
_FIRST_MARGIN, _FIRST_LIMIT = 5.0, 0.67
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

    blank = replace(blank_check(margin, limits), distance_unit=_LOG_DISTANCE_UNIT)
    radii = _radii(site, takes)
    whole, *others = (
        _with_takes(blank, site, each, classes, radii)
        for each in (takes, *(fold.rest for fold in folds))
    )
    of_right_answers = (
        check.novelty(seen.logits, seen.embeddings)[seen.logits.argmax(1) == seen.targets]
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


def _radii(site: OldSite, takes: Windows) -> Array:
    """The radius of every take, in the embedding and in the motion.

    A few takes cannot show how widely each class varies, so it is the distance between classes.
    """
    rows = takes if len(np.unique(takes.targets)) > 1 else takes.joined(site.anchors)
    count = len(takes.targets)
    return np.array(
        [between_classes(rows.points[:, part], rows.targets, count) for part in site.parts[:2]]
    )


def _with_takes(
    check: NoveltyCheck, site: OldSite, takes: Windows, classes: int, radii: Array
) -> NoveltyCheck:
    embedding, motion, _ = site.parts
    examples = Examples(
        site.origin[: motion.stop],
        site.scales[: motion.stop],
        takes.points[:, : motion.stop],
        takes.targets,
        np.repeat(radii[:, None], len(takes.targets), axis=1),
        embedding.stop,
    )
    return with_examples(check, examples, classes, _MOTION_SHARE)
