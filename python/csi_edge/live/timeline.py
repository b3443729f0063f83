"""The events of a whole recording, found by the same recogniser as live ones."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.datasets.options import DataOptions
from csi_edge.events.messages import (
    Deviation,
    Event,
    Message,
    Part,
    SignalLost,
    SignalRestored,
    Unknown,
)
from csi_edge.events.settings import LiveSettings
from csi_edge.features.samples import as_complex
from csi_edge.live.cycles import CycleTimer
from csi_edge.live.recognizer import PacketRows, Recognizer
from csi_edge.runtime import Model
from csi_edge.runtime.container import TAUGHT
from csi_edge.streams.recording import Recording
from csi_edge.streams.store import StoredStream
from csi_edge.streams.timing import SECOND, Times, middle

_PACKETS_AT_ONCE = 2048
_LONGEST_PROGRAM = 64  # motions
_IN_ORDER = 0.8  # of the events; a missed or aborted one breaks the order for a round
_TIMES = ("time", "start", "end")


def find_events(
    model: Model, recording: Recording, settings: LiveSettings | None = None
) -> Iterator[Message]:
    """All messages but predictions, as `csi-live` would give them.

    Where a clock is set back, their times count on, as the recording's do.
    """
    settings = settings or LiveSettings()
    if model.description.model == TAUGHT or not settings.slides(model.spec):
        settings = replace(settings, predictions_per_s=0.5)  # the hop does not affect these events
    streams = recording.streams
    asked_for = streams[0].info.transmitter if streams[0].is_asked_for else None
    recognizer = Recognizer(model, settings, DataOptions(transmitter=asked_for), predictions=False)
    orders = [_arrival(each, recording.period) for each in streams]
    if not recording.timed:
        assumed = recognizer.row_times(max(map(len, streams)))
        orders = [assumed[: len(each)] for each in streams]
    edges = [each[_PACKETS_AT_ONCE::_PACKETS_AT_ONCE] for each in orders]
    for stream, order in zip(streams, orders, strict=True):  # no part is on two clocks
        edges += [] if stream.given_ns is None else [order[1:][np.diff(stream.given_ns) < -SECOND]]
    bounds = [[0, *np.searchsorted(o, np.sort(np.concatenate(edges))), len(o)] for o in orders]
    is_mixed = len({block.dtype for each in streams for block in each.blocks}) > 1
    names, shift_s = model.spec.receivers, 0.0
    for spans in zip(*map(pairwise, bounds), strict=True):
        parts: list[PacketRows] = []
        for stream, name, order, span in zip(streams, names, orders, spans, strict=True):
            parts += _parts(stream, name, order, np.arange(*span), is_mixed)
        for message in recognizer.feed_rows(parts):
            if isinstance(message, SignalRestored):  # on the clock of its first receiver
                lags = (
                    middle(part.order - part.time_ns) / SECOND
                    for part in parts
                    if part.info.receiver == message.receivers[0] and part.order is not None
                )
                shift_s = next(lags, shift_s)
            yield _shifted(message, shift_s)
    yield from (_shifted(message, shift_s) for message in recognizer.finish())


def _arrival(stream: StoredStream, period_ns: int) -> Times:
    """The packets that show a clock to be set back all get one time, but came after it."""
    if stream.given_ns is None:
        return stream.time_ns
    is_behind = np.r_[False, np.diff(stream.time_ns) == 0]
    return np.maximum.accumulate(stream.time_ns + is_behind * np.int64(period_ns // 2))


def _parts(
    stream: StoredStream, name: str, order: Times, packets: NDArray[np.intp], widen: bool
) -> Iterator[PacketRows]:
    """One for each radio channel. The stream has been chosen, so it goes under the model's name."""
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
    times = {
        key: round(at + seconds, 3) + 0.0 for key, at in vars(message).items() if key in _TIMES
    }
    return replace(message, **times) if seconds else message


