import logging
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from itertools import product

import numpy as np
import onnx
import pytest
import torch

from csi_edge import InputError, load
from csi_edge.bench.layers import layer_losses
from csi_edge.bench.parity import logit_error
from csi_edge.export.pipeline import torch_logits, write_models
from csi_edge.features.extract import extract
from csi_edge.features.spec import InputSpec
from csi_edge.models.network import Network
from csi_edge.models.registry import DEFAULT_MODEL, MODELS, build_network
from csi_edge.runtime.description import ModelDescription

# Recurrent layers are unrolled for TFLite, at a cost for each packet.
PACKETS = {"lstm": 5, "bilstm": 4}
# The two networks with stages of their own have their native files tested in test_native.py.
EXPORTS = [
    *product(MODELS, ["onnx", "tflite"]),
    *((name, "native") for name in MODELS if name not in ("motionnet", "mspoolnet")),
]


def skip_without_converter(kind):
    """Without importing it, which prints on CPUs with AVX-512 unless the export does it."""
    if kind == "tflite" and not find_spec("litert_torch"):
        pytest.skip("litert_torch is not installed")


def small_model(name):
    entry = MODELS[name]
    features = replace(entry.recipes["default"].features, columns=tuple(range(2, 29)))
    spec = InputSpec(("a", "b", "c"), ("1", "2"), PACKETS.get(name, 50), 32, None, features)
    smaller = {"depth": 1, "width": 48}
    settings = replace(
        entry.settings,
        **{key: size for key, size in smaller.items() if hasattr(entry.settings, key)},
    )
    torch.manual_seed(0)
    network = build_network(name, spec, settings).eval()
    windows = np.random.default_rng(0).integers(-900, 900, (24, *spec.input_shape, 2), np.int16)
    return network, ModelDescription(name, "float32", spec), windows


@pytest.fixture(scope="module")
def export_small(tmp_path_factory):
    @cache
    def export(name, kind):
        skip_without_converter(kind)
        network, description, windows = small_model(name)
        calibration = extract(windows[:16], description.spec.features)
        path = tmp_path_factory.mktemp(kind) / f"model.{kind}"
        int8, twin = map(load, write_models(path, kind, network, description, calibration))
        return int8, twin, windows[16:], torch_logits(network, description.spec, windows[16:])

    return export


@pytest.mark.filterwarnings("ignore:TFLite gets a recurrent layer unrolled")
@pytest.mark.parametrize(("name", "kind"), EXPORTS)
def test_every_model_exports_quietly_and_answers_as_pytorch_does(name, kind, export_small, capfd):
    int8, twin, windows, expected = export_small(name, kind)
    assert capfd.readouterr() == ("", "")
    np.testing.assert_allclose(twin.logits(windows), expected, atol=1e-4)
    assert 0 < logit_error(int8.logits(windows), expected) < 0.06
    assert int8.path.stat().st_size < 0.8 * twin.path.stat().st_size
    assert max(loss.error for loss in layer_losses(int8, twin, windows[:1])) > 0


@pytest.mark.parametrize("name", ["mspoolnet", "vit-dwt"])
def test_tflite_runtime_2_14_gives_the_same_answers(name, old_runtime_logits, export_small):
    int8, twin, windows, expected = export_small(name, "tflite")
    assert int8.description.kind == "int8"
    np.testing.assert_allclose(old_runtime_logits(twin.path, windows), expected, atol=1e-4)
    assert logit_error(old_runtime_logits(int8.path, windows), expected) < 0.06


@pytest.mark.parametrize("name", ["mspoolnet", "vit-dwt"])
def test_onnx_computes_with_weights_that_cannot_saturate_without_vnni(name, tmp_path):
    network, description, windows = small_model(name)
    path, features = tmp_path / "model.onnx", extract(windows, description.spec.features)
    write_models(path, "onnx", network, description, features)
    onnx.checker.check_model(path)
    weights = [
        onnx.numpy_helper.to_array(tensor)
        for tensor in onnx.load(path).graph.initializer
        if tensor.data_type == onnx.TensorProto.INT8 and tensor.name.endswith("_quantized")
    ]
    largest = max(int(np.abs(array).max()) for array in weights)
    assert 2 * 255 * largest < 2**15
    expected = torch_logits(network, description.spec, windows)
    assert logit_error(load(path).logits(windows), expected) < 0.06


def test_the_default_models_onnx_file_computes_in_int8_and_is_always_the_same(
    export_small, tmp_path
):
    int8, _, _, _ = export_small(DEFAULT_MODEL, "onnx")
    assert int8.description.kind == "int8"
    network, description, windows = small_model(DEFAULT_MODEL)
    calibration = extract(windows[:16], description.spec.features)
    write_models(tmp_path / "model.onnx", "onnx", network, description, calibration)
    assert (tmp_path / "model.onnx").read_bytes() == int8.path.read_bytes()


class Branching(Network):
    def forward(self, x):
        logits = x.flatten(1)[:, :3]
        return logits if logits.sum() > 0 else -logits


@pytest.mark.parametrize("kind", ["onnx", "tflite"])
def test_a_network_that_cannot_be_converted_gets_the_reason(kind, tmp_path, capfd):
    skip_without_converter(kind)
    _, description, _ = small_model("cnn")
    with pytest.raises(InputError, match=f"the {kind} converter cannot .* data-dependent") as error:
        write_models(tmp_path / f"model.{kind}", kind, Branching().eval(), description, None)
    assert "\n" not in str(error.value)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")
    assert logging.getLogger().isEnabledFor(logging.ERROR)
