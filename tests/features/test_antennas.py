from dataclasses import replace

import numpy as np
import pytest

from csi_edge import InputError
from csi_edge.features.antennas import antenna_ratios, find_partners
from csi_edge.features.extract import extract
from csi_edge.features.noise import noise_levels
from csi_edge.features.settings import FeatureSettings
from tests.engine import reference
from tests.engine.random_stages import random_csi

COLUMNS = tuple(range(30))


def radios(*radio_of, packets=80):
    """Four windows. The channels of one radio share each packet's phase and gain."""
    rng = np.random.default_rng(0)
    channel = np.exp(2j * np.pi * rng.random((4, len(radio_of), 1, 30)))
    channel = channel + 0.2 * np.exp(0.3j * np.arange(packets))[:, None]
    offsets = rng.uniform(1, 3, (4, 3, packets, 1)) * np.exp(7j * rng.random((4, 3, packets, 1)))
    return channel, (channel * offsets[:, radio_of]).astype(np.complex64)


@pytest.mark.parametrize("columns", [range(30), [3], [*range(20, 29), 1, 2, 3, *range(5, 17)]])
@pytest.mark.parametrize("form", ["pairs", np.complex64, np.complex128])
def test_ratios_match_the_reference(columns, form):
    csi = random_csi(np.random.default_rng(0), (2, 3, 11, 30))
    pairs = np.stack([csi.real, csi.imag], -1).astype(np.int16)
    found = antenna_ratios(pairs if form == "pairs" else csi.astype(form), columns, (1, 2, 0))
    wanted = reference.antenna_ratios(csi[..., columns], [1, 2, 0])
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_a_packets_phase_and_gain_cancel_in_the_ratio():
    channel, measured = radios(0, 0)
    found, wanted = (antenna_ratios(each, COLUMNS, (1, 0)) for each in (measured, channel))
    assert wanted.std(2).mean() > 0.1
    np.testing.assert_allclose(np.diff(found, axis=2), np.diff(wanted, axis=2), atol=0.01)


@pytest.mark.parametrize(
    ("radio_of", "partners"),
    [
        ((0, 0, 0), (1, 2, 0)),
        ((0, 1, 0, 1), (2, 3, 0, 1)),
        ((0, 1), ()),
        ((0, 0, 1), ()),
        ((0,), ()),
    ],
)
def test_partners_are_the_antennas_of_one_radio(radio_of, partners):
    assert find_partners(radios(*radio_of)[1], COLUMNS) == partners


def test_ratios_refuse_amplitudes_and_partners_that_do_not_exist():
    settings = FeatureSettings(COLUMNS, signal="amplitude_antenna_ratios", partners=(1, 0))
    _, csi = radios(0, 0)
    assert extract(csi, settings).shape == (4, 6, 80, 30)
    with pytest.raises(InputError, match="amplitudes only"):
        extract(np.abs(csi), settings)
    with pytest.raises(InputError, match="partner"):
        extract(csi, replace(settings, partners=(1, 2)))


@pytest.mark.parametrize("repeats", [1, 3])
def test_the_noise_level_follows_the_noise_and_ignores_gain_motion_and_held_packets(repeats):
    rng = np.random.default_rng(0)
    ripple = 1 + 0.5 * np.exp(0.3j * np.arange(80)[:, None] + 0.01j * np.arange(30))
    clean = (ripple * rng.uniform(1, 9, (80, 1)))[None, None]
    noise = (rng.normal(size=clean.shape) + 1j * rng.normal(size=clean.shape)) / 2**0.5

    def level(csi):
        return noise_levels(csi.repeat(repeats, 2), COLUMNS).item()

    assert level(clean) < 0.005
    assert level(clean * (1 + noise * 10 ** (-24 / 20))) == pytest.approx(0.07, rel=0.15)
    assert level(noise) == pytest.approx(0.63, rel=0.1)
    assert level(clean[:, :, :1].repeat(80, 2)) == 0
