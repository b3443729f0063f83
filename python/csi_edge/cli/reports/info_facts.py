"""What csi-info finds out about each kind of path, ready for JSON."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from csi_edge.datasets.inventory import Inventory, is_data_set, take_inventory
from csi_edge.datasets.listing import list_files
from csi_edge.datasets.manifest import spelt_example
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.recordings import File
from csi_edge.errors import CsiWarning, InputError, blaming
from csi_edge.features.spec import InputSpec
from csi_edge.formats import read_chunks, sniff
from csi_edge.formats.capture import StreamInfo
from csi_edge.formats.summary import CaptureSummary, StreamSummary
from csi_edge.runtime.container import TAUGHT, is_model, read_model
from csi_edge.streams.mask import live_columns
from csi_edge.streams.selection import in_natural_order
from csi_edge.streams.store import Store, StoredStream, store_streams
from csi_edge.streams.timing import SECOND, YEAR_2000, Rows, Times, middle, packet_rate

Facts = dict[str, Any]

_GAP_INTERVALS = 5  # a pause this many times the usual interval is a gap
_STRAY_SHARE = 0.05  # of the busiest stream's packets; smaller streams are not drawn
_MASK_SAMPLES = 128


class Panel(NamedTuple):
    """A stretch of a stream to draw, in seconds or packets from its first packet."""

    title: str
    stream: StoredStream
    start: float = 0
    end: float | None = None


class InfoReport(NamedTuple):
    facts: Facts
    panels: Sequence[Panel] = ()


def examine(name: str, options: DataOptions, drawn: bool = False) -> Iterator[InfoReport]:
    path = Path(name)
    if name != "-" and path.is_dir():
        yield from _examine_folder(path, options, drawn)
    elif name == "-" or not path.is_file():
        yield _capture(name, options, drawn)
    elif is_model(path):
        yield _model(path)
    elif is_data_set(path, options):
        yield _dataset(take_inventory(path, options), options)
    else:
        yield _capture(name, options, drawn)


def _examine_folder(folder: Path, options: DataOptions, drawn: bool) -> Iterator[InfoReport]:
    from csi_edge.training.run import is_run, load_run

    if is_run(folder):
        run = load_run(folder)
        facts = {"path": str(folder), "kind": "run", **run.summary()}
        yield InfoReport(facts | _input_facts(run.description.spec))
        return
    inventory = take_inventory(folder, options)
    files = [] if inventory.layout else list_files(folder)
    # Where nothing labels a plain folder's files, each speaks for itself.
    is_plain = all(file.parent == folder for file in files)
    known = [file for file in files if is_plain and (is_model(file) or sniff(file))]
    for file in known:
        yield from examine(str(file), options, drawn)
    if not known:
        yield _dataset(inventory, options)


def _capture(name: str, options: DataOptions, drawn: bool) -> InfoReport:
    summary = CaptureSummary()
    chunks = map(summary.add, read_chunks(name, options.reading))
    # Only a picture needs every packet.
    stored = store_streams((chunk for chunk in chunks if drawn), Store())
    start = min((int(s.time_ns[0]) for s in summary.streams if s.time_ns is not None), default=0)
    streams = []
    for stream in summary.streams:
        sample = stream.sample
        live = _live([(sample, sample.csi[:: len(sample) // _MASK_SAMPLES + 1])])
        streams.append(_stream_facts(stream, live))
    busiest = {each.receiver: each for each in sorted(stored, key=len)}
    most = max(map(len, stored), default=0)
    panels = [
        Panel(f"{Path(summary.source).name}: {each.info.summary()}", each)
        for each in map(busiest.__getitem__, in_natural_order(busiest))
        if len(each) > _STRAY_SHARE * most
    ]
    facts = {
        "path": summary.source,
        "kind": "capture",
        "format": summary.format,
        "start": _date(start),
        "packets": sum(stream.packets for stream in summary.streams) + summary.unlisted_packets,
        "streams": streams,
        "packets_in_unlisted_streams": summary.unlisted_packets,
        "skipped": dict(summary.skipped.most_common()),
        "repaired": dict(summary.repaired),
        "problems": summary.problems + _without_signal(streams),
        "why": summary.why,
    }
    return InfoReport(facts, panels)


def _without_signal(streams: Sequence[Facts]) -> list[str]:
    """A radio or an antenna may send packets and measure nothing."""
    if not (count := sum(not s["live_subcarriers"] and s["packets"] > 2 for s in streams)):
        return []
    return [f"{count} of {len(streams)} streams are frozen or dead: their amplitudes never change"]


def _live(samples: Sequence[tuple[StreamInfo, Rows]]) -> Sequence[int]:
    try:
        return live_columns(samples)
    except InputError:  # here, no signal at all is an answer
        return ()


def _stream_facts(stream: StreamSummary, live: Sequence[int]) -> Facts:
    sample = stream.sample
    identity = ("receiver", "transmitter", "frame_type", "core", "spatial_stream")
    return {
        **{
            name: getattr(sample, name)
            for name in (*identity, "chip", "header", "channel", "layout")
        },
        "packets": stream.packets,
        "subcarriers": len(sample.tones),
        "has_phase": sample.has_phase,
        "live_subcarriers": len(live),
        "live_tones": [int(sample.tones[column]) for column in live],
        "suspect_packets": stream.suspect,
        "rssi_dbm": _rssi_facts(stream.rssi),
        "timing": _timing_facts(stream.time_ns),
    }


def _rssi_facts(counts: Counter[int]) -> Facts | None:
    if not counts:
        return None
    levels = sorted(counts)
    median = np.searchsorted(np.cumsum([counts[level] for level in levels]), counts.total() / 2)
    return {"min": levels[0], "median": levels[median], "max": levels[-1]}


def _timing_facts(time_ns: Times | None) -> Facts | None:
    """The rate is the sender's pace, and jitter the intervals' deviation: both without gaps."""
    if time_ns is None or not (rate_hz := packet_rate(time_ns)):
        return None
    intervals = np.diff(time_ns)
    gaps = intervals > _GAP_INTERVALS * SECOND / rate_hz
    steady = intervals[~gaps & (intervals >= 0)].astype(np.float32)
    duration_s = (int(time_ns.max()) - int(time_ns.min())) / SECOND
    return {
        "duration_s": duration_s,
        "rate_hz": rate_hz,
        "mean_rate_hz": len(intervals) / duration_s,
        "jitter_ms": float(steady.std()) / 1e6,
        "gaps": int(gaps.sum()),
        "longest_interval_ms": int(intervals.max()) / 1e6,
        "steps_back": int(np.sum(intervals < 0)),
    }


def _dataset(inventory: Inventory, options: DataOptions) -> InfoReport:
    from csi_edge.datasets.loading import load_inventory

    dataset = load_inventory(inventory, options)
    if dataset.layout == "folders" and len(dataset.labels) == 1 and not options.where:
        warnings.warn(
            f"{inventory.path}: has only the class {dataset.labels[0]}; if the files' names hold "
            "the classes, give --pattern, or label them with --write-manifest",
            CsiWarning,
            stacklevel=2,
        )
    leading = [recording.streams[0] for recording in dataset.recordings]
    live = _live(
        [(stored.info, stored.sample()) for stored in leading[:: len(leading) // _MASK_SAMPLES + 1]]
    )
    facts = {
        "path": str(inventory.path),
        "kind": "data set",
        "labelled_by": dataset.layout,
        "why": inventory.why | _why_read_so(inventory.entries[0].files[0], dataset.options),
        "simulated": dataset.simulated,
        "recordings": len(leading),
        "windows": len(dataset.examples),
        "receivers": list(dataset.receivers),
        **{
            f"{name}s": _tally([getattr(stored.info, name) for stored in leading])
            for name in ("chip", "header", "channel", "transmitter")
        },
        "subcarriers": leading[0].subcarriers,
        "live_subcarriers": len(live),
        "packets_per_recording": _spread([len(stored) for stored in leading]),
        "rate_hz": _spread([stored.rate_hz for stored in leading if stored.rate_hz]),
        "classes": _tally(dataset.field("label")),
        "fields": {name: _tally(dataset.field(name)) for name in dataset.field_names},
        "skipped": dataset.skipped,
        "left_out": list(dataset.left_out),
        "inventory": list(_rows(inventory)),
    }
    firsts = {example.label: example for example in reversed(dataset.examples)}
    panels = [
        _span_panel(f"{label}: {example.file}", leading[example.number], example.span)
        for label in dataset.labels
        for example in [firsts[label]]
    ]
    return InfoReport(facts, panels)


def _rows(inventory: Inventory) -> Iterator[Facts]:
    numbers = {files: number for number, files in enumerate(inventory.recordings, 1)}
    for entry in inventory.entries:
        for file in entry.files:
            yield {
                "file": f"{file.path}{spelt_example(file.example)}",
                "receiver": file.receiver,
                "recording": numbers[entry.files],
                "label": entry.label,
                "segment": entry.segment.place if entry.segment else None,
                "fields": entry.fields,
                "why": inventory.why_of(entry),
            }


def _why_read_so(file: File, options: DataOptions) -> dict[str, str]:
    """Of a set's first file, if it is a table. The others are read alike."""
    with suppress(InputError), warnings.catch_warnings(action="ignore", category=CsiWarning):
        return next(file.chunks(options.reading)).why
    return {}


