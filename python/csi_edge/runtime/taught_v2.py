"""Migration of a taught model of version 2, in which each motion becomes a program.

Its stages are one `cycle_frames`, and a `cycle_template` for each motion. A point was the direction
of a frame's rate of change, by the derivative of a Gaussian, and its level was the logarithm of
that change's energy. So the sum of the points is the curve of frames under that Gaussian.
"""

from dataclasses import replace

import numpy as np

from csi_edge.cycles.frames import FORGETTING, Encoding, Frames, smoothed, squares
from csi_edge.cycles.program import LOOSE, MOST_MOTIONS, Cell, Motion, Program, Usual
from csi_edge.cycles.template import POINTS_PER_FRAME, Kind, Template
from csi_edge.errors import InputError
from csi_edge.features.spec import InputSpec
from csi_edge.runtime.native_file import Stage
from csi_edge.runtime.taught_file import MOST_POINTS, array, encoding_of, number, tolerance_of

ENCODING, _TEMPLATE = "cycle_frames", "cycle_template"
_BLUR_S, _BLUR_FRAMES = 0.055, (0.7, 1.7)
_SOFT_SHARE = 0.1  # of the usual energy, which was added to a frame's with the noise
_STILL = 0.1  # of a point's mean squared length
_SPREAD = 0.45  # of the strength; version 2 knew none for each point
_GAIN = 0.6


def cell_of(stages: list[Stage], spec: InputSpec) -> Cell:
    first, *others = stages
    if not 0 < len(others) <= MOST_MOTIONS or any(each.type != _TEMPLATE for each in others):
        raise InputError(f"a taught model is one {ENCODING} and 1 to {MOST_MOTIONS} {_TEMPLATE}")
    array(first, "rough", (len(spec.receivers),))  # version 1, which was never released, has none
    old = encoding_of(first, spec, FORGETTING, 0)
    old = replace(old, blur=float(np.clip(_BLUR_S * old.rate_hz, *_BLUR_FRAMES)))
    carried = bool(first.numbers.get("rides"))  # the robot carries the radio
    motions = [_motion_of(stage, spec, old, carried) for stage in others]
    programs = tuple(
        Program(
            (motion,), float(motion.done[-1]) / old.rate_hz, bool(number(stage, "endless", 0, 1))
        )
        for motion, stage in zip(motions, others, strict=True)
    )
    # The old filter passed white noise whole. The Gaussian and the high pass now take much of it.
    impulse = np.exp(-((np.arange(-8, 32) / old.blur) ** 2) / 2).astype(np.float32)[:, None]
    kept = squares(
        Frames(impulse / impulse.sum(), np.ones((40, 1), np.bool_), FORGETTING).change
    ).sum()
    encoding = replace(old, noise=old.noise * kept, usual=old.usual * kept)
    return Cell(encoding, programs, tolerance=tolerance_of(first))


def _motion_of(stage: Stage, spec: InputSpec, old: Encoding, carried: bool) -> Motion:
    receivers, _, components = old.basis.shape
    directions = array(
        stage, "points", (range(2, MOST_POINTS // 2), receivers, components * (1 + carried))
    )
    levels = array(stage, "levels", directions.shape[:2]).clip(-30, 30)
    moves = np.repeat(squares(directions).mean(axis=1) > _STILL, POINTS_PER_FRAME)
    moves[[0, -1]] = True
    soft = old.noise + _SOFT_SHARE * old.usual
    activity = max(float(np.mean(((old.usual - old.noise) / (old.usual + soft))[old.sees])), 0.1)
    likeness = number(stage, "likeness", 0.01, 10)
    # Averaging had shortened the points by what did not repeat, and they were then scaled to 1.
    lengths = np.sqrt(
        (old.usual + soft) * np.exp(levels) * activity * (1 + carried) * min(likeness, 1)
    )
    offsets = np.arange(-round(2.5 * old.blur), round(2.5 * old.blur) + 1)
    taps = offsets * np.exp(-((offsets / old.blur) ** 2) / 2)
    slopes = (
        directions[..., :components] * lengths[..., None] * np.linalg.norm(taps) / (taps @ offsets)
    )
    slopes = slopes.reshape(len(slopes), -1)
    halves = np.stack([slopes, (slopes + np.r_[slopes[1:], slopes[-1:]]) / 2], axis=1)
    points = np.cumsum(halves.reshape(len(moves), -1) / POINTS_PER_FRAME, axis=0).astype(np.float32)

    ones = np.ones(len(points), np.float32)
    kinds = np.where(moves, Kind.MOVING, Kind.WAIT).astype(np.uint8)
    stall = number(stage, "stall_s", 0, 1e6) * old.rate_hz
    delays = stall + 12 * (smoothed(~moves, 12) > 0)
    spread = _SPREAD if number(stage, "least_likeness", -1e6, 1) > 0 and not carried else LOOSE
    # The limits were of the whole duration, and are now of the time in motion.
    fastest, slowest = (
        1 + (number(stage, e, 0.01, 100) - 1) / float(moves.mean()) for e in ("shortest", "longest")
    )
    return Motion(
        spec.labels[int(number(stage, "label", 0, len(spec.labels) - 1))],
        Template(points.clip(-1e12, 1e12), 0 * ones, kinds),
        Usual(
            ones * np.float32(1 / POINTS_PER_FRAME),
            delays.astype(np.float32),
            len(ones) * ones,
            ones,
            spread * ones,
            0 * ones,
        ),
        int(number(stage, "count", 0, 1e9)),
        gain=_GAIN * min(likeness, 1),
        likeness=likeness,
        weakest=min(likeness, 1) ** 2,
        fastest=max(fastest, 0.01),
        slowest=min(max(slowest, 0.01), 1000),
    )
