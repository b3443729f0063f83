"""From a stretch that repeats to the template of a whole program, if it is a robot's."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from csi_edge.cycles.frames import Doubles, Flags, Numbers, smoothed, squares
from csi_edge.cycles.judging import GONE
from csi_edge.cycles.movement import LEAST_MOVEMENT_S
from csi_edge.cycles.template import (
    POINTS_PER_FRAME,
    WHOLE,
    Passage,
    Template,
    follower_of,
    whole_path,
)
from csi_edge.teaching.averaging import MOST_AVERAGED, average, from_example, mean_points
from csi_edge.teaching.examples import example_of
from csi_edge.teaching.recorded import Recorded, Stretch, overlap, spread
from csi_edge.teaching.repeats import (
    MOSTLY,
    SEED_FRAMES,
    Repeat,
    alike_throughout,
    clearly_best,
    grown_from,
)

LEAST_CYCLES = 3
_ROUNDS = 3
_LEAST_SHARED = 0.3  # of a program's movement must be the same in every pass
_MOST_CHECKED = 900  # frames of a cycle that is held out
_SIGNS = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]], np.float32)
_CLEAR = 0.08  # of gain; a few cycles must be clearer still


class Candidate(NamedTuple):
    template: Template
    gain: float  # of its cycles' frames
    is_loop: bool  # each pass leads to the next
    passages: list[Passage]
    is_loose: bool = False  # its cycles differ too much for a path to be judged

    @property
    def cycles(self) -> float:
        return sum(int(each.path[-1] - each.path[0]) for each in self.passages) / len(self.template)

    def is_cycle(self, passage: Passage) -> bool:
        return passage.covers(self.template) and passage.gain(self.template) > GONE * self.gain


def loop_of(recorded: Recorded, repeat: Repeat, searched: Sequence[Stretch]) -> Candidate | None:
    """If there is as much movement from each recurrence to the next, all of it is one program.

    What is not the same each time is a stretch that varies, such as the way to a pallet's places.
    """
    stops = np.array([each.stop for each in searched])
    laps = [Stretch(a, b) for a, b in pairwise(repeat.marks) if b < stops[stops > a][0]]
    lap = next((e for e in laps if repeat.example.start <= e.start < repeat.example.stop), None)
    runs = {recorded.run_at(each) for each in repeat.marks}
    if lap is None or len(laps) < max(MOSTLY * (len(repeat.marks) - len(runs)), 2):
        return None
    if not _goes_round(recorded, laps, lap, repeat.example):
        return None
    phases = (np.arange(*lap) - repeat.example.start) % lap.length
    trust = np.where(phases < repeat.example.length, repeat.likeness.trust, _LEAST_SHARED)
    template = from_example(recorded, recorded[lap], trust, keeps_faint=True).template
    loop = _robots_own(
        recorded, Candidate(template, repeat.likeness.gain, True, []), searched, in_parts=True
    )
    if loop is None:
        return None
    # It must go round as often as its seed comes, and nearly all rounds must be like it.
    rounds = sum(each.stop <= loop.passages[-1].stop for each in laps)
    alike_rounds = sum(
        int(each.path[-1] - each.path[0]) / len(loop.template)
        for each in loop.passages
        if each.gain(loop.template) > GONE * loop.gain
    )
    return loop if alike_rounds > MOSTLY * max(rounds, loop.cycles) else None


def _goes_round(recorded: Recorded, laps: list[Stretch], lap: Stretch, example: Stretch) -> bool:
    """Whether the laps hold like amounts of movement, and the example enough of its own `lap`."""
    amounts = np.array([recorded.moving[slice(*each)].sum() + 1 for each in laps])
    alike = _like_the_next(amounts)
    shared = recorded.moving[slice(*example)].sum() / amounts[laps.index(lap)]
    is_regular = alike.sum() >= max(MOSTLY * len(alike), min(len(alike), 2 * LEAST_CYCLES))
    # A few motions in any order are regular by chance, and share little.
    is_regular &= shared > MOSTLY or len(alike) > 4 * LEAST_CYCLES
    # Beside another machine something moves all the time, so waits make the amounts differ. Those
    # of the strongest movement, which is the robot's, are still alike.
    whole = slice(laps[0].start, laps[-1].stop)
    powers = recorded.encoding.power(recorded.frames[whole].change)
    strong = np.cumsum(np.r_[0, smoothed(powers, SEED_FRAMES // 4) > np.quantile(powers, MOSTLY)])
    strong_alike = _like_the_next(np.diff(strong[np.array(laps) - whole.start])[:, 0] + 1)
    never_rests = recorded.moving[whole].mean() > MOSTLY
    closes = shared > WHOLE and never_rests and strong_alike.mean() > 2 / 3
    return bool((is_regular and shared > _LEAST_SHARED) or closes)


def _like_the_next(amounts: Numbers) -> Flags:
    pairs = np.array([amounts[1:], amounts[:-1]])
    return np.asarray(pairs.min(axis=0) > MOSTLY * pairs.max(axis=0))


def motion_of(recorded: Recorded, repeat: Repeat, searched: Sequence[Stretch]) -> Candidate | None:
    """A seed may lie in what several motions share, and then grows only as far as they agree. The
    cycles that are found from it are those of one motion, and they may agree for longer."""
    found = _motion_like(recorded, repeat, searched)
    again = found and grown_from(recorded, found.template, found.passages)
    if not (found and again):
        return found
    if len(found.template) > MOSTLY * len(_first_template(recorded, again)[0]):
        return found
    return _motion_like(recorded, again, searched) or found


def _motion_like(
    recorded: Recorded, repeat: Repeat, searched: Sequence[Stretch]
) -> Candidate | None:
    template, example = _first_template(recorded, repeat)
    # Its cycles lie around the recurrences of its seed, even those at half the example's speed.
    mark = min(repeat.marks, key=lambda each: abs(2 * each - example.start - example.stop))
    before, after = (2 * abs(end - mark) + SEED_FRAMES for end in example)
    near = overlap([Stretch(each - before, each + after) for each in repeat.marks], searched)
    candidate = Candidate(template, repeat.likeness.gain, False, [])
    return _robots_own(recorded, candidate, near, in_parts=False)


def _first_template(recorded: Recorded, repeat: Repeat) -> tuple[Template, Stretch]:
    example = example_of(recorded, repeat)
    template = from_example(recorded, recorded[example], repeat.likeness.trust).template
    return template.stripped(), example


def labelled_motion(recorded: Recorded, spans: Sequence[Stretch]) -> Candidate | None:
    """From spans that each hold one cycle. The example is a short one, whose waits are short."""
    example = sorted(spans, key=lambda each: each.length)[len(spans) // 4]
    trust = MOSTLY if len(spans) > 1 else 1
    template = from_example(recorded, recorded[example], trust).template.stripped()
    if _moving_s(recorded, template) < LEAST_MOVEMENT_S:
        return None
    candidate = Candidate(template, GONE, False, [])
    if trained := _robots_own(recorded, candidate, spread(spans, MOST_AVERAGED), in_parts=True):
        return trained
    # Of many examples, one that is like no other is a faulty one.
    template = from_example(recorded, recorded[example]).template.stripped()
    return candidate._replace(template=template) if len(spans) < LEAST_CYCLES else None


def _robots_own(
    recorded: Recorded, candidate: Candidate, searched: Sequence[Stretch], in_parts: bool
) -> Candidate | None:
    """The refined candidate, if it is a robot's."""
    found = refined(recorded, candidate, searched, in_parts)
    return found if found and _is_a_robots(recorded, found) else None


