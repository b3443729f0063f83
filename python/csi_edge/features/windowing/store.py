"""Where decoded packets wait to be cut into windows: compact, and on disk when there are many."""

import math
import os
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from csi_edge.features.samples import as_complex
from csi_edge.features.windowing.timing import Rows
from csi_edge.formats.capture import Stream

_LARGE_TEMPORARY_FILES = "/var/tmp"  # /tmp is often held in memory


def compact(stream: Stream) -> Rows:
    """The smallest exact form of the samples: int16 pairs, float32 amplitudes or complex64."""
    if not stream.has_phase:
        return np.ascontiguousarray(stream.csi.real)
    csi = np.ascontiguousarray(stream.csi)
    parts = csi.view(np.float32).reshape(*csi.shape, 2)
    with np.errstate(invalid="ignore"):
        pairs = parts.astype(np.int16)
    return pairs if np.array_equal(pairs, parts) else csi


def of_one_type(arrays: list[Rows]) -> list[Rows]:
    same = len({array.dtype for array in arrays}) == 1
    return arrays if same else [as_complex(array) for array in arrays]


class SpillFile:
    """A temporary file without a name, so that not even a kill leaves it behind."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)

    @classmethod
    def create(cls, content: bytes = b"") -> "SpillFile":
        import tempfile

        usable = "TMPDIR" not in os.environ and os.access(_LARGE_TEMPORARY_FILES, os.W_OK)
        with tempfile.TemporaryFile(dir=_LARGE_TEMPORARY_FILES if usable else None) as file:
            spill = cls(os.dup(file.fileno()))
        spill.append(content)
        return spill

    @classmethod
    def reopen(cls, path: Path, inode: int) -> "SpillFile":
        spill = cls(os.open(path, os.O_RDONLY))
        if os.fstat(spill.descriptor).st_ino != inode:
            raise FileNotFoundError("the decoded packets are gone; pickle `dataset.in_memory()`")
        return spill

    def append(self, content: bytes | memoryview) -> int:
        """Returns the offset of the content."""
        with open(self.descriptor, "ab", closefd=False) as file:
            offset = file.tell()
            try:
                file.write(content)
            except OSError as error:
                error.filename = "the temporary file of decoded packets (TMPDIR moves it)"
                raise
        return offset

    def __reduce__(self) -> tuple[Any, ...]:
        """Worker processes open the same file where the system lets them, and else get a copy."""
        shared = Path(f"/proc/{os.getpid()}/fd/{self.descriptor}")
        if shared.exists():
            return SpillFile.reopen, (shared, os.fstat(self.descriptor).st_ino)
        with open(self.descriptor, "rb", closefd=False) as file:
            file.seek(0)
            return SpillFile.create, (file.read(),)


class SpilledRows:
    """Rows in a SpillFile. They are read, not mapped, so that they never count as our memory."""

    def __init__(self, file: SpillFile, rows: Rows) -> None:
        self.file, self.shape, self.dtype = file, rows.shape, rows.dtype
        self.offset = file.append(rows.data)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: slice) -> Rows:
        first, stop, _ = rows.indices(len(self))
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        size, offset = (stop - first) * row_bytes, self.offset + first * row_bytes
        content = os.pread(self.file.descriptor, size, offset)
        return np.frombuffer(content, self.dtype).reshape(-1, *self.shape[1:])


Block = Rows | SpilledRows


class Store:
    """Holds the first `memory_bytes` of rows in memory, and spills the others."""

    def __init__(self, memory_bytes: int = 32 << 20) -> None:
        self._room = memory_bytes
        self._file: SpillFile | None = None

    def put(self, rows: Rows) -> Block:
        if rows.nbytes <= self._room:
            self._room -= rows.nbytes
            return rows
        self._file = self._file or SpillFile.create()
        return SpilledRows(self._file, rows)
