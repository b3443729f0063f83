"""Which files are one recording, each of them made by one receiver."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

from csi_edge.datasets.entries import Entry
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.pattern import Pattern
from csi_edge.datasets.recordings import File, Files
from csi_edge.datasets.simulator.radio import TRANSMITTER
from csi_edge.errors import CsiWarning, InputError, brief
from csi_edge.formats import ReadOptions, read_chunks
from csi_edge.streams.recording import Span
from csi_edge.streams.selection import device_of, receiver_name
from csi_edge.streams.timing import YEAR_2000, Times

T = TypeVar("T")

RECEIVER = re.compile(r"(?<![a-z])(?:rx|receiver|sniffer)[-_ ]?[0-9]{1,2}(?![0-9])", re.IGNORECASE)
# Names such as pi1 or node2 may also number takes, so they join no files, but share a split.
DEVICE = re.compile(
    r"(?<![a-z])(?:r?pi|raspi|raspberry(?:pi)?|rx|receiver|sniffer|node|esp(?:32)?|board|nic|ant"
    r"|antenna|dev|device|sensor|link|monitor|ap)(?:[-_ ]?[0-9]{1,3}|[-_ ]?[a-h])(?![a-z0-9])"
    r"|(?<![0-9])[0-9]{1,3}(?:\.[0-9]{1,3}){3}(?![0-9])",
    re.IGNORECASE,
)
_SAME_TAKE = 0.8  # of its time


class Heard(NamedTuple):
    """What a file's packets say of its receiver."""

    span: Span  # in Unix time
    devices: frozenset[str]
    checksum: int | None = None  # of its first packet, which its copies share
    is_simulated: bool = False  # then its times are made up


def heard_in(streams: Iterable[tuple[str, Times | None]]) -> Heard | None:
    """Sums up streams, given as receiver and times. None if no stream has Unix times."""
    devices, ends = set(), list[int]()
    for receiver, time_ns in streams:
        devices.add(device_of(receiver))
        if time_ns is not None and len(unix := time_ns[time_ns > YEAR_2000]):
            ends += int(unix.min()), int(unix.max())
    return Heard((min(ends), max(ends) + 1), frozenset(devices)) if ends else None


def listen(path: Path, reading: ReadOptions) -> Heard | None:
    """Reads a file for its times and devices. Its faults are left for the later, real reading."""
    with suppress(InputError), warnings.catch_warnings(action="ignore", category=CsiWarning):
        streams = (stream for chunk in read_chunks(path, reading) for stream in chunk.streams)
        first = next(streams)
        if heard := heard_in((receiver_name(s), s.time_ns) for s in chain([first], streams)):
            checksum, is_simulated = hash(first.csi[0].tobytes()), first.transmitter == TRANSMITTER
            return heard._replace(checksum=checksum, is_simulated=is_simulated)
    return None


@dataclass(frozen=True)
class Parts:
    """Files that may each hold one receiver of a recording."""

    paths: Sequence[Path]
    options: DataOptions
    heard: Mapping[Path, Heard] = field(default_factory=dict)  # of those that have been read
    devices: Sequence[str] = ()  # a model's, if there is one
    had_own_files: bool = False  # whether each of those had its own file in training


def by_pattern(parts: Parts) -> list[Files] | None:
    pattern, groups = Pattern(parts.options.pattern or ""), defaultdict(list)
    for path in parts.paths:
        if "receiver" not in (values := pattern.match(path) or {}):
            return None
        receiver = values.pop("receiver")
        groups[tuple(values.values())].append(File(path, receiver))
    return list(map(tuple, groups.values())) if all(map(_differ, groups.values())) else None


def by_models_names(parts: Parts) -> list[Files] | None:
    # In the name of a file, a bare number is a receiver only where training had it so.
    has_numbers = any(map(str.isdigit, devices := parts.devices))
    if not devices or (has_numbers and not parts.had_own_files):
        return None
    names = re.compile("|".join(map(re.escape, sorted(devices, key=len, reverse=True))))
    groups: dict[tuple[str, str], dict[str, Path]] = defaultdict(dict)
    for path in parts.paths:
        for match in names.finditer(str(path)):
            groups[match.string[: match.start()], match.string[match.end() :]][match[0]] = path
    # In take1_rx1.pcap either 1 may be the receiver. The last one that makes a recording is.
    whole = [key for key, group in groups.items() if len(group) == len(devices)]
    left, found = set(parts.paths), []
    for key in sorted(whole, key=lambda key: len(key[1])):
        if left.issuperset(groups[key].values()):
            left.difference_update(groups[key].values())
            found.append(tuple(File(groups[key][device], device) for device in devices))
    # Where some are left over, the number that made a recording may have been that of the take.
    return None if left and has_numbers else found or None


def by_clock(parts: Parts) -> list[Files] | None:
    groups = []
    for together in simultaneous({path: each.span for path, each in parts.heard.items()}):
        paths = [path for path in parts.heard if path in together]
        heard = [name for path in paths for name in parts.heard[path].devices]
        if len(paths) < 2 or not (parts.devices or _show_one_take(parts, paths)):
            continue
        if len(set(heard)) == len(heard) >= len(parts.devices):
            groups.append(tuple(map(File, paths)))
        elif not parts.devices and len(heard) == len(paths):  # every Pi calls itself 10.10.10.10
            groups.append(tuple(map(File, paths, differing_words(list(map(str, paths))))))
        elif len(paths) == len(parts.devices) and not set(heard) & set(parts.devices):
            groups.append(_named_in_turn(paths, parts.devices))
    return groups or None


