"""Which tone each column holds, and which tones carry the channel."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from csi_edge.formats.capture import StreamInfo

# By FFT size: the lowest and highest occupied |tone|, and the pilots.
_OCCUPIED = {64: (1, 28), 128: (2, 58), 256: (2, 122)}
_PILOTS = {64: (7, 21), 128: (11, 25, 53), 256: (11, 39, 75, 103)}
# The one occupied tone among the three that Nexmon overwrites with PHY status.
_OVERWRITTEN = {64: 28, 128: 2, 256: 2}


@cache
def fft_tones(width: int) -> NDArray[np.int16]:
    """0, 1, ..., then the negative tones. The result is shared, and so read-only."""
    size = width + width % 2  # the mobisys14 firmware leaves out the last sample
    tones = ((np.arange(width) + size // 2) % size - size // 2).astype(np.int16)
    tones.flags.writeable = False
    return tones


def usable(stream: StreamInfo, pilots: bool = False) -> NDArray[np.bool_]:
    """The columns that standard and firmware leave to the channel. A narrow frame fills fewer."""
    width = len(stream.tones)
    if stream.chip == "esp32":
        from csi_edge.formats.esp32.layouts import usable_columns

        return usable_columns(stream.layout, width)
    size = width + width % 2
    if stream.chip is None or size not in _OCCUPIED:
        return np.ones(width, bool)
    lowest, highest = _OCCUPIED[size]
    distance = np.abs(stream.tones)
    keep = (distance >= lowest) & (distance <= highest) & (stream.tones != _OVERWRITTEN[size])
    return np.asarray(keep if pilots else keep & ~np.isin(distance, _PILOTS[size]))
