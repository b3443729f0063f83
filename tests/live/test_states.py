"""Running, stopped and no signal: from made-up messages, and from a simulated arm that stands."""

import json
import random
import time
from itertools import pairwise

import pytest

import csi_edge
from benchmarks.live.process import LiveProcess
from csi_edge.datasets.simulator import Shift
from csi_edge.events import taught_waits
from csi_edge.events.activity import Activity, Progress, UnderWay, Wait, Worked
from csi_edge.firmware_tools.envelope import Sealer
from csi_edge.history.calendar import PlannedTime
from csi_edge.history.calendar_text import parse_calendar
from csi_edge.live import Event, Recognizer, SignalLost, SignalRestored, Unknown
from csi_edge.live.alarm import Alarm, NoCycleAlarm
from csi_edge.live.cell import CellMonitor, StateChanged, TimedEvent
from csi_edge.live.states import StateSpans
from tests.history.cells import MIDNIGHT, summary, wait_until
from tests.live.shifts import SETUP, drawn_out, of_type, packets_of, retuned, seconds, write

WAIT = Wait(4, 10)
WORK = Shift(SETUP, 100, seed=6)
TRUE = WORK.timed_events()


def beat(moment, under_way=None):
    return Activity(moment, 0, Progress(moment - 1, 12, WAIT.longest_s, under_way))


def worked(start, end, stalls=()):
    return Worked(end + 0.5, start, end, stalls, WAIT)


def spans_of(messages):
    stored = {}
    for each in of_type(CellMonitor(None).follow(messages), StateSpans):
        stored |= {start: (end, state) for start, end, state in each.spans}
    return [(start, end, state) for start, (end, state) in sorted(stored.items()) if start < end]


def stops_of(messages):
    return [(start, end) for start, end, state in spans_of(messages) if state == "stopped"]


def test_a_stop_is_told_after_the_longest_wait_and_counts_from_the_usual_one():
    messages = [beat(0), worked(2, 8), beat(19)]
    assert spans_of(messages) == [(0, 19, "running")]
    assert spans_of([*messages, beat(20)]) == [(0, 12, "running"), (12, 20, "stopped")]
    assert stops_of([*messages, beat(20), beat(104), worked(100, 106)]) == [(12, 100)]
    assert stops_of([*messages, beat(20), worked(17, 23)]) == []  # it was told late


def test_a_stall_is_a_stop_while_it_lasts_and_afterwards():
    standing = [beat(0), worked(2, 8), beat(100, UnderWay(12, 15, 10))]
    assert stops_of(standing) == [(15, 100)]
    assert stops_of([*standing, worked(12, 203, ((14.8, 200),))]) == [(14.8, 200)]
    assert stops_of([*standing, beat(101)]) == [(12, 101)]  # it was no motion after all


def test_one_unknown_movement_may_be_a_cycle_but_people_at_a_jam_are_not():
    people = [Unknown(start + 6, start, start + 5, "") for start in range(12, 300, 10)]
    assert stops_of([beat(0), worked(2, 8), people[0], worked(22, 28)]) == []
    assert stops_of([beat(0), worked(2, 8), *people, worked(310, 316)]) == [(21, 310)]


def test_a_network_s_long_wait_is_no_stop_once_it_keeps_coming():
    starts = [100 * lap + offset for lap in range(30) for offset in (0, 8, 16)] + [3600]
    stops = stops_of([Event(start + 7, "A", start, start + 6, 1) for start in starts])
    assert [end for _, end in stops] == [100, 200, 3600]


def test_the_state_is_unknown_until_a_signal_has_shown_it():
    loss = SignalLost(41, (), ""), SignalRestored(50, ())
    found = CellMonitor(None).follow([beat(0), worked(2, 8), beat(40), *loss, beat(51), beat(80)])
    assert [(each.state, each.since) for each in of_type(found, StateChanged)] == [
        ("running", 0),
        ("stopped", 12),
        ("no_signal", 41),
        (None, None),
        ("stopped", 50),
    ]


@pytest.mark.parametrize("seed", range(30))
def test_every_second_has_one_state_whatever_comes(seed):
    rng, messages, now = random.Random(seed), [beat(0)], 0
    for _ in range(60):
        now += rng.choice([1, 3, 8, 40])
        start = now - rng.choice([2, 6, 30])
        messages += rng.choice(
            [
                [beat(now)],
                [beat(now, UnderWay(start, start + 1, 10))],
                [worked(start, now - 1)],
                [worked(start, now - 1, ((start + 0.25, start + 0.75),))],
                [Unknown(now, start, now - 1, "")],
                [SignalLost(now - 0.5, (), ""), SignalRestored(now, ())],
            ]
        )
    spans = spans_of([*messages, beat(now + 1)])
    assert (spans[0][0], spans[-1][1]) == (0, now + 1)
    assert all(before[1] == after[0] for before, after in pairwise(spans))


