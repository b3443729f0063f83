"""Keeping what native libraries print off the user's terminal."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Two threads that overlapped would restore each other's redirection.
_lock = threading.RLock()


@contextmanager
def silenced(descriptor: int) -> Iterator[None]:
    """Send a file descriptor to the null device. This holds for the whole process."""
    with _lock, open(os.devnull, "wb") as null:  # noqa: PTH123
        _flush()
        saved = os.dup(descriptor)
        os.dup2(null.fileno(), descriptor)
        try:
            yield
        finally:
            _flush()
            os.dup2(saved, descriptor)
            os.close(saved)


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):  # a daemon may have neither
        stream.flush()
