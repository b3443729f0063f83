"""A file's streams, kept to be cut into windows: compact, and on disk when they are long."""

import math
import os
import threading
import warnings
import weakref
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge._streams import as_int16, repeated_packets, steady_times
from csi_edge.errors import CsiWarning
from csi_edge.features.samples import as_complex
from csi_edge.features.spec import FrameSource
from csi_edge.formats.capture import Capture, Stream, StreamInfo
from csi_edge.streams.checks import channels_in_use
from csi_edge.streams.selection import frame_source, receiver_name, stream_key
from csi_edge.streams.timing import (
    MIN_SHARE_OF_NEW_TIMES,
    Arrivals,
    Rows,
    Times,
    middle,
    packet_rate,
)

_LARGE_TEMPORARY_FILES = "/var/tmp"  # /tmp is often held in memory
_BLOCK_ROWS = 4096
_STRETCHES, _STRETCH = 8, 8


def compact(csi: NDArray[np.complex64], has_phase: bool = True) -> Rows:
    """The smallest exact form of the samples: int16 pairs, float32 amplitudes or complex64."""
    if not has_phase:
        return np.ascontiguousarray(csi.real)
    csi = np.ascontiguousarray(csi)
    pairs = as_int16(csi.view(np.float32).reshape(*csi.shape, 2))
    return csi if pairs is None else pairs


def of_one_type(arrays: list[Rows]) -> list[Rows]:
    same = len({array.dtype for array in arrays}) == 1
    return arrays if same else [as_complex(array) for array in arrays]


