import pytest
import torch

import csi_edge
from csi_edge.training.speeds import differ_in_speed
from tests.training.conftest import PATTERN, write_recordings


def bursts(lengths, starts, per_class=20):
    """Windows in which noise swells for a time, and their classes."""
    generator = torch.Generator().manual_seed(0)
    targets = torch.arange(len(lengths)).repeat(per_class)
    jitter = 1 + 0.03 * torch.randn(len(targets), generator=generator)
    offsets = (torch.linspace(-0.5, 0.5, 256) - torch.tensor(starts)[targets, None]).abs()
    is_moving = offsets < (torch.tensor(lengths)[targets] * jitter)[:, None] / 2
    noise = torch.randn(len(targets), 1, 256, 8, generator=generator)
    return noise * (0.1 + is_moving)[:, None, :, None], targets


@pytest.mark.parametrize(
    ("lengths", "starts", "differ"),
    [([0.4, 0.5], [0, 0], True), ([0.2, 0.7], [0, 0], False), ([0.3, 0.3], [-0.2, 0.2], False)],
)
def test_only_classes_that_a_stretch_would_blur_count(lengths, starts, differ):
    assert differ_in_speed(*bursts(lengths, starts)) == differ


@pytest.mark.filterwarnings("ignore::csi_edge.CsiWarning")
@pytest.mark.parametrize(
    ("settings", "first"), [({}, "shift"), ({"augmentations": ["warp", "scale"]}, "warp")]
)
def test_training_leaves_out_the_stretch_unless_it_is_asked_for(
    tmp_path, monkeypatch, settings, first
):
    monkeypatch.setattr("csi_edge.training.learning.differ_in_speed", lambda *_: True)
    data = write_recordings(tmp_path / "data")
    run = csi_edge.train(data, out=tmp_path / "run", pattern=PATTERN, epochs=1, settings=settings)
    assert run.description.augmentations[0] == first
