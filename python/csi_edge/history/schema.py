"""The layout of a history file.

Users keep these files, so the layout only ever gains versions. Times are Unix seconds.
"""

import sqlite3
from pathlib import Path
from typing import Any, NamedTuple

from csi_edge.errors import InputError

FORMAT_VERSION = 2  # in `PRAGMA user_version`
APPLICATION_ID = int.from_bytes(b"CSIH")
HOUR, DAY = 3600, 86_400
_MAGIC = b"SQLite format 3\0"

# Each table is one B-tree in the order of time, so storing a row writes one page. The key also
# makes it harmless to store a row again, after a failed write or from the same recording.
_VERSION_1 = """
CREATE TABLE events (
    start REAL, end REAL, label TEXT, confidence REAL, time REAL,
    cycle_s REAL,       -- from the start of the last event with this label
    cell_cycle_s REAL,  -- from the start of the last event
    PRIMARY KEY (start, end, label)) WITHOUT ROWID;
CREATE TABLE deviations (
    start REAL, end REAL, label TEXT, kind TEXT, size REAL, description TEXT, time REAL,
    PRIMARY KEY (start, end, label, kind)) WITHOUT ROWID;
CREATE TABLE unknowns (
    start REAL, end REAL, reason TEXT, time REAL, PRIMARY KEY (start, end)) WITHOUT ROWID;
CREATE TABLE signal_losses (
    start REAL PRIMARY KEY,
    end REAL,           -- NULL while it lasts, and if csi-live was killed meanwhile
    receivers TEXT, reason TEXT) WITHOUT ROWID;
CREATE TABLE notices (  -- every other message but predictions and status, as JSON
    start REAL, type TEXT, message TEXT, PRIMARY KEY (start, type)) WITHOUT ROWID;
CREATE TABLE hours (    -- these outlast the rows that they sum up
    start INTEGER,
    label TEXT,         -- '' for the whole cell
    events INTEGER,
    running_s REAL,     -- within motions, without their stalls
    duration_median REAL, duration_min REAL, duration_max REAL,
    cycles INTEGER, cycle_median REAL, cycle_min REAL, cycle_max REAL,
    deviations TEXT,    -- JSON counts by kind, or NULL
    unknowns INTEGER, signal_losses INTEGER, lost_s REAL,
    PRIMARY KEY (start, label)) WITHOUT ROWID;
CREATE TABLE open_hours (start INTEGER PRIMARY KEY);  -- have rows that `hours` lacks
CREATE TABLE pictures ( -- what the page draws of a deviation or an unknown, as npz
    start REAL UNIQUE, clip TEXT, picture BLOB, usual_label TEXT, usual BLOB);
CREATE TABLE usual_pictures (label TEXT PRIMARY KEY, picture BLOB);
CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
"""
# What version 2 added. Each column has its type, and its value in the rows of version 1.
ADDED_COLUMNS = {
    "events": {
        "is_part": ("INTEGER", "1"),  # 0 if a taught program decides that
        "stopped_s": ("REAL", "0"),  # for how long the robot stalled in it
    },
    "hours": {
        "parts": ("INTEGER", "NULL"),
        "good_parts": ("INTEGER", "NULL"),
        "taught_s": ("REAL", "NULL"),
        "part_cycles": ("INTEGER", "NULL"),
        "part_cycle_median": ("REAL", "NULL"),
        "part_cycle_min": ("REAL", "NULL"),
        "part_cycle_max": ("REAL", "NULL"),
    },
}
ADDED_TABLES = (
    """CREATE TABLE {schema}.taught_parts (
    start REAL, end REAL, program TEXT, good INTEGER, time REAL,
    cycle_s REAL,       -- from the start of the last part
    taught_s REAL,      -- the program's taught cycle time
    PRIMARY KEY (start, end)) WITHOUT ROWID""",
    """CREATE VIEW {schema}.parts AS
    SELECT start, end, program, good, cycle_s, taught_s FROM taught_parts
    UNION ALL SELECT start, end, label,
        NOT EXISTS (SELECT 1 FROM deviations WHERE deviations.start = events.start),
        cell_cycle_s, NULL FROM events WHERE is_part""",
    """CREATE TABLE {schema}.states (  -- these stay as long as the hours
    start REAL, end REAL,  -- a day apart at most
    state TEXT,            -- running, stopped or no_signal. Time without a row was not watched
    process INTEGER,       -- when the csi-live that saw it had started, in ms
    PRIMARY KEY (start, process)) WITHOUT ROWID""",
    """CREATE TABLE {schema}.calendars (
    since REAL PRIMARY KEY, shifts TEXT, zone TEXT) WITHOUT ROWID""",
)
ADDING_COLUMNS = [
    f"ALTER TABLE {table} ADD {name} {kind} DEFAULT {old_value}"
    for table, columns in ADDED_COLUMNS.items()
    for name, (kind, old_value) in columns.items()
]
TABLES = ";".join([_VERSION_1, *ADDING_COLUMNS, *ADDED_TABLES, ""]).replace("{schema}", "main")
DETAILS = "events", "taught_parts", "deviations", "unknowns", "signal_losses", "notices"
_REPLACED = "states", "signal_losses", "notices", "usual_pictures"  # others ignore a second copy


class Row(NamedTuple):
    table: str
    values: tuple[object, ...]  # in the table's order of columns
    clock_origin: float | None = None  # if its clock may yet be set; see provisional.py
    is_replayed: bool = False  # from a file; see replays.py


def insert(database: sqlite3.Connection, row: Row) -> None:
    verb = "REPLACE" if row.table in _REPLACED else "INSERT OR IGNORE"
    cells = [storable(each) if isinstance(each, str) else each for each in row.values]
    database.execute(f"{verb} INTO {row.table} VALUES ({', '.join('?' * len(cells))})", cells)


def storable(text: str) -> str:
    """A label from a file name may hold bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def clip_folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.clips")


def is_database(path: Path) -> bool:
    if not path.is_file():  # reading a pipe would take its first bytes away
        return False
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def check_can_be_history(path: Path) -> None:
    """SQLite would take a file of one byte for an empty database, and write over it."""
    if path.exists() and not (path.is_file() and (is_database(path) or not path.stat().st_size)):
        raise InputError(f"{path}: exists, and is not a history; name another file")


def checked_version(database: sqlite3.Connection) -> int:
    database.execute("PRAGMA trusted_schema = OFF")
    if scalar(database, "PRAGMA application_id") != APPLICATION_ID:
        raise InputError("is an SQLite database, but not a history of csi-live")
    if not 1 <= (version := scalar(database, "PRAGMA user_version")) <= FORMAT_VERSION:
        raise InputError(
            f"is a history of version {version}, and this csi-edge reads version "
            f"{FORMAT_VERSION}; upgrade it"
        )
    if scalar(database, "SELECT count(*) FROM sqlite_master WHERE type = 'trigger'"):
        raise InputError("has triggers, which csi-edge does not run; drop them")
    return version


def scalar(database: sqlite3.Connection, query: str, *values: object) -> int:
    return database.execute(query, values).fetchone()[0] or 0


def settings(database: sqlite3.Connection) -> dict[str, Any]:
    return dict(database.execute("SELECT name, value FROM settings"))
