"""A motion's usual frames, and how a performance of it is laid along them (time warping)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from csi_edge import _engine
from csi_edge.cycles.frames import Floats, Frames, moving_sums

Path = NDArray[np.int32]  # the point of each frame

WHOLE = 0.95  # of a template: a path that gets this far is a whole cycle
LOOSE_THRESHOLD = 0.4  # for aligning, where the threshold decides nothing
_START_POINTS = 5  # among which a performance may begin
_TIMING_REACH = 3  # points on each side that smooth the time at which one is passed
_SHORT = 0.3  # frames' worth of length, below which a direction says nothing
_DOUBT = 2.0  # frames' worth of good likeness that each window starts with


@dataclass(frozen=True)
class Template:
    """One point for each frame of a performance at the usual speed."""

    points: Floats  # (points, receivers, components), with a mean squared length of 1
    levels: Floats  # (points, receivers), as those of frames
    endless: bool = False  # its last point leads to its first

    def __len__(self) -> int:
        return len(self.points)

    @staticmethod
    def of(frames: Frames, endless: bool = False) -> "Template":
        """From a single performance."""
        return average([Samples.at(frames, np.arange(len(frames)))], endless)

    def from_point(self, point: int) -> "Template":
        """The same endless cycle, begun elsewhere."""
        points, levels = (np.roll(each, -point, axis=0) for each in (self.points, self.levels))
        return Template(points, levels, self.endless)

    @cached_property
    def energies(self) -> Floats:
        return np.asarray(np.einsum("prk,prk->pr", self.points, self.points))

    def scoring(self, threshold: float) -> Floats:
        """Vectors whose dot product with a frame's is positive where its likeness is above this.

        The product is the directions' own, less `threshold` times their mean squared length.
        """
        costs = np.hstack([self.energies, np.ones((len(self), 1), np.float32)])
        return np.hstack([self.points.reshape(len(self), -1), np.float32(-threshold / 2) * costs])

    def fit(self, frames: Frames, from_anywhere: bool = False, drop: float = 0.0) -> "Fit":
        entries = len(self) if from_anywhere else _START_POINTS
        path = _engine.align(frames.vectors, frames.still, self._loose_scoring, entries, drop)
        return Fit(self, frames[: len(path)], path)

    @cached_property
    def _loose_scoring(self) -> Floats:
        return self.scoring(LOOSE_THRESHOLD)


@dataclass(frozen=True)
class Fit:
    """Frames laid along a template."""

    template: Template
    frames: Frames
    path: Path

    @cached_property
    def agreement(self) -> Floats:
        """(frames, receivers): each frame's dot product with its point."""
        points = self.template.points[self.path]
        directions = self.frames.directions.reshape(points.shape)
        return np.asarray(np.einsum("trk,trk->tr", directions, points))

    @cached_property
    def expected(self) -> Floats:
        """What `agreement` would be if the frames were the points."""
        energies = self.template.energies[self.path]
        return np.asarray(self.frames.weights * energies * ~self.frames.still[:, None])

    @cached_property
    def likeness(self) -> float:
        """About 1 for the same motion, however noisy the frames are, and near 0 for another."""
        lengths = float(self.expected.sum() * self.frames.activity.sum()) ** 0.5
        return float(self.agreement.sum()) / max(lengths, 1)

    @cached_property
    def correlation(self) -> float:
        """Unlike `likeness` it counts noise and still frames, so noise does not raise it."""
        energies = self.frames.weights * self.template.energies[self.path]
        lengths = float(self._own_energies.sum() * energies.sum()) ** 0.5
        return float(self.agreement.sum()) / max(lengths, 1)

    @cached_property
    def _own_energies(self) -> Floats:
        directions = self.frames.directions.reshape(*self.frames.weights.shape, -1)
        energies = np.einsum("trk,trk->tr", directions, directions)
        return np.asarray(energies / np.maximum(self.frames.weights, 1e-3))

    @property
    def reach(self) -> float:
        """The share of the template that lies behind the last frame."""
        return (int(self.path[-1]) + 1) / len(self.template)

    @property
    def joined(self) -> bool:
        """Whether it begins in mid-cycle."""
        return bool(self.path[0] > max((1 - WHOLE) * len(self.template), _START_POINTS))

    @property
    def is_whole(self) -> bool:
        return self.reach >= WHOLE and not self.joined

    def local_likeness(self, width: int, usual: float) -> NDArray[np.float64]:
        """Around each frame, as a share of the `usual` likeness.

        Unlike `likeness`, it is not lowered by whatever else moves, so long as that is faint.
        """
        scale = (float(self.frames.activity.sum()) / max(float(self.expected.sum()), 1)) ** 0.5
        agreement, expected, own = self._sums(width).sum(axis=2)
        # A slow cycle's frames are shorter than their points, and no less alike for that.
        expected = np.minimum(expected, np.sqrt(np.abs(expected * own)))
        return np.asarray((agreement / max(usual * scale, 1e-3) + _DOUBT) / (expected + _DOUBT))

    def local_cosines(self, width: int) -> NDArray[np.float64]:
        """(frames, receivers): between the frames around each and their points; 1 at rest."""
        agreement, expected, own = self._sums(width)
        return np.asarray((agreement + _SHORT) / (np.sqrt(np.abs(expected * own)) + _SHORT))

    def _sums(self, width: int) -> NDArray[np.float64]:
        products = np.stack([self.agreement, self.expected, self._own_energies], axis=1)
        return around(products, width).swapaxes(0, 1)

    @cached_property
    def times(self) -> NDArray[np.float64]:
        """When each point was passed, in frames. It is NaN at points that the path leaves out."""
        passed, firsts, counts = np.unique(self.path, return_index=True, return_counts=True)
        points = np.arange(passed[0], passed[-1] + 1)
        delay = np.interp(points, passed, firsts + (counts - 1) / 2) - points
        times, width = np.full(len(self.template), np.nan), 2 * _TIMING_REACH + 1
        times[points] = points + around(delay, width) / around(np.ones(len(points)), width)
        return times


