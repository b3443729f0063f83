import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch

import csi_edge
from csi_edge.cli.commands import COMMANDS
from csi_edge.datasets.fitting import fit_spec
from csi_edge.datasets.simulator import Setup, write_dataset
from csi_edge.events.fitting import fit_profile, refit_profile
from csi_edge.models.network import spec_of_shape
from csi_edge.models.registry import MODELS, build_network
from csi_edge.training import adaptation
from csi_edge.training.run import RawWindows, Run, load_run
from tests.fixtures.test_stored_formats import V1
from tests.training.conftest import PATTERN, PERIODS, write_recordings


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("origin")
    data = write_recordings(folder / "data")
    COMMANDS["train"](
        [str(data), "--pattern", PATTERN, "--epochs", "30", "-o", str(folder / "run")]
    )
    return folder / "run"


def test_one_recording_a_class_teaches_the_new_site_and_keeps_the_old(cli, origin, tmp_path):
    def site(name, takes):
        folder = write_recordings(tmp_path / name, {"fast": 96, "slow": 3}, ["cy"], takes)
        for path in folder.iterdir():
            np.save(path, np.load(path) ** 0.2)  # and the motions show more weakly
        return folder

    def accuracy(run, data):
        cli("export", run, "--quantize", "none", "-o", tmp_path / "m", "--overwrite")
        found = cli("predict", tmp_path / "m" / "model.csi", *sorted(data.iterdir()), "--json")
        answers = json.loads(found.out)["predictions"]
        return np.mean([f"/{answer['label']}_" in answer["file"] for answer in answers])

    few, later, run = site("few", 1), site("later", 6), tmp_path / "run"
    outcome = cli("train", few, "--from", origin, "-o", run)
    assert "too few recordings to hold any out" in outcome.err
    assert accuracy(origin, later) <= 0.5
    assert accuracy(run, later) > 0.8
    assert accuracy(run, origin.parent / "data") > 0.8

    old, new = load_run(origin), load_run(run)
    assert new.seen_hashes > old.seen_hashes
    now, before = new.description.confidence, old.description.confidence
    assert (now.temperature, now.threshold) == (before.temperature, before.threshold)
    assert now.novelty.limit > before.novelty.limit
    assert sum(now.novelty.counts) == sum(before.novelty.counts) + 2
    assert new.description.metrics == {}

    # The old site's windows are no test of the new model.
    for command in (
        ("export", run, "-o", tmp_path / "out"),
        ("bench", tmp_path / "out", "--runs", 1),
    ):
        outcome = cli(*command, "--min-accuracy", 0.5)
        assert outcome.status == 1
        assert "accuracy is unknown, since training has seen all these windows" in outcome.out


def test_only_recordings_that_the_first_run_never_saw_are_scored(cli, origin, tmp_path):
    arguments = origin.parent / "data", "--from", origin, "--epochs", 1, "--seed", 1
    cli("train", *arguments, "-o", tmp_path / "run")
    split = load_run(tmp_path / "run").description.split
    assert split.test
    assert load_run(origin).seen_hashes.isdisjoint(m.hash for m in split.test + split.validation)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--set", "width=8"], "keeps the run's network"),
        (["--denoise"], "keeps the run's network"),
        (["--window", 20], "keeps the run's recipe, window and rate"),
        (["--seed", -1], "the seed must be"),
    ],
)
def test_what_the_run_has_fixed_cannot_be_changed(cli, data, origin, tmp_path, options, cause):
    outcome = cli("train", data[0], "--from", origin, *options, "-o", tmp_path / "run")
    assert outcome.status == 2
    assert cause in outcome.err


def answers(run, out, data):
    model = csi_edge.load(csi_edge.export_model(run, out, quantize="none", overwrite=True))
    return {
        label: [model.predict_file(path).label for path in data.glob(f"{label}_*")].count(label)
        for label in model.labels
    }


