"""What a detector knows of the robot's work beyond its events. A cell's state is made from it."""

from dataclasses import dataclass
from typing import NamedTuple

from csi_edge.events.messages import Message


class Wait(NamedTuple):
    """Seconds. A wait beyond `longest_s` is a stop, which began when `usual_s` was over."""

    usual_s: float
    longest_s: float


class UnderWay(NamedTuple):
    """A motion that has been recognised, and has not ended."""

    start: float
    advanced: float  # when it last did
    longest_halt_s: float  # after which the robot has stopped in it


class Progress(NamedTuple):
    judged: float  # no motion that is yet to be told begins before this, but for `under_way`
    longest_motion_s: float  # from its start until it is told, if the robot does not stall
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
    """Comes before the event of a taught motion, or before the deviation of an aborted one."""

    type = "worked"
    start: float
    end: float
    stalls: tuple[tuple[float, float], ...] = ()
    wait: Wait | None = None  # that may follow, if one was taught
