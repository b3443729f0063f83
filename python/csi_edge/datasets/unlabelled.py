"""Recordings that a model is asked about."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.pattern import Pattern
from csi_edge.datasets.recordings import File, assemble, read_tracks
from csi_edge.errors import CsiWarning, InputError, blaming
from csi_edge.features.selection import choose_tracks
from csi_edge.features.spec import InputSpec
from csi_edge.features.store import Store
from csi_edge.features.timeline import Timeline


def read_recordings(
    paths: Sequence[str | Path], spec: InputSpec, options: DataOptions | None = None
) -> Iterator[tuple[tuple[str, ...], Timeline]]:
    """Each recording's files, and the timeline whose `windows(spec)` the model takes."""
    options = options or DataOptions()
    for files in group_files(paths, spec, options):
        yield tuple(str(file.path) for file in files), read_timeline(files, spec, options)


def read_timeline(files: Sequence[File], spec: InputSpec, options: DataOptions) -> Timeline:
    tracks = read_tracks(files, options, Store())
    name = ", ".join(str(file.path) for file in files)
    with blaming(name):
        chosen = choose_tracks(tracks, options.stream_choice(spec))
        recording = assemble(chosen, options, spec.receivers)
        recording.check_signal(spec)
    return Timeline(recording, spec.rate_hz)


def group_files(
    paths: Sequence[str | Path], spec: InputSpec, options: DataOptions
) -> list[list[File]]:
    """One file is one recording, unless the model learnt from a file for each receiver.

    Then the files whose paths differ only in a receiver's name go together. Files with no such
    names are one recording, in the order of the model's receivers.
    """
    devices = list(dict.fromkeys(name.partition("/")[0] for name in spec.receivers))
    files = list(map(Path, paths))
    if not spec.file_per_receiver or len(devices) == 1 or len(files) == 1:
        return [[File(path)] for path in files]
    if named := _by_pattern(files, options) or _by_receiver_name(files, devices):
        return named
    mentioned = any(name in path.name for path in files for name in devices if not name.isdigit())
    if mentioned or len(files) != len(devices):
        raise InputError(
            f"{files[0]}: the model takes a file for each of the receivers {', '.join(devices)}, "
            f"but the {len(files)} files do not make whole recordings"
        )
    roles = ", ".join(f"{path} as {name}" for path, name in zip(files, devices, strict=True))
    warnings.warn(f"the receivers are taken in turn: {roles}", CsiWarning, stacklevel=2)
    return [list(map(File, files, devices))]


def _by_pattern(paths: list[Path], options: DataOptions) -> list[list[File]] | None:
    pattern, groups = Pattern(options.pattern or ""), defaultdict(list)
    for path in paths:
        values = pattern.match(path) or {}
        if "receiver" not in values:
            return None
        receiver = values.pop("receiver")
        groups[tuple(values.values())].append(File(path, receiver))
    distinct = all(len({file.receiver for file in each}) == len(each) for each in groups.values())
    return list(groups.values()) if distinct else None


def _by_receiver_name(paths: list[Path], devices: list[str]) -> list[list[File]] | None:
    names = re.compile("|".join(map(re.escape, sorted(devices, key=len, reverse=True))))
    groups: dict[tuple[str, str], dict[str, Path]] = defaultdict(dict)
    for path in paths:
        for match in names.finditer(str(path)):
            groups[match.string[: match.start()], match.string[match.end() :]][match[0]] = path
    # In take1_rx1.pcap either 1 may be the receiver. The last one that makes a recording is.
    whole = [key for key, group in groups.items() if len(group) == len(devices)]
    left, found = set(paths), []
    for key in sorted(whole, key=lambda key: len(key[1])):
        if left.issuperset(groups[key].values()):
            left.difference_update(groups[key].values())
            found.append([File(groups[key][device], device) for device in devices])
    return None if left else found
