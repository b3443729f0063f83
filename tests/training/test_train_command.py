import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import torch

import csi_edge
from csi_edge.atomic import holding
from csi_edge.errors import InputError
from csi_edge.features.extract import extract
from csi_edge.training.run import load_run, save_run
from tests.training.conftest import write_recordings

QUICK = ["--model", "mspoolnet", "--epochs", 2]


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def test_tiny_data_is_learnt_by_default_and_the_run_stands_alone(cli, data, tmp_path):
    outcome = cli("train", *data, "--model", "mspoolnet", "-o", tmp_path / "run", "--json")
    assert json.loads(outcome.out)["accuracy"] == {"validation": 1, "test": 1}
    assert "epoch 1/" in outcome.err
    assert "--leave-out person" in outcome.err

    shutil.rmtree(data[0])
    run = load_run(tmp_path / "run")
    split = run.description.split
    assert not run.seen_hashes & {member.hash for member in split.test}
    assert len(run.samples("calibration").labels) == len(split.train)
    windows, labels = run.samples("held_out")
    features = torch.from_numpy(extract(windows, run.description.spec.features))
    assert run.load_network()(features).argmax(1).tolist() == labels.tolist()


def test_one_recording_of_amplitudes_does_not_cost_the_others_their_phase(cli, data, tmp_path):
    def signal_of(name):
        assert cli("train", *data, "--epochs", 1, "-o", tmp_path / name).status == 0
        return load_run(tmp_path / name).description.spec.features.signal

    assert signal_of("complex") == "amplitude_phase_steps"
    path = data[0] / "fast_ann_0.npy"
    np.save(path, np.abs(np.load(path)))
    assert signal_of("one without") == "amplitude_phase_steps"
    for other in data[0].glob("*_ann_*"):
        np.save(other, np.abs(np.load(other)))
    assert signal_of("half without") == "amplitude"

    cli("export", tmp_path / "complex", "-o", tmp_path / "out")
    status, _, error = cli("predict", tmp_path / "out" / "model.csi", path)
    assert status == 2
    assert "fast_ann_0.npy" in error
    assert "--set signal=amplitude" in error


def test_the_seed_decides_the_weights(cli, data, tmp_path):
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        cli("train", *data, *QUICK, "--seed", seed, "-o", tmp_path / name)
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")


def test_test_recordings_have_no_say_in_the_weights(cli, data, tmp_path):
    cli("train", *data, *QUICK, "--test-on", "Person=BO", "-o", tmp_path / "a")
    for path in data[0].glob("*_bo_*"):
        np.save(path, 3 * np.load(path)[:40, ::-1])
    cli("train", *data, *QUICK, "--test-on", "person=bo", "-o", tmp_path / "b")
    assert weights(tmp_path / "a") == weights(tmp_path / "b")


def test_a_killed_training_resumes_to_the_same_run(cli, data, tmp_path):
    arguments = [*data, *QUICK, "--epochs", 40, "--set", "patience=none"]
    arguments += ["--threads", torch.get_num_threads()]
    code = "from csi_edge.cli.commands import train; train()"
    command = [sys.executable, "-c", code, *map(str, arguments), "-o", tmp_path / "killed"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("epoch 1/"))
        process.kill()
    assert process.returncode == -signal.SIGKILL
    with pytest.raises(InputError, match="unfinished"):
        load_run(tmp_path / "killed")

    other = cli("train", *arguments, "--seed", 5, "-o", tmp_path / "killed")
    assert other.status == 2
    assert "unfinished training with other data or settings" in other.err
    assert "resuming after epoch" in cli("train", *arguments, "-o", tmp_path / "killed").err
    cli("train", *arguments, "-o", tmp_path / "whole")
    assert weights(tmp_path / "killed") == weights(tmp_path / "whole")
    assert not (tmp_path / "killed" / "checkpoint.safetensors").exists()


def test_a_run_is_replaced_only_when_asked(cli, data, tmp_path):
    arguments = ["train", *data, *QUICK, "-o", tmp_path / "run"]
    cli(*arguments)
    first = weights(tmp_path / "run")
    assert cli(*arguments, "--seed", 1).status == 2
    assert weights(tmp_path / "run") == first
    assert cli(*arguments, "--seed", 1, "--overwrite").status == 0
    assert weights(tmp_path / "run") != first


