import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest

from csi_edge import InputError, load
from csi_edge.features.samples import as_complex
from csi_edge.runtime import is_model
from csi_edge.runtime.confidence import Confidence
from csi_edge.runtime.container import SEAL_KEY, blank_seal, close_seal, read_model
from csi_edge.runtime.description import ModelDescription
from csi_edge.training.run import load_run


@pytest.fixture(scope="module")
def pairs(exported):
    windows = load_run(exported.run).samples("held_out").windows
    assert windows.dtype == np.int16
    return windows


def reseal(path, graph=None, **changes):
    """What someone who knows the format could do to an ONNX file."""
    seal = blank_seal(replace(read_model(path).description, **changes))
    graph = graph or onnx.load(path)
    onnx.helper.set_model_props(graph, {SEAL_KEY: seal})
    path.write_bytes(close_seal(graph.SerializeToString()))


def test_a_file_carries_its_description_and_needs_nothing_beside_it(exported, model_path, tmp_path):
    run = load_run(exported.run)
    model = load(model_path.rename(tmp_path / "renamed.bin"))
    assert model.spec == run.description.spec
    assert model.description.simulated
    assert model.description.precision == "int8"
    assert set(model.description.training_hashes) == run.seen_hashes
    content = model.path.read_bytes()
    assert str(exported.run.parent).encode() not in content
    assert b"mspoolnet.py" not in content


def test_every_form_of_a_window_gives_the_same_logits(model_path, pairs):
    model = load(model_path.with_suffix(f".float{model_path.suffix}"))
    batch, csi = model.logits(pairs), as_complex(pairs[0])
    assert (batch.shape, batch.dtype) == ((len(pairs), 3), np.float32)
    forms = (
        pairs[0],
        csi,
        csi.astype(np.complex128),
        np.abs(csi),
        np.asfortranarray(csi),
        csi.tolist(),
    )
    for window in forms:
        np.testing.assert_allclose(model.logits(window), batch[0], atol=1e-3)
    assert model.logits(pairs[:0]).shape == (0, 3)


def test_predict_names_the_likeliest_label(model_path, pairs):
    model = load(model_path)
    for window in pairs[:3]:
        label, confidence, probabilities = model.predict(window)
        likeliest = model.labels[model.logits(window).argmax()]
        sure = confidence >= model.description.confidence.threshold
        assert label == (likeliest if sure else "unknown")
        assert confidence == max(probabilities.values())
        assert sum(probabilities.values()) == pytest.approx(1)
    with pytest.raises(InputError, match="one window"):
        model.predict(pairs)


def test_the_native_model_shows_its_gate(exported, pairs):
    weights = load(exported.folder / "model.csi").gate_weights(pairs[0])
    assert weights.shape == (pairs.shape[2] // 2,)
    assert ((weights > 0) & (weights < 1)).all()
    assert load(exported.folder / "model.onnx").gate_weights(pairs[0]) is None


def test_bad_windows_get_no_label(model_path, pairs):
    model, csi = load(model_path), as_complex(pairs[0])
    for window in csi[:, 1:], csi[0], csi[None, None], csi.swapaxes(1, 2), 1.0:
        with pytest.raises(InputError, match="takes windows of shape"):
            model.predict(window)
    with pytest.raises(InputError, match="numbers"):
        model.predict(np.full(csi.shape, "1"))
    for value in np.nan, np.inf:
        csi[1, 7, model.spec.features.columns[3]] = value
        with pytest.raises(InputError, match="NaN"):
            model.predict(csi)


def test_one_model_serves_several_threads(model_path, pairs):
    model = load(model_path)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(model.logits, [*pairs] * 20))
    np.testing.assert_array_equal(found, np.tile(model.logits(pairs), (20, 1)))


