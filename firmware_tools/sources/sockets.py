"""Sources that read a socket, with the kernel's time of arrival."""

import errno
import select
import socket
import struct
import sys
import time
from abc import abstractmethod
from contextlib import suppress
from typing import Any

from csi_edge.errors import InputError
from csi_edge.firmware_tools import envelope
from csi_edge.firmware_tools.address import Address
from csi_edge.firmware_tools.clock import SECOND, now_ns
from csi_edge.firmware_tools.packet import CSI_MAGICS, NOT_CSI, Packet
from csi_edge.firmware_tools.sources.base import MAX_BATCH, PacketSource
from csi_edge.formats.nexmon import udp_payload

BUFFER_FULL = "socket buffer full"
BUFFER_BYTES = 4 << 20  # about a second of three busy receivers
MAX_DATAGRAM = 65535

# Linux's numbers, which Python's socket module does not name.
_SO_RCVBUFFORCE = 33
_SO_TIMESTAMPNS = 35
_SO_MEMINFO = 55
_SOL_PACKET, _PACKET_STATISTICS = 263, 6
_ETH_P_IP = 0x0800
_RAW_IP_LINK = 101

_TIMESPEC = struct.Struct("@ll")
_ON_LINUX = sys.platform == "linux"
_MAX_WAIT_NS = 30 * SECOND  # in the socket; anything else means that the wall clock was set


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
        self._poller = select.poll()
        self._poller.register(opened, select.POLLIN)

    def _read(self, timeout_s: float) -> list[Packet]:
        batch: list[Packet] = []
        if not self._poller.poll(timeout_s * 1000):
            return batch
        receive, unpack = self._socket.recvmsg, self._unpack
        wall_to_steady = now_ns() - time.time_ns()
        for _ in range(MAX_BATCH):
            try:
                data, stamps, _, sender = receive(MAX_DATAGRAM, 64)
            except OSError as error:
                if error.errno in (errno.EAGAIN, errno.ENETDOWN):
                    break
                raise
            arrived = now_ns()
            if stamps:
                seconds, nanoseconds = _TIMESPEC.unpack(stamps[0][2])
                stamp = seconds * SECOND + nanoseconds + wall_to_steady
                if 0 <= arrived - stamp < _MAX_WAIT_NS:
                    arrived = stamp
            if packet := unpack(data, sender, arrived):
                batch.append(packet)
        if _ON_LINUX and (overflow := self._new_overflow()):
            self.dropped[BUFFER_FULL] += overflow
        return batch

    @abstractmethod
    def _unpack(self, data: bytes, sender: Any, arrived_ns: int) -> Packet | None: ...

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
        self._opener = envelope.Opener(self.dropped)
        self._overflow = 0

    def senders(self) -> list[envelope.SenderStatus]:
        return self._opener.senders()

    def _unpack(self, data: bytes, sender: Any, arrived_ns: int) -> Packet | None:
        if data.startswith(envelope.MAGIC):
            return self._opener.open(data, arrived_ns)
        if data.startswith(CSI_MAGICS):
            return Packet(sender[0].removeprefix("::ffff:"), arrived_ns, data)
        self.dropped[NOT_CSI] += 1
        return None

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

    def _read(self, timeout_s: float) -> list[Packet]:
        batch = super()._read(timeout_s)
        if not batch:
            # Reloading the driver makes a new interface with the old name.
            with suppress(OSError):
                if self._socket.getsockname()[0] != self.name:
                    self._socket.bind((self.name, _ETH_P_IP))
        return batch

    def _unpack(self, data: bytes, sender: Any, arrived_ns: int) -> Packet | None:
        if found := udp_payload(data, _RAW_IP_LINK):
            return Packet(found[0], arrived_ns, found[1])
        self.dropped[NOT_CSI] += 1
        return None

    def _new_overflow(self) -> int:
        counters = self._socket.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8)
        return int.from_bytes(counters[4:], sys.byteorder)
