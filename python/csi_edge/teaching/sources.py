"""Reading the recordings that are taught from, into a compact form: band amplitudes by frame."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csi_edge.cycles.frames import Flags, Floats, band_amplitudes, read_bands
from csi_edge.datasets.fitting import fit_spec, spec_of_recordings
from csi_edge.datasets.layouts import list_files
from csi_edge.datasets.loading import load_dataset
from csi_edge.datasets.manifest_search import find_manifests
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.simulator.radio import TRANSMITTER
from csi_edge.datasets.unlabelled import read_recordings
from csi_edge.errors import InputError, blaming
from csi_edge.features.spec import InputSpec
from csi_edge.formats import sniff
from csi_edge.streams.recording import Recording, Timeline
from csi_edge.teaching.encoding import ticks_per_frame
from csi_edge.teaching.material import Stretch

_LEAST_RUN_S = 1.5
_LEAST_RATE_HZ = 5.0
_PROBES, _PROBE_S = 40, 2.0  # stretches that show how fast the signal changes
_UNUSED_WINDOW = "16"  # packets; a data set would choose its windows, and warn of them
_UNIX_TIME_NS = 10**18  # 2001; an earlier time is that of a board's own clock


class FootageRun(NamedTuple):
    """An unbroken part of a recording."""

    files: tuple[str, ...]
    start_s: float  # of its first frame, from the recording's first packet
    bands: Floats  # (receivers, frames, bands), kept in half precision
    heard: Flags


@dataclass
class Footage:
    """All that was read. Its frames count through the runs, one after the other."""

    spec: InputSpec
    ticks_per_frame: int
    runs: list[FootageRun] = field(default_factory=list)
    labelled: dict[str, list[Stretch]] = field(default_factory=dict)
    frames: int = 0
    simulated: bool = False
    channels: tuple[str, ...] = ()  # of the radio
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
        for first, stop in timeline.runs:
            if (count := (stop - first) // per_frame) < _LEAST_RUN_S * self.rate_hz:
                continue
            bands, heard = read_bands(timeline, first, count, self.spec.features, per_frame)
            # A copy of a recording would repeat all that is in it.
            if (fingerprint := bands[:, :: count // 8 + 1].tobytes()) in self._seen:
                continue
            self._seen.add(fingerprint)
            self.runs.append(FootageRun(files, first / per_frame / self.rate_hz, bands, heard))
            for label, span in labels:
                start, end = np.clip(
                    (np.array(timeline.ticks(span)) - first) // per_frame, 0, count
                )
                if start < end:
                    stretch = Stretch(self.frames + int(start), self.frames + int(end))
                    self.labelled.setdefault(label, []).append(stretch)
            self.frames += count


def read_footage(
    paths: Sequence[Path], options: DataOptions, known: tuple[InputSpec, int] | None = None
) -> Footage:
    """`known` is an earlier model's description and ticks per frame, which then stay."""
    if _is_labelled(paths, options):
        footage = _read_labelled(paths, options, known)
    else:
        files = [file for path in paths for file in _captures(path)]
        footage = _read_unlabelled(files, options, known)
    if not footage.runs:
        raise InputError(f"{paths[0]}: is too short to hold a cycle")
    return footage


def _is_labelled(paths: Sequence[Path], options: DataOptions) -> bool:
    """A folder is, if it has a manifest or a folder for each class."""
    if options.manifest or "{label}" in (options.pattern or ""):
        return True
    for folder in filter(Path.is_dir, paths):
        files = list_files(folder)
        if any(file.parent != folder for file in files) or find_manifests(folder, files):
            return True
    return False


