import pytest
import torch

from csi_edge.training.augmentation import AUGMENTATIONS, gap, notch, warp

RAMP = torch.arange(100.0).view(1, 1, 100, 1).expand(200, 2, 100, 12)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_the_shape_stays_and_windows_change_in_their_own_ways(name):
    changed = AUGMENTATIONS[name](RAMP.clone())
    assert changed.shape == RAMP.shape
    assert len(changed.unique(dim=0)) > 5


def test_warping_keeps_whole_packets_in_order_and_the_receivers_together():
    warped = warp(RAMP)
    assert warped.equal(warped.round())
    assert warped[:, 0].equal(warped[:, 1])
    assert warped[:, :, 30:70].diff(dim=2).min() >= 0


@pytest.mark.parametrize("outage", [gap, notch])
def test_outages_are_short_and_spare_most_windows(outage):
    lost = (outage(RAMP) != RAMP).float().mean((1, 2, 3))
    assert 0.1 < lost.max() <= 0.25
    assert (lost == 0).float().mean() > 0.7
