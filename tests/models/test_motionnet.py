import math

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from csi_edge.models.motion_frames import ENERGY_GAIN, Bands, MotionFrames
from csi_edge.models.registry import build_network

PACKETS, BANDS = 496, 12
FRAMES = MotionFrames((1, PACKETS, BANDS), 62)
LEVEL = slice(0, FRAMES.first_contrast)
CONTRAST = slice(FRAMES.first_contrast, FRAMES.first_direction)
DIRECTION = slice(FRAMES.first_direction, FRAMES.first_direction + FRAMES.directed_scales)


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
    network = build_network("motionnet", (2, 100, 52), 3).eval()
    window = 0.1 * torch.randn(1, 2, 100, 52)
    moved = window + torch.randn(1, 2, 1, 52)
    torch.testing.assert_close(network(moved), network(window), atol=1e-4, rtol=0)


def test_bands_are_centred_on_the_subcarriers():
    assert Bands(14, 3)(torch.arange(14.0).view(1, 1, 1, 14)).flatten().tolist() == [4, 9]


@pytest.mark.parametrize("shape", [(1, 2, 1), (1, 50, 48), (4, 2000, 256)])
def test_a_frozen_signal_of_any_shape_gets_finite_logits(shape):
    logits = build_network("motionnet", shape, 5).eval()(torch.zeros(1, *shape))
    assert logits.shape == (1, 5)
    assert logits.isfinite().all()


@pytest.mark.parametrize("shape", [(2, 450, 256), (1, 500, 52)])
def test_it_takes_under_half_of_mspoolnets_multiplications(shape):
    def count(name):
        with FlopCounterMode(display=False) as counter:
            build_network(name, shape, 10).eval()(torch.zeros(1, *shape))
        return counter.get_total_flops()

    assert 0 < count("motionnet") < count("mspoolnet") / 2
