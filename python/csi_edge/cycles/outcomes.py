"""What following finds. All times are frames."""

from typing import NamedTuple

from csi_edge.cycles.judging import Alignment, Flaw
from csi_edge.cycles.program import Motion, Program, Step


class Done(NamedTuple):
    """A motion that was completed."""

    start: int
    stop: int
    step: Step
    aligned: Alignment


class Faulty(NamedTuple):
    start: int
    stop: int
    motion: Motion
    flaw: Flaw


class Made(NamedTuple):
    """A pass of a program that was completed."""

    start: int
    stop: int
    program: Program
    good: bool


class Untaught(NamedTuple):
    """A movement that is like no motion."""

    start: int
    stop: int


Outcome = Done | Faulty | Made | Untaught
