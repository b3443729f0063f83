"""A room's radio channel: mirror images in the walls, furniture, and the arm as scatterers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from csi_edge.datasets.simulator import arm
from csi_edge.datasets.simulator.arm import Points

LIGHT_M_S = 299_792_458.0
TABLE_HEIGHT_M = 0.75
FURNITURE = 12
REVERBERATION_PATHS = 40
REVERBERATION_M = 9.0  # their mean excess length: a delay spread of 30 ns
REVERBERATION_RMS = 0.22  # the line of sight has 1 / distance
PLACEMENT_STEP_M = 0.12
DRIFT_RAD = 0.03  # slow wander of each static path's phase
NODES = 4  # frequencies at which the arm's echoes are computed exactly

Complex = NDArray[np.complex64]


@dataclass(frozen=True)
class Antenna:
    """An antenna and its images in the six surfaces; the first is the antenna itself."""

    images: Points  # (7, 3)
    reflection: Points  # (7,) amplitude factors

    def rays(self, points: Points) -> tuple[Points, Points]:
        """Length and amplitude of the ray from each image to each point: (..., 3) -> (..., 7)."""
        squares = (points**2).sum(-1)[..., None] + (self.images**2).sum(-1)
        lengths = np.sqrt(squares - 2 * points @ self.images.T)
        return lengths, self.reflection / lengths


class Room:
    """The layout numbered `number`, with the foot of the arm at the origin."""

    def __init__(self, number: int) -> None:
        self.number = number
        rng = np.random.default_rng([number, 0])
        low = [*rng.uniform(-4.5, -3.0, 2), -TABLE_HEIGHT_M]
        high = [*rng.uniform(3.2, 5.5, 2), rng.uniform(1.9, 2.6)]
        self._surfaces = np.array([low, high])
        self._reflection = np.concatenate([[1.0], -rng.uniform(0.35, 0.65, 6)])
        self.furniture = rng.uniform(low, high, (FURNITURE, 3))
        self.furniture[:, :2] *= 2.9 / np.abs(self.furniture[:, :2]).max(1, keepdims=True)
        self.furniture_cross_sections = rng.uniform(0.3, 2.0, FURNITURE)
        self.reverberation_lengths = rng.exponential(REVERBERATION_M, REVERBERATION_PATHS) + 6
        directions = rng.standard_normal((REVERBERATION_PATHS, 3))
        self.reverberation_directions = directions / np.linalg.norm(directions, axis=1)[:, None]
        self._bearing = rng.uniform(0, 2 * np.pi)
        self.transmitter = self._antenna(_around_arm(self._bearing, rng))

    def receiver(self, index: int, placement: int) -> Antenna:
        """Receivers stand around the arm; each placement moves them one step further round."""
        rng = np.random.default_rng([self.number, 1, index])
        # The golden angle spreads any number of receivers evenly, and none hides the transmitter.
        bearing = self._bearing + 2.4 * (index + 1) + placement * PLACEMENT_STEP_M / 1.8
        return self._antenna(_around_arm(bearing, rng))

    def _antenna(self, position: Points) -> Antenna:
        images = np.tile(position, (7, 1))
        axes = np.tile(np.arange(3), 2)
        images[np.arange(1, 7), axes] = 2 * self._surfaces.ravel() - position[axes]
        return Antenna(images, self._reflection)


def _around_arm(bearing: float, rng: np.random.Generator) -> Points:
    distance, height = rng.uniform(1.6, 2.0), rng.uniform(0.1, 1.2)
    return np.array([0.4 + distance * np.cos(bearing), distance * np.sin(bearing), height])


class Channel:
    """The frequency response from the transmitter to one receiver.

    An echo off the arm takes one of 7 x 7 routes. Its length is the route's length to the middle
    of the arm, which is constant, plus a remainder under a metre, whose phase is nearly a cubic
    across the band. So echoes are summed at four frequencies only, and one matrix product with
    a fixed basis gives every subcarrier.
    """

    def __init__(self, room: Room, index: int, placement: int, frequencies_hz: Points) -> None:
        self.ends = room.transmitter, room.receiver(index, placement)
        wavenumbers = 2 * np.pi * frequencies_hz / LIGHT_M_S
        middle = arm.scatterers(arm.HOME[None])[0].mean(0)
        self._routes = [end.rays(middle)[0] for end in self.ends]
        self._nodes, weights = _chebyshev_interpolation(wavenumbers)
        routes = np.exp(-1j * np.add.outer(*self._routes).reshape(-1, 1) * wavenumbers)
        moving = (weights[:, None] * routes).reshape(-1, len(wavenumbers))

        lengths, amplitudes = static_paths(room, self.ends[1])
        static = amplitudes[:, None] * np.exp(-1j * lengths[:, None] * wavenumbers)
        rng = np.random.default_rng([room.number, 2, index])
        self._drift_hz = 1 / rng.uniform(300, 3000, (2, 1))
        wander = 1j * DRIFT_RAD * rng.standard_normal((2, len(static))) @ static
        self._basis = np.vstack([static.sum(0), wander, moving]).astype(np.complex64)
        self.rms = float(np.sqrt(np.mean(np.abs(self._basis[0]) ** 2)))

    def response(self, scatterers: Points, times_s: Points, echo_db: float = 0.0) -> Complex:
        """(T, parts, 3) positions at these times of day -> (T, subcarriers)."""
        inward, outward = (self._legs(scatterers, end) for end in range(2))
        cross_sections = arm.CROSS_SECTIONS * 10 ** (echo_db / 10)
        inward *= np.sqrt(cross_sections / (4 * np.pi)).astype(np.float32)[:, None]
        echoes = (inward.swapaxes(-1, -2) @ outward).reshape(len(times_s), -1)
        drift = np.sin(2 * np.pi * self._drift_hz * times_s).T
        terms = np.hstack([np.ones((len(times_s), 1)), drift, echoes], dtype=np.complex64)
        return terms @ self._basis

    def _legs(self, scatterers: Points, end: int) -> Complex:
        """(T, nodes, parts, images): between one end's images and the parts of the arm."""
        lengths, amplitudes = self.ends[end].rays(scatterers)
        remainders = (lengths - self._routes[end]).astype(np.float32)[:, None]
        phases = -self._nodes.astype(np.float32)[:, None, None] * remainders
        return phasor(phases) * amplitudes.astype(np.float32)[:, None]