@dataclass(frozen=True)
class Samples:
    """Frames at each point of a template. Sums of them are sums of performances."""

    directions: Floats  # (points, receivers, components), times the weights
    levels: Floats  # (points, receivers), times the weights
    weights: Floats  # (points, receivers)

    @staticmethod
    def at(frames: Frames, times: NDArray[np.floating | np.integer]) -> "Samples":
        """Interpolated between frames, and without weight where the time is NaN."""
        known = ~np.isnan(times)
        times = np.where(known, times, 0).clip(0, len(frames) - 1)
        before = times.astype(np.intp)
        after, share = np.minimum(before + 1, len(frames) - 1), (times - before)[:, None]
        early, late = (np.float32(1) * known[:, None] * each for each in (1 - share, share))
        directions, levels, weights = (
            (values[before] * early + values[after] * late).astype(np.float32)
            for values in (frames.directions, frames.levels * frames.weights, frames.weights)
        )
        return Samples(directions.reshape(*weights.shape, -1), levels, weights)


def average(samples: Sequence[Samples], endless: bool) -> Template:
    weights = np.sum([each.weights for each in samples], axis=0).clip(1e-3)
    points = np.sum([each.directions for each in samples], axis=0) / weights[..., None]
    heard = max(int(points.any(axis=(0, 2)).sum()), 1)
    points /= max(float(np.sum(points**2) / (len(points) * heard)) ** 0.5, 1e-6)
    return Template(points, np.sum([each.levels for each in samples], axis=0) / weights, endless)


def resampled(fits: Sequence[Fit]) -> list[Samples]:
    """The performances at new points, which are a frame apart at their usual timing."""
    steps = np.diff([fit.times for fit in fits], axis=1)
    known = ~np.isnan(steps)
    steps = np.where(known, steps, 0)
    paces = steps.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    # A point that nobody passed keeps its distance.
    usual = ((steps / np.maximum(paces, 0.1)).sum(axis=0) + 1e-3) / (known.sum(axis=0) + 1e-3)
    clock = np.r_[0, np.cumsum(usual)] * np.median(paces)
    points = np.arange(len(clock))
    places = np.interp(np.linspace(0, clock[-1], max(round(clock[-1]) + 1, 2)), clock, points)
    return [Samples.at(fit.frames, np.interp(places, points, fit.times)) for fit in fits]


def around(values: NDArray[np.generic], width: int) -> NDArray[np.float64]:
    """Sums over a window that is centred on each entry."""
    padded = np.zeros((len(values) + width - 1, *values.shape[1:]))
    padded[width // 2 : width // 2 + len(values)] = values
    return moving_sums(padded, width)
