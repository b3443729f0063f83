"""Laps that keep a steady time, so that their period is in the autocorrelation.

Seeds need close repeats. The laps of a robot that carries the radio lie centimetres apart, and a
faint machine is hidden whenever the robot moves. Only all of such a lap together shows that it has
come round, so these laps are averaged by the clock.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from csi_edge.cycles.frames import TINY, Doubles, Floats, Frames, squares
from csi_edge.cycles.template import POINTS_PER_FRAME, WHOLE, Passage, Template, passages_in
from csi_edge.teaching.averaging import mean_points
from csi_edge.teaching.candidates import LEAST_CYCLES, Candidate, jumps, refined
from csi_edge.teaching.recorded import Recorded, Stretch
from csi_edge.teaching.repeats import SEED_FRAMES

_MOST_LAPS = 6  # in one recording; with more, seeds find the lap
_NEAR = 0.04  # of a period: so far a start can pull it
_FAINT = 0.2  # the correlation of laps that still are the same
_LEAST_TRUST = 0.25
_GAIN = 0.6  # at least, so that the follower keeps its pace through laps that are faint


def steady_loop(recorded: Recorded, searched: Sequence[Stretch]) -> Candidate | None:
    """A lap that is long beside its recordings, and has no rest."""
    runs = [each for each in searched if recorded.moving[slice(*each)].mean() > WHOLE]
    if max((each.length for each in runs), default=0) < 2 * _MOST_LAPS * SEED_FRAMES:
        return None
    period = _period([recorded[each] for each in runs])
    runs = [each for each in runs if each.length > period]
    if not period:
        return None
    template, width = _blank(recorded, period), recorded.frames.values.shape[1]
    passages: list[Passage] = []
    folded = np.zeros((period // 2 + 1, width), complex)
    for run in runs:
        change = np.pad(recorded[run].change, ((0, -run.length % period), (0, 0)))
        spectrum = np.fft.rfft(change.reshape(-1, period, width).sum(axis=0), axis=0)
        shift = int(np.fft.irfft((folded * spectrum.conj()).sum(axis=1), period).argmax())
        folded += (
            spectrum * np.exp(-2j * np.pi * shift / period * np.arange(len(spectrum)))[:, None]
        )
        path = ((np.arange(run.length) + shift) % period * POINTS_PER_FRAME).astype(np.int32)
        passages += passages_in(path, np.zeros(run.length, np.float32), [template], run.start)
    if len(passages) < LEAST_CYCLES:
        return None
    # One recording against another, and first laps against second ones.
    middle = len(passages) // 2
    splits = (passages[:middle], passages[middle:]), (passages[::2], passages[1::2])
    likeness = sorted(_correlation(recorded, template, *each) for each in splits)
    if likeness[-1] < _FAINT or likeness[0] < 0:
        return None
    # The fainter the template is made, the fainter a lap may be and still be followed.
    trust = np.float32(max(likeness[0] ** 2, _LEAST_TRUST))
    for _ in range(2):
        template = replace(template, points=trust * mean_points(recorded, template, passages))
        passages = recorded.follow([template], _GAIN, runs) or passages
    is_smooth = not jumps(template)
    return Candidate(template, _GAIN, True, passages, bool(trust < _GAIN)) if is_smooth else None


def short_period(frames: Frames) -> float:
    """In frames, of something that comes round many times by the clock; 0 if nothing does."""
    lags = np.arange(len(frames) // _MOST_LAPS)
    likeness = _lagged(frames.change, len(lags)) / (len(frames) - lags)
    likeness[:SEED_FRAMES] = 0  # all is alike for a moment
    if likeness.max(initial=0) < _FAINT / 2:
        return 0
    first = int(np.argmax(likeness > likeness.max() / 2))
    period = float(first + np.argmax(likeness[first : first + SEED_FRAMES // 2]))
    # Each later peak gives the period more exactly.
    for laps in range(2, int((len(lags) - 3) / (period + 1))):
        near = round(laps * period) - 2
        period = (near + int(np.argmax(likeness[near : near + 5]))) / laps
    return period


def clocked_loop(recorded: Recorded, period: float) -> Candidate | None:
    """The loop with this period, in a recording of one run."""
    template = _blank(recorded, round(period))
    path = (np.arange(len(recorded)) / period % 1 * len(template)).astype(np.int32)
    passages = passages_in(path, np.zeros(len(path), np.float32), [template])
    template = replace(template, points=mean_points(recorded, template, passages))
    loop = refined(recorded, Candidate(template, _FAINT, True, []), recorded.runs, in_parts=True)
    return loop if loop and not jumps(loop.template) else None


def _blank(recorded: Recorded, frames: int) -> Template:
    points = np.zeros((frames * POINTS_PER_FRAME, recorded.frames.values.shape[1]), np.float32)
    return Template(points, np.zeros(len(points), np.float32), np.zeros(len(points), np.uint8))


def _correlation(recorded: Recorded, template: Template, *halves: list[Passage]) -> float:
    """Of the mean changes at each point. Nothing was aligned, so by chance it is near 0."""
    sums = np.zeros((2, *template.points.shape))
    for own, passages in zip(sums, halves, strict=True):
        for each in passages:
            own[each.path] += recorded.frames[each.start : each.stop].change
    sums *= sums.any(axis=2, keepdims=True).all(axis=0)
    return float(np.vdot(*sums) / (np.prod(np.linalg.norm(sums, axis=(1, 2))) + TINY))


def _period(runs: list[Frames]) -> int:
    """In frames; 0 if the recordings hold many of it."""
    longest = max(map(len, runs))
    lags = np.arange(longest - longest // (_MOST_LAPS - 1))
    pairs = np.sum([np.maximum(len(each) - lags, 0) for each in runs], axis=0)
    # The channel is alike even on laps centimetres apart, and its change is sharper.
    channels = [(each.values - each.values.mean(axis=0)) * each.heard[:, :1] for each in runs]
    evidence = sum(_lagged(each, len(lags)) for each in channels) / np.sqrt(pairs)
    evidence[: max(int(np.argmax(evidence < 0)), SEED_FRAMES)] = 0  # all is alike for a moment
    # Two laps are a period too.
    rough = max(int(np.argmax(evidence > WHOLE * evidence.max())), 1)
    near = np.flatnonzero(np.abs(lags / rough - 1) < _NEAR)
    # A robot that has just started is still finding its course, so later frames count for more.
    late = sum(_lagged(each.change, len(lags), np.linspace(0, 1, len(each)))[near] for each in runs)
    return int(near[np.argmax(late)]) * (rough * _MOST_LAPS > longest)


def _lagged(rows: Floats, lags: int, weights: Doubles | float = 1) -> Doubles:
    """For each lag, the sum of the cosines between the rows that are this far apart."""
    units = rows * (weights / np.sqrt(squares(rows) + TINY))[:, None]
    size = 1 << (len(rows) + lags).bit_length()
    return np.fft.irfft(np.sum([np.abs(np.fft.rfft(e, size)) ** 2 for e in units.T], axis=0))[:lags]
