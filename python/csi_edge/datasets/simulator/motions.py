"""The figures that the tool traces, and their timing."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from csi_edge.datasets.simulator.arm import HOME, Points

SPEEDS = {"low": 0.125, "medium": 0.145, "high": 0.165}  # of the tool, m/s
RAMP_S = 0.25  # to reach that speed, and again to stop
FIGURE_UNIT_M = 0.15
ELBOW_RADIUS_M = 0.24  # turns the swivel into distance travelled
STEP_M = 0.002

# How one performance of a figure differs from the next (standard deviations).
SIZE_SPREAD = 0.01
OFFSET_SPREAD_M = 0.0015
WOBBLE_SPREAD_M = 0.0007
PACE_SPREAD = 0.03
_MOST_DEVIATIONS = 2.5
PACE_LIMIT = _MOST_DEVIATIONS * (PACE_SPREAD + SIZE_SPREAD)  # a smaller figure is quicker too

FORWARD, LEFT, UP, SWIVEL = np.eye(4)


def _arc(u: float, v: float, width: float, height: float, start: float, stop: float) -> Points:
    """Part of an ellipse around (u, v) with these half axes, between two angles in degrees."""
    angles = np.radians(np.linspace(start, stop, 48))
    return np.stack([u + width * np.cos(angles), v + height * np.sin(angles)], axis=1)


def _stroke(*parts: ArrayLike, plane: tuple[Points, Points] = (LEFT, UP)) -> Points:
    """Points and arcs of a plane, traced without a stop, as offsets from the home pose."""
    return np.vstack(parts).astype(np.float64) @ np.stack(plane)


def _corners(*points: ArrayLike, plane: tuple[Points, Points] = (LEFT, UP)) -> list[Points]:
    """Straight lines with a stop at each corner."""
    return [_stroke(*ends, plane=plane) for ends in pairwise(points)]


DIGITS = {
    "0": [_stroke(_arc(0, 0, 0.55, 1, 90, 450))],
    "1": _corners((-0.4, 0.55), (0.1, 1), (0.1, -1)),
    "2": [_stroke(_arc(0, 0.5, 0.5, 0.5, 170, -35), (-0.5, -1)), _stroke((-0.5, -1), (0.5, -1))],
    "3": [_stroke(_arc(0, 0.5, 0.5, 0.5, 150, -90)), _stroke(_arc(0, -0.5, 0.5, 0.5, 90, -150))],
    "4": _corners((0.55, -0.35), (-0.55, -0.35), (0.3, 1), (0.3, -1)),
    "5": [
        *_corners((0.5, 1), (-0.35, 1), (-0.35, 0.06)),
        _stroke(_arc(0, -0.4, 0.55, 0.6, 130, -150)),
    ],
    "6": [_stroke(_arc(0.35, -0.5, 0.85, 1.5, 90, 180), _arc(0, -0.5, 0.5, 0.5, 180, 540))],
    "7": _corners((-0.5, 1), (0.5, 1), (-0.2, -1)),
    "8": [_stroke(_arc(0, 0.5, 0.45, 0.5, -90, 270), _arc(0, -0.5, 0.5, 0.5, 90, -270))],
    "9": [_stroke(_arc(0, 0.5, 0.5, 0.5, 0, 360)), _stroke((0.5, 0.5), (0.35, -1))],
}

# RoboFiSense's class names. SL is a straight line: forward, right and left, up and down.
MOTIONS = {
    "Arc": [_stroke(_arc(0, -0.3, 1.1, 1.1, 0, 180))],
    "Elbow": _corners((0, 0), (1.3, 0), (-1.3, 0), plane=(SWIVEL, UP)),
    "Rectangle": _corners((0.7, 0.5), (-0.7, 0.5), (-0.7, -0.5), (0.7, -0.5), (0.7, 0.5)),
    "SLFW": _corners((0, 0), (0.8, 0), (-1.2, 0), plane=(FORWARD, UP)),
    "SLRL": _corners((0, 0), (-1.2, 0), (1.2, 0)),
    "SLUD": _corners((0, 0), (0, 1.1), (0, -1.1)),
    "Silence": [],
    "Triangle": _corners((0, 0.8), (-0.8, -0.6), (0.8, -0.6), (0, 0.8)),
}

IDLE = "idle"
FIGURES: dict[str, list[Points]] = {**DIGITS, **MOTIONS, IDLE: []}


@dataclass(frozen=True)
class Motion:
    """One performance of a figure, from the home pose and back to it."""

    times_s: Points  # (N,) from 0
    poses: Points  # (N, 4)

    @property
    def duration_s(self) -> float:
        return float(self.times_s[-1])

    def offsets_at(self, times_s: Points) -> Points:
        """From the home pose, so zero before and after the motion."""
        return np.stack([np.interp(times_s, self.times_s, x) for x in (self.poses - HOME).T], 1)


def perform(
    label: str, speed: str, rng: np.random.Generator, pace_factor: float | None = None
) -> Motion:
    """A figure with its own size, place, wobble and pace, unless `pace_factor` sets the last."""
    if not FIGURES[label]:
        return Motion(np.zeros(1), HOME[None])
    size = FIGURE_UNIT_M * (1 + SIZE_SPREAD * _bounded_normal(rng, 4))
    offset = OFFSET_SPREAD_M * _bounded_normal(rng, 4)
    pace = SPEEDS[speed] * (pace_factor or 1 + PACE_SPREAD * _bounded_normal(rng, 1)[0])
    position, clock = np.zeros(4), 0.0
    times, offsets = [np.zeros(1)], [position[None]]
    for stroke in [*(stroke * size + offset for stroke in FIGURES[label]), np.zeros((1, 4))]:
        # A stroke that starts elsewhere is reached by a straight move first.
        apart = len(stroke) > 1 and np.linalg.norm(stroke[0] - position) > FIGURE_UNIT_M / 5
        for part in (stroke[:1], stroke[1:]) if apart else (stroke[len(stroke) > 1 :],):
            part_times, points = _travel(np.vstack([position, part]), pace, rng)
            times.append(clock + part_times)
            offsets.append(points)
            position, clock = points[-1], clock + part_times[-1]
    poses = HOME + np.concatenate(offsets) / [1, 1, 1, ELBOW_RADIUS_M]
    return Motion(np.concatenate(times), poses)


def go_home(motion: Motion, speed: str, rng: np.random.Generator) -> Motion:
    """Add the straight way back to a motion that was broken off."""
    units = np.array([1, 1, 1, ELBOW_RADIUS_M])
    way = np.vstack([(motion.poses[-1] - HOME) * units, np.zeros(4)])
    times, offsets = _travel(way, SPEEDS[speed], rng)
    poses = np.vstack([motion.poses, HOME + offsets / units])
    return Motion(np.r_[motion.times_s, motion.duration_s + times], poses)


def _travel(path: Points, pace: float, rng: np.random.Generator) -> tuple[Points, Points]:
    """Follow a polyline from rest to rest, with a trapezoidal speed profile."""
    marks = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1))])
    length = marks[-1]
    share = np.linspace(0, 1, int(length / STEP_M) + 8)
    times = share * (length / pace + RAMP_S)
    covered = np.cumsum(np.minimum(np.minimum(times, times[-1] - times), RAMP_S))
    covered /= covered[-1]
    points = np.stack([np.interp(covered * length, marks, x) for x in path.T], axis=1)
    bends = np.sin(np.pi * covered[:, None] * [1, 2, 3])
    points += bends @ (WOBBLE_SPREAD_M * _bounded_normal(rng, 12).reshape(3, 4))
    return times[1:], points[1:]


def _bounded_normal(rng: np.random.Generator, count: int) -> Points:
    """Cut off, so that every performance is within reach and fits its recording."""
    return rng.standard_normal(count).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
