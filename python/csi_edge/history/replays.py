"""Keeping a recording that is played again from being counted again, by whichever model."""

import sqlite3
from functools import cached_property
from typing import cast

from csi_edge.history.schema import Row
from csi_edge.history.states import NO_SIGNAL, Intervals

_MOTIONS = "events", "taught_parts", "deviations", "unknowns"
_REPORTED_WITHIN_S = 2.0  # after a motion's end


class DuplicateFilter:
    """Finds rows for time that the history already covers. The rows that were stored first stay."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.events = 0  # that were left out
        self._database = database

    def is_duplicate(self, row: Row) -> bool:
        if row.table == "states":
            start, end = cast(tuple[float, float], row.values[:2])
            return row.is_replayed and start < end and self._was_watched(start, end)
        if row.table not in _MOTIONS:
            return False
        # A live computer whose clock is behind also writes into time that is already covered, but
        # its motions are new. So a live row is left out only if a stored one has the same times.
        is_duplicate = (row.is_replayed and self._was_answered(row)) or self._has_same_times(row)
        self.events += is_duplicate and row.table == "events"
        return is_duplicate

    @cached_property
    def _watched(self) -> Intervals:
        """Read at the first replayed row, before this process has stored any state."""
        query = "SELECT start, end FROM states WHERE state != ? ORDER BY start"
        return Intervals(self._database.execute(query, (NO_SIGNAL,)))

    def _was_watched(self, start: float, end: float) -> bool:
        return self._watched.seconds(start, end) > end - start - 0.01

    def _was_answered(self, row: Row) -> bool:
        start, end = cast(tuple[float, float], row.values[:2])
        if not self._watched.holds(start):
            return False
        # The earlier process may have ended before it could report this motion. So the motion is a
        # duplicate only if a stored one overlaps it, or that process watched until well after its
        # end.
        query = f"SELECT end > ?1 FROM {row.table} WHERE start <= ?1 ORDER BY start DESC LIMIT 1"
        is_overlapped = self._database.execute(query, ((start + end) / 2,)).fetchone() == (1,)
        return is_overlapped or self._was_watched(start, end + _REPORTED_WITHIN_S)

    def _has_same_times(self, row: Row) -> bool:
        query, key = f"SELECT 1 FROM {row.table} WHERE start = ? AND end = ?", row.values[:2]
        if row.table == "deviations":
            query, key = f"{query} AND kind = ?", (*key, row.values[3])
        return bool(self._database.execute(query, key).fetchone())
