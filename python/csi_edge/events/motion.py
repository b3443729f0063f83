"""How much moves, and what the channel looks like, both without a network."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from csi_edge._streams import MotionMeter
from csi_edge.features.samples import as_complex
from csi_edge.features.spec import SHAPE_BANDS, MeterSettings
from csi_edge.streams.timing import Rows, Ticks

Amplitudes = NDArray[np.float32]  # (receivers, packets, columns); each packet's mean is 1

_FLOOR = 0.01
LEVELS_PER_S = 30
# Lag and smoothing in seconds. The later ones see fainter motions, and blur their ends more.
SCALES = ((0.13, 0.3), (0.27, 0.6), (0.45, 1.0))


@lru_cache(maxsize=8)
def _indices(columns: tuple[int, ...]) -> NDArray[np.intp]:
    return np.array(columns)


def amplitudes(rows: Rows, columns: tuple[int, ...]) -> Amplitudes:
    found: Amplitudes = np.abs(as_complex(rows)).take(_indices(columns), axis=-1)
    found /= np.maximum(found.mean(-1, keepdims=True), np.float32(1e-30))
    return found


def channel_shape(found: Amplitudes) -> NDArray[np.float64]:
    """The mean amplitude in a few bands of each receiver, in dB. It changes when an antenna is
    moved."""
    bands = np.array_split(found.mean(1), min(SHAPE_BANDS, found.shape[2]), axis=1)
    levels = np.stack([band.mean(1, dtype=np.float64) for band in bands], axis=1)
    shape: NDArray[np.float64] = 20 * np.log10(levels.ravel() + _FLOOR)
    return shape


def shape_distances(shapes: NDArray[np.float64], shape: NDArray[np.float64]) -> NDArray[np.float64]:
    distances: NDArray[np.float64] = np.sqrt(np.mean((shapes - shape) ** 2, axis=-1))
    return distances


def continued(ticks: Ticks, first: int, stop: int) -> Ticks:
    """Maps ticks outside a rest back into it by mirroring, which gives more rest with the same
    noise."""
    last = max(stop - 1 - first, 0)
    folded: Ticks = first + last - np.abs((ticks - first) % max(2 * last, 1) - last)
    return folded


def meter_settings(
    columns: tuple[int, ...], rate_hz: float, packets: int, scale: tuple[float, float] = SCALES[0]
) -> MeterSettings:
    step = min(max(1, int(rate_hz / LEVELS_PER_S)), packets)
    per_second = min(rate_hz / step, 2 * LEVELS_PER_S)
    lag, smoothing = (round(seconds * per_second) for seconds in scale)
    return MeterSettings(columns, step, max(2, lag), max(5, smoothing | 1))


def motion_levels(rows: Rows, meter: MeterSettings) -> NDArray[np.float64]:
    """A level for each packet of (receivers, packets, subcarriers); NaN for the first few.

    It is about 0 at rest whatever the noise, and up to 1 while something moves. See
    csrc/streams/motion_meter.h.
    """
    measure = MotionMeter(meter.columns, meter.lag, meter.smoothing).push
    return np.array(measure(np.ascontiguousarray(rows)))
