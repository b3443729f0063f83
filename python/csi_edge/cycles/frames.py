"""Ticks as frames: the direction in which each receiver's channel is changing.

A frame is a rate of change, so whatever is constant or slow in the channel drops out: the room,
its drift, and the pose of an arm that stands. It is scaled to about length 1 while the arm moves,
so that it is much the same at any speed.

Where the radio rides on the robot, the channel changes so much that drift is nothing beside it.
There a frame also holds the channel itself, which is still alike on laps a centimetre apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from csi_edge.features.amplitude import amplitude_features
from csi_edge.features.settings import FeatureSettings
from csi_edge.streams.timing import Rows

if TYPE_CHECKING:
    from csi_edge.streams.recording import Timeline

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]

MOST_BANDS = 64
_SMOOTHING_S = 0.055  # the deviation of the Gaussian whose derivative gives the rate of change
_SMOOTHING_FRAMES = (0.7, 1.7)  # its least and its most
_STILL_REACH = 3  # frames on each side that decide whether one is still
_MENDING_REACH = 2
_WILD = 4  # times the squared steps around it: a lone packet that jumps so far is no motion
_SOFT_SHARE = 0.1  # of the usual energy in motion: a frame with less counts for little
_DISTURBED = 2.5  # times the usual roughness
_SAMPLES_AT_ONCE = 1 << 20
_BLOCK = 4096  # frames
_TINY = np.float32(1e-12)


@dataclass(frozen=True)
class Frames:
    """Consecutive frames. A receiver that was not heard has no weight."""

    # (frames, receivers x (components + 1) + 1): directions times weights, weights, and activity,
    # which is the squared length that the directions have beyond their noise.
    vectors: Floats
    still: Flags  # (frames,)
    levels: Floats  # (frames, receivers): log energy over the usual one in motion
    disturbed: Flags  # (frames,) by something far quicker than the robot: a passer-by, or noise

    def __len__(self) -> int:
        return len(self.still)

    def __getitem__(self, part: slice) -> "Frames":
        return Frames(self.vectors[part], self.still[part], self.levels[part], self.disturbed[part])

    @staticmethod
    def joined(parts: Sequence["Frames"]) -> "Frames":
        return Frames(
            np.concatenate([part.vectors for part in parts]),
            np.concatenate([part.still for part in parts]),
            np.concatenate([part.levels for part in parts]),
            np.concatenate([part.disturbed for part in parts]),
        )

    @property
    def directions(self) -> Floats:
        return self.vectors[:, : -1 - self.levels.shape[1]]

    @property
    def weights(self) -> Floats:
        return self.vectors[:, -1 - self.levels.shape[1] : -1]

    @property
    def activity(self) -> Floats:
        return self.vectors[:, -1]

    @property
    def moving(self) -> Flags:
        """A frame without packets is neither still nor moving."""
        return np.asarray(~self.still & self.weights.any(axis=1))


@dataclass(frozen=True)
class Encoding:
    """How one site's ticks become frames. Energies are those of the components' rates of change."""

    features: FeatureSettings
    ticks_per_frame: int
    rate_hz: float  # of the frames
    basis: Floats  # (receivers, bands, components)
    noise: Floats  # (receivers,) energy at rest
    usual: Floats  # (receivers,) energy in motion, with the noise
    rough: Floats  # (receivers,) energy of the `roughness` that the robot and the noise make
    shape: Floats  # (receivers, bands) mean amplitudes, which change when a receiver is moved
    rides: bool = False  # the radio moves, or the robot changes the channel as much as if it did

    @property
    def components(self) -> int:
        """Of a frame, for each receiver."""
        return int(self.basis.shape[2]) * (2 if self.rides else 1)

    @property
    def margin(self) -> int:
        """How many frames on each side a frame depends on."""
        return len(change_filter(self.rate_hz)) // 2 + _STILL_REACH + _MENDING_REACH

    def encode(self, bands: Floats, heard: Flags) -> Frames:
        """The frames of (receivers, frames, bands), but for a `margin` at each end."""
        taps, inner = change_filter(self.rate_hz), slice(_STILL_REACH, -_STILL_REACH)
        channel = _mended(bands @ self.basis, self.noise)
        change = filtered(channel, taps)
        energy = np.einsum("rtk,rtk->tr", change, change)
        heard = heard[:, _MENDING_REACH:-_MENDING_REACH] & self.sees[:, None]
        weights = (moving_sums(heard.T, len(taps)) > 0.75 * len(taps)).astype(np.float32)
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1)
        # Bounded logarithms keep the edges of a rest sharp.
        votes = np.log((energy * weights).sum(1) / (weights @ self._still_below + _TINY) + _TINY)
        votes = moving_sums(votes.clip(-1, 1) * weights.any(axis=1), 2 * _STILL_REACH + 1)

        energy, weights, change = energy[inner], weights[inner], change[:, inner]
        if self.rides:
            window = np.hanning(len(taps) + 2 * _STILL_REACH + 2)[1:-1].astype(np.float32)
            place = filtered(channel - self.shape[:, None] @ self.basis, window)
            place *= np.sqrt(energy.T / (np.einsum("rtk,rtk->rt", place, place) + _TINY))[..., None]
            change = np.concatenate([change, place], axis=2) * np.float32(0.5**0.5)
        # A path waits through still frames for nothing, and would creep on with their noise.
        still = (votes < 0) & weights.any(axis=1)
        scale = self._gain / (energy + self._softness) * ~still[:, None]
        directions = change.transpose(1, 0, 2) * (weights * np.sqrt(scale))[..., None]
        activity = (weights * scale * np.maximum(energy - self.noise, 0)).sum(1, keepdims=True)
        vectors = np.hstack([directions.reshape(len(energy), -1), weights, activity])
        levels = np.log((energy + self._softness) / (self.usual + self._softness))
        rough = roughness(channel)
        width = rough.shape[1] - len(energy) + 1
        rough = moving_sums(np.einsum("rtk,rtk->tr", rough, rough), width) / width * (weights > 0)
        return Frames(
            vectors, still, levels, np.asarray((rough > _DISTURBED * self.rough).any(axis=1))
        )

    @cached_property
    def sees(self) -> Flags:
        """Each receiver. One that showed no movement in teaching would only add noise."""
        return np.asarray(self.basis.any(axis=(1, 2)))

    @cached_property
    def _softness(self) -> Floats:
        return self.noise + np.float32(_SOFT_SHARE) * self.usual

    @cached_property
    def _still_below(self) -> Floats:
        return np.asarray(self.noise * np.maximum(self.usual / self.noise, 2.4) ** np.float32(0.3))

    @cached_property
    def _gain(self) -> np.float32:
        """Makes the usual activity 1, however weak the echo."""
        activities = (self.usual - self.noise) / (self.usual + self._softness)
        return np.float32(1 / max(float(activities @ self.sees) / max(self.sees.sum(), 1), 0.1))


class FrameEncoder:
    """Encodes one unbroken signal piece by piece. A frame comes once its margin has arrived."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._kept: tuple[Floats, Flags] | None = None

    def push(self, bands: Floats, heard: Flags) -> Frames | None:
        margin = self._encoding.margin
        kept = self._kept or (bands[:, :1].repeat(margin, 1), heard[:, :1].repeat(margin, 1))
        bands, heard = np.concatenate([kept[0], bands], 1), np.concatenate([kept[1], heard], 1)
        self._kept = bands[:, -2 * margin :], heard[:, -2 * margin :]
        if heard.shape[1] <= 2 * margin:
            return None
        return self._encoding.encode(bands, heard)

    def whole(self, bands: Floats, heard: Flags) -> Iterator[Frames]:
        """All frames of a signal that is at hand, in parts that keep the working memory small."""
        for first in range(0, heard.shape[1], _BLOCK):
            block = slice(first, first + _BLOCK)
            if frames := self.push(bands[:, block].astype(np.float32, copy=False), heard[:, block]):
                yield frames
        if frames := self.finish():
            yield frames

    def finish(self) -> Frames | None:
        if self._kept is None:
            return None
        (bands, heard), margin = self._kept, self._encoding.margin
        return self.push(bands[:, -1:].repeat(margin, 1), heard[:, -1:].repeat(margin, 1))


