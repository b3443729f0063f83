import base64
import csv
import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

from csi_edge.models.registry import MODELS
from csi_edge.training.evaluation import runner
from csi_edge.training.evaluation.studies import list_candidates

QUICK = ["--model", "mspoolnet", "--epochs", 2, "--folds", 2]


def evaluate(cli, *arguments):
    outcome = cli("eval", *arguments, "--json")
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def outcomes(document):
    return [(r["name"], r["folds"], r["degradations"]) for r in document["results"]]


@pytest.fixture
def trained(monkeypatch):
    """The names of the folds that this process trains. Set `.stop_at` to interrupt one."""
    real = runner.run_fold

    class Log(list):
        stop_at = None

    def logged(dataset, fold, *rest):
        if fold.split.name == log.stop_at:
            raise KeyboardInterrupt
        log.append(fold.split.name)
        return real(dataset, fold, *rest)

    log = Log()
    monkeypatch.setattr(runner, "run_fold", logged)
    return log


def test_results_are_means_over_folds_that_test_every_window_once(cli, data):
    document = evaluate(cli, *data, "--model", "mspoolnet,CNN", "--epochs", 15, "--folds", 3)
    assert [result["model"] for result in document["results"]] == ["mspoolnet", "cnn"]
    for result in document["results"]:
        accuracies = [fold["accuracy"] for fold in result["folds"]]
        assert result["accuracy"] == pytest.approx(statistics.mean(accuracies))
        assert result["accuracy_std"] == pytest.approx(statistics.stdev(accuracies))
        assert result["accuracy"] > 0.8
        assert np.sum(result["confusion"], axis=1).tolist() == [10, 10]
        assert len(result["degradations"]) == 12


def test_leaving_a_field_out_prints_recall_by_value(cli, data):
    outcome = cli("eval", *data, *QUICK[:4], "--leave-out", "person", "--study", "degradation")
    assert "mspoolnet, person=ann" in outcome.out
    assert "frequency mask 24" in outcome.out
    assert "share their person" not in outcome.err


def test_testing_on_named_values_scores_each(cli, make_data):
    data = make_data(people=("ann", "bo", "cy"), takes=3)
    outcome = cli("eval", *data, *QUICK[:4], "--test-on", "Person=bo,cy", "--repeats", 2)
    assert re.search(r"accuracy by person +bo +cy", outcome.out)


def test_finished_folds_survive_an_interruption(cli, data, trained):
    trained.stop_at = "fold 2"
    assert cli("eval", *data, *QUICK).status == 130
    trained.stop_at = None
    resumed = evaluate(cli, *data, *QUICK)
    assert evaluate(cli, *data, *QUICK) == resumed
    assert trained == ["fold 1", "fold 2"]
    assert outcomes(evaluate(cli, *data, *QUICK, "--fresh")) == outcomes(resumed)
    assert len(trained) == 4


def test_kills_at_random_moments_lose_no_fold_and_change_no_result(cli, data, tmp_path):
    cache, report = tmp_path / "folds", tmp_path / "report"
    arguments = [*data, *QUICK, "--folds", 4, "--threads", torch.get_num_threads()]
    command = [sys.executable, "-m", "csi_edge", "eval", *arguments, "--cache", cache, "-o", report]
    rng, finished = random.Random(0), {}
    for _ in range(2):
        with subprocess.Popen([*map(str, command)], stderr=subprocess.PIPE, text=True) as process:
            next((line for line in process.stderr if ": accuracy" in line), None)
            time.sleep(rng.uniform(0, 0.05))
            process.kill()
        found = {path: path.read_bytes() for path in cache.glob("[!.]*.json")}
        assert found.items() >= finished.items()
        assert all(json.loads(content)["scores"] for content in found.values())
        finished = found
    assert len(finished) >= 2
    resumed = evaluate(cli, *arguments, "--cache", cache)
    assert outcomes(resumed) == outcomes(evaluate(cli, *arguments, "--fresh"))


@pytest.mark.parametrize("change", ["samples", "label", "setting", "seed", "window", "cache"])
def test_a_stale_fold_is_never_reused(cli, data, trained, tmp_path, change):
    evaluate(cli, *data, *QUICK)
    path = data[0] / "fast_ann_0.npy"
    if change == "samples":
        np.save(path, np.load(path) + 1)
    elif change == "label":
        path.rename(path.with_name("slow_ann_9.npy"))
    elif change == "cache":
        for entry in (tmp_path / "cache").rglob("*.json"):
            entry.write_bytes(entry.read_bytes()[:50])
    more = {"setting": ["--set", "gate=false"], "seed": ["--seed", 1], "window": ["--window", 44]}
    evaluate(cli, *data, *QUICK, *more.get(change, []))
    assert len(trained) == 4


