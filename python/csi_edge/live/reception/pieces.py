"""A piece is some consecutive packets of one stream."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.formats.capture import Stream, StreamInfo
from csi_edge.streams.store import compact, receiver_name
from csi_edge.streams.timing import Rows, Times

# Receiver, transmitter, frame type and width. A change of channel is drift, not another stream.
Key = tuple[str, str | None, int | None, int]


class Piece(NamedTuple):
    receiver: str  # as in `InputSpec.receivers`
    stream: StreamInfo  # for what it says of the packets, which need not be these
    time_ns: Times
    rows: Rows
    rssi: NDArray[np.float32] | None = None

    @classmethod
    def of(cls, stream: Stream, time_ns: Times) -> "Piece":
        return cls(receiver_name(stream), stream, time_ns, compact(stream), stream.rssi)

    @property
    def key(self) -> Key:
        return self.receiver, self.stream.transmitter, self.stream.frame_type, self.rows.shape[1]

    @property
    def size(self) -> int:
        return len(self.time_ns)

    def part(self, which: slice | NDArray[np.bool_]) -> "Piece":
        rssi = None if self.rssi is None else self.rssi[which]
        return Piece(self.receiver, self.stream, self.time_ns[which], self.rows[which], rssi)


def device(receiver: str) -> str:
    """The name that packets carry, which all of a device's cores and spatial streams share."""
    return receiver.partition("/")[0]
