"""What a plant's programs add to a fixed path: waiting for a machine, and filling a pallet."""

import numpy as np

from csi_edge.datasets.simulator.motions import Motion

MOST_PLACES = 24
SHORTEST_WAIT = 0.1  # of the longest
PITCH_M = 0.04
_GRID = 3, 4, 2  # places towards the arm, to the left, and up
_STATION = 0.45  # of a motion's time: the machine and the pallet come at the stop nearest to this
_STOPPED = 0.2  # of the usual speed


def station_of(motion: Motion) -> int:
    """The pose at which the tool has come to a stop."""
    speeds = np.linalg.norm(np.diff(motion.poses, axis=0), axis=1) / np.diff(motion.times_s)
    inner = speeds[1:-1]
    is_stop = (inner <= speeds[:-2]) & (inner < speeds[2:]) & (inner < _STOPPED * np.median(speeds))
    stops = np.flatnonzero(is_stop) + 2 if is_stop.any() else np.arange(1, len(speeds))
    return int(stops[np.abs(motion.times_s[stops] / motion.duration_s - _STATION).argmin()])


def waiting(motion: Motion, at: int, seconds: float) -> Motion:
    times = np.r_[motion.times_s[: at + 1], motion.times_s[at:] + seconds]
    return Motion(times, np.insert(motion.poses, at, motion.poses[at], 0))


def to_place(motion: Motion, at: int, place: int) -> Motion:
    """From the pose `at` to its end, the path bends out to one of a pallet's places."""
    row, column, layer = np.unravel_index(place, _GRID, order="F")
    offset = PITCH_M * np.array([-row, column - (_GRID[1] - 1) / 2, layer, 0])
    since = (motion.times_s - motion.times_s[at]).clip(0)
    return Motion(
        motion.times_s, motion.poses + np.outer(np.sin(np.pi * since / since[-1]) ** 2, offset)
    )
