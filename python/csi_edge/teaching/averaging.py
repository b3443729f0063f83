"""Templates: from one example, and as the mean of many passages (Viterbi training)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from csi_edge.cycles.frames import TINY, Doubles, Flags, Floats, Frames, smoothed, spans_of, squares
from csi_edge.cycles.template import POINTS_PER_FRAME, Kind, Passage, Template
from csi_edge.teaching.recorded import Recorded, spread

MOST_AVERAGED = 48  # passages; more would not change a template
_REACH = 3 * POINTS_PER_FRAME  # points on each side, over which speeds and energies are smoothed
_WAIT_POINTS = 2 * POINTS_PER_FRAME
_STILL = 0.02  # of the energy in motion, above the noise
_BUSY = 0.75  # the quantile that stands for the energy in motion
_FLOOR = 0.3  # of the mean energy that a point leaves unexplained
_LONGEST_STAY = 4  # frames at one point; more is a stall, and says nothing of the usual timing


class Averaged(NamedTuple):
    template: Template
    places: Doubles  # for each point of the template before, where it now lies


def from_example(recorded: Recorded, frames: Frames, trust: float | Doubles = 1) -> Averaged:
    """The example's change is scaled by `trust`, the share of it that is thought to repeat.

    Its `places` are those of the frames.
    """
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
    places, kinds = _clock(np.full(len(frames), POINTS_PER_FRAME, float), still)
    at = np.interp(np.arange(len(kinds)), places, times)
    points = _interpolated(np.cumsum(steps, axis=0, dtype=np.float32), at)
    return Averaged(Template(points, np.interp(at, times, floors).astype("f4"), kinds), places)


def average(recorded: Recorded, template: Template, passages: Sequence[Passage]) -> Averaged:
    """The mean of these passages, at their usual timing, with each wait drawn together."""
    passages = spread(passages, MOST_AVERAGED)
    path = np.concatenate([each.path for each in passages])
    values, weights = _levelled(recorded, template, passages)
    points = _means(path.astype(float), values, weights, template.points)
    mean = Template(points, template.floors, template.kinds)
    still = _stillness(recorded, mean, passages)
    places, kinds = _clock(_usual_steps(passages, ~still), still)

    at = np.interp(np.arange(len(kinds)), places, np.arange(len(template)))
    points = _means(places[path], values, weights, _interpolated(points, at))
    left = _at_points(recorded, mean, passages, unexplained=True)
    floors = _FLOOR * (left - left.min()) * ~still
    floors = np.interp(at, np.arange(len(template)), floors).astype(np.float32)
    return Averaged(Template(points, floors, kinds), places)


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


def _stillness(recorded: Recorded, mean: Template, passages: Sequence[Passage]) -> Flags:
    """The points at which neither the mean moves, nor the single passages more than anywhere."""
    counts = np.zeros(len(mean))
    for each in passages:
        counts[each.path[0] : each.path[-1] + 1] += 1
    noise = float(recorded.encoding.noise @ recorded.encoding.sees)
    own = smoothed(_energies(mean.points, POINTS_PER_FRAME), POINTS_PER_FRAME)
    single = _at_points(recorded, mean, passages, unexplained=False)
    others = single.min()  # such as another machine, to which the alignment clings a little
    is_calm = single - others < 8 * _STILL * np.quantile(single - others, _BUSY) + _FLOOR * others
    own -= 2 * noise / counts.clip(1)
    flat = _STILL * np.quantile(own, _BUSY)
    # Noise that was aligned makes the mean seem to move, but explains little of any passage.
    path, gains = (np.concatenate([each[n] for each in passages]) for n in (2, 3))
    stays = np.bincount(path, minlength=len(mean))
    gains = smoothed(np.bincount(path, gains, len(mean)) / stays.clip(1), _REACH, stays)
    is_faint = gains < np.quantile(gains, _BUSY) / 2
    return np.asarray(is_calm & (own < np.where(is_faint, 2 * (flat + _FLOOR * others), flat)))


def _at_points(
    recorded: Recorded, mean: Template, passages: Sequence[Passage], unexplained: bool
) -> Doubles:
    """The mean energy of the frames at each point, or of what the points leave of them."""
    sums, counts = np.zeros((2, len(mean)))
    for each in passages:
        frames = recorded.frames[each.start : each.stop]
        values = frames.values - mean.points[each.path] if unexplained else frames.values
        heard = np.repeat(frames.heard, values.shape[1] // frames.heard.shape[1], axis=1)
        energies, weights = _energies(values, heard=heard), _energies_heard(recorded, each)
        # Each passage has one vote at a point, however long it stays there.
        stays = np.bincount(each.path, minlength=len(mean))[each.path]
        sums += np.bincount(each.path, energies / stays, len(mean))
        counts += np.bincount(each.path, weights / stays, len(mean))
    known = np.flatnonzero(smoothed(counts, POINTS_PER_FRAME) > TINY)
    means = smoothed(sums / (counts + TINY), POINTS_PER_FRAME, counts)
    return np.interp(np.arange(len(mean)), known, means[known]) if len(known) else means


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


def _clock(steps: Doubles, still: Flags) -> tuple[Doubles, np.ndarray]:
    """New places for points that are these steps apart, and the kinds of the new points."""
    steps = steps.copy()
    for start, stop in spans_of(still):
        steps[start:stop] = min(_WAIT_POINTS / (stop - start), 1)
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
