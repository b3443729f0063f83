"""What an operator's page shows of a history. No query reads more than a month of hours."""

import math
import sqlite3
from collections import Counter
from datetime import date
from itertools import pairwise
from typing import Any

from csi_edge.history.hours import WHOLE_CELL, by_label, read_hours
from csi_edge.history.report import label_figures
from csi_edge.history.schema import DAY
from csi_edge.history.shift import ShiftReport

MAX_LISTED = 50
TREND_DAYS = {"week": 7, "month": 31}  # any other span is the shift's cycles, one by one
_TREND_POINTS = 1500

Point = tuple[float, float, bool]  # start, seconds, and whether it deviated


def overview(
    database: sqlite3.Connection, now: float, label: str, span: str, at: float | date | None = None
) -> dict[str, Any]:
    """The shift `at` that time or now, its latest rows, and one trend."""
    shift = ShiftReport(database, now, at)
    since, until = shift.report.since, shift.report.until
    sums, totals = by_label(shift.report.sums(since, until)), _totals(database)
    # The present shift's lists are filled up from those before it.
    listed = (-math.inf, math.inf) if at is None else (since, until)
    return {
        "shift": shift.describe() | shift.details(),
        "cell": shift.report.figures(since, until) | {"total": totals.pop(WHOLE_CELL, 0)},
        "labels": [
            {"label": name, "total": total, **label_figures(sums.get(name, []))}
            for name, total in totals.items()
        ],
        "events": _latest(database, "events", "label, confidence, cell_cycle_s", listed),
        "findings": _findings(database, listed),
        "trend": _hourly(database, until - TREND_DAYS[span] * DAY, until, label)
        if span in TREND_DAYS
        else _thinned(_cycles(database, since, until, label)),
    }


def _totals(database: sqlite3.Connection) -> Counter[str]:
    closed = "SELECT label, sum(events) FROM hours WHERE start NOT IN open_hours GROUP BY label"
    totals = Counter(dict(database.execute(closed)))
    for (start,) in database.execute("SELECT start FROM open_hours").fetchall():
        totals.update({each.label: each.events for each in read_hours(database, start, start + 1)})
    return totals


def _latest(
    database: sqlite3.Connection, table: str, columns: str, span: tuple[float, float]
) -> list[dict[str, Any]]:
    query = f"""
        SELECT start, end, {columns} FROM {table} WHERE start >= ? AND start < ?
        ORDER BY start DESC LIMIT {MAX_LISTED}
    """
    rows = database.execute(query, span)
    names = [column[0] for column in rows.description]
    return [dict(zip(names, row, strict=True), table=table) for row in rows]


def _findings(database: sqlite3.Connection, span: tuple[float, float]) -> list[dict[str, Any]]:
    """Each kind has its own places in the list, so that unknowns cannot crowd out deviations."""
    pictured = {start for (start,) in database.execute("SELECT start FROM pictures")}
    found = _latest(database, "deviations", "label, kind, description", span)
    found += _latest(database, "unknowns", "reason", span)
    found += _latest(database, "signal_losses", "reason", span)
    found.sort(key=lambda each: -each["start"])
    return [each | {"has_picture": each["start"] in pictured} for each in found]


def _cycles(database: sqlite3.Connection, since: float, until: float, label: str) -> list[Point]:
    """The parts' cycle times, or a label's durations."""
    within = "WHERE start >= ? AND start < ?"
    if label:
        deviates = "EXISTS (SELECT 1 FROM deviations WHERE deviations.start = events.start)"
        query = (
            f"SELECT start, round(end - start, 3), {deviates} FROM events {within} AND label = ?"
        )
        return database.execute(query, (since, until, label)).fetchall()
    # A slow cycle lengthens the time to the next start, which the next part holds.
    query = f"SELECT start, cycle_s, good FROM parts {within} ORDER BY start"
    pairs = pairwise(database.execute(query, (since, until)))
    return [(start, seconds, not good) for (start, _, good), (_, seconds, _) in pairs if seconds]


def _thinned(points: list[Point]) -> list[Point]:
    """Reduces the points to what a chart can show. Of each group of neighbours it keeps one with a
    deviation, or else the longest."""
    step = -(-len(points) // _TREND_POINTS) or 1
    groups = (points[first : first + step] for first in range(0, len(points), step))
    return [max(group, key=lambda point: (point[2], point[1])) for group in groups]


def _hourly(database: sqlite3.Connection, since: float, until: float, label: str) -> list[Point]:
    """A point for each hour: the median cycle time of the parts, or the median duration of a
    label."""
    return [
        (each.start, seconds, bool(each.deviations))
        for each in read_hours(database, since, until)
        if each.label == label
        if (seconds := each.duration_median if label else each.part_cycle_median)
    ]