def _mended(channel: Floats, noise: Floats) -> Floats:
    """Interpolates over lost and wild packets, and leaves out `_MENDING_REACH` at each end.

    A lost packet's tick repeats a neighbour. Of the two, it is the one beside the larger step.
    """
    steps = np.diff(channel, axis=1)
    steps = np.einsum("rtk,rtk->rt", steps, steps)
    repeats = steps < np.float32(1e-4) * noise[:, None]
    far_before, before, after, far_after = (steps[:, i : i - 3 or None] for i in range(4))
    lost = repeats[:, 1:-2] & (after > far_before) | repeats[:, 2:-1] & (before > far_after)
    lost |= np.minimum(before, after) > _WILD * (far_before + far_after + noise[:, None])
    receivers, frames = np.nonzero(lost)
    mended = channel[:, 2:-2]
    mended[lost] = (channel[receivers, frames + 1] + channel[receivers, frames + 3]) / 2
    return mended


def band_amplitudes(
    rows: Rows, measured: Flags, features: FeatureSettings, ticks_per_frame: int
) -> tuple[Floats, Flags]:
    """Raw ticks of whole frames -> (receivers, frames, bands), and whether each was heard."""
    amplitudes = amplitude_features(rows, "linear", features.columns, features.remove_gain)
    if ticks_per_frame > 1:
        by_frame = len(rows), -1, ticks_per_frame
        amplitudes = amplitudes.reshape(*by_frame, amplitudes.shape[-1]).mean(axis=2)
        measured = measured.reshape(by_frame).mean(axis=2) >= 0.5
    return amplitudes @ _band_means(len(features.columns)), measured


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
    for frame in range(0, count, step):
        ticks = first + frame * ticks_per_frame, min(step, count - frame) * ticks_per_frame
        rows, part = (timeline.cut(*ticks), timeline.measured(*ticks)), slice(frame, frame + step)
        bands[:, part], heard[:, part] = band_amplitudes(*rows, features, ticks_per_frame)
    heard[[each.is_frozen for each in timeline.recording.streams]] = False
    return bands, heard


