import math

import pytest
import torch
from torch import nn
from torch.nn import functional

from csi_edge.models.registry import build_network
from csi_edge.training.losses import NO_CLASS, compute_loss


def test_a_plain_network_gets_cross_entropy():
    logits, targets = torch.randn(6, 3), torch.arange(6) % 3
    expected = functional.cross_entropy(logits, targets, label_smoothing=0.1)
    torch.testing.assert_close(compute_loss(nn.Identity(), logits, targets, 0.1)[0], expected)


def test_a_window_of_no_class_is_best_answered_evenly():
    even, sure = (
        compute_loss(nn.Identity(), torch.tensor([logits]), torch.tensor([NO_CLASS]), 0)[0]
        for logits in ([1.0, 1, 1], [3.0, 0, 0])
    )
    assert even == pytest.approx(math.log(3))
    assert sure > even


def test_each_tower_learns_to_answer_alone():
    torch.manual_seed(0)
    committee = build_network("motionnet", (1, 32, 12), 2).committee
    optimizer = torch.optim.Adam(committee.parameters(), 3e-3)
    targets, swell = torch.arange(16) % 2, torch.linspace(0.01, 0.3, 32)[:, None]
    envelopes = torch.stack([swell, swell.flip(0)])[targets, None]
    for _ in range(60):
        optimizer.zero_grad()
        compute_loss(committee, envelopes * torch.randn(16, 1, 32, 12), targets, 0.1)[0].backward()
        optimizer.step()
    frames = committee.eval().frames(envelopes * torch.randn(16, 1, 32, 12))
    assert all(tower(frames).argmax(1).equal(targets) for tower in committee.towers)
