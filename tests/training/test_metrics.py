import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from csi_edge.training.metrics import score, wilson_interval


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_scores_equal_scikit_learns(pairs):
    truth, predicted = np.array(pairs).T
    ours = score(truth, predicted, "abcd")
    theirs = precision_recall_fscore_support(truth, predicted, average="macro", zero_division=0)
    assert (ours.macro_precision, ours.macro_recall, ours.macro_f1) == pytest.approx(theirs[:3])
    assert ours.accuracy == pytest.approx(accuracy_score(truth, predicted))
    assert [sum(row) for row in ours.confusion] == np.bincount(truth, minlength=4).tolist()


def test_the_interval_equals_scipys():
    from scipy.stats import binomtest

    expected = binomtest(31, 42).proportion_ci(method="wilson")
    assert wilson_interval(31 / 42, 42) == pytest.approx(tuple(expected), abs=1e-4)
