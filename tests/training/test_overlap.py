import numpy as np
import pytest

from csi_edge.datasets.fitting import fit_spec
from csi_edge.datasets.loading import load_dataset
from csi_edge.datasets.options import DataOptions
from csi_edge.training.overlap import overlapped


@pytest.fixture
def dataset(tmp_path):
    np.save(tmp_path / "log.npy", 1 + np.random.default_rng(0).random((300, 16)))
    rows = [
        "file,label,start_packet,stop_packet",
        "log.npy,a,0,120",
        "log.npy,b,120,170",
        "log.npy,a,170,300",
    ]
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    return load_dataset(tmp_path, DataOptions(window="40"))


def starts(dataset, examples):
    spec = fit_spec(dataset)
    return [(e.label, dataset.first_tick(e, spec)) for e in overlapped(dataset, examples, spec)]


def test_long_spans_are_covered_from_edge_to_edge_and_short_ones_stay(dataset):
    assert starts(dataset, [e for e in dataset.examples if e.span[0] < 170]) == [
        *(("a", first) for first in range(0, 81, 10)),
        ("b", 125),
    ]


def test_windows_overhang_into_the_next_class_where_none_of_the_recording_is_held_out(dataset):
    truth = np.repeat(list("aba"), [120, 50, 130])
    found = starts(dataset, dataset.examples)
    shares = [np.mean(truth[first : first + 40] == label) for label, first in found]
    assert min(shares) == pytest.approx(0.55)
    assert (min(first for _, first in found), max(first for _, first in found)) == (0, 260)


def test_a_short_span_between_others_is_covered_too(dataset):
    assert [first for label, first in starts(dataset, dataset.examples) if label == "b"] == [
        102,
        114,
        125,
        136,
        148,
    ]


def test_no_window_reaches_into_a_held_out_one(dataset):
    first, _held_out, third = dataset.examples[:3]
    assert starts(dataset, [first, third]) == [("a", 0), ("a", 80)]
