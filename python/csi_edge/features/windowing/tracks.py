"""A track is one stream of a whole file, gathered from a reader's chunks in bounded memory."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import CsiWarning
from csi_edge.features.spec import Source
from csi_edge.features.windowing.store import Block, Store, compact, of_one_type
from csi_edge.features.windowing.timing import SECOND, Clock, Rows, Times, middle, packet_rate
from csi_edge.formats.capture import Capture, Stream

_BLOCK_ROWS = 4096
_STRETCHES, _STRETCH = 8, 8
_SEQUENCE_PACKETS = 2048
_MIN_SHARE_OF_DISTINCT_TIMES = 0.25


@dataclass(frozen=True, eq=False)
class Track:
    file: str
    receiver: str  # see `receiver_name`
    stream: Stream  # what the reader said of it, with only its first packet
    blocks: tuple[Block, ...]
    time_ns: Times  # never decreasing; row numbers where the track is not `timed`
    timed: bool
    rssi_dbm: float | None
    sequence: NDArray[np.uint16]  # of the first packets; empty where the format has none

    def __len__(self) -> int:
        return len(self.time_ns)

    @property
    def source(self) -> Source:
        return Source(self.stream.transmitter, self.stream.frame_type)

    @property
    def subcarriers(self) -> int:
        return len(self.stream.tones)

    @property
    def span_ns(self) -> int:
        return int(self.time_ns[-1] - self.time_ns[0])

    @cached_property
    def rate_hz(self) -> float | None:
        return packet_rate(self.time_ns) if self.timed else None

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
        """Some short stretches of packets, from all over the track."""
        firsts = np.linspace(0, max(0, len(self) - _STRETCH), _STRETCHES).astype(np.intp)
        packets = np.unique(firsts[:, None] + np.arange(_STRETCH))
        return self.take(packets[packets < len(self)])


def receiver_name(stream: Stream, given: str | None = None) -> str:
    """Each core and spatial stream is an input channel, and so counts as a receiver of its own."""
    name = given or stream.receiver or "0"
    if stream.core or stream.spatial_stream:
        return f"{name}/{stream.core}.{stream.spatial_stream}"
    return name


def gather_tracks(chunks: Iterable[Capture], store: Store) -> list[Track]:
    growing: dict[object, _GrowingTrack] = {}
    for chunk in chunks:
        for stream in chunk.streams:
            if stream.key not in growing:
                growing[stream.key] = _GrowingTrack(chunk.source, stream)
            growing[stream.key].extend(stream, store)
    return [track.finish() for track in growing.values()]


class _GrowingTrack:
    def __init__(self, file: str, stream: Stream) -> None:
        self.file = file
        first_packet = stream.csi[:1].copy()
        self.stream = replace(stream, csi=first_packet, time_ns=None, rssi=None, sequence=None)
        self.blocks: list[Block] = []
        self.times: list[Times] = []
        self.rssi: list[NDArray[np.float32]] = []
        self.sequence: NDArray[np.uint16] = np.empty(0, np.uint16)

    def extend(self, stream: Stream, store: Store) -> None:
        for first in range(0, len(stream.csi), _BLOCK_ROWS):
            part = replace(stream, csi=stream.csi[first : first + _BLOCK_ROWS])
            self.blocks.append(store.put(compact(part)))
        if stream.time_ns is not None:
            self.times.append(stream.time_ns)
        if stream.rssi is not None:
            self.rssi.append(stream.rssi[np.isfinite(stream.rssi)])
        if stream.sequence is not None and (room := _SEQUENCE_PACKETS - len(self.sequence)):
            self.sequence = np.concatenate([self.sequence, stream.sequence[:room]])

    def finish(self) -> Track:
        time_ns = self._steady_times()
        rssi = np.concatenate([np.empty(0, np.float32), *self.rssi])
        return Track(
            self.file,
            receiver_name(self.stream),
            self.stream,
            tuple(self.blocks),
            np.arange(sum(map(len, self.blocks)), dtype=np.int64) if time_ns is None else time_ns,
            timed=time_ns is not None,
            rssi_dbm=middle(rssi) if len(rssi) else None,
            sequence=self.sequence,
        )

    def _steady_times(self) -> Times | None:
        if not self.times:
            return None
        time_ns = np.concatenate(self.times)
        # One damaged time in the future would make all later packets late.
        rise = np.diff(time_ns)
        spikes = np.flatnonzero((rise[:-1] > SECOND) & (rise[1:] < -SECOND))
        time_ns[spikes + 1] = time_ns[spikes]
        clock = Clock()
        time_ns = clock.push(time_ns)
        if 1 + np.count_nonzero(np.diff(time_ns)) < _MIN_SHARE_OF_DISTINCT_TIMES * len(time_ns):
            self._warn("most packets' times do not advance, so the times are not used")
            return None
        if clock.steps:
            self._warn("the clock was set back during the recording; time is counted on")
        return time_ns

    def _warn(self, cause: str) -> None:
        warnings.warn(f"{self.file}: {cause}", CsiWarning, stacklevel=2)