def _span_panel(title: str, stream: StoredStream, span: tuple[int, int]) -> Panel:
    unit, first = SECOND if stream.timed else 1, int(stream.time_ns[0])
    return Panel(title, stream, (span[0] - first) / unit, (span[1] - first) / unit)


def _model(path: Path) -> InfoReport:
    file = read_model(path)
    description = file.description
    facts = {
        "path": str(path),
        "kind": "model",
        "format": file.format,
        "version": description.version,
        "bytes": path.stat().st_size,
        "model": description.model,
        "precision": description.precision,
        "simulated": description.simulated,
        "training_recordings": len(description.training_hashes),
        "pattern": description.data_options.get("pattern"),
    }
    if description.model == TAUGHT:
        from csi_edge.runtime.taught import TaughtModel

        with blaming(path):
            model = TaughtModel(path, file)
        del facts["training_recordings"]
        facts |= {"tolerance": model.cell.tolerance, "programs": model.programs()}
        facts["motions"] = model.summary()
    return InfoReport(facts | _input_facts(description.spec))


def _input_facts(spec: InputSpec) -> Facts:
    features = asdict(spec.features)
    return {
        "labels": list(spec.labels),
        "input_shape": list(spec.input_shape),
        "receivers": list(spec.receivers),
        "rate_hz": spec.rate_hz,
        "window_s": spec.packets / spec.rate_hz if spec.rate_hz else None,
        "channels": list(spec.radio_channels),
        "sources": [str(source) for source in spec.sources],
        "live_subcarriers": len(features.pop("columns")),
        "features": features,
    }


def _date(time_ns: int) -> str | None:
    if time_ns < YEAR_2000:
        return None
    return datetime.fromtimestamp(time_ns // SECOND, UTC).isoformat()


def _tally(values: Sequence[str | None]) -> dict[str, int]:
    counts = Counter(value for value in values if value)
    return {value: counts[value] for value in in_natural_order(counts)}


def _spread(values: Sequence[float]) -> Facts | None:
    if not values:
        return None
    return {"min": min(values), "median": middle(np.array(values)), "max": max(values)}
