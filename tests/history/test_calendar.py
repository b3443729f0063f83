import random
from contextlib import suppress
from datetime import datetime
from itertools import pairwise

import pytest

from csi_edge.errors import InputError
from csi_edge.history.calendar import PlannedTime
from csi_edge.history.calendar_text import EXAMPLE, parse_calendar
from tests.history.cells import MIDNIGHT

HOUR, DAY = 3600, 86_400
EARLY = "Mon-Fri 06:00-14:00 break 09:00-09:30"


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("mon-fri 6-14 break 9-9:30", EARLY),
        (" MONDAY \u2013 FRIDAY:\u00a006.00\u201314.00, lunch 09.00\u201309.30;\r\n", EARLY),
        ("weekdays 6am to 2pm (break 9am-9:30am)", EARLY),
        ("Mo-Fr 0600-1400 Pause 0900-0930", EARLY),
        ("Mon, Tue, Wed, Thu and Fri 6:00:00-14:00:00; break 9:00-9:30", EARLY),
        ("6:00-14:00 break 9:00-9:30 Mon-Fri", EARLY),
        ("\ufeffMon-Fri\t6:00-14:00\u200b break 9:00-9:30", EARLY),
        ("Mon thru Fri 6-14 break 9-9:30", EARLY),
        ("Sat 6-8; daily 22-06", "Sat 06:00-08:00; Mon-Sun 22:00-06:00"),
        ("22-06", "Mon-Sun 22:00-06:00"),
        ("Sun-Tue 22:00-6:00 break 2:00-2:30", "Mon,Tue,Sun 22:00-06:00 break 02:00-02:30"),
        ("Sat 0-24", "Sat 00:00-24:00"),
        ("late: Fri 14-22; Früh 1=Fri 6-14", "Früh 1=Fri 06:00-14:00; late=Fri 14:00-22:00"),
        ("Mon 6-14, 14-22", "Mon 06:00-14:00; Mon 14:00-22:00"),
        ("Mon 6-14 2nd half-day=Mon 14-18", "Mon 06:00-14:00; 2nd half-day=Mon 14:00-18:00"),
        ("None", ""),
    ],
)
def test_calendars_as_people_type_them(text, meant):
    assert str(parse_calendar(text)) == meant == str(parse_calendar(meant or "none"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no shift"),
        ("Mon-Fri", "times after"),
        ("Mon-Fri 9-5", "two readings"),
        ("Mon-Fri 6-2pm", "two readings"),
        ("Mon-Fry 6-14", "no weekday"),
        ("Saturday=6-12", "give the days after"),
        ("Mon-Fri early=6-14", "give the days after"),
        ("early=Mon-Fri 6-14; late=14-22", "'late=14-22' lacks its days"),
        ("Mon-Fri 6-25", "no time of day"),
        ("Mon-Fri 6-14 9-10", "overlap on Mon"),
        ("Sun 22-06; Mon 5-13", "overlap on Mon"),
        ("Mon 6-14 break 15-16", "lies in no shift"),
        ("Mon 6-14 break 9-10, 9:30-11", "overlaps another"),
        ("Mon 6-14 " * 1000, "at most"),
    ],
)
def test_what_is_unclear_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_calendar(text)


def test_any_text_is_refused_or_can_be_stored_and_read_again():
    rng, read = random.Random(0), 0
    pieces = [*EXAMPLE.replace("=", " = ").split(), ";", ",", "Sat", "22-06", "7", "-", "x:", "pm"]
    for _ in range(4000):
        calendar = None
        with suppress(InputError):
            calendar = parse_calendar(" ".join(rng.choices(pieces, k=rng.randint(1, 7))))
        if calendar:
            read += 1
            assert parse_calendar(str(calendar)) == calendar
    assert read > 100


def test_a_night_shift_belongs_to_the_day_on_which_it_starts():
    calendar = parse_calendar("Mon-Fri 22:00-06:00 break 02:00-02:30")
    saturday = MIDNIGHT + 5 * DAY
    assert calendar.shift_at(MIDNIGHT + HOUR) is None
    assert calendar.shift_at(saturday + HOUR).planned == (
        (saturday - 2 * HOUR, saturday + 2 * HOUR),
        (saturday + 2.5 * HOUR, saturday + 6 * HOUR),
    )


@pytest.mark.parametrize("name", ["Europe/Berlin", "CET-1CEST,M3.5.0,M10.5.0/3"])
@pytest.mark.parametrize(("day", "hours", "pause"), [("2026-03-28", 7, 0), ("2026-10-24", 9, 0.5)])
def test_summer_time_shortens_and_lengthens_a_night(zone, name, day, hours, pause):
    zone(name)
    shift = parse_calendar("22:00-06:00 break 02:15-02:45").shift_at(at(f"{day} 23:00"))
    assert shift.end - shift.start == hours * HOUR
    assert sum(end - start for start, end in shift.planned) == (hours - pause) * HOUR


@pytest.mark.parametrize("name", ["America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_shifts_round_the_clock_leave_no_second_out_in_a_year(zone, name):
    zone(name)
    calendar, year = parse_calendar("0:30-2:15 2:15-14 14-00:30"), (MIDNIGHT, MIDNIGHT + 365 * DAY)
    assert all(a.end == b.start for a, b in pairwise(calendar.shifts(*year)))
    assert calendar.planned(*year) == [year]


def test_working_time_begins_again_after_a_break():
    planned = PlannedTime(parse_calendar(f"{EARLY}; Mon-Fri 14-22"))
    began = [planned.began(MIDNIGHT + hour * HOUR) for hour in (5, 8, 9.2, 15, 22)]
    assert began == [None, MIDNIGHT + 6 * HOUR, None, MIDNIGHT + 9.5 * HOUR, None]
