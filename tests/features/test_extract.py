from dataclasses import replace

import numpy as np
import pytest

from csi_edge import InputError, dwt_denoise, preprocess
from csi_edge.features.extract import extract
from csi_edge.features.settings import Denoising, FeatureSettings
from tests.engine.random_stages import random_csi

COLUMNS = (*range(20, 32), *range(1, 12))


def test_denoising_comes_between_the_mask_and_the_scaling():
    amplitude = np.random.default_rng(0).uniform(50, 60, (2, 40, 32)).astype(np.float32)
    denoised = dwt_denoise(amplitude[..., list(COLUMNS)], "haar", 2)
    for scaling, wanted in (("linear", denoised), ("standardized", preprocess(denoised))):
        settings = FeatureSettings(COLUMNS, scaling=scaling, denoising=Denoising("haar", 2))
        np.testing.assert_allclose(extract(amplitude, settings), wanted, atol=2e-3)


def test_sanitising_removes_each_packets_offset_and_slope():
    rng = np.random.default_rng(0)
    clean = np.exp(1j * rng.normal(0, 0.1, (1, 30, 32)))
    offset, slope = rng.normal(0, [[[0.3]], [[0.01]]], (2, 30, 1))
    disturbed = clean * np.exp(1j * (offset + slope * np.fft.fftfreq(32, 1 / 32)))
    settings = FeatureSettings(COLUMNS, signal="sanitized_phase")
    np.testing.assert_allclose(extract(disturbed, settings), extract(clean, settings), atol=1e-4)


def test_phase_channels_follow_the_amplitude_channels():
    turning = np.exp(1j * np.arange(30))[:, None] * np.abs(
        random_csi(np.random.default_rng(0), (3, 2, 30, 32))
    )
    features = extract(turning, FeatureSettings(COLUMNS, signal="amplitude_unwrapped_phase"))
    np.testing.assert_array_equal(features[:, :2], extract(turning, FeatureSettings(COLUMNS)))
    ramp = (np.arange(30) - 14.5) / np.arange(30).std()
    assert np.abs(features[:, 2:] - ramp[:, None]).max() < 1e-4


def test_phase_steps_ignore_each_packets_gain_phase_and_timing():
    rng = np.random.default_rng(0)
    clean = random_csi(rng, (2, 30, 32))
    log_gain, offset, slope = rng.normal(0, 1, (3, 2, 30, 1))
    disturbed = clean * np.exp(log_gain + 1j * (offset + slope * np.fft.fftfreq(32, 1 / 32)))
    settings = FeatureSettings(COLUMNS, True, "centered", "amplitude_phase_steps")
    found = extract(disturbed, settings)
    np.testing.assert_allclose(found, extract(clean, settings), atol=1e-4)
    np.testing.assert_array_equal(
        found[:2], extract(disturbed, replace(settings, signal="amplitude"))
    )
    assert found[2:].std() > 0.1


def test_denoising_leaves_the_phase_steps_alone():
    csi = random_csi(np.random.default_rng(0), (3, 2, 40, 32))
    plain = FeatureSettings(COLUMNS, signal="amplitude_phase_steps")
    denoised = replace(plain, denoising=Denoising("haar", 2))
    amplitudes = extract(csi, replace(denoised, signal="amplitude"))
    wanted = np.concatenate([amplitudes, extract(csi, plain)[:, 2:]], 1)
    np.testing.assert_array_equal(extract(csi, denoised), wanted)


@pytest.mark.parametrize("signal", ["sanitized_phase", "amplitude_phase_steps"])
@pytest.mark.parametrize("kind", [np.float32, np.complex64])
def test_phase_is_not_invented_for_amplitudes(signal, kind):
    with pytest.raises(InputError, match="amplitudes only"):
        extract(np.ones((1, 8, 32), kind), FeatureSettings(COLUMNS, signal=signal))