@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_a_full_disk_or_a_kill_at_any_write_leaves_a_whole_run(
    data, tmp_path, monkeypatch, failing
):
    dataset = csi_edge.load_dataset(data[0], pattern=data[2])
    old = csi_edge.train(dataset, "cnn-plain", tmp_path / "old", epochs=1)
    new = csi_edge.train(dataset, "cnn-plain", tmp_path / "new", epochs=1, seed=1)
    arrays = {name: each.numpy() for name, each in new.load_network().state_dict().items()}
    samples = {kind: new.samples(kind) for kind in ("calibration", "held_out")}
    seeds, real = [], getattr(os, failing)
    for allowed in range(12):
        folder = shutil.copytree(old.folder, tmp_path / str(allowed))
        calls = iter(range(allowed))
        with monkeypatch.context() as patch, suppress(StopIteration, RuntimeError):
            patch.setattr(os, failing, lambda *a, calls=calls: (next(calls), real(*a))[1])
            save_run(folder, new.description, arrays, samples)
        found = load_run(folder)
        found.load_network(), found.samples("held_out"), found.samples("calibration")
        assert not list(folder.glob(".partial*"))
        seeds.append(found.description.seed)
    assert seeds == sorted(seeds)
    assert set(seeds) == {0, 1}


def test_a_folder_that_another_training_holds_is_refused(cli, data, tmp_path):
    with holding(tmp_path / "run"):
        for verb in "train", "eval":
            outcome = cli(verb, *data, *QUICK, "-o", tmp_path / "run", "--overwrite")
            assert (outcome.status, "another command" in outcome.err) == (2, True)


def test_each_class_has_its_counts_and_its_recall_or_no_test(cli, make_data, tmp_path):
    make_data(periods={"rare": 11}, people=["ann"], takes=3)
    outcome = cli("train", *make_data(), *QUICK, "-o", tmp_path / "run")
    assert re.search(r"rare +3 +0 +0 +no test", outcome.out)
    assert re.search(r"slow +7 +1 +2 +[01]\.\d+", outcome.out)


def test_with_nothing_to_hold_out_no_accuracy_is_claimed(cli, make_data, tmp_path):
    data, run = make_data(people=["ann"], takes=2), tmp_path / "run"
    assert "nothing was scored" in cli("train", *data, *QUICK, "-o", run).err
    outcome = cli("export", run, "-o", tmp_path / "out", "--quantize", "none", "--json")
    assert (outcome.status, json.loads(outcome.out)["files"][0]["accuracy"]) == (0, None)


def test_the_test_windows_have_no_say_in_whether_a_model_answers(cli, make_data, tmp_path):
    """Ann's takes are all alike, and only Bo's can be told apart."""
    data = make_data(periods={"a": 6, "b": 6}, people=["ann"], takes=80)
    write_recordings(data[0], {"a": 6, "b": 24}, ["bo"], 20)
    for swapped in False, True:
        options = *QUICK, "--test-on", "person=bo", "-o", tmp_path / "run", "--overwrite"
        assert "no better than guessing" in cli("train", *data, *options).out
        if not swapped:  # with the labels swapped, one of the two test scores is the opposite
            write_recordings(data[0], {"b": 6, "a": 24}, ["bo"], 20)


def test_a_model_at_chance_fails_its_export_and_answers_unknown(cli, make_data, tmp_path):
    data, run, out = make_data(periods={"a": 6, "b": 6}, takes=45), tmp_path / "run", tmp_path / "o"
    assert "no better than guessing" in cli("train", *data, *QUICK, "-o", run).out
    outcome = cli("export", run, "-o", out)
    assert (outcome.status, "FAILED" in outcome.out) == (1, True)
    assert "model.csi: no better than guessing" in outcome.out
    assert cli("bench", out / "model.csi", "--check", "--runs", 1).status == 1
    assert "unknown" in cli("predict", out / "model.csi", data[0] / "a_ann_0.npy").out
    assert cli("export", run, "-o", out, "--overwrite", "--min-accuracy", 0).status == 0


