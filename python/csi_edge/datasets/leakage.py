"""Which examples show the same moment, so that no split puts it on both of its sides.

Recordings that share packets, or that several receivers made of one take, are laid on one time
axis. Whether two examples leak into each other is then whether their extents overlap.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from statistics import median_high
from typing import NamedTuple

from csi_edge.datasets.copies import Moment, SameMoment, rough_copies, shared_packets
from csi_edge.datasets.examples import Example, Examples
from csi_edge.datasets.receivers import named_alike, simultaneous, views
from csi_edge.streams.recording import Recording
from csi_edge.streams.timing import SECOND

_STRETCHES = 10  # into which a class's part of a divided recording is cut
_CORE_OF_WINDOW = 0.75  # a short segment's window is filled up with its neighbours' packets

Labels = Mapping[int, frozenset[str]]  # by the recording's number


class Extent(NamedTuple):
    """Where an example's packets lie on the time axis of a take."""

    take: int  # the number of one of its recordings
    start: int
    stop: int


def find_extents(dataset: Examples) -> list[Extent]:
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
        *shared_packets(recordings),
        *rough_copies(recordings),
        *_views(firsts, recordings, labels),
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


def _copies(firsts: Sequence[Example], recordings: Mapping[int, Recording]) -> Iterator[SameMoment]:
    originals: dict[str, Moment] = {}
    for example in firsts:
        start = example.number, recordings[example.number].start
        yield originals.setdefault(example.recording, start), start


def _views(
    firsts: Sequence[Example], recordings: Mapping[int, Recording], labels: Labels
) -> Iterator[SameMoment]:
    """Other receivers' recordings of the same take, by the clock or by their files' names."""
    to_unix = {e.number: e.start_ns - e.span[0] for e in firsts if e.start_ns is not None}
    spans = {
        number: (recordings[number].start + shift, recordings[number].runs[-1][1] + shift)
        for number, shift in to_unix.items()
    }
    for first, other in views(simultaneous(spans), labels):
        yield (first, -to_unix[first]), (other, -to_unix[other])
    for first, other in views(named_alike({e.number: e.file for e in firsts}), labels):
        yield (first, recordings[first].start), (other, recordings[other].start)
