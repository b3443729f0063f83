"""Which examples show the same moment, so that no split puts it on both of its sides.

Recordings that share packets, or that several receivers made of one take, are laid on one time
axis. Whether two examples leak into each other is then whether their extents overlap.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from statistics import median_high
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from csi_edge.features.samples import as_complex
from csi_edge.streams.recording import Recording
from csi_edge.streams.store import StoredStream
from csi_edge.streams.timing import SECOND

if TYPE_CHECKING:
    from csi_edge.datasets.dataset import Dataset, Example

_STRETCHES = 10  # into which a class's part of a divided recording is cut
_CORE_OF_WINDOW = 0.75  # a short segment's window is filled up with its neighbours' packets
_VALUES, _FEWEST_DISTINCT = 16, 8  # in a fingerprint
_DROPPED_BITS = 18  # of a float32, which leaves steps of 2 to 3%
_MOST_FINGERPRINTS = 4_000_000
_FEWEST_MATCHES = 2
_DEVICE = re.compile(
    r"(?<![a-z])(?:r?pi|raspi|raspberry(?:pi)?|rx|receiver|sniffer|node|esp(?:32)?|board|nic|ant"
    r"|antenna|dev|device|sensor|link|monitor|ap)(?:[-_ ]?[0-9]{1,3}|[-_ ]?[a-h])(?![a-z0-9])"
    r"|(?<![0-9])[0-9]{1,3}(?:\.[0-9]{1,3}){3}(?![0-9])",
    re.IGNORECASE,
)

Labels = Mapping[int, frozenset[str]]  # by the recording's number
Moment = tuple[int, int]  # a recording's number, and a time in it
SameMoment = tuple[Moment, Moment]


class Extent(NamedTuple):
    """Where an example's packets lie on the time axis of a take."""

    take: int  # the number of one of its recordings
    start: int
    stop: int


