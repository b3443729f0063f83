"""A capture gives the same windows and events by every way in, whatever has happened to it."""

import json
from dataclasses import replace

import numpy as np
import pytest

import csi_edge
from csi_edge.datasets.unlabelled import read_recordings
from csi_edge.firmware_tools.sources import FileSource
from csi_edge.live import Event, Prediction, Recognizer, Unknown
from csi_edge.live.timeline import find_events
from tests.live.shifts import (
    LABELS,
    LEFT,
    QUICK,
    RIGHT,
    SHIFT,
    TRUE,
    labels,
    of_type,
    patched,
    retuned,
    sealed,
    seconds,
    through_socket,
    write,
)

pytestmark = pytest.mark.filterwarnings("ignore::csi_edge.CsiWarning")

SECOND, MS = 10**9, 10**6


def loss(packets, rng):
    return [p for p in packets if rng.random() > 0.1]


def jitter(packets, rng):
    return [p._replace(time_ns=p.time_ns + int(rng.integers(15_000)) * 1000) for p in packets]


def reordering(packets, rng):
    turns = np.arange(len(packets)) + 9 * rng.random(len(packets)) * (
        rng.random(len(packets)) < 0.05
    )
    return [*packets[:40], *(packets[n] for n in np.argsort(turns) if n >= 40)]


