"""Keeps reading a source, and writes what arrives while a take is open."""

import ipaddress
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

from csi_edge.firmware_tools.links import Link, LinkMeter
from csi_edge.firmware_tools.packet import NOT_CSI, Packet
from csi_edge.firmware_tools.recording.folder import GrowingPcap, TakeFolder
from csi_edge.firmware_tools.recording.quality import Inspector
from csi_edge.firmware_tools.sources import PacketSource
from csi_edge.firmware_tools.watchdog import Watchdog

POLL_S = 0.02  # how closely a take follows its start and stop
STATUS_S = 1.0
UNSTORABLE = "a receiver or time that a pcap cannot hold"
_PCAP_TIME_LIMIT_NS = 2**32 * 10**9


@dataclass(frozen=True)
class Take:
    file: str
    label: str | None
    seconds: float
    problems: list[str]  # a take with any is set aside
    links: list[dict[str, object]]


class Recorder:
    """`on_status` gets each receiver's main link once a second."""

    def __init__(self, source: PacketSource, on_status: Callable[[list[Link]], None]) -> None:
        source.batch_s = POLL_S
        self.ended = False  # the source has no more
        self.file: GrowingPcap | None = None
        self._source, self._on_status = source, on_status
        self._dropped: Counter[str] = Counter()
        self._watchdog, self._inspector = Watchdog(source.name), Inspector()
        self._recent, self._meter = LinkMeter(), LinkMeter()
        self._status_at = self._started_at = self._read_at = time.monotonic()

    @property
    def seconds(self) -> float:
        """That the open take covers; what came after the last read is still in the kernel."""
        return self._read_at - self._started_at

    @property
    def dropped(self) -> Counter[str]:
        return self._source.dropped + self._dropped

    def poll(self) -> None:
        batch = self._source.read(POLL_S)
        self.ended, self._read_at = batch is None, time.monotonic()
        storable = [packet for packet in batch or () if _is_storable(packet)]
        packets = self._recent.add(storable)
        self._dropped[UNSTORABLE] += len(batch or ()) - len(storable)
        self._dropped[NOT_CSI] += len(storable) - len(packets)
        self._watchdog.update(bool(packets))
        if self.file:
            self.file.append(self._meter.add(packets))
        if time.monotonic() - self._status_at >= STATUS_S:
            self._on_status(list(self._inspector.notice(self._recent.busiest()).values()))
            self._recent, self._status_at = LinkMeter(), time.monotonic()

    def run_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.ended and time.monotonic() < deadline:
            self.poll()

    def start(self, file: GrowingPcap) -> None:
        self.file, self._meter, self._started_at = file, LinkMeter(), self._read_at

    def stop(self, label: str | None = None, problem: str | None = None) -> Take:
        """Close the file where it is. `problem` is a reason that the packets do not show."""
        assert self.file is not None
        seconds, links = self.seconds, self._meter.busiest()
        file, self.file = self.file, None
        file.close()
        problems = [problem] if problem else self._inspector.problems(links, seconds)
        summaries = [link.summary() for link in links.values()]
        return Take(str(file.path), label, round(seconds, 2), problems, summaries)


def file_take(take: Take, folder: TakeFolder) -> Take:
    """Move a stopped take to its class or among the rejected ones, and log it."""
    if take.problems or take.label is None:
        path = folder.reject(Path(take.file), take.label)
    else:
        path = folder.keep(Path(take.file), take.label)
    folder.log(asdict(take) | {"file": str(path.relative_to(folder.path))})
    return Take(str(path), take.label, take.seconds, take.problems, take.links)


def _is_storable(packet: Packet) -> bool:
    return 0 <= packet.time_ns < _PCAP_TIME_LIMIT_NS and _is_ipv4(packet.receiver)


@lru_cache(maxsize=256)
def _is_ipv4(text: str) -> bool:
    try:
        ipaddress.IPv4Address(text)
    except ValueError:
        return False
    return True
