"""The way from packets to ticks, in C++. The headers in csrc/streams give the rules."""

from collections.abc import Callable, Sequence
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Times: TypeAlias = NDArray[np.int64]  # nanoseconds
_Rows: TypeAlias = NDArray[Any]  # contiguous int16 pairs, float32 amplitudes or complex64
_Packet: TypeAlias = tuple[str, int, bytes]  # receiver, time in ns, payload

# What feeding has made due. After the last three, the packet has not been taken yet.
NOTHING: Final[int]
TICKS: Final[int]
REVIEW: Final[int]
UNROUTED: Final[int]
GAP: Final[int]
SET_BACK: Final[int]

def as_int16(values: NDArray[np.float32]) -> NDArray[np.int16] | None:
    """None if that would change any value."""

def packet_rate(time_ns: _Times, /) -> float | None:
    """The pace at which packets are sent, in Hz: losses and pauses do not lower it."""

# The offset of its rows, their width, whether they are int16 pairs, times, RSSI, sequence numbers.
_SmallStream: TypeAlias = tuple[int, int, bool, _Times, NDArray[np.float32], NDArray[np.uint16]]

def read_small_captures(
    paths: list[bytes], chip: str | None, write: Callable[[memoryview], int], /
) -> list[tuple[tuple[bytes, ...], tuple[_SmallStream, ...], dict[str, int]]]:
    """Of each file: its streams' kinds, the streams, and the skipped packets by reason. It has no
    streams unless it is small and sound. `write` stores rows, and returns their offset."""

def steady_times(time_ns: _Times) -> tuple[_Times, bool]:
    """Times that never decrease, and whether the clock was set back."""

# Kinds of subcarrier. Any other value is junk: constant, or far too strong.
LIVE: Final[int]
FAINT: Final[int]

def column_kinds(rows: _Rows, /) -> NDArray[np.uint8]: ...
def repeated_packets(rows: _Rows, /) -> NDArray[np.bool_]:
    """Whether each packet has exactly the samples of the one before."""

def suspect_windows(
    windows: NDArray[Any],
    most_padding: int,
    most_repeats: int,
    columns: NDArray[np.int32],
    too_many_null: float,
    /,
) -> list[int]:
    """The places of the windows in which a receiver repeats a packet too often in a row, or too
    many of the `columns` are not live. Padding is what all receivers repeat at the two ends."""

class ClockOffset:
    def update(self, sent_ns: int, arrived_ns: int) -> int: ...

class Opener:
    def open(self, datagram: bytes, arrived_ns: int) -> _Packet | None: ...
    def take_refused(self) -> dict[str, int]:
        """By reason, since the last call. A lost packet that has come after all counts -1."""

    def senders(self) -> list[tuple[str, int | None, int, int]]:
        """Each relay's identity, clock offset in ns, packets and lost packets."""

    def shared_identities(self, now_ns: int) -> list[str]: ...

class PacketBatch:
    least_delay_ns: int
    datagrams: int
    def __len__(self) -> int: ...
    def __getitem__(self, place: int, /) -> _Packet: ...

class SocketReader:
    opener: Opener
    def __init__(self, ip_frames: bool) -> None: ...
    def read(
        self, descriptor: int, timeout_s: float, most: int, clock_origin_ns: int, /
    ) -> PacketBatch: ...

