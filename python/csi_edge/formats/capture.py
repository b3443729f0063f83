"""What every reader returns."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Stream:
    """The packets of one receiver, transmitter, frame type, core, spatial stream and width."""

    csi: NDArray[np.complex64]  # (packets, subcarriers), wire order, unscaled
    tones: NDArray[np.int16]  # (subcarriers,) signed tone numbers
    time_ns: NDArray[np.int64] | None = None  # (packets,)
    rssi: NDArray[np.float32] | None = None  # (packets,) dBm; NaN where a packet has none
    receiver: str = ""  # the source address or module number; "" where the file does not tell
    transmitter: str | None = None  # MAC address
    frame_type: int | None = None  # first frame-control byte
    core: int = 0
    spatial_stream: int = 0
    chip: str | None = None
    header: str | None = None
    chanspec: int | None = None
    has_phase: bool = True  # False: the file holds amplitudes, kept as the real part


@dataclass(frozen=True)
class Capture:
    source: str
    format: str
    streams: tuple[Stream, ...]
    skipped: dict[str, int] = field(default_factory=dict)  # reason -> packets or rows
