"""Reading the recordings that are taught from, into a compact form: band amplitudes by frame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csi_edge.cycles.frames import Flags, Floats, read_bands
from csi_edge.datasets.dataset import Dataset
from csi_edge.datasets.entries import Entry
from csi_edge.datasets.fitting import fit_spec, spec_of_recordings
from csi_edge.datasets.inventory import Inventory, is_data_set, join_by_listening, take_inventory
from csi_edge.datasets.loading import load_inventory
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.recordings import File, Files
from csi_edge.datasets.simulator.radio import TRANSMITTER
from csi_edge.datasets.spans import length_in_packets
from csi_edge.datasets.unlabelled import read_recordings
from csi_edge.datasets.window import Labelled, show_lasting_activity
from csi_edge.errors import InputError, blaming
from csi_edge.features.spec import FrameSource, InputSpec
from csi_edge.streams.recording import Recording, Timeline
from csi_edge.streams.timing import SECOND
from csi_edge.teaching.encoding import ticks_per_frame
from csi_edge.teaching.recorded import Stretch

_LEAST_RUN_S = 1.5
_LEAST_RATE_HZ = 5.0
_EARLIEST_DATE_S = 10**9  # in 2001. Smaller times count from a boot or the start of the recording
_PROBES, _PROBE_S = 40, 2.0  # stretches that show how fast the signal changes
_UNUSED_WINDOW = "16"  # packets; a data set would choose its windows, and warn of them


class BandsRun(NamedTuple):
    """An unbroken part of a recording."""

    files: tuple[str, ...]
    start_s: float  # of its first frame, from the recording's first packet
    bands: Floats  # (receivers, frames, bands), kept in half precision
    heard: Flags
    recorded_at: float | None = None  # the Unix time of the recording's first packet


@dataclass
class TeachingData:
    """All that was read. Its frames count through the runs, one after the other."""

    spec: InputSpec
    ticks_per_frame: int
    runs: list[BandsRun] = field(default_factory=list)
    labelled: dict[str, list[Stretch]] = field(default_factory=dict)
    frames: int = 0
    simulated: bool = False
    channels: tuple[str, ...] = ()  # of the radio
    sources: tuple[FrameSource, ...] = ()
    _seen: set[bytes] = field(default_factory=set)

    @property
    def rate_hz(self) -> float:
        """Of the frames."""
        assert self.spec.rate_hz
        return self.spec.rate_hz / self.ticks_per_frame

    def add(
        self,
        files: tuple[str, ...],
        recording: Recording,
        labels: Sequence[tuple[str, tuple[int, int]]] = (),
    ) -> None:
        timeline, per_frame = Timeline(recording, self.spec.rate_hz), self.ticks_per_frame
        with blaming(files[0]):
            timeline.check(self.spec)
        self.simulated |= recording.streams[0].source.transmitter == TRANSMITTER
        self.channels += tuple(channel for each in recording.streams for channel in each.channels)
        self.sources += tuple(each.source for each in recording.streams if each.source.transmitter)
        has_date = recording.timed and recording.start > _EARLIEST_DATE_S * SECOND
        recorded_at = recording.start / SECOND if has_date else None
        for first, stop in timeline.runs:
            if (count := (stop - first) // per_frame) < _LEAST_RUN_S * self.rate_hz:
                continue
            bands, heard = read_bands(timeline, first, count, self.spec.features, per_frame)
            # A copy of a recording would repeat all that is in it.
            if (fingerprint := bands[:, :: count // 8 + 1].tobytes()) in self._seen:
                continue
            self._seen.add(fingerprint)
            start_s = first / per_frame / self.rate_hz
            self.runs.append(BandsRun(files, start_s, bands, heard, recorded_at))
            for label, span in labels:
                start, end = np.clip(
                    (np.array(timeline.ticks(span)) - first) // per_frame, 0, count
                )
                if start < end:
                    stretch = Stretch(self.frames + int(start), self.frames + int(end))
                    self.labelled.setdefault(label, []).append(stretch)
            self.frames += count


def read_teaching_data(
    paths: Sequence[Path], options: DataOptions, known: tuple[InputSpec, int] | None = None
) -> TeachingData:
    """`known` is an earlier model's description and ticks per frame, which then stay."""
    inventories = {path: _inventory(path, options) for path in paths}
    if labelled := [each for each in inventories.values() if each and each.layout]:
        if len(paths) > 1:
            raise InputError(
                "labelled recordings are one folder; to teach without labels, name files"
            )
        data = _read_labelled(labelled[0], options, known)
    else:
        found = [each.recordings if each else [(File(path),)] for path, each in inventories.items()]
        data = _read_unlabelled(list(chain(*found)), options, known)
    if not data.runs:
        raise InputError(f"{paths[0]}: is too short to hold a cycle")
    return data


