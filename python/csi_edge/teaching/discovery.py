"""Finding the motions that repeat: an endless cycle, those between rests, and those without."""

from collections.abc import Iterator, Sequence

import numpy as np

from csi_edge.cycles.judging import Performance
from csi_edge.cycles.repertoire import LONGEST_CYCLE_S, MOST_MOTIONS
from csi_edge.cycles.template import Fit, Template
from csi_edge.cycles.tracking import LEAST_MOVEMENT_S
from csi_edge.teaching.endless import find_endless
from csi_edge.teaching.material import Material, Stretch, spread
from csi_edge.teaching.recurrence import motifs
from csi_edge.teaching.refinement import Finding, chance_likeness, finding_of

Group = tuple[Finding, list[Stretch]]  # and its cycles

LEAST_CYCLES = 3
_MOST_COMPARED = 200  # movements in one round
_MOST_MISSES = 40  # movements in a row that are like no other
_SPEED_RANGE = 1.9  # the most by which two cycles of a motion differ in duration
_ABOVE_CHANCE = 0.45  # of the way from chance to 1: less alike is no repeat
_SAME_PATH = 0.4  # of two cycles' likeness must hold throughout
_SAME_PATH_FRAMES = 25
_ON_PATH = 0.5  # of a known motion's likeness must hold throughout a cycle of it
_ACCOUNTED = 0.85  # of a movement: with this share explained it is nothing new
_RARE = 0.25  # as often as a motion that it resembles: rarer than this, it is that one's fault


class Discovery:
    """Collects findings until no unexplained movement repeats."""

    def __init__(self, material: Material, within: Sequence[Stretch] | None = None) -> None:
        self.findings: list[Finding] = []
        self._material = material
        self._explained = np.full(len(material.frames), within is not None)
        for stretch in within or ():
            self._explained[slice(*stretch)] = False
        # For each frame, the count of the commonest motion that goes the same way there.
        self._resembled = np.zeros(len(material.frames), np.int32)

    def run(self) -> list[Finding]:
        while (endless := find_endless(self._material, self.unexplained())) and self._add(*endless):
            pass
        while sum(self._add(*group) for group in self._groups()):
            pass
        while any(self._add(*group) for group in self._grown()):
            pass
        return list(self.findings)

    def unexplained(self) -> list[Stretch]:
        return [each for each in self._material.movements if not self._is_explained([each])]

    def explain(self, stretch: Stretch) -> None:
        self._explained[slice(*stretch)] = True

    def leftovers(self) -> list[Finding]:
        """The movements between rests that came too seldom to be findings."""
        return [finding for finding, _ in self._groups(least=1)]

    def _groups(self, least: int = LEAST_CYCLES) -> list[Group]:
        closed = [each for each in self.unexplained() if self._material.is_closed(each)]
        return groups_of(self._material, closed, least)

    def _grown(self) -> Iterator[Group]:
        material = self._material
        for motif in motifs(material, ~self._explained):
            long_enough = motif.stretch.length > 2 * LEAST_MOVEMENT_S * material.rate_hz
            if long_enough and (group := gather(material, motif.stretch, motif.others)):
                yield group[0]._replace(cycles=motif.occurrences), group[1]

    def _add(self, finding: Finding, members: list[Stretch]) -> bool:
        """Unless it is made of known motions, or is a fault of one that happened a few times."""
        if len(self.findings) == MOST_MOTIONS or not members or self._is_explained(members):
            return False
        resembled = np.concatenate([self._resembled[slice(*each)] for each in members])
        if finding.cycles < _RARE * np.quantile(resembled, 0.6):
            return False
        cycles, covered = 0, []
        for _, stretch, fit in self._material.follow([finding.template], finding.threshold):
            covered.append(stretch)
            cycles += fit.is_whole
            performance = Performance(fit, self._material.rate_hz, finding.likeness)
            on_path = fit.is_whole and performance.local_likeness.min() > _ON_PATH
            if on_path or finding.template.endless:
                self.explain(stretch)
        for stretch in covered:
            part = self._resembled[slice(*stretch)]
            np.maximum(part, cycles, out=part)
        for stretch in members:
            self.explain(stretch)
        self.findings.append(finding)
        return True

    def _is_explained(self, stretches: Sequence[Stretch]) -> bool:
        parts = [self._explained[slice(*e)][self._material.moving[slice(*e)]] for e in stretches]
        return bool(np.concatenate(parts).mean() >= _ACCOUNTED)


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
        chance = chance_likeness(template, spread(fits, 8))
        same = {e: fit for e, fit in zip(pool, fits, strict=True) if _repeats(fit, chance)}
        if len(same) < min(least, 2):
            return None
        finding = finding_of(list(same.values()))
        template = finding.template
    return (finding, list(same)) if len(same) >= least else None


def _repeats(fit: Fit, chance: float) -> bool:
    if fit.reach < 0.9 or fit.likeness < chance + _ABOVE_CHANCE * (1 - chance):
        return False
    return bool(fit.local_likeness(_SAME_PATH_FRAMES, fit.likeness)[:, -1].min() > _SAME_PATH)
