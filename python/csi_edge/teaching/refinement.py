"""From rough templates to taught motions: averaging their cycles, and limits from held-out ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.cycles.frames import Floats
from csi_edge.cycles.judging import Performance
from csi_edge.cycles.repertoire import CycleLimits, chance_evidence
from csi_edge.cycles.template import Fit, Template, average, resampled
from csi_edge.teaching.material import Material, Sighting, spread

MOST_AVERAGED = 40  # cycles; more would not change a template
_THRESHOLD_SHARE = 0.45  # of the way from chance to the usual likeness
_CLEAR_OF_CHANCE = 0.1
_LONE_LIKENESS = 0.8  # assumed where there is no second cycle to hold out
_LEAST_ROOM = 0.5  # a signal so plain that chance leaves less room tells nothing apart
_LEAST_STALL_S = 0.45
_DURATION_MARGINS = (0.05, 0.125)  # the least and the most, beyond the taught cycles
_OFF_PATH = 0.72  # of the usual likeness, unless taught cycles come near that
_OFF_PATH_MARGIN = 0.3  # below the worst taught cycle, as a share of its shortfall and 0.1
_MOST_HELD_OUT = 8  # for a likeness
_STILL_ENERGY = 0.1  # of a point; the mean is 1
_MOSTLY_GOOD, _MOSTLY_GOOD_RIDING = 0.6, 0.9
_LEAST_FOR_OUTLIERS = 4  # cycles


class Prototype(NamedTuple):
    """A template, and how alike other things are to it."""

    template: Template
    likeness: float  # its own cycles, each held out
    chance: float  # the same cycles, to the template played backwards
    lead: float  # see `above_chance`; 0 for a single cycle
    cycles: int

    def threshold(self, rides: bool) -> float:
        """A riding radio is centimetres off its course for the first half minute, and then little
        of the likeness is left. Laps are long enough for that little to be no accident."""
        if rides and self.template.endless:
            return self.chance + _CLEAR_OF_CHANCE
        return self.chance + _THRESHOLD_SHARE * (self.likeness - self.chance)


def prototype_of(fits: Sequence[Fit]) -> Prototype:
    """Average these performances of one template."""
    some = spread(fits, MOST_AVERAGED)
    template = _trimmed(average(resampled(some), fits[0].template.endless))
    few = spread(some, _MOST_HELD_OUT)
    held, by_chance = list(held_out(few)), backwards(template, few)
    likeness = float(np.median([fit.likeness for fit in held] or [_LONE_LIKENESS]))
    chance = float(np.median([fit.likeness for fit in by_chance]))
    lead = above_chance(held, by_chance) if held else 0.0
    return Prototype(template, min(likeness, 1), min(chance, likeness, 1), lead, len(fits))


def _trimmed(template: Template) -> Template:
    """A flicker of noise beside one cycle would leave the average a still end, never reached."""
    alive = np.flatnonzero(template.energies.mean(axis=1) > _STILL_ENERGY)
    if template.endless or len(alive) < 2:
        return template
    kept = slice(alive[0], alive[-1] + 1)
    return Template(template.points[kept], template.levels[kept])


def backwards(template: Template, fits: Sequence[Fit]) -> list[Fit]:
    """Played backwards, a template has all the same statistics, and nothing repeats it."""
    mirrored = Template(template.points[::-1], template.levels[::-1])
    return [mirrored.fit(fit.frames, template.endless) for fit in fits]


def above_chance(fits: Sequence[Fit], by_chance: Sequence[Fit]) -> float:
    """How far their correlation is from chance, as a share of the way to 1."""
    own, chance = (np.median([fit.correlation for fit in each]) for each in (fits, by_chance))
    return float((own - chance) / max(1 - chance, _LEAST_ROOM))


def held_out(fits: Sequence[Fit]) -> Iterator[Fit]:
    """Each performance, laid along the average of the others."""
    samples, endless = resampled(fits), fits[0].template.endless
    for index, fit in enumerate(fits if len(fits) > 1 else []):
        others = average(samples[:index] + samples[index + 1 :], endless)
        yield others.fit(fit.frames, fit.joined)


def cycles_of(
    material: Material, prototypes: Sequence[Prototype], rivals: list[Template], threshold: float
) -> list[list[Sighting]]:
    """Each prototype's, when all the motions are followed together."""
    templates = [prototype.template for prototype in prototypes] + rivals
    found: list[list[Sighting]] = [[] for _ in templates]
    for sighting in material.follow(templates, threshold):
        fit = sighting.fit
        if fit.is_whole or (fit.template.endless and len(fit.path) > 2 * material.rate_hz):
            found[sighting.template].append(sighting)
    return found[: len(prototypes)]


def common_threshold(prototypes: Sequence[Prototype], rides: bool) -> float:
    """With a lower one of its own, a motion would take over the others' cycles."""
    return float(np.median([prototype.threshold(rides) for prototype in prototypes]))


