"""What the arm does when: single takes for a data set, or a continuous shift."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, product
from typing import NamedTuple

import numpy as np

from csi_edge.datasets.simulator.disturbances import Neighbour, Walks
from csi_edge.datasets.simulator.faults import FAULT_KINDS, Fault, perform_badly
from csi_edge.datasets.simulator.motions import FIGURES, SPEEDS, Motion, perform
from csi_edge.datasets.simulator.radio import EPOCH_NS, Block, Link
from csi_edge.datasets.simulator.settings import Setup, check_range
from csi_edge.datasets.simulator.work import (
    MOST_PLACES,
    SHORTEST_WAIT,
    station_of,
    to_place,
    waiting,
)
from csi_edge.errors import InputError

PLACEMENTS = 2
MAX_PLACEMENTS = 16
START_S = (0.5, 2.5)  # of the motion within its recording
PAUSE_S = 5.0  # between recordings
SHIFT_START_S = 7 * 86_400.0  # a week after the data set
GAP_S = (3.0, 9.0)  # between the motions of a shift
BLOCK_FRAMES = 512

# Each use of a seed has its own random stream, so a shift never repeats a recording.
_TAKES, _SHIFT_PLAN, _SHIFT_RADIO, _FAULTS, _LOSS, _WALKS, _DRIFT, _WAITS = range(8)


class TrueEvent(NamedTuple):
    label: str
    start_s: float
    stop_s: float
    speed: str


@dataclass(frozen=True)
class SimulatedTake:
    event: TrueEvent
    take: int
    placement: int
    block: Block


def recordings(
    setup: Setup, per_class: int, seed: int = 0, placements: int = PLACEMENTS
) -> Iterator[SimulatedTake]:
    """Classes take turns, and each goes through every speed in every placement."""
    check_range("the number of recordings per class", per_class, 1, 100_000)
    check_range("the number of placements", placements, 1, MAX_PLACEMENTS)
    check_range("the seed", seed, 0, 2**64)
    takes = enumerate(product(range(per_class), setup.labels))
    return (
        _record(setup, label, take, take // len(SPEEDS) % placements, turn, seed)
        for turn, (take, label) in takes
    )


def _record(
    setup: Setup, label: str, take: int, placement: int, turn: int, seed: int
) -> SimulatedTake:
    rng = np.random.default_rng([_TAKES, take, list(FIGURES).index(label), seed])
    speed = list(SPEEDS)[take % len(SPEEDS)]
    motion = perform(label, speed, rng)
    latest = min(START_S[1], setup.recording_s - motion.duration_s - 0.1)
    start = rng.uniform(START_S[0], latest)
    link = Link(setup, placement, turn * (setup.recording_s + PAUSE_S), rng)
    times = link.frame_times(0, setup.shape[1])
    block = link.observe(0, times, motion.offsets_at(times - start))
    return SimulatedTake(
        TrueEvent(label, start, start + motion.duration_s, speed), take, placement, block
    )


@dataclass(frozen=True)
class Shift:
    """Motions in random order with rests between them; with `idle`, one long rest.

    Without `rests` the motions follow each other at once. `in_order` makes them one program, at
    one speed. `faults` is the share of the cycles that go wrong, in one of `fault_kinds`.
    """

    setup: Setup
    seconds: float
    seed: int = 0
    placement: int = 0
    idle: bool = False
    rests: bool = True
    in_order: bool = False
    faults: float = 0.0
    fault_kinds: tuple[str, ...] = FAULT_KINDS
    loss: float = 0.0  # the share of each receiver's packets
    walkers_per_hour: float = 0.0
    drift_rad: float = 0.0  # of each static path's phase, on top of the room's own
    speed_m_s: float = SPEEDS["medium"]  # of the tool, at the middle one of the three speeds
    wait_s: float = 0.0  # the longest wait within each motion
    places: int = 0  # of a pallet, which each motion fills in turn
    neighbour_m: float = 0.0  # to a second arm that keeps its own time
    wild: float = 0.0  # the share of each receiver's packets
    bursts: bool = False  # the packets come at uneven times

    def __post_init__(self) -> None:
        check_range("the length of a shift in seconds", self.seconds, 1, 31 * 86_400)
        check_range("the placement", self.placement, 0, MAX_PLACEMENTS - 1)
        check_range("the seed", self.seed, 0, 2**64)
        check_range("the share of faulty cycles", self.faults, 0, 1)
        check_range("the share of lost packets", self.loss, 0, 0.9)
        check_range("the number of walkers an hour", self.walkers_per_hour, 0, 720)
        check_range("the drift in radians", self.drift_rad, 0, 3)
        check_range("the speed in m/s", self.speed_m_s, 0.05, 3)
        check_range("the longest wait in seconds", self.wait_s, 0, 600)
        check_range("the number of a pallet's places", self.places, 0, MOST_PLACES)
        check_range("the neighbour's distance in metres", self.neighbour_m or 1.5, 1.5, 2.5)
        check_range("the share of wild packets", self.wild, 0, 0.5)
        if not self.fault_kinds or set(self.fault_kinds) - set(FAULT_KINDS):
            given = ",".join(self.fault_kinds)
            raise InputError(f"the kinds of fault are {', '.join(FAULT_KINDS)}, not {given!r}")
        if not self.idle and not self._labels:
            raise InputError("a shift needs a class in which the arm moves")

    @property
    def start_time(self) -> float:
        return EPOCH_NS / 1e9 + SHIFT_START_S

    @property
    def frames(self) -> int:
        return round(self.seconds * self.setup.rate_hz)

    @property
    def _labels(self) -> list[str]:
        return [label for label in self.setup.labels if FIGURES[label]]

    @property
    def _haste(self) -> float:
        return self.speed_m_s / SPEEDS["medium"]

    def events(self) -> Iterator[TrueEvent]:
        return (event for event, _, _ in self._plan())

    def cycles(self) -> Iterator[tuple[TrueEvent, Fault | None]]:
        """Each event, and what went wrong in it."""
        return ((event, fault) for event, fault, _ in self._plan())

    def timed_events(self) -> list[tuple[str, float, float]]:
        """Label, start and stop, in Unix time as the packets have it."""
        first = self.start_time
        return [(each.label, first + each.start_s, first + each.stop_s) for each in self.events()]

    def blocks(self) -> Iterator[Block]:
        rng = np.random.default_rng([_SHIFT_RADIO, self.seed])
        link = Link(self.setup, self.placement, SHIFT_START_S, rng)
        span_s = SHIFT_START_S, SHIFT_START_S + self.seconds
        walks = Walks(self.walkers_per_hour, span_s, [_WALKS, self.seed])
        others: list[Walks | Neighbour] = [walks] if self.walkers_per_hour else []
        if self.neighbour_m:
            others.append(Neighbour(self.neighbour_m, self._haste))
        for index, receiver in enumerate(link.receivers):
            receiver.disturb(others, self.drift_rad, self.wild, [_DRIFT, index, self.seed])
        losses = np.random.default_rng([_LOSS, self.seed])
        plan = self._plan()
        current = next(plan, None)
        for first in range(0, self.frames, BLOCK_FRAMES):
            times = link.frame_times(first, min(BLOCK_FRAMES, self.frames - first), self.bursts)
            offsets = np.zeros((len(times), 4))
            while current:
                event, _, motion = current
                offsets += motion.offsets_at(times - event.start_s)
                if event.stop_s > times[-1]:
                    break
                current = next(plan, None)
            block = link.observe(first, times, offsets)
            yield replace(block, heard=losses.random(block.heard.shape) >= self.loss)

    def _at_work(self, wait_s: float, turn: int, motion: Motion) -> Motion:
        station = station_of(motion)
        if self.places:
            motion = to_place(motion, station, turn % self.places)
        return waiting(motion, station, wait_s * self._haste) if wait_s else motion

    def _plan(self) -> Iterator[tuple[TrueEvent, Fault | None, Motion]]:
        if self.idle:
            return
        uses = _SHIFT_PLAN, _FAULTS, _WAITS
        rng, mishaps, waits = (np.random.default_rng([use, self.seed]) for use in uses)
        # Rests at both ends let a recogniser fill its first window and finish its last.
        clock, labels = self.setup.recording_s, self._labels
        for turn in count():
            label, speed = str(rng.choice(labels)), str(rng.choice(list(SPEEDS)))
            if self.in_order:
                label, speed = labels[turn % len(labels)], "medium"
            wait_s = self.wait_s * waits.uniform(SHORTEST_WAIT, 1)
            at_work = partial(self._at_work, wait_s, turn // len(labels))
            motion, fault = at_work(perform(label, speed, rng)), None
            if mishaps.random() < self.faults:
                kind = str(mishaps.choice(self.fault_kinds))
                motion, fault = perform_badly(label, speed, kind, mishaps, at_work, self._haste)
                speed = kind if kind in ("slow", "fast") else speed
            motion = Motion(motion.times_s / self._haste, motion.poses)
            if clock + motion.duration_s + GAP_S[1] > self.seconds:
                return
            yield TrueEvent(label, clock, clock + motion.duration_s, speed), fault, motion
            clock += motion.duration_s + self.rests * rng.uniform(*GAP_S)
