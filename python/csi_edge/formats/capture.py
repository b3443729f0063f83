"""What every reader returns."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_DIGITS = re.compile("[0-9]+")


@dataclass(frozen=True, eq=False, kw_only=True)
class StreamInfo:
    """What the packets of one receiver, transmitter, frame type, antenna pair and width share."""

    tones: NDArray[np.int16]  # (subcarriers,) signed tone numbers; column numbers where unknown
    receiver: str = ""  # the source address or module number; "" where the file does not tell
    board: str | None = None  # the serial number or port of an ESP32 that was read with --serial
    transmitter: str | None = None  # MAC address
    frame_type: int | None = None  # first frame-control byte
    core: int = 0
    spatial_stream: int = 0
    chip: str | None = None
    header: str | None = None
    chanspec: int | None = None  # the receiver's tuning, in Broadcom's encoding
    has_phase: bool = True  # False: the file holds amplitudes, kept as the real part
    layout: str | None = None  # the kind of frame, where it decides what the columns hold
    example: int | None = None  # its place in a stack of examples, from 0

    def __repr__(self) -> str:
        return f"<StreamInfo of {self.summary()}>"

    def summary(self) -> str:
        parts = [
            f"{len(self.tones)} {'subcarriers' if self.has_phase else 'amplitudes'}",
            self.receiver and f"receiver {self.receiver}",
            (self.core or self.spatial_stream) and f"core {self.core}.{self.spatial_stream}",
            self.transmitter and f"from {self.transmitter}",
            self.frame_type is not None and f"type {self.frame_type:#04x}",
            self.layout,
        ]
        return ", ".join(str(part) for part in parts if part)

    @property
    def key(self) -> Hashable:
        """Equal for the parts of one stream in different chunks."""
        link = (
            self.example,
            self.receiver,
            self.board,
            self.transmitter,
            self.frame_type,
            self.core,
            self.spatial_stream,
        )
        return *link, len(self.tones), self.chanspec, self.chip, self.header, self.layout

    @property
    def channel(self) -> str | None:
        return None if self.chanspec is None else channel_name(self.chanspec)


@dataclass(frozen=True, eq=False, kw_only=True)
class Stream(StreamInfo):
    """Some or all of a stream's packets."""

    csi: NDArray[np.complex64]  # (packets, subcarriers), wire order, unscaled
    time_ns: NDArray[np.int64] | None = None  # (packets,) in file order, so not always rising
    rssi: NDArray[np.float32] | None = None  # (packets,) dBm; NaN where a packet has none
    sequence: NDArray[np.uint16] | None = None  # (packets,) 802.11 sequence control field
    suspect: int = 0  # packets whose width contradicts their chanspec

    def __len__(self) -> int:
        return len(self.csi)

    def __repr__(self) -> str:
        return f"<Stream of {len(self)} x {self.summary()}>"

    @property
    def info(self) -> StreamInfo:
        """A copy that keeps no packets alive."""
        return StreamInfo(**{name: getattr(self, name) for name in StreamInfo.__annotations__})


@dataclass(frozen=True)
class Capture:
    source: str
    format: str
    streams: tuple[Stream, ...]
    skipped: dict[str, int] = field(default_factory=dict)  # reason -> packets or rows
    repaired: dict[str, int] = field(default_factory=dict)  # reason -> values
    problems: tuple[str, ...] = ()  # what else the reader warns of, such as a cut end
    why: dict[str, str] = field(default_factory=dict)  # what the file did not say -> the reason
    guessed_values: str | None = None  # what its numbers were taken for, if nothing stated it

    def __repr__(self) -> str:
        packets, count = sum(map(len, self.streams)), len(self.streams)
        streams = f"{count} stream{'s' * (count != 1)}"
        return f"<Capture {self.source}: {self.format}, {packets} packets in {streams}>"


@lru_cache(maxsize=256)
def channel_name(chanspec: int) -> str:
    """Primary channel and width in MHz, such as "36/80"."""
    centre, primary_index, width_code = chanspec & 0xFF, chanspec >> 8 & 7, chanspec >> 11 & 7
    if not 2 <= width_code <= 5:
        return f"{chanspec:#06x}"
    sub_channels = 1 << (width_code - 2)
    return f"{centre - 2 * (sub_channels - 1) + 4 * primary_index}/{20 * sub_channels}"


def receiver_order(receiver: str) -> str:
    """A sort key that puts module 2 before module 10, and 10.0.0.9 before 10.0.0.10."""
    return _DIGITS.sub(lambda number: f"\0{chr(len(number[0]))}{number[0]}", receiver)
