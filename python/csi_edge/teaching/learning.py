"""From band amplitudes to a repertoire: anew, from labels, or on top of an earlier one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, product
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from csi_edge.cycles.repertoire import MOST_MOTIONS, Repertoire, TaughtMotion
from csi_edge.cycles.tracking import LEAST_MOVEMENT_S, CycleTracker, Outcome
from csi_edge.errors import InputError
from csi_edge.teaching.discovery import LEAST_CYCLES, Discovery, groups_of
from csi_edge.teaching.material import Material, Stretch
from csi_edge.teaching.refinement import (
    Prototype,
    common_threshold,
    cycles_of,
    fit_limits,
    good_ones,
    prototype_of,
)
from csi_edge.teaching.renewal import in_phase, pair_up

_FRAMES_AT_ONCE = 128


class Named(NamedTuple):
    label: str  # empty while it has none
    prototype: Prototype


def learn(
    material: Material,
    labelled: Mapping[str, Sequence[Stretch]],
    earlier: Repertoire | None = None,
) -> Repertoire | None:
    """None if nothing new repeats. New motions without a label come last, in order of appearance.

    The `earlier` motions stay if the material has their encoding. Otherwise they are sought again,
    and those that are not seen are kept, unfollowed, for a later lesson.
    """
    old = list(earlier.motions) if earlier else []
    if earlier and earlier.encoding is not material.encoding:
        old, earlier = [replace(motion, count=0) for motion in old], None
    discovery = Discovery(material)
    for outcome in outcomes_of(earlier, material) if earlier else []:
        if outcome.motion and not outcome.flaw:
            discovery.explain(Stretch(max(outcome.start, 0), outcome.stop))
    if labelled:
        named = [each for item in labelled.items() for each in _from_examples(material, *item)]
    else:
        named = _recognised(old, discovery)
    motions, threshold = _refined(material, named, earlier)
    if not motions:
        return None
    motions = _merged(old, motions)
    if len(motions) > MOST_MOTIONS:
        raise InputError(f"that makes {len(motions)} motions, and a model holds {MOST_MOTIONS}")
    return Repertoire(material.encoding, tuple(motions), threshold)


def outcomes_of(repertoire: Repertoire, material: Material) -> Iterator[Outcome]:
    """What following the material would report, in its frames."""
    for run in material.runs:
        tracker, frames, found = CycleTracker(repertoire), material[run], []
        for first in range(0, len(frames), _FRAMES_AT_ONCE):
            found += tracker.push(frames[first : first + _FRAMES_AT_ONCE])
        for each in found + tracker.finish():
            yield each._replace(start=run.start + max(each.start, 0), stop=run.start + each.stop)


def unused_names(taken: Sequence[str]) -> Iterator[str]:
    """A, B, ... Z, AA, AB."""
    names = ("".join(each) for size in count(1) for each in product(ascii_uppercase, repeat=size))
    return (name for name in names if name not in taken)


def _from_examples(material: Material, label: str, spans: Sequence[Stretch]) -> list[Named]:
    """A span is one cycle, unless it holds several or is cut from an endless movement."""
    inside = [
        [each for each in material.movements if span.start <= each.start < each.stop <= span.stop]
        for span in spans
    ]
    several = any(len(found) >= LEAST_CYCLES for found in inside)
    cut_off = not all(material.is_closed(each) for found in inside for each in found)
    if (several or cut_off) and (prototypes := Discovery(material, within=spans).run()):
        return [Named(label, prototype) for prototype in prototypes]
    moving = [span.start + np.flatnonzero(material.moving[slice(*span)]) for span in spans]
    least = LEAST_MOVEMENT_S * material.rate_hz
    examples = [Stretch(int(each[0]), int(each[-1]) + 1) for each in moving if len(each) > least]
    # Of many examples, one that is like no other is a faulty one.
    groups = groups_of(material, examples, least=1 if len(examples) < LEAST_CYCLES else 2)
    return [Named(label, prototype) for prototype, _ in groups]


def _recognised(old: list[TaughtMotion], discovery: Discovery) -> list[Named]:
    """What repeats, and even single cycles of the old motions that are still sought."""
    prototypes = discovery.run()
    repeating, pairs = len(prototypes), {}
    if not all(motion.count for motion in old):
        prototypes += discovery.leftovers()
        pairs = pair_up(old, [each.template for each in prototypes])
    named = []
    for index, prototype in enumerate(prototypes):
        if index in pairs:
            motion = pairs[index]
            template = in_phase(motion.template, prototype.template)
            named.append(Named(motion.label, prototype._replace(template=template)))
        elif index < repeating:
            named.append(Named("", prototype))
    return named


def _refined(
    material: Material, named: list[Named], earlier: Repertoire | None
) -> tuple[list[TaughtMotion], float]:
    """Each template anew, from all the cycles that it wins against the others."""
    if not named:
        return [], 0.0
    rivals = [motion.template for motion in earlier.followed] if earlier else []
    prototypes = [each.prototype for each in named]
    threshold = (
        earlier.threshold if earlier else common_threshold(prototypes, material.encoding.rides)
    )
    seen = []
    sighted = cycles_of(material, prototypes, rivals, threshold)
    for (label, prototype), found in zip(named, sighted, strict=True):
        good = good_ones([each.fit for each in found], material, prototype.likeness)
        # What seemed to repeat must also be followed that often.
        if len(good) >= (1 if label or prototype.template.endless else LEAST_CYCLES):
            seen.append((-1 if label else found[0].stretch.start, label, good))
    if not seen:
        return [], 0.0
    _, labels, cycles = zip(*sorted(seen, key=lambda each: each[0]), strict=True)
    prototypes = list(map(prototype_of, cycles))
    limits = fit_limits(prototypes, cycles, material.rate_hz)
    motions = [
        TaughtMotion(label, prototype.template, limit, max(sum(fit.is_whole for fit in fits), 1))
        for label, prototype, limit, fits in zip(labels, prototypes, limits, cycles, strict=True)
    ]
    return motions, threshold if earlier else common_threshold(prototypes, material.encoding.rides)


def _merged(old: list[TaughtMotion], new: list[TaughtMotion]) -> list[TaughtMotion]:
    """A motion that is found again takes its old place, and keeps the speeds that it was taught."""
    motions = list(old)
    for motion in new:
        places = [
            n for n, each in enumerate(motions) if not each.count and each.label == motion.label
        ]
        if not places:
            motions.append(motion)
            continue
        before, limits = motions[places[0]], motion.limits
        scale = len(before.template) / len(motion.template)
        limits = replace(
            limits,
            shortest=min(limits.shortest, before.limits.shortest * scale),
            longest=max(limits.longest, before.limits.longest * scale),
            stall_s=max(limits.stall_s, before.limits.stall_s),
        )
        motions[places[0]] = replace(motion, limits=limits)
    return motions
