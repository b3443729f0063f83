"""Finding the programs that repeat: those that go round, and motions that come in any order."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from csi_edge.cycles.frames import Flags, spans_of
from csi_edge.cycles.program import MOST_MOTIONS
from csi_edge.teaching.candidates import LEAST_CYCLES, Candidate, loop_of, motion_of
from csi_edge.teaching.recorded import Recorded, Stretch
from csi_edge.teaching.repeats import SEED_FRAMES, Repeat, repeats
from csi_edge.teaching.steady import steady_loop

SEARCHED_FRAMES = 40_000  # in one round, so that teaching grows linearly
_SEEDS = 10  # in one round
_RARE = 0.25  # as often as a motion that it resembles: rarer than this, it is that one's fault


class Discovery:
    """Collects programs until no unexplained movement repeats."""

    def __init__(self, recorded: Recorded, free: Flags, least: int = LEAST_CYCLES) -> None:
        """It looks among the `free` frames, for what comes `least` times or more."""
        self._least = least
        self._recorded, self._free = recorded, free.copy()
        self._found: list[Candidate] = []
        # For each frame, the count of the commonest motion of which it may be a fault.
        self._resembled = np.zeros(len(recorded), np.int32)

    def run(self) -> list[Candidate]:
        tried = np.zeros(len(self._recorded), np.bool_)
        while searched := self._searched(self._free & ~tried):
            before = len(self._found)
            for candidate in self._candidates(searched, self._free & ~tried):
                if len(self._found) < MOST_MOTIONS:
                    self._add(candidate)
            if len(self._found) == before:
                for stretch in searched:
                    tried[slice(*stretch)] = True
        return self._found

    def _searched(self, free: Flags) -> list[Stretch]:
        """The first of the free stretches in which something moves."""
        found, room = [], SEARCHED_FRAMES
        for run in self._recorded.runs:
            for start, stop in spans_of(free[slice(*run)]):
                stretch = Stretch(run.start + start, run.start + min(stop, start + room))
                if self._recorded.moving[slice(*stretch)].sum() >= SEED_FRAMES // 2:
                    found.append(stretch)
                    room -= stretch.length
        return found

    def _is_free(self, stretches: Sequence[Stretch]) -> bool:
        moving = [self._free[slice(*e)][self._recorded.moving[slice(*e)]] for e in stretches]
        return bool(np.median([each.mean() for each in moving if len(each)] or [0]) > 1 / 2)

    def _candidates(self, searched: list[Stretch], free: Flags) -> Iterator[Candidate]:
        """One at a time, since each that is added explains some of the other repeats."""
        recorded = self._recorded
        grown = ranked(recorded, list(repeats(recorded, searched, free, _SEEDS)))
        steady = steady_loop(recorded, searched)
        commonest = max((len(e.marks) for e in grown if e.likeness.trust > 1 - _RARE), default=0)
        if steady and commonest < 2 * len(steady.passages):
            yield steady
        for repeat in grown:
            if len(repeat.marks) >= self._least and self._is_free(repeat.found):
                found = loop_of(recorded, repeat, searched) or motion_of(recorded, repeat, searched)
                if found and round(found.cycles) >= self._least:
                    yield found

    def _add(self, candidate: Candidate) -> None:
        recorded = self._recorded
        free = [
            Stretch(run.start + start, run.start + stop)
            for run in recorded.runs
            for start, stop in spans_of(self._free[slice(*run)])
            if stop - start > SEED_FRAMES // 2
        ]
        passages = recorded.follow([candidate.template], candidate.gain, free)
        good = [each for each in passages if candidate.is_cycle(each)]
        cycles = passages if candidate.is_loop else good
        if not cycles or self._keeps_its_own_time(candidate, len(cycles)):
            return
        resembled = np.concatenate([self._resembled[each.start : each.stop] for each in cycles])
        if len(cycles) < _RARE * np.quantile(resembled, 1 - _RARE):
            return
        for each in passages:
            part = self._resembled[each.start : each.stop]
            np.maximum(part, len(good), out=part)
        for each in cycles:
            self._free[each.start : each.stop] = False
        # A loop's rests belong to it, also where the follower has left it for a while.
        for before, after in pairwise(cycles) if candidate.is_loop else ():
            if after.start - before.stop < len(candidate.template):
                self._free[before.stop : after.start] = False
        self._found.append(candidate)

    def _keeps_its_own_time(self, candidate: Candidate, count: int) -> bool:
        """A robot does one thing at a time. What goes on during its loop is another machine."""
        if not any(each.is_loop for each in self._found):
            return False
        taken = self._searched(~self._free)
        passages = self._recorded.follow([candidate.template], candidate.gain, taken, "at_start")
        return sum(each.covers(candidate.template) for each in passages) > count


def ranked(recorded: Recorded, grown: list[Repeat]) -> list[Repeat]:
    """First what shows most between the radios, and of that the shortest repeat.

    A whole pallet repeats too, and shows as much as its parts do. But it is in step with them.
    """
    inverses = np.linalg.pinv(recorded.encoding.basis)

    def shown(repeat: Repeat) -> float:
        points = repeat.template.points.reshape(len(repeat.template), len(inverses), -1)
        amplitudes = points.swapaxes(0, 1) @ inverses
        return float(amplitudes.var(axis=1).sum()) * len(points) * len(repeat.marks)

    grown = sorted(grown, key=shown, reverse=True)
    shorter = [each for each in grown if _is_part_of(each, grown[0])]
    return sorted(shorter, key=lambda each: -len(each.marks)) + grown


def _is_part_of(short: Repeat, long: Repeat) -> bool:
    """Whether it comes more often than the long one, and in step with it."""
    if len(short.marks) < (1 + _RARE) * len(long.marks) or short.likeness.trust < 1 / 2:
        return False
    marks = np.array(short.marks)
    after = np.searchsorted(marks, long.marks).clip(1, len(marks) - 1)
    lags = np.minimum(*(np.abs(marks[each] - long.marks) for each in (after - 1, after)))
    return bool(np.std(lags) < np.median(np.diff(marks)) * _RARE / 3)
