"""What travels between the tools."""

from typing import NamedTuple

NEXMON_MAGIC = b"\x11\x11"
NOT_CSI = "not CSI"


class Packet(NamedTuple):
    receiver: str
    time_ns: int  # of capture, as Unix time
    payload: bytes  # the firmware's UDP payload, untouched
