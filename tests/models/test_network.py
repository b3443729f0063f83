import math

import pytest
import torch
from torch.nn import functional

from csi_edge.closed_form.kernel_ridge import NO_CLASS
from csi_edge.models.network import Network, spec_of_shape
from csi_edge.models.registry import MODELS, build_network


class Echo(Network):
    def forward(self, x):
        return x


def test_a_plain_network_gets_cross_entropy():
    logits, targets = torch.randn(6, 3), torch.arange(6) % 3
    expected = functional.cross_entropy(logits, targets, label_smoothing=0.1)
    torch.testing.assert_close(Echo().loss(logits, targets, 0.1)[0], expected)


def test_a_window_of_no_class_is_best_answered_evenly():
    even, sure = (
        Echo().loss(torch.tensor([logits]), torch.tensor([NO_CLASS]), 0)[0]
        for logits in ([1.0, 1, 1], [3.0, 0, 0])
    )
    assert even == pytest.approx(math.log(3))
    assert sure > even


@pytest.mark.parametrize("name", MODELS)
def test_a_network_answers_as_its_front_end_and_classifier_do(name):
    network = build_network(name, spec_of_shape((2, 40, 24), 3)).eval()
    windows = torch.randn(2, 2, 40, 24)
    with torch.no_grad():
        assert network(windows).equal(network.classify(network.front_end(windows)))


def test_default_recipes_train_on_the_same_windows():
    schedules = [model.recipes["default"].schedule for model in MODELS.values()]
    assert {(each.overlap, each.fragments, each.validation_share) for each in schedules} == {
        (True, True, 0.15)
    }


def test_each_tower_learns_to_answer_alone():
    torch.manual_seed(0)
    network = build_network("motionnet", spec_of_shape((1, 32, 12), 2))
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    targets, swell = torch.arange(16) % 2, torch.linspace(0.01, 0.3, 32)[:, None]
    envelopes = torch.stack([swell, swell.flip(0)])[targets, None]
    for _ in range(60):
        optimizer.zero_grad()
        network.loss(envelopes * torch.randn(16, 1, 32, 12), targets, 0.1)[0].backward()
        optimizer.step()
    frames = network.eval().ensemble.frames(envelopes * torch.randn(16, 1, 32, 12))
    assert all(tower(frames)[0].argmax(1).equal(targets) for tower in network.ensemble.towers)
