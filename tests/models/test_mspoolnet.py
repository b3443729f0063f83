import pytest
import torch
from torch.nn import functional

from csi_edge.models.layers import DropPath, PatchEmbedding
from csi_edge.models.mspoolnet import MSPoolNet, PoolingBlock, TemporalGate
from csi_edge.models.network import spec_of_shape
from csi_edge.models.registry import count_parameters
from csi_edge.models.settings import MSPoolNetSettings
from csi_edge.training.evaluation.studies import list_candidates


@pytest.mark.parametrize(
    ("shape", "classes", "parameters"), [((2, 450, 256), 10, 367_899), ((2, 360, 232), 8, 363_692)]
)
def test_published_sizes(shape, classes, parameters):
    assert (
        count_parameters(MSPoolNet(spec_of_shape(shape, classes), MSPoolNetSettings()))
        == parameters
    )


@pytest.mark.parametrize(
    ("shape", "padding", "patch"),
    [((1, 500, 48), 0, (7, 6)), ((1, 9, 53), 3, (5, 7)), ((1, 99, 129), 127, (7, 16))],
)
def test_small_inputs_get_a_smaller_patch(shape, padding, patch):
    network = MSPoolNet(spec_of_shape(shape, 2), MSPoolNetSettings())
    assert (network.padding, network.embed.kernel_size) == (padding, patch)


def test_the_gate_starts_uniform():
    assert TemporalGate(9, 4)(torch.randn(2, 3, 9, 5)).unique().tolist() == [0.5]


def test_a_block_pools_without_counting_the_padding_in_both_modes():
    block = PoolingBlock(MSPoolNetSettings(width=4, drop_path=0.0))
    torch.nn.init.zeros_(block.project.weight)
    torch.nn.init.zeros_(block.project.bias)
    x = torch.randn(2, 4, 5, 2)
    for training in (True, False):
        torch.testing.assert_close(block.train(training)(x)[:, :, 0, 0], x[:, :, :2].mean((2, 3)))


def test_the_patch_embedding_trains_as_the_convolution_that_it_is():
    layer = PatchEmbedding(3, 5, (4, 2))
    x = torch.randn(2, 3, 14, 6)
    expected = functional.conv2d(x, layer.weight, layer.bias, stride=(4, 2))
    torch.testing.assert_close(layer.train()(x), expected)


def test_drop_path_drops_whole_windows_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = DropPath(0.25)(torch.ones(4000, 2, 3))
    assert (dropped.amax((1, 2)) == dropped.amin((1, 2))).all()
    assert dropped.mean().item() == pytest.approx(1, abs=0.03)


def test_each_ablation_is_another_network():
    windows = torch.randn(2, 1, 120, 136)
    answers = set()
    candidates = list_candidates([], "ablation", "paper", {}, seed=0)
    for candidate in candidates:
        torch.manual_seed(0)
        network = MSPoolNet(spec_of_shape((1, 120, 136), 3), candidate.configuration.settings)
        answers.add(network.eval()(windows)[0, 0].item())
    assert len(answers) == len(candidates) == 11