def channel_change(packets, rng):
    return retuned(packets, int(rng.integers(len(packets) // 4, len(packets) // 2)), len(packets))


def skew(packets, rng):
    offset = int(rng.choice([1200 * MS, -1200 * MS, 7 * SECOND, 86_400 * SECOND]))
    return [p._replace(time_ns=p.time_ns + offset * (p.receiver == RIGHT)) for p in packets]


def staggered_start(packets, _):
    """On one clock, and as long as each other."""
    start, end = SHIFT.start_time + 2, seconds(packets[-1]) - 2
    return [
        p for p in packets if (seconds(p) >= start if p.receiver == RIGHT else seconds(p) < end)
    ]


def damaged_time(packets, rng):
    at = int(rng.integers(100, len(packets) - 100))
    wild = packets[at]._replace(
        time_ns=packets[at].time_ns + int(rng.choice([-3, 3])) * 1000 * SECOND
    )
    return [*packets[:at], wild, *packets[at + 1 :]]


def dead_receiver(packets, rng):
    dead, start = rng.choice([LEFT, RIGHT]), SHIFT.start_time + rng.uniform(10, 50)
    stop = start + rng.uniform(4, 25)
    return [p for p in packets if p.receiver != dead or not start < seconds(p) < stop]


TROUBLES = loss, jitter, reordering, channel_change, staggered_start, damaged_time, skew


def troubled(packets, seed):
    """The first seeds have one trouble each, and the others several."""
    rng = np.random.default_rng(seed)
    for place, trouble in enumerate(TROUBLES):
        if place == seed or (seed >= len(TROUBLES) and rng.random() < 0.5):
            packets = trouble(packets, rng)
    return packets


def from_file(recognizer, path):
    with FileSource([path], untimed_rate=recognizer.untimed_rate) as source:
        return [m for batch in source for m in recognizer.feed(batch)] + recognizer.finish()


def from_socket(recognizer, packets):
    return through_socket(recognizer, sealed(packets)) + recognizer.finish()


def events(messages, origin=0.0):
    return [
        (
            getattr(m, "label", None),
            getattr(m, "confidence", None),
            m.start - origin,
            m.end - origin,
        )
        for m in of_type(messages, Event, Unknown)
    ]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("way", ["separate", "sliding", "paper"])
def test_every_way_in_gives_the_same_events(model, gated_model_path, packets, tmp_path, seed, way):
    model = csi_edge.load(gated_model_path) if way == "paper" else model
    settings = replace(
        QUICK, predictions_per_s=1, sliding=way == "sliding", min_confidence=0.5 * (way != "paper")
    )
    packets = troubled(packets, seed)
    path = write(tmp_path / "shift.pcap", packets)
    ((_, timeline),) = read_recordings([path], model.spec)
    expected = list(find_events(model, timeline.recording, settings))
    assert events(expected)
    if way == "separate":
        assert len(events(expected)) == len(LABELS)
    replayed = from_file(Recognizer(model, settings, predictions=False), path)
    assert events(replayed) == events(expected)
    assert from_socket(Recognizer(model, settings, predictions=False), packets) == replayed


@pytest.mark.parametrize("receivers", [(LEFT, RIGHT), (LEFT,), (RIGHT,)])
@pytest.mark.parametrize("sliding", [False, True])
def test_a_clock_that_is_set_back_costs_a_file_what_it_costs_live(
    model, packets, tmp_path, receivers, sliding
):
    at, settings = TRUE[1].start + 3, replace(QUICK, predictions_per_s=1, sliding=sliding)
    packets = [
        p._replace(time_ns=p.time_ns - 900 * SECOND * (seconds(p) > at and p.receiver in receivers))
        for p in packets
    ]
    ((_, timeline),) = read_recordings([path := write(tmp_path / "1.pcap", packets)], model.spec)
    found = events(find_events(model, timeline.recording, settings), SHIFT.start_time)
    live = events(from_file(Recognizer(model, settings), path), SHIFT.start_time)
    assert [(*e[:2], round(e[3] - e[2], 2)) for e in found] == [
        (*e[:2], round(e[3] - e[2], 2)) for e in live
    ]
    assert found[-1][0] == LABELS[-1]
    assert found[-1][2] == pytest.approx(live[-1][2] + 900 * (LEFT in receivers), abs=0.5)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("paper", [False, True])
def test_a_live_window_is_the_one_that_a_file_gives(
    model, gated_model_path, packets, tmp_path, seed, paper
):
    model = csi_edge.load(gated_model_path) if paper else model
    packets = troubled(packets, seed)
    if seed % 2 and not paper and seed != TROUBLES.index(damaged_time):
        packets = dead_receiver(packets, np.random.default_rng(seed))
    ((_, timeline),) = read_recordings([write(tmp_path / "shift.pcap", packets)], model.spec)
    recognizer, seen = Recognizer(model, replace(QUICK, sliding=True)), 0
    for packet in packets:
        if of_type(recognizer.feed([packet]), Prediction):
            detector, origin = recognizer.detector, timeline.tick(recognizer.ticks.time_ns(0))
            if detector.window is not None and detector.window_first >= 0:
                cut = timeline.window(origin + detector.window_first, model.spec)
                assert np.array_equal(detector.window, cut)
                seen += 1
    assert seen > 100


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("sliding", [False, True])
def test_arrays_and_matrix_files_give_them_too(model, capture, tmp_path, seed, sliding):
    """Here the receivers share their times, and so their losses."""
    rng, settings = np.random.default_rng(seed), replace(QUICK, sliding=sliding)
    streams = csi_edge.read(capture).streams
    kept = np.flatnonzero(rng.random(len(streams[0])) > 0.1 * (seed % 2))
    csi = np.stack([each.csi[kept] for each in streams])
    time_ns = kept * SECOND // 15 + rng.integers(1, 15_000, len(kept)) * 1000
    np.savez(path := tmp_path / "shift.npz", csi=csi, time_ns=time_ns + 1_700_000_000 * SECOND)
    ((_, timeline),) = read_recordings([path], model.spec)
    expected = list(find_events(model, timeline.recording, settings))
    assert sliding or labels(expected) == LABELS
    assert events(from_file(Recognizer(model, settings, predictions=False), path)) == events(
        expected
    )
    recognizer = Recognizer(model, settings)
    assert events(recognizer.feed(csi_edge.read(path).streams) + recognizer.finish()) == events(
        expected
    )
    recognizer.reset()
    found = events(recognizer.feed_csi(csi, time_ns / SECOND) + recognizer.finish())
    assert found == [pytest.approx(each, abs=2e-3) for each in events(expected, 1_700_000_000)]


def test_a_change_of_channel_costs_no_packets_and_is_told(model, packets, tmp_path):
    path = write(tmp_path / "1.pcap", channel_change(packets, np.random.default_rng(0)))
    ((_, timeline),) = read_recordings([path], model.spec)
    assert sum(map(len, timeline.recording.streams)) == len(packets)
    with pytest.warns(csi_edge.CsiWarning, match="channel 44/40"):
        timeline.check(model.spec)


def during(packets, start, end):
    return [n for n, packet in enumerate(packets) if start <= seconds(packet) < end]


def test_only_the_motions_on_another_channel_lose_their_labels(model, packets, tmp_path):
    first, *_, last = during(packets, TRUE[1].start + 2, TRUE[1].start + 4)
    path = write(tmp_path / "1.pcap", retuned(packets, first, last))
    ((_, timeline),) = read_recordings([path], model.spec)
    recognizer = Recognizer(model, QUICK)
    read = recognizer.feed(csi_edge.read(path).streams) + recognizer.finish()
    live = from_file(Recognizer(model, QUICK), path)
    for found in (live, read, list(find_events(model, timeline.recording))):
        assert labels(found) == [LABELS[0], *LABELS[2:]]
        (unknown,) = of_type(found, Unknown)
        assert unknown.reason == "channel 44/40, but the model was trained on 36/40"
    after = [m for m in of_type(live, Prediction) if 0 < m.time - seconds(packets[last]) < 10]
    assert {(each.label, each.likely) for each in after} == {("unknown", None)}


def test_a_recording_on_another_channel_gets_no_label(cli, model_path, packets, tmp_path):
    take = [packets[n] for n in during(packets, TRUE[0].start - 3, TRUE[0].start + 12)]
    own, other = write(tmp_path / "1", take), write(tmp_path / "2", retuned(take, 0, len(take)))
    right, withheld = json.loads(cli("predict", model_path, own, other, "--json").out)[
        "predictions"
    ]
    assert (right["label"], right["reason"], withheld["label"]) == (LABELS[0], None, "unknown")
    assert "channel 44/40" in withheld["reason"]
    model = csi_edge.load(model_path)
    with pytest.warns(csi_edge.CsiWarning, match="channel 44/40"):
        assert model.predict_file(other).label == "unknown"
    model.spec = replace(model.spec, is_channel_bound=False)  # as in version 1
    assert model.predict_file(other).label == LABELS[0]


def test_a_file_is_labelled_without_a_receiver_that_died_in_it(model, packets, tmp_path):
    take = [packets[n] for n in during(packets, TRUE[0].start - 3, TRUE[0].start + 12)]
    take = [p for p in take if p.receiver == LEFT or seconds(p) < TRUE[0].start - 1]
    with pytest.warns(csi_edge.CsiWarning, match=f"{RIGHT} was silent"):
        assert model.predict_file(write(tmp_path / "1.pcap", take)).label == LABELS[0]


@pytest.mark.parametrize("numbered", [False, True])
def test_a_staggered_start_on_one_clock_moves_nothing(model, packets, tmp_path, numbered):
    if not numbered:
        packets = [p._replace(payload=p.payload[:10] + bytes(2) + p.payload[12:]) for p in packets]
    path = write(tmp_path / "1.pcap", staggered_start(packets, None))
    ((_, timeline),) = read_recordings([path], model.spec)
    left, right = (each.time_ns[0] for each in timeline.recording.streams)
    assert (right - left) / SECOND == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(("shift", "cause"), [(64, "two halves"), (20, "columns further on")])
def test_shifted_columns_get_no_answer_by_any_way(model, capture, tmp_path, shift, cause):
    csi = np.roll(np.stack([each.csi for each in csi_edge.read(capture).streams]), shift, axis=2)
    recognizer = Recognizer(model, QUICK)
    (notice,) = recognizer.feed_csi(csi) + recognizer.finish()
    assert notice.type == "signal_lost" and cause in notice.reason
    np.save(tmp_path / "1.npy", csi)
    ((_, timeline),) = read_recordings([tmp_path / "1.npy"], model.spec)
    with pytest.raises(csi_edge.InputError, match=cause):
        timeline.windows(model.spec)


@pytest.mark.parametrize("sample", [b"\1\2\3\4", b"\0\0\0\0"])
def test_a_file_is_labelled_without_a_frozen_receiver(model, packets, tmp_path, sample):
    take = [packets[n] for n in during(packets, TRUE[0].start - 3, TRUE[0].start + 12)]
    frozen = patched(take, 18, sample * 128)
    one = [p if p.receiver == LEFT else still for p, still in zip(take, frozen, strict=True)]
    with pytest.warns(csi_edge.CsiWarning, match=f"{RIGHT}: has no signal"):
        assert model.predict_file(write(tmp_path / "1.pcap", one)).label == LABELS[0]
    with pytest.raises(csi_edge.InputError, match="every packet is the same"):
        model.predict_file(write(tmp_path / "2.pcap", frozen))


def test_a_stray_packet_on_another_channel_costs_a_file_nothing(model, packets, tmp_path):
    take = [packets[n] for n in during(packets, TRUE[0].start - 3, TRUE[0].start + 12)]
    clean = model.predict_file(write(tmp_path / "1.pcap", take))
    for at in 0, 100:
        assert model.predict_file(write(tmp_path / "2.pcap", retuned(take, at, at + 1))) == clean
    assert model.predict_file(write(tmp_path / "3.pcap", retuned(take, 0, 90))).label == "unknown"
