"""The figures of any stretch of time. csi-info, the page, /metrics and --timeline all use these."""

import math
import sqlite3
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cache
from typing import Any

from csi_edge.history.calendar import INSTANT_S, Calendar, Interval
from csi_edge.history.hours import (
    WHOLE_CELL,
    Sums,
    by_label,
    deviation_counts,
    merge,
    read_hours,
    sum_up,
)
from csi_edge.history.schema import DAY, HOUR, TABLES, Row, insert
from csi_edge.history.states import NO_SIGNAL, RUNNING, STOPPED, Intervals, read_states

FIGURES = "median", "min", "max"

Figures = dict[str, Any]


class Report:
    """Reads a history from `since` to `until` once, and answers for any time within that."""

    def __init__(
        self, database: sqlite3.Connection, since: float, until: float, calendar: Calendar
    ) -> None:
        self.since, self.until, self.calendar = since, until, calendar
        self.states = read_states(database, since, until)
        self.hours = read_hours(database, since - HOUR + INSTANT_S, until)
        self.has_undivided_hours = False  # an hour whose rows are deleted was counted whole
        self._database = database
        self._spell = cache(calendar.spell)  # a summary lists each stop again in its shift
        self._hour_starts = [each.start for each in self.hours]
        (self._oldest_event,) = database.execute("SELECT min(start) FROM events").fetchone()
        # Only the days that hold a standstill need their calendar worked out.
        stopped = self.states[STOPPED]
        days = Intervals(stopped.within(since, until), gap_s=DAY)
        planned = [each for days_with_stops in days for each in calendar.planned(*days_with_stops)]
        self.stops = Intervals(stop for each in planned for stop in stopped.within(*each))

    def sums(self, since: float, until: float) -> list[Sums]:
        """The stored hours within this time, and fresh sums for those that it cuts."""
        starts = self._hour_starts
        first = bisect_left(starts, since - HOUR + INSTANT_S)
        whole = bisect_left(starts, since)
        cut = max(bisect_left(starts, until - HOUR + INSTANT_S), whole)
        before, after = self.hours[first:whole], self.hours[cut : bisect_left(starts, until)]
        pieces = (self._piece(hour, since, until) for hour in (before, after) if hour)
        return self.hours[whole:cut] + [each for piece in pieces for each in piece]

    def _piece(self, hour: list[Sums], since: float, until: float) -> list[Sums]:
        start = hour[0].start
        if hour[0].events and start + HOUR <= (self._oldest_event or until + HOUR):
            self.has_undivided_hours = True
            return hour if start >= since else []
        return sum_up(self._database, max(since, start), min(until, start + HOUR))

    def figures(self, since: float, until: float, cell: Sums | None = None) -> Figures:
        """Of the whole cell. A caller that has its sums already passes them."""
        cell = cell or merge(by_label(self.sums(since, until))[WHOLE_CELL])
        running_s, stopped_s, lost_s = (
            self.states[state].seconds(since, until) for state in (RUNNING, STOPPED, NO_SIGNAL)
        )
        downtime_s = self.stops.seconds(since, until)
        availability = _share(running_s, running_s + downtime_s)
        performance = _share(cell.taught_s, running_s) if cell.parts else None
        quality = _share(cell.good_parts, cell.parts)
        shares = [each for each in (availability, performance, quality) if each is not None]
        return {
            "parts": cell.parts,
            "good_parts": cell.good_parts,
            "part_cycle": _spread(cell.part_cycle),
            "running_s": round(running_s, 1),
            "stopped_s": round(stopped_s, 1),
            "lost_s": round(lost_s, 1),
            "not_watched_s": round(max(until - since - running_s - stopped_s - lost_s, 0.0), 1),
            "stop_count": self.stops.count(since, until),
            "downtime_s": round(downtime_s, 1),
            "availability": availability,
            "performance": performance,
            "quality": quality,
            "oee": round(math.prod(shares), 4) if len(shares) == 3 else None,
            "events": cell.events,
            "deviations": dict(deviation_counts(cell.deviations)),
            "unknowns": cell.unknowns,
            "signal_losses": cell.signal_losses,
            "moving_s": round(cell.moving_s, 1),
            "duration": _spread(cell.duration),
            "cycle": _spread(cell.cycle),
        }

    def listed_stops(self, since: float, until: float) -> list[Figures]:
        spell = self._spell
        return [
            {"start": spell(start), "end": spell(end), "seconds": round(end - start, 1)}
            for start, end in self.stops.within(since, until)
        ]


def label_figures(rows: Sequence[Sums]) -> Figures:
    sums = merge(rows)
    return {
        "events": sums.events,
        "deviations": dict(deviation_counts(sums.deviations)),
        "running_s": round(sums.moving_s, 1),
        "duration": _spread(sums.duration),
        "cycle": _spread(sums.cycle),
    }


def report_on_rows(
    rows: Iterable[Row], since: float, until: float, calendar: Calendar
) -> tuple[Figures, dict[str, Figures], list[Interval]]:
    """For rows that are in no history: the cell's figures, each label's, and the stops."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(TABLES)
        for row in rows:
            insert(database, row)
        report = Report(database, since, until, calendar)
        cell, *labels = sum_up(database, -math.inf, math.inf)
        of_labels = {each.label: label_figures([each]) for each in labels}
        return report.figures(since, until, cell), of_labels, list(report.stops)


def _share(part: float | None, whole: float) -> float | None:
    return round(part / whole, 4) if whole and part is not None else None


def _spread(figures: Sequence[float | None]) -> dict[str, float | None] | None:
    return None if figures[0] is None else dict(zip(FIGURES, figures, strict=True))