def refined(
    recorded: Recorded, candidate: Candidate, searched: Sequence[Stretch], in_parts: bool
) -> Candidate | None:
    """In turns, its cycles are found and their mean is taken.

    With `in_parts`, parts of cycles count too: a stretch that varies loses the follower at first.
    """
    template, gain = candidate.template, candidate.gain
    for turn in range(_ROUNDS + 1):
        passages = recorded.follow(
            [template], gain, searched, "anywhere" if in_parts else "at_start"
        )
        least = min(2 * SEED_FRAMES, WHOLE * len(template)) if in_parts else WHOLE * len(template)
        passages = [each for each in passages if each.path[-1] - each.path[0] + 1 >= least]
        if len(passages) < 2 or max(each.gain(template) for each in passages) <= 0:
            return None
        gains = np.array([each.gain(template) for each in passages])
        # The example itself is no witness, and other motions may be faintly alike.
        gain = float(np.sort(gains)[-max(len(gains) // 4, 2)])
        if not in_parts:
            passages = list(compress(passages, clearly_best(gains)))
            passages = alike_throughout(recorded, template, passages)
        if len(passages) < 2:
            return None
        if turn < _ROUNDS:
            mean, places = average(recorded, template, passages, may_vary=in_parts)
            template = mean if in_parts else mean[_repeating(template, passages, places, gain)]
            template = template if candidate.is_loop else template.stripped()
            if len(passages) > MOST_AVERAGED:
                searched = _up_to(searched, passages[MOST_AVERAGED].stop)
    return Candidate(template, gain, candidate.is_loop, passages)


def _repeating(template: Template, passages: list[Passage], places: Doubles, gain: float) -> slice:
    """Of the new points, without ends that gain little: a faint example may have taken in noise."""
    sums = sum(np.bincount(e.path, e.gains, len(template)) for e in passages) / len(passages)
    scores = np.r_[0, np.cumsum(sums - _LEAST_SHARED * gain / POINTS_PER_FRAME * template.moves)]
    stop = int(np.argmax(scores > scores.max() - GONE))
    start = int(np.flatnonzero(scores[: stop + 1] < scores[: stop + 1].min() + GONE)[-1])
    # A motion's own slow ends gain little too, but they are short.
    before = np.mean([np.count_nonzero(each.path < start) for each in passages])
    after = np.mean([np.count_nonzero(each.path > stop) for each in passages])
    first = round(places[start - 1]) if before > SEED_FRAMES / 3 else 0
    last = round(places[stop - 1]) + 2 if after > SEED_FRAMES / 3 else len(places) * 4
    return slice(first, last) if last - first > SEED_FRAMES else slice(None)


def _up_to(searched: Sequence[Stretch], stop: int) -> list[Stretch]:
    return [Stretch(each.start, min(each.stop, stop)) for each in searched if each.start < stop]


def _moving_s(recorded: Recorded, template: Template) -> float:
    return int(template.moves.sum()) / POINTS_PER_FRAME / recorded.rate_hz


def jumps(template: Template) -> bool:
    """A robot's echo moves smoothly, where a sender that switches its antennas jumps."""
    steps = np.sort(np.sqrt(squares(np.diff(template.points, axis=0)))[~template.varies[1:]])
    return bool(steps[-len(steps) // 4 :].sum() > MOSTLY * steps.sum())


def _is_a_robots(recorded: Recorded, candidate: Candidate) -> bool:
    """A robot repeats far more closely than chance would, which a person does not.

    Each half of the cycles is followed along the mean of the other half. Chance is what that mean
    gains with half of its components negated, which leaves it the same statistics.
    """
    template, passages = candidate.template, spread(candidate.passages, MOST_AVERAGED // 6)
    fixed = template.moves & ~template.varies
    least = _LEAST_SHARED**2 if candidate.is_loop else MOSTLY
    if fixed.sum() < least * template.moves.sum() or jumps(template):
        return False
    if fixed.sum() / POINTS_PER_FRAME < LEAST_MOVEMENT_S * recorded.rate_hz:
        return False
    signs, gains = np.tile(_SIGNS, template.points.shape[1])[:, : template.points.shape[1]], []
    halves = passages[: len(passages) // 2], passages[len(passages) // 2 :]
    for taught, held_out in (halves, halves[::-1]):
        mean = replace(template, points=0 * template.points, floors=0 * template.floors)
        for _ in range(2):  # the first finds each passage's level
            mean = replace(mean, points=mean_points(recorded, mean, taught))
        for each in (e._replace(path=e.path[:_MOST_CHECKED]) for e in held_out):
            counted = fixed[each.path] * recorded.weights[each.start : each.stop]
            for tried in (replace(mean, points=mean.points * row) for row in signs):
                within_reach = tried[
                    max(each.path[0] - _MOST_CHECKED, 0) : each.path[-1] + _MOST_CHECKED
                ]
                follower = follower_of(
                    [within_reach], candidate.gain, recorded.encoding, "anywhere"
                )
                _, own = whole_path(follower, recorded.frames[each.start : each.stop])
                gains.append(own @ ~template.varies[each.path] / max(counted.sum(), 1))
    own, *chances = np.median(np.reshape(gains, (-1, len(signs))), axis=0)
    chance = np.median(chances)
    fewness = LEAST_CYCLES / candidate.cycles
    clear = (3 + fewness) / 2 * chance + _CLEAR * (1 + 2 * fewness)
    return bool(own > max(clear, (2 / 3 if candidate.is_loop else GONE) * candidate.gain))
