import json

import numpy as np
import pytest

import csi_edge
from csi_edge.closed_form.calibration import fit_confidence
from csi_edge.errors import InputError
from csi_edge.runtime.confidence import Confidence
from csi_edge.training.run import load_run


def honest_logits(windows, classes=4):
    """Targets drawn with exactly the probabilities that the logits state."""
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(windows, classes)).astype(np.float32)
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(1)


@pytest.mark.parametrize("exaggeration", [0.4, 1, 3])
def test_the_temperature_undoes_over_and_underconfidence(exaggeration):
    logits, targets = honest_logits(3000)
    found = fit_confidence(exaggeration * logits, targets).temperature
    assert found == pytest.approx(exaggeration, rel=0.1)


def test_the_threshold_costs_one_right_answer_in_fifty_on_fresh_windows():
    logits, targets = honest_logits(6000)
    confidence = fit_confidence(logits[:3000], targets[:3000])
    right = logits[3000:][logits[3000:].argmax(1) == targets[3000:]]
    rejected = confidence.probabilities(right).max(1) < confidence.threshold
    assert rejected.mean() == pytest.approx(0.02, abs=0.01)


def test_a_few_right_answers_do_not_make_it_certain():
    logits = 3 * np.eye(4, dtype=np.float32)
    confidence = fit_confidence(logits, np.arange(4))
    best = confidence.probabilities(logits).max()
    assert best == pytest.approx(5 / 6, abs=0.02)
    assert confidence.threshold < best


@pytest.mark.parametrize("values", [(0, 0.5), (np.nan, 0.5), (np.inf, 0.5), (1, 1.5), (1, np.nan)])
def test_impossible_values_are_refused(values):
    with pytest.raises(InputError, match="temperature"):
        Confidence(*values)


def test_an_exported_model_answers_unknown_below_its_runs_threshold(cli, data, tmp_path):
    run, exported = tmp_path / "run", tmp_path / "models" / "model.csi"
    trained = json.loads(cli("train", *data, "--epochs", 40, "-o", run, "--json").out)
    assert (trained["model"], trained["accuracy"]["test"]) == ("motionnet", 1)
    assert cli("export", run, "-o", exported.parent).status == 0

    model, confidence = csi_edge.load(exported), load_run(run).description.confidence
    assert confidence.threshold > 0.5
    window = np.load(data[0] / "slow_bo_0.npy")[None]
    expected = confidence.probabilities(model.logits(window))
    assert model.predict(window)[:2] == ("slow", pytest.approx(expected.max()))
    unsure = confidence.threshold - 0.01
    assert model.decide(np.array([unsure, 1 - unsure]))[:2] == ("unknown", unsure)


def test_the_papers_recipe_gets_no_calibration(cli, data, tmp_path):
    cli("train", *data, "--recipe", "paper", "--epochs", 1, "-o", tmp_path / "run")
    about = load_run(tmp_path / "run").description
    assert (about.model, about.confidence.temperature) == ("mspoolnet", 1)
    assert about.confidence.threshold < 0.51  # only a window that is not trusted falls below it
