"""Fitting to the training examples what events are found by: the motion detector with the rest of
a `SignalProfile`, and the `LabelSequence`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.datasets.entries import folded
from csi_edge.events.motion import (
    LEVELS_PER_S,
    SCALES,
    amplitudes,
    channel_shape,
    meter_settings,
    motion_levels,
    shape_distances,
)
from csi_edge.features.spec import (
    InputSpec,
    LabelSequence,
    MeterSettings,
    Segmentation,
    SignalProfile,
)
from csi_edge.streams.mask import live_columns
from csi_edge.streams.recording import Span

_LEVELS_PER_UNTIMED_WINDOW = 450
_LEAST_PAUSE_S = 0.5
_LEAST_COLUMNS = 8
_EXAMPLES_PER_CLASS = 40
_NOISE_DEVIATIONS = 5
_LEAST_THRESHOLD, _SHARE_OF_MOTION = 0.02, 0.1
_ABOVE_NOISE = 0.05
_CLEARLY_MOVING, _SHARE_OF_LIVELIEST = 0.15, 0.5
_CLEAR_SHARE = 0.8  # of a class's examples, for it to count as a motion or as rest
_MOST_SHAPES, _LEAST_TOLERANCE_DB = 12, 1.0
_LEAST_DEVIATION = 0.2  # of the logarithm of a class's duration


class Trace(NamedTuple):
    """An example's motion level, with some of its surroundings. Ticks count from its window."""

    ticks: NDArray[np.int64]
    levels: NDArray[np.float64]
    span: Span  # what is labelled
    shape: NDArray[np.float64]


class MotionSpan(NamedTuple):
    start: int
    stop: int
    longest_pause: int
    between_rests: bool


def fit_profile(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec
) -> SignalProfile | None:
    """None where there are too few subcarriers to measure motion."""
    chosen = _of_each_class(examples)
    columns = _live_columns(dataset, chosen, spec)
    if len(columns) < _LEAST_COLUMNS:
        return None
    fitted = []
    for scale in SCALES:
        meter = meter_settings(columns, _rate(spec), spec.packets, scale)
        traces = [trace(dataset, example, spec, meter) for example in chosen]
        fitted.append(_fit_traces(_labels(chosen, spec), traces, meter, spec))
        motions = fitted[-1].motions
        if motions and motions.pause == _least_pause(fitted[-1].meter, spec):
            break  # no motion falls apart
    return next((scene for scene in reversed(fitted) if scene.motions), fitted[-1])


def refit_profile(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec, known: Collection[str]
) -> SignalProfile | None:
    """For adapting: `spec.scene` describes the `known` classes, and none of them may be lost."""
    old, examples = spec.scene, _of_each_class(examples)
    if not set(_labels(examples, spec)).issuperset(known):
        return extend_profile(dataset, examples, spec, known)
    new = fit_profile(dataset, examples, spec)
    if not (old and old.motions and new and new.motions):
        return new
    return replace(new, motions=_widened(new.motions, old.motions.lengths))


def extend_profile(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec, known: Collection[str]
) -> SignalProfile | None:
    """`spec.scene`, widened to these examples. The `known` classes were measured with its meter
    and threshold, so those stay."""
    if (old := spec.scene) is None:
        return None
    examples = _of_each_class(examples)
    labels, traces = _labels(examples, spec), [trace(dataset, e, spec, old.meter) for e in examples]
    new, motions = _fit_traces(labels, traces, old.meter, spec), old.motions
    if motions:
        found = [find_motion(each, old.meter, motions.threshold) for each in traces]
        moved = Counter(label for label, motion in zip(labels, found, strict=True) if motion)
        added = {k for k in moved if k not in known and 2 * moved[k] > labels.count(k)}
        for label, motion in zip(labels, found, strict=True):
            if motion and motion.between_rests and (label in motions.lengths or label in added):
                motions = _widened(motions, {label: (motion.stop - motion.start,) * 2})
        if added.difference(motions.lengths):
            motions = None  # an added class does not lie between rests
    shapes, tolerance = _typical_shapes(np.array([*new.shapes, *old.shapes]))
    return SignalProfile(
        old.meter,
        old.least_peak and new.least_peak and min(old.least_peak, new.least_peak),
        shapes,
        max(tolerance, old.shape_tolerance_db, new.shape_tolerance_db),
        motions,
        tuple(dict.fromkeys([*old.moving, *(k for k in new.moving if k not in known)])),
    )


def _widened(motions: Segmentation, lengths: Mapping[str, tuple[int, int]]) -> Segmentation:
    both = {label: (*each, *motions.lengths.get(label, ())) for label, each in lengths.items()}
    wider = {label: (min(each), max(each)) for label, each in both.items()}
    return replace(motions, lengths=motions.lengths | wider)