class SpillFile:
    """A temporary file without a name, so that not even a kill leaves it behind."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor, self._size = descriptor, 0  # only a new file is appended to
        self._lock = threading.Lock()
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
        rest = memoryview(content).cast("B")
        with self._lock:
            offset = at = self._size
            self._size += len(rest)
        try:
            while rest:
                written = os.pwrite(self.descriptor, rest, at)
                at, rest = at + written, rest[written:]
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


@dataclass(slots=True, eq=False)
class SpilledRows:
    """Rows in a SpillFile. They are read, not mapped, so that they never count as our memory."""

    file: SpillFile
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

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

    @cached_property
    def file(self) -> SpillFile:
        return SpillFile.create()

    def put(self, rows: Rows) -> Block:
        if rows.nbytes <= self._room:
            self._room -= rows.nbytes
            return rows
        return SpilledRows(self.file, self.file.append(rows.data), rows.shape, rows.dtype)


@dataclass(eq=False)  # not frozen, which would triple the time that making one takes
class StoredStream:
    file: str
    receiver: str  # see `receiver_name`
    info: StreamInfo
    blocks: tuple[Block, ...]
    time_ns: Times  # never decreasing; row numbers where the stream is not `timed`
    timed: bool
    rssi: NDArray[np.float32]  # NaN where a packet has none; empty where the format has none
    sequence: NDArray[np.uint16]  # empty where the format has none
    channels: tuple[str, ...]  # without those of a few stray packets
    chanspecs: NDArray[np.int32] | None = None  # of each packet (or -1), with several channels
    given_ns: Times | None = None  # the packets' own times, if its clock was set back
    # For how long each packet's samples have stayed the same. None if no packet repeats the last.
    frozen_ns: Times | None = None
    is_asked_for: bool = False

    def __len__(self) -> int:
        return len(self.time_ns)

    @property
    def source(self) -> FrameSource:
        return frame_source(self.info)

    @property
    def subcarriers(self) -> int:
        return len(self.info.tones)

    @property
    def span_ns(self) -> int:
        return int(self.time_ns[-1] - self.time_ns[0])

    @property
    def arrivals(self) -> Arrivals:
        return Arrivals(self.time_ns, self.sequence)

    @cached_property
    def changes_ns(self) -> Times:
        """The times of the packets that do not repeat the one before."""
        return self.time_ns if self.frozen_ns is None else self.time_ns[self.frozen_ns == 0]

    @property
    def is_frozen(self) -> bool:
        return self.frozen_ns is not None and self.frozen_ns[-1] == self.span_ns

    @cached_property
    def rate_hz(self) -> float | None:
        return packet_rate(self.time_ns) if self.timed else None

    @cached_property
    def rssi_dbm(self) -> float | None:
        known = self.rssi[np.isfinite(self.rssi)]
        return middle(known) if len(known) else None

    @cached_property
    def _block_starts(self) -> NDArray[np.intp]:
        return np.cumsum([0, *map(len, self.blocks)])

    def take(self, packets: NDArray[np.intp]) -> Rows:
        """The rows of these packets, whose numbers never decrease."""
        bounds = np.searchsorted(packets, self._block_starts)
        parts = []
        for number in np.flatnonzero(np.diff(bounds)):
            wanted = packets[bounds[number] : bounds[number + 1]] - self._block_starts[number]
            parts.append(self.blocks[number][wanted[0] : wanted[-1] + 1][wanted - wanted[0]])
        return parts[0] if len(parts) == 1 else np.concatenate(of_one_type(parts))

    def sample(self) -> Rows:
        """Some short stretches of packets, from all over the stream."""
        firsts = np.linspace(0, max(0, len(self) - _STRETCH), _STRETCHES).astype(np.intp)
        packets = np.unique(firsts[:, None] + np.arange(_STRETCH))
        return self.take(packets[packets < len(self)])


def store_streams(chunks: Iterable[Capture], store: Store) -> list[StoredStream]:
    growing: dict[object, _GrowingStream] = {}
    for chunk in chunks:
        parts: dict[object, list[Stream]] = {}
        for stream in chunk.streams:
            parts.setdefault(stream_key(stream), []).append(stream)
        for key, found in parts.items():
            if key not in growing:
                growing[key] = _GrowingStream(chunk.source, found[0].info)
            growing[key].extend(found, store)
    return [each.finish() for each in growing.values()]


def _interleaved(parts: list[Stream]) -> tuple[Stream, NDArray[np.int32]]:
    """Merges a stream's parts on different channels by time, with each packet's chanspec."""
    own = [-1 if part.chanspec is None else part.chanspec for part in parts]
    if len(parts) == 1:
        return parts[0], np.full(len(parts[0].csi), own[0], np.int32)
    chanspecs = np.array(own, np.int32).repeat([len(part) for part in parts])
    columns = {
        name: np.concatenate(found) if all(each is not None for each in found) else None
        for name in ("csi", "time_ns", "rssi", "sequence")
        for found in [[getattr(part, name) for part in parts]]
    }
    if columns["time_ns"] is not None:
        # Each part keeps its own order, so that a late packet stays late.
        arrival = [steady_times(each)[0] for part in parts if (each := part.time_ns) is not None]
        order = np.argsort(np.concatenate(arrival), kind="stable")
        columns = {name: None if each is None else each[order] for name, each in columns.items()}
        chanspecs = chanspecs[order]
    return replace(parts[0], **columns), chanspecs  # type: ignore[arg-type]


def _joined(parts: list[NDArray[Any]], kind: type[np.generic]) -> NDArray[Any]:
    """Concatenates, without a copy for the single part that most files have."""
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, kind), *parts])


class _GrowingStream:
    def __init__(self, file: str, info: StreamInfo) -> None:
        self.file, self.info = file, info
        self.blocks: list[Block] = []
        self.times: list[Times] = []
        self.rssi: list[NDArray[np.float32]] = []
        self.sequence: list[NDArray[np.uint16]] = []
        self.channels: dict[str, int] = defaultdict(int)
        self.chanspecs: list[NDArray[np.int32]] = []
        self.repeats: list[NDArray[np.bool_]] = []
        self.last_row: Rows | None = None

    def extend(self, parts: list[Stream], store: Store) -> None:
        for each in parts:
            self.channels[each.channel or ""] += len(each)
        stream, chanspecs = _interleaved(parts)
        self.chanspecs.append(chanspecs)
        for first in range(0, len(stream.csi), _BLOCK_ROWS):
            part = stream.csi[first : first + _BLOCK_ROWS]
            self.blocks.append(store.put(rows := compact(part, stream.has_phase)))
            self.repeats.append(repeated_packets(rows))
            if self.last_row is not None:
                self.repeats[-1][0] = np.array_equal(rows[0], self.last_row)
            self.last_row = rows[-1].copy()
        if stream.time_ns is not None:
            self.times.append(stream.time_ns)
        if stream.rssi is not None:
            self.rssi.append(stream.rssi)
        if stream.sequence is not None:
            self.sequence.append(stream.sequence)

    def finish(self) -> StoredStream:
        packets, (time_ns, given_ns) = sum(map(len, self.blocks)), self._steady_times()
        rssi, sequence = _joined(self.rssi, np.float32), _joined(self.sequence, np.uint16)
        counted_ns = np.arange(packets, dtype=np.int64) if time_ns is None else time_ns
        return StoredStream(
            self.file,
            receiver_name(self.info),
            self.info,
            tuple(self.blocks),
            counted_ns,
            timed=time_ns is not None,
            rssi=rssi,
            sequence=sequence if len(sequence) == packets else sequence[:0],
            channels=tuple(filter(None, channels_in_use(self.channels))),
            chanspecs=np.concatenate(self.chanspecs) if len(self.channels) > 1 else None,
            given_ns=given_ns,
            frozen_ns=self._frozen_for(counted_ns),
        )

    def _frozen_for(self, time_ns: Times) -> Times | None:
        if not np.count_nonzero(repeats := _joined(self.repeats, np.bool_)):
            return None
        return time_ns - np.maximum.accumulate(np.where(repeats, time_ns[0], time_ns))

    def _steady_times(self) -> tuple[Times | None, Times | None]:
        if not self.times:
            return None, None
        time_ns, was_set_back = steady_times(given_ns := _joined(self.times, np.int64))
        if 1 + np.count_nonzero(time_ns[1:] - time_ns[:-1]) < MIN_SHARE_OF_NEW_TIMES * len(time_ns):
            self._warn("most packets' times do not advance, so the times are not used")
            return None, None
        if was_set_back:
            self._warn("the clock was set back during the recording; time is counted on")
        return time_ns, given_ns if was_set_back else None

    def _warn(self, cause: str) -> None:
        warnings.warn(f"{self.file}: {cause}", CsiWarning, stacklevel=2)
