"""Where the parts of a Franka-like arm are for a given pose. Metres; x forward, y left, z up."""

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]

SHOULDER = np.array([0.0, 0.0, 0.333])  # from the foot of the arm
UPPER_ARM = 0.327
FOREARM = 0.393
HAND = 0.21

# A pose is the tool's position and the elbow's swivel, the seventh degree of freedom, in radians.
HOME = np.array([0.68, 0.0, 0.55, 0.0])

# Radar cross sections in square metres, in the order of `scatterers`.
CROSS_SECTIONS = np.array([0.03, 0.07, 0.03, 0.03, 0.07, 0.10])


def joints(poses: Points) -> tuple[Points, Points, Points]:
    """Inverse kinematics, the hand pointing forward: (T, 4) -> elbow, wrist and tool, (T, 3)."""
    tool, swivel = poses[:, :3], poses[:, 3:]
    wrist = tool - [HAND, 0.0, 0.0]
    reach = np.linalg.norm(wrist - SHOULDER, axis=1, keepdims=True)
    axis = (wrist - SHOULDER) / reach
    # The elbow lies on a circle around the line from shoulder to wrist; swivel 0 is its top.
    along = (reach**2 + UPPER_ARM**2 - FOREARM**2) / (2 * reach)
    radius = np.sqrt(UPPER_ARM**2 - along**2)
    left = np.cross([0.0, 0.0, 1.0], axis)
    left /= np.linalg.norm(left, axis=1, keepdims=True)
    outward = np.cos(swivel) * np.cross(axis, left) + np.sin(swivel) * left
    return SHOULDER + along * axis + radius * outward, wrist, tool


def scatterers(poses: Points) -> Points:
    """(T, 4) -> (T, 6, 3): upper arm, elbow, two points of the forearm, wrist and hand."""
    elbow, wrist, tool = joints(poses)
    forearm = wrist - elbow
    parts = [(SHOULDER + elbow) / 2, elbow, elbow + forearm / 3, wrist - forearm / 3, wrist]
    return np.stack([*parts, (wrist + tool) / 2], axis=1)
