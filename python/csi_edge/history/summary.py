"""What `csi-info` tells of a history."""

import math
import sqlite3
import time
import warnings
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, get_args

from csi_edge.errors import CsiWarning, InputError
from csi_edge.history.calendar import Calendar
from csi_edge.history.clips import list_clips
from csi_edge.history.hours import WHOLE_CELL, by_label, deviation_counts, merge
from csi_edge.history.periods import Period, periods, recorded_time, suitable_period, whole_periods
from csi_edge.history.reading import reading
from csi_edge.history.report import (
    FIGURES,
    Figures,
    Report,
    label_figures,
)
from csi_edge.history.schema import clip_folder, scalar, settings
from csi_edge.history.shift import BETWEEN_SHIFTS
from csi_edge.history.states import STATE_KEYS
from csi_edge.history.stored_calendar import stored_calendar

Table = Iterator[Sequence[object]]  # a header and rows

PERIODS = "hour", "day", "shift"
_SHARES = "availability", "performance", "quality", "oee"
_STOPS = "stop_count", "downtime_s"


class Selection(NamedTuple):
    """What to report. The defaults are all of the history's time, its own calendar, and hours or
    days according to its length."""

    by: str | None = None
    since: datetime | float | None = None
    until: datetime | float | None = None
    calendar: Calendar | None = None


def summarise_history(path: Path, selection: Selection | None = None) -> dict[str, Any]:
    selection = selection or Selection()
    with reading(path) as database:
        report, budgets = _report(database, selection), settings(database)
        since, until, by = report.since, report.until, selection.by or suitable_period(report)
        labels = by_label(report.sums(since, until))
        oldest = scalar(database, "SELECT min(start) FROM events")
        clips = list_clips(clip_folder(path.resolve()))
        facts = {
            "path": str(path),
            "kind": "history",
            "format_version": scalar(database, "PRAGMA user_version"),
            "bytes": path.stat().st_size,
            "budget_bytes": budgets["history_bytes"],
            "clips": len(clips),
            "clip_bytes": sum(clips.values()),
            "clip_budget_bytes": budgets["clip_bytes"],
            "oldest_event": report.calendar.spell(oldest) if oldest else None,
            "shifts": str(report.calendar) or None,
            "time_zone": report.calendar.zone and report.calendar.zone.key,
            "since": report.calendar.spell(since) if since < until else None,
            "until": report.calendar.spell(until) if since < until else None,
            **report.figures(since, until, merge(labels.pop(WHOLE_CELL))),
            "stops": report.listed_stops(report.since, report.until),
            "labels": [{"label": name, **label_figures(labels[name])} for name in sorted(labels)],
            "by": by,
            "periods": [_period(report, each, by) for each in periods(report, by)],
        }
    _warn_of_undivided_hours(report)
    return facts


def history_table(path: Path, selection: Selection) -> Table:
    with reading(path) as database:
        report = _report(database, selection)
        yield from table_of(database, report, selection.by)
    _warn_of_undivided_hours(report)


def table_of(database: sqlite3.Connection, report: Report, by: str | None) -> Table:
    match by:
        case "event":
            yield from _single_rows(database, report)
        case "part":
            yield from _part_rows(database, report)
        case "stop":
            yield "start", "end", "seconds"
            yield from (
                tuple(each.values()) for each in report.listed_stops(report.since, report.until)
            )
        case "shift":
            yield from _shift_rows(report)
        case _:
            yield from _label_rows(report, by or suitable_period(report))


def _report(database: sqlite3.Connection, selection: Selection) -> Report:
    calendar = stored_calendar(database)
    if selection.calendar is not None:
        calendar = Calendar(selection.calendar.weekly, calendar.zone or selection.calendar.zone)
    since = _moment(selection.since, calendar, "--since")
    until = _moment(selection.until, calendar, "--until")
    if since is not None and until is not None and since >= until:
        raise InputError("--until must be later than --since; a date alone is its 00:00")
    first, last = recorded_time(database) or (math.inf, -math.inf)
    present = max(time.time(), last)  # the future is in no state
    if selection.by in PERIODS and first < last:
        first, last = whole_periods(calendar, selection.by, first, last)
    if until is None:
        until = last if (since or first) < last else present
    until = min(until, present)
    return Report(database, min(first if since is None else since, until), until, calendar)


def _moment(given: datetime | float | None, calendar: Calendar, option: str) -> float | None:
    """As Unix seconds. A time without an offset from UTC is taken to be in the cell's time zone."""
    if not isinstance(given, datetime):
        return given
    if given.tzinfo:
        return given.timestamp()
    first, second = (given.replace(tzinfo=calendar.zone, fold=n).timestamp() for n in (0, 1))
    if first < second:
        choices = " or ".join(map(calendar.spell, (first, second)))
        raise InputError(f"{option} {given} comes twice, as summer time ends; give {choices}")
    return first


