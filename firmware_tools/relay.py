"""Forwarding a source's packets, each receiver under an identity of its own."""

import ipaddress
import socket
import time
import zlib
from collections.abc import Iterator, Sequence

from csi_edge.errors import InputError
from csi_edge.firmware_tools.packet import Packet, numbered_receiver
from csi_edge.firmware_tools.pi.system import System
from csi_edge.firmware_tools.sending import Sender
from csi_edge.firmware_tools.sources.base import PacketSource, Watchdog
from csi_edge.formats.limits import MAX_RECEIVERS

TOO_MANY = f"past the limit of {MAX_RECEIVERS} receivers"


def parse_identity(text: str) -> str:
    try:
        return str(ipaddress.IPv4Address(text if "." in text else numbered_receiver(int(text))))
    except ValueError:
        raise InputError(f"the id is a number up to 255 or an IPv4 address, not {text!r}") from None


def board_identity(system: System) -> str:
    """A made-up IPv4 address that names this Pi as a receiver. It comes from the serial number,
    because the real address can change with DHCP, and cloned SD cards share a host name."""
    serial = system.read("/proc/device-tree/serial-number") or socket.gethostname()
    return str(ipaddress.IPv4Address(10 << 24 | zlib.crc32(serial.encode()) & 0xFFFFFF))


def following(identity: str, steps: int) -> str:
    return str(ipaddress.IPv4Address((int(ipaddress.IPv4Address(identity)) + steps) % 2**32))


def relay(source: PacketSource, sender: Sender, identity: str | None) -> None:
    """Forwards the source's packets until it ends. The first receiver is named `identity`, and the
    others get the addresses after it. With None, receivers keep their own names."""
    watchdog = Watchdog(source)
    names = {name: following(identity, n) for n, name in enumerate(source.receivers) if identity}

    def renamed(batch: Sequence[Packet], first: str) -> Iterator[Packet]:
        for receiver, time_ns, payload in batch:
            if receiver not in names and len(names) < MAX_RECEIVERS:
                names[receiver] = following(first, len(names))
            if receiver in names:
                yield Packet(names[receiver], time_ns, payload)
            else:
                sender.dropped[TOO_MANY] += 1

    for batch in source:
        watchdog.update(bool(batch))
        sent_ns = time.time_ns() if source.has_wall_clock else None
        sender.send(renamed(batch, identity) if identity else batch, sent_ns)
