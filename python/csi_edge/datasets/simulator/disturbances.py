"""What changes a channel besides the arm: people, another machine, and the room's slow drift."""

import numpy as np

from csi_edge.datasets.simulator.arm import HOME, Points, scatterers
from csi_edge.datasets.simulator.motions import perform
from csi_edge.datasets.simulator.room import (
    LIGHT_M_S,
    TABLE_HEIGHT_M,
    Antenna,
    Complex,
    Room,
    phasor,
    static_paths,
)

WALK_M_S = 1.2
WALK_M = 6.0  # along a straight aisle
AISLE_M = (2.5, 3.0)  # its distance from the arm
BODY_HEIGHTS_M = np.array([0.4, 1.1, 1.6])  # legs, trunk and head
BODY_CROSS_SECTIONS = np.array([0.15, 0.4, 0.05])  # square metres
NEIGHBOUR_CROSS_SECTION = 0.02  # square metres, of each of its two parts
NEIGHBOUR_REST_S = 0.7
DRIFT_PERIODS_S = (3600.0, 4 * 3600.0)


class Walks:
    """People cross the room one at a time, `per_hour` of them on average."""

    def __init__(self, per_hour: float, span_s: tuple[float, float], seed: list[int]) -> None:
        rng = np.random.default_rng(seed)
        count = rng.poisson(per_hour * (span_s[1] - span_s[0]) / 3600)
        self.starts_s = np.sort(rng.uniform(*span_s, count))
        self._bearings = rng.uniform(0, 2 * np.pi, count)
        self._distances = rng.uniform(*AISLE_M, count)

    def echoes(self, ends: tuple[Antenna, Antenna], hertz: Points, times_s: Points) -> Complex:
        """(T, subcarriers), zero while nobody walks."""
        echoes = np.zeros((len(times_s), len(hertz)), np.complex64)
        walk = np.searchsorted(self.starts_s, times_s) - 1
        done = (times_s - np.r_[self.starts_s, -np.inf][walk]) * WALK_M_S / WALK_M
        walking = done < 1
        walk, done = walk[walking], done[walking]
        place = np.exp(1j * self._bearings[walk]) * (
            self._distances[walk] + 1j * WALK_M * (done - 0.5)
        )
        heights = BODY_HEIGHTS_M - TABLE_HEIGHT_M
        body = np.stack(np.broadcast_arrays(place.real[:, None], place.imag[:, None], heights), -1)
        # The echo fades in and out, as if the person came from behind something.
        strength = np.sin(np.pi * done)[:, None] * np.sqrt(BODY_CROSS_SECTIONS / (4 * np.pi))
        echoes[walking] = _echoes(body, strength, ends, hertz)
        return echoes


class Neighbour:
    """A smaller arm, `metres` in front of the first, which draws a rectangle in its own time."""

    def __init__(self, metres: float, haste: float) -> None:
        self._motion = perform("Rectangle", "high", np.random.default_rng(0))
        self._foot, self._haste = np.array([metres, 0, 0]), haste
        self.cycle_s = self._motion.duration_s / haste + NEIGHBOUR_REST_S

    def echoes(self, ends: tuple[Antenna, Antenna], hertz: Points, times_s: Points) -> Complex:
        """(T, subcarriers). Its elbow and its hand stand for all of it."""
        offsets = self._motion.offsets_at(times_s % self.cycle_s * self._haste)
        parts = scatterers(HOME + offsets)[:, [1, -1]] + self._foot
        strength = np.sqrt(NEIGHBOUR_CROSS_SECTION / (4 * np.pi))
        return _echoes(parts, np.full(parts.shape[:2], strength), ends, hertz)


def _echoes(
    points: Points, strengths: Points, ends: tuple[Antenna, Antenna], hertz: Points
) -> Complex:
    """(T, parts, 3) positions and (T, parts) strengths -> (T, subcarriers)."""
    wavenumbers = (2 * np.pi * hertz / LIGHT_M_S).astype(np.float32)
    inward, outward = (
        np.einsum("tpi,tpif->tpf", gains, phasor(-lengths[..., None] * wavenumbers))
        for lengths, gains in (np.array(end.rays(points), np.float32) for end in ends)
    )
    return np.asarray(np.einsum("tp,tpf->tf", strengths, inward * outward), np.complex64)


class Wander:
    """Each static path's phase swings by `radians` (RMS), over one to four hours."""

    def __init__(
        self, room: Room, receiver: Antenna, hertz: Points, radians: float, seed: list[int]
    ) -> None:
        lengths, amplitudes = static_paths(room, receiver)
        phases = -2 * np.pi * lengths[:, None] * hertz / LIGHT_M_S
        self._paths = (amplitudes[:, None] * np.exp(1j * phases)).astype(np.complex64)
        rng = np.random.default_rng(seed)
        self._periods_s = rng.uniform(*DRIFT_PERIODS_S, len(lengths))
        self._starts = rng.random(len(lengths))
        self._swing = radians * 2**0.5

    def change(self, times_s: Points) -> Complex:
        """(T, subcarriers) to add to the static channel. It is exact at both ends of the times."""
        turns = times_s[[0, -1], None] / self._periods_s + self._starts
        phases = (self._swing * np.sin(2 * np.pi * turns)).astype(np.float32)
        first, last = (phasor(phases) - 1) @ self._paths
        share = np.linspace(0, 1, len(times_s), dtype=np.float32)[:, None]
        return np.asarray(first + share * (last - first))
