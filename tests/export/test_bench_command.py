import json
import shutil

import pytest

from csi_edge.datasets.simulator import SMALL, write_dataset
from csi_edge.runtime.native_file import read_native, write_native_file
from csi_edge.training.run import load_run

QUICK = "--runs", 20


def bench(cli, *arguments):
    status, out, err = cli("bench", *arguments, *QUICK, "--json")
    assert (status, err) == (0, "")
    return json.loads(out)["models"]


def test_a_model_is_timed_and_checked_against_what_came_with_it(cli, model_path):
    [report] = bench(cli, model_path, "--check")
    assert (
        0
        < report["latency_ms"]["p50"]
        <= report["latency_ms"]["p95"]
        <= report["latency_ms"]["p99"]
    )
    assert len(report["stages_ms"]) >= 2
    assert report["peak_memory_mb"] > 10
    assert report["size_bytes"] == model_path.stat().st_size
    assert 0 < report["scores"]["held_out"]["logit_error"] < 0.1
    layers = report["layers"]
    assert sum(layer["added"] for layer in layers) == pytest.approx(
        max(layer["error"] for layer in layers)
    )


def test_repeated_stages_each_have_their_time(cli, exported):
    [report] = bench(cli, exported.folder / "model.csi")
    assert {"channel_mlp", "channel_mlp#2"} <= report["stages_ms"].keys()
    assert "channel_mlp#2" in [layer["layer"] for layer in report["layers"]]


def test_a_folder_is_one_table_and_each_model_has_its_own_memory(cli, exported):
    pytest.importorskip("litert_torch")
    status, out, _ = cli("bench", exported.folder, *QUICK)
    rows = {line.split()[0]: line.split() for line in out.splitlines() if " kB " in line}
    assert (status, len(rows)) == (0, 6)
    assert out.count("int8 loses most at") == 3
    assert "simulated" in out
    native, onnx = (int(rows[f"{exported.folder}/model.{kind}"][7]) for kind in ("csi", "onnx"))
    assert native < onnx < 200


def test_a_folder_ends_with_the_fastest_file_that_passed(cli, folder):
    for path in [*folder.glob("*.tflite"), folder / "model.onnx"]:
        path.unlink()
    found = json.loads(cli("bench", folder, *QUICK, "--json").out)
    assert found["fastest"] == min(found["models"], key=lambda m: m["latency_ms"]["p50"])["file"]
    file = read_native(folder / "model.csi")
    file.stages[-2].arrays["weight"] = -file.stages[-2].arrays["weight"]
    write_native_file(folder / "model.csi", file)
    last = cli("bench", folder, *QUICK).out.splitlines()[-1]
    assert last.startswith(f"The fastest file that passed on this device is {folder}/model.float.")
    (folder / "check.safetensors").unlink()
    assert "No file was checked" in cli("bench", folder, *QUICK).out


def test_recordings_that_the_model_saw_are_scored_apart(cli, exported, tmp_path):
    run, model = load_run(exported.run).description, exported.folder / "model.csi"
    scores = bench(cli, model, "--data", exported.data)[0]["scores"]
    assert scores["unseen"]["windows"] == len(run.split.test)
    assert scores["seen"]["windows"] == len(run.split.train + run.split.validation)
    assert scores["unseen"]["float_accuracy"] == pytest.approx(run.metrics["test"].accuracy)

    write_dataset(tmp_path / "new", SMALL, per_class=2, seed=1)
    assert list(bench(cli, model, "--data", tmp_path / "new")[0]["scores"]) == ["unseen"]


def test_recordings_that_it_was_trained_on_cannot_pass_a_least_accuracy(cli, exported, tmp_path):
    for member in load_run(exported.run).description.split.train:
        (tmp_path / member.name).parent.mkdir(exist_ok=True)
        shutil.copy(exported.data / member.name, tmp_path / member.name)
    arguments = exported.folder / "model.csi", "--data", tmp_path, "--min-accuracy", 0.5
    status, out, _ = cli("bench", *arguments, *QUICK)
    assert (status, "accuracy is unknown" in out) == (1, True)


def test_the_remembered_pattern_labels_only_the_data_that_it_fits(cli, exported, tmp_path):
    flat, run, out = tmp_path / "flat", tmp_path / "run", tmp_path / "out"
    flat.mkdir()
    for path in exported.data.glob("*/*.pcap"):
        shutil.copy(path, flat / f"is-{path.parent.name}-{path.name}")
    options = "--model", "mspoolnet", "--epochs", 1, "--threads", 1
    cli("train", flat, "--pattern", "is-{label}-{take}.pcap", "-o", run, *options)
    cli("export", run, "-o", out)
    by_pattern, by_manifest = (
        bench(cli, out / "model.csi", "--data", data)[0]["scores"] for data in (flat, exported.data)
    )
    for part in "seen", "unseen":
        assert by_pattern[part] == pytest.approx(by_manifest[part])


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("--max-latency=0", "p95 latency is"), ("--max-logit-error=0", "logit error is")],
)
def test_a_broken_limit_is_status_1(cli, exported, limit, cause):
    status, out, _ = cli("bench", exported.folder / "model.csi", limit, *QUICK)
    assert status == 1
    assert f"FAILED: {cause}" in out


def test_a_limit_that_cannot_be_checked_does_not_pass(cli, exported, folder):
    (folder / "check.safetensors").unlink()
    (folder / "model.float.csi").unlink()
    assert bench(cli, folder / "model.csi")[0]["scores"] == {}
    status, _, err = cli("bench", folder / "model.csi", "--check", *QUICK)
    assert status == 2
    assert "nothing to check it on" in err
    status, out, _ = cli("bench", folder / "model.csi", "--check", "--data", exported.data, *QUICK)
    assert status == 1
    assert "unknown without the float twin" in out


def test_leftovers_of_other_weights_are_no_reference(cli, exported, folder, tmp_path):
    run, other = tmp_path / "run", tmp_path / "other"
    cli("train", exported.data, "-o", run, "--model", "mspoolnet", "--epochs", 1, "--threads", 1)
    cli("export", run, "-o", other)
    (other / "model.csi").replace(folder / "model.csi")
    assert bench(cli, folder / "model.csi")[0]["scores"] == {}
    [report] = bench(cli, folder / "model.csi", "--data", exported.data)
    assert (report["scores"]["unseen"]["agreement"], report["layers"]) == (None, [])


def test_a_damaged_check_set_is_refused(cli, folder):
    path = folder / "check.safetensors"
    content = path.read_bytes()
    for damaged in content[:-9], content[:-1] + bytes([content[-1] ^ 1]), b"":
        path.write_bytes(damaged)
        status, out, err = cli("bench", folder / "model.csi", *QUICK)
        assert (status, out) == (2, "")
        assert f"{path}: " in err


def test_bad_input_gets_one_line(cli, exported, tmp_path):
    model = exported.folder / "model.csi"
    cases = {
        "holds no model file": [exported.run],
        "no such file": [model, tmp_path / "missing.onnx"],
        "from 1 to": [model, "--runs", 0],
        "threads must be": [model, "--threads", 0],
        "nowhere": [model, "--data", tmp_path / "nowhere"],
    }
    for cause, arguments in cases.items():
        status, out, err = cli("bench", *QUICK, *arguments)
        assert (status, out, err.count("\n")) == (2, "", 1)
        assert cause in err
