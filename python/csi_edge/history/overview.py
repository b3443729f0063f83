"""What an operator's page shows of a history. No query reads more than a month of hours."""

import sqlite3
from collections import Counter
from datetime import datetime
from typing import Any

from csi_edge.history.hours import WHOLE_CELL, by_label, combine, read_hours
from csi_edge.history.schema import HOUR

MAX_LISTED = 50
TREND_DAYS = {"week": 7, "month": 31}  # any other span is the last cycles, one by one
_TREND_CYCLES = 200
_SEARCHED_EVENTS = 5000  # for a rare label's cycles
_DAY = 24 * HOUR


def overview(database: sqlite3.Connection, now: float, label: str, span: str) -> dict[str, Any]:
    """The counts of the local day that holds `now`, the latest rows, and one trend."""
    midnight = datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0)
    start = midnight.timestamp()
    today = by_label(read_hours(database, start, midnight.replace(hour=23, minute=59).timestamp()))
    totals = _totals(database)
    return {
        "day": start,
        "cell": combine(today[WHOLE_CELL]) | {"total": totals.pop(WHOLE_CELL, 0)},
        "labels": [
            {"label": name, "total": total, **combine(today.get(name, []))}
            for name, total in totals.items()
        ],
        "events": _latest(database, "events", "label, confidence, cell_cycle_s"),
        "findings": _findings(database),
        "trend": _hourly(database, now, label, span)
        if span in TREND_DAYS
        else _cycles(database, label),
    }


def _totals(database: sqlite3.Connection) -> Counter[str]:
    closed = "SELECT label, sum(events) FROM hours WHERE start NOT IN open_hours GROUP BY label"
    totals = Counter(dict(database.execute(closed)))
    for (start,) in database.execute("SELECT start FROM open_hours").fetchall():
        totals.update({each.label: each.events for each in read_hours(database, start, start + 1)})
    return totals


def _latest(database: sqlite3.Connection, table: str, columns: str) -> list[dict[str, Any]]:
    query = f"SELECT start, end, {columns} FROM {table} ORDER BY start DESC LIMIT {MAX_LISTED}"
    rows = database.execute(query)
    names = [column[0] for column in rows.description]
    return [dict(zip(names, row, strict=True), table=table) for row in rows]


def _findings(database: sqlite3.Connection) -> list[dict[str, Any]]:
    """Each kind has its own places in the list, so that unknowns cannot crowd out deviations."""
    pictured = {start for (start,) in database.execute("SELECT start FROM pictures")}
    found = _latest(database, "deviations", "label, kind, description")
    found += _latest(database, "unknowns", "reason")
    found += _latest(database, "signal_losses", "reason")
    found.sort(key=lambda each: -each["start"])
    return [each | {"has_picture": each["start"] in pictured} for each in found]


def _cycles(database: sqlite3.Connection, label: str) -> list[tuple[float, float, bool]]:
    """(start, seconds, whether it deviated): the cell's cycle times, or a label's durations."""
    # A slow cycle lengthens the time to the next start, which the next event holds.
    seconds = "round(end - start, 3)" if label else "lag(cell_cycle_s) OVER (ORDER BY start DESC)"
    searched = _SEARCHED_EVENTS if label else 2 * _TREND_CYCLES
    query = f"""
        SELECT start, seconds,
            EXISTS (SELECT 1 FROM deviations WHERE deviations.start = latest.start)
        FROM (
            SELECT start, label, {seconds} AS seconds
            FROM (SELECT * FROM events ORDER BY start DESC LIMIT {searched})
        ) AS latest
        WHERE ? IN ('', label) AND seconds NOT NULL ORDER BY start DESC LIMIT {_TREND_CYCLES}
    """
    return database.execute(query, (label,)).fetchall()[::-1]


def _hourly(
    database: sqlite3.Connection, now: float, label: str, span: str
) -> list[tuple[float, float, bool]]:
    """The same, as each hour's median."""
    return [
        (each.start, seconds, bool(each.deviations))
        for each in read_hours(database, now - TREND_DAYS[span] * _DAY, now + 1)
        if each.label == label and (seconds := each.duration_median if label else each.cycle_median)
    ]