def test_any_cut_or_altered_byte_is_refused_in_one_line(model_path):
    content, rng = model_path.read_bytes(), np.random.default_rng(0)
    seal = content.find(b"csi-edge-crc32:")
    places = [*range(20), *range(seal, seal + 30), -1, *rng.integers(len(content), size=40)]
    for place in places:
        altered = bytearray(content)
        altered[place] ^= 1 << rng.integers(8)
        for damaged in content[:place], altered, content + b"\0":
            model_path.write_bytes(damaged)
            with pytest.raises(InputError) as error:
                load(model_path)
            assert str(error.value).startswith(str(model_path))
            assert "\n" not in str(error.value)


def test_other_files_are_named_for_what_they_are(exported, tmp_path):
    foreign = onnx.load(exported.folder / "model.onnx")
    foreign.ClearField("metadata_props")
    onnx.save(foreign, tmp_path / "foreign.onnx")
    (tmp_path / "empty.csi").touch()
    capture = next(exported.data.glob("*/*.pcap"))
    causes = {
        tmp_path / "foreign.onnx": "csi-export did not write it",
        tmp_path / "empty.csi": "empty",
        tmp_path / "missing.csi": "no such file",
        exported.run: "is a folder",
        capture: "not a model file",
    }
    for path, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            load(path)
    assert [is_model(path) for path in causes] == [True, False, False, False, False]


def test_a_newer_description_is_refused_with_both_versions(folder):
    reseal(folder / "model.onnx", version=7)
    with pytest.raises(InputError, match=r"version 7.*version 3"):
        load(folder / "model.onnx")


def test_a_description_must_fit_its_network(folder):
    path = folder / "model.onnx"
    reseal(path, spec=replace(load(path).spec, labels=("one", "two")), confidence=Confidence())
    with pytest.raises(InputError, match="against its description"):
        load(path)


def test_labels_stay_text_even_when_they_imitate_the_seal(folder):
    path, labels = folder / "model.onnx", ("csi-edge-crc32:00000000{}", 'a\n"b"\0', "走る")
    reseal(path, spec=replace(load(path).spec, labels=labels))
    assert load(path).labels == labels


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"precision": "int4"}, "precision cannot be"), ({"spec": None}, "spec cannot be")],
)
def test_each_field_of_a_description_is_checked(exported, change, cause):
    text = read_model(exported.folder / "model.csi").description.to_json()
    with pytest.raises(InputError, match=cause):
        ModelDescription.from_json(json.dumps(json.loads(text) | change))


@pytest.mark.parametrize("absolute", [False, True])
def test_an_onnx_file_cannot_read_another_file(folder, monkeypatch, absolute):
    monkeypatch.chdir(folder)
    path = folder / "model.float.onnx"
    graph = onnx.load(path)
    tensor = max(graph.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    (other := folder / "other.bin").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, str(other) if absolute else other.name)
    tensor.ClearField("raw_data")
    reseal(path, graph)
    with pytest.raises(InputError, match="cannot run it"):
        load(path)


@pytest.mark.parametrize("threads", [0, -1, 10**6, 1.5])
def test_absurd_thread_counts_are_refused(exported, threads):
    with pytest.raises(InputError, match="threads must be"):
        load(exported.folder / "model.csi", threads)


def test_the_base_install_predicts_and_benchmarks(exported):
    script = """if True:
        import sys
        for name in "torch onnx onnxruntime ai_edge_litert sklearn scipy pywt".split():
            sys.modules[name] = None
        from csi_edge.cli.commands import bench, export, predict
        folder, data, capture = sys.argv[1:]
        assert predict([folder + "/model.csi", capture]) == 0
        assert bench([folder + "/model.csi", "--data", data, "--runs", "3"]) == 0
        assert predict([folder + "/model.onnx", capture]) == 2
        assert predict([folder + "/model.tflite", capture]) == 2
        assert export([data, "-o", data]) == 2
    """
    arguments = exported.folder, exported.data, next(exported.data.glob("*/*.pcap"))
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for_onnx, for_tflite, for_export = done.stderr.splitlines()
    assert "pip install 'csi-edge[onnx]==" in for_onnx
    assert "pip install 'csi-edge[tflite]==" in for_tflite
    assert "pip install 'csi-edge[train]==" in for_export
