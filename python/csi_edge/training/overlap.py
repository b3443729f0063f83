"""More training windows from the labelled spans that are several windows long."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.features.spec import InputSpec
from csi_edge.streams.recording import Span
from csi_edge.streams.timing import MIN_COVERAGE

ENOUGH_WINDOWS = 2000
MOST_OVERLAPS = 4  # windows that share a packet
OVERHANG = 0.45  # of a window; under a half, so that most of it still shows its label


def overlapped(dataset: Dataset, examples: Sequence[Example], spec: InputSpec) -> list[Example]:
    """`examples`, with overlapping windows in place of those that lie end to end.

    A span that has a window outside `examples` is left as it is, so none reaches held-out packets.
    Where classes follow each other without a rest, windows also overhang into the next class, as
    the sliding ones of live use do.
    """
    overlaps = min(MOST_OVERLAPS, ENOUGH_WINDOWS // len(examples))
    if overlaps < 2:
        return list(examples)
    everything, found = _by_span(dataset, dataset.examples), []
    tested = {example.number for example in set(dataset.examples) - set(examples)}
    slides = not (spec.scene and spec.scene.motions)
    for (number, span), tiles in _by_span(dataset, examples).items():
        timeline = dataset.timeline(tiles[0], spec)
        first, stop = timeline.ticks(span)
        if slides and number not in tested:
            first, stop = _with_overhang(
                first, stop, dataset.segments(tiles[0], spec), spec.packets
            )
        spare = stop - first - spec.packets
        if spare < spec.packets or len(tiles) < len(everything[number, span]):
            found += tiles
            continue
        starts = np.linspace(first, first + spare, overlaps * spare // spec.packets + 1).round()
        found += [
            replace(tiles[0], span=(timeline.time(start), timeline.time(start + spec.packets)))
            for start in map(int, starts)
            if timeline.coverage(start, spec.packets) >= MIN_COVERAGE
        ]
    return found


def _with_overhang(
    first: int, stop: int, segments: Sequence[tuple[str, int, int]], packets: int
) -> tuple[int, int]:
    """Only into other labelled segments: what else the recording holds is not known."""
    reach = round(OVERHANG * packets)
    before = [start for _, start, end in segments if start < first <= end + 1]
    after = [end for _, start, end in segments if start - 1 <= stop < end]
    return max(first - reach, min(before, default=first)), min(
        stop + reach, max(after, default=stop)
    )


def _by_span(
    dataset: Dataset, examples: Iterable[Example]
) -> dict[tuple[int, Span], list[Example]]:
    groups = defaultdict(list)
    for example in examples:
        middle = sum(example.span) // 2
        around = (
            span
            for label, span in dataset.labelled[example.number]
            if label == example.label and span[0] <= middle < span[1]
        )
        groups[example.number, next(around, example.span)].append(example)
    return groups
