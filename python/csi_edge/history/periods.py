"""Dividing a report into hours, days or shifts of local time."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from csi_edge.history.calendar import INSTANT_S, Calendar, Interval
from csi_edge.history.report import Report
from csi_edge.history.schema import DAY, HOUR
from csi_edge.history.states import RUNNING, Intervals, last_second

_LONGEST_LISTED_GAP_S = 7 * DAY  # a clock that starts in 1970 must not list every hour since
_HOURLY_UP_TO_S = 48 * HOUR


class Period(NamedTuple):
    name: str  # its start, as precisely as its kind needs
    since: float  # the first and the last period are cut to the report's time
    until: float
    shift: str | None = None  # a shift's name, which may be empty. None between two shifts


def recorded_time(database: sqlite3.Connection) -> Interval | None:
    """From the first second that the history knows of to the last."""
    run = database.execute
    edges = [*run("SELECT min(start) FROM states").fetchone(), last_second(database)]
    for table in ("events", "deviations", "unknowns", "signal_losses"):
        edges += run(f"SELECT min(start) FROM {table}").fetchone()
        edges += run(f"SELECT max(start) + {INSTANT_S} FROM {table}").fetchone()
    # An hour whose rows are deleted begins before any of them.
    (oldest_hour,) = run("SELECT min(start) FROM hours").fetchone()
    (oldest_event,) = run("SELECT ifnull(min(start), 1e18) FROM events").fetchone()
    had_events = run("SELECT max(events) FROM hours WHERE start = ?", (oldest_hour,)).fetchone()[0]
    if had_events and oldest_hour + HOUR <= oldest_event:
        edges.append(oldest_hour)
    known = [each for each in edges if each is not None]
    return (min(known), max(known)) if known else None


def whole_periods(calendar: Calendar, by: str, first: float, last: float) -> Interval:
    """This time, and the rest of the periods in which it begins and ends."""
    before = _KINDS[by](calendar, first, first + INSTANT_S)
    after = _KINDS[by](calendar, last - INSTANT_S, last)
    return min([first, *(e.since for e in before)]), max([last, *(e.until for e in after)])


def suitable_period(report: Report) -> str:
    return "hour" if report.until - report.since <= _HOURLY_UP_TO_S else "day"


def periods(report: Report, by: str) -> Iterator[Period]:
    """The report's hours, days or shifts. Those that were not watched are listed too, except within
    a gap of over a week."""
    since, until = report.since, report.until
    known = [(since, since), (until, until)]
    known += [each for state in report.states.values() for each in state.within(since, until)]
    known += [(max(each.start, since),) * 2 for each in report.hours if not each.label]
    listed_until = since
    for first, last in Intervals(sorted(known), _LONGEST_LISTED_GAP_S):
        span = max(first, listed_until), min(last + INSTANT_S, until)
        for period in _KINDS[by](report.calendar, *span):
            if period.until > listed_until and since < until:
                yield from _overtime(report, listed_until, period.since) if by == "shift" else ()
                listed_until = min(period.until, until)
                yield period._replace(since=max(period.since, since), until=listed_until)
    yield from _overtime(report, listed_until, until) if by == "shift" else ()


def _hours(calendar: Calendar, since: float, until: float) -> Iterator[Period]:
    start = calendar.local(since).replace(minute=0, second=0, microsecond=0).timestamp()
    while start < until:
        yield Period(calendar.spell(start, "minutes"), start, start := start + HOUR)


def _days(calendar: Calendar, since: float, until: float) -> Iterator[Period]:
    for day in Calendar(zone=calendar.zone).shifts(since, until):
        yield Period(calendar.local(day.start).date().isoformat(), day.start, day.end)


def _shifts(calendar: Calendar, since: float, until: float) -> Iterator[Period]:
    for shift in calendar.shifts(since, until):
        yield Period(calendar.spell(shift.start, "minutes"), shift.start, shift.end, shift.name)


def _overtime(report: Report, since: float, until: float) -> Iterator[Period]:
    """The time between two shifts is listed only if the cell ran in it."""
    if since < until and report.states[RUNNING].count(since, until):
        figures = report.figures(since, until)
        if figures["events"] or figures["parts"]:
            yield Period(report.calendar.spell(since, "minutes"), since, until)


_KINDS = {"hour": _hours, "day": _days, "shift": _shifts}
