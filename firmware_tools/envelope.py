"""The relay's envelope: a CSI datagram with the receiver and the times that it lacks.

Little-endian, one packet a datagram:

    0   4 bytes  "CSIR"
    4   u8       format version
    5   u8       flags; bit 0: the capture time is a recorded one, and is to be kept as it is
    6   u16      length of the receiver's identity
    8   u32      run: random, and new whenever the sender starts
    12  u64      sequence number, counted per receiver from 0
    20  i64      capture time, in nanoseconds on the sender's clock
    28  i64      sending time, on the same clock
    36           the identity in UTF-8, then the payload

csrc/streams/envelope.cpp opens it.
"""

import os
import struct
from collections import Counter
from typing import NamedTuple

from csi_edge.firmware_tools.packet import Packet, now_ns

MAGIC = b"CSIR"
FORMAT_VERSION = 1
_HEADER = struct.Struct("<4sBBHIQqq")
_RECORDED = 1


class Sealer:
    """The sending side."""

    def __init__(self) -> None:
        self._run = int.from_bytes(os.urandom(4))
        self._sent: Counter[str] = Counter()

    def seal(self, packet: Packet, recorded: bool = False, sent_ns: int | None = None) -> bytes:
        identity = packet.receiver.encode()
        sequence = self._sent[packet.receiver]
        self._sent[packet.receiver] = sequence + 1
        times = packet.time_ns, now_ns() if sent_ns is None else sent_ns
        flags = _RECORDED if recorded else 0
        fields = MAGIC, FORMAT_VERSION, flags, len(identity), self._run, sequence, *times
        return _HEADER.pack(*fields) + identity + packet.payload


class SenderStatus(NamedTuple):
    receiver: str
    clock_offset_s: float | None  # our clock minus theirs; None for a replay
    packets: int
    lost: int
