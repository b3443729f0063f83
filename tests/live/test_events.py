"""One motion gives one event, and nothing else gives any."""

from dataclasses import replace

import numpy as np
import pytest

import csi_edge
from csi_edge.datasets.simulator import Shift, block_packets, recordings
from csi_edge.firmware_tools.sources import FileSource
from csi_edge.live import Drift, Event, Prediction, Recognizer, Unknown
from tests.live.shifts import (
    LABELS,
    QUICK,
    SETUP,
    SHIFT,
    TRUE,
    labels,
    of_type,
    packets_of,
    recognise,
    seconds,
)


@pytest.fixture(scope="module")
def samples():
    return np.concatenate([block.samples for block in SHIFT.blocks()], axis=1)


def tick(time):
    return round((time - SHIFT.start_time) * SETUP.rate_hz)


def from_samples(model, *parts):
    recognizer = Recognizer(model, QUICK)
    return recognizer.feed_csi(np.concatenate(parts, axis=1)) + recognizer.finish()


def test_each_motion_is_one_event_in_its_place(model, packets):
    messages, recognizer = recognise(model, packets)
    events = of_type(messages, Event)
    assert labels(events) == LABELS
    for event, true in zip(events, TRUE, strict=True):
        assert (event.start, event.end) == pytest.approx((true.start, true.end), abs=0.7, rel=0)
        assert 0 < event.time - true.end < 2
    assert not of_type(messages, Unknown, Drift) and not recognizer.dropped


def test_a_prediction_names_only_a_motion_that_has_just_ended(model, packets):
    predictions = of_type(recognise(model, packets)[0], Prediction)
    assert {each.state for each in predictions} == {"rest", "moving", "done"}
    for each in predictions:
        ended = [true.label for true in TRUE if 0 < each.time - true.end < SETUP.recording_s]
        assert each.label == (ended[-1] if each.state == "done" else "unknown")


def test_a_motion_under_way_has_a_likely_label(model, packets):
    predictions = of_type(recognise(model, packets)[0], Prediction)
    assert all((each.likely is not None) == (each.state == "moving") for each in predictions)
    late = [next(p for p in predictions if p.time > t.end - 0.2 * (t.end - t.start)) for t in TRUE]
    assert [each.likely for each in late] == LABELS


def test_an_idle_arm_gives_no_event_and_no_label(model):
    messages, _ = recognise(model, packets_of(Shift(SETUP, 300, seed=6, idle=True)))
    assert {(each.type, each.label, each.state) for each in messages} == {
        ("prediction", "unknown", "rest")
    }


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_chunks_change_nothing(model, packets, size):
    # With an outage, a wild time and a stranger, so that all that decides on the signal is in it.
    troubled = [p for n, p in enumerate(packets) if not 900 < n < 1100 or n % 2]
    troubled[300] = troubled[300]._replace(time_ns=5)
    troubled.insert(1500, troubled[1500]._replace(receiver="stranger"))
    expected, whole = recognise(model, troubled)
    recognizer = Recognizer(model, QUICK)
    found = [
        m for n in range(0, len(troubled), size) for m in recognizer.feed(troubled[n : n + size])
    ]
    assert found + recognizer.finish() == expected
    assert recognizer.dropped == whole.dropped


def test_remembering_packets_changes_no_answer(model, samples):
    for first in 0, 1, 4, 4, 40:
        window = samples[:, first : first + model.spec.packets]
        assert np.array_equal(model.remembering.probabilities(window), model.probabilities(window))


def test_arrays_give_the_same_events_in_any_chunks(model, samples):
    expected = from_samples(model, samples)
    assert labels(expected) == LABELS
    recognizer = Recognizer(model, QUICK)
    recognizer.feed_csi(samples[:, :500])
    recognizer.reset()
    complex_samples = samples[..., 0] + 1j * samples[..., 1]
    chunks = np.array_split(complex_samples.astype(np.complex64), 97, axis=1)
    assert [
        m for each in chunks for m in recognizer.feed_csi(each)
    ] + recognizer.finish() == expected


def test_takes_played_back_to_back_are_told_apart(model, tmp_path, takes):
    """Their placements differ, so the channel jumps between them."""
    files = [takes / label / f"{label}_{take:03}.pcap" for take in (1, 4) for label in SETUP.labels]
    files[::2] = files[::2][::-1]
    with FileSource(files) as source:
        messages, _ = recognise(model, [packet for batch in source for packet in batch])
    assert labels(messages) == [file.parent.name for file in files]


