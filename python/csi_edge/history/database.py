"""Writing a history: each event is on the disk at once, and the file stays within its budget."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

from csi_edge.history.calendar import Calendar
from csi_edge.history.hours import is_empty, renewed
from csi_edge.history.provisional import ProvisionalRows
from csi_edge.history.replays import DuplicateFilter
from csi_edge.history.schema import (
    APPLICATION_ID,
    DETAILS,
    FORMAT_VERSION,
    HOUR,
    TABLES,
    Row,
    checked_version,
    insert,
    scalar,
    settings,
)
from csi_edge.history.stored_calendar import store_calendar, stored_calendar
from csi_edge.history.upgrade import upgrade

MB = 1_000_000
DEFAULT_BUDGETS = {"history_bytes": 200 * MB, "clip_bytes": 200 * MB}
LEAST_BYTES = 4 * MB
MAX_ROWS = 200  # of one commit, which the log must have room for
_PAGE_BYTES = 4096
_LOG_PAGES = 64  # after which the log is moved into the file
_HOUR_ROW_BYTES = 128  # at most, with a label of usual length
_STATE_ROW_BYTES = 48
_MOST_PICTURES = 100
_WITHDRAWING = "DELETE FROM states WHERE start = ?1 AND end = ?1"


class HistoryDatabase:
    """Without a path it lives in memory. Budgets and a calendar that are not given are read from
    the file."""

    def __init__(
        self, path: Path | None, budgets: dict[str, int], calendar: Calendar | None = None
    ) -> None:
        self._path = path and path.resolve()
        self.connection = sqlite3.connect(
            self._path or ":memory:", timeout=1, isolation_level=None, check_same_thread=False
        )
        try:
            self._open(budgets, calendar)
        except BaseException:
            self.connection.close()
            raise

    def _open(self, budgets: dict[str, int], calendar: Calendar | None) -> None:
        run = self.connection.execute
        run("PRAGMA synchronous = FULL")
        run("PRAGMA cache_size = -512")  # kB
        if not scalar(self.connection, "SELECT count(*) FROM sqlite_master"):
            self._create()
        version = checked_version(self.connection)
        run("PRAGMA journal_mode = WAL")  # one sync a commit, and readers never hold it up
        run(f"PRAGMA wal_autocheckpoint = {_LOG_PAGES}")
        run(f"PRAGMA journal_size_limit = {2 * _LOG_PAGES * _PAGE_BYTES}")
        if version < FORMAT_VERSION:
            with self._transaction():
                upgrade(self.connection)
        self.settings = settings(self.connection) | budgets
        if self.settings != settings(self.connection):
            with self._transaction():
                self.connection.executemany("REPLACE INTO settings VALUES (?, ?)", budgets.items())
        if calendar is not None:
            with self._transaction():
                store_calendar(self.connection, calendar)
        self.calendar = stored_calendar(self.connection)
        self.duplicates = DuplicateFilter(self.connection)
        self._latest_states: set[tuple[object, ...]] = set()  # their starts and kinds
        self.provisional = ProvisionalRows(self.connection)
        self._inode = self._path and self._path.stat().st_ino
        budget = self.settings["history_bytes"]
        self._log_bytes = min(budget // 2, 2 * MB + budget // 20)
        self._most_pages = (budget - self._log_bytes) // _PAGE_BYTES
        self._make_room()

    def _create(self) -> None:
        # In some time zones an hour starts half or a quarter of an hour after UTC's.
        values = DEFAULT_BUDGETS | {"hour_offset_s": time.localtime().tm_gmtoff % HOUR}
        rows = ", ".join(f"('{name}', {value:d})" for name, value in values.items())
        self.connection.executescript(f"""
            PRAGMA page_size = {_PAGE_BYTES};
            PRAGMA auto_vacuum = INCREMENTAL;
            BEGIN;
            PRAGMA application_id = {APPLICATION_ID};
            PRAGMA user_version = {FORMAT_VERSION};
            {TABLES}
            INSERT INTO settings VALUES {rows};
            COMMIT;
        """)

    @property
    def is_gone(self) -> bool:
        """Whether someone has deleted or moved the file. Writing would go on, into nothing."""
        path = self._path
        return bool(path and not (path.exists() and path.stat().st_ino == self._inode))

    def write(self, rows: Sequence[Row]) -> None:
        """All of them, or none and an error. At most `MAX_ROWS`."""
        self._check_log()
        # A state is lengthened each second. Syncing each time would wear out an SD card, so that
        # is left to the next event or to the kernel. A kill loses nothing either way.
        states = {row.values[::2] for row in rows if row.table == "states"}
        is_routine = len(states) == len(rows) and states == self._latest_states
        self._latest_states = states or self._latest_states
        self.connection.execute(f"PRAGMA synchronous = {'NORMAL' if is_routine else 'FULL'}")
        with self._transaction():
            new = [row for row in rows if not self.duplicates.is_duplicate(row)]
            for row in new:
                self._insert(row)
            self._reopen_hours(self._hours_of_all(new))
        self._make_room()

    def move_to_clock(self, origin: float) -> bool:
        """Give some provisional rows the times of that clock. False if none needed it."""
        if not (listed := self.provisional.on_other_clocks(origin, MAX_ROWS)):
            return False
        self._check_log()
        database = self.connection
        with self._transaction():
            old = [row for each in listed for row in self.provisional.stored(each)]
            # An hour that rows move out of has fewer events than its stored sums. That would look
            # as if its rows were deleted for room, and the old sums would be kept. So those are
            # deleted here.
            left = {hour for hour in self._hours_of_all(old) if renewed(database, hour)}
            for table in ("hours", "open_hours"):
                database.executemany(f"DELETE FROM {table} WHERE start = ?", zip(left))
            new = []
            for each in listed:
                for row in self.provisional.take_out(each, origin):
                    self._insert(row)
                    new.append(row)
            kept = {hour for hour in left if not is_empty(database, hour)}
            self._reopen_hours(kept | self._hours_of_all(new))
        self._make_room()
        return True

    def close(self) -> None:
        """Leaves one file that can be copied, unless a reader still has it open."""
        with suppress(sqlite3.Error, OSError):
            if not self.is_gone:
                self.connection.execute("PRAGMA busy_timeout = 0")
                with self._transaction():
                    self._close_hours()
                self.connection.execute("PRAGMA journal_mode = DELETE")
        self.connection.close()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self.connection.execute("BEGIN IMMEDIATE")
        with self.connection:
            yield

    def _insert(self, row: Row) -> None:
        insert(self.connection, row)
        if row.clock_origin is not None:
            self.provisional.note(row)
        elif row.table == "states":
            # A span of no length withdraws the stored span with its start, and is then deleted
            # itself. A provisional one is kept, above: if the clock is set, it must follow the span
            # that it replaces.
            self.connection.execute(_WITHDRAWING, row.values[:1])
        if row.table in ("pictures", "usual_pictures"):
            self._keep_newest(row.table)

    def _reopen_hours(self, hours: set[int]) -> None:
        """Marks these hours as changed, and sums up all changed hours but the newest, for which
        more rows will come."""
        self.connection.executemany("INSERT OR IGNORE INTO open_hours VALUES (?)", zip(hours))
        if hours:
            self._close_hours(but=max(hours))

    def _hours_of_all(self, rows: Sequence[Row]) -> set[int]:
        summed = (row for row in rows if row.table in DETAILS and row.table != "notices")
        return {self._hour(cast(float, row.values[0])) for row in summed}

    def _hour(self, moment: float) -> int:
        offset = self.settings["hour_offset_s"]
        return int((moment + offset) // HOUR * HOUR - offset)

    def _close_hours(self, but: int | None = None) -> None:
        run = self.connection.execute
        for (hour,) in run("SELECT start FROM open_hours WHERE start IS NOT ?", (but,)).fetchall():
            for row in renewed(self.connection, hour) or ():
                run(f"REPLACE INTO hours VALUES ({', '.join('?' * len(row))})", row)
            run("DELETE FROM open_hours WHERE start = ?", (hour,))

    def _keep_newest(self, table: str) -> None:
        room, kept = self._most_pages * _PAGE_BYTES // 6, 0
        copies = 2 if table == "pictures" else 1  # each has a usual one beside it
        sizes = f"SELECT rowid, {copies} * length(picture) FROM {table}"
        for place, size in self.connection.execute(f"{sizes} ORDER BY rowid DESC").fetchall():
            room, kept = room - size, kept + 1
            if kept > _MOST_PICTURES or (room < 0 and kept > 1):
                self.connection.execute(f"DELETE FROM {table} WHERE rowid <= ?", (place,))
                return

    def _check_log(self) -> None:
        """SQLite cannot reuse its log while another program is in the middle of reading."""
        log = self._path and Path(f"{self._path}-wal")
        is_long = log and log.exists() and log.stat().st_size > self._log_bytes // 2
        if is_long and scalar(self.connection, "PRAGMA wal_checkpoint(TRUNCATE)"):
            raise sqlite3.OperationalError("another program keeps a transaction open")

    def _delete_oldest_sums(self) -> None:
        """Keeps the hourly sums within a third of the file, and the states within a sixth. Both are
        cut at the same time, so that no hour has only one of them."""
        run, room = self.connection.execute, self._most_pages * _PAGE_BYTES
        for table, most in (
            ("hours", room // 3 // _HOUR_ROW_BYTES),
            ("states", room // 6 // _STATE_ROW_BYTES),
        ):
            query = f"SELECT start FROM {table} ORDER BY start DESC LIMIT 1 OFFSET ?"
            if newest := run(query, (most,)).fetchone():
                cut = self._hour(newest[0]) + HOUR
                run("DELETE FROM hours WHERE start < ?", (cut,))
                run("DELETE FROM states WHERE start < ?1 AND end <= ?1", (cut,))
                run("UPDATE OR REPLACE states SET start = ?1 WHERE start < ?1", (cut,))

    def _make_room(self) -> None:
        """Deletes the oldest hours' rows. Their sums and states stay longer."""
        database, run = self.connection, self.connection.execute

        def used_pages() -> int:
            return scalar(database, "PRAGMA page_count") - scalar(database, "PRAGMA freelist_count")

        # What is left over takes the next commit, so that the file does not outgrow its budget.
        while used_pages() > self._most_pages - _LOG_PAGES:
            with self._transaction():
                self._close_hours()
                starts = [run(f"SELECT min(start) FROM {name}").fetchone()[0] for name in DETAILS]
                oldest = min((start for start in starts if start is not None), default=None)
                if oldest is not None:
                    for name in DETAILS:
                        run(f"DELETE FROM {name} WHERE start < ?", (self._hour(oldest) + HOUR,))
                    self.provisional.forget_before(self._hour(oldest) + HOUR)
                self._delete_oldest_sums()
                if oldest is None:
                    run("DELETE FROM pictures")
                    run("DELETE FROM usual_pictures")
                    break
        if (excess := scalar(database, "PRAGMA page_count") - self._most_pages) > 0:
            database.executescript(f"PRAGMA incremental_vacuum({excess})")
