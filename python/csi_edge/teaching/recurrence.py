"""What comes back in movement that has no rests: short seeds are sought, and then grown.

A seed grows in both directions for as long as most of its recurrences go on in the same way. It
stops where the robot may do one thing or another, which is where a motion ends. If it grows into
its own next recurrence, the cycle is endless.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from csi_edge import _engine
from csi_edge.cycles.frames import Flags, Frames
from csi_edge.cycles.repertoire import LONGEST_CYCLE_S
from csi_edge.cycles.template import Template
from csi_edge.teaching.material import Material, Stretch, spread

_SEED_FRAMES = 54
_SEEDS = 14
_SEED_THRESHOLD = 0.45
_SEARCHED_FRAMES = 40_000
_COMPARED = 10  # recurrences of a seed
_AGREEING = 0.75  # of those
_STOP_REACH, _STOP_LEVEL = 18, -1.0  # frames, and log energy below the usual one
_DROP = 7.0  # the loss of score at which two recurrences have parted


class Motif(NamedTuple):
    stretch: Stretch
    others: list[Stretch]  # where it recurs
    occurrences: int
    endless: bool

    @property
    def worth(self) -> float:
        """Pairs of motions recur too, and so do the parts that motions share. Both lose by this."""
        return float(self.occurrences**1.5 * self.stretch.length)


def motifs(material: Material, free: Flags) -> list[Motif]:
    """Those grown from seeds among the `free` frames, the best first."""
    busy = np.r_[0, np.cumsum(free & material.moving)]
    starts = np.flatnonzero(busy[_SEED_FRAMES:] - busy[:-_SEED_FRAMES] > 0.85 * _SEED_FRAMES)
    if not len(starts):
        return []
    searched = _searched(material, int(starts[0]))
    starts = starts[starts < searched[-1].stop]
    # The golden ratio keeps the seeds from falling on the same place of a cycle.
    seeds = starts[(np.arange(1, _SEEDS + 1) * 0.618034 % 1 * len(starts)).astype(int)]
    grown = (_grow(material, seed, _recurrences(material, seed, searched, free)) for seed in seeds)
    return sorted(filter(None, grown), key=lambda motif: -motif.worth)


def _searched(material: Material, first: int) -> list[Stretch]:
    """The work for a seed is bounded, so that teaching grows linearly."""
    stop = first + _SEARCHED_FRAMES
    runs = (Stretch(max(run.start, first), min(run.stop, stop)) for run in material.runs)
    return [run for run in runs if run.length > 0]


def _recurrences(material: Material, seed: int, runs: list[Stretch], free: Flags) -> list[Stretch]:
    template = Template.of(material[Stretch(seed, seed + _SEED_FRAMES)])
    found = [
        stretch
        for passage, stretch in material.passages([template], _SEED_THRESHOLD, runs)
        if passage.point == _SEED_FRAMES - 1
        and min(stretch.length, abs(stretch.start - seed)) > _SEED_FRAMES / 2
        and free[slice(*stretch)].all()
    ]
    likeness = np.array([template.fit(material[each]).likeness for each in found])
    least = 0.8 * np.quantile(likeness, 0.9) if found else 0
    return [each for each, alike in zip(found, likeness, strict=True) if alike >= least]


def _grow(material: Material, seed: int, recurrences: list[Stretch]) -> Motif | None:
    if len(recurrences) < 2:
        return None
    some = spread(recurrences, _COMPARED)
    starts = sorted([seed, *(each.start for each in recurrences)])
    gaps = [b - a for a, b in pairwise(starts) if material.run_of(a) == material.run_of(b)]
    period = int(np.quantile(gaps, 0.7)) if gaps else len(material.frames)
    most = min(round(LONGEST_CYCLE_S * material.rate_hz), period + 2 * _SEED_FRAMES)
    ahead, onward = _common_course(material, seed, [each.start for each in some], most)
    ends = [each.stop for each in some]
    behind, back = _common_course(material, seed + _SEED_FRAMES, ends, -most)
    if min(ahead, behind) < _SEED_FRAMES / 2:
        return None
    stretch = Stretch(int(seed + _SEED_FRAMES - behind), int(seed + ahead))
    if stretch.length >= period + _SEED_FRAMES / 2:
        near = min(starts, key=lambda start: abs(abs(start - seed) - np.median(gaps)))
        return Motif(Stretch(*sorted((int(seed), int(near)))), [], len(starts), True)
    others = [
        Stretch(each.stop - before, each.start + after)
        for each, before, after in zip(some, back, onward, strict=True)
    ]
    others = [_between_stops(material, each) for each in others if each.length > _SEED_FRAMES]
    stretch = _between_stops(material, stretch) if stretch.length > _SEED_FRAMES else stretch
    return Motif(stretch, others, len(starts), False)


def _between_stops(material: Material, stretch: Stretch) -> Stretch:
    """Motions begin alike for a moment, so growth overshoots. A robot mostly stops between two."""
    run, ends = material.runs[material.run_of(stretch.start)], []
    for end in stretch:
        near = Stretch(max(end - _STOP_REACH, run.start), min(end + _STOP_REACH, run.stop))
        levels = material[near].levels.mean(axis=1)
        levels += np.abs(np.arange(*near) - end) / _STOP_REACH / 4  # within a rest, stay put
        ends.append(near.start + int(levels.argmin()) if levels.min() < _STOP_LEVEL else end)
    return Stretch(*ends)


def _common_course(
    material: Material, origin: int, others: list[int], most: int
) -> tuple[int, list[int]]:
    """For how many frames from `origin` most of the others do the same, and what each takes for it.

    A negative `most` looks backwards.
    """
    own = _onward(material, origin, most)
    if len(own) < 2:
        return 0, []
    scoring = Template.of(own).scoring(_SEED_THRESHOLD)
    paths, reaches = [], []
    for other in others:
        frames = _onward(material, other, most)
        path = _engine.align(frames.vectors, frames.still, scoring, 4, _DROP)
        paths.append(path)
        # One that its recording's end cut short says nothing of where the motion ends.
        if len(path) and (len(path) < len(frames) - _SEED_FRAMES / 2 or len(frames) == abs(most)):
            reaches.append(int(path[-1]) + 1)
    reaches = reaches or [int(path[-1]) + 1 for path in paths if len(path)] or [0]
    reach = int(np.quantile(reaches, 1 - _AGREEING, method="nearest"))
    return reach, [int(np.searchsorted(path, reach)) for path in paths]


def _onward(material: Material, origin: int, most: int) -> Frames:
    run = material.runs[material.run_of(origin - (most < 0))]
    if most < 0:
        return material[Stretch(max(origin + most, run.start), origin)][::-1]
    return material[Stretch(origin, min(origin + most, run.stop))]
