"""Ticks as frames: the channel's amplitudes, in the few components that the robot changes.

The channel depends on the arm's pose and not on its speed, so the frames of a cycle run along one
curve however fast it goes and wherever it waits. Echoes add, so noise and other machines leave that
curve as it is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from csi_edge import _engine
from csi_edge.features.amplitude import amplitude_features
from csi_edge.features.settings import FeatureSettings
from csi_edge.streams.timing import Rows

if TYPE_CHECKING:
    from csi_edge.streams.recording import Timeline

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Flags = NDArray[np.bool_]
Numbers = NDArray[np.floating] | NDArray[np.integer] | Flags

MOST_BANDS = 64
MARGIN = 2  # frames on each side of a tick, which show whether it is wild or a mere copy
FORGETTING = 0.25  # the share of each frame's change that its recent level takes up
TINY = 1e-12
_WILD = 4  # times the squared distance between its neighbours: a packet so far from both is wild
_SAMPLES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Frames:
    """Consecutive frames."""

    values: Floats  # (frames, receivers x components)
    heard: Flags  # (frames, receivers): where it is false, the values mean nothing
    forgetting: float = FORGETTING

    def __len__(self) -> int:
        return len(self.heard)

    def __getitem__(self, part: slice) -> "Frames":
        return Frames(self.values[part], self.heard[part], self.forgetting)

    @staticmethod
    def joined(parts: Sequence["Frames"]) -> "Frames":
        values, heard = zip(*((part.values, part.heard) for part in parts), strict=True)
        return Frames(np.concatenate(values), np.concatenate(heard), parts[0].forgetting)

    @property
    def heard_values(self) -> Flags:
        """`heard` in the shape of `values`."""
        return np.repeat(self.heard, self.values.shape[1] // self.heard.shape[1], axis=1)

    @cached_property
    def change(self) -> Floats:
        """What each frame adds to the recent level, so without the room and its slow drift."""
        return _engine.high_pass(self.values, self.heard, self.forgetting)


@dataclass(frozen=True)
class Encoding:
    """How one site's ticks become frames. An energy is the squared length of a frame's change."""

    features: FeatureSettings
    ticks_per_frame: int
    rate_hz: float  # of the frames
    basis: Floats  # (receivers, bands, components)
    shape: Floats  # (receivers, bands): the mean amplitudes, which change with the room
    noise: Floats  # (receivers,): the energy at rest
    usual: Floats  # (receivers,): the energy in motion
    forgetting: float = FORGETTING
    blur: float = 0.0  # frames, the deviation of a Gaussian; only version 2's templates need it

    @cached_property
    def sees(self) -> Flags:
        """Each receiver. One that showed no movement in teaching would only add noise."""
        return np.asarray(self.basis.any(axis=(1, 2)))

    @cached_property
    def quiet(self) -> Floats:
        """For each receiver, the energy that parts rest from movement."""
        return np.asarray(self.noise * np.cbrt(self.usual / self.noise) * self.sees)

    @property
    def blur_reach(self) -> int:
        """How many frames on each side a frame depends on."""
        return round(2 * self.blur)

    def power(self, changes: Floats) -> Floats:
        """The squared lengths of these changes of frames as amplitudes, so without whitening."""
        inverses = np.linalg.pinv(self.basis)
        metrics = inverses @ inverses.swapaxes(1, 2)
        rows = changes.reshape(-1, len(self.basis), self.basis.shape[2]).swapaxes(0, 1)
        return np.asarray(np.einsum("rtc,rtc->t", rows @ metrics, rows).reshape(changes.shape[:-1]))

    def encode(self, bands: Floats, heard: Flags) -> Frames:
        """From (receivers, frames, bands), and (receivers, frames)."""
        values = (bands - self.shape[:, None]) @ self.basis
        if self.blur_reach:
            distances = np.arange(-self.blur_reach, self.blur_reach + 1) / self.blur
            taps = np.exp(-(distances**2) / 2)
            padded = np.pad(values, ((0, 0), (self.blur_reach,) * 2, (0, 0)), "edge")
            windows = np.lib.stride_tricks.sliding_window_view(padded, len(taps), axis=1)
            values = windows @ (taps / taps.sum()).astype(np.float32)
        return Frames(
            np.hstack(list(values)), np.ascontiguousarray(heard.T & self.sees), self.forgetting
        )


def band_amplitudes(
    rows: Rows, measured: Flags, features: FeatureSettings, ticks_per_frame: int
) -> tuple[Floats, Flags]:
    """Raw ticks -> (receivers, frames, bands), and whether each was heard.

    The ticks are those of whole frames, and of MARGIN more at each end. A frame is the mean of its
    sound ticks. A wild packet is not sound, nor is one that fills three frames, as in a gap.
    """
    amplitudes = amplitude_features(rows, "linear", features.columns, features.remove_gain)
    bands, margin = amplitudes @ _band_means(len(features.columns)), MARGIN * ticks_per_frame
    steps = squares(bands[:, 1:] - bands[:, :-1])
    sound = measured.copy()
    skips = squares(bands[:, 2:] - bands[:, :-2])
    sound[:, 1:-1] &= np.minimum(steps[:, :-1], steps[:, 1:]) <= _WILD * skips
    if (copies := steps <= TINY * squares(bands[:, 1:])).any():
        for receiver, own in enumerate(copies):
            for first, last in spans_of(own):
                sound[receiver, first : last + 1] &= last - first < margin
    bands, sound = bands[:, margin:-margin], sound[:, margin:-margin]
    if ticks_per_frame == 1:
        return bands, sound
    weights = sound.reshape(len(rows), -1, 1, ticks_per_frame).astype(np.float32)
    counts = weights.sum(axis=3)
    sums = weights @ bands.reshape(len(rows), -1, ticks_per_frame, bands.shape[2])
    return sums[:, :, 0] / np.maximum(counts, 1), counts[..., 0] > 0


def read_bands(
    timeline: "Timeline", first: int, count: int, features: FeatureSettings, ticks_per_frame: int
) -> tuple[Floats, Flags]:
    """`count` frames of a recording, from the tick `first` on, in half precision if it will do."""
    receivers = len(timeline.recording.streams)
    # Amplitudes with their gain removed are about 1. Others may be of any size.
    kind = np.float16 if features.remove_gain else np.float32
    bands = np.empty((receivers, count, band_count(len(features.columns))), kind)
    heard = np.empty((receivers, count), np.bool_)
    step = max(1, _SAMPLES_AT_ONCE // (receivers * len(features.columns) * ticks_per_frame))
    for part in pieces(count, step):
        start = first + (part.start - MARGIN) * ticks_per_frame
        ticks = start, (part.stop - part.start + 2 * MARGIN) * ticks_per_frame
        rows = timeline.cut(*ticks), timeline.measured(*ticks)
        bands[:, part], heard[:, part] = band_amplitudes(*rows, features, ticks_per_frame)
    return bands, heard


def band_count(columns: int) -> int:
    return min(columns, MOST_BANDS)


@lru_cache(maxsize=4)
def _band_means(columns: int) -> Floats:
    bands = band_count(columns)
    members = np.eye(bands, dtype=np.float32)[np.arange(columns) * bands // columns]
    return np.asarray(members / members.sum(axis=0))


def pieces(count: int, size: int) -> Iterator[slice]:
    return (slice(first, min(first + size, count)) for first in range(0, count, size))


def squares(vectors: Floats) -> Floats:
    """The squared lengths along the last axis."""
    return np.asarray(np.einsum("...d,...d->...", vectors, vectors))


def around(values: Numbers, reach: int) -> Doubles:
    """Along the first axis, the sum of each entry and of `reach` entries on each side of it."""
    totals = np.zeros((len(values) + 2 * reach + 1, *values.shape[1:]))
    np.cumsum(values, axis=0, out=totals[reach + 1 : len(values) + reach + 1])
    totals[len(values) + reach + 1 :] = totals[len(values) + reach]
    return totals[2 * reach + 1 :] - totals[: len(values)]


def smoothed(values: Numbers, reach: int, weights: Numbers | None = None) -> Doubles:
    """As `around`, but the weighted mean. It is 0 where nothing has weight."""
    weights = np.ones(len(values)) if weights is None else weights
    return around(values * weights, reach) / (around(weights, reach) + TINY)


def spans_of(flags: Flags) -> list[tuple[int, int]]:
    """The start and stop of each stretch that is true."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
