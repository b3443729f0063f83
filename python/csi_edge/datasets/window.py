"""The default window: a whole take, unless the takes are long and show a lasting activity."""

import statistics
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.datasets.entries import Entry
from csi_edge.errors import CsiWarning
from csi_edge.features.samples import as_complex
from csi_edge.features.spec import MAX_WINDOW_SAMPLES
from csi_edge.streams.mask import live_columns
from csi_edge.streams.recording import Recording, Span

_ACTIVITY_WINDOW_S, _ACTIVITY_WINDOW_ROWS = 10, 512
_TAKES_A_CLASS = 6
# A take is judged in parts of its own length, so a motion's speed makes no difference. Means over
# some packets and over a band of subcarriers keep noise out.
_PARTS, _MEANS_A_PART, _PACKETS_A_MEAN, _BAND_WIDTH = 20, 6, 8, 4
_ABOVE_REST = 1.6  # steady takes reach 1.3 times the change at their ends, and motions 2.2 or more
_MOST_BURSTS = 3  # a motion may pause, as to grip and to let go


class Labelled(NamedTuple):
    entry: Entry
    recording: Recording
    span: Span


def default_window(takes: Sequence[Labelled], lengths: Sequence[int], rate_hz: float | None) -> int:
    """The window's length in packets. `lengths` holds that of each take."""
    whole = max(2, statistics.median_high(lengths))
    if whole < 2 * (piece := _piece(rate_hz)):
        return whole
    streams = takes[0].recording.streams
    if whole * len(streams) * streams[0].subcarriers <= MAX_WINDOW_SAMPLES:
        are_windows = all(take.entry.files[0].example for take in takes)  # of a stack
        if are_windows or _are_single_motions(takes, lengths, 2 * piece):
            return whole
    warnings.warn(
        f"the takes last about {whole:,} packets and do not show one motion between rests, so they "
        f"are cut into windows of {piece:,}; --window sets another length",
        CsiWarning,
        stacklevel=2,
    )
    return piece


def show_lasting_activity(
    takes: Sequence[Labelled], lengths: Sequence[int], rate_hz: float
) -> bool:
    """Whether the takes are long, and do not each show one motion between rests."""
    least = 2 * _piece(rate_hz)
    return statistics.median_high(lengths) >= least and not _are_single_motions(
        takes, lengths, least
    )


def _piece(rate_hz: float | None) -> int:
    return max(2, round(_ACTIVITY_WINDOW_S * rate_hz)) if rate_hz else _ACTIVITY_WINDOW_ROWS


def _are_single_motions(takes: Sequence[Labelled], lengths: Sequence[int], least: int) -> bool:
    """Whether most takes show one motion. The calmer half may be rests, and is ignored."""
    by_class, neighbours = defaultdict(list), defaultdict(list)
    for take, length in zip(takes, lengths, strict=True):
        neighbours[take.recording].append(take.span)
        if length >= least:
            by_class[take.entry.label].append(take)
    chosen = [t for each in by_class.values() for t in each[:: -(-len(each) // _TAKES_A_CLASS)]]
    columns = live_columns([(s.info, s.sample()) for t in chosen for s in t.recording.streams])
    courses = [
        _liveliness(take.recording, _with_margins(take.span, neighbours[take.recording]), columns)
        for take in chosen
    ]
    livelier = sorted(courses, key=np.max)[len(courses) // 2 :]
    return 2 * sum(map(_is_one_motion, livelier)) >= len(livelier)


def _with_margins(span: Span, labelled: Sequence[Span]) -> Span:
    """Widens a span into the unlabelled time around it, since a controller logs no rests."""
    start, stop = span
    margin = (stop - start) // (_PARTS - 2)
    before = [min(end, start) for first, end in labelled if first < start]
    after = [max(first, stop) for first, end in labelled if end > stop]
    return max([start - margin, *before]), min([stop + margin, *after])


def _liveliness(recording: Recording, span: Span, columns: tuple[int, ...]) -> NDArray[np.float64]:
    """How much the channel changes within each part of a span."""
    variances = np.zeros(_PARTS)
    for stream in recording.streams:
        first, stop = np.searchsorted(stream.time_ns, span)
        rows = np.linspace(first, stop, _PARTS * _MEANS_A_PART * _PACKETS_A_MEAN, endpoint=False)
        samples = stream.take(np.minimum(rows.astype(np.intp), len(stream) - 1))
        found = np.abs(as_complex(samples))[:, columns].astype(np.float64)
        if len(columns) > _BAND_WIDTH:
            found /= np.maximum(found.mean(1, keepdims=True), 1e-30)
        bands = np.add.reduceat(found, np.arange(0, len(columns), _BAND_WIDTH), axis=1)
        means = bands.reshape(_PARTS, _MEANS_A_PART, _PACKETS_A_MEAN, -1).mean(2)
        variances += means.var(1).mean(1)
    return np.sqrt(variances)


def _is_one_motion(liveliness: NDArray[np.float64]) -> bool:
    """Whether a take starts and ends at rest, and moves in only a few bursts between."""
    rest = max(liveliness[0], liveliness[-1])
    peak = np.sort(liveliness)[-2]  # the highest may be a single jump of the channel
    moving = liveliness > np.sqrt(rest * peak)
    bursts = np.count_nonzero(moving[1:] & ~moving[:-1])
    return bool(peak > _ABOVE_REST * rest and bursts <= _MOST_BURSTS)
