import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from csi_edge.features.extract import extract
from csi_edge.models.motion_frames import ENERGY_GAIN, Bands, MotionFrames
from csi_edge.models.network import spec_of_shape
from csi_edge.models.recipes import MOTIONNET
from csi_edge.models.registry import build_network

PACKETS, BANDS = 496, 12
FRAMES = MotionFrames((1, PACKETS, BANDS), 62)
LEVEL, CONTRAST, DIRECTION, PERSISTENCE = (
    FRAMES.kinds[kind] for kind in ("level", "contrast", "direction", "persistence")
)


def reflection(cycles_per_packet, strength=0.2, delay_ns=30):
    """The log amplitude of a direct path plus a longer one, whose length changes steadily."""
    frequencies = torch.arange(BANDS) * 1.25e6
    turns = frequencies * delay_ns * 1e-9 + torch.arange(PACKETS)[:, None] * cycles_per_packet
    return (1 + strength * torch.exp(-2j * math.pi * turns)).abs().log()[None, None]


def channels(bands):
    return FRAMES(bands)[0, :, 0]


@pytest.mark.parametrize("speed", [0.02, 0.05, 0.15])
def test_direction_tells_a_lengthening_path_from_a_shortening_one(speed):
    away, towards = (channels(reflection(s))[DIRECTION][:2].mean() for s in (speed, -speed))
    assert away < -0.1
    assert towards > 0.1


@pytest.mark.parametrize("width", [64, 256])
@pytest.mark.parametrize("delay_ns", [-40, 15, 40])
def test_with_phase_the_direction_is_the_same_at_any_site(width, delay_ns):
    """A negative delay is a path shorter than the strongest one, which turns the bands around."""
    rng = np.random.default_rng(0)
    tones = np.fft.fftfreq(width, 1 / width)
    columns = tuple(c for c in np.argsort(tones).tolist() if 0 < abs(tones[c]) < 0.42 * width)
    settings = replace(MOTIONNET.features, columns=columns)
    network = build_network("motionnet", spec_of_shape((2, PACKETS, len(columns)), 2, phase=True))
    offset, slope = rng.uniform(-1, 1, (2, PACKETS, 1))

    def direction(speed):
        turns = tones * 312_500 * delay_ns * 1e-9 + np.arange(PACKETS)[:, None] * speed
        csi = (1 + 0.2 * np.exp(-2j * np.pi * turns)) * np.exp(1j * (3 * offset + slope * tones))
        bands = network.bands(torch.from_numpy(extract(csi[None, None], settings)))
        frames = network.ensemble.frames
        return frames(bands)[0, frames.kinds["direction"]][:2].mean()

    assert direction(0.1) < -1
    assert direction(-0.1) > 1


def test_slower_motion_persists_longer():
    slow, fast = (channels(reflection(speed))[PERSISTENCE][0].mean() for speed in (0.02, 0.4))
    assert slow > 2.5
    assert fast < -2


def test_slower_motion_peaks_at_a_slower_scale():
    peaks = [channels(reflection(speed))[LEVEL].mean(1).argmax() for speed in (0.2, 0.05, 0.0125)]
    assert peaks == [1, 3, 5]


def test_strength_shows_in_the_level_and_not_in_the_contrast():
    bands = torch.randn(1, 1, PACKETS, BANDS, generator=torch.Generator().manual_seed(0))
    change = channels(10 * bands) - channels(bands)
    assert change[LEVEL].mean() == pytest.approx(math.log(100) * ENERGY_GAIN, abs=0.01)
    assert change[CONTRAST].abs().median() < 0.01


def test_the_static_channel_has_no_say():
    torch.manual_seed(0)
    network = build_network("motionnet", spec_of_shape((2, 100, 52), 3)).eval()
    window = 0.1 * torch.randn(1, 2, 100, 52)
    moved = window + torch.randn(1, 2, 1, 52)
    torch.testing.assert_close(network(moved), network(window), atol=1e-4, rtol=0)


def test_bands_are_centred_on_the_subcarriers():
    assert Bands(14, 3)(torch.arange(14.0).view(1, 1, 1, 14)).flatten().tolist() == [4, 9]


@pytest.mark.parametrize("shape", [(1, 2, 1), (1, 50, 48), (4, 2000, 256)])
def test_a_frozen_signal_of_any_shape_gets_finite_logits(shape):
    logits = build_network("motionnet", spec_of_shape(shape, 5)).eval()(torch.zeros(1, *shape))
    assert logits.shape == (1, 5)
    assert logits.isfinite().all()


@pytest.mark.parametrize("shape", [(2, 450, 256), (1, 500, 52)])
def test_it_takes_under_half_of_mspoolnets_multiplications(shape):
    def count(name):
        steps = name == "motionnet"
        given = shape[0] * (1 + steps), *shape[1:]
        network = build_network(name, spec_of_shape(given, 10, phase=steps)).eval()
        with FlopCounterMode(display=False) as counter:
            network(torch.zeros(1, *given))
        return counter.get_total_flops()

    assert 0 < count("motionnet") < count("mspoolnet") / 2
