"""Keeping a recording that is played again from being counted again, by whichever model."""

import sqlite3
from functools import cached_property
from typing import cast

from csi_edge.history.schema import Row
from csi_edge.history.states import NO_SIGNAL, Intervals

_MOTIONS = "events", "taught_parts", "deviations", "unknowns"
_TOLD_WITHIN_S = 2.0  # of a motion's end


class StoredBefore:
    """The answers that were stored first stay."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.motions = 0  # that were left out
        self._database = database

    def holds(self, row: Row) -> bool:
        if row.table == "states":
            start, end = cast(tuple[float, float], row.values[:2])
            return row.is_replayed and start < end and self._was_watched(start, end)
        if row.table not in _MOTIONS:
            return False
        # A live clock that is behind also meets earlier rows, so there only a twin is left out.
        is_held = (row.is_replayed and self._was_answered(row)) or self._has_twin(row)
        self.motions += is_held and row.table == "events"
        return is_held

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
        # The earlier process may have ended before it could tell this motion.
        query = f"SELECT end > ?1 FROM {row.table} WHERE start <= ?1 ORDER BY start DESC LIMIT 1"
        is_overlapped = self._database.execute(query, ((start + end) / 2,)).fetchone() == (1,)
        return is_overlapped or self._was_watched(start, end + _TOLD_WITHIN_S)

    def _has_twin(self, row: Row) -> bool:
        query, key = f"SELECT 1 FROM {row.table} WHERE start = ? AND end = ?", row.values[:2]
        if row.table == "deviations":
            query, key = f"{query} AND kind = ?", (*key, row.values[3])
        return bool(self._database.execute(query, key).fetchone())