def test_no_alarm_is_raised_in_a_break_or_at_night():
    alarm, midnight = NoCycleAlarm(300), time.mktime(time.gmtime(MIDNIGHT))
    alarm.planned = PlannedTime(parse_calendar("6-14 break 9-10"))
    found = alarm.follow([beat(midnight + 60 * minute) for minute in range(1440)], is_live=False)
    assert [((each.time - midnight) / 60, each.active) for each in of_type(found, Alarm)] == [
        (6 * 60 + 5, True),
        (9 * 60, False),
        (10 * 60 + 5, True),
        (14 * 60, False),
    ]


def history_and_timeline(cli, model, packets, folder):
    capture = write(folder / "shift.pcap", packets)
    cli("live", model, "--file", capture, "--events-only", "--history", folder / "cell.db")
    [timeline] = json.loads(cli("predict", model, capture, "--timeline", "--json").out)["timelines"]
    return summary(cli, folder / "cell.db"), timeline


@pytest.mark.parametrize(
    ("kind", "moment"),
    [("taught", TRUE[2][2] + 2), ("model_path", TRUE[2][2] + 2), ("taught", None)],
    ids=["between two cycles", "with a network", "in a cycle"],
)
def test_a_standstill_is_one_stop_in_the_history_and_the_timeline(
    cli, request, tmp_path, kind, moment
):
    packets, parts = packets_of(WORK), len(TRUE)
    if moment is None:
        stalling = Shift(SETUP, 100, seed=6, faults=1, fault_kinds=("stalled",))
        packets, parts, moment = packets_of(stalling), None, stall_of(request, stalling)
    packets = drawn_out(packets, moment, 120)
    stored, timeline = history_and_timeline(cli, request.getfixturevalue(kind), packets, tmp_path)
    (stop,) = (each for each in timeline["stops"] if each["seconds"] > 30)
    resumed = TRUE[3][1] if parts else moment
    assert timeline["start_time"] + stop["end"] == pytest.approx(resumed + 120, abs=1, rel=0)
    assert stored["stopped_s"] < 145
    assert timeline["start_time"] + stop["start"] == pytest.approx(moment, abs=6, rel=0)
    assert stored["parts"] == len(timeline["parts"]) == (parts or stored["events"])
    for key in ("parts", "good_parts", "part_cycle", "running_s", "stopped_s", "availability"):
        assert stored[key] == pytest.approx(timeline["totals"][key], abs=0.11)


def stall_of(request, shift):
    recognizer = Recognizer(csi_edge.load(request.getfixturevalue("taught")), activity=True)
    stalls = [each.stalls for each in of_type(recognizer.feed(packets_of(shift)), Worked)]
    return sum(stalls[2][0]) / 2


def test_on_another_channel_the_cell_has_no_signal_and_no_stop(cli, taught, tmp_path):
    packets = packets_of(WORK)
    stored, _ = history_and_timeline(cli, taught, retuned(packets, 0, len(packets)), tmp_path)
    assert (stored["stops"], stored["lost_s"]) == ([], pytest.approx(100, abs=0.2))


def test_an_outage_is_stored_while_it_lasts_and_survives_a_kill(cli, taught, tmp_path):
    sealer, history = Sealer(), tmp_path / "cell.db"
    with LiveProcess(taught, "--history", history, "--events-only", "--timeout", 1) as live:
        packets = (each for each in packets_of(WORK) if seconds(each) < TRUE[1][2] + 2)
        live.send(sealer.seal(each, recorded=True) for each in packets)
        span = "--until", "2026-01-10"  # not the wait for the first packet, on today's clock
        wait_until(lambda: summary(cli, history, *span)["lost_s"] > 2)
    found = summary(cli, history, *span)
    assert found["lost_s"] > 2 and (found["parts"], found["stops"]) == (2, [])


def test_a_stall_is_counted_once_and_with_its_length(taught):
    stalling = Shift(SETUP, 100, seed=6, faults=1, fault_kinds=("stalled",))
    found = Recognizer(csi_edge.load(taught), activity=True).feed(packets_of(stalling))
    timed = of_type(CellMonitor(csi_edge.load(taught)).follow(found), TimedEvent)
    assert len(timed) > 4
    assert [each.stalled_s for each in timed] == pytest.approx([1] * len(timed), abs=0.4)


def test_a_delay_at_a_motion_s_edge_belongs_to_the_wait_beside_it(taught, monkeypatch):
    def delays(cell, done, is_stalled):
        frames = done.stop - done.start
        return (0, 9), (frames // 2, frames // 2 + 3), (frames - 9, frames)

    monkeypatch.setattr(taught_waits, "_delays", delays)
    found = Recognizer(csi_edge.load(taught), activity=True).feed(packets_of(WORK))
    for work, event in zip(of_type(found, Worked), of_type(found, Event), strict=True):
        assert event.start < work.start < work.end < event.end and len(work.stalls) == 1
    assert of_type(found, Event)
