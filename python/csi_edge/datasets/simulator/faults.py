"""What can go wrong with one performance of a figure."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from csi_edge.datasets.simulator.arm import Points
from csi_edge.datasets.simulator.motions import (
    ELBOW_RADIUS_M,
    PACE_LIMIT,
    SPEEDS,
    Motion,
    go_home,
    perform,
)
from csi_edge.datasets.simulator.work import waiting

FAULT_KINDS = ("slow", "fast", "stalled", "aborted", "off_path")
PACE_FACTOR = 1.25  # beyond the slowest or the fastest good cycle
STALL_S = 1.0
DETOUR_M = 0.02
DETOUR_SHARE = 0.25  # of the cycle, with a fifth of it to swerve out and a fifth to come back
LEFT_OUT_M = 0.02  # of its path, at least, by a cycle that is aborted
PLACES = (0.25, 0.75)  # where in a cycle a fault strikes, as shares of its duration


class Fault(NamedTuple):
    kind: str
    at: float | None = None  # the share of the cycle that was done; a detour's middle
    size: float | None = None  # the factor on the duration, the stall in s, or the detour in m


def perform_badly(
    label: str,
    speed: str,
    kind: str,
    rng: np.random.Generator,
    at_work: Callable[[Motion], Motion] = lambda motion: motion,
    haste: float = 1.0,
) -> tuple[Motion, Fault]:
    """`at_work` adds what a good cycle has too. The caller will divide all times by `haste`."""
    if kind in ("slow", "fast"):
        motion, fault = _at_wrong_pace(label, kind, rng)
        return at_work(motion), fault
    motion, at = at_work(perform(label, speed, rng)), round(rng.uniform(*PLACES), 3)
    times, poses = motion.times_s, motion.poses
    place = int(np.searchsorted(times, at * motion.duration_s))
    if kind == "stalled":
        return waiting(motion, place, STALL_S * haste), Fault(kind, at, STALL_S)
    if kind == "aborted":
        # Breaking off on the way home would leave nothing out.
        while _left_out_m(poses[place:]) < LEFT_OUT_M:
            at = round(rng.uniform(*PLACES), 3)
            place = int(np.searchsorted(times, at * motion.duration_s))
        return go_home(Motion(times[: place + 1], poses[: place + 1]), speed, rng), Fault(kind, at)
    # Sideways, since a push along the path only makes the tool early or late.
    travel = poses[place + 1, :3] - poses[place - 1, :3]
    sideways = np.cross(travel, rng.standard_normal(3))
    sideways *= DETOUR_M / np.linalg.norm(sideways)
    inside = DETOUR_SHARE / 2 - np.abs(times / motion.duration_s - at)
    swerve = np.sin(np.pi / 2 * (5 * inside / DETOUR_SHARE).clip(0, 1)) ** 2
    return Motion(times, poses + np.outer(swerve, [*sideways, 0])), Fault(kind, at, DETOUR_M)


def _left_out_m(poses: Points) -> float:
    """By how much this path is longer than the straight way."""
    path = poses * [1, 1, 1, ELBOW_RADIUS_M]
    length = np.linalg.norm(np.diff(path, axis=0), axis=1).sum()
    return float(length - np.linalg.norm(path[-1] - path[0]))


def _at_wrong_pace(label: str, kind: str, rng: np.random.Generator) -> tuple[Motion, Fault]:
    slow = kind == "slow"
    speed = (min if slow else max)(SPEEDS, key=SPEEDS.__getitem__)
    motion = perform(label, speed, rng, pace_factor=1 - PACE_LIMIT if slow else 1 + PACE_LIMIT)
    factor = PACE_FACTOR if slow else 1 / PACE_FACTOR
    return Motion(motion.times_s * factor, motion.poses), Fault(kind, size=factor)
