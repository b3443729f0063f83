"""How much moves, and what the channel looks like, both without a network."""

import math
from collections import deque
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from csi_edge.features.samples import as_complex
from csi_edge.features.spec import SHAPE_BANDS, MeterSettings
from csi_edge.streams.timing import Rows, Ticks

Amplitudes = NDArray[np.float32]  # (receivers, packets, columns); each packet's mean is 1

_FLOOR = 0.01
_BAND_WIDTH, _LEAST_BANDS = 8, 6


@lru_cache(maxsize=8)
def _indices(columns: tuple[int, ...]) -> NDArray[np.intp]:
    return np.array(columns)


def amplitudes(rows: Rows, columns: tuple[int, ...]) -> Amplitudes:
    found: Amplitudes = np.abs(as_complex(rows)).take(_indices(columns), axis=-1)
    found /= np.maximum(found.mean(-1, keepdims=True), np.float32(1e-30))
    return found


def channel_shape(found: Amplitudes) -> NDArray[np.float64]:
    """The mean amplitude in a few bands of each receiver, in dB: the print of a placement."""
    bands = np.array_split(found.mean(1), min(SHAPE_BANDS, found.shape[2]), axis=1)
    levels = np.stack([band.mean(1, dtype=np.float64) for band in bands], axis=1)
    shape: NDArray[np.float64] = 20 * np.log10(levels.ravel() + _FLOOR)
    return shape


def shape_distances(shapes: NDArray[np.float64], shape: NDArray[np.float64]) -> NDArray[np.float64]:
    distances: NDArray[np.float64] = np.sqrt(np.mean((shapes - shape) ** 2, axis=-1))
    return distances


def continued(ticks: Ticks, first: int, stop: int) -> Ticks:
    """Ticks outside a rest, mirrored back and forth into it: more rest, with the same noise."""
    last = max(stop - 1 - first, 0)
    folded: Ticks = first + last - np.abs((ticks - first) % max(2 * last, 1) - last)
    return folded


class MotionMeter:
    """The motion level: about 0 at rest whatever the noise, and up to 1 while something moves.

    It is the correlation, across subcarriers, between the change from packet t - lag to t and the
    change one packet earlier. Four different packets share no noise, so only a change that goes
    on correlates. Motion moves neighbouring subcarriers together and noise does not, so only the
    part that a band shares counts. A running median removes single steps of the channel.
    """

    def __init__(self, settings: MeterSettings) -> None:
        self._lag = settings.lag
        self._band_width = min(_BAND_WIDTH, max(1, len(settings.columns) // _LEAST_BANDS))
        self._band_starts = np.arange(0, len(settings.columns), self._band_width)
        self._earlier: Amplitudes | None = None
        self._recent: deque[float] = deque(maxlen=settings.smoothing)

    def push(self, found: Amplitudes) -> list[float]:
        """A level for each packet; NaN until enough different packets have come."""
        if self._earlier is None:
            self._earlier = found[:, :1].repeat(self._lag + 1, axis=1)
        joined = np.concatenate([self._earlier, found], axis=1)
        self._earlier = joined[:, -self._lag - 1 :]
        recent, levels = self._recent, []
        for correlation in self._correlations(joined):
            if not math.isnan(correlation):
                recent.append(correlation)
            enough = 2 * len(recent) > (recent.maxlen or 0)
            levels.append(sorted(recent)[(len(recent) - 1) // 2] if enough else math.nan)
        return levels

    def _correlations(self, joined: Amplitudes) -> list[float]:
        change = joined[:, self._lag :] - joined[:, : -self._lag]
        size = np.sqrt((change * change).sum(-1))
        bands = np.add.reduceat(change, self._band_starts, axis=-1)
        products = (bands[:, 1:] * bands[:, :-1]).sum(-1)
        sizes = size[:, 1:] * size[:, :-1] * self._band_width
        # A packet that is held over a gap would correlate with itself.
        fresh = (joined[:, 1:] != joined[:, :-1]).any(-1)
        valid = fresh[:, self._lag :] & fresh[:, : -self._lag] & (sizes > 0)
        with np.errstate(invalid="ignore", divide="ignore"):
            means = np.where(valid, products / sizes, 0).sum(0) / valid.sum(0)
        correlations: list[float] = means.tolist()
        return correlations
