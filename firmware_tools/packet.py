"""What travels between the tools, and its clock, which steps only when it is asked to."""

import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from ipaddress import IPv4Address
from typing import NamedTuple, overload

from csi_edge._streams import PacketBatch

NOT_CSI = "not CSI"
SECOND = 10**9
_LEAST_STEP_NS = 3 * SECOND  # a smaller error is not worth an interruption

# A Pi has no battery clock, so its wall clock may leap by days when NTP first answers.
WALL_AT_BOOT_NS = time.time_ns() - time.monotonic_ns()


def now_ns() -> int:
    """Unix time as it was when the program started, plus the time that has passed since."""
    return WALL_AT_BOOT_NS + time.monotonic_ns()


def follow_wall_clock() -> None:
    """For a program that runs from boot on, whose times would otherwise stay wrong for good."""
    global WALL_AT_BOOT_NS
    before, wall_ns, after = now_ns(), time.time_ns(), now_ns()  # we may be paused in between
    if not before - _LEAST_STEP_NS < wall_ns < after + _LEAST_STEP_NS:
        WALL_AT_BOOT_NS += wall_ns - after


class Packet(NamedTuple):
    receiver: str
    time_ns: int  # of capture, as Unix time
    payload: bytes  # Nexmon's UDP payload, untouched, or another radio's decoded packet


class ReceivedPackets(Sequence[Packet]):
    """A socket's batch. `Recognizer` reads it where it lies, without an object for each packet."""

    def __init__(self, batch: PacketBatch, is_local: bool, shared_ids: Sequence[str]) -> None:
        self.batch, self.is_local = batch, is_local
        self.shared_ids = shared_ids  # that two relays use at once; their packets are left out

    def __len__(self) -> int:
        return len(self.batch)

    @overload
    def __getitem__(self, place: int) -> Packet: ...
    @overload
    def __getitem__(self, place: slice) -> list[Packet]: ...
    def __getitem__(self, place: int | slice) -> Packet | list[Packet]:
        found = range(len(self))[place]
        return Packet(*self.batch[found]) if isinstance(found, int) else [self[n] for n in found]

    def __iter__(self) -> Iterator[Packet]:
        return map(Packet._make, map(self.batch.__getitem__, range(len(self))))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def numbered_receiver(number: int) -> str:
    """A receiver is an IPv4 address, because that is what a pcap can store for each packet."""
    return f"10.10.10.{number}"


def receiver_address(receiver: str, taken: Collection[str]) -> str:
    """What a pcap calls it. A name such as rx2 keeps its number, and so its place in the order."""
    with suppress(ValueError):
        if str(IPv4Address(receiver)) not in taken:
            return receiver
    own = [int(digits) for digits in re.findall("[0-9]{1,3}", receiver)[-1:]]
    addresses = (numbered_receiver(n) for n in (*own, *range(1, 256)) if n < 256)
    return next(address for address in addresses if address not in taken)
