"""Counts, cycle times and running time for each hour, and for any span of hours."""

import json
import sqlite3
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, compress
from typing import Any, NamedTuple

from csi_edge.history.schema import HOUR

WHOLE_CELL = ""
FIGURES = ("median", "min", "max")
LONGEST_LOSS_S = 31 * 24 * HOUR

Spread = tuple[float, float, float] | tuple[None, None, None]


class Hour(NamedTuple):
    """A row of the table `hours`."""

    start: int
    label: str
    events: int
    running_s: float  # within events and aborted cycles
    duration_median: float | None
    duration_min: float | None
    duration_max: float | None
    cycles: int  # events that have a cycle time
    cycle_median: float | None
    cycle_min: float | None
    cycle_max: float | None
    deviations: str | None
    unknowns: int
    signal_losses: int
    lost_s: float


def sum_up(database: sqlite3.Connection, start: int) -> list[Hour]:
    """From the rows that start in this hour. The whole cell comes first."""

    def rows(columns: str, table: str, since: float = start) -> sqlite3.Cursor:
        query = f"SELECT {columns} FROM {table} WHERE start >= ? AND start < ?"
        return database.execute(query, (since, start + HOUR))

    durations, cycles = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    kinds, aborted_s = defaultdict[str, Counter[str]](Counter), defaultdict[str, float](float)
    for label, seconds, own, cell in rows("label, end - start, cycle_s, cell_cycle_s", "events"):
        for key, cycle_s in ((WHOLE_CELL, cell), (label, own)):
            durations[key].append(seconds)
            if cycle_s is not None:
                cycles[key].append(cycle_s)
    for label, kind, seconds in rows("label, kind, end - start", "deviations"):
        for key in (WHOLE_CELL, label):
            kinds[key][kind] += 1
            aborted_s[key] += seconds * (kind == "aborted")
    (unknowns,) = rows("count(*)", "unknowns").fetchone()
    losses = rows("start, ifnull(end, start)", "signal_losses", start - LONGEST_LOSS_S).fetchall()
    lost_s = sum(max(0, min(end, start + HOUR) - max(began, start)) for began, end in losses)
    of_cell = unknowns, sum(began >= start for began, _ in losses), round(lost_s, 3)
    return [
        Hour._make(
            (
                start,
                label,
                len(durations[label]),
                round(sum(durations[label]) + aborted_s[label], 3),
                *_spread(durations[label]),
                len(cycles[label]),
                *_spread(cycles[label]),
                json.dumps(kinds[label]) if kinds[label] else None,
                *(of_cell if label == WHOLE_CELL else (0, 0, 0.0)),
            )
        )
        for label in sorted({WHOLE_CELL, *durations, *kinds})
    ]


def is_empty(database: sqlite3.Connection, start: int) -> bool:
    cell, *labels = sum_up(database, start)
    return not (labels or cell.unknowns or cell.signal_losses or cell.lost_s)


def _spread(values: list[float]) -> Spread:
    if not values:
        return None, None, None
    values.sort()
    median = (values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2
    return round(median, 3), round(values[0], 3), round(values[-1], 3)


def renewed(database: sqlite3.Connection, start: int) -> list[Hour] | None:
    """An open hour's new rows; None if the stored ones know of events that have been deleted."""
    fresh = sum_up(database, start)
    query = "SELECT 1 FROM hours WHERE start = ? AND label = '' AND events > ?"
    return None if database.execute(query, (start, fresh[0].events)).fetchone() else fresh


def read_hours(database: sqlite3.Connection, since: float = 0, until: float = 1e18) -> list[Hour]:
    """Those that start in this span, in order."""
    span = "WHERE start >= ? AND start < ?"
    opened = database.execute(f"SELECT start FROM open_hours {span}", (since, until)).fetchall()
    fresh = {start: rows for (start,) in opened if (rows := renewed(database, start))}
    stored = database.execute(f"SELECT * FROM hours {span} ORDER BY start, label", (since, until))
    found = [Hour._make(row) for row in stored if row[0] not in fresh]
    return sorted(found + [row for rows in fresh.values() for row in rows]) if fresh else found


def merge(hours: Sequence[Hour]) -> Hour:
    """Several hours of one label, or of the whole cell, as one row."""
    if len(hours) == 1:  # as for each row of a table by hours
        return hours[0]
    columns = list(zip(*hours, strict=True)) or [()] * len(Hour._fields)
    kinds = Counter[str]()
    for text, times in Counter(filter(None, columns[11])).items():
        kinds.update({kind: count * times for kind, count in deviation_counts(text)})
    durations = sum(columns[2]), sum(columns[3]), *_joined(columns[2], *columns[4:7])
    cycles = sum(columns[7]), *_joined(*columns[7:11])
    return Hour._make((0, "", *durations, *cycles, json.dumps(kinds), *map(sum, columns[-3:])))


@lru_cache(maxsize=1024)
def deviation_counts(stored: str | None) -> tuple[tuple[str, int], ...]:
    return tuple(dict(json.loads(stored)).items()) if stored else ()


def combine(hours: Sequence[Hour]) -> dict[str, Any]:
    """The same, for JSON."""
    sums = merge(hours)
    return {
        "events": sums.events,
        "deviations": dict(deviation_counts(sums.deviations)),
        "unknowns": sums.unknowns,
        "signal_losses": sums.signal_losses,
        "running_s": round(sums.running_s, 1),
        "lost_s": round(sums.lost_s, 1),
        "duration": dict(zip(FIGURES, sums[4:7], strict=True)) if sums.events else None,
        "cycle": dict(zip(FIGURES, sums[8:11], strict=True)) if sums.cycles else None,
    }


def by_label(hours: Sequence[Hour]) -> dict[str, list[Hour]]:
    found: dict[str, list[Hour]] = defaultdict(list, {WHOLE_CELL: []})
    for each in hours:
        found[each.label].append(each)
    return dict(found)


def _joined(counts: Sequence[int], *figures: Sequence[float]) -> Spread:
    """The median is that of the hours' medians, weighted by their counts."""
    medians, lows, highs = (list(compress(column, counts)) for column in figures)
    if not medians:
        return None, None, None
    weights = list(filter(None, counts))
    order = sorted(range(len(medians)), key=medians.__getitem__)
    totals = list(accumulate(map(weights.__getitem__, order)))
    middle = order[bisect_left(totals, totals[-1] / 2)]
    return medians[middle], min(lows), max(highs)
