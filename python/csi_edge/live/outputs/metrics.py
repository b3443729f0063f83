"""What Prometheus scrapes from /metrics."""

import math
import time
from collections.abc import Iterator, Sequence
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
from csi_edge.live.cycles import Alarm, CycleTimer
from csi_edge.live.outputs.base import Output

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"  # which every Prometheus reads
_PREFIX = "csi_edge"
_STALE_S = 5.0  # an older status means that recognition stands still
# From 1 s to 17 minutes, each 26% above the last: the step of the R10 series.
_BUCKETS_S = [float(f"{10 ** (step / 10):.3g}") for step in range(31)]


class Metrics(Output, Collector):
    """Counts start at 0 with the process, as Prometheus expects. Only `text` runs elsewhere."""

    name = "metrics"

    def __init__(self, labels: Sequence[str], outputs: Sequence[Output]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        self._outputs, self._timer = outputs, CycleTimer()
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
        self._moving = gauge(
            "moving", "1 while a motion is under way; NaN if the model cannot tell."
        )
        self._alarm = gauge("alarm", "1 while no cycle has come for the time set by --alarm.")
        self._drift = gauge("drift", "How many things differ from training.")
        self._last_cycle.set(math.nan)
        # A series that first appears with a count of 1 shows no increase.
        for label in map(storable, labels):
            self._events.labels(label)
            self._durations.labels(label)
            for kind in get_args(DeviationKind):
                self._deviations.labels(label, kind)
        registry.register(self)
        ProcessCollector(registry=registry)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def send(self, messages: Sequence[Message]) -> None:
        for each in messages:
            if isinstance(each, Prediction):
                self._moving.set(math.nan if each.state == "sliding" else each.state == "moving")
                continue
            cycle_s = self._timer.note(each).of_cell
            if isinstance(each, Event):
                self._events.labels(storable(each.label)).inc()
                self._durations.labels(storable(each.label)).observe(each.end - each.start)
                self._last_event.set(each.end)
                if cycle_s:
                    self._cycles.observe(cycle_s)
                    self._last_cycle.set(cycle_s)
            elif isinstance(each, Deviation):
                self._deviations.labels(storable(each.label), each.kind).inc()
            elif isinstance(each, Unknown):
                self._unknowns.inc()
            elif isinstance(each, SignalLost):
                self._losses.inc()
                self._moving.set(0)
            elif isinstance(each, Alarm):
                self._alarm.set(each.active)
            elif isinstance(each, Drift):
                self._drift.set(len(each.differences))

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
