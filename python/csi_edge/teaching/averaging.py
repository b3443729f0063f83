"""Templates: from one example, and as the mean of many passages (Viterbi training)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csi_edge.cycles.frames import (
    TINY,
    Doubles,
    Flags,
    Floats,
    Frames,
    around,
    smoothed,
    spans_of,
    squares,
)
from csi_edge.cycles.program import REST_S
from csi_edge.cycles.template import POINTS_PER_FRAME, Kind, Passage, Template
from csi_edge.teaching.recorded import Recorded, spread

MOST_AVERAGED = 48  # passages; more would not change a template
_REACH = 3 * POINTS_PER_FRAME  # points on each side, over which speeds and energies are smoothed
_WAIT_POINTS = 2 * POINTS_PER_FRAME
_STILL = 0.02  # of the energy in motion, above the noise
_BUSY = 0.75  # the quantile that stands for the energy in motion
_FLOOR = 0.3  # of the mean energy that a point leaves unexplained
_SPIKE = 2  # times the energy in motion: a frame so far from those around it is wild
_LONGEST_STAY = 4  # frames at one point; more is a stall, and says nothing of the usual timing


class Averaged(NamedTuple):
    template: Template
    places: Doubles  # for each point of the template before, where it now lies


def from_example(
    recorded: Recorded, frames: Frames, trust: float | Doubles = 1, keeps_faint: bool = False
) -> Averaged:
    """The example's change is scaled by `trust`, the share of it that is thought to repeat.

    A wait that is a little above the noise may be a faint move, which only the mean of many will
    show. With `keeps_faint` it keeps a point for each frame. The `places` are those of the frames.
    """
    frames = _without_spikes(recorded, frames)
    receivers, times = frames.heard.shape[1], np.arange(len(frames))
    values = frames.values.reshape(len(frames), receivers, -1).copy()
    for own, heard in zip(values.swapaxes(0, 1), frames.heard.T, strict=True):
        if heard.any() and not heard.all():
            own[:] = _interpolated(own[heard], np.interp(times, times[heard], range(heard.sum())))
    values = values.reshape(len(frames), -1) * np.repeat(frames.heard.any(0), values.shape[2])
    energies = _energies(values)
    # A change lingers after a move, so it is taken forwards and backwards.
    changes = squares(frames.change), squares(frames[::-1].change)[::-1]
    still = (
        smoothed(np.minimum(*changes), _REACH // POINTS_PER_FRAME) < recorded.encoding.quiet.sum()
    )
    still &= smoothed(frames.heard.sum(axis=1).clip(0, 1), _REACH // POINTS_PER_FRAME) > 1 / 2
    steps = np.diff(values, axis=0, prepend=values[:1]) * np.reshape(trust, (-1, 1))
    floors = _FLOOR * (1 - trust) ** 2 * smoothed(energies, 1) * ~still
    noise = float(recorded.encoding.noise @ recorded.encoding.sees)
    is_faint = keeps_faint & (smoothed(np.minimum(*changes), 2 * _REACH) > noise)
    places, kinds = _clock(np.full(len(frames), POINTS_PER_FRAME, float), still, is_faint)
    at = np.interp(np.arange(len(kinds)), places, times)
    points = _interpolated(np.cumsum(steps, axis=0, dtype=np.float32), at)
    return Averaged(Template(points, np.interp(at, times, floors).astype("f4"), kinds), places)


def _without_spikes(recorded: Recorded, frames: Frames) -> Frames:
    """Wild packets that come together pass for sound. One in an example would stay in its mean."""
    padded = np.pad(frames.values, ((2, 2), (0, 0)), "edge")
    middles = np.sort(np.lib.stride_tricks.sliding_window_view(padded, 5, axis=0))[..., 2]
    distances = squares((frames.values - middles).reshape(*frames.heard.shape, -1))
    return replace(frames, heard=frames.heard & (distances < _SPIKE * recorded.encoding.usual))


def average(
    recorded: Recorded, template: Template, passages: Sequence[Passage], may_vary: bool = True
) -> Averaged:
    """The mean of these passages, at their usual timing, with each wait drawn together.

    If it `may_vary`, a stretch in which they go different ways is marked as such.
    """
    passages = spread(passages, MOST_AVERAGED)
    path = np.concatenate([each.path for each in passages])
    values, weights = _levelled(recorded, template, passages)
    points = _means(path.astype(float), values, weights, template.points)
    mean = Template(points, template.floors, template.kinds)
    left = _unexplained(recorded, mean, passages)
    own = _energies(mean.points, POINTS_PER_FRAME)
    still = _stillness(recorded, passages, own, left)
    places, kinds = _clock(_usual_steps(passages, ~still), still)

    at = np.interp(np.arange(len(kinds)), places, np.arange(len(template)))
    points = _means(places[path], values, weights, _interpolated(points, at))
    varied = (left - 3 / 2 * np.quantile(left, 1 - _BUSY)).clip(0) * may_vary
    kept = _kept_share(own, varied)
    floors = _FLOOR * (varied + (1 - kept) ** 2 * own) * ~still
    floors, kept = (np.interp(at, np.arange(len(template)), e).astype("f4") for e in (floors, kept))
    points = points[0] + np.cumsum(np.diff(points, axis=0, prepend=points[:1]) * kept[:, None], 0)
    return Averaged(Template(points, floors, kinds), places)


def _kept_share(own: Floats, varied: Doubles) -> Doubles:
    """Of the mean's change at each point, given its energy and what it leaves unexplained.

    Time warping makes even paths that have nothing in common a little alike. Their mean would
    mislead the follower, so where they vary more than they agree, the template is made flat.
    """
    ratio = smoothed(varied, 2 * _REACH) / (smoothed(own, 2 * _REACH) + TINY)
    return np.asarray(np.clip(3 / 2 * (1 - ratio), 0, 1))


def mean_points(recorded: Recorded, template: Template, passages: Sequence[Passage]) -> Floats:
    """As `average`, but the points stay where they are in time."""
    path = np.concatenate([each.path for each in passages]).astype(float)
    return _means(path, *_levelled(recorded, template, passages), template.points)


def _levelled(
    recorded: Recorded, template: Template, passages: Sequence[Passage]
) -> tuple[Floats, Floats]:
    """The passages' frames without the room's level, and a weight for each frame and receiver.

    A frame that is far from its point, as under a passer-by, counts for little.
    """
    levelled, weights = [], []
    for each in passages:
        frames = recorded.frames[each.start : each.stop]
        shape = *frames.heard.shape, -1
        errors = (frames.values - template.points[each.path]).reshape(shape)
        heard = frames.heard.astype(np.float32)
        level = np.einsum("tr,trk->rk", heard, errors) / np.maximum(heard.sum(axis=0), 1)[:, None]
        levelled.append(frames.values.reshape(shape) - level)
        weights.append(heard / (squares(errors - level) + 2 * recorded.encoding.usual))
    return np.concatenate(levelled), np.concatenate(weights) * recorded.encoding.usual


def _means(places: Doubles, values: Floats, weights: Floats, prior: Floats) -> Floats:
    """At each point, the mean of the frames near it. One that none is near keeps its prior."""
    count, (frames, receivers, components) = len(prior), values.shape
    rows = np.concatenate([values * weights[..., None], weights[..., None]], 2).reshape(frames, -1)
    order = np.argsort(places, kind="stable")
    before, rows = places[order].astype(int), rows[order]
    share = (places[order] - before).astype(np.float32)[:, None]
    firsts = np.flatnonzero(np.diff(before, prepend=-1))
    sums = np.zeros((count + 3, rows.shape[1]), np.float32)
    sums[before[firsts] + 1] = np.add.reduceat(rows * (1 - share), firsts)
    sums[before[firsts] + 2] += np.add.reduceat(rows * share, firsts)
    # Few passages need their neighbours' help. Many resolve what lies between two frames.
    blur = min(count / frames, 1) / 2
    near = (sums[1:-2] + blur * (sums[:-3] + sums[2:-1])).reshape(count, receivers, -1)
    means = (near[..., :-1] + _STILL**2 * prior.reshape(count, receivers, components)) / (
        near[..., -1:] + _STILL**2
    )
    return np.asarray(means.reshape(count, -1), np.float32)


def _stillness(
    recorded: Recorded, passages: Sequence[Passage], own: Floats, left: Doubles
) -> Flags:
    """The points at which the robot stands, given the energy of the mean and what that leaves."""
    counts = np.zeros(len(own))
    for each in passages:
        counts[each.path[0] : each.path[-1] + 1] += 1
    noise = float(recorded.encoding.noise @ recorded.encoding.sees)
    moving = smoothed(own, POINTS_PER_FRAME) - 2 * noise / counts.clip(1)
    path = np.concatenate([each.path for each in passages])
    gains = np.concatenate([each.gains for each in passages])
    stays = np.bincount(path, minlength=len(own))
    gains = smoothed(np.bincount(path, gains, len(own)) / stays.clip(1), _REACH, stays)
    is_faint = gains < np.quantile(gains, _BUSY) / 2
    # Noise and other machines are measured where the robot's own echo decides the alignment.
    others = np.quantile(left[gains >= np.median(gains)], 1 - _BUSY)
    busy = np.quantile(moving + left - others, _BUSY)
    # Elsewhere the alignment clings to them, so the mean seems to move, but it explains little.
    above = smoothed(moving + left, _REACH) - 2 * _STILL * busy
    is_calm = above < 5 / 2 * others
    is_flat = (moving < _STILL * busy) & (left < 3 / 2 * others + 8 * _STILL * busy)
    each_stay = np.array([np.bincount(each.path, minlength=len(own)) for each in passages], float)
    still = is_flat | (is_faint & (above < 3 / 2 * others)) | _dwelling(each_stay, counts)
    # A faint move looks much the same, but it always takes the same time.
    for start, stop in spans_of(still | (is_faint & is_calm)):
        frames = each_stay[:, start:stop].sum(axis=1)
        short, long = np.quantile(frames[frames > 0] if frames.any() else 0, [1 - _BUSY, _BUSY])
        still[start:stop] |= short < _BUSY * long - 1
    # In a long wait, a machine that repeats shows the same move every time. So the wait takes in
    # all around it that is no stronger than such a machine.
    for start, stop in spans_of(still | (is_calm & (moving < busy / 3))):
        waited = stays[start:stop] @ still[start:stop] / counts[start:stop].max(initial=1)
        still[start:stop] |= waited > REST_S * recorded.rate_hz
    return np.asarray(still)


def _dwelling(stays: Doubles, counts: Doubles) -> Flags:
    """Where most passages stay for long. A wait that has shrunk to a point shows only in this."""
    stays = around(stays.T, POINTS_PER_FRAME)
    usual = max(np.median(stays.sum(axis=1) / counts.clip(1)), POINTS_PER_FRAME)
    return np.asarray(np.sum(stays > _LONGEST_STAY * usual, axis=1) > counts.clip(1) / 2)


def _unexplained(recorded: Recorded, mean: Template, passages: Sequence[Passage]) -> Doubles:
    """At each point, the mean energy of what the template leaves of the frames."""
    sums, counts = np.zeros((2, len(mean), len(passages)))
    for n, each in enumerate(passages):
        frames = recorded.frames[each.start : each.stop]
        values = frames.values - mean.points[each.path]
        heard = frames.heard_values
        energies, weights = _energies(values, heard=heard), _energies_heard(recorded, each)
        # Each passage has one vote at a point, however long it stays there.
        stays = np.bincount(each.path, minlength=len(mean))[each.path]
        sums[:, n] = np.bincount(each.path, energies / stays, len(mean))
        counts[:, n] = np.bincount(each.path, weights / stays, len(mean))
    sums, counts = around(sums, POINTS_PER_FRAME), around(counts, POINTS_PER_FRAME)
    is_known = counts.sum(axis=1) > _STILL
    if not is_known.any():
        return np.zeros(len(mean))
    sums, counts = sums[is_known], counts[is_known] * (counts[is_known] > TINY)
    # A wild packet in one passage does not show that the path varies.
    ordered = np.sort(np.where(counts > 0, sums / (counts + TINY), np.inf))
    middle = ordered[np.arange(len(ordered)), np.count_nonzero(counts, axis=1) // 2]
    means = np.minimum(sums, 3 * middle[:, None] * counts).sum(axis=1) / counts.sum(axis=1)
    return np.asarray(np.interp(np.arange(len(mean)), np.flatnonzero(is_known), means))


def _energies_heard(recorded: Recorded, passage: Passage) -> Floats:
    weights = np.pad(recorded.weights[passage.start : passage.stop], 1, "edge")
    return np.asarray(np.minimum(weights[2:], weights[:-2]))


def _energies(values: Floats, step: int = 1, heard: Flags | None = None) -> Floats:
    """Of the change across each row. Unlike `Frames.change` it ends at once where a move does."""
    later = np.minimum(np.arange(len(values)) + step, len(values) - 1)
    earlier = np.maximum(np.arange(len(values)) - step, 0)
    change = values[later] - values[earlier]
    measured = change if heard is None else change * (heard[later] & heard[earlier])
    return squares(measured) * np.float32(1 / 2)


def _usual_steps(passages: Sequence[Passage], moves: Flags) -> Doubles:
    """How long each point takes at the usual speed, in units of a new point."""
    sums, counts = np.zeros((2, len(moves)))
    paces = []
    for each in passages:
        span = slice(each.path[0], each.path[-1] + 1)
        stays = np.bincount(each.path)[span].clip(max=_LONGEST_STAY) * moves[span]
        if stays.any():
            paces.append(stays.sum() / moves[span].sum())
            sums[span] += stays / paces[-1]
            counts[span] += moves[span]
    # The follower goes at up to twice a template's speed, which must reach the quickest passage.
    pace = min(np.median(paces), np.quantile(paces, 1 - _BUSY) / _BUSY) if paces else 1
    usual = smoothed((sums + TINY) / (counts + TINY), _REACH, counts + TINY)
    return np.asarray(usual.clip(_STILL) * pace * POINTS_PER_FRAME)


def _clock(steps: Doubles, still: Flags, kept: Flags | bool = False) -> tuple[Doubles, np.ndarray]:
    """New places for points that are these steps apart, and the kinds of the new points."""
    steps = steps.copy()
    for start, stop in spans_of(still):
        steps[start:stop] = min(_WAIT_POINTS / (stop - start), 1)
    steps = np.maximum(steps, still & kept)
    places = np.cumsum(steps) - steps / 2
    places -= places[0]
    count = max(round(places[-1]), 1) + 1
    places *= (count - 1) / max(places[-1], TINY)
    kinds = np.full(count, Kind.MOVING, np.uint8)
    kinds[np.rint(places[still]).astype(int)] = Kind.WAIT
    return places, kinds


def _interpolated(rows: Floats, at: Doubles) -> Floats:
    before = at.astype(int)
    after, share = np.minimum(before + 1, len(rows) - 1), (at - before).astype(np.float32)[:, None]
    return np.asarray(rows[before] * (1 - share) + rows[after] * share)
