import pytest
import torch

from csi_edge.training.evaluation.degradation import DEGRADATIONS


@pytest.fixture
def batch():
    x = torch.randn(6, 2, 200, 100, generator=torch.Generator().manual_seed(0))
    return (x - x.mean(2, keepdim=True)) / x.std(2, keepdim=True, correction=0)


def degrade(kind, batch, level):
    return DEGRADATIONS[kind].apply(batch, level, torch.Generator().manual_seed(1))


def lost_columns(damaged):
    return damaged.abs().amax((1, 2)) < 1e-5


@pytest.mark.parametrize("scale", [1, 50])
def test_noise_is_relative_to_the_windows_variation(batch, scale):
    scaled = scale * batch + 7
    assert (degrade("noise", scaled, 0.1) - scaled).std() == pytest.approx(0.1 * scale, rel=0.02)


def test_dropout_zeroes_its_share_of_each_windows_subcarriers(batch):
    lost = lost_columns(degrade("subcarrier_dropout", batch, 0.05))
    assert lost.sum(1).tolist() == [5] * 6
    assert len(lost.unique(dim=0)) == 6


def test_a_mask_is_one_band_of_its_width(batch):
    for lost in lost_columns(degrade("frequency_mask", batch, 24)):
        columns = lost.nonzero().flatten().tolist()
        assert columns == list(range(columns[0], columns[0] + 24))
    assert lost_columns(degrade("frequency_mask", batch[..., :10], 24)).all()


def test_a_shift_moves_each_window_by_its_level_either_way(batch):
    shifted = degrade("time_shift", batch, 30)
    later = [torch.equal(a[:, 30:], b[:, :-30]) for a, b in zip(shifted, batch, strict=True)]
    earlier = [torch.equal(a[:, :-30], b[:, 30:]) for a, b in zip(shifted, batch, strict=True)]
    assert later == [not way for way in earlier]
    assert any(later)
    assert any(earlier)
