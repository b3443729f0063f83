"""Finding the motions that repeat: an endless cycle, those between rests, and those without."""

from collections.abc import Sequence

import numpy as np

from csi_edge.cycles.judging import Performance
from csi_edge.cycles.repertoire import LONGEST_CYCLE_S, MOST_MOTIONS
from csi_edge.cycles.template import Fit, Template
from csi_edge.cycles.tracking import LEAST_MOVEMENT_S
from csi_edge.teaching.endless import find_endless
from csi_edge.teaching.material import Material, Stretch, spread
from csi_edge.teaching.recurrence import motifs
from csi_edge.teaching.refinement import Prototype, above_chance, backwards, prototype_of

Group = tuple[Prototype, list[Stretch]]  # and its cycles

LEAST_CYCLES = 3
_MOST_COMPARED = 200  # movements in one round
_MOST_MISSES = 40  # movements in a row that are like no other
_SPEED_RANGE = 1.9  # the most by which two cycles of a motion differ in duration
_PAIR_ABOVE_CHANCE, _GROUP_ABOVE_CHANCE = 0.25, 0.3  # less alike than this is no repeat
_TIMES_CHANCE = 2.2  # a likeness this high is clear; so is one that falls short of 1 by only
_EXACT = 0.3  # this share of what chance does
_PEERS = 0.8  # of the likeness of the second best repeat
_CLOSE = 0.8
_SAME_PATH = 0.4  # of two cycles' likeness must hold throughout
_SAME_PATH_FRAMES = 25
_ON_PATH = 0.5  # of a known motion's likeness must hold throughout a cycle of it
_NEAR_BEST = 0.6  # of the best motif's worth: a lesser one waits for the next round
_ACCOUNTED = 0.85  # of a movement: with this share explained it is nothing new
_RARE = 0.25  # as often as a motion that it resembles: rarer than this, it is that one's fault


class Discovery:
    """Collects prototypes until no unexplained movement repeats."""

    def __init__(self, material: Material, within: Sequence[Stretch] | None = None) -> None:
        self.prototypes: list[Prototype] = []
        self._material = material
        self._explained = np.full(len(material.frames), within is not None)
        for stretch in within or ():
            self._explained[slice(*stretch)] = False
        # For each frame, the count of the commonest motion of which it may be a fault.
        self._resembled = np.zeros(len(material.frames), np.int32)

    def run(self) -> list[Prototype]:
        while (endless := find_endless(self._material, self.unexplained())) and self._add(*endless):
            pass
        while sum(self._add(*group) for group in self._groups()):
            pass
        while self._add_motifs():
            pass
        return list(self.prototypes)

    def unexplained(self) -> list[Stretch]:
        return [each for each in self._material.movements if not self._is_explained([each])]

    def explain(self, stretch: Stretch) -> None:
        self._explained[slice(*stretch)] = True

    def leftovers(self) -> list[Prototype]:
        """The movements between rests that came too seldom to be prototypes."""
        return [prototype for prototype, _ in self._groups(least=1)]

    def _groups(self, least: int = LEAST_CYCLES) -> list[Group]:
        closed = [each for each in self.unexplained() if self._material.is_closed(each)]
        return groups_of(self._material, closed, least)

    def _add_motifs(self) -> bool:
        material, least_worth = self._material, 0.0
        for motif in motifs(material, ~self._explained):
            too_short = motif.stretch.length <= 2 * LEAST_MOVEMENT_S * material.rate_hz
            if too_short or motif.worth < least_worth or self._is_explained([motif.stretch]):
                continue
            group = gather(material, motif.stretch, motif.others)
            if group and self._add(group[0]._replace(cycles=motif.occurrences), group[1]):
                least_worth = least_worth or _NEAR_BEST * motif.worth
        return least_worth > 0

    def _add(self, prototype: Prototype, members: list[Stretch]) -> bool:
        """Unless it is made of known motions, or is a fault of one that happened a few times."""
        if len(self.prototypes) == MOST_MOTIONS or not members or self._is_explained(members):
            return False
        # Where it was followed all along, and where only in part or with a detour.
        on_path: list[Stretch] = []
        covered: list[Stretch] = []
        threshold = prototype.threshold(self._material.encoding.rides)
        for _, stretch, fit in self._material.follow([prototype.template], threshold):
            performance = Performance(fit, self._material.rate_hz, prototype.likeness)
            along = fit.is_whole and performance.local_likeness.min() > _ON_PATH
            (on_path if along or prototype.template.endless else covered).append(stretch)
        # The members are only a sample, where the recording is long.
        cycles = max(prototype.cycles, sum(not self._is_explained([each]) for each in on_path))
        resembled = np.concatenate([self._resembled[slice(*each)] for each in members])
        if cycles < _RARE * np.quantile(resembled, 0.6):
            return False
        for stretch in covered:
            part = self._resembled[slice(*stretch)]
            np.maximum(part, cycles, out=part)
        for stretch in on_path + members:
            self.explain(stretch)
        self.prototypes.append(prototype)
        return True

    def _is_explained(self, stretches: Sequence[Stretch]) -> bool:
        parts = [self._explained[slice(*e)][self._material.moving[slice(*e)]] for e in stretches]
        return bool(sum(map(np.count_nonzero, parts)) >= _ACCOUNTED * sum(map(len, parts)))


