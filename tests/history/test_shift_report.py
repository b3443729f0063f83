"""Parts, stops and states by shift, from a made-up cell whose every second is known."""

from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import pytest

from csi_edge.events.activity import Wait, Worked
from csi_edge.history.calendar_text import parse_calendar
from csi_edge.history.reading import reading
from csi_edge.history.shift import ShiftReport
from csi_edge.history.states import STATE_KEYS
from csi_edge.live import Deviation, Event, Part, SignalLost, SignalRestored
from tests.history.cells import MIDNIGHT, cycles, store, summary, table

HOUR, DAY = 3600, 86_400
SHIFTS = "early=Mon-Fri 6-14 break 9:00-9:30; late=Mon-Fri 14-22"
TAUGHT = SimpleNamespace(has_programs=True, taught_cycle_times={"=weld": 9.0})


def welding(first_hour, last_hour):
    """A part every 10 s, of which every hundredth is slow."""
    for number, event in enumerate(
        cycles(round((last_hour - first_hour) * 360), MIDNIGHT + first_hour * HOUR, labels="A")
    ):
        at, start, end, is_good = event.time, event.start, event.end, bool(number % 100)
        yield from (Worked(at, start, end, (), Wait(4, 8)), event)
        yield from [] if is_good else [Deviation(at, "slow", "A", start, end)]
        yield Part(at, "=weld", start, end, is_good)


@pytest.fixture
def path(tmp_path):
    """On Monday the cell stands from 8:00 to 8:30 and from 8:45 through its break to 9:45. It has
    no signal from 11 to 12, is not watched from 13:00 to 14:30, and works until 22:30."""
    loss = SignalLost(MIDNIGHT + 11 * HOUR, (), ""), SignalRestored(MIDNIGHT + 12 * HOUR, ())
    morning = [*welding(6, 8), *welding(8.5, 8.75), *welding(9.75, 11), *loss, *welding(12, 13)]
    store(tmp_path / "cell.db", morning, model=TAUGHT, calendar=parse_calendar(SHIFTS))
    return store(tmp_path / "cell.db", list(welding(14.5, 22.5)), model=TAUGHT)


def seconds(figures):
    return [figures[key] for key in STATE_KEYS.values()]


def test_each_shift_has_its_parts_stops_and_four_states(cli, path):
    early, late, overtime = summary(cli, path, "--by", "shift")["periods"]
    assert (early["shift"], early["parts"], early["good_parts"]) == ("early", 1620, 1620 - 18)
    assert seconds(early) == [4.5 * HOUR - 3.5, 1.5 * HOUR, HOUR, HOUR + 3.5]
    assert [(e["start"][11:16], e["end"][11:16], e["seconds"]) for e in early["stops"]] == [
        ("08:00", "08:30", 1800),
        ("08:45", "09:00", 900),
        ("09:30", "09:45", 900),
    ]
    assert early["part_cycle"]["median"] == 10
    shares = [early[name] for name in ("availability", "performance", "quality", "oee")]
    assert shares == pytest.approx([4.5 / 5.5, 0.9, 1602 / 1620, 1602 * 9 / 5.5 / HOUR], abs=3e-4)
    assert (late["parts"], seconds(late)) == (2700, [7.5 * HOUR, 0, 0, 0.5 * HOUR])
    assert (overtime["shift"], overtime["parts"]) == (None, 180)


def test_the_table_and_the_csv_say_the_same(cli, path):
    early = table(cli, path, "--by", "shift")[0]
    assert (early["shift"], early["parts"], early["downtime_s"]) == ("early", "1620", "3600.0")
    lines = cli("info", path, "--by", "shift").out.splitlines()
    assert lines[-3].split()[:7] == ["2026-03-02", "06:00", "early", "1,620", "1,602", "10.0", "3"]
    assert [each["seconds"] for each in table(cli, path, "--by", "stop")][:1] == ["1800.0"]
    parts = table(cli, path, "--by", "part", "--until", "2026-03-02 6:00:11")
    assert [(each["program"], each["good"]) for each in parts] == [("'=weld", "0"), ("'=weld", "1")]


@pytest.mark.parametrize("by", ["hour", "day", "shift"])
def test_since_and_until_count_to_the_second(cli, path, by):
    span = "--since", "2026-03-02 07:59:31", "--until", "2026-03-02T08:30:11"
    found = summary(cli, path, *span, "--by", by)
    assert (found["parts"], seconds(found)) == (4, [40, 1800, 0, 0])
    assert sum(each["parts"] for each in found["periods"]) == 4
    assert sum(sum(seconds(each)) for each in found["periods"]) == 1840


def test_a_span_that_is_empty_or_unclear_is_refused(cli, path, tmp_path, zone):
    same_day = "--since", "2026-03-02", "--until", "2026-03-02"
    assert "later than --since" in cli("info", path, *same_day).err
    zone("Europe/Berlin")
    other = store(tmp_path / "other.db", [])
    assert "02:30:00+01:00" in cli("info", other, "--since", "2026-10-25 02:30").err
    assert summary(cli, other, "--since", "Yesterday 6:00", "--until", "today")["parts"] == 0


def test_shifts_stay_in_the_cell_s_time_zone_on_another_computer(cli, path, zone):
    at_home = summary(cli, path, "--by", "shift", "--since", "2026-03-02 08:00")
    zone("America/Chicago")
    assert summary(cli, path, "--by", "shift", "--since", "2026-03-02 08:00") == at_home


def test_a_new_calendar_leaves_earlier_shifts_alone(cli, path):
    before = summary(cli, path, "--by", "shift")["periods"]
    nights = parse_calendar("day=6-18; night=22-06")
    store(path, list(welding(23, 25)), model=TAUGHT, calendar=nights)
    *same, night = summary(cli, path, "--by", "shift")["periods"]
    assert same == before[:2] and (night["shift"], night["parts"]) == ("night", 180 + 720)
    assert summary(cli, path, "--shifts", "none")["downtime_s"] == 1.5 * HOUR


def test_the_page_steps_through_the_shifts(path):
    with reading(path) as database:
        now, names = MIDNIGHT + DAY + 5 * HOUR, []
        shown = ShiftReport(database, now)
        while names.append(shown.shift.name) or (at := shown.details()["earlier"]):
            shown = ShiftReport(database, now, at)
        assert names == ["(between shifts)", "late", "early"]
        assert ShiftReport(database, now, shown.details()["later"]).shift.name == "late"
        assert ShiftReport(database, now, date(2026, 3, 2)).figures()["parts"] == 1620
        sunday = ShiftReport(database, MIDNIGHT + 6 * DAY).figures()
    assert (sunday["start"], sunday["not_watched_s"]) == ("2026-03-06T14:00:00+00:00", 8 * HOUR)
    assert sunday["availability"] is sunday["part_cycle"] is None


def test_a_network_s_events_are_parts_without_a_performance(cli, tmp_path):
    found = summary(cli, store(tmp_path / "cell.db", cycles(50) + cycles(50, MIDNIGHT + 1100)))
    assert (found["parts"], found["good_parts"], found["performance"]) == (100, 100, None)
    assert [each["seconds"] for each in found["stops"]] == [600]


def test_another_model_s_answers_for_the_same_seconds_are_left_out(cli, path):
    before = summary(cli, path)
    other = [
        replace(each, start=each.start + 0.3) if isinstance(each, Event | Part) else each
        for each in welding(6, 7)
    ]
    with pytest.warns(UserWarning, match="360 events were left out"):
        store(path, other, model=TAUGHT)
    assert summary(cli, path) | {"bytes": 0} == before | {"bytes": 0}