def _captures(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = list_files(path)
    if not files:
        raise InputError(f"{path}: holds no recordings")
    return [file for file in files if sniff(file)] or files


def _read_labelled(
    paths: Sequence[Path], options: DataOptions, known: tuple[InputSpec, int] | None
) -> Footage:
    if len(paths) > 1:
        raise InputError("labelled recordings are one folder; to teach without labels, name files")
    dataset = load_dataset(paths[0], replace(options, window=_UNUSED_WINDOW), known and known[0])
    footage = Footage(*known) if known else _fitted(fit_spec(dataset), dataset.recordings[0])
    for recording, labels in zip(dataset.recordings, dataset.labelled, strict=True):
        files = tuple(dict.fromkeys(stream.file for stream in recording.streams))
        footage.add(files, recording, labels)
    return footage


def _read_unlabelled(
    files: list[Path], options: DataOptions, known: tuple[InputSpec, int] | None
) -> Footage:
    if known:
        return _filled(Footage(*known), read_recordings(files, known[0], options))
    # The largest file is the likeliest to show all receivers, and movement.
    largest = max(files, key=lambda file: file.stat().st_size if file.is_file() else 0)
    own = next(read_recordings([largest], None, options))
    recording = own[1].recording
    with blaming(largest):
        receivers = tuple(stream.receiver for stream in recording.streams)
        footage = _fitted(spec_of_recordings([recording], receivers, own[1].rate_hz), recording)
    at = files.index(largest)
    before, after = (
        read_recordings(e, footage.spec, options) for e in (files[:at], files[at + 1 :])
    )
    twins: list[Recording] = []
    _filled(footage, _noting_twins(chain(before, [own], after), recording, twins))
    if len(twins) < 2:
        return footage
    names = [stream.receiver for each in twins for stream in each.streams]
    if len(set(names)) < len(names):  # every Pi calls itself 10.10.10.10
        names = _differing_parts([each.name for each in twins])
    spec = replace(footage.spec, receivers=tuple(names), file_per_receiver=True, rssi_dbm=())
    return _filled(Footage(spec, footage.ticks_per_frame), read_recordings(files, spec, options))


def _filled(footage: Footage, found: Iterable[tuple[tuple[str, ...], Timeline]]) -> Footage:
    for files, timeline in found:
        footage.add(files, timeline.recording)
    return footage


def _noting_twins(
    found: Iterable[tuple[tuple[str, ...], Timeline]], own: Recording, twins: list[Recording]
) -> Iterator[tuple[tuple[str, ...], Timeline]]:
    """Files that were recorded at the same time as `own` are those of other receivers."""
    start, stop = own.runs[0][0], own.runs[-1][1]
    real_times = start > _UNIX_TIME_NS and own.streams[0].source.transmitter != TRANSMITTER
    for files, timeline in found:
        other = timeline.recording
        shared = min(stop, other.runs[-1][1]) - max(start, other.start)
        is_copy = np.array_equal(own.streams[0].sample(), other.streams[0].sample())
        named_apart = other.streams[0].receiver != own.streams[0].receiver
        together = shared > 0.8 * (stop - start) and (real_times or named_apart) and not is_copy
        if other is own or (together and len(own.streams) == 1):
            twins.append(other)
        yield files, timeline


def _differing_parts(names: list[str]) -> list[str]:
    """Of pi1.pcap and pi2.pcap: pi1 and pi2."""
    words = [re.split(r"[\W_]+", name) for name in names]
    shared = set(words[0]).intersection(*words)
    return ["_".join(word for word in each if word not in shared) or "_" for each in words]


def _fitted(spec: InputSpec, recording: Recording) -> Footage:
    if spec.rate_hz is None:
        raise InputError("has no packet times, so nothing can be timed; give --packet-rate")
    if spec.rate_hz < _LEAST_RATE_HZ:
        raise InputError(
            f"has {spec.rate_hz:.2g} packets a second, and following needs {_LEAST_RATE_HZ:g}"
        )
    timeline, ticks = Timeline(recording, spec.rate_hz), round(_PROBE_S * spec.rate_hz)
    probes = [
        band_amplitudes(
            timeline.cut(first, ticks), timeline.measured(first, ticks), spec.features, 1
        )
        for start, stop in timeline.runs
        for first in range(start, stop - ticks, max(ticks, timeline.length // _PROBES))
    ]
    return Footage(spec, ticks_per_frame([bands for bands, _ in probes], spec.rate_hz))
