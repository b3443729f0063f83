"""Lines from a person or a robot's controller, and the commands that they spell."""

import json
import os
import queue
import re
import threading
import warnings
from contextlib import suppress
from typing import NamedTuple, Self

from csi_edge.errors import CsiWarning, InputError

VERBS = ("start", "stop", "label", "discard", "quit")
MAX_LINE_BYTES = 4096
MAX_WAITING = 256


class Order(NamedTuple):
    verb: str
    label: str | None = None

    @classmethod
    def parse(cls, line: str) -> Self:
        """`start Arc`, or the same as JSON: `{"command": "start", "label": "Arc"}`."""
        verb: object
        label: object
        if line.startswith("{"):
            try:
                fields = {key.lower(): value for key, value in json.loads(line).items()}
            except (ValueError, RecursionError):
                raise InputError(f"{line[:60]!r} is not valid JSON") from None
            verb, label = fields.get("command"), fields.get("label")
        else:
            verb, label, *_ = *line.split(maxsplit=1), None, None
            if isinstance(label, str) and len(label) > 2 and label[0] == label[-1] in "'\"":
                label = label[1:-1]
        if (verb := str(verb).lower()) not in VERBS:
            raise InputError(f"{line[:60]!r} is none of the commands {', '.join(VERBS)}")
        if label is None and verb != "label":
            return cls(verb)
        if type(label) not in (str, int):
            raise InputError(f"{line[:60]!r} names no label")
        return cls(verb, str(label))


class Inbox:
    """Lines that arrive on another thread, so that waiting for one never stalls the capture."""

    def __init__(self) -> None:
        self._lines: queue.Queue[bytes | None] = queue.Queue(MAX_WAITING)
        self.closed = False
        self.from_terminal = False

    def follow(self, descriptor: int) -> None:
        self.from_terminal = os.isatty(descriptor)
        threading.Thread(target=self._read, args=(descriptor,), daemon=True).start()

    def _read(self, descriptor: int) -> None:
        # A text file would hold back a line that ends in CR, as serial controllers send them,
        # and its lock would keep Python from shutting down.
        rest = b""
        with suppress(OSError):
            while chunk := os.read(descriptor, MAX_LINE_BYTES):
                *lines, rest = re.split(rb"\r\n?|\n", rest[:MAX_LINE_BYTES] + chunk)
                for line in lines:
                    self._lines.put(line)
        if rest:
            self._lines.put(rest)
        self._lines.put(None)

    def offer(self, message: bytes) -> None:
        try:
            self._lines.put_nowait(message[:MAX_LINE_BYTES])
        except queue.Full:
            warnings.warn("commands come too fast, so some are dropped", CsiWarning, stacklevel=1)

    def take(self) -> str | None:
        """The next line, if one has come."""
        try:
            line = self._lines.get_nowait()
        except queue.Empty:
            return None
        if line is None:
            self.closed = True
            return None
        return line.decode("utf-8-sig", errors="surrogateescape").strip()
