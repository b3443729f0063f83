"""What travels between the tools."""

from typing import NamedTuple

from csi_edge.formats import decoded

CSI_MAGICS = b"\x11\x11", decoded.MAGIC  # how Nexmon's payloads start, and other radios'
NOT_CSI = "not CSI"


class Packet(NamedTuple):
    receiver: str
    time_ns: int  # of capture, as Unix time
    payload: bytes  # Nexmon's UDP payload, untouched, or another radio's decoded packet


def numbered_receiver(number: int) -> str:
    """A receiver is an IPv4 address, because that is what a pcap can store for each packet."""
    return f"10.10.10.{number}"