def good_ones(cycles: list[Fit], material: Material, likeness: float) -> list[Fit]:
    """An hour of a real cell has a few faulty cycles, which must not widen the limits."""
    if len(cycles) < _LEAST_FOR_OUTLIERS:
        return cycles
    measured = [Performance(each, material.rate_hz, likeness) for each in cycles]
    stalls = np.array([each.stall[0] for each in measured])
    worst = np.array([each.local_likeness.min() for each in measured])
    _, evidence = _mismatch_and_evidence(measured)
    good = stalls <= max(_fence(stalls), _LEAST_STALL_S)
    good &= worst >= min(-_fence(-worst), _OFF_PATH)
    good &= evidence <= max(_fence(evidence), chance_evidence(len(cycles)))
    good[good] = _in_company(np.log([each.duration for each in measured])[good])
    # Faults are few. If many cycles stand apart, the motion simply varies.
    most = _MOSTLY_GOOD_RIDING if material.encoding.rides else _MOSTLY_GOOD
    return list(compress(cycles, good)) if good.mean() > most else cycles


def _mismatch_and_evidence(cycles: Sequence[Performance]) -> tuple[Floats, NDArray[np.float64]]:
    """The usual mismatch at each point, and each cycle's evidence for a detour, held out."""
    points = np.arange(len(cycles[0].fit.template))
    own = np.array(
        [[np.interp(points, e.fit.path, column) for column in e.mismatch.T] for e in cycles],
        np.float32,
    ).swapaxes(1, 2)
    others = (own.sum(axis=0) - own) / max(len(cycles) - 1, 1)
    evidence = [each.detour(usual).evidence for each, usual in zip(cycles, others, strict=True)]
    return np.ascontiguousarray(own.mean(axis=0)), np.array(evidence)


def _fence(values: NDArray[np.float64]) -> float:
    low, middle = np.quantile(values, [0.1, 0.6])
    return float(middle + 3 * (middle - low))


def _in_company(durations: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Log durations fall into groups, one for each speed. A small group at either end is faulty."""
    ordered = np.sort(durations)
    groups = np.split(ordered, np.flatnonzero(np.diff(ordered) > _DURATION_MARGINS[1] + 0.03) + 1)
    large = [
        group for group in groups if len(group) >= max(2, 0.12 * len(durations) + 0.6)
    ] or groups
    return np.asarray((large[0][0] <= durations) & (durations <= large[-1][-1]))


def fit_limits(
    prototypes: Sequence[Prototype], cycles: Sequence[Sequence[Fit]], rate_hz: float
) -> list[CycleLimits]:
    """Each prototype is the average of its `cycles`."""
    measured = [
        [_refitted(prototype, fit, rate_hz) for fit in fits]
        for prototype, fits in zip(prototypes, cycles, strict=True)
    ]
    durations = [np.log([e.duration for e in own if e.fit.is_whole] or [1.0]) for own in measured]
    # One motion's few cycles may all have missed a speed at which the cell also runs.
    deviations = np.concatenate([each - each.mean() for each in durations])
    pooled = float(np.sqrt(np.sum(deviations**2) / max(len(deviations) - len(durations), 1)))
    return [
        _limits(spread(own, MOST_AVERAGED), *_duration_limits(logs, pooled))
        for own, logs in zip(measured, durations, strict=True)
    ]


def _refitted(prototype: Prototype, fit: Fit, rate_hz: float) -> Performance:
    return Performance(prototype.template.fit(fit.frames, fit.joined), rate_hz, prototype.likeness)


def _duration_limits(own: NDArray[np.float64], pooled: float) -> tuple[float, float]:
    """From a motion's log durations, and the deviation of those of all motions."""
    margin = np.clip(2 * pooled + 0.25 / len(own), *_DURATION_MARGINS)
    reach = (2.5 + len(own) ** -0.5) * pooled
    shortest = min(own.min() - margin, own.mean() - reach)
    return float(np.exp(shortest)), float(np.exp(max(own.max() + margin, own.mean() + reach)))


def _limits(cycles: list[Performance], shortest: float, longest: float) -> CycleLimits:
    held = [replace(cycles[0], fit=fit) for fit in held_out([each.fit for each in cycles])]
    stall_s = max((each.stall[0] for each in held), default=0)
    worst = min((each.local_likeness.min() for each in held), default=_OFF_PATH)
    mismatch, evidence = _mismatch_and_evidence(cycles)
    margin = 1.2 + 4 / len(cycles)  # the worst of a few is far from the worst there is
    return CycleLimits(
        likeness=cycles[0].usual_likeness,
        shortest=shortest,
        longest=longest,
        stall_s=max(1.5 * stall_s, _LEAST_STALL_S * (1 + 0.5 / len(cycles))),
        least_likeness=float(min(worst - _OFF_PATH_MARGIN * (1.1 - worst), _OFF_PATH)),
        most_evidence=max(chance_evidence(len(cycles)), margin * float(evidence.max())),
        mismatch=mismatch,
    )
