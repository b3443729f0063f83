"""The events of a whole recording, found by the same recogniser as live ones."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from csi_edge.events.messages import Event, Message, SignalLost
from csi_edge.events.settings import LiveSettings
from csi_edge.features.samples import as_complex
from csi_edge.live.recognizer import PacketRows, Recognizer
from csi_edge.runtime import Model
from csi_edge.streams.recording import Recording
from csi_edge.streams.timing import SECOND

_PACKETS_AT_ONCE = 2048
_TIMES = ("time", "start", "end")


def find_events(
    model: Model, recording: Recording, settings: LiveSettings | None = None
) -> Iterator[Message]:
    """All messages but predictions, with the times that `csi-live` would give them."""
    settings = settings or LiveSettings()
    if not settings.slides(model.spec):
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
        "notices": [_from(origin, each) for each in found if not isinstance(each, Event)],
        "classes": cycle_times(found, model.labels),
    }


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