def describe(model: Model, recording: Recording, settings: LiveSettings) -> dict[str, Any]:
    """What `csi-predict --timeline` prints. Its times count from the recording's start."""
    origin = recording.start / SECOND if recording.timed else 0
    found = [_shifted(each, -origin) for each in find_events(model, recording, settings)]
    has_rate = recording.timed or model.spec.rate_hz or model.spec.packet_rate_hz
    is_taught, parts = model.description.model == TAUGHT, [e for e in found if isinstance(e, Part)]
    counts = {"parts": len(parts), "good_parts": sum(each.good for each in parts)}
    return {
        "unit": "s" if has_rate else "packets",
        "start_time": round(origin, 3) if recording.timed else None,
        "events": [each.to_dict() for each in found if isinstance(each, Event)],
        # A network knows no programs, so it has no parts, rather than none.
        **({"parts": [each.to_dict() for each in parts]} if is_taught else {}),
        "deviations": [each.to_dict() for each in found if isinstance(each, Deviation)],
        "notices": [
            each.to_dict() for each in found if not isinstance(each, Event | Part | Deviation)
        ],
        "classes": cycle_times(found, model.labels),
        "totals": totals(
            found, recording.runs[-1][1] / SECOND - origin if recording.timed else None
        )
        | (counts if is_taught else {}),
    }


def totals(messages: Sequence[Message], recorded: float | None) -> dict[str, Any]:
    """Of the whole cell. It runs during its events, and during cycles that were aborted.

    `cycle` is from one event's start to the next one's. Where the motions come in a fixed order,
    `program` is that order, with the time that it takes to come round.
    """
    unbroken: list[list[Event]] = [[]]
    for each in messages:
        if isinstance(each, SignalLost):
            unbroken.append([])  # cycles may have gone unseen
        elif isinstance(each, Event):
            unbroken[-1].append(each)
    events = [event for part in unbroken for event in part]
    deviations = [each for each in messages if isinstance(each, Deviation)]
    aborted = [each for each in deviations if each.kind == "aborted"]
    return {
        "cycles": len(events),
        "deviations": len(deviations),
        "deviations_by_kind": dict(Counter(each.kind for each in deviations)),
        "unknowns": sum(isinstance(each, Unknown) for each in messages),
        "running": round(sum(e.end - e.start for part in (events, aborted) for e in part), 3),
        "recorded": recorded and round(recorded, 3),
        "cycle": _spread([b.start - a.start for part in unbroken for a, b in pairwise(part)]),
        "program": _program(unbroken),
    }


def _program(unbroken: list[list[Event]]) -> dict[str, Any] | None:
    """The shortest order of motions that most of the events keep, seen three times or more."""
    longest = max(unbroken, key=len)
    for size in range(1, min(len(longest) // 3, _LONGEST_PROGRAM) + 1):
        pairs = [pair for part in unbroken for pair in zip(part, part[size:], strict=False)]
        rounds = [b.start - a.start for a, b in pairs if a.label == b.label]
        if len(rounds) >= _IN_ORDER * len(pairs):
            orders = (
                tuple(e.label for e in longest[n : n + size])
                for n in range(0, len(longest) - size + 1, size)
            )
            return {"labels": list(Counter(orders).most_common(1)[0][0]), "cycle": _spread(rounds)}
    return None


def cycle_times(messages: Sequence[Message], labels: Sequence[str]) -> list[dict[str, Any]]:
    """For each class that occurred: how often, for how long, and how far apart its starts are."""
    durations, cycles = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    timer = CycleTimer()
    for each in messages:
        cycle_s = timer.note(each).of_label
        if isinstance(each, Event):
            durations[each.label].append(each.end - each.start)
            cycles[each.label] += [cycle_s] if cycle_s else []
    return [
        {
            "label": label,
            "count": len(durations[label]),
            "duration": _spread(durations[label]),
            "cycle": _spread(cycles[label]),
        }
        for label in labels
        if label in durations
    ]


def _spread(values: list[float]) -> dict[str, float] | None:
    if not values:
        return None
    figures = {"median": statistics.median(values), "min": min(values), "max": max(values)}
    return {name: round(figure, 3) for name, figure in figures.items()}
