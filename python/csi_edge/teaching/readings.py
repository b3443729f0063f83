"""What else repeats beside the program that was found: a longer round of it, or another machine."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csi_edge.cycles.template import Template
from csi_edge.errors import InputError
from csi_edge.teaching.candidates import Candidate, loop_of
from csi_edge.teaching.discovery import SEARCHED_FRAMES
from csi_edge.teaching.recorded import Recorded, Stretch
from csi_edge.teaching.repeats import repeats

_SEEDS = 6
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
    run = Stretch(run.start, min(run.stop, run.start + SEARCHED_FRAMES))
    path = np.zeros(run.length, np.int32)
    for each in recorded.follow([main.template], main.gain, [run]):
        path[each.start - run.start :] = each.path[-1]
        path[each.start - run.start : each.stop - run.start] = each.path
    frames = recorded[run]
    frames = replace(frames, values=frames.values - main.template.points[path])
    left = Recorded(recorded.encoding, frames, [Stretch(0, run.length)])
    # Quick moves always leave a little, which must not draw the seeds.
    strong = left.moving & (left.energies > np.median(recorded.energies[slice(*run)]) / 8)
    found: dict[int, Reading] = {}
    for repeat in sorted(repeats(left, left.runs, strong, _SEEDS), key=lambda e: -len(e.marks)):
        phases = np.exp(2j * np.pi * path[repeat.marks] / len(main.template))
        seconds, in_step = repeat.period_s(recorded.rate_hz), abs(phases.mean()) > _IN_STEP
        gaps = np.diff(repeat.marks) / recorded.rate_hz
        is_regular = len(gaps) > 2 and np.mean(_is_same(gaps, seconds)) > _IN_STEP
        rounds = round(seconds / cycle_s(recorded, main)) if in_step else 0
        if not is_regular or bool(rounds) in map(bool, found) or (in_step and rounds < 2):
            continue
        if rounds:
            found[rounds] = Reading(_repeated(main, rounds), seconds, rounds)
        elif other := loop_of(left, repeat, left.runs):
            moved = [each._replace(start=each.start + run.start) for each in other.passages]
            found[0] = Reading(other._replace(passages=moved), seconds, 0)
    return list(found.values())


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
