import subprocess
import sys
from dataclasses import asdict, replace

import pytest
import torch

from csi_edge.errors import InputError
from csi_edge.models.network import spec_of_shape
from csi_edge.models.registry import MODELS, build_network, count_parameters
from csi_edge.schema import from_json

TABLE_4 = {
    "transformer": 1.9e6,
    "convlstm": 372e3,
    "cnn": 369e3,
    "robodstan": 361e3,
    "lstm": 371e3,
    "bilstm": 371e3,
    "bivtc": 2.8e6,
    "vit": 1.4e6,
}


@pytest.mark.parametrize("name", TABLE_4)
def test_baselines_are_within_a_tenth_of_their_published_size(name):
    network = build_network(name, spec_of_shape((2, 450, 256), 10))
    assert count_parameters(network) == pytest.approx(TABLE_4[name], rel=0.1)


@pytest.mark.parametrize("shape", [(1, 37, 13), (3, 16, 30)])
@pytest.mark.parametrize("name", MODELS)
def test_every_model_learns_in_every_weight_and_keeps_windows_apart(name, shape):
    torch.manual_seed(0)
    network = build_network(name, spec_of_shape(shape, 4))
    windows = torch.randn(3, *shape)
    network(windows).square().sum().backward()
    idle = [key for key, weight in network.named_parameters() if weight.grad is None]
    assert idle == [] or name == "convlstm"  # so short a window is one frame, with no state

    with torch.no_grad():
        together, alone = network.eval()(windows), network(windows[1:2])
    assert together.shape == (3, 4)
    torch.testing.assert_close(alone[0], together[1], atol=1e-4, rtol=1e-4)


def test_convlstm_carries_the_first_frame_to_the_last():
    network = build_network("convlstm", spec_of_shape((1, 135, 8), 2)).eval()
    window = torch.randn(1, 1, 135, 8, requires_grad=True)
    network(window).sum().backward()
    assert window.grad[0, 0, :10].abs().max() > 0


@pytest.mark.parametrize(
    ("shape", "tokens"), [((1, 300, 234), 225), ((2, 450, 256), 23 * 13), ((1, 500, 48), 25 * 3)]
)
def test_vit_dwt_pads_the_papers_window_to_a_square_and_others_to_whole_patches(shape, tokens):
    [encoder] = build_network("vit-dwt", spec_of_shape(shape, 4)).encoders
    assert encoder.position.shape == (1, tokens, 256)
    assert [layer.attention[1].heads for layer in encoder.layers] == [2] * 4


def test_vit_dwt_follows_equations_9_to_12_and_normalises_after_each_branch():
    layer = build_network("vit-dwt", spec_of_shape((1, 40, 20), 2)).encoders[0].layers[0].eval()
    (first_norm, attention, _), x = layer.attention, torch.randn(5, 256)
    parts = (each(x).split(256, 1) for each in (attention.query, attention.key, attention.value))
    heads = [(q @ k.T / 256**0.5).softmax(1) @ v for q, k, v in zip(*parts, strict=True)]
    assert len(heads) == 2
    attended = first_norm(x + attention.output(torch.cat(heads, 1)))
    expected = layer.mlp[0](attended + layer.mlp[1:](attended))
    torch.testing.assert_close(layer(x[None])[0], expected, atol=1e-5, rtol=0)


def test_a_vit_dwt_run_of_version_1_keeps_its_shape():
    stored = asdict(MODELS["vit-dwt"].settings)
    del stored["wide_heads"], stored["norm"]
    settings = from_json(type(MODELS["vit-dwt"].settings), stored, "settings")
    network = build_network("vit-dwt", spec_of_shape((2, 450, 256), 10), settings)
    assert count_parameters(network) == 2_458_890
    assert all(layer.norm_first for layer in network.encoders[0].layers)


def test_paper_recipes_hold_the_papers_numbers_and_nothing_of_ours():
    first, second = (MODELS[name].recipes["paper"] for name in ("mspoolnet", "vit-dwt"))
    names = "epochs", "batch_size", "learning_rate", "weight_decay", "warmup_epochs", "patience"
    assert [getattr(first.schedule, name) for name in names] == [150, 64, 1e-3, 1e-2, 3, 15]
    assert [getattr(second.schedule, name) for name in names] == [60, 64, 1e-2, 2e-3, 0, 10]
    assert second.features.denoising.level == 10
    for recipe in first, second:
        assert not (recipe.augmentations or recipe.features.remove_gain)
        assert not (recipe.schedule.least_steps or recipe.schedule.label_smoothing)


@pytest.mark.parametrize("name", MODELS)
def test_settings_survive_json(name):
    settings = MODELS[name].settings
    assert from_json(type(settings), asdict(settings), "settings") == settings


def test_an_absurd_size_is_refused_before_it_is_allocated():
    huge = replace(MODELS["vit"].settings, width=2048, expansion=2048)
    with pytest.raises(InputError, match="the limit is"):
        build_network("vit", spec_of_shape((1, 50, 50), 2), huge)


def test_names_and_runs_can_be_read_without_pytorch():
    modules = "csi_edge.cli.train, csi_edge.cli.eval, csi_edge.training.run"
    code = f"import sys, {modules}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
