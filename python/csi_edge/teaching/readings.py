"""What else repeats beside the program that was found: a longer round of it, or another machine."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csi_edge.cycles.template import Template
from csi_edge.errors import InputError
from csi_edge.teaching.candidates import LEAST_CYCLES, Candidate, loop_of
from csi_edge.teaching.discovery import SEARCHED_FRAMES
from csi_edge.teaching.recorded import Recorded, Stretch
from csi_edge.teaching.repeats import repeats
from csi_edge.teaching.steady import clocked_loop, short_period

_SEEDS = 6
_ROUNDS_SEARCHED = 30  # of the program
_SAME_TIME = 1.25  # a factor within which two cycle times are the same
_IN_STEP = 0.8  # how closely the phases agree, from 0 to 1


class Reading(NamedTuple):
    """Something that might be the part."""

    candidate: Candidate
    cycle_s: float
    rounds: int  # of the program that shows most; 0 if it is another machine's


def settled(
    recorded: Recorded, main: Candidate, wanted_s: float | None
) -> tuple[Candidate, list[Reading]]:
    """The part, and the other readings. Two passes that take turns may be one part or two."""
    own, others = Reading(main, cycle_s(recorded, main), 1), _other_readings(recorded, main)
    if wanted_s:
        best = _chosen(recorded, main, others, wanted_s)
        if not best.rounds:  # the robot that shows most is now the other machine
            return best.candidate, [own._replace(rounds=0)]
        return best.candidate, [each for each in (own, *others) if each.rounds != best.rounds]
    if pair := next((each for each in others if each.rounds == 2), None):
        raise InputError(
            f"two passes take turns, and are partly alike; give --cycle-time {own.cycle_s:.1f} if "
            f"each makes a part, or --cycle-time {pair.cycle_s:.1f} if both together do"
        )
    return main, others


def _other_readings(recorded: Recorded, main: Candidate) -> list[Reading]:
    """Echoes add, so they are in what is left when the program's own is taken away."""
    run = max(recorded.runs, key=lambda each: each.length)
    most = min(
        round(_ROUNDS_SEARCHED * cycle_s(recorded, main) * recorded.rate_hz), SEARCHED_FRAMES
    )
    run = Stretch(run.start, min(run.stop, run.start + max(most, SEARCHED_FRAMES // 4)))
    path = np.zeros(run.length, np.int32)
    for each in recorded.follow([main.template], main.gain, [run]):
        path[each.start - run.start :] = each.path[-1]
        path[each.start - run.start : each.stop - run.start] = each.path
    frames = recorded[run]
    frames = replace(frames, values=frames.values - main.template.points[path])
    left = Recorded(recorded.encoding, frames, [Stretch(0, run.length)])
    # Quick moves always leave a little, which must not draw the seeds.
    strong = left.moving & (left.energies > np.median(recorded.energies[slice(*run)]) / 8)

    def is_in_step(marks: Sequence[int]) -> bool:
        return bool(abs(np.exp(2j * np.pi * path[marks] / len(main.template)).mean()) > _IN_STEP)

    period = short_period(left.frames)
    ticks = np.arange(0, run.length, period or run.length).astype(int).tolist()
    machine = None if is_in_step(ticks) else clocked_loop(left, period)
    machine_s, longer = period / recorded.rate_hz, []
    for repeat in sorted(repeats(left, left.runs, strong, _SEEDS), key=lambda e: -len(e.marks)):
        seconds, gaps = repeat.period_s(recorded.rate_hz), np.diff(repeat.marks) / recorded.rate_hz
        if len(gaps) < LEAST_CYCLES or np.mean(_is_same(gaps, seconds)) <= _IN_STEP:
            continue
        if not is_in_step(repeat.marks):
            if not machine:
                machine, machine_s = loop_of(left, repeat, left.runs), seconds
        elif (rounds := round(seconds / cycle_s(recorded, main))) > 1:
            longer.append(Reading(_repeated(main, rounds), seconds, rounds))
    if not machine:
        return longer[:1]
    moved = [each._replace(start=each.start + run.start) for each in machine.passages]
    return [Reading(machine._replace(passages=moved), machine_s, 0), *longer[:1]]


def cycle_s(recorded: Recorded, loop: Candidate) -> float:
    whole = [len(each.path) for each in loop.passages if each.covers(loop.template)]
    return float(np.median(whole or len(loop.template) / 2)) / recorded.rate_hz


def _chosen(recorded: Recorded, main: Candidate, others: list[Reading], wanted_s: float) -> Reading:
    """The reading that `--cycle-time` names. Any number of rounds may make one part."""
    own_s = cycle_s(recorded, main)
    rounds = max(round(wanted_s / own_s), 1)
    readings = [Reading(_repeated(main, rounds), rounds * own_s, rounds), *others]
    best = min(readings, key=lambda each: abs(np.log(each.cycle_s / wanted_s)))
    if not _is_same(best.cycle_s, wanted_s) or best.rounds * 2 > recorded.seconds / own_s:
        times = " and ".join(f"{each:.1f} s" for each in (own_s, *(e.cycle_s for e in others)))
        raise InputError(f"nothing repeats every {wanted_s:g} s; what does repeat takes {times}")
    return best


def _is_same(seconds: float | np.ndarray, other_s: float) -> np.ndarray:
    return np.asarray(np.abs(np.log(seconds / other_s)) < np.log(_SAME_TIME))


def _repeated(loop: Candidate, rounds: int) -> Candidate:
    length, whole = len(loop.template), Template.joined([loop.template] * rounds)
    passages = [
        each._replace(path=each.path + n % rounds * length) for n, each in enumerate(loop.passages)
    ]
    return loop._replace(template=whole, passages=passages)
