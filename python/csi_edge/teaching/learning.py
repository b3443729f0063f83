"""From frames to programs with their limits: anew, from labels, or beside earlier ones."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from csi_edge.cycles.frames import Flags, Frames, pieces, squares
from csi_edge.cycles.outcomes import Done, Faulty, Outcome, Untaught
from csi_edge.cycles.program import Cell, Motion, Program
from csi_edge.cycles.template import POINTS_PER_FRAME, Passage
from csi_edge.cycles.tracking import CycleTracker
from csi_edge.errors import InputError
from csi_edge.teaching.averaging import MOST_AVERAGED, average, mean_points
from csi_edge.teaching.candidates import LEAST_CYCLES
from csi_edge.teaching.discovery import Discovery
from csi_edge.teaching.labelled import labelled_programs
from csi_edge.teaching.limits import (
    LEAST_STALL_S,
    fence,
    fitted,
    longest_wait,
    unlimited,
    usual_paces,
)
from csi_edge.teaching.programs import in_fixed_order, program_of
from csi_edge.teaching.readings import Reading, settled
from csi_edge.teaching.recorded import Recorded, Stretch, spread
from csi_edge.teaching.repeats import SEED_FRAMES

_FRAMES_AT_ONCE = 2048
_GIVING_UP_S = 8


class Learned(NamedTuple):
    cell: Cell | None  # the new programs, if anything new repeats
    others: Sequence[Reading] = ()  # what else might be the part
    goes_round: bool = False  # whether it is one program, each pass of which leads to the next


def learn(
    recorded: Recorded,
    labelled: Mapping[str, Sequence[Stretch]],
    kept: Cell | None,
    before: Sequence[Program],
    cycle_time: float | None,
) -> Learned:
    """`kept` is an earlier model that is still followed, and `before` has all earlier programs."""
    if labelled:
        drafts = [e for item in labelled.items() for e in labelled_programs(recorded, *item)]
        return Learned(with_limits(recorded, drafts, kept) if drafts else None)
    # Two cycles are enough to know a motion again.
    least = LEAST_CYCLES if all(each.count for each in before) else 2
    searches = unexplained(kept, recorded) if kept else [np.ones(len(recorded), np.bool_)]
    found = next(filter(None, (Discovery(recorded, free, least).run() for free in searches)), [])
    others: list[Reading] = []
    goes_round = len(found) == 1 and found[0].is_loop
    if goes_round and not kept:
        found[0], others = settled(recorded, found[0], cycle_time)
    elif found and cycle_time:
        raise InputError("--cycle-time chooses among programs that go round, and none does here")
    drafts = [program_of(recorded, each) for each in found]
    return Learned(with_limits(recorded, drafts, kept) if drafts else None, others, goes_round)


def outcomes_of(cell: Cell, recorded: Recorded, standing_s: float = 0) -> Iterator[Outcome]:
    """What following the recordings would report, in their frames.

    After each, the robot is taken to stand for `standing_s`.
    """
    for run in recorded.runs:
        tracker, frames = CycleTracker(cell), recorded[run]
        parts = [frames[part] for part in pieces(len(frames), _FRAMES_AT_ONCE)]
        latest = np.flatnonzero(frames.heard.any(axis=1)).max(initial=0)
        last = np.full(round(standing_s * recorded.rate_hz), latest)
        parts += [Frames(frames.values[last], frames.heard[last], frames.forgetting)] * bool(
            standing_s
        )
        for part in [*parts, None]:
            for each in tracker.push(part) if part else tracker.finish():
                start, stop = (min(run.start + frame, run.stop) for frame in each[:2])
                yield each._replace(start=start, stop=stop)


def unexplained(cell: Cell, recorded: Recorded) -> Iterator[Flags]:
    """The frames in which to seek new motions: first those that are little like the cell's, so
    that real faults teach nothing, and then those of its deviations too."""
    free = np.ones((2, len(recorded)), np.bool_)
    faulty = []
    # A clip ends before the tracker would have given up waiting for a motion to go on.
    for each in outcomes_of(cell, recorded, _GIVING_UP_S):
        free[:, each.start : each.stop] &= isinstance(each, Untaught)
        faulty += [each] if isinstance(each, Faulty) else []
    for each in faulty:
        free[0 if _is_mostly_new(each) else 1 :, each.start : each.stop] = True
    return iter(free)


def _is_mostly_new(faulty: Faulty) -> bool:
    """A new motion that sets off like a taught one passes for its fault."""
    kind, size, _ = faulty.flaw
    if kind == "aborted":
        return bool(size * faulty.motion.done[-1] < (faulty.stop - faulty.start) / 2)
    return kind == "off_path" and size > 1 / 2


def with_limits(recorded: Recorded, drafts: Sequence[Program], earlier: Cell | None) -> Cell | None:
    """The drafts that are followed, in order of appearance, each from the cycles that it wins
    against the others and against the `earlier` programs."""
    rivals = tuple(earlier.followed) if earlier else ()
    if len(drafts) > 1:
        drafts = _ordered(recorded, drafts, _cycles(recorded, drafts, rivals))
    cycles = _cycles(recorded, drafts, rivals) if drafts else {}
    drafts = [each for each in drafts if all(cycles[id(motion)] for motion in each.motions)]
    if not drafts:
        return None
    rests = _rests(recorded, cycles)
    good = {key: _good(own) for key, own in cycles.items() if own}
    logs = [np.log([each.aligned.pace for each in own]) for own in good.values()]
    squared = sum(np.sum((each - each.mean()) ** 2) for each in logs)
    pace_spread = float(np.sqrt(squared / max(sum(len(each) - 1 for each in logs), 1)))
    programs = []
    for draft in drafts:
        motions = tuple(
            _limited(recorded, each, good[id(each)], rests[id(each)], pace_spread)
            for each in draft.motions
        )
        in_all = sum(each.done[-1] + each.rest_s * recorded.rate_hz for each in motions)
        usual = np.median(_pass_lengths(recorded, cycles, draft) or [in_all])
        programs.append(Program(motions, float(usual) / recorded.rate_hz, draft.endless))
    return Cell(recorded.encoding, tuple(programs), _background(recorded, rests))


def _in_time_order(cycles: dict[int, list[Done]]) -> list[Done]:
    return sorted((each for own in cycles.values() for each in own), key=lambda each: each.start)


def _rests(recorded: Recorded, cycles: dict[int, list[Done]]) -> dict[int, list[Stretch]]:
    """For each motion, what lies between it and the one that is due next."""
    rests: dict[int, list[Stretch]] = defaultdict(list)
    for before, after in pairwise(_in_time_order(cycles)):
        program, place = before.step
        is_next = after.step.place == (place + 1) % len(program.motions)
        if is_next and after.start < recorded.run_at(before.start).stop:
            rests[id(before.step.motion)].append(
                Stretch(before.stop, max(after.start, before.stop))
            )
    return rests


def _pass_lengths(recorded: Recorded, cycles: dict[int, list[Done]], program: Program) -> list[int]:
    """The frames from each start of this program to the next start of any."""
    firsts = [each for each in _in_time_order(cycles) if not each.step.place]
    return [
        after.start - own.start
        for own, after in pairwise(firsts)
        if own.step.program is program and after.start < recorded.run_at(own.start).stop
    ]


def _background(recorded: Recorded, rests: dict[int, list[Stretch]]) -> float:
    """The energy that other machines usually reach while the robot rests."""
    resting = [recorded.energies[slice(*each)] for own in rests.values() for each in own]
    peaks = [each[len(each) // 4 :].max() for each in resting if len(each) > recorded.rate_hz]
    return float(np.median(peaks)) if peaks else 0


def _ordered(
    recorded: Recorded, drafts: Sequence[Program], cycles: dict[int, list[Done]]
) -> list[Program]:
    """Joined where they keep one order, and each averaged anew from the cycles that it won."""
    places = {id(each.motions[-1]): n for n, each in enumerate(drafts)}
    orders: list[list[int]] = [[] for _ in recorded.runs]
    ordered = _in_time_order(cycles)
    # The frames of movement that adjoin each motion, before it and after it.
    gaps: dict[int, list[list[int]]] = defaultdict(lambda: [[], []])
    for before, after in pairwise(ordered):
        gap = max(after.start - before.stop, 0)
        is_busy = (
            gap
            and np.median(recorded.energies[before.stop : after.start])
            > 5 / 4 * recorded.encoding.noise.sum()
        )
        gap *= (
            bool(is_busy)
            and gap < 2 * SEED_FRAMES
            and after.start < recorded.run_at(before.start).stop
        )
        gaps[id(after.step.motion)][0].append(gap)
        gaps[id(before.step.motion)][1].append(gap)
    for done in ordered:
        if (place := places.get(id(done.step.motion))) is not None:
            orders[recorded.runs.index(recorded.run_at(done.start))].append(place)
    return [
        replace(
            each,
            motions=tuple(_averaged(recorded, m, cycles[id(m)], gaps[id(m)]) for m in each.motions),
        )
        for each in in_fixed_order(drafts, orders)
    ]


def _cycles(
    recorded: Recorded, drafts: Sequence[Program], rivals: tuple[Program, ...]
) -> dict[int, list[Done]]:
    """By the identity of each draft's motions."""
    found: dict[int, list[Done]] = {id(m): [] for each in drafts for m in each.motions}
    for each in outcomes_of(Cell(recorded.encoding, (*drafts, *rivals)), recorded):
        if isinstance(each, Done) and id(each.step.motion) in found:
            aligned = replace(each.aligned, frames=recorded.frames[each.start : each.stop])
            found[id(each.step.motion)].append(each._replace(aligned=aligned))
    return found


