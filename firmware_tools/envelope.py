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
"""

import os
import struct
from collections import Counter, OrderedDict
from typing import NamedTuple

from csi_edge.firmware_tools.clock import SECOND, ClockOffset, now_ns
from csi_edge.firmware_tools.packet import CSI_MAGICS, Packet

MAGIC = b"CSIR"
FORMAT_VERSION = 1
MAX_IDENTITY_BYTES = 64
_HEADER = struct.Struct("<4sBBHIQqq")
_RECORDED = 1
_MAX_TIME_NS = 2**62  # differences of times then fit NumPy's int64

DAMAGED = "damaged envelope"
NEWER = "envelope of a newer csi-edge"
DUPLICATE = "duplicate"
LOST = "lost on the way"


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


class _Sender:
    """One run of one receiver's relay."""

    WINDOW = 4096  # how far a packet may fall behind and still be told from a duplicate
    _ALL_SEEN = (1 << WINDOW) - 1

    def __init__(self, receiver: str, sequence: int, recorded: bool) -> None:
        self.receiver = receiver
        self.clock = None if recorded else ClockOffset()
        self.packets = self.lost = 0
        self._first = sequence
        self._newest = sequence - 1
        self._seen = 0  # bit i stands for the packet i before the newest

    def admit(self, sequence: int) -> bool:
        """False for a duplicate, and for a packet too old to tell."""
        ahead = sequence - self._newest
        if ahead > 0:
            self._seen = (self._seen << min(ahead, self.WINDOW) | 1) & self._ALL_SEEN
            self._newest = sequence
            self.lost += ahead - 1
        elif -ahead >= self.WINDOW or self._seen >> -ahead & 1:
            return False
        else:
            self._seen |= 1 << -ahead
            self.lost -= sequence > self._first
        self.packets += 1
        return True


class Opener:
    """The receiving side: puts each relay's times on our clock, and counts what goes missing.

    Newcomers have a table of their own, so a flood of them cannot push out a working relay.
    """

    CAPACITY = 256  # of each table
    PROBATION = 16  # packets

    def __init__(self, dropped: Counter[str]) -> None:
        self._dropped = dropped
        self._regulars: OrderedDict[tuple[bytes, int], _Sender] = OrderedDict()
        self._newcomers: OrderedDict[tuple[bytes, int], _Sender] = OrderedDict()

    def open(self, datagram: bytes, arrived_ns: int) -> Packet | None:
        if len(datagram) < _HEADER.size:
            return self._drop(DAMAGED)
        _, version, flags, length, run, sequence, time_ns, sent_ns = _HEADER.unpack_from(datagram)
        if version != FORMAT_VERSION:
            return self._drop(NEWER if version > FORMAT_VERSION else DAMAGED)
        start = _HEADER.size + length
        if length > MAX_IDENTITY_BYTES or not datagram.startswith(CSI_MAGICS, start):
            return self._drop(DAMAGED)
        if not (0 <= time_ns < _MAX_TIME_NS and 0 <= sent_ns < _MAX_TIME_NS):
            return self._drop(DAMAGED)

        sender = self._sender((datagram[_HEADER.size : start], run), sequence, flags)
        lost = sender.lost
        if not sender.admit(sequence):
            return self._drop(DUPLICATE)
        if sender.lost != lost:
            self._dropped[LOST] += sender.lost - lost
        if sender.clock:
            time_ns = max(0, min(time_ns + sender.clock.update(sent_ns, arrived_ns), arrived_ns))
        return Packet(sender.receiver, time_ns, datagram[start:])

    def senders(self) -> list[SenderStatus]:
        """The latest run of each relay that has sent more than a few packets."""
        latest = {sender.receiver: sender for sender in self._regulars.values()}
        return [
            SenderStatus(name, s.clock.offset_ns / SECOND if s.clock else None, s.packets, s.lost)
            for name, s in sorted(latest.items())
        ]

    def _sender(self, key: tuple[bytes, int], sequence: int, flags: int) -> _Sender:
        if sender := self._regulars.get(key):
            self._regulars.move_to_end(key)
            return sender
        sender = self._newcomers.pop(key, None) or _Sender(
            key[0].decode(errors="replace"), sequence, bool(flags & _RECORDED)
        )
        table = self._regulars if sender.packets >= self.PROBATION else self._newcomers
        table[key] = sender
        if len(table) > self.CAPACITY:
            table.popitem(last=False)
        return sender

    def _drop(self, reason: str) -> Packet | None:
        self._dropped[reason] += 1
        return None
