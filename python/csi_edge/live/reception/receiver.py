"""One receiver's stream on its way from packets to ticks."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from csi_edge.live.reception.lobby import Candidate
from csi_edge.live.reception.pieces import Piece
from csi_edge.streams.store import of_one_type
from csi_edge.streams.timing import SECOND, Grid, Rows, Ticks, Times

LATE = "late or repeated"
TOO_DENSE = "too close in time"
MAX_HELD = 1 << 15  # packets between two predictions; times that hardly advance would fill it


class Receiver:
    """Holds the packets that a tick may still take. `offset_ns` puts them on the common clock."""

    def __init__(
        self, candidate: Candidate, offset_ns: int, patience_ns: int, dropped: Counter[str]
    ) -> None:
        self.name, self.key, self.stream = candidate.receiver, candidate.key, candidate.stream
        self.offset_ns = offset_ns
        self.latest_ns = candidate.first_ns + offset_ns - 1
        self.packets = 0
        self.rssi_dbm: float | None = None  # of the period that `measure` last ended
        self.rate_hz: float | None = None
        self._patience_ns, self._dropped = patience_ns, dropped
        self._times: list[Times] = []
        self._rows: list[Rows] = []
        self._rssi: list[NDArray[np.float32]] = []
        self._held = 0
        self._gap_ns = 0
        self._measured = 1, self.latest_ns

    def push(self, piece: Piece) -> Piece | None:
        """Returns the packets whose times are too far off to continue the stream, if any."""
        if self._held > MAX_HELD:
            self._dropped[TOO_DENSE] += piece.size
            return None
        taken, astray, latest = [], [], self.latest_ns - self.offset_ns
        for time_ns in piece.time_ns.tolist():
            astray.append(abs(time_ns - latest) > self._patience_ns)
            taken.append(time_ns > latest and not astray[-1])
            if taken[-1]:
                self._gap_ns, latest = max(self._gap_ns, time_ns - latest), time_ns
        if late := piece.size - sum(taken) - sum(astray):
            self._dropped[LATE] += late
        if any(taken):
            self._keep(piece if all(taken) else piece.part(np.array(taken)))
        return piece.part(np.array(astray)) if any(astray) else None

    def _keep(self, piece: Piece) -> None:
        self._times.append(piece.time_ns + self.offset_ns)
        self._rows.append(piece.rows)
        if piece.rssi is not None:
            self._rssi.append(piece.rssi[-1:])
        self.stream, self.latest_ns = piece.stream, int(self._times[-1][-1])
        self.packets += piece.size
        self._held += piece.size

    def cut(self, grid: Grid, ticks: Ticks) -> tuple[Rows, NDArray[np.bool_]]:
        """The ticks' rows, and which were measured near them. Earlier packets are let go."""
        times, rows = self._times[0], self._rows[0]
        if len(self._times) > 1:
            times, rows = np.concatenate(self._times), np.concatenate(of_one_type(self._rows))
        packets, near = grid.nearest(times, ticks)
        self._times, self._rows = [times[packets[-1] :]], [rows[packets[-1] :]]
        self._held = len(self._times[0])
        return rows[packets], near

    def take_gap(self) -> int:
        """The longest time between two packets since the last call."""
        longest, self._gap_ns = self._gap_ns, 0
        return longest

    def measure(self) -> None:
        """Set the rate and the signal strength from the packets since the last call."""
        packets, since_ns = self._measured
        if self.packets > packets and self.latest_ns > since_ns:
            self.rate_hz = (self.packets - packets) * SECOND / (self.latest_ns - since_ns)
            self._measured = self.packets, self.latest_ns
        if self._rssi:
            known = sorted(rssi for rssi in np.concatenate(self._rssi).tolist() if rssi < 0)
            self.rssi_dbm, self._rssi = known[len(known) // 2] if known else None, []
