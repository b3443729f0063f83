import json

import numpy as np
import pytest

from csi_edge.cli.commands import COMMANDS
from csi_edge.training.run import load_run
from tests.training.conftest import PATTERN, write_recordings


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
    assert now.novelty.limit == before.novelty.limit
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


def test_a_new_class_is_refused(cli, origin, tmp_path):
    data = write_recordings(tmp_path / "data", {"fast": 6, "odd": 11}, takes=1)
    outcome = cli("train", data, "--from", origin, "-o", tmp_path / "run")
    assert outcome.status == 2
    assert "'odd', but the model knows only fast, slow" in outcome.err
