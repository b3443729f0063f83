"""The layout of a history file, and opening one to read it.

Users keep these files, so the layout only ever gains versions. Times are Unix seconds.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from csi_edge.errors import InputError

FORMAT_VERSION = 1  # in `PRAGMA user_version`
APPLICATION_ID = int.from_bytes(b"CSIH")
HOUR = 3600
_MAGIC = b"SQLite format 3\0"

# Each table is one B-tree in the order of time, so storing a row writes one page. The key also
# makes it harmless to store a row again, after a failed write or from the same recording.
TABLES = """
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
    events INTEGER, running_s REAL,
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
DETAILS = ("events", "deviations", "unknowns", "signal_losses", "notices")


class Row(NamedTuple):
    table: str
    values: tuple[object, ...]  # in the table's order of columns
    clock_origin: float | None = None  # if its clock may yet be set; see provisional.py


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


def check_version(database: sqlite3.Connection) -> None:
    database.execute("PRAGMA trusted_schema = OFF")
    if scalar(database, "PRAGMA application_id") != APPLICATION_ID:
        raise InputError("is an SQLite database, but not a history of csi-live")
    if (version := scalar(database, "PRAGMA user_version")) != FORMAT_VERSION:
        raise InputError(
            f"is a history of version {version}, and this csi-edge reads version "
            f"{FORMAT_VERSION}; upgrade it"
        )
    if scalar(database, "SELECT count(*) FROM sqlite_master WHERE type = 'trigger'"):
        raise InputError("has triggers, which csi-edge does not run; drop them")


def scalar(database: sqlite3.Connection, query: str, *values: object) -> int:
    return database.execute(query, values).fetchone()[0] or 0


def settings(database: sqlite3.Connection) -> dict[str, int]:
    return dict(database.execute("SELECT name, value FROM settings"))


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view, also while csi-live writes, and in a folder that we cannot write."""
    real = path.resolve()
    is_in_use = any(Path(f"{real}-{log}").exists() for log in ("wal", "journal"))
    address = f"{real.as_uri()}?{'mode=ro' if is_in_use else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as database:
            database.execute("BEGIN")
            check_version(database)
            yield database
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (sqlite3.Error, TypeError, ValueError, LookupError, OverflowError) as error:
        # SQLite lets any column hold any value, so damage can also show as a wrong type.
        raise InputError(f"{path}: the history cannot be read: {error}") from error
