"""PyTorch to the native engine, and the `.csi` file."""

import struct
import zlib

import numpy as np
import pytest
import torch

from csi_edge import InputError
from csi_edge._engine import WEIGHT_SUM_BOUND, available_isas
from csi_edge.export.native import NativeGraph
from csi_edge.export.native.quantize import fit_activations, largest_sums, quantize_weights
from csi_edge.features.extract import extract
from csi_edge.features.settings import Denoising, FeatureSettings
from csi_edge.features.spec import InputSpec
from csi_edge.models.motionnet import MotionNet
from csi_edge.models.mspoolnet import MSPoolNet
from csi_edge.models.network import logits_and_embedding, training_windows
from csi_edge.models.settings import MotionNetSettings, MSPoolNetSettings
from csi_edge.runtime.description import ModelDescription
from csi_edge.runtime.native import NativeBackend
from csi_edge.runtime.native_file import read_native, write_native_file
from tests.engine.random_stages import random_csi

CASES = {
    "paper": ((2, 450, 256), {}, {}),
    "odd": ((3, 51, 53), {"width": 50, "stem_channels": (10, 20)}, {"remove_gain": True}),
    "no gate": ((1, 40, 64), {"gate": False, "depth": 1}, {}),
    "attention mixer": ((1, 40, 64), {"mixer": "attention", "patch": (3, 2)}, {}),
    "no stem": ((2, 40, 130), {"stem": False}, {}),
    "stride 1": ((1, 30, 40), {"first_stride": (1, 2), "mixer_kernel": 5, "patch": (3, 2)}, {}),
    "denoised": ((1, 40, 64), {}, {"denoising": Denoising(level=1)}),
    "phase": ((2, 40, 64), {"depth": 3}, {"signal": "amplitude_sanitized_phase"}),
}


MOTION = {"remove_gain": True, "scaling": "centered"}
STEPS = {"signal": "amplitude_phase_steps"}
CASES |= {
    "motionnet": ((2, 450, 256), MotionNetSettings(), MOTION | STEPS),
    "motionnet short": ((1, 9, 5), MotionNetSettings(kernel=3, width=20), MOTION | STEPS),
    "motionnet one band": ((3, 131, 117), MotionNetSettings(bands=1, depth=1), MOTION),
    "motionnet two bands": ((1, 40, 30), MotionNetSettings(bands=2, towers=1), MOTION | STEPS),
    "motionnet long": ((1, 2001, 53), MotionNetSettings(towers=7), MOTION),
    "motionnet unfused steps": ((2, 50, 56), MotionNetSettings(), STEPS),
    "mspoolnet on steps": ((1, 40, 64), {"depth": 1}, STEPS),
    "motionnet unfused": ((2, 50, 56), MotionNetSettings(), {"scaling": "standardized"}),
}
SITE = MotionNetSettings(towers=2, exemplars=70)
LOG = {"remove_gain": True, "scaling": "log"}
RATIOS = {"signal": "amplitude_antenna_ratios", "partners": (1, 2, 0)}
CASES |= {
    "site vote": ((2, 300, 117), SITE, LOG | STEPS),
    "site vote of amplitudes": ((1, 9, 5), SITE, LOG),
    "site vote on ratios": ((3, 131, 30), SITE, LOG | RATIOS),
    "site vote unfused steps": ((2, 50, 56), SITE, {"scaling": "log"} | STEPS),
    "site vote unfused ratios": ((3, 20, 3), SITE, {"scaling": "log"} | RATIOS),
}


def to_native(network, spec, calibration):
    about = ModelDescription("", "int8", spec)
    return NativeGraph(network, spec.feature_shape).to_native(about, calibration)


def random_training(network, spec):
    features = extract(random_csi(np.random.default_rng(1), (40, *spec.input_shape)), spec.features)
    return training_windows(network, torch.tensor(features), torch.arange(40) % 4, torch.arange(40))


def prepare(shape, settings, features):
    torch.manual_seed(0)
    spec = InputSpec(
        labels=tuple("abcd"),
        receivers=tuple("wxyz"[: shape[0]]),
        packets=shape[1],
        subcarriers=shape[2],
        rate_hz=None,
        features=FeatureSettings(tuple(range(shape[2])), **features),
    )
    if isinstance(settings, MotionNetSettings):
        network = MotionNet(spec, settings)
    else:
        network = MSPoolNet(spec, MSPoolNetSettings(**settings))
    windows = random_csi(np.random.default_rng(0), (6, *shape))
    inputs = extract(windows, spec.features)
    with torch.no_grad():
        for parameter in network.parameters():  # so that no bias or gate is left at its zero
            if parameter.ndim == 1 or not parameter.any():
                parameter += 0.2 * torch.randn_like(parameter)
        for _ in range(10):
            getattr(network, "stem", network)(torch.tensor(inputs[:2]))
        network.eval().fit_without_gradients(random_training(network, spec))
        return network, spec, windows, inputs, network(torch.tensor(inputs)).numpy()


