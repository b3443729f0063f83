"""From labelled recordings and segments to the spans that each give one window."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence

from csi_edge.datasets.entries import Entry
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.recordings import Files
from csi_edge.datasets.segments import describe_miss, locate
from csi_edge.datasets.window import Labelled, default_window
from csi_edge.errors import InputError
from csi_edge.features.spec import InputSpec
from csi_edge.streams.checks import MOST_REPEATS
from csi_edge.streams.recording import (
    MIN_SHARE_OF_WINDOW,
    Recording,
    Span,
    Timeline,
    median_rate,
)

_LEAST_ADVISED_HZ = 0.1


def place_entries(
    entries: Sequence[Entry], recordings: Mapping[Files, Recording], left_out: list[str]
) -> list[Labelled]:
    """Each entry's span, less outages. Adds to `left_out` the segments that were not recorded."""
    located = iter(locate([(e.segment, recordings[e.files]) for e in entries if e.segment]))
    placed, missed = [], {}
    for entry in entries:
        recording = recordings[entry.files]
        span, parts = next(located) if entry.segment else (None, recording.runs)
        placed += [Labelled(entry, recording, part) for part in parts]
        if entry.segment and span and not parts and entry.segment.place not in missed:
            missed[entry.segment.place] = describe_miss(span, recording)
    # A row without a file may touch several recordings, and one is enough.
    found = {item.entry.segment.place for item in placed if item.entry.segment}
    lost = [f"{place}: {cause}" for place, cause in missed.items() if place not in found]
    # Rows in clock time may miss every recording, since a controller's log runs on for days.
    named = {e.segment.place for e in entries if e.segment and not e.segment.by_clock}
    if 2 * len(named - found) > len(named):
        others = f" (nor are {len(lost) - 1} more rows; check their unit)" if lost[1:] else ""
        raise InputError(lost[0] + others)
    left_out += lost
    return placed


def length_in_packets(recording: Recording, span: Span, rate_hz: float | None) -> int:
    first, stop = Timeline(recording, rate_hz).ticks(span)
    return stop - first


def cut_into_windows(
    labelled: Sequence[Labelled], options: DataOptions, spec: InputSpec | None, left_out: list[str]
) -> list[Labelled]:
    """Divide the long spans, and add to `left_out` the failed takes: too short, or mostly gaps."""
    if not labelled:
        return []
    rate_hz = spec.rate_hz if spec else _common_rate(labelled, options)
    lengths = [length_in_packets(item.recording, item.span, rate_hz) for item in labelled]
    packets = spec.packets if spec else options.window_packets(rate_hz)
    packets = packets or default_window(labelled, lengths, rate_hz)
    _check_window(labelled, rate_hz, packets, spec.shortest if spec else None)
    usual = _usual_lengths(labelled, lengths)
    windows, bursty = [], []
    for item, length in zip(labelled, lengths, strict=True):
        entry, recording, span = item
        is_meant = entry.segment and entry.listed_at  # someone wrote its length down
        expected = min(packets, usual[entry.label])
        if length < 2 or (not is_meant and length < MIN_SHARE_OF_WINDOW * expected):
            left_out.append(f"{_place(item)}: lasts {length} packets, where {expected} are usual")
        elif not spec and recording.streams[0].is_frozen:
            windows.append(item)  # see `Decoder._without_frozen`
        elif tiles := Timeline(recording, rate_hz).tile(span, packets):
            windows += [Labelled(entry, recording, tile) for tile in tiles]
        else:
            left_out.append(f"{_place(item)}: is mostly gaps between packets")
            bursty.append(item)
    if 2 * len(bursty) > len(labelled) and not spec:
        _advise_a_rate(bursty, rate_hz or 0)
    return windows


def _place(item: Labelled) -> str:
    return item.entry.segment.place if item.entry.segment else item.recording.name


def _usual_lengths(takes: Sequence[Labelled], lengths: Sequence[int]) -> dict[str, int]:
    """Classes may differ in length by nature, so each is measured against its own."""
    by_class = defaultdict(list)
    for take, length in zip(takes, lengths, strict=True):
        by_class[take.entry.label].append(length)
    return {label: statistics.median_high(each) for label, each in by_class.items()}


def _check_window(
    takes: Sequence[Labelled], rate_hz: float | None, packets: int, shortest: int | None
) -> None:
    longest, least = 0, MIN_SHARE_OF_WINDOW * min(packets, shortest or packets)
    lengths = (Timeline(take.recording, rate_hz).length for take in takes)
    if not any((longest := max(longest, length)) >= least for length in lengths):
        raise InputError(
            f"the window is {packets:,} packets, but no recording has over {longest:,}"
        )


def _advise_a_rate(takes: Sequence[Labelled], rate_hz: float) -> None:
    """Refuses packets that come in bursts, with a rate at which they would leave no gaps."""
    lower_hz = rate_hz
    while (lower_hz := float(f"{lower_hz / 2:.1g}")) >= _LEAST_ADVISED_HZ:
        timelines = ((Timeline(take.recording, lower_hz), take.span) for take in takes)
        if all(timeline.tile(span, timeline.length + 1) for timeline, span in timelines):
            raise InputError(
                f"{takes[0].recording.name} is mostly gaps at {rate_hz:g} Hz, since its packets "
                f"come in bursts; give --rate {lower_hz:g}, or record them steadily"
            )


def _common_rate(labelled: Sequence[Labelled], options: DataOptions) -> float | None:
    recordings = list(dict.fromkeys(item.recording for item in labelled))
    usual_hz = median_rate(recordings)
    rate_hz = options.rate_hz or usual_hz
    if rate_hz and usual_hz and rate_hz > MOST_REPEATS * usual_hz:
        raise InputError(
            f"--rate {rate_hz:g} would only repeat packets that came at {usual_hz:g} Hz"
        )
    untimed = [recording for recording in recordings if not recording.timed]
    if rate_hz and untimed and not options.rate_hz:
        raise InputError(
            f"{untimed[0].name} has no packet times, unlike the others; give --packet-rate"
        )
    return rate_hz
