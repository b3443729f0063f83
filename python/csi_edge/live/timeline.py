"""The events of a whole recording, found by the same recogniser as live ones."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from csi_edge.events.messages import Deviation, Event, Message, SignalLost, Unknown
from csi_edge.events.settings import LiveSettings
from csi_edge.features.samples import as_complex
from csi_edge.live.recognizer import PacketRows, Recognizer
from csi_edge.runtime import Model
from csi_edge.runtime.container import TAUGHT
from csi_edge.streams.recording import Recording
from csi_edge.streams.timing import SECOND

_PACKETS_AT_ONCE = 2048
_LONGEST_PROGRAM = 64  # motions
_IN_ORDER = 0.8  # of the events; a missed or aborted one breaks the order for a round
_TIMES = ("time", "start", "end")


def find_events(
    model: Model, recording: Recording, settings: LiveSettings | None = None
) -> Iterator[Message]:
    """All messages but predictions, with the times that `csi-live` would give them."""
    settings = settings or LiveSettings()
    if model.description.model == TAUGHT or not settings.slides(model.spec):
        settings = replace(settings, predictions_per_s=0.5)  # the hop does not affect these events
    recognizer = Recognizer(model, settings, predictions=False)
    streams = recording.streams
    times = [each.time_ns for each in streams]
    if not recording.timed:
        assumed = recognizer.row_times(max(map(len, streams)))
        times = [assumed[: len(each)] for each in streams]
    # The streams have been chosen, so they go under the model's names.
    infos = [
        replace(each.info, receiver=name, core=0, spatial_stream=0)
        for each, name in zip(streams, model.spec.receivers, strict=True)
    ]
    is_mixed = len({block.dtype for each in streams for block in each.blocks}) > 1
    edges = np.sort(np.concatenate([each[_PACKETS_AT_ONCE::_PACKETS_AT_ONCE] for each in times]))
    bounds = [[0, *np.searchsorted(each, edges), len(each)] for each in times]
    for spans in zip(*map(pairwise, bounds), strict=True):
        parts = []
        for each, info, time_ns, (first, stop) in zip(streams, infos, times, spans, strict=True):
            if first < stop:
                rows = each.take(np.arange(first, stop))
                rows = as_complex(rows) if is_mixed else rows
                parts.append(PacketRows(info, time_ns[first:stop], rows))
        yield from recognizer.feed_rows(parts)
    yield from recognizer.finish()


def describe(model: Model, recording: Recording, settings: LiveSettings) -> dict[str, Any]:
    """What `csi-predict --timeline` prints. Its times count from the recording's start."""
    origin = recording.start / SECOND if recording.timed else 0
    found = list(find_events(model, recording, settings))
    has_rate = recording.timed or model.spec.rate_hz or model.spec.packet_rate_hz
    return {
        "unit": "s" if has_rate else "packets",
        "start_time": round(origin, 3) if recording.timed else None,
        "events": [_from(origin, each) for each in found if isinstance(each, Event)],
        "deviations": [_from(origin, each) for each in found if isinstance(each, Deviation)],
        "notices": [_from(origin, e) for e in found if not isinstance(e, Event | Deviation)],
        "classes": cycle_times(found, model.labels),
        "totals": totals(
            found, recording.runs[-1][1] / SECOND - origin if recording.timed else None
        ),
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
    durations, cycles = defaultdict(list), defaultdict(list)
    last_start: dict[str, float] = {}
    for each in messages:
        if isinstance(each, Event):
            durations[each.label].append(each.end - each.start)
            if each.label in last_start:
                cycles[each.label].append(each.start - last_start[each.label])
            last_start[each.label] = each.start
        elif isinstance(each, SignalLost):
            last_start.clear()  # cycles may have gone unseen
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


def _from(origin: float, message: Message) -> dict[str, Any]:
    found = message.to_dict()
    return found | {key: round(found[key] - origin, 3) + 0.0 for key in _TIMES if key in found}