@pytest.mark.parametrize("case", CASES)
def test_the_engine_gives_pytorchs_logits(case):
    network, spec, windows, inputs, wanted = prepare(*CASES[case])
    exact, quantized = to_native(network, spec, None), to_native(network, spec, inputs[:4])
    for isa in available_isas():
        found = NativeBackend(exact, spec, isa=isa).logits(windows)
        np.testing.assert_allclose(found, wanted, atol=1e-4, err_msg=isa)
        np.testing.assert_array_equal(
            NativeBackend(exact, spec, 3, isa).logits(windows[:1]), found[:1]
        )
        found = NativeBackend(quantized, spec, isa=isa).logits(windows[4:])
        np.testing.assert_allclose(found, wanted[4:], atol=0.06, err_msg=isa)


@pytest.mark.parametrize("case", ["odd", "site vote on ratios"])
def test_the_engine_gives_pytorchs_embedding(case):
    network, spec, windows, inputs, _ = prepare(*CASES[case])
    _, found = NativeBackend(to_native(network, spec, None), spec, 2).logits_and_embeddings(windows)
    _, wanted = logits_and_embedding(network, torch.tensor(inputs))
    assert found.shape[1] > len(spec.labels)
    np.testing.assert_allclose(found, wanted.detach(), atol=1e-4)


def test_the_site_vote_is_as_exact_on_its_own_exemplars():
    network, spec, windows, inputs, _ = prepare(*CASES["site vote"])
    own, rows = torch.tensor(inputs), torch.arange(18) % 6
    network.fit_without_gradients(training_windows(network, own[rows], rows % 4, rows))
    found = NativeBackend(to_native(network, spec, None), spec).logits(windows)
    np.testing.assert_allclose(found, network(own).detach(), atol=2e-4)


def test_a_model_of_phase_steps_refuses_amplitudes_but_not_silence():
    network, spec, windows, *_ = prepare(*CASES["motionnet two bands"])
    backend = NativeBackend(to_native(network, spec, None), spec)
    for amplitudes in (np.abs(windows), np.abs(windows).astype(np.complex64)):
        with pytest.raises(InputError, match="amplitudes only"):
            backend.logits(amplitudes)
    assert np.isfinite(backend.logits(np.zeros_like(windows))).all()


def test_weights_keep_the_bound_even_when_all_have_one_sign():
    rng = np.random.default_rng(0)
    weights = rng.normal([[[0]], [[1]], [[-1]], [[0]]], 0.3, (4, 3, 40)).astype(np.float32)
    weights[3] = 0
    inputs = rng.normal(size=(500, 3, 40)).astype(np.float32)
    steps, scales = quantize_weights(weights, inputs, np.full(4, 1e-9, np.float32))
    sums = largest_sums(steps.astype(np.float32))
    assert (sums <= WEIGHT_SUM_BOUND).all()
    assert (sums[:3] > 0.9 * WEIGHT_SUM_BOUND).all()
    assert (np.abs(steps * scales[:, None, None] - weights).max((1, 2)) <= scales).all()


def test_activation_ranges_clip_rare_values_and_keep_zero_exact():
    values = np.append(np.random.default_rng(0).uniform(-1, 3, 1_000_000), 10).astype(np.float32)
    grid = fit_activations(values)
    assert 3.9 < grid.scale * 127 < 4.5
    assert -grid.zero_point * grid.scale == pytest.approx(-1, abs=0.05)


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    network, spec, windows, inputs, _ = prepare((1, 8, 8), {"width": 4, "depth": 1}, {})
    path = tmp_path_factory.mktemp("native") / "model.csi"
    file = to_native(network, spec, inputs)._replace(description="déjà")
    write_native_file(path, file)
    return path, spec, windows, NativeBackend(file, spec).logits(windows)


def test_a_file_round_trips(model_file):
    path, spec, windows, wanted = model_file
    file = read_native(path)
    assert (file.description, file.precision) == ("déjà", "int8")
    np.testing.assert_array_equal(NativeBackend(file, spec).logits(windows), wanted)


def test_any_cut_or_changed_byte_is_refused(model_file, tmp_path):
    content, path = model_file[0].read_bytes(), tmp_path / "damaged.csi"
    for at in (*range(20), *range(20, len(content), 97), len(content) - 1):
        flipped = content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :]
        for damaged in (content[:at], flipped):
            path.write_bytes(damaged)
            with pytest.raises(InputError, match=r"damaged\.csi"):
                read_native(path)


def test_a_newer_file_is_refused_with_both_versions(model_file, tmp_path):
    content = bytearray(model_file[0].read_bytes())
    content[8] = 7
    (tmp_path / "new.csi").write_bytes(content)
    with pytest.raises(InputError, match=r"version 7.*version 2"):
        read_native(tmp_path / "new.csi")


def test_damage_under_a_valid_checksum_is_refused_or_harmless(model_file, tmp_path):
    original, spec, windows, _ = model_file
    content, rng, refused = original.read_bytes(), np.random.default_rng(0), 0
    for _ in range(400):
        body = bytearray(content[16:])
        body[rng.choice([rng.integers(3000), rng.integers(len(body))])] = rng.integers(32, 127)
        (tmp_path / "m.csi").write_bytes(content[:12] + struct.pack("<I", zlib.crc32(body)) + body)
        try:
            logits = NativeBackend(read_native(tmp_path / "m.csi"), spec).logits(windows)
        except InputError:
            refused += 1
        else:
            assert np.isfinite(logits).all()
    assert 100 < refused < 400
