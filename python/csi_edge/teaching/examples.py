"""Where one cycle of a motion begins and ends, given a stretch of it that repeats."""

import numpy as np

from csi_edge.cycles.frames import TINY, around, squares
from csi_edge.teaching.recorded import Recorded, Stretch
from csi_edge.teaching.repeats import MOSTLY, SEED_FRAMES, Repeat

_FURTHEST = 8 * SEED_FRAMES  # frames by which an end may be moved outwards
_SAME_POSE = 0.4  # of the frames' variance: a squared distance under this hardly counts


def example_of(recorded: Recorded, repeat: Repeat) -> Stretch:
    return _between_rests(recorded, repeat) or _round_trip(recorded, repeat.example)


def _between_rests(recorded: Recorded, repeat: Repeat) -> Stretch | None:
    """A usual one of the movements that hold its seed, if rests part them from other motions."""
    starts = [each.start for each in recorded.movements]
    places = np.searchsorted(starts, repeat.marks, side="right") - 1
    holding = {
        recorded.movements[n]
        for n, mark in zip(places, repeat.marks, strict=True)
        if n >= 0 and mark < recorded.movements[n].stop
    }
    # A movement in which the seed comes again is several motions.
    if len(holding) <= MOSTLY * len(repeat.marks):
        return None
    usual = _usual_movement(recorded, sorted(holding), repeat.example)
    # Faint stretches may pass for rests. They leave movements of all lengths.
    ratios = np.array([each.length for each in holding]) / usual.length
    return usual if np.mean((ratios > MOSTLY) & (ratios < 1 / MOSTLY)) > MOSTLY else None


def _usual_movement(recorded: Recorded, movements: list[Stretch], common: Stretch) -> Stretch:
    """After short rests, most may be two motions. A short one that holds all that they have in
    `common` is then the motion alone."""
    ordered = sorted(movements, key=lambda each: each.length)
    short, usual = ordered[len(ordered) // 8], ordered[(len(ordered) - 1) // 2]
    own, shared = (recorded.moving[slice(*each)].sum() for each in (short, common))
    return short if short.length < 2 / 3 * usual.length and own > MOSTLY * shared else usual


def _round_trip(recorded: Recorded, stretch: Stretch) -> Stretch:
    """The nearest ends at which the robot halts in the same pose, and so at the same frame.

    A motion that may come in any order has such ends. A repeat may fall short of them, since it
    stops where motions that begin alike part.
    """
    run, inward = recorded.run_at(stretch.start), min(stretch.length // 4, SEED_FRAMES)
    first = max(stretch.start - _FURTHEST, run.start)
    frames = recorded.frames[first : min(stretch.stop + _FURTHEST, run.stop)]
    heard = frames.heard_values
    poses = (around(frames.values * heard, 2) / around(heard, 2).clip(1)).astype(np.float32)
    start, last = stretch.start - first, stretch.stop - 1 - first
    starts, lasts = np.arange(start + inward + 1), np.arange(last - inward, len(poses))
    # The squared distance between the two poses, and the squared speeds at both.
    own = squares(poses) + 2 * squares(np.gradient(poses, axis=0))
    misfits = own[starts, None] - 2 * poses[starts] @ poses[lasts].T + own[lasts]
    misfits += _SAME_POSE * poses.var(axis=0).sum()
    moves = abs(starts - start)[:, None] + abs(lasts - last)
    costs = np.log(misfits.clip(TINY)) + moves / (MOSTLY * _FURTHEST)
    row, column = np.unravel_index(costs.argmin(), costs.shape)
    return Stretch(first + int(starts[row]), first + int(lasts[column]) + 1)
