"""The limits of a good cycle, at each point, from the cycles that were taught."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from csi_edge.cycles.frames import Doubles, Flags, Numbers, smoothed, spans_of
from csi_edge.cycles.judging import LAG_REACH, PATH_REACH, TIME_REACH, Alignment
from csi_edge.cycles.program import LOOSE, REST_S, SETTING_OFF, Motion, Usual
from csi_edge.cycles.template import POINTS_PER_FRAME, Template
from csi_edge.teaching.candidates import LEAST_CYCLES

LEAST_STALL_S = 0.45
_USUAL = 0.9  # of the taught cycles are taken to be good, at each point
_PACE_MARGINS = 0.05, 0.125  # the least and the most, beyond the taught cycles
_PACE_GAP = 0.2  # of the logarithm, between two speeds
_LEAST_SPREAD = 0.16  # of the strength


def unlimited(label: str, template: Template, gain: float, is_loose: bool = False) -> Motion:
    """A motion whose every pass is good, with which the taught cycles are found."""
    ones = np.ones(len(template), np.float32)
    usual = Usual(
        ones * np.float32(1 / POINTS_PER_FRAME),
        ones * np.inf,
        ones * np.inf,
        ones,
        ones * (LOOSE if is_loose else LOOSE / 2),
        0 * ones,
    )
    return Motion(label, template, usual, 1, gain, 1, 1, 0, np.inf, 0, np.inf)


def fence(values: Numbers) -> Doubles:
    """Along the first axis: what a good cycle stays under, if a few of these were faulty."""
    middle, high = np.quantile(values, [1 / 2, _USUAL], axis=0)
    return np.asarray(high + (2 + 6 / len(values)) * (high - middle))


def longest_wait(waits: Numbers, least: float) -> Doubles:
    """Waits that happen to be alike in teaching may still vary by half."""
    return np.asarray(np.maximum(fence(waits), 3 / 2 * np.median(waits, axis=0)).clip(0) + least)


def _widest(limits: Doubles) -> Doubles:
    """A wait may be laid a few points early or late."""
    padded = np.pad(limits, TIME_REACH // 2)
    return np.asarray(np.lib.stride_tricks.sliding_window_view(padded, TIME_REACH + 1).max(axis=1))


def usual_paces(paces: Doubles) -> Flags:
    """Paces fall into groups, one for each speed. A small group at either end is faulty."""
    ordered = np.sort(np.log(paces))
    groups = np.split(ordered, np.flatnonzero(np.diff(ordered) > _PACE_GAP) + 1)
    large = [each for each in groups if len(each) >= 1 + (len(paces) - 5) / 10] or groups
    return np.asarray((large[0][0] <= np.log(paces)) & (np.log(paces) <= large[-1][-1]))


def fitted(
    motion: Motion, cycles: Sequence[Alignment], pace_spread: float, rate_hz: float
) -> Motion:
    """`pace_spread` is the deviation of the log paces of all motions, since one motion's few
    cycles may all have missed a speed at which the cell also runs."""
    count, template, is_loose = len(cycles), motion.template, motion.is_loose
    paces = np.array([each.pace for each in cycles])
    frames = np.full(len(template), np.median(paces) / POINTS_PER_FRAME)
    for start, stop in spans_of(~template.moves):
        frames[start:stop] = np.median([e.stays[start:stop].mean() for e in cycles]) + 1 / count / 8
    delays = _widest(longest_wait(np.array([e.delays for e in cycles]), LEAST_STALL_S * rate_hz))
    # Until it has clearly set off, the robot may as well be resting still.
    delays[: int(len(delays) * SETTING_OFF) + TIME_REACH] += 3 * REST_S * rate_hz
    # Where the way varies, as over a pallet, the furthest place may be rare.
    seen = np.array([each.lags for each in cycles])
    lags = _widest((2 * fence(seen) - np.median(seen, axis=0)).clip(0))
    lags[: int(len(lags) * SETTING_OFF) + LAG_REACH // 2] += LEAST_STALL_S * rate_hz
    lags += max(LEAST_STALL_S * rate_hz, TIME_REACH) / 4 * (1 + 5 * LEAST_CYCLES / count)

    strengths = np.array([each.strength / np.clip(each.level, 1 / 2, 1) for each in cycles])
    strength = np.median(strengths, axis=0)
    spread = smoothed(fence(strength - strengths), PATH_REACH)
    # The template is the mean of these very cycles, so a few of them seem more alike than they are.
    spread = np.hypot(np.maximum(spread, np.median(spread)), _LEAST_SPREAD) * (1 + 1 / count)
    spread[: int(len(spread) * SETTING_OFF) + PATH_REACH] += 2
    unexplained = np.median([each.unexplained for each in cycles], axis=0)
    usual = Usual(
        *(e.astype(np.float32) for e in (frames, delays, lags, strength, spread, unexplained))
    )
    motion = replace(motion, usual=usual)
    worst = float(fence(np.array([each.straying(motion).max() for each in cycles])))

    logs = np.log(paces / np.median(paces))
    margin = np.clip(2 * pace_spread + 1 / 4 / count, *_PACE_MARGINS)
    reach = 3 * pace_spread if pace_spread < _PACE_MARGINS[1] else 0
    return replace(
        motion,
        usual=usual._replace(spread=usual.spread * np.float32(max(worst, 1)) + LOOSE * is_loose),
        weakest=min(min(each.level for each in cycles), 1),
        fastest=float(np.exp(min(logs.min() - margin, logs.mean() - reach))),
        slowest=float(np.exp(max(logs.max() + margin, logs.mean() + reach))),
    )
