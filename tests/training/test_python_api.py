import json
import sys

import numpy as np
import pytest
import torch
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from torch import nn

import csi_edge
from csi_edge import InputError

pytestmark = pytest.mark.filterwarnings("ignore::csi_edge.errors.CsiWarning")


class Ripples(nn.Module):
    """With the habits of users' networks: `view`, a lazy layer and one that is not used."""

    def __init__(self, shape, classes):
        super().__init__()
        self.convolution = nn.Conv1d(shape[0] * shape[2], 32, 5)
        self.head, self.unused = nn.LazyLinear(classes), nn.Linear(2, 2)

    def forward(self, x):
        series = x.view(x.shape).transpose(2, 3).flatten(1, 2)
        return self.head(self.convolution(series).relu().mean(2))


def roughness(rows):
    return np.abs(np.diff(rows.reshape(len(rows), 48, -1), axis=1)).mean(1)


@pytest.fixture
def dataset(data):
    return csi_edge.load_dataset(data[0], pattern=data[2])


def test_from_recordings_to_a_model_file(dataset, tmp_path, capsys):
    run = csi_edge.train(
        dataset, model="mspoolnet", out=tmp_path / "run", epochs=20, progress=False
    )
    export = csi_edge.export_model(run, str(tmp_path / "out"), quantize="int8")
    assert (run.accuracy, export.passed, capsys.readouterr()) == (1, True, ("", ""))
    assert csi_edge.load(export).labels == dataset.labels
    assert csi_edge.load_run(str(tmp_path / "run")).predictions == run.predictions
    assert (tmp_path / "run" / "predictions.csv").read_text().count("\n") == 1 + len(
        run.predictions
    )
    for thing in run, run.description, run.description.split, export, export.files[0], dataset:
        assert len(repr(thing).replace(str(tmp_path), "")) < 100


def test_own_networks_and_classifiers_meet_ours_on_the_same_folds(dataset, tmp_path):
    trees, lines = (
        ExtraTreesClassifier(10),
        make_pipeline(FunctionTransformer(roughness), LinearSVC()),
    )
    models = ["cnn-plain", Ripples, lines, trees, ExtraTreesClassifier(10)]
    report = csi_edge.evaluate(dataset, models=models, folds=2, epochs=40, learning_rate=0.01)
    names = [result.name for result in report.results]
    assert names[:4] == ["cnn-plain", "Ripples", "Pipeline", "ExtraTreesClassifier"]
    assert min(result.accuracy for result in report.results[:3]) > 0.9
    assert len({tuple((w.recording, w.fold) for w in r.predictions) for r in report.results}) == 1
    assert report.results[3].predictions == report.results[4].predictions  # seeded
    assert not hasattr(trees, "estimators_")
    assert (report.chance, len(repr(report)) < 250) == (0.5, True)
    assert "share their person" in report.cautions[0]
    report.save(tmp_path / "report")
    assert "ExtraTreesClassifier 2" in (tmp_path / "report" / "report.html").read_text()


def test_an_edited_class_is_never_answered_from_the_cache(dataset):
    def parameters(width):
        def network(shape, classes, spec):
            assert spec.labels == dataset.labels
            return nn.Sequential(nn.Flatten(), nn.LazyLinear(width), nn.Linear(width, classes))

        report = csi_edge.evaluate(dataset, {"mine": network}, test_on="person=bo", epochs=1)
        return report.results[0].parameters

    assert parameters(2) < parameters(3)


def test_the_commands_import_only_the_class_that_is_typed(cli, data, tmp_path, monkeypatch):
    (tmp_path / "my_nets.py").write_text(f"from {__name__} import Ripples as Net")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [place for place in sys.path if place])
    models = "my_nets:Net,sklearn.ensemble:ExtraTreesClassifier"
    outcome = cli(
        "eval", *data, "--model", models, "--test-on", "person=bo", "--epochs", 1, "--json"
    )
    assert [result["model"] for result in json.loads(outcome.out)["results"]] == models.split(",")

    assert cli("train", *data, "--model", "my_nets:Net", "-o", "run").status == 0
    del sys.modules["my_nets"]
    refused = cli("export", "run", "-o", "out")
    assert (refused.status, "name the class with --model" in refused.err) == (2, True)
    assert cli("info", "run").status == 0
    assert "my_nets" not in sys.modules
    assert cli("export", "run", "-o", "out", "--model", "my_nets:Net").status == 0
    assert "\tfast\t" in cli("predict", "out/model.csi", data[0] / "fast_bo_1.npy").out
    del sys.modules["my_nets"]


def test_weights_are_refused_in_a_class_that_computes_something_else(
    dataset, tmp_path, monkeypatch
):
    class Renamed(Ripples):
        pass

    folder = csi_edge.train(dataset, Ripples, tmp_path / "run", epochs=1).folder
    csi_edge.load_run(folder, Renamed).load_network()
    forward = Ripples.forward
    monkeypatch.setattr(Ripples, "forward", lambda self, x: forward(self, x.abs()))
    with pytest.raises(InputError, match="another network"):
        csi_edge.export_model(folder, tmp_path / "out", model=Ripples)

    described = json.loads((folder / "run.json").read_text())
    del described["checksums"]["probe.safetensors"]  # as 0.2.0 wrote it
    (folder / "run.json").write_text(json.dumps(described))
    csi_edge.load_run(folder, Ripples).load_network()
    with pytest.raises(InputError, match="another network"):
        csi_edge.load_run(folder, Renamed).load_network()


def test_an_own_network_exports_to_tflite(dataset, tmp_path):
    pytest.importorskip("litert_torch")
    run = csi_edge.train(dataset, Ripples, tmp_path / "run")
    export = csi_edge.export_model(run, tmp_path / "out", format="tflite")
    assert export.passed
    assert export.files[0].scores.accuracy == 1


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (nn.Linear(2, 2), "give a network's class"),
        (lambda: None, r"built as Class\(shape, classes\)"),
        (lambda shape, classes: nn.Linear(shape[2], classes), r"logits of shape \(2, 2\)"),
        (lambda shape, classes: nn.Linear(3, classes), "fails on an input of shape"),
        ("no_such_package:Net", "cannot be imported"),
        (ExtraTreesClassifier(), "a run stores only networks"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_the_cause(dataset, tmp_path, model, cause):
    threads = torch.get_num_threads()
    with pytest.raises(InputError, match=cause):
        csi_edge.train(dataset, model, tmp_path / "run", threads=threads + 1)
    assert ((tmp_path / "run").exists(), torch.get_num_threads()) == (False, threads)