def static_paths(room: Room, receiver: Antenna) -> tuple[Points, Points]:
    """Lengths and amplitudes: line of sight, one bounce, by way of furniture, and many bounces."""
    direct_lengths, direct = room.transmitter.rays(receiver.images[0])
    in_lengths, inward = room.transmitter.rays(room.furniture)
    out_lengths, outward = receiver.rays(room.furniture)
    strength = np.sqrt(room.furniture_cross_sections / (4 * np.pi))[:, None, None]
    lengths = in_lengths[:, :, None] + out_lengths[:, None]
    amplitudes = strength * inward[:, :, None] * outward[:, None]
    late_lengths = room.reverberation_lengths + room.reverberation_directions @ receiver.images[0]
    late = np.full(REVERBERATION_PATHS, REVERBERATION_RMS / REVERBERATION_PATHS**0.5)
    return (
        np.concatenate([direct_lengths, lengths.ravel(), late_lengths]),
        np.concatenate([direct, amplitudes.ravel(), late]),
    )


def _chebyshev_interpolation(x: Points) -> tuple[Points, Points]:
    """Nodes across the range of x, and the (nodes, len(x)) weights of values there."""
    centre, half = (x.max() + x.min()) / 2, (x.max() - x.min()) / 2
    nodes = np.cos(np.pi * (np.arange(NODES) + 0.5) / NODES)
    weights = np.vander((x - centre) / half, NODES) @ np.linalg.inv(np.vander(nodes))
    return centre + half * nodes, weights.T


def phasor(phases: NDArray[np.float32]) -> Complex:
    """exp(j x); NumPy vectorises the float32 sine and cosine, but not the complex exponential."""
    result = np.empty(phases.shape, np.complex64)
    result.real, result.imag = np.cos(phases), np.sin(phases)
    return result
