"""The thread that stores a history, so that no disk can hold up recognition."""

import errno
import shutil
import sqlite3
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from csi_edge.atomic import holding
from csi_edge.errors import InputError, blaming
from csi_edge.history.calendar import Calendar
from csi_edge.history.clips import ClipFolder, clip_name, encode_clip
from csi_edge.history.database import LEAST_BYTES, MAX_ROWS, HistoryDatabase
from csi_edge.history.reading import DAMAGE
from csi_edge.history.schema import Row, check_can_be_history, clip_folder, storable

if TYPE_CHECKING:
    from csi_edge.formats.capture import Stream

MAX_WAITING_ROWS = 20_000  # about 6 MB, and two days of a 10 s cycle
MAX_WAITING_CLIPS = 4
RETRY_S = 1.0
_GATHER_S = 0.25  # between commits, unless rows pile up
_STUCK_S = 5.0
_MAY_PASS = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY}

T = TypeVar("T")


class Clip(NamedTuple):
    """The signal round a motion. The functions run on the writer's thread."""

    start: float
    kind: str | None  # a deviation's, or "unknown". None for a good cycle: only its picture is kept
    label: str | None
    streams: Callable[[], Sequence["Stream"]]
    picture: Callable[[], bytes]


class HistoryWriter:
    """Rows wait in memory while the disk fails. Without a path, the history is in memory too."""

    def __init__(
        self, path: Path | None, budgets: dict[str, int], calendar: Calendar | None = None
    ) -> None:
        self.path, self.calendar = path, calendar  # the file's own, once that is open
        self.dropped: Counter[str] = Counter({"history rows": 0, "clips": 0})
        self.commits = 0  # not counting those that only lengthen a state, once a second
        self.duplicate_events = 0  # that were left out, since the history had them
        self._budgets = budgets if path else {"history_bytes": 2 * LEAST_BYTES}
        self._rows: deque[Row] = deque()
        self._states: dict[object, Row] = {}  # by start; only the latest of each is stored
        self._clips: deque[Clip] = deque()
        self._database: HistoryDatabase | None = None
        self._folder: ClipFolder | None = None
        self._held = ExitStack()
        self._using = threading.Lock()  # the database
        self._changing_states = threading.Lock()
        self._wanted, self._closing = threading.Event(), threading.Event()
        self._clock_origin: float | None = None
        self._failure = ""
        self._clip_error: OSError | None = None
        self._working_since: float | None = None
        try:
            self._open()
        except (sqlite3.Error, OSError) as error:
            if not _may_pass(error):
                raise InputError(f"{path}: cannot keep a history there: {_cause(error)}") from error
            self._failure = _cause(error)
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str:
        since = self._working_since
        if since is not None and time.monotonic() - since > _STUCK_S:
            return f"the disk of {self.path} does not answer"
        if self._failure:
            return f"cannot write {self.path}: {self._failure}"
        return f"cannot write clips: {_cause(error)}" if (error := self._clip_error) else ""

    @property
    def waiting_rows(self) -> int:
        return len(self._rows) + len(self._states)

    @property
    def backlog(self) -> float:
        """The share of the queues that is in use. It is 0 while the disk fails, so that a replay
        does not wait for ever."""
        shares = self.waiting_rows / MAX_WAITING_ROWS, len(self._clips) / MAX_WAITING_CLIPS
        return 0.0 if self._failure else max(shares)

    def add(self, row: Row) -> None:
        is_state = row.table == "states"
        is_new = not (is_state and row.values[0] in self._states)
        if is_new and self.waiting_rows >= MAX_WAITING_ROWS:
            self.dropped["history rows"] += 1
        elif is_state:
            with self._changing_states:
                self._states[row.values[0]] = row
        else:
            self._rows.append(row)
        self._wanted.set()

    def follow_clock(self, origin: float) -> None:
        """Rows that name another clock are moved to this one, also those that come later."""
        if origin != self._clock_origin:
            self._clock_origin = origin
            self._wanted.set()

    def add_clip(self, clip: Clip) -> None:
        if len(self._clips) < MAX_WAITING_CLIPS:
            self._clips.append(clip)
            self._wanted.set()
        elif clip.kind:
            self.dropped["clips"] += 1

    def read(self, reader: Callable[[sqlite3.Connection], T], patience_s: float) -> T | None:
        """For any thread. None if the file is not open or damaged, or the disk does not answer."""
        if not self._using.acquire(timeout=patience_s):
            return None
        try:
            return reader(self._database.connection) if self._database else None
        except DAMAGE:
            return None
        finally:
            self._using.release()

    def close(self, patience_s: float) -> None:
        self._closing.set()
        self._wanted.set()
        self._thread.join(patience_s)

    def _open(self) -> None:
        path = self.path
        with ExitStack() as held:
            if path:
                held.enter_context(holding(clip_folder(path.resolve())))  # one writer at a time
                check_can_be_history(path)
            with blaming(path):
                database = HistoryDatabase(path, self._budgets, self.calendar)
            held.callback(database.close)
            if path:
                budget = database.settings["clip_bytes"]
                self._folder = ClipFolder(clip_folder(path.resolve()), budget)
            self._database, self._held = database, held.pop_all()
            self.calendar = database.calendar

    def _work(self) -> None:
        is_last = False
        while not is_last:
            if not (self.waiting_rows or self._clips or self._failure):
                self._wanted.wait()
            self._wanted.clear()
            is_last = self._closing.is_set()
            try:
                while self._store_some():
                    pass
                self._failure = ""
                self._look_for_room()
            except Exception as error:  # whatever it is, it must show, and the thread must live
                self._failure = _cause(error)
            self._working_since = None
            self._closing.wait(RETRY_S if self._failure else _GATHER_S * (not self.backlog > 0.05))
        with self._using:
            self._held.close()
            self._database = None

    def _look_for_room(self) -> None:
        """Clears the error of a full disk once there is room. The next clip would clear it too, but
        that may be days away."""
        was_full = self._clip_error and self._clip_error.errno == errno.ENOSPC
        if was_full and self.path and shutil.disk_usage(self.path).free > LEAST_BYTES:
            self._clip_error = None

    def _store_some(self) -> bool:
        """Returns whether to go on at once. Rows go first, and leave the queue once stored."""
        self._working_since = time.monotonic()
        with self._using:
            if self._database and self._database.is_gone:
                self._held.close()
                self._database = None
            if not self._database:
                self._open()
            assert self._database
            rows = self._store_rows(self._database)
            if self._clock_origin is not None and self._database.move_to_clock(self._clock_origin):
                self.commits += 1
                return True
        if self._clips and rows < MAX_ROWS:
            try:
                self._store_clip(self._database, self._clips[0])
            finally:
                self._clips.popleft()
        return bool(self._clips) or rows == MAX_ROWS or bool(rows and self._closing.is_set())

    def _store_rows(self, database: HistoryDatabase) -> int:
        """States go last, so that no second counts as watched before its motions are stored."""
        with self._changing_states:
            states = list(islice(self._states.values(), MAX_ROWS))
        rows = [self._rows[place] for place in range(min(len(self._rows), MAX_ROWS))]
        del states[MAX_ROWS - len(rows) :]
        if rows or states:
            database.write(rows + states)
            self.commits += bool(rows)
            self.duplicate_events = database.duplicates.events
        for _ in rows:
            self._rows.popleft()
        with self._changing_states:
            for each in states:
                if self._states[each.values[0]] is each:
                    del self._states[each.values[0]]
        return len(rows) + len(states)

    def _store_clip(self, database: HistoryDatabase, clip: Clip) -> None:
        label, folder = clip.label and storable(clip.label), self._folder
        if clip.kind is None:
            row = Row("usual_pictures", (label, clip.picture()))
        elif folder and not folder.is_allowed(clip.start, clip.kind != "unknown"):
            self.dropped["clips"] += bool(database.settings["clip_bytes"])
            return
        else:
            # An unknown is shown beside the motion whose picture is the newest.
            query = (
                "SELECT * FROM usual_pictures WHERE label = ifnull(?, label) ORDER BY rowid DESC"
            )
            with self._using:
                usual = database.connection.execute(query, (label,)).fetchone() or (label, None)
                start = database.provisional.present_start(clip.start)
            picture, name = clip.picture(), None
            if folder:
                name = self._write_clip(folder, clip, 4 * len(picture))
            row = Row("pictures", (start, name, picture, *usual))
        with self._using:
            database.write([row])
            self.commits += 1

    def _write_clip(self, folder: ClipFolder, clip: Clip, more_bytes: int) -> str | None:
        """A disk with no room for a clip may still have room for rows."""
        name = clip_name(clip.start, clip.kind or "")
        try:
            is_kept = folder.add(name, encode_clip(clip.streams()), more_bytes)
            self._clip_error = None
        except OSError as error:
            is_kept, self._clip_error = False, error
        self.dropped["clips"] += not is_kept
        return name if is_kept else None


def _cause(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)


def _may_pass(error: sqlite3.Error | OSError) -> bool:
    """A disk that is full at the start must not keep a cell from being watched."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return error.sqlite_errorcode & 0xFF in _MAY_PASS