def test_a_single_take_gets_its_event_before_the_window_is_full(model):
    take = next(recordings(SETUP, 1, seed=9))
    assert labels(recognise(model, block_packets(SETUP, take.block)[:-10])[0]) == [take.event.label]


def test_parts_of_motions_are_unknown(model, samples):
    start, stop = tick(TRUE[0].start), tick(TRUE[0].end)
    middle, rest = (start + stop) // 2, samples[:, :100]
    there_and_back = samples[:, start + 10 : middle], samples[:, middle : start + 10 : -1]
    cases = {
        "its start was not seen": [samples[:, middle:stop], rest],
        "its end was not seen": [samples[:, :middle]],
        "shorter than any class": [samples[:, : start + 30], rest],
        "longer than any class": [rest, *there_and_back * 5, rest],
    }
    for reason, parts in cases.items():
        messages = from_samples(model, *parts)
        assert [each.reason for each in of_type(messages, Unknown)] == [reason]
        assert {each.label for each in of_type(messages, Event, Prediction)} == {"unknown"}


def test_motions_with_no_rest_between_them_are_divided(model, samples):
    motions = [samples[:, tick(each.start) : tick(each.end)] for each in TRUE]
    messages = from_samples(model, samples[:, :100], *motions, samples[:, :100])
    assert labels(messages) == LABELS and not of_type(messages, Unknown)


def test_each_doubtful_motion_is_one_unknown(model, packets):
    messages, _ = recognise(model, packets, replace(QUICK, min_confidence=1.0))
    assert [each.reason for each in of_type(messages, Unknown)] == ["like no class"] * len(TRUE)
    assert {each.label for each in of_type(messages, Event, Prediction)} == {"unknown"}


def test_a_motion_with_a_hole_in_it_is_unknown(model, packets):
    hole = TRUE[0].start + 2, TRUE[0].start + 3.8
    messages, _ = recognise(model, [p for p in packets if not hole[0] < seconds(p) < hole[1]])
    assert [each.reason for each in of_type(messages, Unknown)] == ["too many packets are missing"]
    assert labels(messages) == LABELS[1:]


def test_lost_packets_are_not_taken_for_motion(model, packets):
    rng = np.random.default_rng(0)
    found = of_type(
        recognise(model, [p for p in packets if rng.random() > 0.15])[0], Event, Unknown
    )
    assert [each.end for each in found] == pytest.approx([t.end for t in TRUE], abs=0.7, rel=0)


def test_the_network_itself_doubts_rest_and_halves(model, samples):
    packets = model.spec.packets
    middles = [tick((each.start + each.end) / 2) for each in TRUE]
    rest = samples[:, : packets - 5]
    windows = [
        np.concatenate([rest, rest[:, :5]], axis=1),
        samples[:, middles[0] - packets : middles[0]],
    ]
    for middle, true in zip(middles, TRUE, strict=True):
        half = samples[:, middle : tick(true.end)]
        windows.append(np.concatenate([half, rest], axis=1)[:, :packets])
    whole = np.concatenate([samples[:, tick(TRUE[0].start) - 20 : tick(TRUE[0].end)], rest], axis=1)
    assert model.predict(windows[0]).label == "unknown"
    assert (
        np.median(model.probabilities(windows).max(1))
        < model.predict(whole[:, :packets]).confidence - 0.2
    )


def test_a_model_by_the_papers_recipe_runs_at_its_training_rate(gated_model_path, packets):
    model = csi_edge.load(gated_model_path)
    assert model.spec.rate_hz is None
    found = of_type(recognise(model, packets)[0], Event, Unknown)
    assert [each.end for each in found] == pytest.approx([t.end for t in TRUE], abs=0.7, rel=0)


@pytest.mark.parametrize(
    ("csi", "times", "cause"),
    [
        (np.ones((2, 5, 64)), None, r"shape \(2, packets, 128\)"),
        (np.ones((5, 128)), None, "shape"),
        (np.full((2, 5, 128), np.nan), None, "NaN"),
        (np.ones((2, 5, 128)), None, "amplitudes only"),
        (np.full((2, 5, 128), 1j), [1, 2], "each of the 5 packets"),
        (np.full((2, 1, 128), 1j), [np.nan], "time_s"),
    ],
)
def test_bad_arrays_are_refused(model, csi, times, cause):
    with pytest.raises(csi_edge.InputError, match=cause):
        Recognizer(model).feed_csi(csi, times)