def _warn_of_undivided_hours(report: Report) -> None:
    if report.has_undivided_hours:
        text = "the oldest rows have made room, so their hours count whole, where they start"
        warnings.warn(text, CsiWarning, stacklevel=2)


def _period(report: Report, period: Period, by: str) -> Figures:
    counts, cell = dict[str, int](), []
    for each in report.sums(period.since, period.until):
        if each.label:
            counts[each.label] = counts.get(each.label, 0) + each.events
        else:
            cell.append(each)
    figures = report.figures(period.since, period.until, merge(cell))
    if by != "shift":
        return {"start": period.name, **figures, "labels": counts}
    about = {
        "start": period.name,
        "end": report.calendar.spell(period.until),
        "shift": period.shift,
    }
    stops = report.listed_stops(period.since, period.until)
    return about | figures | {"stops": stops, "labels": counts}


def _shift_rows(report: Report) -> Table:
    figures = "parts", "good_parts", *_SHARES, *_STOPS, *STATE_KEYS.values(), "unknowns"
    yield "start", "end", "shift", "part_cycle_median_s", *figures, "deviations"
    for period in periods(report, "shift"):
        found = report.figures(period.since, period.until)
        name = BETWEEN_SHIFTS if period.shift is None else period.shift
        times = report.calendar.spell(period.since), report.calendar.spell(period.until)
        deviations = sum(found["deviations"].values())
        yield *times, name, _median(found), *(found[each] for each in figures), deviations


def _label_rows(report: Report, by: str) -> Table:
    """For each period, a row for the whole cell and one for each label."""
    from csi_edge.events.messages import DeviationKind  # slow to import, for a summary

    kinds = get_args(DeviationKind)
    spreads = [f"{name}_{figure}_s" for name in ("duration", "cycle") for figure in FIGURES]
    of_cell = ["unknowns", "signal_losses", "lost_s", "stopped_s", "not_watched_s"]
    of_cell += "parts", "good_parts", *_STOPS, *_SHARES
    yield by, "label", "events", "running_s", *spreads, *kinds, *of_cell, "part_cycle_median_s"
    no_deviations, no_cell = [0] * len(kinds), list[object]([None] * (len(of_cell) + 1))
    for period in periods(report, by):
        for label, rows in sorted(by_label(report.sums(period.since, period.until)).items()):
            sums, counts = merge(rows), no_deviations
            running_s, cell = round(sums.moving_s, 1), no_cell
            if sums.deviations:
                counts = [dict(deviation_counts(sums.deviations)).get(kind, 0) for kind in kinds]
            if not label:
                found = report.figures(period.since, period.until, sums)
                running_s, cell = found["running_s"], [*map(found.get, of_cell), _median(found)]
            figures = sums.events, running_s, *sums.duration, *sums.cycle
            yield period.name, label, *figures, *counts, *cell


def _median(figures: Figures) -> float | None:
    median: float | None = figures["part_cycle"] and figures["part_cycle"]["median"]
    return median


def _part_rows(database: sqlite3.Connection, report: Report) -> Table:
    yield "start", "program", "good", "duration_s", "cycle_s", "taught_cycle_s"
    query = """
        SELECT start, program, good, round(end - start, 3), cycle_s, taught_s FROM parts
        WHERE start >= ? AND start < ? ORDER BY start
    """
    for start, *rest in database.execute(query, (report.since, report.until)):
        yield report.calendar.spell(start, "milliseconds"), *rest


def _single_rows(database: sqlite3.Connection, report: Report) -> Table:
    yield "start", "type", "label", "duration_s", "confidence", "cell_cycle_s", "kind", "detail"
    query = """
        SELECT * FROM (
            SELECT start, 'event', label, round(end - start, 3), confidence, cell_cycle_s,
                NULL, NULL FROM events
            UNION ALL SELECT start, 'deviation', label, round(end - start, 3), NULL, NULL,
                kind, description FROM deviations
            UNION ALL SELECT start, 'unknown', NULL, round(end - start, 3), NULL, NULL,
                NULL, reason FROM unknowns
            UNION ALL SELECT start, 'signal_lost', NULL, round(end - start, 3), NULL, NULL,
                NULL, reason FROM signal_losses
        ) WHERE start >= ? AND start < ? ORDER BY start
    """
    for start, *rest in database.execute(query, (report.since, report.until)):
        yield report.calendar.spell(start, "milliseconds"), *rest
