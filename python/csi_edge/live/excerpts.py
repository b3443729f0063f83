"""The signal round one motion, as a capture to keep and as a picture to draw."""

import io
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from csi_edge.events.motion import amplitudes
from csi_edge.streams.timing import Rows


def band_amplitudes(rows: Rows, columns: tuple[int, ...], most: int) -> NDArray[np.float32]:
    """(receivers, ticks, bands): neighbouring subcarriers averaged, with the gain removed."""
    found, width = amplitudes(rows, columns), -(-len(columns) // most)
    whole = len(columns) // width * width
    total = np.add.reduce([found[..., first:whole:width] for first in range(width)])
    bands: NDArray[np.float32] = total / np.float32(width)
    return bands


@dataclass(frozen=True)
class Picture:
    """Times count from the motion's start. Histories store these fields, so they stay."""

    bands: NDArray[np.float32]
    receivers: list[str]
    first_s: float
    last_s: float
    duration_s: float

    def encode(self) -> bytes:
        content = io.BytesIO()
        times = [self.first_s, self.last_s, self.duration_s]
        np.savez(
            content, bands=self.bands.astype(np.float16), receivers=self.receivers, times=times
        )
        return content.getvalue()

    @classmethod
    def decode(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content), allow_pickle=False) as stored:
            bands, receivers = stored["bands"].astype(np.float32), stored["receivers"].tolist()
            return cls(bands, receivers, *stored["times"].tolist())
