"""The events of a whole recording, found by the same recogniser as live ones."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.datasets.options import DataOptions
from csi_edge.events.activity import Activity, Internal, Worked
from csi_edge.events.messages import (
    Deviation,
    Event,
    Message,
    Part,
    SignalLost,
    SignalRestored,
)
from csi_edge.events.settings import LiveSettings
from csi_edge.features.samples import as_complex
from csi_edge.history.calendar import Calendar
from csi_edge.history.hours import spread
from csi_edge.history.report import FIGURES, Figures, report_on_rows
from csi_edge.history.schema import storable
from csi_edge.live.cell import CellMonitor, TimedPart
from csi_edge.live.recognizer import PacketRows, Recognizer, for_events_alone
from csi_edge.live.rows import RowMaker
from csi_edge.runtime import Model
from csi_edge.streams.recording import Recording
from csi_edge.streams.store import StoredStream
from csi_edge.streams.timing import SECOND, Times, middle

_PACKETS_AT_ONCE = 2048
_LONGEST_PROGRAM = 64  # motions
_IN_ORDER = 0.8  # of the events; a missed or aborted one breaks the order for a round
_TIMES = ("time", "start", "end", "signal_start")


def find_events(
    model: Model,
    recording: Recording,
    settings: LiveSettings | None = None,
    activity: bool = False,
) -> Iterator[Message]:
    """All messages but predictions, as `csi-live` would give them.

    Where a clock is set back, their times count on, as the recording's do.
    """
    settings, first = for_events_alone(model, settings or LiveSettings()), recording.streams[0]
    options = DataOptions(transmitter=first.info.transmitter if first.is_asked_for else None)
    recognizer = Recognizer(model, settings, options, predictions=False, activity=activity)
    shift_s = 0.0
    for batch in _batches(recording, model.spec.receivers, recognizer):
        for message in recognizer.feed_rows(batch):
            if isinstance(message, SignalRestored):  # on the clock of its first receiver
                lags = (
                    middle(each.order - each.time_ns) / SECOND
                    for each in batch
                    if each.info.receiver == message.receivers[0] and each.order is not None
                )
                shift_s = next(lags, shift_s)
            yield _shifted(message, shift_s)
    yield from (_shifted(message, shift_s) for message in recognizer.finish())


def _batches(
    recording: Recording, names: Sequence[str], recognizer: Recognizer
) -> Iterator[list[PacketRows]]:
    """All streams' packets, a stretch of time at once. No stretch holds a clock's step back."""
    streams = recording.streams
    orders = [_arrival(each, recording.period) for each in streams]
    if not recording.timed:
        assumed = recognizer.row_times(max(map(len, streams)))
        orders = [assumed[: len(each)] for each in streams]
    edges = [each[_PACKETS_AT_ONCE::_PACKETS_AT_ONCE] for each in orders]
    for stream, order in zip(streams, orders, strict=True):
        edges += [] if stream.given_ns is None else [order[1:][np.diff(stream.given_ns) < -SECOND]]
    bounds = [[0, *np.searchsorted(o, np.sort(np.concatenate(edges))), len(o)] for o in orders]
    is_mixed = len({block.dtype for each in streams for block in each.blocks}) > 1
    for spans in zip(*map(pairwise, bounds), strict=True):
        batch: list[PacketRows] = []
        for stream, name, order, span in zip(streams, names, orders, spans, strict=True):
            batch += _by_channel(stream, name, order, np.arange(*span), is_mixed)
        yield batch


def _arrival(stream: StoredStream, period_ns: int) -> Times:
    """Times that put the packets in their order of arrival. Where a clock was set back, the stored
    times stand still for some packets, which are moved half a period later so that they sort after
    the step."""
    if stream.given_ns is None:
        return stream.time_ns
    is_behind = np.r_[False, np.diff(stream.time_ns) == 0]
    return np.maximum.accumulate(stream.time_ns + is_behind * np.int64(period_ns // 2))


def _by_channel(
    stream: StoredStream, name: str, order: Times, packets: NDArray[np.intp], widen: bool
) -> Iterator[PacketRows]:
    """These packets, divided by their radio channel. They get the model's name for the receiver,
    since the stream has already been matched to it."""
    info = replace(stream.info, receiver=name, board=None, core=0, spatial_stream=0)
    on_channels = [(info, packets)] if len(packets) else []
    if stream.chanspecs is not None:
        own = stream.chanspecs[packets]
        on_channels = [
            (replace(info, chanspec=None if each < 0 else each), packets[own == each])
            for each in set(own.tolist())
        ]
    for info, some in on_channels:
        rows = as_complex(stream.take(some)) if widen else stream.take(some)
        sequence = stream.sequence[some] if len(stream.sequence) else None
        given_ns = order if stream.given_ns is None else stream.given_ns
        yield PacketRows(info, given_ns[some], rows, None, sequence, order[some])


def _shifted(message: Message, seconds: float) -> Message:
    def later(moment: float) -> float:
        return round(moment + seconds, 3) + 0.0

    if not seconds:
        return message
    times: dict[str, Any] = {key: later(at) for key, at in vars(message).items() if key in _TIMES}
    if isinstance(message, Worked):
        times["stalls"] = tuple((later(halt), later(on)) for halt, on in message.stalls)
    elif isinstance(message, Activity):
        progress, now = message.progress, message.progress.under_way
        now = now and now._replace(start=later(now.start), advanced=later(now.advanced))
        times["progress"] = progress._replace(judged=later(progress.judged), under_way=now)
    return replace(message, **times)


def describe(model: Model, recording: Recording, settings: LiveSettings) -> dict[str, Any]:
    """What `csi-predict --timeline` prints. Its times count from the recording's start."""
    origin = recording.start / SECOND if recording.timed else 0
    told = [_shifted(each, -origin) for each in find_events(model, recording, settings, True)]
    has_rate = recording.timed or model.spec.rate_hz or model.spec.packet_rate_hz
    recorded = round(recording.runs[-1][1] / SECOND - origin, 3) if recording.timed else None
    return {
        "unit": "s" if has_rate else "packets",
        "start_time": round(origin, 3) if recording.timed else None,
        **report_on(model, told, recorded),
    }