@pytest.mark.parametrize(("study", "rows"), [("phase", 4), ("grid", 9)])
def test_a_study_has_a_row_for_each_variant(cli, data, study, rows):
    results = evaluate(cli, *data, *QUICK[:4], "--test-on", "person=bo", "--study", study)[
        "results"
    ]
    assert len({result["variant"] for result in results}) == rows


def test_worker_processes_give_the_same_results(cli, data):
    arguments = [*data, *QUICK, "--threads", 1, "--fresh"]
    assert outcomes(evaluate(cli, *arguments, "--jobs", 2)) == outcomes(evaluate(cli, *arguments))


def test_a_dask_cluster_gives_the_same_results(cli, data):
    distributed = pytest.importorskip("distributed")
    arguments = [*data, *QUICK, "--threads", 1, "--fresh"]
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        remote = evaluate(cli, *arguments, "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.task_prefixes["run_fold"].state_counts["memory"] == 2
    assert outcomes(remote) == outcomes(evaluate(cli, *arguments))


def test_the_report_stands_alone_and_keeps_labels_as_text(cli, make_data, tmp_path):
    label = "<img src=x>$^$&手"
    arguments = ["eval", *make_data(periods={label: 6, "slow": 24}), *QUICK, "-o", tmp_path / "out"]
    assert cli(*arguments).status == 0
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert label not in page
    assert "&lt;img src=x&gt;$^$&amp;手" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    charts = [base64.b64decode(s.removeprefix("data:image/svg+xml;base64,")) for s in sources]
    _, _, gate = map(ElementTree.fromstring, charts)
    assert label in gate.itertext()
    assert json.loads((tmp_path / "out" / "results.json").read_text())["labels"][0] == label
    assert page.index("Confusion matrix") < page.index("<img")
    assert page.count("_ann_") + page.count("_bo_") == 20
    assert "--overwrite" in cli(*arguments).err


def test_every_test_recording_is_listed_and_stays_text_in_a_spreadsheet(cli, make_data, tmp_path):
    data = make_data(periods={"=1+1": 6, "slow, très": 24})
    [result] = evaluate(cli, *data, *QUICK, "-o", tmp_path / "out")["results"]
    with (tmp_path / "out" / "predictions.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert sorted(row["recording"].lstrip("'") for row in rows) == sorted(os.listdir(data[0]))  # noqa: PTH208
    assert {row["truth"] for row in rows} == {"'=1+1", "slow, très"}
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    right = [each["truth"] == each["answer"] for each in result["predictions"]]
    assert np.mean(right) == pytest.approx(result["accuracy"])
    assert [row["right"] == "True" for row in rows] == right


def test_a_test_folder_is_the_test_unless_folds_are_asked_for(cli, data):
    for path in list(data[0].iterdir()):
        (side := data[0] / ("test" if "_bo_" in path.name else "train")).mkdir(exist_ok=True)
        path.rename(side / path.name)
    [result] = evaluate(cli, *data, *QUICK[:4])["results"]
    assert {each["recording"].split("/")[0] for each in result["predictions"]} == {"test"}
    assert len(evaluate(cli, *data, *QUICK)["results"][0]["predictions"]) == 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--folds", 1], "from 2 to 10"),
        (["--folds", 11], "from 2 to 10"),
        (["--leave-out", "speed"], "person"),
        (["--leave-out", "person", "--where", "person=bo"], "none can be left out"),
        (["--study", "grid", "--batch-size", 8], "varies batch_size itself"),
        (["--study", "ablation", "--model", "cnn"], "cnn has no setting"),
        (["--jobs", 0], "must be from 1"),
    ],
)
def test_bad_input_gets_one_line(cli, data, arguments, message):
    outcome = cli("eval", *data, *arguments)
    assert outcome.status == 2
    assert message in outcome.err.splitlines()[-1]


def test_the_two_baseline_studies_cover_the_papers_models():
    rows = [list_candidates([], study, "paper", {}, 0) for study in ("baselines", "dwt-baselines")]
    assert [{row.configuration.recipe.paper for row in study} for study in rows] == [
        {"mspoolnet"},
        {"vit_dwt"},
    ]
    assert {row.name for study in rows for row in study} == {
        name for name, model in MODELS.items() if "paper" in model.recipes
    }
