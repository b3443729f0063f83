"""Counts and cycle times of any stretch of time, and the table that keeps each hour's."""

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

Spread = tuple[float | None, float | None, float | None]  # median, least and most


class Sums(NamedTuple):
    """Of one label or the whole cell. A row of the table `hours` holds those of one hour."""

    start: float
    label: str
    events: int
    moving_s: float  # within events and aborted cycles, without their stops
    duration_median: float | None
    duration_min: float | None
    duration_max: float | None
    cycles: int  # events that have a cycle time
    cycle_median: float | None
    cycle_min: float | None
    cycle_max: float | None
    deviations: str | None
    unknowns: int = 0  # this and all that follow are the whole cell's only
    signal_losses: int = 0
    version_1_lost_s: float = 0.0  # the table `states` has taken its place
    parts: int = 0
    good_parts: int = 0
    taught_s: float | None = 0.0  # the parts' taught cycle times; None if one of them has none
    part_cycles: int = 0
    part_cycle_median: float | None = None
    part_cycle_min: float | None = None
    part_cycle_max: float | None = None

    @property
    def duration(self) -> Spread:
        return self.duration_median, self.duration_min, self.duration_max

    @property
    def cycle(self) -> Spread:
        return self.cycle_median, self.cycle_min, self.cycle_max

    @property
    def part_cycle(self) -> Spread:
        return self.part_cycle_median, self.part_cycle_min, self.part_cycle_max

    def ending_with(self, *values: float | None) -> "Sums":
        return Sums._make((*self[: -len(values)], *values))


_NOTHING = Sums(0, WHOLE_CELL, 0, 0.0, None, None, None, 0, None, None, None, None)


def sum_up(database: sqlite3.Connection, since: float, until: float) -> list[Sums]:
    """From the rows that start in this time. The whole cell comes first."""

    def rows(columns: str, table: str) -> sqlite3.Cursor:
        query = f"SELECT {columns} FROM {table} WHERE start >= ? AND start < ?"
        return database.execute(query, (since, until))

    events = rows("label, end - start, stopped_s, cycle_s, cell_cycle_s", "events").fetchall()
    of_label = defaultdict(list, {WHOLE_CELL: events})
    for each in events:
        if each[0] != WHOLE_CELL:
            of_label[each[0]].append(each)
    kinds, aborted_s = defaultdict[str, Counter[str]](Counter), defaultdict[str, float](float)
    for label, kind, seconds in rows("label, kind, end - start", "deviations"):
        for key in {WHOLE_CELL, label}:
            kinds[key][kind] += 1
            aborted_s[key] += seconds * (kind == "aborted")
    cell, *labels = (
        _of_motions(since, label, of_label[label], kinds[label], aborted_s[label])
        for label in sorted({*of_label, *kinds})
    )
    counts = {
        table: rows("count(*)", table).fetchone()[0] for table in ("unknowns", "signal_losses")
    }
    parts = rows("good, taught_s, cycle_s", "parts").fetchall()
    return [_with_parts(cell._replace(**counts), parts), *labels]


def _of_motions(
    start: float,
    label: str,
    events: Sequence[tuple[Any, ...]],
    kinds: Counter[str],
    aborted_s: float,
) -> Sums:
    _, durations, stopped, own_cycles, cell_cycles = list(zip(*events, strict=True)) or [()] * 5
    cycles = list(filter(None, own_cycles if label else cell_cycles))
    moving_s = round(sum(durations) - sum(stopped) + aborted_s, 3)
    deviations = json.dumps(kinds) if kinds else None
    of_durations, of_cycles = spread(durations), spread(cycles)
    return Sums(
        start, label, len(events), moving_s, *of_durations, len(cycles), *of_cycles, deviations
    )


