"""What Prometheus scrapes from /metrics."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector

from csi_edge.events.messages import (
    Deviation,
    DeviationKind,
    Drift,
    Event,
    Message,
    Prediction,
    SignalLost,
    Status,
    Unknown,
)
from csi_edge.history.schema import storable
from csi_edge.history.shift import LastEvent, ShiftReport, last_event
from csi_edge.history.states import STATE_KEYS, STATES
from csi_edge.history.writer import HistoryWriter
from csi_edge.live.alarm import Alarm
from csi_edge.live.cell import StateChanged, TimedEvent, TimedPart
from csi_edge.live.outputs.base import STUCK_S, Output
from csi_edge.live.recognizer import Recognizer
from csi_edge.runtime import Model

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"  # which every Prometheus reads
_PREFIX = "csi_edge"
_STALE_S = 5.0  # an older status means that recognition stands still
# From 1 s to 17 minutes, each 26% above the last: the step of the R10 series.
_BUCKETS_S = [float(f"{10 ** (step / 10):.3g}") for step in range(31)]
_OF_THE_SHIFT = {
    "parts": ("parts", "Parts in the present shift."),
    "good_parts": ("good_parts", "Good parts in the present shift."),
    "stops": ("stop_count", "Stops in the present shift."),
    "downtime_seconds": ("downtime_s", "How long those stops have lasted."),
    "availability_ratio": ("availability", "Running time over running time and downtime."),
    "performance_ratio": ("performance", "The parts' taught cycle times over running time."),
    "quality_ratio": ("quality", "Good parts over parts."),
}


class Metrics(Output, Collector):
    """Counters start at 0 with the process, as Prometheus expects. `text` runs on the web server's
    threads, and all else on the session's."""

    name = "metrics"

    def __init__(
        self,
        model: Model | None,
        outputs: Sequence[Output],
        history: HistoryWriter | None = None,
        now: Callable[[], float] = time.time,
    ) -> None:
        """Gauges of what came before this process need a `history` that is kept in a file."""
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        self._outputs, self._history, self._now = outputs, history, now
        self._differences = 0
        self._status: Status | None = None
        self._watched_at = 0.0

        def counter(name: str, text: str, *keys: str) -> Counter:
            return Counter(name, text, keys, _PREFIX, registry=registry)

        def gauge(name: str, text: str, *keys: str) -> Gauge:
            return Gauge(name, text, keys, _PREFIX, registry=registry)

        def histogram(name: str, text: str, *keys: str) -> Histogram:
            return Histogram(name, text, keys, _PREFIX, registry=registry, buckets=_BUCKETS_S)

        self._events = counter("events", "Completed motions.", "label")
        self._deviations = counter("deviations", "Faulty cycles.", "label", "kind")
        self._unknowns = counter("unknowns", "Motions that got no label.")
        self._losses = counter("signal_losses", "Times that the signal was lost.")
        self._durations = histogram("duration_seconds", "How long motions take.", "label")
        self._cycles = histogram("cycle_time_seconds", "From one event's start to the next's.")
        self._last_cycle = gauge("last_cycle_time_seconds", "The latest cycle time.")
        self._last_event = gauge("last_event_timestamp_seconds", "When the last event ended.")
        self._moving = gauge("moving", "1 while a motion is under way; NaN if that is not known.")
        self._alarm = gauge("alarm", "1 while no cycle has come for the time set by --alarm.")
        self._drift = gauge("drift", "How many things differ from training.")
        self._parts = counter("parts", "Completed parts.", "program")
        self._good_parts = counter("good_parts", "Parts without a deviation.", "program")
        self._state = gauge("state", "1 for the cell's state; NaN while it is not known.", "state")
        self._planned = gauge("planned", "1 within a shift and outside its breaks.")
        last = (history and history.read(last_event, STUCK_S)) or LastEvent()
        self._last_cycle.set(_known(last.cycle_s))
        self._last_event.set(_known(last.end))
        self._moving.set(math.nan)
        self._drift.set(math.nan)
        self._note_state(None, None)
        self._add_series(model)
        registry.register(self)
        ProcessCollector(registry=registry)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def take_up(self, recognizer: Recognizer) -> None:
        self._add_series(recognizer.model)

    def _add_series(self, model: Model | None) -> None:
        """A series that first appears with a count of 1 shows no increase."""
        for label in map(storable, model.labels if model else ()):
            self._events.labels(label)
            self._durations.labels(label)
            for kind in get_args(DeviationKind):
                self._deviations.labels(label, kind)
        for program in map(storable, model.taught_cycle_times if model else ()):
            self._parts.labels(program)
            self._good_parts.labels(program)

    def send(self, messages: Sequence[Message]) -> None:
        for each in messages:
            match each:
                case Prediction(state=state):
                    self._moving.set(math.nan if state == "sliding" else state == "moving")
                    self._drift.set(self._differences)
                case TimedEvent():
                    self._note_event(each.event, each.cell_cycle_s)
                case TimedPart(part=part):
                    self._parts.labels(storable(part.program)).inc()
                    self._good_parts.labels(storable(part.program)).inc(part.good)
                case StateChanged():
                    self._note_state(each.state, each.planned)
                case Deviation():
                    self._deviations.labels(storable(each.label), each.kind).inc()
                case Unknown():
                    self._unknowns.inc()
                case SignalLost():
                    self._losses.inc()
                    self._moving.set(math.nan)
                case Alarm():
                    self._alarm.set(each.active)
                case Drift():
                    self._differences = len(each.differences)
                    self._drift.set(self._differences)

    def _note_event(self, event: Event, cycle_s: float | None) -> None:
        self._events.labels(storable(event.label)).inc()
        self._durations.labels(storable(event.label)).observe(event.end - event.start)
        self._last_event.set(event.end)
        if cycle_s:
            self._cycles.observe(cycle_s)
            self._last_cycle.set(cycle_s)

    def _note_state(self, state: str | None, is_planned: bool | None) -> None:
        self._planned.set(_known(is_planned))
        for each in STATES:
            self._state.labels(each).set(math.nan if state is None else each == state)

    def watch(self, status: Status) -> None:
        # A lost packet may yet come, and Prometheus takes a counter that falls for a restart.
        before = self._status.dropped if self._status else {}
        dropped = before | {key: max(n, before.get(key, 0)) for key, n in status.dropped.items()}
        self._status, self._watched_at = replace(status, dropped=dropped), time.monotonic()

    def collect(self) -> Iterator[Metric]:
        status = self._status or Status(0.0, False, 0, [], {})
        is_fresh = time.monotonic() - self._watched_at < _STALE_S
        yield GaugeMetricFamily(
            f"{_PREFIX}_signal", "1 while packets are recognised.", status.signal and is_fresh
        )
        yield CounterMetricFamily(f"{_PREFIX}_packets", "Packets received.", status.packets)
        dropped = CounterMetricFamily(
            f"{_PREFIX}_dropped", "Packets and messages that were not used.", labels=["reason"]
        )
        for reason, count in status.dropped.items():
            dropped.add_metric([reason], count)
        yield dropped

        def gauges(name: str, text: str, key: str, values: dict[str, float | None]) -> Metric:
            family = GaugeMetricFamily(f"{_PREFIX}_{name}", text, labels=[key])
            for label, value in values.items():
                if value is not None:
                    family.add_metric([storable(label)], value)
            return family

        works = {each.name: each.name not in status.problems for each in self._outputs}
        yield gauges("output_up", "1 while an output works.", "output", {**works})
        for name, key, text in (
            ("receiver_up", "alive", "1 while a receiver is heard."),
            ("receiver_rate_hertz", "rate_hz", "Packets a second."),
            ("receiver_rssi_dbm", "rssi_dbm", "Signal strength."),
        ):
            values = {link["receiver"]: link.get(key) for link in status.receivers}
            yield gauges(name, text, "receiver", values)
        yield from self._shift(self._history) if self._history else ()

    def _shift(self, history: HistoryWriter) -> Iterator[Metric]:
        now = self._now()
        figures = history.read(lambda each: ShiftReport(each, now).figures(), STUCK_S) or {}
        for name, (key, text) in _OF_THE_SHIFT.items():
            yield GaugeMetricFamily(f"{_PREFIX}_shift_{name}", text, _known(figures.get(key)))
        text = "The present shift's time in each state."
        seconds = GaugeMetricFamily(f"{_PREFIX}_shift_state_seconds", text, labels=["state"])
        for state, key in STATE_KEYS.items():
            seconds.add_metric([state], _known(figures.get(key)))
        yield seconds


def _known(value: float | None) -> float:
    return math.nan if value is None else float(value)
