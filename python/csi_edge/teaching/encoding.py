"""Choosing how a site's ticks become frames: the components that move, and the noise in them."""

from collections.abc import Sequence

import numpy as np

from csi_edge.cycles.frames import Encoding, Flags, Floats, change_filter, filtered, roughness
from csi_edge.features.settings import FeatureSettings

COMPONENTS = 32  # for each receiver
LEAST_FRAME_RATE_HZ, MOST_FRAME_RATE_HZ = 25.0, 200.0
_FRAMES_PER_PERIOD = 6  # of the fastest change that matters
_WINDOW = 24  # frames over which energy is measured
_MOST_WINDOWS = 1500
_WHITENING = 0.35  # 0.5 would make all components equally strong
_BURSTS = 4.0  # the most by which noise is taken to exceed that of the calm windows
_COLOUR = 4.0  # how far above its white part the noise of a rest may lie
_RIDING_DEPTH = 0.16  # by how much of their mean the amplitudes vary within most windows
_RIDING_ENERGY = 10.0  # times the noise
_TINY = 1e-10


def ticks_per_frame(samples: Sequence[Floats], rate_hz: float) -> int:
    """As many as can be averaged without blurring the motion in these (receivers, ticks, bands)."""
    least, most = int(np.ceil(rate_hz / MOST_FRAME_RATE_HZ)), int(rate_hz / LEAST_FRAME_RATE_HZ)
    if most <= least or not samples:
        return least
    ticks = samples[0].shape[1]
    taper = np.hanning(ticks)[:, None]
    spectra = (
        np.fft.rfft((each - each.mean(1, keepdims=True)) * taper, axis=1) for each in samples
    )
    power = np.sum([np.sum(np.abs(spectrum) ** 2, axis=(0, 2)) for spectrum in spectra], axis=0)
    excess = np.cumsum(np.maximum(power - 1.2 * np.median(power[len(power) // 2 :]), 0)[2:])
    fastest_hz = (2 + np.searchsorted(excess, 0.9 * excess[-1])) * rate_hz / ticks
    return int(np.clip(rate_hz / (_FRAMES_PER_PERIOD * fastest_hz), least, most))


def fit_encoding(
    runs: Sequence[tuple[Floats, Flags]], features: FeatureSettings, ticks: int, rate_hz: float
) -> Encoding:
    """`runs` are band amplitudes and their flags, at `rate_hz`, with `ticks` in each frame."""
    taps = change_filter(rate_hz)
    length = _WINDOW + len(taps) - 1
    step = max(_WINDOW // 2, sum(heard.shape[1] for _, heard in runs) // _MOST_WINDOWS)
    by_receiver = []
    for receiver in range(len(runs[0][0])):
        windows = [
            bands[receiver, first : first + length]
            for bands, heard in runs
            for first in range(0, heard.shape[1] - length + 1, step)
            if heard[receiver, first : first + length].all()
        ]
        silence = [np.zeros((length, runs[0][0].shape[2]))]
        by_receiver.append(_fit_receiver(np.array(windows or silence, np.float32), taps))
    basis, noise, usual, rough, shape, depth = (
        np.array(each, np.float32) for each in zip(*by_receiver, strict=True)
    )
    if (sees := usual > 0).any():
        basis[~sees], depth = 0, depth[sees]
    usual[~sees] = 2 * noise[~sees]
    rides = bool(depth.min() > _RIDING_DEPTH)
    return Encoding(features, ticks, rate_hz, basis, noise, usual, rough, shape, rides)


def _fit_receiver(
    windows: Floats, taps: Floats
) -> tuple[Floats, float, float, float, Floats, float]:
    """Principal components of the rates of change, each weighted by its share of signal.

    The usual energy is 0 if nothing moves.
    """
    change, rough = filtered(windows, taps), roughness(windows)
    energy = np.sum(change**2, axis=2, keepdims=True) + _TINY
    # A few wild packets, or a passer-by, must not claim the components.
    bounded = change * np.sqrt(np.minimum(1, np.quantile(energy, 0.9) / energy))
    bounded = bounded.reshape(-1, change.shape[2])
    variances, axes = np.linalg.eigh((bounded.T @ bounded).astype(np.float64) / len(bounded))
    variances = np.maximum(variances[::-1][:COMPONENTS], _TINY)
    axes = axes[:, ::-1][:, :COMPONENTS].astype(np.float32)

    rough = np.mean((rough @ axes) ** 2, axis=1)
    calm = rough.sum(axis=1) <= np.quantile(rough.sum(axis=1), 0.3)
    white = rough[calm].mean(axis=0)
    # Real noise comes in bursts, as from a subcarrier that flickers. Quick motion is rough too.
    bursts = np.clip(rough.mean(axis=0), white, _BURSTS * white)
    gains = np.sqrt(np.maximum(1 - bursts / variances, 0.02)) * variances**-_WHITENING
    basis = (axes * gains).astype(np.float32)

    energies = np.mean(np.sum((change @ basis) ** 2, axis=2), axis=1)
    noise = 1.15 * float(white @ gains**2) + _TINY
    lowest, low, higher = np.quantile(energies, [0.02, 0.08, 0.12])
    if higher < 1.5 * lowest and low < _COLOUR * noise:
        noise = max(noise, 1.1 * low)  # the quietest windows are all alike: they are rests
    moving = energies[energies > 1.5 * noise]
    usual = float(np.median(moving)) if len(moving) > 0.02 * len(energies) else 0.0
    in_motion = energies >= usual / 2
    own_rough = max(float(np.quantile(rough[in_motion] @ gains**2, 0.6)), noise)
    shape = windows.mean(axis=(0, 1))
    depth = np.quantile(windows.std(axis=1).mean(axis=1), 0.25) / (shape.mean() + _TINY)
    return basis, noise, usual, own_rough, shape, float(depth) * (usual > _RIDING_ENERGY * noise)
