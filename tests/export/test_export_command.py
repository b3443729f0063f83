import errno
import json
import shutil

import numpy as np
import pytest

from csi_edge import InputError, export_model, load
from csi_edge.export.native import NativeGraph
from csi_edge.features.extract import extract
from csi_edge.training.run import load_run


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_default_is_native_int8_with_its_twin_and_a_check(cli, exported, tmp_path):
    status, out, err = cli("export", exported.run, "-o", tmp_path, "--json")
    assert (status, err) == (0, "")
    assert names(tmp_path) == ["check.safetensors", "model.csi", "model.float.csi"]
    int8, twin = json.loads(out)["files"]
    split = load_run(exported.run).description.split
    assert int8["windows"] == len(split.test + split.validation)
    assert int8["scored_windows"] == len(split.test)
    assert twin["accuracy"] == load_run(exported.run).accuracy
    assert (int8["precision"], twin["precision"]) == ("int8", "float32")
    assert twin["max_logit_difference"] < 1e-3 < int8["max_logit_difference"]


def test_float_alone_states_its_tolerance_and_that_the_data_is_simulated(cli, exported, tmp_path):
    status, out, _ = cli("export", exported.run, "-o", tmp_path, "--quantize", "none")
    assert (status, names(tmp_path)) == (0, ["check.safetensors", "model.csi"])
    assert load(tmp_path / "model.csi").description.precision == "float32"
    assert "simulated" in out
    assert "max logit difference 0.001" in out


def test_only_training_windows_calibrate_and_a_broken_model_fails(
    cli, exported, tmp_path, monkeypatch
):
    run, write, given = load_run(exported.run), NativeGraph.to_file, []

    def miscalibrated(graph, description, calibration):
        given.append(calibration)
        return write(graph, description, None if calibration is None else calibration / 50)

    monkeypatch.setattr(NativeGraph, "to_file", miscalibrated)
    status, out, _ = cli("export", exported.run, "-o", tmp_path)
    assert status == 1
    assert "FAILED" in out
    assert "model.csi: logit error is" in out
    assert load(tmp_path / "model.csi").description.precision == "int8"
    training = extract(run.samples("calibration").windows, run.description.spec.features)
    np.testing.assert_array_equal(given[0], training)


def test_a_typed_limit_replaces_the_default(cli, exported, tmp_path):
    status, out, _ = cli("export", exported.run, "-o", tmp_path, "--max-logit-error", "0.0001")
    assert status == 1
    assert "over the limit of 0.0001" in out


@pytest.mark.parametrize("name", ["model.csi", "model.float.csi", "check.safetensors"])
def test_nothing_is_overwritten_unasked(cli, exported, tmp_path, name):
    (tmp_path / name).write_text("mine")
    status, out, err = cli("export", exported.run, "-o", tmp_path)
    assert (status, out, names(tmp_path)) == (2, "", [name])
    assert name in err
    assert (tmp_path / name).read_text() == "mine"
    assert cli("export", exported.run, "-o", tmp_path, "--overwrite").status == 0


def test_another_format_may_join_an_export(cli, exported, folder):
    for path in folder.glob("*.csi"):
        path.unlink()
    assert cli("export", exported.run, "-o", folder, "--format", " Native").status == 0
    assert names(folder) == names(exported.folder)


def test_two_networks_never_share_a_folder(cli, exported, folder, tmp_path):
    run, options = tmp_path / "run", ["-o", folder, "--quantize", "none", "--min-accuracy", 0]
    assert cli("train", exported.data, "-o", run, "--model", "mspoolnet", "--epochs", 1).status == 0
    for name in ("model.csi", "check.safetensors"):
        (folder / name).unlink()
    assert cli("export", run, *options).status == 2
    assert cli("export", run, *options, "--overwrite").status == 0
    assert names(folder) == ["check.safetensors", "model.csi"]


