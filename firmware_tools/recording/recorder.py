"""Writing what arrives while a take is open, and judging whether it is fit to train on."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from csi_edge.firmware_tools.links import MAX_LINKS, MIN_RATE_HZ, LinkMeter, LinkStatistics
from csi_edge.firmware_tools.packet import NOT_CSI, Packet, receiver_address
from csi_edge.firmware_tools.recording.folder import GrowingPcap, TakeFolder
from csi_edge.firmware_tools.sources.base import PacketSource, Watchdog

POLL_S = 0.02  # how closely a take follows its start and stop
STATUS_S = 1.0
MAX_RECEIVERS = 250  # strays included
UNSTORABLE = "a receiver or time that a pcap cannot hold"
_PCAP_TIME_LIMIT_NS = 2**32 * 10**9

MIN_PACKETS = 5  # fewer are strays, not a receiver
MIN_RATE_SHARE = 0.7  # of the first good take's rate
MAX_GAP_S = 0.5
MAX_GAP_INTERVALS = 10  # at low rates


@dataclass(frozen=True)
class RecordedTake:
    file: str
    label: str | None
    seconds: float
    problems: list[str]  # a take with any is set aside
    links: list[dict[str, object]]


class Inspector:
    """Holds each take to fixed limits, and to the first good take of the session."""

    def __init__(self, expected: Iterable[str] = ()) -> None:
        self._receivers = set(expected)
        self._reference: dict[str, LinkStatistics] = {}

    def notice(self, links: dict[str, LinkStatistics]) -> dict[str, LinkStatistics]:
        """Returns the links that have more than a few stray packets. Their receivers are expected
        in every later take."""
        heard = {name: link for name, link in links.items() if link.packets >= MIN_PACKETS}
        if len(self._receivers) < MAX_LINKS:
            self._receivers.update(heard)
        return heard

    def problems(self, links: dict[str, LinkStatistics], seconds: float) -> list[str]:
        if not (heard := self.notice(links)):
            return ["too few packets" if links else "no CSI"]
        found = [f"{name}: missing" for name in sorted(self._receivers - heard.keys())]
        for name, link in heard.items():
            if problem := _problem(link, self._reference.get(name, link), seconds):
                found.append(f"{name}: {problem}")
        if not found:
            self._reference = heard | self._reference
        return found


def _problem(link: LinkStatistics, reference: LinkStatistics, seconds: float) -> str | None:
    if link.transmitter != reference.transmitter:
        return f"hears {link.transmitter}, not {reference.transmitter}"
    if link.channel != reference.channel:
        return f"is on channel {link.channel}, not {reference.channel}"
    if link.rate_hz < MIN_RATE_HZ:
        return f"only {link.rate_hz:.1f} packets a second"
    gap_s = max(link.longest_gap_s, seconds - link.span_s)
    if gap_s > max(MAX_GAP_S, MAX_GAP_INTERVALS / reference.rate_hz):
        return f"no packet for {gap_s:.1f} s"
    if link.rate_hz < MIN_RATE_SHARE * reference.rate_hz:
        return f"{link.rate_hz:.0f} packets a second, down from {reference.rate_hz:.0f}"
    if link.is_weak:
        return f"a weak signal of {link.rssi_dbm:.0f} dBm"
    return None


class Recorder:
    """`on_status` gets each receiver's main link once a second."""

    def __init__(
        self,
        source: PacketSource,
        on_status: Callable[[list[LinkStatistics]], None],
        chip: str | None = None,
    ) -> None:
        self._chip = chip
        source.batch_s = POLL_S
        self.ended = False  # the source has no more
        self.file: GrowingPcap | None = None
        self._source, self._on_status = source, on_status
        self._dropped: Counter[str] = Counter()
        self._watchdog, self._inspector = Watchdog(source), Inspector(source.receivers)
        self._recent, self._meter = LinkMeter(self._chip), LinkMeter(self._chip)
        self._addresses: dict[str, str] = {}
        self._interrupted: set[str] = set()
        self._status_at = self._started_at = self._read_at = time.monotonic()

    @property
    def seconds(self) -> float:
        """The length of the open take up to the last read. Later packets still wait in the
        kernel."""
        return self._read_at - self._started_at

    @property
    def dropped(self) -> Counter[str]:
        return self._source.dropped + self._dropped

    def poll(self) -> None:
        batch = self._source.read(POLL_S)
        self.ended, self._read_at = batch is None, time.monotonic()
        self._interrupted.update(self._source.take_interrupted())
        storable = [stored for packet in batch or () if (stored := self._storable(packet))]
        packets = self._recent.add(storable)
        self._dropped[UNSTORABLE] += len(batch or ()) - len(storable)
        self._dropped[NOT_CSI] += len(storable) - len(packets)
        self._watchdog.update(bool(packets))
        if self.file:
            self.file.append(self._meter.add(packets))
        if time.monotonic() - self._status_at >= STATUS_S:
            self._on_status(list(self._inspector.notice(self._recent.busiest()).values()))
            self._recent, self._status_at = LinkMeter(self._chip), time.monotonic()

    def run_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.ended and time.monotonic() < deadline:
            self.poll()

    def start(self, file: GrowingPcap) -> None:
        self.file, self._meter, self._started_at = file, LinkMeter(self._chip), self._read_at
        self._interrupted.clear()

    def stop(self, label: str | None = None, problem: str | None = None) -> RecordedTake:
        """Close the file where it is. `problem` is a reason that the packets do not show."""
        assert self.file is not None
        seconds, links = self.seconds, self._meter.busiest()
        file, self.file = self.file, None
        file.close()
        restarts = [f"{name}: unplugged or rebooted" for name in sorted(self._interrupted)]
        problems = [problem] if problem else restarts or self._inspector.problems(links, seconds)
        summaries = [link.summary() for link in links.values()]
        return RecordedTake(str(file.path), label, round(seconds, 2), problems, summaries)

    def _storable(self, packet: Packet) -> Packet | None:
        receiver, time_ns, payload = packet
        if receiver not in self._addresses and len(self._addresses) < MAX_RECEIVERS:
            self._addresses[receiver] = receiver_address(receiver, self._addresses.values())
        if receiver in self._addresses and 0 <= time_ns < _PCAP_TIME_LIMIT_NS:
            return Packet(self._addresses[receiver], time_ns, payload)
        return None


def file_take(take: RecordedTake, folder: TakeFolder) -> RecordedTake:
    """Move a stopped take to its class or among the rejected ones, and log it."""
    if take.problems or take.label is None:
        path = folder.reject(Path(take.file), take.label)
    else:
        path = folder.keep(Path(take.file), take.label)
    folder.log(asdict(take) | {"file": str(path.relative_to(folder.path))})
    return replace(take, file=str(path))
