"""One cycle that goes round and round, with no rest to show where it ends."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from csi_edge.cycles.frames import Floats, Frames, change_filter, filtered
from csi_edge.cycles.repertoire import LONGEST_CYCLE_S
from csi_edge.cycles.template import Samples, Template, average
from csi_edge.teaching.material import Material, Stretch, spread
from csi_edge.teaching.recurrence import motifs
from csi_edge.teaching.refinement import Prototype, prototype_of

_SHORTEST_CYCLE_S = 1.0
_LONG_MOVEMENT_S = 20.0
_LEAST_LAPS = 3  # within a movement between rests; with fewer, that movement is the motion
_LEAST_OVERLAP = 0.2  # of a movement must remain when it is shifted by a period
_ANALYSED_FRAMES = 40_000
_FOLDED = 4  # movements, and laps of each
_NEAR_PERIOD = 0.025  # of a period: so far a start can pull it
_FIRST_THRESHOLD = 0.12  # the first laps of a run can differ much, and must join the template
_LEAST_COVERAGE = 0.85
_LEAST_FIXED_LIKENESS = 0.6  # where the radios stand still
_CLEAR_EVIDENCE = 8.0  # times the median over all lags
_ABOVE_CHANCE = 0.15  # laps are long, so a faint likeness is no accident


def find_endless(
    material: Material, movements: Sequence[Stretch]
) -> tuple[Prototype, list[Stretch]] | None:
    """A cycle, and the long movements that consist of it."""
    long = [each for each in movements if each.length >= _LONG_MOVEMENT_S * material.rate_hz]
    if not long:
        return None
    some = [Stretch(each.start, min(each.stop, each.start + _ANALYSED_FRAMES)) for each in long]
    some = spread(some, max(2, _ANALYSED_FRAMES // max(each.length for each in some)))
    tested = (_tested(material, some, *each) for each in _candidates(material, some))
    prototype = next(filter(None, tested), None)
    if prototype is None:
        return None
    long = [each for each in long if _coverage(material, prototype, each) > _LEAST_COVERAGE / 2]
    # Progress counts from where the robot started.
    template = prototype.template
    first = next(material.follow([template], _loose(material, prototype), long[:1]), None)
    phase = first.fit.path[0] - (first.stretch.start - long[0].start) if first else 0
    return prototype._replace(template=template.from_point(int(phase))), long


def _candidates(material: Material, movements: list[Stretch]) -> Iterator[tuple[Template, int]]:
    """Templates to try, each with the number of whole laps that it must be seen to make.

    A steady cycle shows in the autocorrelation. Others need time warping. Last comes the best guess
    at a steady one, for recordings of little more than a lap that repeat each other.
    """
    period, evidence = _steady_period(material, movements)
    if evidence >= _CLEAR_EVIDENCE:
        yield _folded(material, movements, period), 1
    free = np.zeros(len(material.frames), np.bool_)
    for each in movements:
        free[slice(*each)] = True
    grown = motifs(material, free)
    for motif in [each for each in grown if each.endless][:2]:
        yield Template.of(material[motif.stretch], endless=True), _LEAST_LAPS
    laps = sum(-(-each.length // max(period, 1)) for each in movements)
    is_short = len(movements) > 1 and all(e.length < _LEAST_LAPS * period for e in movements)
    # Parts that come back more often than the supposed laps are motions in no fixed order.
    if evidence < _CLEAR_EVIDENCE and is_short and all(e.occurrences <= laps for e in grown):
        yield _folded(material, movements, period), 1


def _folded(material: Material, movements: list[Stretch], period: int) -> Template:
    """The average first laps of the movement that shows the period best, and of those like it.

    A lap that is left out here and is unlike the others would not be followed, so never learned.
    """
    laps, samples = np.arange(-period, _FOLDED * period).reshape(-1, period), list[Samples]()
    some = [material[each] for each in movements]
    some.sort(key=lambda e: -np.vdot(e.directions[period:], e.directions[:-period]))
    for frames in some[:_FOLDED]:
        own = _sampled(frames, laps)
        if samples:
            known, new = (average(each, endless=True).points for each in (samples, own))
            spectrum = np.fft.rfft(known, axis=0).conj() * np.fft.rfft(new, axis=0)
            alike = np.fft.irfft(spectrum.mean(axis=1).sum(axis=1), period) / period
            own = _sampled(frames, laps + alike.argmax()) if alike.max() > _FIRST_THRESHOLD else []
        samples += own
    return average(samples, endless=True)


def _sampled(frames: Frames, laps: NDArray[np.int64]) -> list[Samples]:
    return [
        Samples.at(frames, lap)
        for lap in np.where((laps >= 0) & (laps < len(frames)), laps, np.nan)
    ]


def _tested(
    material: Material, movements: list[Stretch], template: Template, whole_laps: int
) -> Prototype | None:
    laps = _LEAST_LAPS * len(template)
    movements = [each for each in movements if each.length > laps or not material.is_closed(each)]
    sightings = material.follow([template], _FIRST_THRESHOLD, movements)
    fits = [each.fit for each in sightings if len(each.fit.path) > len(template) / 10]
    if len(fits) < _LEAST_LAPS or sum(fit.is_whole for fit in fits) < whole_laps:
        return None
    prototype = prototype_of(fits)
    is_loose = prototype.likeness < _LEAST_FIXED_LIKENESS and not material.encoding.rides
    if prototype.lead < _ABOVE_CHANCE or is_loose:
        return None
    shares = np.array([_coverage(material, prototype, each) for each in movements])
    present = shares[shares > _LEAST_COVERAGE / 2]
    return prototype if len(present) and present.mean() >= _LEAST_COVERAGE else None


def _coverage(material: Material, prototype: Prototype, movement: Stretch) -> float:
    passages = material.passages([prototype.template], _loose(material, prototype), [movement])
    return sum(stretch.length for _, stretch in passages) / movement.length


def _loose(material: Material, prototype: Prototype) -> float:
    return (prototype.chance + prototype.threshold(material.encoding.rides)) / 2


def _steady_period(material: Material, movements: list[Stretch]) -> tuple[int, float]:
    """The shift, in frames, at which the movements are most like themselves, and how clearly."""
    longest = max(each.length for each in movements)
    lags = int(min((1 - _LEAST_OVERLAP) * longest, LONGEST_CYCLE_S * material.rate_hz))
    pairs = np.sum([np.maximum(each.length - np.arange(lags), 0) for each in movements], axis=0)
    views = np.sum(
        [[_lagged(v, lags) for v in _views(material, each)] for each in movements], axis=0
    )
    evidence = views / np.sqrt(pairs)
    # Everything is like itself for a moment. Periods lie beyond that.
    first = max(int(np.argmax(views[0] < 0)), round(_SHORTEST_CYCLE_S * material.rate_hz))
    if first >= lags - 1:
        return 0, 0.0
    evidence /= np.median(np.abs(evidence[:, first:]), axis=1, keepdims=True) + 1e-9
    evidence = evidence.mean(axis=0)
    best = period = first + int(evidence[first:].argmax())
    for parts in range(min(best // first, 64), 1, -1):
        near = np.arange(best // parts - 1, best // parts + 3)
        if evidence[near].max() > 0.85 * evidence[best]:
            period = int(near[evidence[near].argmax()])
            break
    return _settled_period(material, movements, period), float(evidence[best])


def _settled_period(material: Material, movements: list[Stretch], rough: int) -> int:
    """A robot that has just started is still catching up, so later frames count for more."""
    first, stop = round(rough * (1 - _NEAR_PERIOD)), round(rough * (1 + _NEAR_PERIOD)) + 1
    sums = np.sum(
        [_lagged(_views(material, each)[1], stop, settling=True) for each in movements], axis=0
    )
    return first + int(sums[first:].argmax())


def _views(material: Material, stretch: Stretch) -> tuple[Floats, Floats]:
    """The channel, which is alike even on laps centimetres apart, and its sharper change."""
    run = material.run_of(stretch.start)
    first = stretch.start - material.runs[run].start
    bands = material.bands[run][:, first : first + stretch.length].astype(np.float32)
    channel = np.hstack(list(bands @ material.encoding.basis))
    return channel, filtered(channel, change_filter(material.rate_hz))


def _lagged(values: Floats, lags: int, settling: bool = False) -> NDArray[np.float64]:
    """For each lag, the sum of the cosines between the rows that are this far apart."""
    values = values - values.mean(axis=0)
    values /= np.linalg.norm(values, axis=1, keepdims=True) + np.float32(1e-9)
    if settling:
        values *= np.linspace(0, 1, len(values))[:, None]
    size = 1 << (len(values) + lags).bit_length()
    power = np.sum([np.abs(np.fft.rfft(column, size)) ** 2 for column in values.T], axis=0)
    return np.fft.irfft(power)[:lags]