def report_on(model: Model | None, told: Sequence[Message], recorded: float | None) -> Figures:
    """The figures are those that a history of these messages would give."""
    cell, rows = CellMonitor(model), RowMaker()
    found = cell.follow(told) + cell.states.finish()
    until = recorded or cell.states.now or 0.0
    stored = (row for each in found for row in rows.rows(each))
    figures, of_labels, stops = report_on_rows(stored, 0, until, Calendar())
    listed = Event, Part, Deviation, Internal
    return {
        "events": [each.to_dict() for each in told if isinstance(each, Event)],
        "parts": [each.part.to_dict() for each in found if isinstance(each, TimedPart)],
        "deviations": [each.to_dict() for each in told if isinstance(each, Deviation)],
        "notices": [each.to_dict() for each in told if not isinstance(each, listed)],
        "stops": [{"start": a, "end": b, "seconds": round(b - a, 1)} for a, b in stops],
        "classes": [
            {"label": label, "count": own["events"], **own}
            for label in (model.labels if model else of_labels)
            if (own := of_labels.get(storable(label))) and own["events"]
        ],
        "totals": figures
        | {
            "cycles": figures["events"],
            "deviations": sum(figures["deviations"].values()),
            "deviations_by_kind": figures["deviations"],
            "running": figures["moving_s"],
            "recorded": recorded,
            "program": _program(told),
        },
    }


def _program(messages: Sequence[Message]) -> dict[str, Any] | None:
    """The shortest order of motions that most of the events keep, seen three times or more, and
    the time that it takes to come round."""
    unbroken: list[list[Event]] = [[]]
    for each in messages:
        if isinstance(each, SignalLost):
            unbroken.append([])  # cycles may have gone unseen
        elif isinstance(each, Event):
            unbroken[-1].append(each)
    longest = max(unbroken, key=len)
    for size in range(1, min(len(longest) // 3, _LONGEST_PROGRAM) + 1):
        pairs = [pair for some in unbroken for pair in zip(some, some[size:], strict=False)]
        rounds = [b.start - a.start for a, b in pairs if a.label == b.label]
        if len(rounds) >= _IN_ORDER * len(pairs):
            orders = (
                tuple(e.label for e in longest[n : n + size])
                for n in range(0, len(longest) - size + 1, size)
            )
            cycle = dict(zip(FIGURES, spread(rounds), strict=True))
            return {"labels": list(Counter(orders).most_common(1)[0][0]), "cycle": cycle}
    return None
