"""Motif discovery: short seeds are sought all over the recordings, and then grown.

A seed grows in both directions for as long as most of its recurrences go on in the same way. It
stops where the robot may do one thing or another, or where it reaches its own next recurrence.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.cycles.frames import TINY, Doubles, Flags, Floats, Frames, around, squares
from csi_edge.cycles.judging import GONE
from csi_edge.cycles.program import LONGEST_CYCLE_S
from csi_edge.cycles.template import Passage, Points, Template, follower_of, whole_path
from csi_edge.teaching.averaging import average, from_example
from csi_edge.teaching.recorded import Recorded, Stretch, overlap, spread

SEED_FRAMES = 40
MOSTLY = 0.75
_COMPARED = 12  # recurrences of a seed
_FIRST_TRUST, _FIRST_GAIN = 0.7, 0.3  # before anything is known of how well a seed repeats
_CUT_BETWEEN = 0.45, 0.85  # of the best recurrences' gain: the widest gap here ends the true ones
_SCREENED = 150  # seeds, from which the commonest is chosen
_CLEAR = 0.8  # a trust at which little else can be hidden under a repeat
_LONGEST_COMPLETED = 2000  # points
_FIRST_LOOK = 400  # frames
_PARTED = 3  # the gain that a passage loses in one stretch, when it has gone another way
_TOLL = 0.3  # of the seed's gain: a stretch that gains less is no longer the same


class Likeness(NamedTuple):
    """How closely a seed repeats."""

    trust: float  # the share of an example's energy that the others have too
    gain: float  # of a frame of one of them, along that example
    unexplained: float  # the energy that is left, which noise and other machines have


class Repeat(NamedTuple):
    """A stretch that comes back."""

    template: Template
    likeness: Likeness
    found: list[Stretch]  # roughly where it is, in order
    marks: list[int]  # exactly where its seed is
    example: Stretch

    def period_s(self, rate_hz: float) -> float:
        return float(np.median(np.diff(self.marks))) / rate_hz

    @property
    def is_irregular(self) -> bool:
        """Whether it comes at no regular times, as one of several motions in any order does."""
        gaps = np.diff(self.marks)
        return bool(np.median(gaps) > 3 / 2 * np.quantile(gaps, 1 / 8))


def repeats(
    recorded: Recorded, searched: Sequence[Stretch], free: Flags, seeds: int
) -> list[Repeat]:
    """Those grown from seeds among the `free` frames, which are sought in the `searched` ones."""
    reach = SEED_FRAMES // 2
    busy = around(free & recorded.moving, reach)
    middles = np.concatenate([np.arange(e.start + reach, e.stop - reach) for e in searched])
    middles = middles[busy[middles] > MOSTLY * SEED_FRAMES]
    if not len(middles):
        return []
    grown: list[Repeat] = []
    for middle in [*_commonest(recorded, middles), *_scattered(middles, seeds - 2)]:
        # Another seed of what repeats clearly would only grow into the same.
        clear = (found for each in grown if each.likeness.trust > _CLEAR for found in each.found)
        if not any(each.start <= middle < each.stop for each in clear):
            seed, found = _recurrences(recorded, Stretch(middle - reach, middle + reach), searched)
            if repeat := grown_from(recorded, seed, found):
                grown.append(_completed(recorded, repeat, searched))
    return grown


def grown_from(recorded: Recorded, seed: Template, found: list[Passage]) -> Repeat | None:
    """All that these recurrences of the seed have in common."""
    if len(found) < 2 or len(seed) < SEED_FRAMES:
        return None
    marks = [_frame_at(each, len(seed) // 2) for each in found]
    return _grown(recorded, marks, _likeness(recorded, seed, found))


def _frame_at(passage: Passage, point: float) -> int:
    return passage.start + int(np.argmin(abs(passage.path - point)))


def _scattered(frames: NDArray[np.intp], count: int) -> list[int]:
    """The golden ratio keeps them from falling on the same place of a cycle."""
    shares = np.arange(1, count + 1) * (np.sqrt(5) - 1) / 2 % 1
    return list(frames[(shares * len(frames)).astype(int)].tolist())


def _commonest(recorded: Recorded, middles: NDArray[np.intp]) -> list[int]:
    """The middle of the seed that comes most often, by a matched filter without time warping.

    Most of a palletising cycle differs from place to place, so a seed that is drawn at random
    mostly comes back only with the next pallet.
    """
    middles = middles[: _SCREENED * SEED_FRAMES]
    first, offsets = middles[0] - SEED_FRAMES // 2, np.arange(0, SEED_FRAMES, 4)
    change = recorded.frames[first : middles[-1] + SEED_FRAMES // 2].change
    windows = change[middles[:, None] - middles[0] + offsets].reshape(len(middles), -1)
    windows /= np.sqrt(squares(windows) + np.float32(TINY))[:, None]
    tried = _scattered(np.arange(len(middles)), _SCREENED)
    peaks = np.maximum.reduceat(windows @ windows[tried].T, range(0, len(middles), SEED_FRAMES))
    counts = np.sum(peaks.clip(0) ** 3, axis=0)
    powers = recorded.encoding.power(change[middles[tried, None] - middles[0] + offsets]).mean(1)
    best = np.argmax(counts * powers), np.argmax(counts)
    return [int(middles[tried[each]]) for each in dict.fromkeys(best)]


def _completed(recorded: Recorded, repeat: Repeat, searched: Sequence[Stretch]) -> Repeat:
    """With the recurrences that its seed missed. All of it is far less alike by chance."""
    template, found = repeat.template.stripped(), np.array(repeat.found)
    if len(found) < _COMPARED // 2 or len(template) > _LONGEST_COMPLETED:
        return repeat
    # A clear motion that comes at no regular times is taught as well from most of its cycles.
    if repeat.likeness.trust > _CLEAR and repeat.is_irregular:
        return repeat
    passages = recorded.follow([template], repeat.likeness.gain, searched, "at_start")
    known, new = [], []
    for each in filter(lambda each: each.covers(template), passages):
        overlaps = np.minimum(found[:, 1], each.stop) - np.maximum(found[:, 0], each.start)
        if overlaps.max() > len(each.path) / 2:
            frame = np.clip(repeat.marks[overlaps.argmax()] - each.start, 0, len(each.path) - 1)
            known.append((each.path[frame], each.gain(template)))
        else:
            new.append(each)
    if not known:
        return repeat
    point, gain = np.median(known, axis=0)
    added = np.array([_frame_at(e, point) for e in new if e.gain(template) > gain * GONE], int)
    distances = np.abs(added[:, None] - repeat.marks).min(axis=1)
    added = added[distances > max(repeat.example.length / 4, SEED_FRAMES)]
    marks = sorted([*repeat.marks, *added.tolist()])
    return (len(added) and _grown(recorded, marks, repeat.likeness)) or repeat


def _recurrences(
    recorded: Recorded, seed: Stretch, searched: Sequence[Stretch]
) -> tuple[Template, list[Passage]]:
    """By the seed alone, and then by the mean of its best matches, which has less noise."""
    template, gain = from_example(recorded, recorded[seed], _FIRST_TRUST).template, _FIRST_GAIN
    found: list[Passage] = []
    for _ in range(2):
        if found:
            best = sorted(found, key=lambda each: -each.gain(template))[: 2 * _COMPARED]
            gain = best[len(best) // 2].gain(template)
            template = average(recorded, template, best).template
        template = template.stripped()
        found = recorded.follow([template], gain, searched, "at_start")
        found = [each for each in found if each.covers(template)]
        if len(found) < 2:
            break
        gains = np.array([each.gain(template) for each in found])
        if np.sort(gains)[-min(3, len(gains))] > _CUT_BETWEEN[0]:  # so clear that it missed none
            near = [Stretch(e.start - SEED_FRAMES // 2, e.stop + SEED_FRAMES // 2) for e in found]
            searched = overlap(near, searched)
        found = list(compress(found, clearly_best(gains)))
        if len(found) < 2:
            break
    return template, found


def clearly_best(gains: Doubles) -> Flags:
    """Those above the widest gap that lies well under the third best, and well above nothing."""
    ends = np.multiply(_CUT_BETWEEN, np.sort(gains)[-min(3, len(gains))])
    ranked = np.sort(np.r_[gains[(ends[0] < gains) & (gains < ends[1])], ends])
    return np.asarray(gains > ranked[np.diff(ranked).argmax()])


def alike_throughout(recorded: Recorded, template: Template, found: list[Passage]) -> list[Passage]:
    """Another motion may gain nearly as much in all, but somewhere it goes its own way."""
    if not found:
        return []
    best = sorted(found, key=lambda each: -each.gain(template))[: _COMPARED // 2]
    likeness, losses = _likeness(recorded, template, best), np.zeros(len(found))
    for n, each in enumerate(found):
        part = slice(each.start, each.stop)
        tolls = _toll(recorded.energies[part], likeness) * (recorded.weights[part] > 0)
        scores = np.cumsum(each.gains - tolls)
        losses[n] = np.max(np.maximum.accumulate(scores) - scores)
    return list(compress(found, losses <= max(_PARTED, 2 * np.sort(losses)[:3].max())))


def _toll(energies: Floats, likeness: Likeness) -> Floats:
    """Strong frames gain much even by chance, so each must gain half of what a true repeat does."""
    left = likeness.unexplained
    return np.asarray(GONE * (energies - left) / (energies + left + TINY))


def _grown(recorded: Recorded, marks: list[int], likeness: Likeness) -> Repeat | None:
    longest = round(LONGEST_CYCLE_S * recorded.rate_hz)
    runs = [recorded.run_at(each) for each in marks]
    befores = np.maximum([-longest, *marks[:-1]], [run.start for run in runs])
    afters = np.minimum([*marks[1:], len(recorded)], [run.stop for run in runs])
    # The example is one whose neighbours are near, so that it has short waits and no stall.
    is_inner = (befores > [run.start for run in runs]) & (afters < [run.stop for run in runs])
    order = np.lexsort((np.where(is_inner, afters - befores, befores - afters), ~is_inner))
    own = int(order[int(is_inner.sum()) // _COMPARED])
    mark, others = marks[own], spread(marks[:own] + marks[own + 1 :], _COMPARED)

    laps = [b - a for a, b, run in zip(marks, marks[1:], runs, strict=False) if b < run.stop]
    lap = min(afters[own] - mark if is_inner[own] else min(laps, default=longest), longest)
    ahead, onward = _agreement(recorded, mark, min(afters[own] - mark, lap), others, likeness)
    room = min(mark - befores[own], lap - ahead)
    behind, back = _agreement(recorded, mark, -room, others, likeness)
    ahead = min(ahead, runs[own].stop - mark)
    behind = min(behind, mark - runs[own].start)
    if ahead + behind < SEED_FRAMES * MOSTLY:
        return None
    example = Stretch(mark - behind, mark + ahead)
    template = from_example(recorded, recorded[example], likeness.trust).template
    members = [
        example,
        *(Stretch(m - b, m + a) for m, b, a in zip(others, back, onward, strict=True)),
    ]
    passages = recorded.follow([template], likeness.gain, members, "once")
    found_at = [
        Stretch(max(each - behind, run.start), min(each + ahead, run.stop))
        for each, run in zip(marks, runs, strict=True)
    ]
    template = average(recorded, template, passages).template
    return Repeat(template, likeness, found_at, marks, example)


def _likeness(recorded: Recorded, seed: Template, found: list[Passage]) -> Likeness:
    energies = []
    for each in spread(found, _COMPARED):
        frames = recorded.frames[each.start : each.stop]
        error = frames.change - seed.expected(each.path, frames)
        counted = seed.moves[each.path] * recorded.weights[each.start : each.stop]
        sums = [squares(change) @ (counted > 0) for change in (frames.change, error)]
        energies.append(np.divide(sums, max(counted.sum(), 1)))
    whole, left = np.median(energies, axis=0)
    trust = float(np.clip(1 - left / whole, _TOLL, 1))
    return Likeness(trust, trust**2 / (2 - trust**2), float(left))


def _agreement(
    recorded: Recorded, mark: int, most: int, others: list[int], likeness: Likeness
) -> tuple[int, list[int]]:
    """For how many frames from `mark` most of the others do the same, and what each takes for it.

    A negative `most` looks backwards. The look begins short, since most motions are.
    """
    length, reach = 0, 0
    paths: Sequence[Points] = [np.zeros(0, np.int32)] * len(others)
    while reach >= MOSTLY * length and max(length, SEED_FRAMES // 4) < abs(most):
        length = min(max(4 * length, _FIRST_LOOK), abs(most))
        signed = length if most > 0 else -length
        template, places = from_example(
            recorded, _onward(recorded, mark, signed)[0], likeness.trust
        )
        paths, ends = zip(
            *(_common_path(recorded, template, e, signed, likeness) for e in others), strict=True
        )
        # One that its recording's end cut short says nothing of where the motion ends.
        reaches = [int(path[-1]) for path in paths]
        known = [each for each, is_cut in zip(reaches, ends, strict=True) if not is_cut]
        point = np.quantile(known or [max(reaches)], 1 - MOSTLY, method="higher")
        reach = int(np.searchsorted(places, point))
    return reach, [int(np.searchsorted(each, point)) if reach else 0 for each in paths]


def _common_path(
    recorded: Recorded, template: Template, origin: int, length: int, likeness: Likeness
) -> tuple[Points, bool]:
    """As far as the frames from `origin` go along the template, and whether their run ended."""
    frames, energies = _onward(recorded, origin, 4 * length)
    points, gains = whole_path(
        follower_of([template], likeness.gain, recorded.encoding, "once"), frames
    )
    path = np.maximum.accumulate(points.clip(0))
    tolls = _toll(energies[: len(path)], likeness) / likeness.gain
    tolls = np.maximum(tolls, template.moves[path] * _TOLL / 2)
    scores = np.cumsum(gains / likeness.gain - tolls * frames.heard[: len(path)].any(axis=1))
    parted = np.flatnonzero(scores < np.maximum.accumulate(scores) - _TOLL * SEED_FRAMES)
    scores = scores[: parted[0]] if len(parted) else scores
    return path[: scores.argmax() + 1], len(scores) == len(frames) < 4 * abs(length)


def _onward(recorded: Recorded, origin: int, most: int) -> tuple[Frames, Floats]:
    """Frames and their energies, within one run."""
    run = recorded.run_at(origin)
    if most < 0:
        part = slice(max(origin + most, run.start), origin + 1)
        return recorded.frames[part][::-1], recorded.energies[part][::-1]
    part = slice(origin, min(origin + most, run.stop))
    return recorded.frames[part], recorded.energies[part]
