"""What `csi-info` tells of a history."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, get_args

from csi_edge.history.clips import list_clips
from csi_edge.history.hours import (
    FIGURES,
    WHOLE_CELL,
    Hour,
    by_label,
    combine,
    deviation_counts,
    merge,
    read_hours,
)
from csi_edge.history.schema import FORMAT_VERSION, HOUR, clip_folder, reading, settings

_HOURLY_UP_TO_S = 48 * HOUR
_OF_THE_CELL = ("unknowns", "signal_losses", "lost_s")


def summarise_history(path: Path, by: str | None = None, since: float = 0) -> dict[str, Any]:
    """`by` is "hour" or "day", in local time; by default it suits the history's length."""
    with reading(path) as database:
        hours, budgets = read_hours(database, since), settings(database)
        (oldest,) = database.execute("SELECT min(start) FROM events").fetchone()
        by, labels = by or _suitable(hours), by_label(hours)
        clips = list_clips(clip_folder(path.resolve()))
        return {
            "path": str(path),
            "kind": "history",
            "format_version": FORMAT_VERSION,
            "bytes": path.stat().st_size,
            "budget_bytes": budgets["history_bytes"],
            "clips": len(clips),
            "clip_bytes": sum(clips.values()),
            "clip_budget_bytes": budgets["clip_bytes"],
            "oldest_event": oldest and _local(oldest).isoformat(timespec="seconds"),
            **combine(labels.pop(WHOLE_CELL)),
            "labels": [{"label": name, **_of_label(labels[name])} for name in sorted(labels)],
            "by": by,
            "periods": [_period(name, rows) for name, rows in _periods(hours, by).items()],
        }


def history_table(
    path: Path, by: str | None = None, since: float = 0
) -> Iterator[Sequence[object]]:
    """A header and rows: each period's whole cell and labels or, by "event", the single rows."""
    with reading(path) as database:
        if by == "event":
            yield from _single_rows(database, since)
            return
        from csi_edge.events.messages import DeviationKind  # slow to import, for a summary

        hours, kinds = read_hours(database, since), get_args(DeviationKind)
        by = by or _suitable(hours)
        spreads = [f"{name}_{figure}_s" for name in ("duration", "cycle") for figure in FIGURES]
        yield by, "label", "events", "running_s", *spreads, *kinds, *_OF_THE_CELL

        @cache
        def counts(stored: str | None) -> list[int]:
            return [dict(deviation_counts(stored)).get(kind, 0) for kind in kinds]

        for period, rows in _periods(hours, by).items():
            for label, own in sorted(by_label(rows).items()):
                sums = merge(own)
                cell = [None] * 3 if label else (*sums[-3:-1], round(sums.lost_s, 1))
                figures = sums.events, round(sums.running_s, 1), *sums[4:7], *sums[8:11]
                yield period, label, *figures, *counts(sums.deviations), *cell


def _single_rows(database: sqlite3.Connection, since: float) -> Iterator[Sequence[object]]:
    yield "start", "type", "label", "duration_s", "confidence", "cell_cycle_s", "kind", "detail"
    query = """
        SELECT start, 'event', label, round(end - start, 3), confidence, cell_cycle_s, NULL, NULL
            FROM events WHERE start >= :since
        UNION ALL SELECT start, 'deviation', label, round(end - start, 3), NULL, NULL, kind,
            description FROM deviations WHERE start >= :since
        UNION ALL SELECT start, 'unknown', NULL, round(end - start, 3), NULL, NULL, NULL, reason
            FROM unknowns WHERE start >= :since
        UNION ALL SELECT start, 'signal_lost', NULL, round(end - start, 3), NULL, NULL, NULL, reason
            FROM signal_losses WHERE start >= :since
        ORDER BY start
    """
    for start, *rest in database.execute(query, {"since": since}):
        yield _local(start).isoformat(timespec="milliseconds"), *rest


def _local(moment: float) -> datetime:
    return datetime.fromtimestamp(moment, UTC).astimezone()


def _suitable(hours: Sequence[Hour]) -> str:
    return "day" if hours and hours[-1].start - hours[0].start > _HOURLY_UP_TO_S else "hour"


def _periods(hours: Sequence[Hour], by: str) -> dict[str, list[Hour]]:
    """An hour's name has its offset from UTC, which tells the two apart when summer time ends."""
    length = len("2000-01-01") if by == "day" else None
    periods = defaultdict[str, list[Hour]](list)
    for start, rows in groupby(hours, attrgetter("start")):
        periods[_local(start).isoformat(timespec="minutes")[:length]] += rows
    return periods


def _period(name: str, hours: Sequence[Hour]) -> dict[str, Any]:
    counts: dict[str, int] = {}
    for each in hours:
        counts[each.label] = counts.get(each.label, 0) + each.events
    counts.pop(WHOLE_CELL, None)
    cell = [each for each in hours if each.label == WHOLE_CELL]
    return {"start": name, **combine(cell), "labels": counts}


def _of_label(hours: Sequence[Hour]) -> dict[str, Any]:
    sums = combine(hours)
    return {name: sums[name] for name in ("events", "deviations", "running_s", "duration", "cycle")}
