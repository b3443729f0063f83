"""One shift of a history, for the page, /metrics and MQTT."""

import sqlite3
from datetime import date, datetime, time
from typing import Any, NamedTuple

from csi_edge.history.calendar import INSTANT_S, LONGEST_PAUSE_S, Calendar, Shift, local_zone
from csi_edge.history.periods import recorded_time
from csi_edge.history.report import Figures, Report
from csi_edge.history.schema import DAY, scalar
from csi_edge.history.states import STATES
from csi_edge.history.stored_calendar import stored_calendar

BETWEEN_SHIFTS = "(between shifts)"


class LastEvent(NamedTuple):
    end: float | None = None
    cycle_s: float | None = None  # the latest that is known


def last_event(database: sqlite3.Connection) -> LastEvent:
    query = "SELECT end, cell_cycle_s FROM events ORDER BY start DESC LIMIT 100"
    rows = database.execute(query).fetchall()
    cycle_s = next((float(seconds) for _, seconds in rows if seconds), None)
    return LastEvent(float(rows[0][0]), cycle_s) if rows else LastEvent()


class ShiftReport:
    """The report on the shift at a time or on a date, by default now.

    For a time between two shifts it reports on the one before. If the cell has worked in that gap,
    it reports on the gap instead.
    """

    def __init__(
        self, database: sqlite3.Connection, now: float, at: float | date | None = None
    ) -> None:
        self._database, self._calendar, self._now = database, stored_calendar(database), now
        self._first = min((recorded_time(database) or (now,))[0], now)
        at = self._first_start_on(at) if isinstance(at, date) else at
        self.shift = self._shift_at(now if at is None else min(max(at, self._first), now))
        # Without shifts, nobody expected the cell to be watched before its history began.
        since = self.shift.start if self._calendar else max(self.shift.start, self._first)
        self.report = Report(database, since, min(self.shift.end, now), self._calendar)

    def describe(self) -> Figures:
        start, end = map(self._calendar.spell, self.shift[1:3])
        return {"shift": self.shift.name, "start": start, "end": end}

    def figures(self) -> Figures:
        return self.describe() | self.report.figures(self.report.since, self.report.until)

    def details(self) -> dict[str, Any]:
        """What the page draws, in Unix seconds. Each stop lies within a span `stopped`."""
        report, shift, zone = self.report, self.shift, self._calendar.zone or local_zone()
        since, until = report.since, report.until
        later = self._next_start()
        return {
            "has_calendar": bool(self._calendar.weekly),
            "time_zone": zone and zone.key,
            "since": since,
            "until": until,
            "ends": shift.end,
            "planned": shift.planned,
            "spans": {state: report.states[state].within(since, until) for state in STATES},
            "stops": report.stops.within(since, until),
            "earlier": shift.start - INSTANT_S if self._first < shift.start else None,
            "later": later if later <= self._now else None,
        }

    def _first_start_on(self, day: date) -> float:
        midnight = datetime.combine(day, time(), self._calendar.zone).timestamp()
        starts = (each.start for each in self._calendar.shifts(midnight, midnight + DAY))
        return next((each for each in starts if each >= midnight), midnight)

    def _shift_at(self, moment: float) -> Shift:
        if shift := self._calendar.shift_at(moment):
            return shift
        before, pause = _pause_at(self._calendar, moment)
        return pause if self._has_events(pause) else before

    def _next_start(self) -> float:
        end = self.shift.end
        if self._calendar.shift_at(end):
            return end
        pause = _pause_at(self._calendar, end)[1]
        return end if self._has_events(pause) else pause.end

    def _has_events(self, shift: Shift) -> bool:
        query = "SELECT EXISTS (SELECT 1 FROM events WHERE start >= ? AND start < ?)"
        return bool(scalar(self._database, query, shift.start, shift.end))


def _pause_at(calendar: Calendar, moment: float) -> tuple[Shift, Shift]:
    """The shift before a moment that lies in none, and the time from that to the next."""
    *_, before = calendar.shifts(moment - LONGEST_PAUSE_S, moment)
    after = next(calendar.shifts(moment, moment + LONGEST_PAUSE_S))
    return before, Shift(BETWEEN_SHIFTS, before.end, after.start, ())
