"""JSON lines on stdout and warnings on stderr, for a reader who may stop reading."""

import io
import os
import select
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stderr, suppress
from typing import TextIO, cast

from csi_edge.events.activity import Internal
from csi_edge.events.messages import Message, Prediction
from csi_edge.live.outputs.base import CLOSING_S, STUCK_S, Output

MAX_WAITING_BYTES = 4 << 20  # of stdout; predictions may take half
_MAX_WARNING_BYTES = 64 << 10


class LineWriter:
    """Writes what a stream takes at once, and leaves the rest to a thread.

    It goes past Python's buffer, whose lock a stuck thread would hold when the process ends.
    A pipe takes up to `PIPE_BUF` bytes whole or not at all, so no half line is left behind.
    """

    def __init__(self, stream: TextIO) -> None:
        self.waiting_bytes = 0
        self.last_error: OSError | None = None
        self.is_failing = False
        self.lost_lines = 0
        self._stream, self._descriptor = stream, -1
        self._waiting: deque[bytes] = deque()
        self._changed = threading.Condition()
        self._writing_since: float | None = None
        self._can_try = hasattr(os, "RWF_NOWAIT")
        self._is_closed = False
        with suppress(io.UnsupportedOperation):  # a stream in memory cannot get stuck
            self._descriptor = stream.fileno()
            stream.flush()
            threading.Thread(target=self._drain, daemon=True).start()

    @property
    def is_stuck(self) -> bool:
        since = self._writing_since
        return since is not None and time.monotonic() - since > STUCK_S

    def write(self, lines: str) -> None:
        if self._descriptor < 0:
            self._stream.write(lines)
            return
        data = lines.encode(self._stream.encoding, "backslashreplace")
        with self._changed:
            if self._can_try and not self.waiting_bytes and len(data) <= select.PIPE_BUF:
                data = data[self._try_at_once(data) :]
            if data:
                self._waiting += data.splitlines(keepends=True)
                self.waiting_bytes += len(data)
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: not self.waiting_bytes, 0 if self.is_stuck else CLOSING_S
            )
            self._is_closed = True
            self._changed.notify_all()

    def _try_at_once(self, data: bytes) -> int:
        """Saves waking the thread. O_NONBLOCK would also change the stream for other processes."""
        try:
            return os.pwritev(self._descriptor, [data], -1, os.RWF_NOWAIT)
        except (OSError, NotImplementedError) as error:
            self._can_try = isinstance(error, BlockingIOError)
            return 0

    def _drain(self) -> None:
        while chunk := self._next_chunk():
            self._writing_since, rest = time.monotonic(), chunk
            try:
                while rest:
                    select.select([], [self._descriptor], [])
                    with suppress(BlockingIOError):
                        rest = rest[os.write(self._descriptor, rest) :]
                self.is_failing = False
            except OSError as error:
                self.last_error, self.is_failing = error, True
                self.lost_lines += rest.count(b"\n")
            with self._changed:
                self._writing_since = None
                self.waiting_bytes -= len(chunk)
                self._changed.notify_all()

    def _next_chunk(self) -> bytes:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closed)
            if self._is_closed:
                return b""
            chunk = self._waiting.popleft()
            while self._waiting and len(chunk) + len(self._waiting[0]) <= select.PIPE_BUF:
                chunk += self._waiting.popleft()
            return chunk


class JsonLines(Output):
    name = "stdout"

    def __init__(self, predictions: bool, is_replay: bool, on_failure: Callable[[], None]) -> None:
        self._unprinted = (Internal,) if predictions else (Internal, Prediction)
        self._is_replay, self._on_failure = is_replay, on_failure
        self._writer = LineWriter(sys.stdout)
        self._must_deliver = is_replay and not sys.stdout.isatty()  # which ends with a SIGHUP
        self._dropped = 0
        self._is_dropping = False

    @property
    def failure(self) -> OSError | None:
        """What should end the command: a reader that has left, or a replay's line that is lost."""
        error = self._writer.last_error
        return error if self._must_deliver or isinstance(error, BrokenPipeError) else None

    @property
    def problem(self) -> str:
        if self._writer.is_failing and (error := self._writer.last_error):
            return f"cannot write: {error.strerror}"
        if self._writer.is_stuck:
            return "nobody reads it"
        return "it is read too slowly, so lines are dropped" if self._is_dropping else ""

    @property
    def backlog(self) -> float:
        return self._writer.waiting_bytes / MAX_WAITING_BYTES

    def send(self, messages: Sequence[Message]) -> None:
        if self.failure:
            self._on_failure()
        wanted = [each for each in messages if not isinstance(each, self._unprinted)]
        backlog = self.backlog
        if backlog < 0.25 or self._is_replay:
            self._is_dropping = False
        elif backlog > 0.5:
            kept = [m for m in wanted if backlog < 1 and not isinstance(m, Prediction)]
            self._dropped += len(wanted) - len(kept)
            self._is_dropping, wanted = True, kept
        if wanted:
            self._writer.write("".join(f"{each.to_json()}\n" for each in wanted))

    def dropped(self) -> Counter[str]:
        return Counter({"lines of stdout": self._dropped + self._writer.lost_lines})

    def close(self) -> None:
        self._writer.close()


class _Warnings(io.TextIOBase):
    def __init__(self, writer: LineWriter) -> None:
        self._writer = writer
        self._begun = threading.local()  # `print` writes a line in parts, on any thread

    def write(self, text: str) -> int:
        lines, newline, self._begun.line = (getattr(self._begun, "line", "") + text).rpartition(
            "\n"
        )
        if newline and self._writer.waiting_bytes < _MAX_WARNING_BYTES:
            self._writer.write(lines + newline)
        return len(text)


@contextmanager
def stderr_that_never_waits() -> Iterator[None]:
    with (
        closing(LineWriter(sys.stderr)) as writer,
        redirect_stderr(cast(TextIO, _Warnings(writer))),
    ):
        yield
