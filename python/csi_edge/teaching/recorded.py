"""The frames that teaching learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from csi_edge.cycles.frames import (
    Encoding,
    Flags,
    Floats,
    Frames,
    pieces,
    smoothed,
    spans_of,
    squares,
)
from csi_edge.cycles.movement import MOVEMENT_REACH, movements_in
from csi_edge.cycles.template import (
    Entry,
    Passage,
    Template,
    follower_of,
    passages_in,
    whole_path,
)

T = TypeVar("T")

_FRAMES_AT_ONCE = 8192


class Stretch(NamedTuple):
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class Recorded:
    """Unbroken runs of frames, laid end to end."""

    encoding: Encoding
    frames: Frames
    runs: list[Stretch]

    @staticmethod
    def of(encoding: Encoding, runs: Sequence[tuple[Floats, Flags]]) -> "Recorded":
        """From the band amplitudes of each run."""
        edges = np.cumsum([0, *(heard.shape[1] for _, heard in runs)]).tolist()
        parts = [
            encoding.encode(bands[:, part], heard[:, part])
            for bands, heard in runs
            for part in pieces(heard.shape[1], _FRAMES_AT_ONCE)
        ]
        return Recorded(encoding, Frames.joined(parts), list(map(Stretch, edges, edges[1:])))

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, stretch: Stretch) -> Frames:
        return self.frames[stretch.start : stretch.stop]

    @property
    def rate_hz(self) -> float:
        return self.encoding.rate_hz

    @property
    def seconds(self) -> float:
        return len(self) / self.rate_hz

    def run_at(self, frame: int) -> Stretch:
        return self.runs[int(np.searchsorted(self._stops, frame, side="right"))]

    @cached_property
    def _stops(self) -> np.ndarray:
        return np.array([run.stop for run in self.runs])

    @cached_property
    def weights(self) -> Floats:
        """For each frame, the share of the usual energy that comes from receivers that heard it."""
        usual = self.encoding.usual * self.encoding.sees
        return np.asarray(self.frames.heard @ (usual / max(usual.sum(), np.finfo("f4").tiny)))

    @cached_property
    def energies(self) -> Floats:
        """Around each frame, as if every receiver had heard it."""
        energies = np.concatenate([squares(self[run].change) for run in self.runs])
        reach, heard = MOVEMENT_REACH, self.weights
        return np.asarray(smoothed(energies, reach) / smoothed(heard, reach).clip(1 / reach), "f4")

    @cached_property
    def moving(self) -> Flags:
        return np.asarray(self.energies > self.encoding.quiet.sum())

    @cached_property
    def movements(self) -> list[Stretch]:
        """What lies between rests, with a little of the rest at each end."""
        return [
            Stretch(
                max(run.start + a - MOVEMENT_REACH, run.start),
                min(run.start + b + MOVEMENT_REACH, run.stop),
            )
            for run in self.runs
            for a, b in movements_in(self.moving[slice(*run)], self.rate_hz)
        ]

    def follow(
        self,
        templates: Sequence[Template],
        gain: float,
        within: Sequence[Stretch],
        entry: Entry = "anywhere",
    ) -> list[Passage]:
        found = []
        for stretch in within:
            follower = follower_of(templates, gain, self.encoding, entry)
            found += passages_in(*whole_path(follower, self[stretch]), templates, stretch.start)
        return [each.trimmed() for each in found]


def overlap(wanted: Sequence[Stretch], within: Sequence[Stretch]) -> list[Stretch]:
    """The parts of the stretches `within` that lie in any of the `wanted` ones."""
    flags = np.zeros(max(each.stop for each in within), np.bool_)
    for each in wanted:
        flags[max(each.start, 0) : each.stop] = True
    return flagged(flags, within)


def flagged(flags: Flags, within: Sequence[Stretch]) -> list[Stretch]:
    """The parts of the stretches `within` whose frames have their flag set."""
    return [
        Stretch(each.start + start, each.start + stop)
        for each in within
        for start, stop in spans_of(flags[each.start : each.stop])
    ]


def spread(items: Sequence[T], most: int) -> list[T]:
    """No more than `most`, evenly from all."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(len(items), most)).astype(int)]
