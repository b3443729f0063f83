"""One unbroken signal: the chosen streams on one grid of ticks, from its start until it is lost."""

import math
from collections import Counter, deque
from collections.abc import Sequence

import numpy as np

from csi_edge.events.detector import Detector, Levels, Timebase
from csi_edge.events.messages import Drift, Message
from csi_edge.events.motion import MotionMeter, amplitudes
from csi_edge.events.separate import SeparateMotions
from csi_edge.events.settings import LiveSettings
from csi_edge.events.sliding import SlidingLabels
from csi_edge.live.reception.drift import DriftWatch
from csi_edge.live.reception.lobby import PROBATION_NS, Candidate
from csi_edge.live.reception.receiver import Receiver
from csi_edge.runtime import Model
from csi_edge.streams.store import of_one_type
from csi_edge.streams.timing import SECOND, Grid, Rows, Ticks

_CHECK_S = 5.0  # between measurements of the links


def start_receivers(
    chosen: Sequence[Candidate], patience_ns: int, dropped: Counter[str]
) -> list[Receiver]:
    """The streams were heard at once, so one whose times are far off has a clock of its own."""
    offsets = [chosen[0].latest_ns - each.latest_ns for each in chosen]
    return [
        Receiver(each, offset if abs(offset) > 1.5 * PROBATION_NS else 0, patience_ns, dropped)
        for each, offset in zip(chosen, offsets, strict=True)
    ]


def start_grid(receivers: Sequence[Receiver], rate_hz: float) -> Grid:
    """It starts with the first packet, as a file's does, unless a receiver joined much later."""
    firsts = [each.latest_ns + 1 for each in receivers]
    grid = Grid(min(firsts), rate_hz)
    return grid if max(firsts) - min(firsts) <= grid.near_ns else Grid(max(firsts), rate_hz)


class Signal:
    def __init__(
        self,
        model: Model,
        settings: LiveSettings,
        receivers: list[Receiver],
        timebase: Timebase,
        drift: DriftWatch,
    ) -> None:
        self.receivers, self.timebase = receivers, timebase
        self._scene = scene = model.spec.scene
        self._meter = scene and MotionMeter(scene.meter)
        # The last window's motion levels, by the tick that each describes.
        self.levels: deque[tuple[int, float]] = deque(
            maxlen=model.spec.packets // scene.meter.step if scene else 0
        )
        self._hop = settings.hop(model.spec, timebase.grid.rate_hz)
        self._drift, self._check_at = drift, 0
        self.spotter: Detector
        if scene and scene.motions and not settings.slides(model.spec):
            self.spotter = SeparateMotions(model, settings, timebase, scene.meter, scene.motions)
        else:
            self.spotter = SlidingLabels(model, settings, timebase)

    @property
    def due_ns(self) -> int:
        """The time that every receiver must reach for the next prediction."""
        return self.timebase.grid.time(self.spotter.history.end + self._hop - 1)

    @property
    def reached_ns(self) -> int:
        return min(each.latest_ns for each in self.receivers)

    def behind(self, by_ns: int) -> list[str]:
        """The receivers whose packets trail another's by more than this."""
        newest_ns = max(each.latest_ns for each in self.receivers)
        return [each.name for each in self.receivers if newest_ns - each.latest_ns > by_ns]

    def advance(self, predict: bool) -> list[Message]:
        found = []
        while self.reached_ns >= self.due_ns:
            found += self._add_ticks(self._hop, predict)
        return found

    def finish(self, predict: bool) -> list[Message]:
        found = self.advance(predict)
        if (left := self.timebase.grid.tick(self.reached_ns) + 1 - self.spotter.history.end) > 0:
            found += self._add_ticks(min(left, self._hop), predict=False)
        return found + self.spotter.finish(predict)

    def _add_ticks(self, count: int, predict: bool) -> list[Message]:
        history = self.spotter.history
        ticks = np.arange(history.end, history.end + count)
        cuts = [each.cut(self.timebase.grid, ticks) for each in self.receivers]
        rows = np.stack(of_one_type([rows for rows, _ in cuts]))
        measured = np.logical_and.reduce([near for _, near in cuts])
        history.append(rows, measured)
        predict = predict and bool(measured.any())  # in a gap it would only repeat the last one
        return self._check_links() + self.spotter.advance(self._measure(ticks, rows), predict)

    def _measure(self, ticks: Ticks, rows: Rows) -> Levels:
        if not (self._scene and self._meter):
            return []
        meter = self._scene.meter
        measured = slice(-int(ticks[0]) % meter.step, None, meter.step)
        moments = (ticks[measured] - meter.delay).tolist()
        found = self._meter.push(amplitudes(rows[:, measured], meter.columns)) if moments else []
        levels = [pair for pair in zip(moments, found, strict=True) if not math.isnan(pair[1])]
        self.levels += levels
        return levels

    def _check_links(self) -> list[Message]:
        end = self.spotter.history.end
        if end < self._check_at:
            return []
        self._check_at = end + round(_CHECK_S * SECOND / self.timebase.grid.period_ns)
        for each in self.receivers:
            each.measure()
        found = self._drift.check(self.receivers, self.spotter.history)
        return [] if found is None else [Drift(self.timebase.time(end - 1), found)]
