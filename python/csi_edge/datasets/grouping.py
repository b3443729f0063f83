"""Which unlabelled files, each of one receiver, are one recording."""

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.pattern import Pattern
from csi_edge.datasets.recordings import File
from csi_edge.errors import CsiWarning
from csi_edge.features.spec import InputSpec
from csi_edge.streams.selection import device_of
from csi_edge.streams.store import StoredStream
from csi_edge.streams.timing import YEAR_2000

Parts = Mapping[Path, Sequence[StoredStream]]


def group_parts(parts: Parts, spec: InputSpec, options: DataOptions) -> list[list[File]]:
    """Every file once. One that belongs with no other is a group of its own."""
    devices = list(dict.fromkeys(map(device_of, spec.receivers)))
    paths, groups = list(parts), []
    if len(devices) > 1:
        # In the name of a file, a bare number is a receiver only where training had it so.
        by_name = spec.file_per_receiver or not any(map(str.isdigit, devices))
        groups = _by_pattern(paths, options) or (by_name and _by_name(paths, devices)) or []
        groups = groups or _by_time(parts, devices) or _in_turn(paths, devices, spec)
    joined = {file.path for files in groups for file in files}
    return groups + [[File(path)] for path in paths if path not in joined]


def _by_pattern(paths: list[Path], options: DataOptions) -> list[list[File]]:
    pattern, groups = Pattern(options.pattern or ""), defaultdict(list)
    for path in paths:
        values = pattern.match(path) or {}
        if "receiver" not in values:
            return []
        receiver = values.pop("receiver")
        groups[tuple(values.values())].append(File(path, receiver))
    distinct = all(len({file.receiver for file in each}) == len(each) for each in groups.values())
    return list(groups.values()) if distinct else []


def _by_name(paths: list[Path], devices: list[str]) -> list[list[File]]:
    """The files whose paths differ only in a receiver's name."""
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
    # Where some are left over, the number that made a recording may have been that of the take.
    return [] if left and any(map(str.isdigit, devices)) else found


def _by_time(parts: Parts, devices: list[str]) -> list[list[File]]:
    """The files that were recorded at the same time, by the clock."""
    spans = sorted(
        (int(stream.time_ns[0]), int(stream.time_ns[-1]), path)
        for path, (stream, *_) in parts.items()
        if stream.time_ns[0] > YEAR_2000
    )
    together: list[set[Path]] = []
    middle = 0
    for start, stop, path in spans:
        if start > middle:
            together.append(set())
            middle = (start + stop) // 2
        together[-1].add(path)
    groups = []
    for found in together:
        paths = [path for path in parts if path in found]
        heard = [name for path in paths for name in {device_of(t.receiver) for t in parts[path]}]
        if len(set(heard)) == len(heard) >= len(devices):
            groups.append([File(path) for path in paths])
        elif len(paths) == len(devices) and not set(heard) & set(devices):
            groups.append(_named_in_turn(paths, devices))  # every Pi calls itself 10.10.10.10
    return groups


def _in_turn(paths: list[Path], devices: list[str], spec: InputSpec) -> list[list[File]]:
    mentioned = any(name in path.name for path in paths for name in devices if not name.isdigit())
    if spec.file_per_receiver and len(paths) == len(devices) and not mentioned:
        return [_named_in_turn(paths, devices)]
    return []


def _named_in_turn(paths: list[Path], devices: list[str]) -> list[File]:
    roles = ", ".join(f"{path} as {name}" for path, name in zip(paths, devices, strict=True))
    warnings.warn(f"the receivers are taken in turn: {roles}", CsiWarning, stacklevel=2)
    return list(map(File, paths, devices))