class Grid:
    origin_ns: int
    rate_hz: float
    near_ns: int
    def __init__(self, origin_ns: int, rate_hz: float) -> None: ...
    def time(self, tick: int) -> int: ...
    def tick(self, time_ns: int) -> int: ...
    def nearest(
        self, time_ns: _Times, first: int, count: int
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """For each tick the nearest packet, and whether it is near or held over a gap."""

class RowFormat:
    type: int
    bytes: int
    def __init__(self, rows: _Rows) -> None: ...

class PacketQueue:
    format: RowFormat
    began_ns: int  # since its last break
    first_ns: int  # of the packets that it holds
    latest_ns: int
    frozen_ns: int  # for how long the samples have stayed the same
    offset_ns: int  # puts its times on the common clock
    gap_from_ns: int | None
    turn: int  # the number of its latest packet among those of all streams
    received: int  # packets, whether they were kept or not
    in_use: bool
    ignored: bool
    def __init__(self, format: RowFormat, patience_ns: int, keeps_late: bool) -> None: ...
    def __len__(self) -> int: ...
    def turn_before(self, age_ns: int) -> int: ...
    def rows(self) -> _Rows: ...
    def arrivals(self) -> tuple[_Times, NDArray[np.float32], NDArray[np.int32]]:
        """Time, RSSI and sequence number (or -1) of the last 2,048 packets, held or not."""

    def clear(self) -> None: ...

class TickRing:
    grid: Grid
    first: int
    end: int  # it holds the ticks from `first` up to, but without, `end`
    alive_from: list[int]  # the tick after each receiver's last as a dead one
    def __init__(
        self,
        format: RowFormat,
        receivers: int,
        grid: Grid,
        resamples: bool,
        capacity: int,
        window: int,
        /,
    ) -> None: ...
    def time_ns(self, tick: int) -> int: ...
    def tick_at(self, time_ns: int) -> int: ...
    def take(self, ticks: NDArray[np.integer[Any]]) -> _Rows:
        """(receivers, ticks, subcarriers). A tick that is not held gives the nearest that is."""

    def window(self, first: int, count: int) -> _Rows:
        """As `Timeline.cut`. It may be a view, which later ticks overwrite."""

    def measured(self, first: int, stop: int) -> NDArray[np.bool_]:
        """(receivers, ticks): whether a packet was near."""

    def repeated(self, first: int, stop: int) -> NDArray[np.bool_]:
        """(receivers, ticks): whether it is the packet of the tick before."""

    def coverage(self, first: int, stop: int) -> float:
        """The share of the ticks that every receiver that was alive throughout has measured."""

class MergedRows:
    announced: int  # the part that begins or resumes, when `feed` returns UNROUTED
    def add(
        self,
        queue: PacketQueue,
        time_ns: _Times,
        rows: _Rows,
        rssi: NDArray[np.float32] | None,
        sequence: NDArray[np.uint16] | None,
        order: _Times | None,
        /,
    ) -> None: ...
    def feed(self, resampler: Resampler, /) -> int:
        """Hand over packets by their `order`, or else their times, until something is due."""

class Resampler:
    turn: int
    reached_ns: int
    awaited_ns: int
    dropped: dict[str, int]
    unrouted_format: RowFormat | None
    def __init__(self, chip: str | None, timeout_ns: int, kept_ns: int) -> None: ...
    def feed(self, packets: list[_Packet] | PacketBatch, at: int, /) -> tuple[int, int]:
        """Take packets from `at` on. Returns what is due, and the first place not taken."""

    def route(self, queue: PacketQueue) -> None: ...
    def unroute(self, queue: PacketQueue, /) -> None: ...
    def start(self, ring: TickRing, hop: int) -> None: ...
    def use(self, receiver: int, queue: PacketQueue | None, /) -> None: ...
    def stop(self) -> None: ...
    def cut(self, at_end: bool) -> int: ...
    def broke(self, queue: PacketQueue, /) -> bool:
        """Whether the last GAP or SET_BACK was of this stream."""

class MotionMeter:
    def __init__(self, columns: Sequence[int], lag: int, smoothing: int) -> None: ...
    def push(self, rows: _Rows) -> list[float]:
        """A level for each step of (receivers, steps, subcarriers); NaN for the first few."""

    def push_ticks(
        self, ring: TickRing, first: int, step: int, delay: int, /
    ) -> list[tuple[int, float]]:
        """The levels of every `step`th tick from `first` on, by the tick that each describes."""
