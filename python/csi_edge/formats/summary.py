"""A capture of any length, reduced to its counts, its packet times and a sample of its rows."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from csi_edge.formats.capture import Capture, Stream, receiver_order

MAX_STREAMS = 4096
_MAX_SAMPLE_ROWS = 2048  # of one stream
_SAMPLE_VALUES = 1 << 22  # of all streams together


@dataclass
class StreamSummary:
    sample: Stream  # every `stride`th packet, without times or RSSI
    stride: int = 1
    packets: int = 0
    suspect: int = 0
    rssi: Counter[int] = field(default_factory=Counter)  # dBm -> packets
    _times: list[NDArray[np.int64]] = field(default_factory=list)

    @property
    def time_ns(self) -> NDArray[np.int64] | None:
        if len(self._times) > 1:
            self._times = [np.concatenate(self._times)]
        return self._times[0] if self._times else None

    def extend(self, part: Stream, most_rows: int) -> None:
        rows = self.sample.csi
        while self.packets + len(part) > most_rows * self.stride:
            rows, self.stride = rows[::2], 2 * self.stride
        new_rows = part.csi[-self.packets % self.stride :: self.stride]
        self.sample = replace(self.sample, csi=np.concatenate([rows, new_rows]))
        self.packets += len(part)
        self.suspect += part.suspect
        if part.time_ns is not None:
            self._times.append(part.time_ns)
        if part.rssi is not None:
            dbm, counts = np.unique(np.rint(part.rssi[np.isfinite(part.rssi)]), return_counts=True)
            self.rssi.update(dict(zip(map(int, dbm), map(int, counts), strict=True)))


@dataclass
class CaptureSummary:
    source: str = ""
    format: str = ""
    unlisted_packets: int = 0  # of the streams past MAX_STREAMS
    skipped: Counter[str] = field(default_factory=Counter)
    repaired: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    why: dict[str, str] = field(default_factory=dict)
    _streams: dict[Hashable, StreamSummary] = field(default_factory=dict)

    @property
    def streams(self) -> list[StreamSummary]:
        found = self._streams.values()
        return sorted(found, key=lambda s: (receiver_order(s.sample.receiver), -s.packets))

    def add(self, chunk: Capture) -> Capture:
        """Returns the chunk, for whoever reads it next."""
        self.source, self.format = chunk.source, chunk.format
        self.skipped.update(chunk.skipped)
        self.repaired.update(chunk.repaired)
        self.problems += chunk.problems
        self.why |= chunk.why
        streams = self._streams
        for part in chunk.streams:
            if part.key not in streams and len(streams) < MAX_STREAMS:
                empty = replace(part, csi=part.csi[:0], time_ns=None, rssi=None, sequence=None)
                streams[part.key] = StreamSummary(empty)
            if stream := streams.get(part.key):
                share = _SAMPLE_VALUES // len(part.tones) // max(len(streams), len(chunk.streams))
                stream.extend(part, min(max(share, 1), _MAX_SAMPLE_ROWS))
            else:
                self.unlisted_packets += len(part)
        return chunk
