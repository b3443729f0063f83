"""What a Pi's radio makes of a channel: gain control, phase offsets, noise and junk bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.datasets.simulator import arm
from csi_edge.datasets.simulator.arm import Points
from csi_edge.datasets.simulator.disturbances import Neighbour, Walks, Wander
from csi_edge.datasets.simulator.room import Channel, Complex, Room, phasor
from csi_edge.datasets.simulator.settings import Setup

TRANSMITTER = "02:53:49:4d:00:01"  # locally administered, and spells SIM
EPOCH_NS = 1_767_254_400 * 10**9  # 2026-01-01 08:00 UTC
SPACING_HZ = 312_500.0

LEVEL = 700.0  # RMS of the samples that the gain control aims for
SNR_DB = 28.0
GAIN_STEP_DB = 3.0
GAIN_HOLD_S = 4.0  # mean time between steps
GAIN_FLUTTER_DB = 0.2
TIMING_SPREAD_S = 12e-9  # of symbol detection, which tilts the phase
SEND_JITTER = 0.04  # mean lateness of a frame, in packet intervals
STAMP_JITTER_S = 100e-6  # mean lateness of a receiver's timestamp
WILD_ECHO, WILD_DELAYS_S = 0.8, (20e-9, 400e-9)  # a wild packet overlaps a late copy of itself
BURST_FRAMES, BURST_SHAPE = 16, 0.25  # the intervals within so many have this gamma distribution
FULL_SCALE = 8191


class Band(NamedTuple):
    chanspec: int
    centre_hz: float
    lowest_tone: int
    highest_tone: int
    status_at: int  # wire index of the three samples that the firmware overwrites


BANDS = {
    20: Band(0xD024, 5.18e9, 1, 28, 28),
    40: Band(0xD826, 5.19e9, 2, 58, 0),
    80: Band(0xE02A, 5.21e9, 2, 122, 0),
}
# Like those of a real 43455c0: PHY status, and constants in the bins around the band's edge.
STATUS_SAMPLES = [(-2011, 0), (-13824, -32640), (128, 0)]
EDGE_SAMPLES = [(-4, -66), (-12, -39), (74, -118), (-45, -153), (8172, -1), (16, 4), (0, -8174)]


@dataclass(frozen=True)
class Block:
    """Consecutive frames as every receiver saw them."""

    time_ns: NDArray[np.int64]  # (receivers, frames)
    samples: NDArray[np.int16]  # (receivers, frames, subcarriers, 2): real, imaginary
    rssi: NDArray[np.int8]  # (receivers, frames) dBm
    first_frame: int
    heard: NDArray[np.bool_]  # (receivers, frames): false where the packet is lost


@lru_cache(maxsize=64)
def _channel(room: int, index: int, placement: int, bandwidth_mhz: int) -> Channel:
    return Channel(Room(room), index, placement, _frequencies(bandwidth_mhz))


def _frequencies(bandwidth_mhz: int) -> Points:
    return BANDS[bandwidth_mhz].centre_hz + SPACING_HZ * _tones(bandwidth_mhz)


def _tones(bandwidth_mhz: int) -> Points:
    count = bandwidth_mhz * 16 // 5
    return np.fft.fftfreq(count, 1 / count).astype(np.float64)


class Receiver:
    def __init__(self, setup: Setup, index: int, placement: int, rng: np.random.Generator) -> None:
        self._channel = _channel(setup.room, index, placement, setup.bandwidth_mhz)
        self._band, self._rng = BANDS[setup.bandwidth_mhz], rng
        self._tones = _tones(setup.bandwidth_mhz).astype(np.float32)
        distance = np.abs(self._tones)
        occupied = (distance >= self._band.lowest_tone) & (distance <= self._band.highest_tone)
        self._filter = occupied * (1 - 0.45 * (distance / self._band.highest_tone) ** 8)
        self._step_chance = 1 / (GAIN_HOLD_S * setup.rate_hz)
        self._gain_step = rng.integers(-1, 2)
        self._setup, self._hertz = setup, _frequencies(setup.bandwidth_mhz)
        self._others: Sequence[Walks | Neighbour] = ()
        self._wild = 0.0
        self._wander: Wander | None = None

    def disturb(
        self, others: Sequence[Walks | Neighbour], drift_rad: float, wild: float, seed: list[int]
    ) -> None:
        self._others, self._wild = others, wild
        if drift_rad:
            room, antenna = Room(self._setup.room), self._channel.ends[1]
            self._wander = Wander(room, antenna, self._hertz, drift_rad, seed)

    def receive(
        self, scatterers: Points, times_s: Points
    ) -> tuple[NDArray[np.int16], NDArray[np.int8]]:
        """Samples (T, subcarriers, 2) and RSSI (T,)."""
        csi = self._channel.response(scatterers, times_s, self._setup.echo_db)
        for other in self._others:
            csi += other.echoes(self._channel.ends, self._hertz, times_s)
        if self._wander:
            csi += self._wander.change(times_s)
        if self._wild:
            is_wild = self._rng.random(len(csi)) < self._wild
            delays = self._rng.uniform(*WILD_DELAYS_S, (is_wild.sum(), 1))
            csi[is_wild] *= 1 + WILD_ECHO * np.exp(2j * np.pi * delays * self._hertz)
        power = np.mean(np.square(csi.view(np.float32)), axis=1) * 2
        rssi = 10 * np.log10(power) - 42 + self._rng.normal(0, 0.4, len(csi))
        csi *= self._phase_offsets(len(csi)) * (self._filter / np.float32(self._channel.rms))
        pairs = csi.view(np.float32).reshape(len(csi), -1, 2)
        pairs += (
            10 ** (-SNR_DB / 20) * 0.5**0.5 * self._rng.standard_normal(pairs.shape, np.float32)
        )
        pairs *= self._gains(len(csi))[:, None, None]
        samples = np.rint(pairs).clip(-FULL_SCALE - 1, FULL_SCALE).astype(np.int16)
        edge, status = len(self._tones) // 2, self._band.status_at
        samples[:, edge - 3 : edge + 4] = EDGE_SAMPLES
        samples[:, status : status + 3] = STATUS_SAMPLES
        return samples, np.rint(rssi).astype(np.int8)

    def _phase_offsets(self, count: int) -> Complex:
        common = self._rng.uniform(-np.pi, np.pi, (count, 1)).astype(np.float32)
        tilt = self._rng.normal(0, 2 * np.pi * SPACING_HZ * TIMING_SPREAD_S, (count, 1))
        return phasor(common + tilt.astype(np.float32) * self._tones)

    def _gains(self, count: int) -> NDArray[np.float32]:
        changes = np.cumsum(self._rng.random(count) < self._step_chance)
        steps = np.append(self._gain_step, self._rng.integers(-1, 2, changes[-1]))[changes]
        self._gain_step = steps[-1]
        decibels = GAIN_STEP_DB * steps + self._rng.normal(0, GAIN_FLUTTER_DB, count)
        return np.asarray(LEVEL * 10 ** (decibels / 20), np.float32)


class Link:
    """A transmitter that sends at a steady rate from `start_s` on, and all of its receivers."""

    def __init__(
        self, setup: Setup, placement: int, start_s: float, rng: np.random.Generator
    ) -> None:
        self.receivers = [Receiver(setup, i, placement, rng) for i in range(setup.receivers)]
        self._rate_hz, self._start_s, self._rng = setup.rate_hz, start_s, rng

    def frame_times(self, first: int, count: int, bursts: bool = False) -> Points:
        """Seconds from the start."""
        if bursts:
            intervals = self._rng.gamma(BURST_SHAPE, size=(-(-count // BURST_FRAMES), BURST_FRAMES))
            intervals += SEND_JITTER * BURST_SHAPE
            intervals *= BURST_FRAMES / intervals.sum(axis=1, keepdims=True)
            return np.asarray((first + np.cumsum(intervals)[:count]) / self._rate_hz)
        lateness = self._rng.exponential(SEND_JITTER, count).clip(max=0.45)
        return np.asarray((first + np.arange(count) + lateness) / self._rate_hz)

    def observe(self, first: int, times_s: Points, offsets: Points) -> Block:
        """The frames sent at these times, while the arm was this far from its home pose."""
        times_s = self._start_s + times_s
        scatterers = arm.scatterers(arm.HOME + offsets)
        seen = [receiver.receive(scatterers, times_s) for receiver in self.receivers]
        lateness = self._rng.exponential(STAMP_JITTER_S, (len(seen), len(times_s)))
        stamps_us = np.rint((times_s + lateness.clip(max=0.45 / self._rate_hz)) * 1e6)
        samples, rssi = (np.stack(column) for column in zip(*seen, strict=True))
        time_ns = EPOCH_NS + 1000 * stamps_us.astype(np.int64)
        return Block(time_ns, samples, rssi, first, np.ones(time_ns.shape, np.bool_))
