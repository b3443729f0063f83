"""Decoding a sequence of labels, from probabilities that are written down here."""

from dataclasses import replace

import numpy as np
import pytest

from csi_edge import InputError
from csi_edge.datasets.fitting import fit_spec
from csi_edge.datasets.loading import load_dataset
from csi_edge.events.decoder import REST, SequenceDecoder
from csi_edge.events.detector import Answer
from csi_edge.events.fitting import fit_sequence
from csi_edge.events.settings import describe_events
from csi_edge.features.spec import LabelSequence

LABELS, WINDOW, STEP = "abcd", 80, 5
CYCLE = LabelSequence(
    dict.fromkeys(LABELS, (160, 0.2)), {k: {LABELS[n - 3]: 20} for n, k in enumerate(LABELS)}
)


def answer(likely):
    """The classes in `likely` share nearly all the probability; the first wins by a little."""
    if likely == REST:
        return Answer(REST)
    odds = np.array([50.0 * (k in likely) + 8 * (k == likely[0]) + 1 for k in LABELS], np.float32)
    odds /= odds.sum()
    return (
        Answer(likely[0], float(odds.max()), odds)
        if odds.max() > 0.5
        else Answer(probabilities=odds)
    )


def decode(*runs, sequence=CYCLE):
    """Each segment, with the tick at which it came. A run's length is in windows."""
    decoder, found, tick = SequenceDecoder(LABELS, sequence, WINDOW), [], 0
    for likely, windows in runs:
        for _ in range(round(windows * WINDOW / STEP)):
            tick += STEP
            found += [(each, tick) for each in decoder.push(tick, answer(likely))]
    return found + [(each, tick) for each in decoder.finish(tick + 1)]


def labels(*runs, **options):
    return [segment.label for segment, _ in decode(*runs, **options)]


def test_a_clear_boundary_is_reported_a_window_later():
    (first, told), *_ = decode(("a", 2), ("b", 2), ("c", 2))
    assert (first[:3], told) == (("a", 0, 160), 160 + WINDOW + STEP)


def test_the_order_in_training_settles_what_the_windows_leave_open():
    runs = ("a", 2), ("db", 1.2), ("bd", 0.8), ("c", 2)
    assert labels(*runs) == ["a", "b", "c"]
    assert labels(*runs, sequence=LabelSequence()) == ["a", "d", "c"]


@pytest.mark.parametrize("windows", [0.8, 2, 100])
def test_clear_evidence_overrules_the_order_and_the_durations(windows):
    assert labels(("a", 30), ("d", windows), ("b", 2), ("a", 2)) == list("adba")


@pytest.mark.parametrize("windows", [2, 4, 50])
def test_habit_alone_makes_no_event(windows):
    assert labels(("a", 2), ("?", windows), ("c", 2)) == ["a", "unknown", "c"]


def test_a_flicker_in_a_rest_is_no_event():
    assert labels((REST, 20), ("a", 0.15), (REST, 20)) == [REST]


@pytest.mark.parametrize("seed", range(10))
def test_any_answers_give_segments_that_join_and_come_in_time(seed):
    rng = np.random.default_rng(seed)
    kinds = [*LABELS, "ab", "dc", "?", REST]
    found = decode(*((kinds[rng.integers(8)], rng.exponential(0.6)) for _ in range(40)))
    starts, stops = zip(*((each.start, each.stop) for each, _ in found), strict=True)
    assert starts == (0, *stops[:-1]) and min(np.subtract(stops, starts)) > 0
    assert all(told - each.stop <= 4 * WINDOW + STEP for each, told in found)
    assert all(each.confidence > 0.5 for each, _ in found if each.label in tuple(LABELS))


def test_training_learns_from_its_own_segments_alone(tmp_path):
    rows = ["file,label,start_packet,stop_packet"]
    for name, order in ("0.npy", "abbca"), ("1.npy", "acbca"):
        np.save(tmp_path / name, 1 + np.random.default_rng(len(rows)).random((200, 16)))
        rows += [f"{name},{label},{40 * n},{40 * n + 40}" for n, label in enumerate(order)]
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    dataset = load_dataset(tmp_path)
    spec = fit_spec(dataset)
    found = fit_sequence(dataset, [e for e in dataset.examples if e.file == "0.npy"], spec)
    assert found.successors == {"a": {"b": 1}, "b": {"c": 1}, "c": {"a": 1}}
    assert {label: usual for label, (usual, _) in found.durations.items()} == {"b": 80, "c": 40}
    text = describe_events(replace(spec, sequence=found))
    assert "durations and order" in text and "about 60 packets after" in text


@pytest.mark.parametrize(
    "parts", [({"a": (0, 1)}, {}), ({"a": (9, 0)}, {}), ({}, {"a": {"b": -1}})]
)
def test_a_damaged_sequence_is_refused(parts):
    with pytest.raises(InputError, match="out of range"):
        LabelSequence(*parts)