def find_extents(dataset: "Dataset") -> list[Extent]:
    """One for each example."""
    by_recording = defaultdict(list)
    for example in dataset.examples:
        by_recording[example.number].append(example)
    firsts = [examples[0] for examples in by_recording.values()]
    labels = {number: frozenset(e.label for e in each) for number, each in by_recording.items()}
    recordings = {number: dataset.recordings[number] for number in by_recording}
    takes = {number: number for number in recordings}
    offsets, members = dict.fromkeys(recordings, 0), {number: [number] for number in recordings}
    for pair in (
        *_copies(firsts, recordings),
        *_shared_packets(recordings),
        *_simultaneous(firsts, recordings, labels),
        *_named_alike(firsts, recordings, labels),
    ):
        (moved, time), (kept, same_time) = sorted(pair, key=lambda m: len(members[takes[m[0]]]))
        if takes[moved] != takes[kept]:
            shift = offsets[kept] + same_time - offsets[moved] - time
            for number in members.pop(takes[moved]):
                takes[number], offsets[number] = takes[kept], offsets[number] + shift
                members[takes[kept]].append(number)

    usual = median_high(example.span[1] - example.span[0] for example in dataset.examples)
    extents = []
    for example in dataset.examples:
        recording, (start, stop) = recordings[example.number], example.span
        rate_hz = (dataset.options.rate_hz or recording.rate_hz) if recording.timed else None
        packets = dataset.options.window_packets(rate_hz)
        window = usual if packets is None else packets * (SECOND / rate_hz if rate_hz else 1)
        reach = max(0, round(_CORE_OF_WINDOW * window - (stop - start)) // 2)
        start, stop = max(start - reach, recording.start), min(stop + reach, recording.runs[-1][1])
        offset = offsets[example.number]
        extents.append(Extent(takes[example.number], start + offset, stop + offset))
    return extents


def overlapping(extents: Sequence[Extent], asked: Iterable[int], held: Iterable[int]) -> set[int]:
    """Those of the `asked` positions whose extent overlaps that of a `held` one."""
    ordered = sorted(extents[position] for position in held)
    furthest = list(accumulate(((each.take, each.stop) for each in ordered), max))
    found = set()
    for position in asked:
        take, start, stop = extents[position]
        earlier = bisect_left(ordered, (take, stop))
        if earlier and furthest[earlier - 1] > (take, start):
            found.add(position)
    return found


def split_groups(extents: Sequence[Extent], labels: Sequence[str], at_least: int) -> list[str]:
    """Each example's take. One that holds mostly classes with fewer than `at_least` takes, as a
    single long log does, is divided into stretches of time, since it could not be split else."""
    takes = Counter(label for label, _ in set(zip(labels, (e.take for e in extents), strict=True)))
    by_take = defaultdict(list)
    for position in sorted(range(len(extents)), key=extents.__getitem__):
        by_take[extents[position].take].append(position)
    groups = [str(extent.take) for extent in extents]
    for take, positions in by_take.items():
        if 2 * sum(takes[labels[position]] < at_least for position in positions) <= len(positions):
            continue
        chains = _chains(extents, positions)
        if len(chains) < at_least:  # sliding windows overlap from end to end, and must be cut
            by_extent = defaultdict(list)
            for position in positions:
                by_extent[extents[position]].append(position)
            chains = list(by_extent.values())
        totals, done = Counter(labels[chain[0]] for chain in chains), Counter[str]()
        for chain in chains if len(chains) > 1 else ():
            label = labels[chain[0]]
            stretch = done[label] * max(_STRETCHES, at_least) // totals[label]
            done[label] += 1
            for position in chain:
                groups[position] = f"{take}:{label}:{stretch}"
    return groups


def _chains(extents: Sequence[Extent], positions: Sequence[int]) -> list[list[int]]:
    """The runs of examples that overlap one another. `positions` are in the order of time."""
    chains: list[list[int]] = []
    end = extents[positions[0]].start
    for position in positions:
        if extents[position].start >= end:
            chains.append([])
        chains[-1].append(position)
        end = max(end, extents[position].stop)
    return chains


def _copies(
    firsts: Sequence["Example"], recordings: Mapping[int, Recording]
) -> Iterator[SameMoment]:
    originals: dict[str, Moment] = {}
    for example in firsts:
        start = example.number, recordings[example.number].start
        yield originals.setdefault(example.recording, start), start


def _shared_packets(recordings: Mapping[int, Recording]) -> Iterator[SameMoment]:
    streams = [(number, stream) for number, each in recordings.items() for stream in each.streams]
    samples = [np.abs(as_complex(stream.sample())) for _, stream in streams[:_VALUES]]
    live = np.flatnonzero(np.any([np.ptp(sample, axis=0) for sample in samples], axis=0))
    if len(recordings) < 2 or not len(live):
        return
    columns = live[np.unique(np.linspace(0, len(live) - 1, _VALUES).astype(int))]
    thinning = 1 + sum(len(stream) for _, stream in streams) // _MOST_FINGERPRINTS
    found = [_fingerprints(stream, columns, thinning) for _, stream in streams]
    prints, times = map(np.concatenate, zip(*found, strict=True))
    owners = np.repeat([number for number, _ in streams], [len(each) for each, _ in found])
    order = np.argsort(prints, kind="stable")
    ours, theirs = order[:-1], order[1:]
    matches = (prints[ours] == prints[theirs]) & (owners[ours] != owners[theirs])
    ours, theirs = ours[matches], theirs[matches]
    pairs = owners[ours] * (max(recordings) + 1) + owners[theirs]
    _, places, counts = np.unique(pairs, return_index=True, return_counts=True)
    for place in places[counts >= _FEWEST_MATCHES]:
        a, b = ours[place], theirs[place]
        yield (int(owners[a]), int(times[a])), (int(owners[b]), int(times[b]))


def _fingerprints(
    stream: StoredStream, columns: NDArray[np.intp], thinning: int
) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    """Hashes of runs of three packets or a few more, and their times.

    They are taken of the ratio of one change in amplitude to the change before, roughly. So they
    stay the same when a clip loses its phase, is rounded for a text file, or is standardised.
    """
    levels = np.concatenate([np.abs(as_complex(block[:][:, columns])) for block in stream.blocks])
    fresh = np.r_[True, np.diff(levels, axis=0).any(1)]
    changes, steps = np.diff(levels[fresh], axis=0), -(-_VALUES // len(columns))
    if len(changes) <= steps:
        return np.empty(0, np.uint64), np.empty(0, np.int64)
    with np.errstate(all="ignore"):
        ratios = np.nan_to_num(changes[1:] / changes[:-1], posinf=0, neginf=0) + 0  # never -0
    bits = ratios.astype(np.float32).view(np.uint32)
    rough = (bits + (1 << (_DROPPED_BITS - 1))) >> _DROPPED_BITS
    values = sliding_window_view(rough, steps, axis=0).reshape(len(rough) - steps + 1, -1)
    weights = np.random.default_rng(0).integers(1 << 63, size=values.shape[1], dtype=np.uint64)
    prints = values @ weights
    # Where all columns change alike, as in a smooth signal, other packets may do the same.
    telling = np.count_nonzero(np.diff(np.sort(values), axis=1), axis=1) >= _FEWEST_DISTINCT
    kept = telling & ((prints >> 32) % thinning == 0)
    return prints[kept], stream.time_ns[fresh][: len(prints)][kept]


def _simultaneous(
    firsts: Sequence["Example"], recordings: Mapping[int, Recording], labels: Labels
) -> Iterator[SameMoment]:
    """Recordings that were made at the same time, by the clock."""
    to_unix = {e.number: e.start_ns - e.span[0] for e in firsts if e.start_ns is not None}
    together: list[list[int]] = []
    middle = 0
    for start, number in sorted((recordings[n].start + to_unix[n], n) for n in to_unix):
        if not together or start > middle:
            together.append([])
            middle = (start + recordings[number].runs[-1][1] + to_unix[number]) // 2
        together[-1].append(number)
    for first, other in _views(together, labels):
        yield (first, -to_unix[first]), (other, -to_unix[other])


def _named_alike(
    firsts: Sequence["Example"], recordings: Mapping[int, Recording], labels: Labels
) -> Iterator[SameMoment]:
    """Recordings whose paths differ only in a device's name, such as take0_pi1 and take0_pi2."""
    together, in_file = defaultdict(list), Counter[str]()
    for example in firsts:
        in_file[example.file] += 1  # a file may be a stack of recordings
        together[_DEVICE.sub("*", example.file), in_file[example.file]].append(example.number)
    for first, other in _views(together.values(), labels):
        yield (first, recordings[first].start), (other, recordings[other].start)


def _views(together: Iterable[list[int]], labels: Labels) -> Iterator[tuple[int, int]]:
    """Pairs with the same labels, which are two receivers' views of one take.

    Most of a class is not one take: there the times are made up, or the number counts takes.
    """
    totals = Counter(labels.values())
    for numbers in together:
        alike = defaultdict(list)
        for number in numbers:
            alike[labels[number]].append(number)
        for key, (first, *others) in alike.items():
            if len(numbers) == 2 or 2 * (1 + len(others)) <= totals[key]:
                yield from ((first, other) for other in others)
