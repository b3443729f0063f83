"""What a detector knows of the robot's work beyond its events. A cell's state is made from it."""

from dataclasses import dataclass
from typing import NamedTuple

from csi_edge.events.messages import Message


class Wait(NamedTuple):
    """Seconds. A wait beyond `longest_s` is a stop, which began when `usual_s` was over."""

    usual_s: float
    longest_s: float


class UnderWay(NamedTuple):
    """A motion that has been recognised, and has not ended yet."""

    start: float
    advanced: float  # when the robot last moved on along it
    longest_halt_s: float  # if it does not move on for longer than this, that is a stop


class Progress(NamedTuple):
    """How far a detector has got. Times are on the packets' clock."""

    judged: float  # all motions that began before this are reported, apart from `under_way`
    longest_motion_s: float  # from its start until it is reported, if the robot does not stall
    longest_wait_s: float | None = None  # None if no waits were taught
    under_way: UnderWay | None = None
    is_within_part: bool = False  # between two motions of one program


@dataclass(frozen=True)
class Internal(Message):
    """It passes between the parts of csi-live, and is never printed."""


@dataclass(frozen=True)
class Activity(Internal):
    """Comes each second while there is a signal, and at its end."""

    type = "activity"
    signal_start: float
    progress: Progress
    is_withheld: bool = False  # nothing gets a label, as on another radio channel


@dataclass(frozen=True)
class Worked(Internal):
    """The time in which the robot worked. It is sent before the event of a taught motion, or before
    the deviation of an aborted one."""

    type = "worked"
    start: float
    end: float
    stalls: tuple[tuple[float, float], ...] = ()  # the start and end of each
    wait: Wait | None = None  # how long the robot may wait afterwards, if that was taught
