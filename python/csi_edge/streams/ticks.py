"""The latest ticks of a live signal, from which detectors gather their windows."""

from collections import deque
from collections.abc import Sequence

from csi_edge._streams import Grid, RowFormat, TickRing
from csi_edge.formats.capture import StreamInfo

Level = tuple[int, float]  # a tick, and the motion level there


class TickBuffer(TickRing):
    """Ticks count from the start of one unbroken signal. `_streams.pyi` has the ring's calls."""

    def __init__(
        self,
        infos: Sequence[StreamInfo],
        format: RowFormat,
        grid: Grid,
        *,
        resamples: bool,
        capacity: int,
        window: int,
        unit_ns: int,
    ) -> None:
        super().__init__(format, len(infos), grid, resamples, capacity, window)
        self.infos = list(infos)  # of each receiver
        self.rate_hz = grid.rate_hz
        self.levels: deque[Level] = deque(maxlen=capacity)
        self.new_levels: Sequence[Level] = ()  # those of the latest hop
        self.remarks: dict[str, str] = {}  # by kind: what the detector finds unlike in training
        self._unit_ns = unit_ns

    def time(self, tick: int) -> float:
        """As messages give it."""
        return round(self.time_ns(tick) / self._unit_ns, 3)

    def tick(self, time: float) -> int:
        return self.tick_at(round(time * self._unit_ns))
