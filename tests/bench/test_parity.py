import numpy as np
import pytest
from scipy.stats import binom

from csi_edge.bench.parity import Limits, Parity, default_limits, failures, logit_error, score


def test_scores_count_what_they_say():
    reference = np.array([[2, 0], [2, 0], [0, 2], [0, 2]], np.float32)
    logits = np.array([[2, 0], [0, 2], [0, 2], [0, 2]], np.float32)
    scores = score(logits, np.array([0, 0, 0, 1]), reference)
    assert scores == Parity(4, 4, 0.5, 2 / 3, 0.75, 0.75, 0.75, 1.0, 2.0)
    assert scores.accuracy_loss == 0.25
    assert logit_error(reference + 5, reference) == 0


@pytest.mark.parametrize("windows", [1, 7, 60, 288, 5000, 100_000])
def test_the_default_tolerance_is_a_binomial_quantile(windows):
    limits = default_limits("int8", Parity(windows, windows))
    assert (1 - limits.min_agreement) * windows == pytest.approx(binom.ppf(0.995, windows, 0.02))
    assert limits.max_accuracy_loss * windows == pytest.approx(binom.ppf(0.995, windows, 0.01))


@pytest.mark.parametrize(("windows", "changed", "passes"), [(60, 2, True), (6000, 200, False)])
def test_the_same_loss_is_chance_in_a_small_sample_and_a_fault_in_a_large(windows, changed, passes):
    kept = 1 - changed / windows
    scores = Parity(windows, windows, kept, kept, 0.6, 1.0, kept, 0.03, 0.2)
    assert (failures(scores, default_limits("int8", scores)) == []) == passes


@pytest.mark.parametrize("precision", ["int8", "float32"])
@pytest.mark.parametrize("factor", [0.5, np.nan])
def test_a_broken_model_fails_on_one_window_even_with_the_right_label(precision, factor):
    reference = np.array([[3, 0, -1]], np.float32)
    scores = score(reference * factor, np.array([0]), reference)
    [failure] = failures(scores, default_limits(precision, scores))
    assert failure.startswith("logit")


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.9, 0.1], [1 / 6] * 6])
def test_guessers_fail_however_uneven_the_classes_are(shares):
    rng, answers = np.random.default_rng(0), np.eye(len(shares), dtype=np.float32)
    labels = rng.choice(len(shares), 90, p=shares)

    def passes(predicted):
        scores = score(answers[predicted], labels, answers[predicted])
        return not failures(scores, default_limits("int8", scores))

    assert sum(passes(rng.permutation(labels)) for _ in range(200)) <= 4
    assert not passes(np.zeros_like(labels))
    assert passes(np.where(rng.random(90) < 0.7, labels, rng.permutation(labels)))


def test_a_score_exactly_at_its_limit_passes():
    scores = Parity(100, 100, 0.29, 0.29, 0.2, 0.30, 0.98, 0.0, 0.0)
    assert failures(scores, Limits(0.29, None, 0.98, 0.01)) == []
    assert len(failures(scores, Limits(0.30, None, 0.99, 0.009))) == 3
