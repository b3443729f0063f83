"""The calendar that a history remembers. A change leaves the reports of past shifts alone."""

import sqlite3
from dataclasses import replace

from csi_edge.history.calendar import Calendar, zone_named
from csi_edge.history.calendar_text import parse_calendar
from csi_edge.history.states import last_second


def stored_calendar(database: sqlite3.Connection) -> Calendar:
    """The latest calendar, linked to the earlier ones. The oldest also holds for all time before it
    was given."""
    found = None
    for since, shifts, zone in database.execute("SELECT * FROM calendars ORDER BY since"):
        calendar = Calendar(parse_calendar(shifts or "none").weekly, zone_named(zone))
        found = calendar if found is None else replace(calendar, since=since, earlier=found)
    return Calendar() if found is None else found


def store_calendar(database: sqlite3.Connection, calendar: Calendar) -> None:
    """Makes it hold from the start of the shift in which the history ends. The caller holds the
    transaction."""
    stored = stored_calendar(database)
    if (stored.weekly, stored.zone) == (calendar.weekly, calendar.zone):
        return
    since = last_second(database) or 0.0
    if calendar and (shift := calendar.shift_at(since)):
        since = shift.start
    database.execute("DELETE FROM calendars WHERE since >= ?", (since,))
    row = since, str(calendar), calendar.zone and calendar.zone.key
    database.execute("INSERT INTO calendars VALUES (?, ?, ?)", row)
