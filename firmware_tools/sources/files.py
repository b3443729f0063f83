"""Sources that read captures. Their packets keep the recorded times."""

import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from csi_edge.errors import InputError, blaming
from csi_edge.firmware_tools.clock import SECOND
from csi_edge.firmware_tools.packet import NOT_CSI, Packet
from csi_edge.firmware_tools.sources.base import MAX_BATCH, PacketSource
from csi_edge.formats import read, sniff
from csi_edge.formats.capture import Stream
from csi_edge.formats.container import Record, records
from csi_edge.formats.nexmon import udp_payload
from csi_edge.formats.writer import encode_payloads

MAX_PAUSE_NS = 10 * SECOND  # a longer gap between two packets is taken for a clock that was set


def _csi_packets(found: Iterable[Record], dropped: Counter[str]) -> Iterator[Packet]:
    for time_ns, link_type, frame in found:
        if datagram := udp_payload(frame, link_type):
            yield Packet(datagram[0], time_ns, datagram[1])
        else:
            dropped[NOT_CSI] += 1


class FileSource(PacketSource):
    """Captures back to back, at `speed` times their recorded pace or, by default, unpaced.

    The times of each later file are shifted so that it follows the one before without a gap.
    """

    is_live = False

    def __init__(self, paths: Sequence[str | Path], speed: float | None = None) -> None:
        super().__init__(", ".join(map(str, paths[:2])) + ", ..." * (len(paths) > 2))
        if speed is not None and not speed >= 0.01:
            raise InputError(f"the speed must be at least 0.01, not {speed}")
        for path in paths:
            Path(path).open("rb").close()  # a mistyped name should not wait for its turn
        self._packets = self._joined(paths)
        self._next = next(self._packets, None)
        self._speed = speed
        self._started: float | None = None
        self._latest_ns = self._next.time_ns if self._next else 0
        self._played_ns = 0

    def _read(self, timeout_s: float) -> list[Packet] | None:
        if self._next is None:
            return None
        if (wait := self._seconds_until(self._next)) > 0:
            time.sleep(min(max(wait, self.batch_s), timeout_s))
        batch: list[Packet] = []
        while self._next and len(batch) < MAX_BATCH and self._seconds_until(self._next) <= 0:
            batch.append(self._next)
            self._next = next(self._packets, None)
        return batch

    def _seconds_until(self, packet: Packet) -> float:
        if self._speed is None:
            return 0.0
        step = packet.time_ns - self._latest_ns
        if step > 0 or step < -SECOND:
            self._played_ns += max(0, min(step, MAX_PAUSE_NS))
            self._latest_ns = packet.time_ns
        now = time.monotonic()
        if self._started is None:
            self._started = now
        return self._started + self._played_ns / SECOND / self._speed - now

    def _joined(self, paths: Sequence[str | Path]) -> Generator[Packet, None, None]:
        resume_ns = None
        for path in paths:
            packets = _file_packets(Path(path), self.dropped)
            if (first := next(packets, None)) is None:
                read(path)  # raises, and says what the file holds instead
                raise InputError(f"{path}: holds no Nexmon packets")
            shift = 0 if resume_ns is None else resume_ns - first.time_ns
            yield first._replace(time_ns=first.time_ns + shift)
            intervals, last_ns = 0, first.time_ns
            for receiver, time_ns, payload in packets:
                yield Packet(receiver, time_ns + shift, payload)
                if receiver == first.receiver:
                    intervals, last_ns = intervals + 1, time_ns
            interval_ns = (last_ns - first.time_ns) // max(intervals, 1)
            resume_ns = last_ns + shift + max(interval_ns, 0)

    def close(self) -> None:
        self._packets.close()


def _file_packets(path: Path, dropped: Counter[str]) -> Iterator[Packet]:
    if sniff(path) in ("pcap", "pcapng"):
        return _csi_packets(records(path), dropped)
    with blaming(path):
        packets = [packet for stream in read(path).streams for packet in _encoded(stream)]
    return iter(sorted(packets, key=lambda packet: packet.time_ns))


def _encoded(stream: Stream) -> Iterator[Packet]:
    """The robot-arm data sets keep a Pi's samples, but not all of them keep its datagrams."""
    if stream.chip != "43455c0" or stream.time_ns is None:
        raise InputError("only Nexmon captures with times can be played")
    rssi = np.zeros(len(stream.csi)) if stream.rssi is None else np.nan_to_num(stream.rssi)
    known = {"transmitter": stream.transmitter, "frame_type": stream.frame_type}
    payloads = encode_payloads(
        np.stack([stream.csi.real, stream.csi.imag], axis=-1).astype(np.int16),
        rssi=rssi.astype(np.int8),
        sequence=stream.sequence,
        chanspec=stream.chanspec,
        **{name: value for name, value in known.items() if value is not None},  # type: ignore[arg-type]
    )
    for time_ns, payload in zip(stream.time_ns.tolist(), payloads, strict=True):
        yield Packet(stream.receiver, time_ns, payload.tobytes())