def test_a_failed_export_leaves_the_earlier_one_whole(cli, exported, folder, monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    before = {path: path.stat().st_ino for path in folder.iterdir()}
    monkeypatch.setattr("csi_edge.bench.check_set.write_check_set", fail)
    assert cli("export", exported.run, "-o", folder, "--overwrite").status == 130
    assert {path: path.stat().st_ino for path in folder.iterdir()} == before


def test_files_that_fail_their_check_go_beside_the_earlier_export(cli, exported, folder):
    before = {path: path.stat().st_ino for path in folder.iterdir()}
    options = "--overwrite", "--max-logit-error", "0.0001", "--json"
    status, out, err = cli("export", exported.run, "-o", folder, *options)
    assert (status, "the earlier export" in err) == (1, True)
    assert {path: path.stat().st_ino for path in before} == before
    assert json.loads(out)["files"][0]["file"] == str(folder / "failed/model.csi")
    assert names(folder / "failed") == ["check.safetensors", "model.csi", "model.float.csi"]


def test_a_full_disk_leaves_the_earlier_export_whole(cli, exported, folder, monkeypatch):
    def copy(source, target):
        if source.name == "model.float.csi":
            raise OSError(errno.ENOSPC, "No space left on device")
        real(source, target)

    real, before = shutil.copyfile, {path: path.stat().st_ino for path in folder.iterdir()}
    monkeypatch.setattr(shutil, "copyfile", copy)
    assert cli("export", exported.run, "-o", folder, "--overwrite").status == 2
    assert {path: path.stat().st_ino for path in folder.iterdir()} == before


def test_while_converting_the_folder_is_held_and_has_nothing_partial(
    cli, exported, tmp_path, monkeypatch
):
    write, seen = NativeGraph.to_file, []

    def watched(*arguments):
        content = write(*arguments)
        seen.append(names(tmp_path))
        with pytest.raises(InputError, match="another command"):
            export_model(exported.run, tmp_path, overwrite=True)
        return content

    monkeypatch.setattr(NativeGraph, "to_file", watched)
    assert cli("export", exported.run, "-o", tmp_path).status == 0
    assert seen == [[], []]


def test_a_model_without_native_stages_goes_to_onnx(cli, exported, tmp_path):
    run, out = tmp_path / "run", tmp_path / "out"
    own = "--model", "tests.export.user_networks:Cumulative"
    assert cli("train", exported.data, "-o", run, *own, "--epochs", 1).status == 0
    status, _, err = cli("export", run, "-o", out, *own, "--format", "onnx,native")
    assert (status, out.exists()) == (2, False)
    assert "--format onnx,tflite" in err
    status, table, err = cli("export", run, "-o", out, *own, "--min-accuracy", 0)
    assert status == 0
    assert "no stage for the operation cumsum, so the model is written as ONNX" in err
    assert names(out) == ["check.safetensors", "model.float.onnx", "model.onnx"]
    assert "int8 storage" in table  # ONNX Runtime has no GRU in int8
    assert (out / "model.onnx").stat().st_size < 0.6 * (out / "model.float.onnx").stat().st_size


def test_bad_input_gets_one_line(cli, exported, tmp_path):
    cut = shutil.copytree(exported.run, tmp_path / "cut")
    (cut / "weights.safetensors").write_bytes(b"cut")
    (tmp_path / "file").touch()
    out = ["-o", tmp_path / "out"]
    cases = {
        "no such folder": [tmp_path / "missing", *out],
        "not a run folder": [exported.data, *out],
        "weights.safetensors: cut or altered": [cut, *out],
        "file: not a folder": [exported.run, "-o", tmp_path / "file"],
        "takes any of": [exported.run, *out, "--format", "onnx,coreml"],
        "from 0 to 1": [exported.run, *out, "--min-agreement", "98"],
    }
    for cause, arguments in cases.items():
        status, printed, err = cli("export", *arguments)
        assert (status, printed, err.count("\n")) == (2, "", 1)
        assert cause in err
    assert not (tmp_path / "out").exists()