def _of_each_class(examples: Sequence[Example]) -> list[Example]:
    by_class = defaultdict(list)
    for example in examples:
        by_class[example.label].append(example)
    return [e for each in by_class.values() for e in _spread(each, _EXAMPLES_PER_CLASS)]


def _labels(examples: Sequence[Example], spec: InputSpec) -> list[str]:
    """As the model spells them."""
    names = {folded(label): label for label in spec.labels}
    return [names[folded(example.label)] for example in examples]


def fit_sequence(dataset: Dataset, examples: Sequence[Example], spec: InputSpec) -> LabelSequence:
    """From the labelled segments that hold `examples`. What `spec` knows already is kept."""
    by_recording = defaultdict(list)
    for example in examples:
        by_recording[example.number].append(example)
    known = spec.sequence or LabelSequence()
    successors = defaultdict(Counter[str], {k: Counter(v) for k, v in known.successors.items()})
    lengths = defaultdict(list)
    for each in by_recording.values():
        segments, runs = _segments(dataset, each, spec), dataset.timeline(each[0], spec).runs
        for label, start, stop in segments:
            if any(first < start and stop < end for first, end in runs):  # it was seen whole
                lengths[label].append(stop - start)
        for (label, _, stop), (following, start, _) in pairwise(segments):
            if following != label and start - stop <= spec.packets:
                successors[label][following] += 1
    durations = dict(known.durations)
    for label, logs in ((label, np.log(each)) for label, each in lengths.items()):
        # A few segments may agree by chance, so the variance gets a term that fades as their number
        # grows.
        deviation = max(float(np.sqrt(logs.var() + 1 / len(logs) ** 2)), _LEAST_DEVIATION)
        durations[label] = round(float(np.exp(logs.mean())), 1), round(deviation, 3)
    return LabelSequence(durations, {label: dict(each) for label, each in successors.items()})