def _good(cycles: list[Done]) -> list[Done]:
    usual = usual_paces(np.array([each.aligned.pace for each in cycles]))
    return [each for each, is_usual in zip(cycles, usual, strict=True) if is_usual]


def _averaged(
    recorded: Recorded, motion: Motion, cycles: list[Done], gaps: list[list[int]]
) -> Motion:
    """Without rests, a motion's faint ends may have been left out. They show as the `gaps` that
    nearly always lie before it and after it, and are taken in."""
    if len(cycles) < 2 * LEAST_CYCLES:
        return motion
    some = [replace(each.aligned) for each in spread(cycles, MOST_AVERAGED)]
    lacks = np.array([1 - each.strength.min() for each in some])
    passages = [
        Passage(0, done.start, done.aligned.path, np.ones(len(done.aligned.path), np.float32))
        for done, lack in zip(spread(cycles, MOST_AVERAGED), lacks, strict=True)
        if lack <= fence(lacks)
    ]
    template, (head, tail) = motion.template, (int(np.quantile([*e, 0], 1 / 3)) for e in gaps)
    if head + tail > SEED_FRAMES // 4:
        points = np.arange(-head * POINTS_PER_FRAME, len(template) + tail * POINTS_PER_FRAME)
        template = template[points.clip(0, len(template) - 1)]
        ends = np.arange(0, len(template), POINTS_PER_FRAME)
        passages = [
            e._replace(
                gains=np.ones(head + len(e.path) + tail, np.float32),
                start=e.start - head,
                path=np.r_[ends[:head], e.path + ends[head], ends[len(ends) - tail :]],
            )
            for e in passages
            if head <= e.start and e.stop + tail <= len(recorded)
        ]
        # They are known to move, however faintly, so none of them may be taken for a wait.
        template = replace(template, points=mean_points(recorded, template, passages))
    else:
        may_vary = bool(template.floors.any())
        template = average(recorded, template, passages, may_vary).template.stripped()
    return unlimited(motion.label, template, motion.gain)


def _limited(
    recorded: Recorded, motion: Motion, cycles: list[Done], rests: list[Stretch], pace_spread: float
) -> Motion:
    by_pace = sorted((each.aligned for each in cycles), key=lambda each: each.pace)
    some = spread(by_pace, 2 * MOST_AVERAGED)
    motion = fitted(motion, some, pace_spread, recorded.rate_hz)
    whole = sum(squares(each.frames.change).sum() for each in some)
    likeness = float(np.clip(1 - sum(each.errors.sum() for each in some) / whole, 0, 1))
    seconds = np.array([each.length for each in rests] or [0]) / recorded.rate_hz
    longest_s = float(longest_wait(seconds, LEAST_STALL_S)) if rests else 0
    return replace(
        motion,
        count=len(cycles),
        likeness=likeness,
        rest_s=float(np.median(seconds)),
        longest_rest_s=longest_s,
    )
