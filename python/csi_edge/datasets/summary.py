"""What a data set holds, for csi-info."""

import statistics
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from csi_edge.datasets.fitting import fit_spec
from csi_edge.datasets.loading import load_dataset
from csi_edge.datasets.options import DataOptions
from csi_edge.features.selection import in_natural_order

_MOST_VALUES = 24


def describe_dataset(path: str | Path, options: DataOptions | None = None) -> dict[str, Any]:
    """Ready for JSON. Rate, window and subcarriers are what training on all of it would use."""
    dataset = load_dataset(path, options)
    spec = fit_spec(dataset)
    tracks = [track for recording in dataset.recordings for track in recording.tracks]
    packets = [len(track) for track in tracks]
    return {
        "labels_from": dataset.layout,
        "simulated": dataset.simulated,
        "recordings": len(dataset.recordings),
        "copies": len(dataset.recordings) - len({e.recording for e in dataset.examples}),
        "windows": len(dataset.examples),
        "classes": _counts(dataset.field("label")),
        "fields": {name: _field_summary(dataset.field(name)) for name in dataset.field_names},
        "receivers": list(spec.receivers),
        "sources": dict(Counter(str(t.source) for t in tracks if t.source.transmitter)),
        "channels": list(spec.radio_channels),
        "packets_per_recording": {
            "min": min(packets),
            "median": statistics.median_high(packets),
            "max": max(packets),
        },
        "rate_hz": spec.rate_hz,
        "window_packets": spec.packets,
        "subcarriers": spec.subcarriers,
        "live_subcarriers": len(spec.features.columns),
        "left_out": list(dataset.left_out),
    }


def _counts(values: Iterable[str]) -> dict[str, int]:
    counts = Counter(values)
    return {value: counts[value] for value in in_natural_order(counts)}


def _field_summary(values: list[str]) -> dict[str, int] | str:
    counts = _counts(values)
    return counts if len(counts) <= _MOST_VALUES else f"{len(counts)} different values"
