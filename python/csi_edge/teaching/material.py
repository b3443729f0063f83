"""The frames that teaching learns from, and the movements in them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from csi_edge._engine import Passage
from csi_edge.cycles.frames import Encoding, Flags, Floats, FrameEncoder, Frames
from csi_edge.cycles.repertoire import follower_of
from csi_edge.cycles.template import Fit, Template
from csi_edge.cycles.tracking import REST_S, may_have_joined, movements_in

T = TypeVar("T")

_LONGEST_DWELL_S = 2.5  # a longer pause is always a rest
_EDGE_REST_S = 0.3  # at the end of a recording, this much stillness closes a movement


class Stretch(NamedTuple):
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


class Sighting(NamedTuple):
    """A passage along one of some templates."""

    template: int
    stretch: Stretch
    fit: Fit


class Material:
    """Unbroken runs of frames, laid end to end."""

    def __init__(self, encoding: Encoding, runs: Sequence[tuple[Floats, Flags]]) -> None:
        self.encoding, self.rate_hz = encoding, encoding.rate_hz
        self.bands = [bands for bands, _ in runs]
        edges = np.cumsum([0, *(heard.shape[1] for _, heard in runs)]).tolist()
        self.runs = list(map(Stretch, edges, edges[1:]))
        self.frames = Frames.joined(
            [part for run in runs for part in FrameEncoder(encoding).whole(*run)]
        )
        self.moving = self.frames.moving

    def __getitem__(self, stretch: Stretch) -> Frames:
        return self.frames[stretch.start : stretch.stop]

    def run_of(self, frame: int) -> int:
        return int(np.searchsorted([run.stop for run in self.runs], frame, side="right"))

    @cached_property
    def movements(self) -> list[Stretch]:
        """What lies between rests."""
        moving = [run.start + np.flatnonzero(self.moving[slice(*run)]) for run in self.runs]
        pauses_s = np.concatenate([np.diff(each) for each in moving]) / self.rate_hz
        # A robot's dwell must fall on the same side of the limit in every cycle.
        limits_s = np.geomspace(REST_S, _LONGEST_DWELL_S, 9)
        near = np.abs(np.log(pauses_s[pauses_s > REST_S / 2, None] / limits_s)) < 0.2
        rest_s = limits_s[near.sum(axis=0).argmin()]
        return [
            Stretch(run.start + start, run.start + stop)
            for run in self.runs
            for start, stop in movements_in(self.moving[slice(*run)], rest_s, self.rate_hz)
        ]

    def is_closed(self, stretch: Stretch) -> bool:
        """Whether its recording shows a rest before it and after it."""
        run = self.runs[self.run_of(stretch.start)]
        return min(stretch.start - run.start, run.stop - stretch.stop) > _EDGE_REST_S * self.rate_hz

    def follow(
        self, templates: list[Template], threshold: float, runs: Sequence[Stretch] | None = None
    ) -> Iterator[Sighting]:
        for passage, stretch in self.passages(templates, threshold, runs):
            template = templates[passage.motion]
            fit = template.fit(self[stretch], may_have_joined(passage, template))
            yield Sighting(passage.motion, stretch, fit)

    def passages(
        self, templates: list[Template], threshold: float, runs: Sequence[Stretch] | None = None
    ) -> Iterator[tuple[Passage, Stretch]]:
        for run in self.runs if runs is None else runs:
            follower, frames = follower_of(templates, threshold, self.rate_hz), self[run]
            for passage in follower.push(frames.vectors, frames.still) + follower.settle():
                yield passage, Stretch(run.start + passage.start, run.start + passage.stop)


def spread(items: Sequence[T], most: int) -> list[T]:
    """No more than `most`, evenly from all."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(len(items), most)).astype(int)]
