"""All that a taught model knows: its programs, their motions, and the limits of a good cycle."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from csi_edge import _engine
from csi_edge.cycles.frames import Encoding, Floats
from csi_edge.cycles.template import Kind, Points, Template, follower_of

MOST_MOTIONS = 64
LONGEST_CYCLE_S = 600
MOST_TOLERANCE = 10
LOOSE = 100  # a spread that no tolerance brings within reach
SETTING_OFF = 0.07  # of a motion
REST_S = 1  # standing still for this long parts two motions


class Usual(NamedTuple):
    """What the taught cycles did around each point of a motion."""

    frames: Floats  # that they spent at the point
    longest_delay: Floats  # frames beyond their own pace, with a margin; more is a stall
    longest_lag: Floats  # the same in motion, over a longer stretch; more is a longer way
    strength: Floats  # with which the template showed in them, about 1
    spread: Floats  # of that strength from cycle to cycle, with a margin; less is off the path
    unexplained: Floats  # the energy of a frame that the template left


@dataclass(frozen=True)
class Motion:
    """A movement from one rest to the next. It may hold shorter waits."""

    label: str  # several may share one
    template: Template
    usual: Usual
    count: int  # of the cycles that it was taught from; 0 while it waits to be renewed
    gain: float  # of their frames
    likeness: float  # the share of their energy that repeats
    weakest: float  # the strength of the faintest of them, at most 1
    fastest: float  # paces: the time in motion, as a share of the template's
    slowest: float
    rest_s: float = 0  # the usual rest after it
    longest_rest_s: float = 0  # with a margin; both are 0 if no rest after it was seen

    @cached_property
    def done(self) -> Floats:
        """For each point, the frames that have usually passed when the robot leaves it."""
        return np.cumsum(self.usual.frames)

    @cached_property
    def is_loose(self) -> bool:
        """Whether its cycles differ too much to judge a path, as when it carries the radio."""
        return bool(self.usual.spread.min() >= LOOSE)

    def varies_from(self, point: int) -> bool:
        """Whether the taught cycles went many ways from there on, as they do over a pallet."""
        return bool(np.mean((self.template.varies | (self.usual.spread > 1 / 2))[point:]) > 1 / 2)

    def is_like(self, gain: float) -> bool:
        """Whether frames that gain this much are more than chance would make them."""
        return gain > self.gain * self.weakest / 4 * (not self.is_loose)

    def share(self, point: int) -> float:
        """Of its usual time."""
        return float(self.done[point] / self.done[-1])


@dataclass(frozen=True)
class Program:
    """One motion or a fixed sequence of them. Each pass makes a part."""

    motions: tuple[Motion, ...]
    cycle_s: float  # the usual time from its start to the next program's
    endless: bool = False  # it goes round with no rest to show where it begins

    @property
    def name(self) -> str:
        return "+".join(motion.label for motion in self.motions)

    @property
    def count(self) -> int:
        return min(motion.count for motion in self.motions)

    @cached_property
    def template(self) -> Template:
        """The motions' templates, with a point of rest between each two."""
        parts = []
        for motion in self.motions:
            last = motion.template[-1:]
            parts += [
                motion.template,
                Template(last.points, 0 * last.floors, np.array([Kind.REST], np.uint8)),
            ]
        return Template.joined(parts[:-1])


class Step(NamedTuple):
    """A motion, and its place in a program."""

    program: Program
    place: int

    @property
    def motion(self) -> Motion:
        return self.program.motions[self.place]


@dataclass(frozen=True)
class Cell:
    """The programs of one robot, as one site's radios see them."""

    encoding: Encoding
    programs: tuple[Program, ...]
    background: float = 0  # an energy that other machines stayed under while the robot rested
    tolerance: float = 1  # widens all limits

    @property
    def motions(self) -> list[Motion]:
        return [motion for program in self.programs for motion in program.motions]

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(motion.label for motion in self.motions))

    @cached_property
    def followed(self) -> list[Program]:
        return [program for program in self.programs if program.count]

    @cached_property
    def steps(self) -> list[Step]:
        return [Step(each, n) for each in self.followed for n in range(len(each.motions))]

    def seconds(self, motion: Motion) -> float:
        return float(motion.done[-1]) / self.encoding.rate_hz

    def moving_seconds(self, motion: Motion) -> float:
        return float(motion.usual.frames @ motion.template.moves) / self.encoding.rate_hz

    def follower(self) -> _engine.Follower:
        gain = float(np.median([step.motion.gain for step in self.steps]))
        templates = [program.template for program in self.followed]
        return follower_of(templates, gain, self.encoding, "anywhere")

    def without_rests(self, points: Points) -> Points:
        """The follower's points, as those of the `steps`' templates laid end to end."""
        return np.asarray(self._renumbered[points])

    def place_of(self, point: int) -> tuple[Step, int] | None:
        """The motion that one of the follower's points lies in, and its own point there."""
        point = int(self._renumbered[point])
        for step in self.steps if point >= 0 else ():
            if point < len(step.motion.template):
                return step, point
            point -= len(step.motion.template)
        return None

    @cached_property
    def _renumbered(self) -> Points:
        rests = np.concatenate([each.template.kinds for each in self.followed]) == Kind.REST
        return np.array([*np.where(rests, -1, np.cumsum(~rests) - 1), -1], np.int32)
