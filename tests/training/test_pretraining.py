from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from csi_edge.models.motionnet import PRETRAINED_TOWERS, pretrained_ensemble
from csi_edge.models.network import spec_of_shape
from csi_edge.models.registry import build_network
from csi_edge.models.settings import MotionNetSettings
from csi_edge.training.pretraining.__main__ import pretrain
from csi_edge.training.pretraining.reflectors import PACKETS, Motions, observe

SETTINGS = MotionNetSettings()


def started(shape, settings=SETTINGS, phase_steps=True):
    """The ensemble, and whether starting it changed any weight."""
    torch.manual_seed(0)
    network = build_network("motionnet", spec_of_shape(shape, 3, phase_steps), settings)
    ensemble = network.ensemble
    before = torch.nn.utils.parameters_to_vector(ensemble.parameters())
    network.load_starting_weights()
    return ensemble, not before.equal(torch.nn.utils.parameters_to_vector(ensemble.parameters()))


def test_the_simulated_direction_follows_the_reflectors():
    torch.manual_seed(0)
    frames = pretrained_ensemble(1).frames
    for speed in (0.1, -0.1):
        found = frames(observe(torch.full((32, 4, PACKETS), speed)))
        assert found[:, frames.kinds["direction"].start + 1].mean() * speed > 0.1


def test_the_stored_towers_group_new_motions_better_than_random_ones():
    torch.manual_seed(100)
    classes = torch.arange(300) % 6
    bands = observe(Motions(6).perform(classes))

    def agreement_with_the_nearest_window(ensemble):
        frames = ensemble.frames(bands)
        seen = (tower.layers(frames[:, tower.view]).mean((2, 3)) for tower in ensemble.towers)
        points = torch.cat(list(seen), 1)
        nearest = torch.cdist(points, points).fill_diagonal_(torch.inf).argmin(1)
        return (classes[nearest] == classes).float().mean()

    pretrained, _ = started((2, PACKETS, 48))
    random = pretrained_ensemble(3)
    assert (
        agreement_with_the_nearest_window(pretrained)
        > agreement_with_the_nearest_window(random) + 0.2
    )


def test_receivers_share_the_weights_of_one():
    one, two = (started((planes, PACKETS, 48))[0] for planes in (2, 4))
    bands = observe(Motions(4).perform(torch.arange(4)))
    twice = bands.repeat_interleave(2, 1)
    torch.testing.assert_close(
        two.towers[0].layers(two.frames(twice)[:, two.towers[0].view]),
        one.towers[0].layers(one.frames(bands)[:, one.towers[0].view]),
        atol=1e-3,
        rtol=1e-3,
    )


@pytest.mark.parametrize("shape", [(2, 20, 9), (6, 360, 234), (2, 4000, 52)])
def test_any_input_shape_and_number_of_towers_can_start_from_them(shape):
    assert started(shape, replace(SETTINGS, towers=7))[1]


@pytest.mark.parametrize("change", [{"pretrained": False}, {"width": 16}, {"depth": 5}])
def test_other_towers_start_at_random(change):
    assert not started((2, 100, 48), replace(SETTINGS, **change))[1]


def test_a_model_without_phase_starts_at_random():
    assert not started((2, 100, 48), phase_steps=False)[1]


def test_pretraining_makes_weights_like_the_stored_ones():
    stored = {
        name: each.shape
        for name, each in load_file(PRETRAINED_TOWERS).items()
        if name.startswith("3.")
    }
    assert {name: each.shape for name, each in pretrain(3, windows=8, steps=20).items()} == stored
