import json
import pickle
import re
from dataclasses import replace

import numpy as np
import pytest

import csi_edge
from csi_edge.datasets.simulator import Shift, write_shift
from csi_edge.datasets.simulator import faults as simulated_faults
from csi_edge.events.settings import LiveSettings
from tests.teaching.cell import (
    SETUP,
    assert_all_found,
    messages_of,
    of_type,
    packets_of,
    shift,
    without_parts,
)


@pytest.mark.parametrize(
    "conditions", [{}, {"rests": False}, {"loss": 0.2, "drift_rad": 0.2, "rests": False}]
)
def test_every_cycle_of_another_shift_is_an_event_and_none_an_alarm(model, conditions):
    other = shift(**conditions)
    assert_all_found(messages_of(model, other), other)


def test_predictions_tell_the_likely_motion_and_its_progress(model):
    other = shift()
    predictions = of_type(messages_of(model, other, predictions=True), "prediction")
    for label, start, stop in other.timed_events():
        under_way = [p for p in predictions if 0.4 < (p.time - start) / (stop - start) < 0.9]
        assert {(each.likely, each.state) for each in under_way} == {(label, "moving")}
        assert max(abs(p.progress - (p.time - start) / (stop - start)) for p in under_way) < 0.05
        resting = [p for p in predictions if start - 2 < p.time < start]
        assert {(each.likely, each.progress) for each in resting} == {(None, None)}


def test_an_event_comes_within_a_second_however_the_packets_are_divided(model):
    packets = packets_of(shift(50))
    whole, recognizer = messages_of(model, packets), csi_edge.Recognizer(model, predictions=False)
    assert [m for each in packets for m in recognizer.feed([each])] + recognizer.finish() == whole
    assert 0 < max(each.time - each.end for each in of_type(whole, "event")) < 1


@pytest.mark.parametrize("kind", simulated_faults.FAULT_KINDS)
def test_each_faulty_cycle_has_one_deviation_of_its_kind_and_place(model, kind):
    other = shift(70, faults=1.0, fault_kinds=(kind,))
    messages, cycles = messages_of(model, other), list(other.cycles())
    deviations = of_type(messages, "deviation")
    assert [(each.kind, each.label) for each in deviations] == [(kind, e.label) for e, _ in cycles]
    assert len(of_type(messages, "event")) == len(cycles) * (kind != "aborted")
    assert of_type(messages, "unknown") == []
    usual = {each["label"]: each["duration_s"] for each in model.summary()}
    for found, (event, fault) in zip(deviations, cycles, strict=True):
        shares = [int(each) / 100 for each in re.findall(r"(\d+)%", found.description)]
        ratio = (event.stop_s - event.start_s) / usual[event.label]
        truth = {"slow": ratio - 1, "fast": 1 / ratio - 1}.get(kind, fault.at)
        if kind == "aborted":  # the way home may lie along the path, and is then a part of it
            assert fault.at - 0.1 < found.size < ratio + 0.1
        else:
            assert np.mean(shares) == pytest.approx(truth, abs=0.1)
        assert kind != "stalled" or found.size == pytest.approx(1, abs=0.2)


def test_most_detours_are_found_without_rests_between_the_cycles(model):
    other = shift(90, rests=False, faults=1.0, fault_kinds=("off_path",))
    kinds = [each.kind for each in of_type(messages_of(model, other), "deviation")]
    # At this cell's 40 MHz, a swerve in the short straight motion is at the edge of what shows.
    assert kinds.count("off_path") == len(kinds) >= 0.8 * len(other.timed_events())


def test_a_passer_by_is_no_detour(model):
    other = shift(90, rests=False, walkers_per_hour=300)
    messages = messages_of(model, other)
    assert of_type(messages, "deviation") == []
    assert len(of_type(messages, "event")) >= 0.8 * len(other.timed_events())


def test_a_long_stall_is_told_while_it_lasts_and_only_once(model, monkeypatch):
    monkeypatch.setattr(simulated_faults, "STALL_S", 25.0)
    other = shift(58, faults=1.0, fault_kinds=("stalled",))
    deviation, event, part = messages_of(model, other)
    assert not part.good
    assert (deviation.kind, event.type, deviation.start) == ("stalled", "event", event.start)
    assert deviation.time < event.end - 12


def test_a_tolerance_widens_the_limits(model):
    other = shift(85, faults=1.0, fault_kinds=("slow", "stalled"))
    tolerant = csi_edge.teach([], start_from=model, tolerance=4)
    assert_all_found(messages_of(tolerant, other), other)


