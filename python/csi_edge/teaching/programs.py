"""Where a program begins, which rests part its motions, and which motions keep one order."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from csi_edge.cycles.frames import Flags, around, spans_of
from csi_edge.cycles.judging import PATH_REACH
from csi_edge.cycles.program import REST_S, Program
from csi_edge.cycles.template import POINTS_PER_FRAME, WHOLE, Template
from csi_edge.teaching.candidates import LEAST_CYCLES, Candidate
from csi_edge.teaching.limits import unlimited
from csi_edge.teaching.recorded import Recorded, Stretch
from csi_edge.teaching.repeats import SEED_FRAMES


def program_of(recorded: Recorded, candidate: Candidate, label: str = "") -> Program:
    """A loop is opened where it begins, and parted at its rests unless it has a label."""
    template = candidate.template
    if not candidate.is_loop:
        return Program((unlimited(label, template, candidate.gain),), 0)
    waits = _waits(candidate, recorded.rate_hz)
    first = _first_point(recorded, candidate, waits)
    rests = [each for each, seconds in waits.items() if seconds > REST_S and not label]
    is_rest = np.zeros(len(template), np.bool_)
    for each in rests:
        is_rest[slice(*each)] = True
    turned = Template.joined([e for e in (template[first:], template[:first]) if len(e)])
    spans = spans_of(~np.roll(is_rest, -first))
    # What moves for only a moment is no motion of its own.
    long = [each for each in spans if each[1] - each[0] > SEED_FRAMES] or spans
    stops = [*(stop for _, stop in long[:-1]), len(template)]
    parts = [turned[start:stop].stripped() for start, stop in pairwise([0, *stops])]
    has_rest = any(
        seconds > REST_S / 2 and _distance(first, each, len(template)) <= 1
        for each, seconds in waits.items()
    )
    return Program(
        tuple(unlimited(label, each, candidate.gain, candidate.is_loose) for each in parts),
        0,
        not has_rest,
    )


def _waits(candidate: Candidate, rate_hz: float) -> dict[Stretch, float]:
    """Their usual seconds. Noise may break a wait into pieces, for which the longest stands."""
    still, found = ~candidate.template.moves, {}
    closed = around(around(still, PATH_REACH // 2) == 0, PATH_REACH // 2) == 0
    for start, stop in spans_of(closed):
        pieces = [Stretch(start + a, start + b) for a, b in spans_of(still[start:stop])]
        stays = {each: _usual_stay(candidate, *each) for each in pieces}
        if stays:
            moving = np.count_nonzero(~still[start:stop]) / POINTS_PER_FRAME
            seconds = max(_usual_stay(candidate, start, stop) - moving, *stays.values()) / rate_hz
            found[max(stays, key=stays.__getitem__)] = seconds
    return _absences(candidate, closed, rate_hz) | found


def _absences(candidate: Candidate, known: Flags, rate_hz: float) -> dict[Stretch, float]:
    """Waits that the template lacks, since the follower mostly spends them in the background."""
    away = [
        (int(before.path[-1]), (after.start - before.stop) / rate_hz)
        for before, after in pairwise(candidate.passages)
        if abs(after.path[0] - before.path[-1]) < PATH_REACH
    ]
    found: dict[Stretch, float] = {}
    for point, _ in away:
        seconds = [each for other, each in away if abs(other - point) < PATH_REACH]
        is_new = not known[max(point - PATH_REACH // 2, 0) : point + PATH_REACH // 2].any()
        is_new &= all(abs(each.start - point) >= PATH_REACH for each in found)
        if is_new and len(seconds) > candidate.cycles / 2:
            found[Stretch(point, point + 1)] = float(np.median(seconds))
    return found


def _usual_stay(candidate: Candidate, start: int, stop: int) -> float:
    """The frames that are spent at these points, or in the background after leaving from them."""
    stays = []
    for each, following in pairwise([*candidate.passages, candidate.passages[-1]]):
        if each.path[0] <= start <= each.path[-1] + 2:
            away = max(following.start - each.stop, 0) * (each.path[-1] < stop + 2)
            stays.append(away + np.count_nonzero((start - 2 <= each.path) & (each.path < stop + 2)))
    return float(np.median(stays)) if stays else 0


def _first_point(recorded: Recorded, candidate: Candidate, waits: dict[Stretch, float]) -> int:
    """Where the robot stood as the recording began; else after its longest rest; else, if it
    never rests, where it was then."""
    template, run = candidate.template, recorded.run_at(candidate.passages[0].start)
    opening = Stretch(run.start, candidate.passages[0].stop)
    passages = recorded.follow([template], candidate.gain, [opening]) or candidate.passages
    first = passages.pop()
    while passages and passages[-1].stop > first.start - PATH_REACH and first.path[0] < PATH_REACH:
        first = passages.pop()
    # A robot that stands fits anywhere in a stretch that varies, so the fixed points must tell.
    sure = np.cumsum(
        (first.gains - candidate.gain / 2) * template.moves[first.path]
        - template.varies[first.path]
    )
    if template.varies[first.path[: (skipped := int(sure.argmin()))]].any():
        first = first._replace(start=first.start + skipped, path=first.path[skipped:])
    set_off = first.start + int(np.searchsorted(first.path, first.path[0] + PATH_REACH))
    has_stood = set_off - run.start > REST_S * recorded.rate_hz + PATH_REACH
    point = int(first.path[0])
    rests = [each for each, seconds in waits.items() if seconds > REST_S / 2]
    if not has_stood:
        point -= POINTS_PER_FRAME * (first.start - run.start)
        return (max(rests, key=waits.__getitem__).stop if rests else point) % len(template)
    # A faint beginning may have been missed.
    for spans, reach in ((rests, 5 * PATH_REACH), (list(waits), 2 * PATH_REACH)):
        distances = {each: _distance(point, each, len(template)) for each in spans}
        if min(distances.values(), default=reach) < reach:
            return min(distances, key=distances.__getitem__).stop % len(template)
    return point


def _distance(point: int, span: Stretch, length: int) -> int:
    """Round a loop of this length."""
    inside = span.start <= point < span.stop
    return 0 if inside else min((point - span.stop) % length, (span.start - point) % length)


def in_fixed_order(programs: Sequence[Program], orders: Sequence[Sequence[int]]) -> list[Program]:
    """Joins the programs that always follow each other. `orders` has their places, as they came
    in each unbroken run."""
    pairs = Counter(pair for order in orders for pair in pairwise(order))
    befores, afters = (Counter(pair[n] for pair in pairs.elements()) for n in (0, 1))
    following = {
        a: b
        for (a, b), count in pairs.items()
        if a != b and count >= max(WHOLE * max(befores[a], afters[b]), LEAST_CYCLES)
    }
    appearing = list(dict.fromkeys(place for order in orders for place in order))
    left, joined = set(appearing), []
    # A chain begins with the program that follows none, and a ring with the one that came first.
    for place in sorted(appearing, key=lambda each: each in following.values()):
        chain = []
        while place in left:
            left.remove(place)
            chain.append(place)
            place = following.get(place, -1)
        joined += [chain] * bool(chain)
    joined.sort(key=lambda chain: appearing.index(chain[0]))
    return [
        Program(sum((programs[n].motions for n in chain), ()), 0, programs[chain[0]].endless)
        for chain in joined
    ]
