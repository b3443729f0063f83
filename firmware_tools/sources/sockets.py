"""Sources that read a socket, with the kernel's time of arrival."""

import socket
import sys
import time
from abc import abstractmethod
from collections import Counter, deque
from contextlib import suppress

from csi_edge._streams import SocketReader
from csi_edge.errors import InputError
from csi_edge.firmware_tools import packet
from csi_edge.firmware_tools.address import Address
from csi_edge.firmware_tools.envelope import SenderStatus
from csi_edge.firmware_tools.packet import SECOND, ReceivedPackets, now_ns
from csi_edge.firmware_tools.sources.base import MAX_BATCH, PacketSource

BUFFER_FULL, LOST = "socket buffer full", "lost on the way"
BUFFER_BYTES = 4 << 20  # about a second of three busy receivers
_DATAGRAM_BYTES = 2304  # that the kernel counts for one of Nexmon's
_WAKE_EARLY_S, _OVERDUE_S, _LONGEST_REST_S = 0.0003, 0.005, 0.05
_COUNT_EVERY_S = 0.1
_OVERFLOW_SHOWS_WITHIN_S = 10.0  # as a gap in a relay's sequence numbers

# Linux's numbers, which Python's socket module does not name.
_SO_RCVBUFFORCE = 33
_SO_TIMESTAMPNS = 35
_SO_MEMINFO = 55
_SOL_PACKET, _PACKET_STATISTICS = 263, 6
_ETH_P_IP = 0x0800

_IP_FAMILIES = socket.AF_INET, socket.AF_INET6
_ON_LINUX = sys.platform == "linux"


class _SocketSource(PacketSource):
    def __init__(self, name: str, opened: socket.socket) -> None:
        super().__init__(name)
        self._socket = opened
        opened.setblocking(False)
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
        if _ON_LINUX:
            opened.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
            with suppress(PermissionError):  # only the privileged may pass net.core.rmem_max
                opened.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, BUFFER_BYTES)
        self._reader = SocketReader(opened.family not in _IP_FAMILIES)
        self._opener = self._reader.opener
        self._shared_ids: list[str] = []
        self._room = opened.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) / _DATAGRAM_BYTES
        self._rate_hz = 0.0  # of datagrams; it rises at once and falls slowly
        self._delays_ns = deque([0], maxlen=16)  # the least of each recent batch
        self._read_at = self._count_at = self._overflowed_at = 0.0
        self._gaps_to_come = 0  # packets that the socket dropped, and no sequence has missed yet

    def _read(self, timeout_s: float) -> ReceivedPackets:
        batch = self._reader.read(
            self._socket.fileno(), timeout_s, MAX_BATCH, packet.WALL_AT_BOOT_NS
        )
        now, datagrams, packets = time.monotonic(), batch.datagrams, len(batch)
        rate_hz = datagrams / max(now - self._read_at, 0.002)
        self._rate_hz, self._read_at = max(rate_hz, 0.98 * self._rate_hz), now
        if packets:
            self._delays_ns.append(batch.least_delay_ns)
        if now >= self._count_at or packets < datagrams or not 0 < packets < self._room / 2:
            self._count_at = now + _COUNT_EVERY_S
            self._count_dropped(now)
            self._shared_ids = self._opener.shared_identities(now_ns())
        return ReceivedPackets(batch, self.is_local, self._shared_ids)

    def _count_dropped(self, now: float) -> None:
        """What the full socket dropped is also missing from a relay's sequence, but counts once."""
        refused = Counter(self._opener.take_refused())
        if overflow := self._new_overflow() if _ON_LINUX else 0:
            self._gaps_to_come, self._overflowed_at = self._gaps_to_come + overflow, now
        explained = min(self._gaps_to_come, max(refused[LOST], 0))
        is_recent = now - self._overflowed_at < _OVERFLOW_SHOWS_WITHIN_S
        self._gaps_to_come = self._gaps_to_come - explained if is_recent else 0
        self.dropped.update(refused)
        self.dropped.update({BUFFER_FULL: overflow, LOST: -explained})
        self.dropped += Counter()  # which removes the zeros

    def _rest_s(self) -> float:
        """Sleep until just before the awaited packet, but never long enough to fill the socket."""
        rest_s = super()._rest_s()
        # A sped-up replay gains on this computer's clock, so its packets come before they are due.
        is_sped_up = self._delays_ns[0] - self._delays_ns[-1] > _LONGEST_REST_S * SECOND
        if self._expected_ns is not None and self._delivered_at and not is_sped_up:
            due_in_s = (self._expected_ns + min(self._delays_ns) - now_ns()) / SECOND
            if due_in_s > -_OVERDUE_S:
                rest_s = min(due_in_s - _WAKE_EARLY_S, _LONGEST_REST_S)
        return min(rest_s, self._room / 3 / max(self._rate_hz, 1))

    @abstractmethod
    def _new_overflow(self) -> int:
        """Datagrams that the kernel dropped since the last call."""

    def close(self) -> None:
        self._socket.close()


class UdpSource(_SocketSource):
    """Enveloped datagrams from relays, and bare ones, whose receiver is the sender's address."""

    is_local = False

    def __init__(self, address: Address) -> None:
        family, local = address.resolve()
        opened = socket.socket(family, socket.SOCK_DGRAM)
        try:
            opened.bind(local)
        except OSError as error:
            opened.close()
            raise InputError(f"{address}: cannot listen there: {error.strerror}") from error
        self.address = Address(*opened.getsockname()[:2])
        super().__init__(str(self.address), opened)
        self._overflow = 0

    def senders(self) -> list[SenderStatus]:
        return [
            SenderStatus(name, None if offset_ns is None else offset_ns / SECOND, packets, lost)
            for name, offset_ns, packets, lost in self._opener.senders()
        ]

    def _new_overflow(self) -> int:
        counters = self._socket.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, 36)
        before, self._overflow = self._overflow, int.from_bytes(counters[32:], sys.byteorder)
        return (self._overflow - before) % 2**32


class InterfaceSource(_SocketSource):
    """The firmware's frames as they reach the interface, ahead of the reverse-path filter."""

    def __init__(self, interface: str = "wlan0") -> None:
        if not _ON_LINUX:
            raise InputError("capturing on an interface needs Linux; use --listen HOST:PORT")
        try:
            socket.if_nametoindex(interface)
        except (OSError, ValueError):
            raise InputError(
                f"{interface}: no such network interface; name another with --interface, "
                "or take a relay's packets with --listen HOST:PORT"
            ) from None
        try:
            # With protocol 0 nothing is queued before the socket is bound to its interface.
            opened = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, 0)
        except PermissionError:
            raise InputError(
                f"{interface}: capturing needs root or CAP_NET_RAW; use sudo, or pipe "
                f"`sudo tcpdump -i {interface} -U -w - udp port 5500` into --stdin"
            ) from None
        super().__init__(interface, opened)
        opened.bind((interface, _ETH_P_IP))

    def _read(self, timeout_s: float) -> ReceivedPackets:
        batch = super()._read(timeout_s)
        if not batch:
            # Reloading the driver makes a new interface with the old name.
            with suppress(OSError):
                if self._socket.getsockname()[0] != self.name:
                    self._socket.bind((self.name, _ETH_P_IP))
        return batch

    def _new_overflow(self) -> int:
        counters = self._socket.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8)
        return int.from_bytes(counters[4:], sys.byteorder)
