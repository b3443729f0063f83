"""Sources that read captures. Their packets keep the recorded times."""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from csi_edge._streams import steady_times
from csi_edge.errors import InputError, blaming
from csi_edge.firmware_tools.packet import NOT_CSI, SECOND, Packet
from csi_edge.firmware_tools.sources.base import MAX_BATCH, PacketSource
from csi_edge.formats import ReadOptions, Stream, read, read_chunks, sniff
from csi_edge.formats.container import Record, records
from csi_edge.formats.nexmon import udp_payload
from csi_edge.streams.timing import Times

_ENCODED_AT_ONCE = 256  # packets
MAX_PAUSE_NS = 10 * SECOND  # a longer gap between two packets is taken for a clock that was set


def csi_packets(found: Iterable[Record], dropped: Counter[str]) -> Iterator[Packet]:
    for time_ns, link_type, frame in found:
        if datagram := udp_payload(frame, link_type):
            yield Packet(datagram[0], time_ns, datagram[1])
        else:
            dropped[NOT_CSI] += 1


class FileSource(PacketSource):
    """Captures back to back, at `speed` times their recorded pace or, by default, unpaced.

    The times of each later file are shifted so that it follows the one before without a gap.
    A pcap's datagrams come as they are, and other formats' packets as `formats.decoded` has them.
    `untimed_rate` is asked for the pace of a file without times.
    """

    is_live = False

    def __init__(
        self,
        paths: Sequence[str | Path],
        speed: float | None = None,
        reading: ReadOptions | None = None,
        untimed_rate: Callable[[], float] | None = None,
    ) -> None:
        super().__init__(", ".join(map(str, paths[:2])) + ", ..." * (len(paths) > 2))
        if speed is not None and not speed >= 0.01:
            raise InputError(f"the speed must be at least 0.01, not {speed}")
        for path in paths:
            Path(path).open("rb").close()  # a mistyped name should not wait for its turn
        self._reading, self._untimed_rate = reading or ReadOptions(), untimed_rate
        self._packets = self._joined(paths)
        self._next = next(self._packets, None)
        self._speed = speed
        self._started: float | None = None
        self._latest_ns = self._next.time_ns if self._next else 0
        self._played_ns = 0
        self._behind_ns: Counter[str] = Counter()  # each receiver's clock, after the latest one

    def _read(self, timeout_s: float) -> list[Packet] | None:
        if self._next is None:
            return None
        if self._speed is None:
            unpaced = [self._next, *islice(self._packets, MAX_BATCH - 1)]
            self._next = next(self._packets, None)
            return unpaced
        if (wait := self._seconds_until(self._next, self._speed)) > 0:
            time.sleep(min(max(wait, self.batch_s), timeout_s))
        batch: list[Packet] = []
        while self._next and len(batch) < MAX_BATCH:
            if self._seconds_until(self._next, self._speed) > 0:
                break
            batch.append(self._next)
            self._next = next(self._packets, None)
        return batch

    def _seconds_until(self, packet: Packet, speed: float) -> float:
        step = packet.time_ns + self._behind_ns[packet.receiver] - self._latest_ns
        if step > 0:
            self._played_ns += min(step, MAX_PAUSE_NS)
            self._latest_ns += step
        elif step < -SECOND:
            self._behind_ns[packet.receiver] -= step
        now = time.monotonic()
        if self._started is None:
            self._started = now
        return self._started + self._played_ns / SECOND / speed - now

    def _joined(self, paths: Sequence[str | Path]) -> Generator[Packet, None, None]:
        resume_ns = None
        for path in paths:
            packets = self._packets_of(Path(path))
            if (first := next(packets, None)) is None:
                read(path, self._reading)  # raises, and says what the file holds instead
                raise InputError(f"{path}: holds no packets")
            shift = 0 if resume_ns is None else resume_ns - first.time_ns
            yield first._replace(time_ns=first.time_ns + shift)
            if len(paths) == 1:  # nothing is shifted, which halves the work for each packet
                yield from packets
                return
            intervals, last_ns = 0, first.time_ns
            for receiver, time_ns, payload in packets:
                yield Packet(receiver, time_ns + shift, payload)
                if receiver == first.receiver:
                    intervals, last_ns = intervals + 1, time_ns
            interval_ns = (last_ns - first.time_ns) // max(intervals, 1)
            resume_ns = last_ns + shift + max(interval_ns, 0)

    def close(self) -> None:
        self._packets.close()

    def _packets_of(self, path: Path) -> Iterator[Packet]:
        if sniff(path) in ("pcap", "pcapng"):
            yield from csi_packets(records(path), self.dropped)
            return
        counts: Counter[object] = Counter()
        for chunk in read_chunks(path, self._reading):
            with blaming(path):
                streams = [_in_turn(each, self._times(each, counts)) for each in chunk.streams]
            yield from (packet for _, packet in heapq.merge(*streams, key=lambda pair: pair[0]))

    def _times(self, stream: Stream, counts: Counter[object]) -> Times:
        if stream.example is not None:
            raise InputError("is a stack of separate examples, which cannot be played as one")
        if stream.time_ns is not None:
            return stream.time_ns
        if self._untimed_rate is None:
            raise InputError("has no packet times, so it cannot be played; give --packet-rate HZ")
        numbers = counts[stream.key] + np.arange(len(stream))
        counts[stream.key] += len(stream)
        return np.asarray(np.rint(numbers * (SECOND / self._untimed_rate())), np.int64)


def _in_turn(stream: Stream, time_ns: Times) -> Iterator[tuple[int, Packet]]:
    """Yields (time, packet). The time never runs backwards, and orders the packets of several
    streams."""
    from csi_edge.formats.decoded import payloads

    turns = steady_times(time_ns)[0]
    for first in range(0, len(stream), _ENCODED_AT_ONCE):
        part = slice(first, first + _ENCODED_AT_ONCE)
        rssi = None if stream.rssi is None else stream.rssi[part]
        sequence = None if stream.sequence is None else stream.sequence[part]
        encoded = payloads(replace(stream, csi=stream.csi[part], rssi=rssi, sequence=sequence))
        for turn, sent_ns, payload in zip(
            turns[part].tolist(), time_ns[part].tolist(), encoded, strict=True
        ):
            yield turn, Packet(stream.receiver, sent_ns, payload)
