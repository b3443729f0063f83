"""The cell's state over time: spans of seconds, and how long they last between two moments."""

import sqlite3
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from operator import le, sub
from typing import Literal, NamedTuple

from csi_edge.history.calendar import Interval
from csi_edge.history.schema import DAY

# A second that no span holds was not watched.
CellState = Literal["running", "stopped", "no_signal"]
RUNNING: CellState = "running"
STOPPED: CellState = "stopped"
NO_SIGNAL: CellState = "no_signal"
NOT_WATCHED = "not_watched"
STATES = RUNNING, STOPPED, NO_SIGNAL
STATE_KEYS = {  # of a report's seconds in each
    RUNNING: "running_s",
    STOPPED: "stopped_s",
    NO_SIGNAL: "lost_s",
    NOT_WATCHED: "not_watched_s",
}

_ROUNDING_S = 0.002  # spans that are this close touch


class Span(NamedTuple):
    start: float
    end: float
    state: CellState


class Intervals:
    """Sorted, and with a gap between any two. Those that touch or overlap are joined."""

    def __init__(self, intervals: Iterable[Interval], gap_s: float = _ROUNDING_S) -> None:
        self.starts: list[float] = []
        self.ends: list[float] = []
        for start, end in intervals:
            if self.ends and start <= self.ends[-1] + gap_s:
                self.ends[-1] = max(self.ends[-1], end)
            else:
                self.starts.append(start)
                self.ends.append(end)
        self._seconds_before = [0.0, *accumulate(map(sub, self.ends, self.starts))]

    def __iter__(self) -> Iterator[Interval]:
        return zip(self.starts, self.ends, strict=True)

    def holds(self, moment: float) -> bool:
        place = bisect_right(self.starts, moment + _ROUNDING_S)
        return place > 0 and moment <= self.ends[place - 1] + _ROUNDING_S

    def count(self, since: float, until: float) -> int:
        return bisect_left(self.starts, until) - bisect_right(self.ends, since)

    def seconds(self, since: float, until: float) -> float:
        first, stop = bisect_right(self.ends, since), bisect_left(self.starts, until)
        if first >= stop:
            return 0.0
        outside = max(since - self.starts[first], 0) + max(self.ends[stop - 1] - until, 0)
        return self._seconds_before[stop] - self._seconds_before[first] - outside

    def within(self, since: float, until: float) -> list[Interval]:
        """The intervals that overlap this time, cut to it."""
        chosen = slice(bisect_right(self.ends, since), bisect_left(self.starts, until))
        found = list(zip(self.starts[chosen], self.ends[chosen], strict=True))
        if found:
            found[0] = max(found[0][0], since), found[0][1]
            found[-1] = found[-1][0], min(found[-1][1], until)
        return found


def in_days(span: Span) -> Iterator[Span]:
    """Divides a span into pieces of a day at most. A query then needs to look only a day back for a
    span that reaches into its time."""
    start, end, state = span
    while end - start > DAY:
        yield Span(start, start := round(start + DAY, 3), state)
    yield Span(start, end, state)


def last_second(database: sqlite3.Connection) -> float | None:
    query = "SELECT max(end) FROM states WHERE start >= (SELECT max(start) FROM states) - ?"
    found: float | None = database.execute(query, (DAY + 1,)).fetchone()[0]
    return found


def read_states(
    database: sqlite3.Connection, since: float, until: float
) -> dict[CellState, Intervals]:
    """The intervals of each state that overlap this time, not cut to it. No second has two
    states."""
    query = """
        SELECT start, end, state, process FROM states
        WHERE start >= ?1 - ?3 AND start < ?2 AND end > max(?1, start) ORDER BY start
    """
    rows = database.execute(query, (since, until, DAY + 1)).fetchall()
    if not all(map(le, (row[1] for row in rows), (row[0] for row in rows[1:]))):
        rows = list(_without_overlaps(rows))
    return {state: Intervals(row[:2] for row in rows if row[2] == state) for state in STATES}


def _without_overlaps(rows: Sequence[tuple[float, float, CellState, int]]) -> Iterator[Span]:
    """Settles seconds that two processes claim, as after a wrong clock or a second replay.

    A process that had a signal wins over one that had none, and otherwise the earlier one wins.
    """
    waiting, active = list(reversed(rows)), []
    for start, end in pairwise(sorted({edge for row in rows for edge in row[:2]})):
        while waiting and waiting[-1][0] <= start:
            active.append(waiting.pop())
        if active := [row for row in active if row[1] > start]:
            yield Span(start, end, min(active, key=lambda row: (row[2] == NO_SIGNAL, row[3]))[2])
