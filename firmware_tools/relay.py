"""Forwarding one Pi's packets under an identity of its own."""

import ipaddress
import socket
import time
import zlib

from csi_edge.errors import InputError
from csi_edge.firmware_tools.packet import Packet
from csi_edge.firmware_tools.pi.system import System
from csi_edge.firmware_tools.sending import Sender
from csi_edge.firmware_tools.sources import PacketSource, PipeSource
from csi_edge.firmware_tools.watchdog import Watchdog


def parse_identity(text: str) -> str:
    """An identity is an IPv4 address, because that is what a pcap can store for each packet."""
    try:
        return str(ipaddress.IPv4Address(text if "." in text else f"10.10.10.{text}"))
    except ValueError:
        raise InputError(f"the id is a number up to 255 or an IPv4 address, not {text!r}") from None


def board_identity(system: System) -> str:
    """Unlike the Pi's real address it survives DHCP, and unlike its name, a cloned SD card."""
    serial = system.read("/proc/device-tree/serial-number") or socket.gethostname()
    return str(ipaddress.IPv4Address(10 << 24 | zlib.crc32(serial.encode()) & 0xFFFFFF))


def relay(source: PacketSource, sender: Sender, identity: str) -> None:
    watchdog = Watchdog(source.name)
    for batch in source:
        watchdog.update(bool(batch))
        # tcpdump stamps packets with the wall clock, which may be set while we run.
        sent_ns = time.time_ns() if isinstance(source, PipeSource) else None
        sender.send((Packet(identity, p.time_ns, p.payload) for p in batch), sent_ns)