def groups_of(material: Material, movements: Sequence[Stretch], least: int) -> list[Group]:
    """Movements that are alike, the commonest first."""
    groups: list[Group] = []
    longest, misses = LONGEST_CYCLE_S * material.rate_hz, 0
    pool = spread([each for each in movements if each.length <= longest], _MOST_COMPARED)
    while len(pool) >= least and misses < _MOST_MISSES and len(groups) < MOST_MOTIONS:
        if group := gather(material, pool[0], pool[1:], least):
            groups.append(group)
        pool = [each for each in pool[1:] if not group or each not in group[1]]
        misses = 0 if group else misses + 1
    return sorted(groups, key=lambda group: -group[0].cycles)


def gather(
    material: Material, first: Stretch, others: Sequence[Stretch], least: int = LEAST_CYCLES
) -> Group | None:
    """The cycles that repeat `first`, if there are enough: by it alone, then by their average."""
    pool = [first]
    pool += [e for e in others if 1 / _SPEED_RANGE < e.length / first.length < _SPEED_RANGE]
    template = Template.of(material[first])
    for _ in range(2):
        fits = [template.fit(material[each]) for each in pool]
        chance = backwards(template, spread(fits, 8))
        same = {e: fit for e, fit in zip(pool, fits, strict=True) if _repeats(fit, chance)}
        # Another motion may be fairly alike throughout, but never as alike as the true repeats.
        best = sorted(fit.likeness for each, fit in same.items() if each != first)[-2:]
        same = {e: fit for e, fit in same.items() if fit.likeness >= _PEERS * min(best, default=0)}
        if len(same) < min(least, 2):
            return None
        prototype = prototype_of(list(same.values()))
        template = prototype.template
    repeats = len(same) == 1 or _is_no_accident(prototype, material.encoding.rides)
    return (prototype, list(same)) if len(same) >= least and repeats else None


def _is_no_accident(prototype: Prototype, rides: bool) -> bool:
    """A person who sits down in the same chair, or walks the same line, repeats loosely.

    So does a robot that carries the radio. Seen by fixed radios, a robot repeats closely.
    """
    likeness, chance = prototype.likeness, prototype.chance
    clear = likeness >= _TIMES_CHANCE * chance or 1 - likeness <= _EXACT * (1 - chance)
    return clear and prototype.lead >= _GROUP_ABOVE_CHANCE and (rides or likeness >= _CLOSE)


def _repeats(fit: Fit, by_chance: list[Fit]) -> bool:
    if fit.reach < 0.9 or above_chance([fit], by_chance) < _PAIR_ABOVE_CHANCE:
        return False
    return bool(fit.local_likeness(_SAME_PATH_FRAMES, fit.likeness).min() > _SAME_PATH)