def _segments(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec
) -> list[tuple[str, int, int]]:
    """Those of one recording that hold `examples`. Two of one label that touch are one."""
    timeline, names = dataset.timeline(examples[0], spec), {folded(n): n for n in spec.labels}
    middles = np.sort([sum(timeline.ticks(each.span)) // 2 for each in examples])
    found: list[tuple[str, int, int]] = []
    for label, start, stop in dataset.segments(examples[0], spec):
        if np.diff(np.searchsorted(middles, [start, stop])) and (name := names.get(folded(label))):
            if found and found[-1][0] == name and start <= found[-1][2] + 1:
                _, start, end = found.pop()
                stop = max(stop, end)
            found.append((name, start, stop))
    return found


def _fit_traces(
    labels: list[str], traces: list[Trace], meter: MeterSettings, spec: InputSpec
) -> SignalProfile:
    half_peak = round(min(float(np.nanmax(each.levels, initial=0)) for each in traces) / 2, 4)
    shapes, tolerance = _typical_shapes(np.array([each.shape for each in traces]))
    least_peak = half_peak if half_peak > _ABOVE_NOISE else None
    motions = _fit_motions(labels, traces, meter, spec)
    return SignalProfile(meter, least_peak, shapes, tolerance, motions, _moving(labels, traces))


def _moving(labels: list[str], traces: list[Trace]) -> tuple[str, ...]:
    """The classes whose level is clearly above noise, and not far below that of the others."""
    by_class = defaultdict(list)
    for label, each in zip(labels, traces, strict=True):
        inside = (each.span[0] <= each.ticks) & (each.ticks < each.span[1])
        levels = each.levels[inside & ~np.isnan(each.levels)]
        by_class[label].append(np.quantile(levels, 0.9) if len(levels) else 0.0)
    usual = {label: float(np.median(peaks)) for label, peaks in by_class.items()}
    least = max(_CLEARLY_MOVING, _SHARE_OF_LIVELIEST * max(usual.values()))
    return tuple(label for label, level in usual.items() if level > least)


def trace(dataset: Dataset, example: Example, spec: InputSpec, meter: MeterSettings) -> Trace:
    timeline, origin = dataset.timeline(example, spec), dataset.first_tick(example, spec)
    start, stop = timeline.ticks(example.span)
    margin = 4 * meter.delay
    first, end = max(0, start - margin), min(timeline.length, stop + margin)
    rows = timeline.cut(first, max(1, end - first))[:, :: meter.step]
    found = amplitudes(rows, meter.columns)
    ticks = first - origin - meter.delay + meter.step * np.arange(found.shape[1])
    levels = motion_levels(rows, meter)
    return Trace(ticks, levels, (start - origin, stop - origin), channel_shape(found))


def find_motion(trace: Trace, meter: MeterSettings, threshold: float) -> MotionSpan | None:
    """From the first to the last movement that reaches into the labelled span."""
    edges = np.flatnonzero(np.diff(trace.levels > threshold, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    inside = (trace.ticks[stops - 1] >= trace.span[0]) & (trace.ticks[starts] < trace.span[1])
    lasting = np.flatnonzero(inside & (stops - starts >= meter.smoothing))
    if not len(lasting):
        return None
    first, last = lasting[0], lasting[-1]
    pauses = starts[first + 1 : last + 1] - stops[first:last]
    still = trace.levels <= threshold
    return MotionSpan(
        int(trace.ticks[starts[first]]),
        int(trace.ticks[stops[last] - 1]) + meter.step,
        int(pauses.max(initial=0)) * meter.step,
        between_rests=bool(still[: starts[first]].any() and still[stops[last] :].any()),
    )


def _spread(examples: Sequence[Example], most: int) -> list[Example]:
    places = np.linspace(0, len(examples) - 1, min(most, len(examples))).round().astype(int)
    return [examples[place] for place in places]


def _rate(spec: InputSpec) -> float:
    guess = LEVELS_PER_S * max(1, spec.packets / _LEVELS_PER_UNTIMED_WINDOW)
    return spec.rate_hz or spec.packet_rate_hz or guess


def _live_columns(dataset: Dataset, examples: list[Example], spec: InputSpec) -> tuple[int, ...]:
    if spec.features.remove_gain:
        return spec.features.columns
    # The papers' recipes keep bins that hold no signal.
    streams = (t for e in _spread(examples, 20) for t in dataset.recordings[e.number].streams)
    return live_columns([(each.info, each.sample()) for each in streams])


def _least_pause(meter: MeterSettings, spec: InputSpec) -> int:
    return max(round(_LEAST_PAUSE_S * _rate(spec)), meter.step * meter.smoothing)


def _fit_motions(
    labels: list[str], traces: list[Trace], meter: MeterSettings, spec: InputSpec
) -> Segmentation | None:
    threshold = _above_rest(np.concatenate([each.levels for each in traces]))
    by_class = defaultdict(list)
    for label, each in zip(labels, traces, strict=True):
        by_class[label].append(find_motion(each, meter, threshold))
    lengths, whole = {}, []
    for label, found in by_class.items():
        clear = [motion for motion in found if motion and motion.between_rests]
        if len(clear) >= _CLEAR_SHARE * len(found):
            spans = [motion.stop - motion.start for motion in clear]
            lengths[label] = min(spans), max(spans)
            whole += clear
        elif found.count(None) < _CLEAR_SHARE * len(found):
            return None
    if not whole:
        return None
    inner_pause = float(np.quantile([motion.longest_pause for motion in whole], 0.98))
    pause = max(round(1.5 * inner_pause), _least_pause(meter, spec))
    if pause > spec.packets / 3 or max(most for _, most in lengths.values()) > 3 * spec.packets:
        return None
    return Segmentation(round(threshold, 4), pause, lengths, _lead(whole))


def _above_rest(levels: NDArray[np.float64]) -> float:
    """The threshold between rest and motion.

    Rest is the lowest peak in the histogram of the levels. Its width is measured on its lower side,
    which holds no motion. Without such a peak, the threshold ends up above all levels.
    """
    levels = levels[~np.isnan(levels)]
    if not len(levels):
        return 1.0
    limit = float(np.quantile(levels, 0.1))
    for _ in range(30):
        centre = np.median(levels[levels <= limit])
        deviation = 1.48 * np.median(centre - levels[levels <= centre])
        limit = float(centre + 2 * deviation)
    threshold = max(float(centre + _NOISE_DEVIATIONS * deviation), _LEAST_THRESHOLD)
    moving = levels[levels > threshold]
    return max(threshold, _SHARE_OF_MOTION * float(np.median(moving))) if len(moving) else threshold


def _lead(motions: list[MotionSpan]) -> tuple[float, float]:
    """Where a motion starts in its window, as a constant and a slope over the motion's length. A
    take starts a fixed time before its motion (slope 0), and a segment has it in the middle (slope
    -0.5)."""
    starts, stops = np.array([(motion.start, motion.stop) for motion in motions]).T
    slope = min((0.0, -0.5), key=lambda each: float(np.std(starts - each * (stops - starts))))
    return float(np.median(starts - slope * (stops - starts))), slope


def _typical_shapes(shapes: NDArray[np.float64]) -> tuple[tuple[tuple[float, ...], ...], float]:
    """A few shapes such that every other is near one of them, and how near."""
    kept, distances = [0], shape_distances(shapes, shapes[0])
    while len(kept) < _MOST_SHAPES and distances.max() > _LEAST_TOLERANCE_DB / 2:
        kept.append(int(distances.argmax()))
        distances = np.minimum(distances, shape_distances(shapes, shapes[kept[-1]]))
    tolerance = max(_LEAST_TOLERANCE_DB, 1.5 * float(distances.max()))
    return tuple(map(tuple, shapes[kept].round(1).tolist())), round(tolerance, 2)
