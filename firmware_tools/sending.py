"""Sending datagrams: packets in the relay's envelope, bare packets, and paced filler."""

import ipaddress
import itertools
import re
import socket
import sys
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Self

from csi_edge.errors import CsiWarning, InputError
from csi_edge.firmware_tools.address import Address
from csi_edge.firmware_tools.envelope import Sealer
from csi_edge.firmware_tools.packet import Packet

SEND_TIMEOUT_S = 0.05  # on a full buffer; a link that has stalled must not stall the capture
MAX_BARE_RECEIVERS = 64
_LOOPBACK_IS_A_NETWORK = sys.platform == "linux"  # macOS has 127.0.0.1 alone


class Outlet:
    """A UDP socket that counts its failures and goes on, since networks and listeners return."""

    def __init__(self, address: Address) -> None:
        if address.port == 0:
            raise InputError(f"{address}: cannot send to port 0")
        self.address = address
        self.sent = 0
        self.dropped: Counter[str] = Counter()
        self._family, self._target = address.resolve()
        self._socket = self._open()

    def _open(self) -> socket.socket:
        opened = socket.socket(self._family, socket.SOCK_DGRAM)
        opened.settimeout(SEND_TIMEOUT_S)
        return opened

    def put(self, datagram: bytes, through: socket.socket | None = None) -> None:
        try:
            (through or self._socket).sendto(datagram, self._target)
            self.sent += 1
        except OSError as error:
            reason = error.strerror or "the link is too slow"
            if reason not in self.dropped:
                warnings.warn(f"{self.address}: cannot send: {reason}", CsiWarning, stacklevel=2)
            self.dropped[reason] += 1

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Sender(Outlet):
    """`recorded` asks the host to keep the packets' times; `raw` leaves out the envelope."""

    def __init__(self, address: Address, recorded: bool = False, raw: bool = False) -> None:
        super().__init__(address)
        self._recorded, self._raw = recorded, raw
        self._sealer = Sealer()
        self._bare_sockets: dict[str, socket.socket] = {}

    def send(self, packets: Iterable[Packet], sent_ns: int | None = None) -> None:
        """`sent_ns` is the present on the packets' clock, where that is not `now_ns`."""
        for packet in packets:
            if self._raw:
                self.put(packet.payload, self._bare_socket(packet.receiver))
            else:
                self.put(self._sealer.seal(packet, self._recorded, sent_ns))

    def _bare_socket(self, receiver: str) -> socket.socket:
        """The socket for one receiver's datagrams without an envelope. A listener tells such
        receivers apart by their source address, so several are only possible on Linux's loopback,
        which has many addresses."""
        sockets = self._bare_sockets
        if receiver not in sockets:
            target = ipaddress.ip_address(self._target[0])
            has_many = target.version == 4 and target.is_loopback and _LOOPBACK_IS_A_NETWORK
            if len(sockets) >= (MAX_BARE_RECEIVERS if has_many else 1):
                raise InputError(
                    f"bare datagrams cannot tell the receivers {min(sockets)} and {receiver} "
                    "apart; choose one with --receiver, or leave out --raw"
                )
            sockets[receiver] = self._open()
            if has_many:
                sockets[receiver].bind((self._own_address(receiver), 0))
        return sockets[receiver]

    def _own_address(self, receiver: str) -> str:
        """An unused loopback address that ends in the numbers of the receiver's name. The listener
        sorts receivers by address, so their order is kept."""
        taken = {opened.getsockname()[0] for opened in self._bare_sockets.values()}
        numbers = [0, 0, 0, *(min(int(n), 254) for n in re.findall("[0-9]{1,3}", receiver))]
        alike = ipaddress.IPv4Address(bytes([127, *numbers[-3:-1], max(numbers[-1], 1)]))
        return next(str(alike + n) for n in itertools.count() if str(alike + n) not in taken)

    def close(self) -> None:
        for opened in self._bare_sockets.values():
            opened.close()
        super().close()


def ticks(rate_hz: float, seconds: float) -> Iterator[int]:
    """Wait for each multiple of the interval and yield its number.

    Ticks that were missed are skipped: a burst would measure the same instant many times.
    """
    started, tick = time.monotonic(), 0
    while tick < rate_hz * seconds:
        time.sleep(max(0.0, started + tick / rate_hz - time.monotonic()))
        yield tick
        tick = max(tick + 1, int((time.monotonic() - started) * rate_hz))