def test_a_terminal_gets_one_bar_that_only_grows(cli, data, tmp_path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr("csi_edge.training.progress.REDRAW_SECONDS", 0)
    cli("eval", *data, *QUICK, "--folds", 2)
    shares = [int(share) for share in re.findall(r"(\d+)%\|", terminal.getvalue())]
    assert shares == sorted(shares)
    assert {0, 25, 50, 75, 100} <= set(shares)
    assert re.search(r"\d\d:\d\d left", terminal.getvalue())


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"periods": {"only": 6}}, [], "needs two classes"),
        ({}, ["--model", "resnet"], "the models are"),
        ({}, ["--test-on", "person=cy"], "the values are ann, bo"),
        ({}, ["--test-on", "person=ann,bo"], "fewer than two classes"),
        ({}, ["--test-share", "nan"], "--test-share"),
        ({}, ["--set", "augmentations=spin"], "no augmentation 'spin'"),
        ({}, ["--denoise", "db99"], "db99"),
        ({"dtype": np.float32}, ["--set", "signal=sanitized_phase"], "phase"),
    ],
)
def test_bad_input_gets_one_line(cli, make_data, tmp_path, options, arguments, message):
    outcome = cli("train", *make_data(**options), *QUICK, *arguments, "-o", tmp_path / "run")
    assert outcome.status == 2
    assert message in outcome.err.splitlines()[-1]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("weights.safetensors", lambda content: content[:-1] + b"!", "cut or altered"),
        ("run.json", lambda content: content[:99], "not valid JSON"),
        ("run.json", lambda content: b"[]", "format version"),
        ("run.json", lambda c: c.replace(b'"version": ', b'"version": 9', 1), "upgrade"),
        ("run.json", lambda c: c.replace(b'"depth": 2', b'"depth": 3'), "not the weights"),
    ],
)
def test_a_damaged_run_is_refused(cli, data, tmp_path, name, damage, message):
    cli("train", *data, *QUICK, "-o", tmp_path / "run")
    path = tmp_path / "run" / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        load_run(tmp_path / "run").load_network()


def test_real_captures_are_learnt_and_their_flattery_is_named(cli, real_data, tmp_path):
    pattern = "{label}_user{person}_rm{room}_{take}.pcap"
    data = [real_data / "fition", "--pattern", pattern, "--where", "label=nm,walking", "--rate", 15]
    outcome = cli("train", *data, "--model", "mspoolnet", "--epochs", 25, "-o", tmp_path, "--json")
    summary = json.loads(outcome.out)
    assert summary["accuracy"]["test"] > 0.75  # of 14 windows; chance is a half
    assert "coincide with recording time" in summary["cautions"][0]
    assert "share their person, room" in summary["cautions"][1]


def test_the_default_model_ignores_the_outermost_subcarriers(cli, data, tmp_path):
    cli("train", *data, "--epochs", 1, "-o", tmp_path / "run")
    assert load_run(tmp_path / "run").description.spec.features.columns == tuple(range(1, 15))


@pytest.mark.parametrize(("share", "parts"), [(0.2, ("train", "validation")), (0, ("train",))])
def test_the_site_vote_learns_from_validation_unless_that_is_the_only_check(
    cli, data, tmp_path, share, parts
):
    quick = "--epochs", 1, "--set", "fragments=false"
    assert cli("train", *data, *quick, "--test-share", share, "-o", tmp_path / "run").status == 0
    run = load_run(tmp_path / "run")
    assert run.description.split.validation
    exemplars = run.load_network().site.motion[0].weights.any(0).sum()
    assert exemplars == sum(len(getattr(run.description.split, part)) for part in parts)


def test_listed_confidences_are_those_of_the_exported_model(cli, data, tmp_path):
    rng = np.random.default_rng(0)
    noisy = data[0] / "fast_bo_0.npy"
    np.save(noisy, (np.load(noisy) + 30 * rng.normal(size=(48, 16))).astype(np.complex64))
    cli("train", *data, "--epochs", 20, "--test-on", "person=bo", "-o", tmp_path / "run")
    model = csi_edge.load(csi_edge.export_model(tmp_path / "run", tmp_path / "out", "none"))
    listed = {each.recording: each.confidence for each in load_run(tmp_path / "run").predictions}
    assert listed[noisy.name] == pytest.approx(0.5, abs=0.001)
    for name, confidence in listed.items():
        assert model.predict_file(data[0] / name).confidence == pytest.approx(confidence, abs=0.01)
