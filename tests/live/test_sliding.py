"""Classes that run into each other. The network's part is played by a rule that can be read."""

from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

from csi_edge import InputError
from csi_edge.features.settings import FeatureSettings
from csi_edge.features.spec import InputSpec, LabelSequence, MeterSettings, SignalProfile
from csi_edge.live import Event, LiveSettings, Prediction, Recognizer, SignalLost, Unknown
from csi_edge.live.timeline import report_on
from csi_edge.runtime import NetworkModel
from csi_edge.runtime.container import ModelFile
from csi_edge.runtime.description import ModelDescription
from examples.scoring import EventScores, Interval, match_events
from tests.live.shifts import labels, of_type

LABELS, COLUMNS, WINDOW = ("walk", "turn", "Idle"), tuple(range(16)), 80
SPEC = InputSpec(LABELS, ("0",), WINDOW, 16, None, FeatureSettings(COLUMNS))


@pytest.fixture(params=[LabelSequence(), None], ids=["decoded", "version 1"])
def spec(request):
    return replace(SPEC, sequence=request.param)


class LoudestColumn:
    def logits(self, windows):
        return (8 * windows[:, 0, :, :3].mean(1)).astype(np.float32)


def rule(spec):
    file = ModelFile("native", ModelDescription("rule", "float32", spec), b"")
    return NetworkModel(Path("rule"), file, LoudestColumn)


def samples(*runs):
    """Each run is a label, or None for no class, and its length in packets."""
    rows = [np.tile(np.arange(16) == (LABELS.index(k) if k else 9), (n, 1)) for k, n in runs]
    csi = np.concatenate(rows)
    return csi + np.random.default_rng(0).uniform(1, 1.01, csi.shape)


def recognise(spec, *runs, **settings):
    recognizer = Recognizer(rule(spec), LiveSettings(**settings))
    return recognizer.feed_csi(samples(*runs)) + recognizer.finish()


def test_runs_become_events_that_count_packets(spec):
    events = of_type(recognise(spec, ("walk", 200), ("turn", 100), ("walk", 90)), Event)
    assert labels(events) == ["walk", "turn", "walk"]
    assert [(e.start, e.end) for e in events] == [
        pytest.approx(span, abs=5) for span in [(0, 200), (200, 300), (300, 390)]
    ]


def test_a_flicker_neither_is_an_event_nor_splits_one(spec):
    assert labels(recognise(spec, ("walk", 200), ("turn", 30), ("walk", 200))) == ["walk"]


def test_lasting_doubt_is_unknown(spec):
    found = of_type(recognise(spec, ("walk", 200), (None, 300), ("walk", 200)), Event, Unknown)
    assert [each.type for each in found] == ["event", "unknown", "event"]
    assert (found[1].start, found[1].end) == pytest.approx((200, 500), abs=WINDOW / 2)


def test_idle_classes_are_predicted_but_are_no_events(spec):
    runs = ("Idle", 200), ("walk", 200), ("turn", 200)
    messages = recognise(spec, *runs)
    assert labels(messages) == ["walk", "turn"] and of_type(messages, Prediction)[0].label == "Idle"
    assert labels(recognise(spec, *runs, idle=("TURN",))) == ["Idle", "walk"]
    with pytest.raises(InputError, match="no class 'run'"):
        recognise(spec, *runs, idle=("run",))


def test_a_class_with_an_idle_name_is_an_event_if_it_moves(spec):
    scene = SignalProfile(MeterSettings(COLUMNS, 1, 4, 9), None, ((0.0,) * 16,), 99.0, None)
    runs = ("Idle", 200), ("walk", 200)
    assert labels(recognise(replace(spec, scene=scene), *runs)) == ["walk"]
    moving = replace(spec, scene=replace(scene, moving=LABELS))
    assert labels(recognise(moving, *runs)) == ["Idle", "walk"]


def test_a_window_stiller_than_any_in_training_gets_no_label(spec):
    scene = SignalProfile(MeterSettings(COLUMNS, 1, 4, 9), 0.4, ((0.0,) * 16,), 99.0, None)
    messages = recognise(replace(spec, scene=scene), ("walk", 400))
    assert {(each.label, each.state) for each in messages} == {("unknown", "rest")}


def test_a_take_of_just_one_window_gets_its_label(spec):
    assert labels(recognise(spec, ("turn", WINDOW - 2))) == ["turn"]


def test_a_shorter_take_gets_one_too(spec):
    assert [(each.type, each.label) for each in recognise(spec, ("turn", 65))] == [
        ("prediction", "turn"),
        ("event", "turn"),
    ]
    assert recognise(spec, ("turn", 50)) == []


def test_a_brief_outage_is_reported_and_splits_no_event(spec):
    recognizer = Recognizer(rule(replace(spec, rate_hz=10.0)))
    csi, time_s = samples(("walk", 300)), np.r_[0:150, 180:330] / 10
    found = recognizer.feed_csi(csi[:150], time_s[:150])
    notice = recognizer.poll(0.0) + recognizer.poll(2.5)
    assert [each.type for each in notice] == ["signal_lost"]
    found += notice + recognizer.feed_csi(csi[150:], time_s[150:]) + recognizer.finish()
    assert [each.type for each in found if each.type != "prediction"] == [
        "signal_lost",
        "signal_restored",
        "event",
    ]
    assert not [each for each in of_type(found, Prediction) if 15.3 < each.time < 17.7]
    recognizer.reset()
    assert recognizer.feed_csi(csi, time_s) + recognizer.finish() == found


def test_the_label_under_way_is_likely_unless_it_is_idle(spec):
    predictions = of_type(recognise(spec, ("Idle", 200), ("walk", 200), (None, 400)), Prediction)
    assert [label for label, _ in groupby(p.likely for p in predictions)] == [None, "walk", None]


@pytest.mark.parametrize("size", [1, 37])
def test_neither_chunks_nor_predictions_change_an_event(spec, size):
    spec, csi = replace(spec, rate_hz=10.0), samples(("walk", 200), ("turn", 100), (None, 250))
    whole, quiet = Recognizer(rule(spec)), Recognizer(rule(spec), predictions=False)
    found = [m for n in range(0, len(csi), size) for m in quiet.feed_csi(csi[n : n + size])]
    expected = of_type(whole.feed_csi(csi) + whole.finish(), Event, Unknown)
    assert found + quiet.finish() == expected and labels(expected) == ["walk", "turn"]


def test_cycle_times_skip_an_outage():
    starts = [0, 10, 22, None, 100, 111]
    messages = [
        SignalLost(30, (), "") if start is None else Event(start + 5, "pick", start, start + 4, 1)
        for start in starts
    ]
    (found,) = report_on(None, messages, None)["classes"]
    assert found["count"] == 5 and found["duration"]["median"] == 4
    assert found["cycle"] == {"median": 11, "min": 10, "max": 12}


def test_a_true_event_is_matched_once_and_by_label():
    true = [Interval("a", 0, 10), Interval("b", 20, 30), Interval("a", 40, 50)]
    found = [
        Interval("a", 0, 6),
        Interval("a", 1, 10),
        Interval("a", 20, 30),
        Interval("a", 47, 55),
    ]
    assert match_events(true, found) == {0: 1}
    assert EventScores(3, 4, 1).f1 == pytest.approx(2 / 7)