def _inventory(path: Path, options: DataOptions) -> Inventory | None:
    """None for a recording that is simply given, whatever labels it may carry."""
    has_labels = "{label}" in (options.pattern or "") or (
        path.is_file() and is_data_set(path, options)
    )
    if not (path.is_dir() or has_labels):
        return None
    if not (inventory := take_inventory(path, options)).entries:
        raise InputError(f"{path}: holds no recordings")
    return inventory


def _read_labelled(
    inventory: Inventory, options: DataOptions, known: tuple[InputSpec, int] | None
) -> TeachingData:
    dataset = load_inventory(inventory, replace(options, window=_UNUSED_WINDOW), known and known[0])
    data = TeachingData(*known) if known else _fitted(fit_spec(dataset), dataset.recordings[0])
    if inventory.layout == "folders" and data.spec.rate_hz:
        _refuse_shifts(dataset, data.spec.rate_hz)
    for recording, labels in zip(dataset.recordings, dataset.labelled, strict=True):
        files = tuple(dict.fromkeys(stream.file for stream in recording.streams))
        data.add(files, recording, labels)
    return data


def _refuse_shifts(dataset: Dataset, rate_hz: float) -> None:
    """Folders with names that we do not know for days or places still show it by their takes."""
    takes = [
        Labelled(Entry((), label), recording, span)
        for recording, labels in zip(dataset.recordings, dataset.labelled, strict=True)
        for label, span in labels
    ]
    lengths = [length_in_packets(take.recording, take.span, rate_hz) for take in takes]
    if show_lasting_activity(takes, lengths, rate_hz):
        raise InputError(
            f"{dataset.path}: its folders, such as {dataset.labels[0]}, would name the motions, "
            "but their takes do not show one motion each; to teach without labels, name the files "
            "or those folders, and if each take is one cycle, give --pattern '{label}/*'"
        )


def _read_unlabelled(
    recordings: list[Files], options: DataOptions, known: tuple[InputSpec, int] | None
) -> TeachingData:
    if known:
        return _filled(TeachingData(*known), read_recordings(recordings, known[0], options))
    recordings = join_by_listening(recordings, options)
    # The largest is the likeliest to show all receivers, and movement.
    largest = max(
        recordings, key=lambda fs: sum(f.path.stat().st_size for f in fs if f.path.is_file())
    )
    own = next(read_recordings([largest], None, options))
    recording = own[1].recording
    with blaming(largest[0].path):
        receivers = tuple(stream.receiver for stream in recording.streams)
        spec = spec_of_recordings([recording], receivers, own[1].rate_hz)
        data = _fitted(replace(spec, file_per_receiver=len(largest) > 1), recording)
    at = recordings.index(largest)
    before, after = (
        read_recordings(each, data.spec, options)
        for each in (recordings[:at], recordings[at + 1 :])
    )
    return _filled(data, chain(before, [own], after))


def _filled(data: TeachingData, found: Iterable[tuple[tuple[str, ...], Timeline]]) -> TeachingData:
    for files, timeline in found:
        data.add(files, timeline.recording)
    return data


def _fitted(spec: InputSpec, recording: Recording) -> TeachingData:
    if spec.rate_hz is None:
        raise InputError("has no packet times, so nothing can be timed; give --packet-rate")
    if spec.rate_hz < _LEAST_RATE_HZ:
        raise InputError(
            f"has {spec.rate_hz:.2g} packets a second, and following needs {_LEAST_RATE_HZ:g}"
        )
    timeline, ticks = Timeline(recording, spec.rate_hz), round(_PROBE_S * spec.rate_hz)
    probes = [
        read_bands(timeline, first, ticks, spec.features, 1)
        for start, stop in timeline.runs
        for first in range(start, stop - ticks, max(ticks, timeline.length // _PROBES))
    ]
    return TeachingData(spec, ticks_per_frame(probes, spec.rate_hz))
