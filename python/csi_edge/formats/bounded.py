"""Running a parser that we cannot bound ourselves in a child process, which we can.

libhdf5, json and openpyxl may spin or take gigabytes on a small file, where Ctrl-C cannot reach
them. The limits grow with the size of the file as it is stored, so a large sound file passes.
"""

import faulthandler
import math
import os
import pickle
import resource
import signal
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

from csi_edge.errors import InputError

T = TypeVar("T")

_SECONDS, _BYTES = 3, 256 << 20  # of CPU time and of memory, for any file
_BYTES_A_SECOND = 100_000  # a Pi parses the slowest formats, of many small cells, a little faster
_BYTES_A_STORED_BYTE = 64  # gzipped JSON becomes about 40 bytes of Python objects
_MOST_BYTES = 4 << 30


def next_step(result_bytes: int = 0) -> None:
    """Restarts the child's watchdog, which ends it if one step of a parser takes seconds."""
    signal.setitimer(signal.ITIMER_PROF, _SECONDS + result_bytes / (100 * _BYTES_A_SECOND))


def bounded(parse: Callable[[], T], stored_bytes: int, result_bytes: int = 0) -> T:
    """What `parse` returns or raises. `result_bytes` is the size of an array that it will load."""
    seconds = _SECONDS + stored_bytes // _BYTES_A_SECOND
    memory = min(_BYTES + _BYTES_A_STORED_BYTE * stored_bytes, _MOST_BYTES) + 2 * result_bytes
    ours, theirs = os.pipe()
    # Python warns of a fork beside threads, whose locks the child does not use.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        os.close(ours)
        _answer(parse, theirs, seconds, memory)
    os.close(theirs)
    result: T
    try:
        with os.fdopen(ours, "rb") as pipe:
            result, error = pickle.load(pipe)  # written by our own child, not taken from the file
    except (EOFError, pickle.UnpicklingError):
        error = InputError("is damaged: its reader crashed, or was stopped for taking too long")
    finally:
        with suppress(ProcessLookupError, ChildProcessError):  # SIGCHLD may be ignored
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    if isinstance(error, MemoryError):
        raise InputError(f"is damaged, or unpacks past the limit of {memory >> 20} MiB")
    if error:
        raise error
    return result


def _answer(parse: Callable[[], object], descriptor: int, seconds: int, memory: int) -> NoReturn:
    """In the child, which must never return into its parent's program."""
    try:
        faulthandler.disable()
        signal.signal(signal.SIGPROF, signal.SIG_DFL)  # which ends the process
        _limit(resource.RLIMIT_CORE, 0)
        _limit(resource.RLIMIT_CPU, seconds)
        with suppress(FileNotFoundError):  # only Linux tells its size, and enforces this limit
            pages = int(Path("/proc/self/statm").read_text().split()[0])
            _limit(resource.RLIMIT_AS, pages * resource.getpagesize() + memory)
        answer: tuple[object, Exception | None]
        try:
            answer = parse(), None
        except Exception as error:
            answer = None, error.with_traceback(None)
        signal.setitimer(signal.ITIMER_PROF, 0)
        with os.fdopen(descriptor, "wb") as pipe:
            pickle.dump(answer, pipe, protocol=5)
    finally:
        os._exit(0)


def _limit(kind: int, most: int) -> None:
    """Lowers a resource limit. If the user has set a stricter one, that stays."""
    present = resource.getrlimit(kind)[0]
    most = int(min(most, math.inf if present == resource.RLIM_INFINITY else present))
    resource.setrlimit(kind, (most, most))