def test_classes_are_added_one_by_one_and_none_is_forgotten(cli, origin, tmp_path, monkeypatch):
    monkeypatch.setattr(adaptation, "CALIBRATION_BYTES", 1)  # as if the windows were huge
    monkeypatch.setattr(adaptation, "REHEARSAL_BYTES", 1)
    added, run = {"brisk": 3, "even": 12}, origin
    for label, period in added.items():
        data = write_recordings(tmp_path / f"{label}s", {label: period}, takes=3)
        outcome = cli("train", data, "--from", run, "--threads", 1, "-o", run := tmp_path / label)
        assert f"added to the run's classes: {label}" in outcome.out
    assert np.bincount(load_run(run).samples("calibration").labels).tolist() == [3] * 4
    later = write_recordings(tmp_path / "later", added | PERIODS, ["cy"], takes=10)
    right = answers(run, tmp_path / "model", later)
    assert list(right) == ["fast", "slow", "brisk", "even"] and min(right.values()) >= 8


@pytest.mark.parametrize("name", MODELS)
def test_every_model_grows_by_a_class_and_keeps_its_old_logits(name):
    spec = spec_of_shape((1, 64, 32), 2)
    torch.manual_seed(0)
    old, features = build_network(name, spec).eval(), torch.randn(2, *spec.feature_shape)
    grown = build_network(name, replace(spec, labels=("0", "1", "2"))).eval()
    grown.inherit(old)
    torch.testing.assert_close(grown(features)[:, :2], old(features))


def test_a_run_that_kept_too_little_asks_for_the_missing_classes(
    cli, origin, tmp_path, monkeypatch
):
    windows, labels = load_run(origin).samples("calibration")
    kept = RawWindows(windows[labels == 0], labels[labels == 0])
    monkeypatch.setattr(Run, "samples", lambda *_: kept)
    data = write_recordings(tmp_path / "data", {"fast": 6}, takes=1)
    outcome = cli("train", data, "--from", origin, "-o", tmp_path / "run")
    assert outcome.status == 2
    assert "kept no window of slow" in outcome.err


def test_a_version_1_run_learns_a_class_and_keeps_its_own(cli, tmp_path):
    (tmp_path / "data/Wave").mkdir(parents=True)
    first = csi_edge.read(V1 / "recordings/Silence_000.pcap").streams[0].csi
    for take in range(3):
        ripple = np.sin(np.arange(len(first))[:, None] * 2 + np.arange(64) / 5 + take)
        np.save(tmp_path / f"data/Wave/{take}.npy", first * (1 + 0.3 * ripple))
    cli("train", tmp_path / "data", "--from", V1 / "run", "--threads", 1, "-o", tmp_path / "run")
    model = csi_edge.load(csi_edge.export_model(tmp_path / "run", tmp_path / "out", "none"))
    files = [*sorted(V1.glob("recordings/*")), tmp_path / "data/Wave/0.npy"]
    with warnings.catch_warnings(action="ignore", category=csi_edge.CsiWarning):
        assert tuple(model.predict_file(each).label for each in files) == model.labels
    assert model.labels == ("Arc", "Elbow", "Silence", "Wave")


def test_the_motion_detector_keeps_absent_classes_and_measures_added_ones(tmp_path):
    def site(name, *classes):
        setup = Setup("motions", rate_hz=15, bandwidth_mhz=40, room=4, classes=classes)
        return csi_edge.load_dataset(write_dataset(tmp_path / name, setup, per_class=5, seed=0))

    first, later = site("first", "Arc", "Rectangle"), site("later", "Arc", "SLFW", "Silence")
    spec = fit_spec(first)
    old = fit_profile(first, first.examples, spec)
    grown = replace(spec, labels=(*spec.labels, "SLFW", "Silence"), scene=old)
    lengths = refit_profile(later, later.examples, grown, spec.labels).motions.lengths
    assert set(lengths) == {"Arc", "Rectangle", "SLFW"}
    assert lengths["Rectangle"] == old.motions.lengths["Rectangle"]