def _with_parts(cell: Sums, parts: Sequence[tuple[Any, ...]]) -> Sums:
    good, taught, all_cycles = list(zip(*parts, strict=True)) or [()] * 3
    cycles = list(filter(None, all_cycles))
    taught_s = None if None in taught else round(sum(taught), 3)
    return cell.ending_with(len(parts), sum(good), taught_s, len(cycles), *spread(cycles))


def is_empty(database: sqlite3.Connection, hour: int) -> bool:
    cell, *labels = sum_up(database, hour, hour + HOUR)
    return not (labels or cell.unknowns or cell.signal_losses or cell.parts)


def spread(unsorted: Sequence[float]) -> Spread:
    if not (values := sorted(unsorted)):
        return None, None, None
    median = (values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2
    return round(median, 3), round(values[0], 3), round(values[-1], 3)


def renewed(database: sqlite3.Connection, hour: int) -> list[Sums] | None:
    """Fresh sums of an hour whose rows have changed. None if some of its events have been deleted
    for room, so that the stored sums are the better ones."""
    fresh = sum_up(database, hour, hour + HOUR)
    query = "SELECT 1 FROM hours WHERE start = ? AND label = '' AND events > ?"
    return None if database.execute(query, (hour, fresh[0].events)).fetchone() else fresh


def read_hours(database: sqlite3.Connection, since: float, until: float) -> list[Sums]:
    """Those that start in this time, in order."""
    span = "WHERE start >= ? AND start < ?"
    opened = database.execute(f"SELECT start FROM open_hours {span}", (since, until)).fetchall()
    fresh = {start: rows for (start,) in opened if (rows := renewed(database, start))}
    stored = database.execute(f"SELECT * FROM hours {span} ORDER BY start, label", (since, until))
    found = [
        _of_version_1(each) if each.parts is None and not each.label else each
        for each in map(Sums._make, stored)
        if each.start not in fresh
    ]
    if fresh:
        found += [row for rows in fresh.values() for row in rows]
        found.sort(key=lambda each: each.start)
    return found


def _of_version_1(cell: Sums) -> Sums:
    """Fills in the parts of an hour that version 1 stored. In that version each event was a part,
    and had one deviation at most."""
    faulty = sum(count for kind, count in deviation_counts(cell.deviations) if kind != "aborted")
    good = max(cell.events - faulty, 0)
    taught_s = None if cell.events else 0.0
    return cell.ending_with(cell.events, good, taught_s, cell.cycles, *cell.cycle)


def merge(hours: Sequence[Sums]) -> Sums:
    """Several rows of one label, or of the whole cell, as one."""
    if len(hours) < 2:  # as for each row of a table by hours
        return hours[0] if hours else _NOTHING
    each: Any = Sums._make(zip(*hours, strict=True))  # each field holds all rows' values
    kinds = Counter[str]()
    for text, times in Counter(filter(None, each.deviations)).items():
        for kind, count in deviation_counts(text):
            kinds[kind] += count * times
    merged = Sums(
        hours[0].start,
        hours[0].label,
        sum(each.events),
        sum(each.moving_s),
        *_joined(each.events, *each.duration),
        sum(each.cycles),
        *_joined(each.cycles, *each.cycle),
        json.dumps(kinds),
    )
    if merged.label:
        return merged
    counted = each.unknowns, each.signal_losses, each.version_1_lost_s, each.parts, each.good_parts
    taught_s = None if None in each.taught_s else sum(each.taught_s)
    part_cycles = sum(each.part_cycles), *_joined(each.part_cycles, *each.part_cycle)
    return merged.ending_with(*map(sum, counted), taught_s, *part_cycles)


@lru_cache(maxsize=1024)
def deviation_counts(stored: str | None) -> tuple[tuple[str, int], ...]:
    return tuple(dict(json.loads(stored)).items()) if stored else ()


def by_label(hours: Sequence[Sums]) -> dict[str, list[Sums]]:
    found: dict[str, list[Sums]] = defaultdict(list, {WHOLE_CELL: []})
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
