"""Rows that were timed by a clock which may yet be set, and moving them when it is.

A Pi wakes up at the last time that it saved, so such rows may lie among those from before the
reboot. They are therefore listed one by one, in a temporary table that ends with the process.
A clock is known by its origin: the Unix time that it gives to the machine's boot.
"""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any, NamedTuple

from csi_edge.history.schema import Row

_TABLE = """
CREATE TEMP TABLE provisional (
    origin REAL, start REAL, name TEXT,
    second,            -- the value of the second column of the row's key, or ''
    first_start REAL,  -- before any move
    PRIMARY KEY (origin, start, name, second)) WITHOUT ROWID
"""
# The name and place of the column that follows `start` in a key, where it is not `end`.
_SECOND_KEYS = {"signal_losses": None, "notices": None, "states": ("process", 3)}
_END = "end", 1
_PICTURED = "deviations", "unknowns"
_TIMES = "start", "end", "time"


class Listed(NamedTuple):
    origin: float
    start: float
    table: str
    second: object
    first_start: float


class ProvisionalRows:
    """Its caller holds the transaction."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute
        self._has_moved = False
        self._run(_TABLE)
        self._run("PRAGMA temp.cache_size = -256")  # kB

    def note(self, row: Row) -> None:
        start, column = row.values[0], _SECOND_KEYS.get(row.table, _END)
        self._list(
            row.clock_origin, start, row.table, row.values[column[1]] if column else "", start
        )

    def forget_before(self, moment: float) -> None:
        self._run("DELETE FROM provisional WHERE start < ? AND name != 'states'", (moment,))

    def present_start(self, first_start: float) -> float:
        query = "SELECT start FROM provisional WHERE first_start = ?"
        found = self._has_moved and self._run(query, (first_start,)).fetchone()
        return found[0] if found else first_start

    def on_other_clocks(self, origin: float, most: int) -> list[Listed]:
        """Some rows whose clock has another origin. Rows that move forward come newest first, and
        those that move back oldest first, so that none lands on a row that has yet to move."""
        behind = "origin < ? ORDER BY origin DESC, start DESC"
        ahead = "origin > ? ORDER BY origin, start"
        for which in (behind, ahead):
            query = f"SELECT * FROM provisional WHERE {which} LIMIT {most}"
            if found := self._run(query, (origin,)).fetchall():
                return list(map(Listed._make, found))
        return []

    def stored(self, listed: Listed) -> list[Row]:
        return [Row(listed.table, tuple(cells.values())) for cells in self._cells(listed)]

    def take_out(self, listed: Listed, origin: float) -> list[Row]:
        """Deletes its rows, and returns them with the times of that clock, to be stored again."""
        step, table = origin - listed.origin, listed.table
        moved = [Row(table, tuple(_later(cells, step).values())) for cells in self._cells(listed)]
        condition, key = _key(listed)
        self._run(f"DELETE FROM {table} WHERE {condition}", key)
        start, second = _later({"start": listed.start, "end": listed.second}, step).values()
        if table in _PICTURED:
            self._run("UPDATE OR REPLACE pictures SET start = ? WHERE start = ?", (start, key[0]))
        self._run(
            "DELETE FROM provisional WHERE (origin, start, name, second) = (?, ?, ?, ?)", listed[:4]
        )
        self._list(origin, start, table, second, listed.first_start)
        self._has_moved = True
        return moved

    def _list(self, *cells: object) -> None:
        self._run("REPLACE INTO provisional VALUES (?, ?, ?, ?, ?)", cells)

    def _cells(self, listed: Listed) -> Iterator[dict[str, Any]]:
        condition, key = _key(listed)
        rows = self._run(f"SELECT * FROM {listed.table} WHERE {condition}", key)
        names = [column[0] for column in rows.description]
        return (dict(zip(names, row, strict=True)) for row in rows.fetchall())


def _key(listed: Listed) -> tuple[str, tuple[object, ...]]:
    if column := _SECOND_KEYS.get(listed.table, _END):
        return f"start = ? AND {column[0]} = ?", (listed.start, listed.second)
    return "start = ?", (listed.start,)


def _later(cells: dict[str, Any], step: float) -> dict[str, Any]:
    times = (name for name in _TIMES if isinstance(cells.get(name), float))
    moved = cells | {name: round(cells[name] + step, 3) for name in times}
    if "message" in cells:  # a notice's
        moved["message"] = json.dumps(_later(json.loads(cells["message"]), step))
    return moved
