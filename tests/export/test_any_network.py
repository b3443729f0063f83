"""Networks that have no stages of their own, in the engine."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from csi_edge._engine import available_isas
from csi_edge.bench.parity import logit_error
from csi_edge.export.native import NativeGraph
from csi_edge.export.native.graph.program import UnsupportedError
from csi_edge.features.extract import extract
from csi_edge.features.settings import Denoising
from csi_edge.models.layers import with_folded_heads
from csi_edge.models.network import logits_and_embedding, spec_of_shape
from csi_edge.models.own import OwnModule
from csi_edge.models.registry import MODELS, build_network, count_parameters
from csi_edge.runtime.description import ModelDescription
from csi_edge.runtime.native import NativeBackend
from tests.engine.random_stages import random_csi
from tests.export.user_networks import NETWORKS, HandWrittenAttention, Mobile, sequence

SPEC = spec_of_shape((2, 48, 52), 4)


def settled(network, features):
    """So that no bias is zero, and batch norm has statistics."""
    with torch.no_grad():
        for parameter in network.parameters():
            if parameter.ndim == 1:
                parameter += 0.1 * torch.randn_like(parameter)
        for layer in network.modules():
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                layer.momentum = 1
        network.train()(torch.tensor(features))
    return network.eval()


def prepare(build, spec=SPEC):
    torch.manual_seed(0)
    windows = random_csi(np.random.default_rng(0), (24, *spec.input_shape))
    features = extract(windows, spec.features)
    return settled(OwnModule(build, spec), features), windows, features


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("build", NETWORKS)
def test_users_networks_answer_as_pytorch_does(build):
    network, windows, features = prepare(build)
    graph, about = NativeGraph(network, SPEC.feature_shape), ModelDescription("own", "int8", SPEC)
    exact, rounded = graph.to_native(about, None), graph.to_native(about, features[:16])
    wanted = [
        each.detach().numpy() for each in logits_and_embedding(network, torch.tensor(features))
    ]
    assert any(
        array.dtype == np.int8 for stage in rounded.stages for array in stage.arrays.values()
    )
    for isa in available_isas():
        found = NativeBackend(exact, SPEC, isa=isa).logits_and_embeddings(windows)
        np.testing.assert_allclose(found[0], wanted[0], atol=2e-4, err_msg=isa)
        np.testing.assert_allclose(found[1], wanted[1], atol=1e-3, err_msg=isa)
        logits = NativeBackend(rounded, SPEC, isa=isa).logits(windows[16:])
        assert logit_error(logits, wanted[0][16:]) < 0.1
        for file, alone in ((exact, found[0][16:17]), (rounded, logits[:1])):
            threaded = NativeBackend(file, SPEC, 3, isa).logits(windows[16:17])
            np.testing.assert_array_equal(threaded, alone)


def stage_types(build):
    graph = NativeGraph(prepare(build)[0], SPEC.feature_shape)
    file = graph.to_native(ModelDescription("own", "int8", SPEC), None)
    return [stage.type for stage in file.stages[2:-1]]


def test_batch_norm_activations_residuals_and_padding_cost_no_stage():
    class Residual(nn.Module):
        def __init__(self, shape, classes):
            super().__init__()
            self.first, self.second = nn.Conv2d(2, 16, 3), nn.Conv2d(16, 16, 3, padding=1)
            self.norm, self.head = nn.BatchNorm2d(16), nn.Conv2d(32, classes, (46, 50))

        def forward(self, x):
            x = self.first(x).relu()
            y = (self.norm(self.second(x)) + x).relu()
            return self.head(torch.cat([x, y], 1)).flatten(1)

    assert stage_types(Residual) == ["elementwise", "product", "product", "product"]


def test_attention_is_one_stage_however_it_is_written():
    assert stage_types(HandWrittenAttention).count("attention") == 4


@pytest.mark.parametrize(
    ("layer", "named"),
    [
        (lambda x: x.cumsum(2), "the operation cumsum"),
        (lambda x: torch.fft.fft(x).abs(), "the operation fft"),
        (nn.ConvTranspose2d(2, 2, 1), "a transposed convolution in layer"),
        (lambda x: x if x.sum() > 0 else -x, "cannot trace.*data-dependent"),
        (lambda x: x + x.max(3, keepdim=True).indices, "the position of a maximum"),
    ],
)
def test_what_the_engine_lacks_is_named(layer, named, capfd):
    class Odd(nn.Module):
        def __init__(self, shape, classes):
            super().__init__()
            self.layer, self.head = layer, nn.Linear(104, classes)

        def forward(self, x):
            return self.head(sequence(self.layer(x))[:, 0])

    with pytest.raises(UnsupportedError, match=named):
        NativeGraph(OwnModule(Odd, SPEC), SPEC.feature_shape)
    assert capfd.readouterr() == ("", "")


def test_a_loop_whose_weights_would_fill_the_file_is_left_to_onnx():
    class Loop(nn.Module):
        def __init__(self, shape, classes):
            super().__init__()
            self.step = nn.Linear(520, 520)

        def forward(self, x):
            state = x.flatten(1)[:, :520]
            for _ in range(40):
                state = self.step(state)
            return state[:, :4]

    with pytest.raises(UnsupportedError, match="Python loop"):
        NativeGraph(OwnModule(Loop, SPEC), SPEC.feature_shape)


@pytest.mark.parametrize("scaling", ["standardized", "linear"])
def test_denoising_runs_inside_the_engine(scaling):
    settings = replace(SPEC.features, scaling=scaling, remove_gain=True, denoising=Denoising())
    spec = replace(SPEC, features=replace(settings, columns=tuple(range(3, 50))))
    network, windows, features = prepare(Mobile, spec)
    file = NativeGraph(network, spec.feature_shape).to_native(
        ModelDescription("", "int8", spec), None
    )
    [found] = NativeBackend(file, spec, 2).stage_outputs(windows[0], "features")
    np.testing.assert_allclose(found, features[0], atol=1e-4)


def test_folding_wide_heads_keeps_the_logits_and_saves_a_third_of_the_weights():
    torch.manual_seed(0)
    network = build_network("vit-dwt", SPEC, replace(MODELS["vit-dwt"].settings, width=48)).eval()
    folded, features = with_folded_heads(network), torch.randn(3, *SPEC.feature_shape)
    torch.testing.assert_close(folded(features), network(features), atol=1e-5, rtol=0)
    layers = (count_parameters(each.encoders[0].layers) for each in (folded, network))
    assert next(layers) < 0.7 * next(layers)
