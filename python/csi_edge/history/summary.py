"""What `csi-info` tells of a history."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

from csi_edge.events.messages import DeviationKind
from csi_edge.history.clips import list_clips
from csi_edge.history.hours import WHOLE_CELL, Hour, by_label, combine, read_hours
from csi_edge.history.schema import FORMAT_VERSION, HOUR, clip_folder, reading, settings

_HOURLY_UP_TO_S = 48 * HOUR
_FIGURES = ("median", "min", "max")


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
        hours, kinds = read_hours(database, since), get_args(DeviationKind)
        by = by or _suitable(hours)
        spreads = [f"{name}_{figure}_s" for name in ("duration", "cycle") for figure in _FIGURES]
        yield (
            by,
            "label",
            "events",
            "running_s",
            *spreads,
            *kinds,
            "unknowns",
            "signal_losses",
            "lost_s",
        )
        for period, rows in _periods(hours, by).items():
            for label, own in sorted(by_label(rows).items()):
                sums = combine(own)
                yield (
                    period,
                    label,
                    sums["events"],
                    sums["running_s"],
                    *(sums[n] and sums[n][f] for n in ("duration", "cycle") for f in _FIGURES),
                    *(sums["deviations"].get(kind, 0) for kind in kinds),
                    *(None if label else sums[n] for n in ("unknowns", "signal_losses", "lost_s")),
                )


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
    names = {
        start: _local(start).isoformat(timespec="minutes") for start in {h.start for h in hours}
    }
    length = len("2000-01-01") if by == "day" else None
    periods = defaultdict(list)
    for each in hours:
        periods[names[each.start][:length]].append(each)
    return periods


def _period(name: str, hours: Sequence[Hour]) -> dict[str, Any]:
    labels = by_label(hours)
    sums = combine(labels.pop(WHOLE_CELL))
    counts = {label: sum(each.events for each in labels[label]) for label in sorted(labels)}
    return {"start": name, **sums, "labels": counts}


def _of_label(hours: Sequence[Hour]) -> dict[str, Any]:
    sums = combine(hours)
    return {name: sums[name] for name in ("events", "deviations", "running_s", "duration", "cycle")}
