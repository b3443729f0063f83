"""How well each transmitter is heard: rate, jitter, gaps and signal strength."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from csi_edge.firmware_tools.packet import Packet
from csi_edge.formats.capture import Stream
from csi_edge.formats.nexmon import PacketDecoder

MAX_LINKS = 128
# Packets are summed up in batches of this many, since the cost is mostly for each call.
MAX_WAITING = 512
MIN_RATE_HZ = 5.0
WEAK_DBM = -80.0


@dataclass
class LinkStatistics:
    """Running sums over one stream's packets, in constant memory."""

    receiver: str
    transmitter: str | None
    frame_type: int | None
    channel: str | None
    packets: int = 0
    span_s: float = 0.0
    longest_gap_s: float = 0.0
    _latest_ns: int | None = None
    _squared_gaps: float = 0.0
    _rssi_sum: float = 0.0
    _rssi_count: int = 0

    def add(self, stream: Stream) -> None:
        assert stream.time_ns is not None
        before = stream.time_ns[:0] if self._latest_ns is None else [self._latest_ns]
        times = np.maximum.accumulate(np.concatenate([before, np.sort(stream.time_ns)]))
        gaps = np.diff(times) / 1e9
        self._latest_ns = int(times[-1])
        self.packets += len(stream.time_ns)
        self.span_s += float(gaps.sum())
        self.longest_gap_s = float(gaps.max(initial=self.longest_gap_s))
        self._squared_gaps += float(gaps @ gaps)
        if stream.rssi is not None:
            self._rssi_sum += float(np.nansum(stream.rssi))
            self._rssi_count += int(np.isfinite(stream.rssi).sum())

    @property
    def rate_hz(self) -> float:
        return (self.packets - 1) / self.span_s if self.span_s else 0.0

    @property
    def jitter_s(self) -> float:
        """The standard deviation of the intervals."""
        count = max(self.packets - 1, 1)
        return float(max(self._squared_gaps / count - (self.span_s / count) ** 2, 0) ** 0.5)

    @property
    def rssi_dbm(self) -> float | None:
        return self._rssi_sum / self._rssi_count if self._rssi_count else None

    @property
    def is_weak(self) -> bool:
        return self.rssi_dbm is not None and self.rssi_dbm < WEAK_DBM

    def __str__(self) -> str:
        signal = "" if self.rssi_dbm is None else f" {self.rssi_dbm:.0f} dBm"
        return f"{self.receiver} {self.rate_hz:.0f} Hz{signal}"

    def summary(self) -> dict[str, object]:
        return {
            "receiver": self.receiver,
            "transmitter": self.transmitter,
            "frame_type": self.frame_type,
            "channel": self.channel,
            "packets": self.packets,
            "rate_hz": round(self.rate_hz, 1),
            "jitter_ms": round(self.jitter_s * 1e3, 1),
            "longest_gap_ms": round(self.longest_gap_s * 1e3),
            "rssi_dbm": None if self.rssi_dbm is None else round(self.rssi_dbm),
        }


class LinkMeter:
    def __init__(self, chip: str | None = None) -> None:
        self.not_csi = 0
        self._waiting = 0
        self._decoder = PacketDecoder(chip)
        self._links: dict[Hashable, LinkStatistics] = {}

    def add(self, packets: Sequence[Packet]) -> list[Packet]:
        """Counts the packets, and returns those that hold CSI."""
        add = self._decoder.add_payload
        accepted = [p for p in packets if add(p.payload, p.time_ns, p.receiver)]
        self.not_csi += len(packets) - len(accepted)
        self._waiting += len(packets)
        if self._waiting >= MAX_WAITING:
            self._settle()
        return accepted

    def _settle(self) -> None:
        self._waiting = 0
        for s in self._decoder.take().streams:
            if s.key not in self._links:
                self._links[s.key] = LinkStatistics(
                    s.receiver, s.transmitter, s.frame_type, s.channel
                )
            self._links[s.key].add(s)
        if len(self._links) > MAX_LINKS:
            busiest = sorted(self._links.items(), key=lambda item: -item[1].packets)
            self._links = dict(busiest[: MAX_LINKS // 2])

    def links(self) -> list[LinkStatistics]:
        """By receiver, the busiest first."""
        self._settle()
        return sorted(self._links.values(), key=lambda link: (link.receiver, -link.packets))

    def busiest(self) -> dict[str, LinkStatistics]:
        """Each receiver's main link, which is the one that training will choose."""
        return dict(sorted({link.receiver: link for link in reversed(self.links())}.items()))