def test_an_untaught_motion_is_unknown_even_if_it_begins_like_a_taught_one(model):
    other = shift(classes=("SLUD", "Rectangle"))
    messages = messages_of(model, other)
    assert [each.type for each in messages] == ["unknown"] * len(other.timed_events())
    for found, (_, start, stop) in zip(messages, other.timed_events(), strict=True):
        assert (found.start, found.end) == pytest.approx((start, stop), abs=0.5)


def test_it_goes_on_when_one_of_two_receivers_dies(model):
    other = shift(100)
    dies_ns = (other.start_time + 8) * 1e9
    packets = [p for p in packets_of(other) if p[0] != SETUP.addresses[0] or p[1] < dies_ns]
    assert_all_found(messages_of(model, packets), other)


def test_half_a_second_without_packets_is_no_stall(model):
    other = shift()
    gaps = [((start + stop) / 2 * 1e9) for _, start, stop in other.timed_events()]
    packets = [p for p in packets_of(other) if not any(0 < p[1] - gap < 0.6e9 for gap in gaps)]
    assert_all_found(messages_of(model, packets), other)


def test_cycles_that_the_signal_cuts_off_are_neither_events_nor_faults(model):
    other = shift()
    (_, *first), *inner, (_, *last) = other.timed_events()
    packets = [p for p in packets_of(other) if np.mean(first) < p[1] / 1e9 < np.mean(last)]
    assert [each.label for each in without_parts(messages_of(model, packets))] == [
        each[0] for each in inner
    ]


def test_an_endless_cycle_is_followed_from_anywhere_and_counted_by_the_lap(tmp_path):
    program = shift(130, classes=("Arc", "SLFW"), rests=False, in_order=True)
    model = csi_edge.teach(write_shift(tmp_path, program))
    assert [each["endless"] for each in model.summary()] == [True]
    other = replace(program, seed=3, seconds=90)
    starts = [start for label, start, _ in other.timed_events() if label == "Arc"]
    packets = [p for p in packets_of(other) if p[1] / 1e9 > starts[0] + 6]
    messages = messages_of(model, packets, predictions=True)
    laps = [each.start for each in of_type(messages, "event")]
    assert len(laps) > 2 and laps == pytest.approx(starts[1 : len(laps) + 1], abs=0.4)
    running = [p for p in of_type(messages, "prediction") if starts[0] + 9 < p.time < starts[-1]]
    assert {each.likely for each in running} == {"A"}


def test_the_commands_take_a_taught_model(cli, model, tmp_path):
    other = shift(90, in_order=True, rests=False, faults=0.3, fault_kinds=("stalled",))
    file, count = write_shift(tmp_path, other), len(other.timed_events())
    stalls = sum(fault is not None for _, fault in other.cycles())
    [found] = json.loads(cli("predict", model.path, file, "--timeline", "--json").out)["timelines"]
    totals = found["totals"]
    assert (totals["cycles"], totals["deviations_by_kind"]) == (count, {"stalled": stalls})
    running = sum(e.stop_s - e.start_s - (f.size if f else 0) for e, f in other.cycles())
    assert totals["running"] == pytest.approx(running, rel=0.03)
    assert totals["program"]["labels"] == list(SETUP.classes)
    assert cli("predict", model.path, file, "--timeline").out.count("stalled for") == stalls
    lines = map(json.loads, cli("live", model.path, "--file", file).out.splitlines())
    assert [each["kind"] for each in lines if each["type"] == "deviation"] == ["stalled"] * stalls
    assert json.loads(cli("bench", model.path, "--runs", 2, "--json").out)["passed"]
    assert "slow_above_s" in cli("info", model.path, "--json").out


def test_a_file_or_window_gets_the_label_of_the_motion_in_it(model, tmp_path):
    for name, options, label in [
        ("taught", {"classes": ("Arc",)}, "Arc"),
        ("untaught", {"classes": ("Elbow",)}, "unknown"),
        ("resting", {"idle": True}, "unknown"),
    ]:
        assert model.predict_file(write_shift(tmp_path / name, shift(45, **options))).label == label
    [block, *_] = Shift(replace(SETUP, classes=("SLFW",)), 40).blocks()
    copy = pickle.loads(pickle.dumps(model))
    assert copy.predict(block.samples[:, -model.spec.packets :]).label == "SLFW"
    with pytest.raises(csi_edge.InputError, match="no sliding window"):
        csi_edge.Recognizer(model, LiveSettings(sliding=True))
