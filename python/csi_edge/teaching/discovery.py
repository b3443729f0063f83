"""Finding the programs that repeat: those that go round, and motions that come in any order."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from csi_edge.cycles.frames import Flags
from csi_edge.cycles.program import MOST_MOTIONS
from csi_edge.cycles.template import Entry
from csi_edge.teaching.candidates import LEAST_CYCLES, Candidate, loop_of, motion_of
from csi_edge.teaching.recorded import Recorded, Stretch, flagged
from csi_edge.teaching.repeats import SEED_FRAMES, Repeat, alike_throughout, repeats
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
        self._trust = 0.0  # of the clearest repeat so far
        # For each frame, the count of the commonest motion of which it may be a fault.
        self._resembled = np.zeros(len(recorded), np.int32)

    def run(self) -> list[Candidate]:
        tried = np.zeros(len(self._recorded), np.bool_)
        while searched := self._searched(self._free & ~tried):
            before = np.count_nonzero(self._free)
            for candidate in self._candidates(searched, self._free & ~tried):
                is_common = candidate and round(candidate.cycles) >= self._least
                if candidate and is_common and len(self._found) < MOST_MOTIONS:
                    self._add(candidate)
            if np.count_nonzero(self._free) == before:
                for stretch in searched:
                    tried[slice(*stretch)] = True
        return self._found

    def _searched(self, free: Flags) -> list[Stretch]:
        """The first of the free stretches in which something moves."""
        found, room = [], SEARCHED_FRAMES
        for start, stop in flagged(free, self._recorded.runs):
            stretch = Stretch(start, min(stop, start + room))
            if self._recorded.moving[slice(*stretch)].sum() >= SEED_FRAMES // 2:
                found.append(stretch)
                room -= stretch.length
        return found

    def _is_new(self, repeat: Repeat) -> bool:
        """Whether it comes often enough, and mostly in movement that is still unexplained."""
        moving = [self._free[slice(*e)][self._recorded.moving[slice(*e)]] for e in repeat.found]
        free = np.median([each.mean() for each in moving if len(each)] or [0])
        return bool(len(repeat.marks) >= self._least and free > 1 / 2)

    def _candidates(self, searched: list[Stretch], free: Flags) -> Iterator[Candidate | None]:
        """One at a time, since each that is added explains some of the other repeats."""
        recorded = self._recorded
        grown = ranked(recorded, repeats(recorded, searched, free, _SEEDS))
        steady = steady_loop(recorded, searched)
        commonest = max((len(e.marks) for e in grown if e.likeness.trust > 1 - _RARE), default=0)
        if steady and commonest < 2 * len(steady.passages):
            yield steady
        self._trust = max([self._trust, *(each.likeness.trust for each in grown)])
        untried = {n: each for n, each in enumerate(grown) if self._may_go_round(each, grown)}
        # A faint repeat may span parts of several motions, so the clear ones have their turn first.
        clear = (1 - _RARE) * max((each.likeness.trust for each in grown), default=0)
        faint, before = [], len(self._found)
        for repeat in filter(self._is_new, grown):
            # Of several seeds in one program, some may have grown better than others.
            twins = [n for n, each in untried.items() if _is_twin(each, repeat)]
            loops = (loop_of(recorded, untried.pop(n), searched) for n in twins)
            if loop := next(filter(None, loops), None):
                yield loop
            elif repeat.likeness.trust < clear:
                faint.append(repeat)
            else:
                yield motion_of(recorded, repeat, searched)
        for repeat in filter(self._is_new, faint if len(self._found) == before else ()):
            yield motion_of(recorded, repeat, searched)

    def _may_go_round(self, repeat: Repeat, grown: list[Repeat]) -> bool:
        """Motions in any order are faintly alike, and must not pass for one program that varies.

        They show as clearer repeats that come often, at no regular times. A whole pallet is clearer
        too but regular, and two machines that happen to be in step are rare.
        """
        motions = [e for e in grown if e.is_irregular and len(e.marks) > _RARE * len(repeat.marks)]
        clearest = max((each.likeness.gain for each in motions), default=0)
        is_clear = repeat.likeness.gain > (1 - _RARE) * clearest
        return is_clear and repeat.likeness.trust > self._trust / 2

    def _add(self, candidate: Candidate) -> None:
        recorded = self._recorded
        free = [e for e in flagged(self._free, recorded.runs) if e.length > SEED_FRAMES // 2]
        entry: Entry = "anywhere" if candidate.is_loop else "at_start"
        passages = recorded.follow([candidate.template], candidate.gain, free, entry)
        good = [each for each in passages if candidate.is_cycle(each)]
        cycles = (
            passages if candidate.is_loop else alike_throughout(recorded, candidate.template, good)
        )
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
        if candidate.is_loop:
            self._found = [each for each in self._found if not _lies_in(each, candidate)]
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

    def shown(repeat: Repeat) -> float:
        points = repeat.template.points
        power = float(recorded.encoding.power(points - points.mean(0)).sum())
        return power * len(repeat.marks) * repeat.likeness.trust

    grown = sorted(grown, key=shown, reverse=True)
    shares = [shown(each) * _is_part_of(each, grown[0]) for each in grown]
    # A faint neighbour may seem in step with a few long repeats by chance.
    is_part = [each > _RARE * max(*shares, _RARE * shown(grown[0])) for each in shares]
    order = sorted(range(len(grown)), key=lambda n: -len(grown[n].marks) * is_part[n])
    return [grown[n] for n in order]


def _lies_in(motion: Candidate, loop: Candidate) -> bool:
    """Whether a motion that was found first is only a step of this loop."""
    inside = [
        any(each.start <= (own.start + own.stop) / 2 < each.stop for each in loop.passages)
        for own in motion.passages
        if own.start < loop.passages[-1].stop
    ]
    return not motion.is_loop and sum(inside) > len(inside) / 2


def _is_twin(one: Repeat, other: Repeat) -> bool:
    return bool(abs(np.log(len(one.marks) / len(other.marks))) < _RARE)


def _is_part_of(short: Repeat, long: Repeat) -> bool:
    """Whether it comes more often than the long one, and in step with it."""
    if len(short.marks) < (1 + _RARE) * len(long.marks):
        return False
    marks = np.array(short.marks)
    after = np.searchsorted(marks, long.marks).clip(1, len(marks) - 1)
    lags = np.minimum(*(np.abs(marks[each] - long.marks) for each in (after - 1, after)))
    # Where the seed missed a recurrence, the nearest one is a whole cycle further.
    period = np.median(np.diff(marks))
    lags = np.abs((lags + period / 2) % period - period / 2)
    return bool(np.std(lags) < period * _RARE / 3)