def band_count(columns: int) -> int:
    return min(columns, MOST_BANDS)


@lru_cache(maxsize=4)
def _band_means(columns: int) -> Floats:
    bands = band_count(columns)
    members = np.eye(bands, dtype=np.float32)[np.arange(columns) * bands // columns]
    return np.asarray(members / members.sum(axis=0))


@lru_cache(maxsize=4)
def change_filter(rate_hz: float) -> Floats:
    """It passes white noise unchanged in power."""
    deviation = float(np.clip(_SMOOTHING_S * rate_hz, *_SMOOTHING_FRAMES))
    offsets = np.arange(-round(2.5 * deviation), round(2.5 * deviation) + 1)
    taps = offsets * np.exp(-0.5 * (offsets / deviation) ** 2)
    return np.asarray(taps / np.linalg.norm(taps), np.float32)


def filtered(values: Floats, taps: Floats) -> Floats:
    """Filters (..., frames, components) along the frames, which become `len(taps) - 1` fewer."""
    return np.asarray(taps @ sliding_window_view(values, len(taps), axis=-2).swapaxes(-1, -2))


def roughness(values: Floats) -> Floats:
    """Third differences along the frames: white noise passes whole, and smooth motion barely."""
    return np.asarray(np.diff(values, 3, axis=-2) / np.float32(20**0.5), np.float32)


def moving_sums(values: NDArray[np.generic], width: int) -> NDArray[np.float64]:
    """Of each `width` consecutive entries along the first axis."""
    totals = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(values, axis=0, out=totals[1:])
    return totals[width:] - totals[:-width]
