"""What the arm does when: single takes for a data set, or a continuous shift."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from csi_edge.datasets.simulator.motions import FIGURES, SPEEDS, Motion, perform
from csi_edge.datasets.simulator.radio import EPOCH_NS, Block, Link
from csi_edge.datasets.simulator.settings import Setup, check_range
from csi_edge.errors import InputError

PLACEMENTS = 2
MAX_PLACEMENTS = 16
START_S = (0.5, 2.5)  # of the motion within its recording
PAUSE_S = 5.0  # between recordings
SHIFT_START_S = 7 * 86_400.0  # a week after the data set
GAP_S = (3.0, 9.0)  # between the motions of a shift
BLOCK_FRAMES = 512

# Each use of a seed has its own random stream, so a shift never repeats a recording.
_TAKES, _SHIFT_PLAN, _SHIFT_RADIO = range(3)


class Event(NamedTuple):
    label: str
    start_s: float
    stop_s: float
    speed: str


@dataclass(frozen=True)
class Recording:
    event: Event
    take: int
    placement: int
    block: Block


def recordings(
    setup: Setup, per_class: int, seed: int = 0, placements: int = PLACEMENTS
) -> Iterator[Recording]:
    """Classes take turns, and each goes through every speed in every placement."""
    check_range("the number of recordings per class", per_class, 1, 100_000)
    check_range("the number of placements", placements, 1, MAX_PLACEMENTS)
    check_range("the seed", seed, 0, 2**64)
    takes = enumerate(product(range(per_class), setup.labels))
    return (
        _record(setup, label, take, take // len(SPEEDS) % placements, turn, seed)
        for turn, (take, label) in takes
    )


def _record(setup: Setup, label: str, take: int, placement: int, turn: int, seed: int) -> Recording:
    rng = np.random.default_rng([_TAKES, take, list(FIGURES).index(label), seed])
    speed = list(SPEEDS)[take % len(SPEEDS)]
    motion = perform(label, speed, rng)
    latest = min(START_S[1], setup.recording_s - motion.duration_s - 0.1)
    start = rng.uniform(START_S[0], latest)
    link = Link(setup, placement, turn * (setup.recording_s + PAUSE_S), rng)
    times = link.frame_times(0, setup.shape[1])
    block = link.observe(0, times, motion.offsets_at(times - start))
    return Recording(Event(label, start, start + motion.duration_s, speed), take, placement, block)


@dataclass(frozen=True)
class Shift:
    """Motions in random order with rests between them; with `idle`, one long rest."""

    setup: Setup
    seconds: float
    seed: int = 0
    placement: int = 0
    idle: bool = False

    def __post_init__(self) -> None:
        check_range("the length of a shift in seconds", self.seconds, 1, 31 * 86_400)
        check_range("the placement", self.placement, 0, MAX_PLACEMENTS - 1)
        check_range("the seed", self.seed, 0, 2**64)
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

    def events(self) -> Iterator[Event]:
        return (event for event, _ in self._plan())

    def timed_events(self) -> list[tuple[str, float, float]]:
        """Label, start and stop, in Unix time as the packets have it."""
        first = self.start_time
        return [(each.label, first + each.start_s, first + each.stop_s) for each in self.events()]

    def blocks(self) -> Iterator[Block]:
        rng = np.random.default_rng([_SHIFT_RADIO, self.seed])
        link = Link(self.setup, self.placement, SHIFT_START_S, rng)
        plan = self._plan()
        current = next(plan, None)
        for first in range(0, self.frames, BLOCK_FRAMES):
            times = link.frame_times(first, min(BLOCK_FRAMES, self.frames - first))
            offsets = np.zeros((len(times), 4))
            while current:
                event, motion = current
                offsets += motion.offsets_at(times - event.start_s)
                if event.stop_s > times[-1]:
                    break
                current = next(plan, None)
            yield link.observe(first, times, offsets)

    def _plan(self) -> Iterator[tuple[Event, Motion]]:
        rng = np.random.default_rng([_SHIFT_PLAN, self.seed])
        # Rests at both ends let a recogniser fill its first window and finish its last.
        clock = self.setup.recording_s
        while not self.idle:
            label, speed = str(rng.choice(self._labels)), str(rng.choice(list(SPEEDS)))
            motion = perform(label, speed, rng)
            if clock + motion.duration_s + GAP_S[1] > self.seconds:
                return
            yield Event(label, clock, clock + motion.duration_s, speed), motion
            clock += motion.duration_s + rng.uniform(*GAP_S)
