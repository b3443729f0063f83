"""A history of version 1 as one of version 2: for good, or only for one reader.

No stored row is changed or copied, so a file that has filled its budget loses nothing.
"""

import sqlite3
from collections.abc import Iterator
from statistics import median

from csi_edge.history.schema import (
    ADDED_COLUMNS,
    ADDED_TABLES,
    ADDING_COLUMNS,
    FORMAT_VERSION,
    HOUR,
)
from csi_edge.history.states import NO_SIGNAL, RUNNING, STOPPED, Span, in_days

_STOP_CYCLES, _LEAST_STOP_S = 3, 30.0  # a cycle that is longer than both held a stop


def upgrade(database: sqlite3.Connection) -> None:
    """The caller holds one transaction round it, so a kill leaves either version whole."""
    for statement in ADDING_COLUMNS:
        database.execute(statement)
    _add_tables(database, "main")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def read_as_upgraded(database: sqlite3.Connection) -> None:
    """Temporary tables and views hide the file's own, which stay as they are."""
    for table, columns in ADDED_COLUMNS.items():
        added = ", ".join(f"{old_value} AS {name}" for name, (_, old_value) in columns.items())
        database.execute(f"CREATE TEMP VIEW {table} AS SELECT *, {added} FROM main.{table}")
    _add_tables(database, "temp")


def _add_tables(database: sqlite3.Connection, schema: str) -> None:
    for statement in ADDED_TABLES:
        database.execute(statement.format(schema=schema))
    spans = [*_of_deleted_rows(database), *_between_events(database), *_losses(database)]
    rows = (piece for each in spans if each.end > each.start for piece in in_days(each))
    database.executemany("INSERT OR IGNORE INTO states VALUES (?, ?, ?, 0)", rows)


def _between_events(database: sqlite3.Connection) -> Iterator[Span]:
    """Version 1 kept no states. But an event has a cycle time only if the cell was watched
    without a break since the event before, and a very long cycle time shows a stop."""
    run = database.execute
    medians = run("SELECT cycle_median FROM hours WHERE label = '' AND cycles").fetchall()
    medians = medians or run("SELECT cell_cycle_s FROM events WHERE cell_cycle_s").fetchall()
    usual_s = median(each for (each,) in medians) if medians else 0.0
    limit_s = max(_STOP_CYCLES * usual_s, _LEAST_STOP_S)
    # The hourly sums tell which hours hold such an event, which saves reading all the others.
    query = f"""
        WITH uneven AS (
            SELECT start AS hour FROM hours
            WHERE label = '' AND (cycles < events OR cycle_max > ?1 - 1)
            UNION SELECT start FROM open_hours)
        SELECT start, cell_cycle_s,
            (SELECT end FROM events WHERE start < this.start ORDER BY start DESC LIMIT 1)
        FROM uneven CROSS JOIN events AS this ON start >= hour AND start < hour + {HOUR}
        WHERE cell_cycle_s IS NULL OR cell_cycle_s > ?1 ORDER BY start
    """
    (began,) = run("SELECT min(start) FROM events").fetchone()
    for start, cycle_s, end_before in run(query, (limit_s,)):
        if end_before is None:
            continue
        if cycle_s is None:
            yield Span(began, min(end_before, start), RUNNING)
        else:
            halted = max(round(start - cycle_s + usual_s, 3), began)
            yield from (Span(began, halted, RUNNING), Span(halted, start, STOPPED))
        began = start
    if began is not None:
        (last_end,) = run("SELECT end FROM events ORDER BY start DESC LIMIT 1").fetchone()
        yield Span(began, last_end, RUNNING)


def _losses(database: sqlite3.Connection) -> Iterator[Span]:
    for start, end in database.execute("SELECT start, end FROM signal_losses WHERE end"):
        yield Span(start, end, NO_SIGNAL)


def _of_deleted_rows(database: sqlite3.Connection) -> Iterator[Span]:
    """States for the hours whose rows were deleted for room. Only their sums are left, so the
    running time is put at the hour's start, and the time without a signal at its end."""
    query = f"""
        SELECT start, running_s, lost_s FROM hours WHERE label = ''
        AND start + {HOUR} <= ifnull((SELECT min(start) FROM events), 1e18)
        AND start + {HOUR} <= ifnull((SELECT min(start) FROM signal_losses), 1e18)
    """
    for start, running_s, lost_s in database.execute(query):
        yield Span(start, start + min(running_s, HOUR - lost_s), RUNNING)
        yield Span(start + HOUR - lost_s, start + HOUR, NO_SIGNAL)
