"""Raw windows to network input: the one preprocessing for training, export and live use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.features.amplitude import amplitude_features
from csi_edge.features.antennas import antenna_ratios
from csi_edge.features.phase import phase_features
from csi_edge.features.samples import as_complex, as_samples, require_phase
from csi_edge.features.settings import FeatureSettings
from csi_edge.features.wavelet import dwt_denoise


def extract(windows: NDArray[Any], settings: FeatureSettings) -> NDArray[np.float32]:
    """(..., R, T, S) complex or amplitude, or int16 (..., R, T, S, 2) -> (..., C, T, columns)."""
    if not settings.needs_phase:
        return _amplitude(windows, settings)
    samples = as_samples(windows)
    require_phase(samples, settings.columns[0])
    if settings.has_phase_steps:
        return _with_phase_steps(samples, settings)
    if settings.has_antenna_ratios:
        amplitude = _amplitude(samples, settings)
        ratios = antenna_ratios(samples, settings.columns, settings.partners)
        return np.concatenate([amplitude, ratios], axis=-3)
    phase = phase_features(as_complex(samples), settings.columns, "sanitized" in settings.signal)
    if settings.signal == "sanitized_phase":
        return phase
    return np.concatenate([_amplitude(windows, settings), phase], axis=-3)


def _with_phase_steps(samples: NDArray[Any], settings: FeatureSettings) -> NDArray[np.float32]:
    features = amplitude_features(
        samples, settings.scaling, settings.columns, settings.remove_gain, phase_steps=True
    )
    if settings.denoising:
        features[..., : features.shape[-3] // 2, :, :] = _amplitude(samples, settings)
    return features


def _amplitude(windows: NDArray[Any], settings: FeatureSettings) -> NDArray[np.float32]:
    if (denoising := settings.denoising) is None:
        return amplitude_features(windows, settings.scaling, settings.columns, settings.remove_gain)
    # The gain goes first: its steps are edges that the wavelets would keep.
    amplitude = amplitude_features(windows, "linear", settings.columns, settings.remove_gain)
    denoised = dwt_denoise(amplitude, denoising.wavelet, denoising.level, denoising.rule)
    if settings.scaling == "linear":
        return denoised
    # Ringing beside a deep fade can undershoot zero, which has no logarithm.
    floor = 0.01 * amplitude.mean((-2, -1), keepdims=True)
    return amplitude_features(np.maximum(denoised, floor), settings.scaling)