def _show_one_take(parts: Parts, paths: list[Path]) -> bool:
    """Whether files span nearly the same time, and are neither copies nor made-up times."""
    spans, devices, checksums, simulated = zip(*map(parts.heard.__getitem__, paths), strict=True)
    shared = min(stop for _, stop in spans) - max(start for start, _ in spans)
    is_real = not any(simulated) or len(set(devices)) == len(paths)
    longest = max(stop - start for start, stop in spans)
    return is_real and len(set(checksums)) == len(paths) and shared > _SAME_TAKE * longest


def by_receiver_word(parts: Parts) -> list[Files] | None:
    """Joins paths that differ only in a name such as rx1, if most paths pair up so."""
    groups = defaultdict(list)
    for path in parts.paths:
        if not (names := RECEIVER.findall(str(path))):
            return None
        groups[str(path).replace(names[-1], "")].append(File(path, names[-1]))
    paired = sum(len(files) for files in groups.values() if files[1:])
    return list(map(tuple, groups.values())) if 2 * paired > len(parts.paths) else None


def in_turn(parts: Parts) -> list[Files] | None:
    names = [name for name in parts.devices if not name.isdigit()]
    mentioned = any(name in path.name for path in parts.paths for name in names)
    if parts.had_own_files and len(parts.paths) == len(parts.devices) and not mentioned:
        return [_named_in_turn(parts.paths, parts.devices)]
    return None


def _named_in_turn(paths: Sequence[Path], devices: Sequence[str]) -> Files:
    roles = ", ".join(f"{path} as {name}" for path, name in zip(paths, devices, strict=True))
    warnings.warn(f"the receivers are taken in turn: {roles}", CsiWarning, stacklevel=2)
    return tuple(map(File, paths, devices))


def simultaneous(spans: Mapping[T, Span]) -> list[list[T]]:
    """Groups spans by time. A span joins a group if it starts in the first half of its first."""
    together: list[list[T]] = []
    middle = 0
    for key, (start, stop) in sorted(spans.items(), key=lambda item: item[1]):
        if not together or start > middle:
            together.append([])
            middle = (start + stop) // 2
        together[-1].append(key)
    return together


def named_alike(names: Mapping[T, str]) -> list[list[T]]:
    """Groups the paths that differ only in a device, such as take0_pi1 and take0_pi2."""
    together, in_file = defaultdict(list), Counter[str]()
    for key, name in names.items():
        in_file[name] += 1  # a file may be a stack of recordings
        together[DEVICE.sub("*", name), in_file[name]].append(key)
    return list(together.values())


def views(together: Iterable[list[T]], labels: Mapping[T, Hashable]) -> Iterator[tuple[T, T]]:
    """Pairs in a group that have the same labels, and so are two receivers' views of one take.

    Most of a class is not one take: there the times are made up, or the number counts takes.
    """
    totals = Counter(labels.values())
    for keys in together:
        alike = defaultdict(list)
        for key in keys:
            alike[labels[key]].append(key)
        for label, (first, *others) in alike.items():
            if len(keys) == 2 or 2 * (1 + len(others)) <= totals[label]:
                yield from ((first, other) for other in others)


def differing_words(names: Sequence[str]) -> list[str]:
    """What each name has that not all have: pi1 and pi2, for pi1.pcap and pi2.pcap."""
    words = [re.split(r"[\W_]+", name) for name in names]
    shared = set(words[0]).intersection(*words)
    return ["_".join(word for word in each if word not in shared) or "_" for each in words]


def join_entries(entries: Sequence[Entry]) -> list[Entry]:
    """Make one entry of those that differ only in their file and its receiver."""
    parts = [e for e in entries if len(e.files) == 1 and e.files[0].receiver is not None]
    whole = [e for e in entries if len(e.files) > 1 or e.files[0].receiver is None]
    _refuse_two_labels(parts)
    # A manifest's recording column, or else the fields, or else the paths tell recordings apart.
    keys: tuple[Callable[[Entry], Hashable], ...] = (
        lambda entry: entry.fields.get("recording") or tuple(entry.fields.items()),
        lambda entry: (*entry.fields.items(), _path_but_receiver(entry.files[0])),
    )
    for key in keys:
        groups = defaultdict(list)
        for entry in parts:
            groups[entry.label, entry.segment, entry.files[0].example, key(entry)].append(entry)
        joined = [
            replace(g[0], files=tuple(sorted(e.files[0] for e in g))) for g in groups.values()
        ]
        if not (repeated := [entry for entry in joined if not _differ(entry.files)]):
            return whole + joined
    raise InputError(
        f"cannot tell which of {brief((file.path for file in repeated[0].files), 4)} are one "
        "recording; add a field that numbers them, such as a manifest's column recording"
    )


def _refuse_two_labels(parts: Sequence[Entry]) -> None:
    """Refuses a manifest in which the rows of one recording's receivers differ in label."""
    firsts: dict[Hashable, Entry] = {}
    counts = Counter((e.fields.get("recording"), e.segment, e.files[0].receiver) for e in parts)
    for entry in parts if counts and max(counts.values()) == 1 else ():
        first = firsts.setdefault((number := entry.fields.get("recording"), entry.segment), entry)
        if number and entry.listed_at and first.label != entry.label:
            raise InputError(
                f"{entry.listed_at} labels recording {number} {entry.label!r}, but "
                f"{first.listed_at} labels it {first.label!r}"
            )


def _differ(files: Sequence[File]) -> bool:
    return len({file.receiver for file in files}) == len(files)


def _path_but_receiver(file: File) -> str:
    """The path without the receiver's name; of a mere number, only the last mention counts."""
    path, receiver = str(file.path), str(file.receiver)
    return "".join(path.rsplit(receiver, 1 if receiver.isdigit() else -1))
