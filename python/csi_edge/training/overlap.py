"""More training windows from labelled spans that are long, or that run into each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.features.spec import InputSpec
from csi_edge.streams.recording import Span
from csi_edge.streams.timing import MIN_COVERAGE

ENOUGH_WINDOWS = 2000
MOST_OVERLAPS = 4  # windows that share a packet
OVERHANG = 0.45  # of a window; under a half, so that most of it still shows its label


def overlapped(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec, among: int | None = None
) -> list[Example]:
    """`examples`, with overlapping windows in place of those that lie end to end.

    The more examples there are, the less they overlap. `among` is the total number, if these are to
    be trained on with others. No new window reaches into a window outside `examples`. Where classes
    follow each other without a rest, windows also overhang into the next class, as the sliding ones
    of live use do.
    """
    overlaps = min(MOST_OVERLAPS, ENOUGH_WINDOWS // (among or len(examples)))
    if overlaps < 2:
        return list(examples)
    chosen, found = set(examples), []
    takes = {e: extent.take for e, extent in zip(dataset.examples, dataset.extents, strict=True)}
    shared = {take for example, take in takes.items() if example not in chosen}
    slides = not (spec.scene and spec.scene.motions)
    for span, tiles in _consecutive(dataset, chosen):
        timeline = dataset.timeline(tiles[0], spec)
        least_spare = spec.packets
        if takes[tiles[0]] in shared:
            first, stop = timeline.ticks((tiles[0].span[0], tiles[-1].span[1]))
        else:
            first, stop = own = timeline.ticks(span)
            if slides:
                segments = dataset.segments(tiles[0], spec)
                first, stop = _with_overhang(first, stop, segments, spec.packets)
                least_spare = spec.packets if (first, stop) == own else spec.packets // overlaps
        spare = stop - first - spec.packets
        if spare < max(least_spare, 1):
            found += tiles
            continue
        starts = np.linspace(first, first + spare, overlaps * spare // spec.packets + 1).round()
        found += [
            replace(tiles[0], span=(timeline.time(start), timeline.time(start + spec.packets)))
            for start in map(int, starts)
            if timeline.coverage(start, spec.packets) >= MIN_COVERAGE
        ]
    return found


def as_met_live(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec
) -> Sequence[Example]:
    """The examples, with overhanging windows if classes follow each other without a rest. Most live
    windows then straddle two classes, and a model that was calibrated on whole examples alone would
    answer `unknown` for them."""
    runs_on = spec.sequence and spec.sequence.successors and not (spec.scene and spec.scene.motions)
    return overlapped(dataset, examples, spec) if runs_on and examples else examples


def _with_overhang(
    first: int, stop: int, segments: Sequence[tuple[str, int, int]], packets: int
) -> tuple[int, int]:
    """A span of ticks, widened into the labelled segments next to it. It is not widened into
    unlabelled time, which could hold anything."""
    reach = round(OVERHANG * packets)
    before = [start for _, start, end in segments if start < first <= end + 1]
    after = [end for _, start, end in segments if start - 1 <= stop < end]
    return max(first - reach, min(before, default=first)), min(
        stop + reach, max(after, default=stop)
    )


def _consecutive(dataset: Dataset, chosen: set[Example]) -> Iterator[tuple[Span, list[Example]]]:
    """The chosen windows that follow one another in a labelled span, with that span."""
    by_span = defaultdict(list)
    for example in dataset.examples:
        middle = sum(example.span) // 2
        around = (
            span
            for label, span in dataset.labelled[example.number]
            if label == example.label and span[0] <= middle < span[1]
        )
        by_span[example.number, next(around, example.span)].append(example)
    for (_, span), tiles in by_span.items():
        in_order = sorted(tiles, key=lambda tile: tile.span)
        yield from (
            (span, list(group)) for kept, group in groupby(in_order, chosen.__contains__) if kept
        )
