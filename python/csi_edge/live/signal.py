"""One unbroken signal: the chosen streams on one grid of ticks, and what is detected in them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csi_edge._streams import Grid, MotionMeter, Resampler, RowFormat
from csi_edge.events.activity import Activity, Worked
from csi_edge.events.detector import Detector
from csi_edge.events.messages import Deviation, Event, Message, Part, Prediction, Unknown
from csi_edge.events.motion import meter_settings
from csi_edge.features.settings import FeatureSettings
from csi_edge.features.spec import MAX_WINDOW_SAMPLES, SHAPE_BANDS, InputSpec, SignalProfile
from csi_edge.live.links import LiveStream
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.streams.checks import withheld
from csi_edge.streams.ticks import TickBuffer
from csi_edge.streams.timing import clock_offset

_MOST_KEPT_BYTES = 8 << 20  # of ticks that no detector needs
_ACTIVITY_S = 1.0
_SURVEY_WINDOW_S, _HIGHEST_SURVEY_RATE_HZ = 10, 60

Streams = dict[str, LiveStream | None]  # by receiver, in the model's order; None for a dead one


class Reports(NamedTuple):
    """Which messages are wanted besides events and notices."""

    predictions: bool
    activity: bool


def align(stream: LiveStream, reference: LiveStream, timeout_ns: int) -> None:
    stream.queue.offset_ns, stream.steady_turn = 0, None
    while stream.channel_spans and stream.channel_spans[-1].last_ns > stream.queue.latest_ns:
        stream.channel_spans.pop()  # it is on a clock that has since been set back
    offset_ns = clock_offset(reference.arrivals, stream.arrivals, ends_within=timeout_ns)
    stream.queue.offset_ns = reference.queue.offset_ns + offset_ns


def continued_grid(grid: Grid, streams: Sequence[LiveStream]) -> Grid:
    """A grid with the same tick times as `grid`, so that live and file results agree, whose tick 0
    is where all these streams have begun."""
    firsts = [each.queue.first_ns + each.queue.offset_ns for each in streams]
    first_ns = min(firsts) if max(firsts) - min(firsts) <= grid.near_ns else max(firsts)
    return Grid(grid.time(grid.tick(first_ns)), grid.rate_hz)


def survey_spec(receivers: Sequence[str], streams: Sequence[LiveStream]) -> InputSpec:
    """An input description for running without a model, so that the page can draw the signal and
    measure its motion level."""
    from csi_edge.streams.mask import live_columns

    rate_hz = float(min(max(round(streams[0].rate_hz or 1), 1), _HIGHEST_SURVEY_RATE_HZ))
    columns = live_columns([(each.info, each.sample()) for each in streams])
    width = len(streams[0].info.tones)
    packets = min(round(_SURVEY_WINDOW_S * rate_hz), MAX_WINDOW_SAMPLES // width // len(receivers))
    flat = (0.0,) * len(receivers) * min(SHAPE_BANDS, len(columns))
    profile = SignalProfile(meter_settings(columns, rate_hz, packets), None, (flat,), 0.0, None)
    features = FeatureSettings(columns)
    return InputSpec((), tuple(receivers), packets, width, rate_hz, features, scene=profile)


class Signal:
    def __init__(
        self,
        spec: InputSpec,
        streams: Streams,
        resampler: Resampler,
        grid: Grid,
        detector: Detector | None,
        *,
        hop: int,
        keep_s: float,
        unit_ns: int,
        reports: Reports,
    ) -> None:
        self.streams, self.detector = streams, detector
        self._spec, self._resampler = spec, resampler
        self._predict, self._tells_activity = reports
        self._activity_due = 0  # tick
        first, format = self.alive[0], self.alive[0].queue.format
        if any(each.queue.format.type != format.type for each in self.alive):
            format = RowFormat(np.empty((0, spec.subcarriers), np.complex64))
        kept = min(round(keep_s * grid.rate_hz), _MOST_KEPT_BYTES // format.bytes // len(streams))
        self.ticks = TickBuffer(
            [(first if each is None else each).usual_info for each in streams.values()],
            format,
            grid,
            resamples=spec.rate_hz is not None,
            capacity=max(detector.reach if detector else 0, spec.packets, kept) + hop,
            window=spec.packets,
            unit_ns=unit_ns,
        )
        self._meter = None
        if spec.scene:
            meter = spec.scene.meter
            self._meter = MotionMeter(meter.columns, meter.lag, meter.smoothing)
            self._step, self._delay = meter.step, meter.delay
        resampler.start(self.ticks, hop)
        for name, stream in streams.items():
            self._use(name, stream)

    @property
    def alive(self) -> list[LiveStream]:
        return [each for each in self.streams.values() if each is not None]

    @property
    def dead(self) -> tuple[str, ...]:
        return tuple(name for name, each in self.streams.items() if each is None)

    def advance(self) -> list[Message]:
        """Cut every whole hop of ticks."""
        found: list[Message] = []
        while count := self._resampler.cut(False):
            found += self._detect(count, self._predict)
        return found

    def drop(self, receivers: Collection[str]) -> list[Message]:
        found = self._flush()
        for name in receivers:
            self._use(name, None)
        return found

    def revive(self, stream: LiveStream) -> list[Message]:
        found = self._flush()
        self._use(stream.receiver, stream)
        return found

    def end(self) -> list[Message]:
        found = self._flush()
        self._resampler.stop()
        last = self.detector.finish(self.ticks, self._predict) if self.detector else []
        return [*found, *self._trusted(last), *self._activity()]

    def _use(self, name: str, stream: LiveStream | None) -> None:
        self.streams[name] = stream
        self._resampler.use(
            list(self.streams).index(name), None if stream is None else stream.queue
        )

    def _flush(self) -> list[Message]:
        found, count = self.advance(), self._resampler.cut(True)
        return found + self._detect(count, predict=False) if count else found

    def _detect(self, count: int, predict: bool) -> list[Message]:
        ticks, end = self.ticks, self.ticks.end
        if self._meter:
            ticks.new_levels = self._meter.push_ticks(ticks, end - count, self._step, self._delay)
            ticks.levels += ticks.new_levels
        if self.detector is None:
            return []
        # In a gap, a prediction would only repeat the last one.
        is_due = self._tells_activity and end >= self._activity_due
        is_heard = (predict or is_due) and ticks.coverage(end - count, end) > 0
        found = list(self._trusted(self.detector.advance(ticks, predict and is_heard)))
        return found + self._activity() if is_due and is_heard else found

    def _activity(self) -> list[Message]:
        ticks, last = self.ticks, self.ticks.end - 1
        if not (self._tells_activity and self.detector and ticks.end):
            return []
        self._activity_due = last + round(_ACTIVITY_S * ticks.rate_hz)
        is_withheld = bool(self._withheld(ticks.end - self._spec.packets, last))
        progress = self.detector.progress(ticks)
        return [Activity(ticks.time(last), ticks.time(0), progress, is_withheld)]

    def _withheld(self, first: int, last: int) -> str | None:
        span_ns = self.ticks.time_ns(first), self.ticks.time_ns(last)
        channels = [channel for s in self.alive for channel in s.channels_during(*span_ns)]
        return withheld(self.alive, self._spec, channels)

    def _trusted(self, messages: list[Message]) -> Iterator[Message]:
        """With another radio channel or transmitter than in training, nothing gets a label."""
        ticks, spec = self.ticks, self._spec
        for each in messages:
            if isinstance(each, Worked) and not self._tells_activity:
                continue
            if isinstance(each, Event | Part | Deviation | Unknown | Worked):
                first, last = ticks.tick(each.start), ticks.tick(each.end)
            else:
                first, last = ticks.end - spec.packets, ticks.end - 1
            cause = self._withheld(first, last)
            match each:
                case Prediction() if cause:
                    yield replace(each, label=UNKNOWN, confidence=0.0, likely=None, progress=None)
                case Event() | Unknown() | Deviation(kind="aborted") if cause:
                    yield Unknown(each.time, each.start, each.end, cause)
                case _ if not cause:
                    yield each
