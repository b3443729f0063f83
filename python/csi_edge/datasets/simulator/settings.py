"""What a data set and the shifts that go with it have in common."""

from dataclasses import dataclass
from typing import Literal

from csi_edge.datasets.simulator.motions import DIGITS, IDLE, MOTIONS
from csi_edge.errors import InputError

TASKS = {"digits": (tuple(DIGITS), 15.0), "motions": (tuple(MOTIONS), 12.0)}  # labels, seconds


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} must be from {low:,} to {high:,}, not {value}")


@dataclass(frozen=True)
class Setup:
    """`room` picks the layout, so that sets with different seeds come from the same site.

    `classes` keeps some of the task's classes; `idle_class` adds recordings of the resting arm.
    `echo_db` makes the arm's echo weaker or stronger.
    """

    task: Literal["digits", "motions"] = "digits"
    receivers: int = 2
    rate_hz: float = 30.0
    bandwidth_mhz: int = 80
    room: int = 0
    classes: tuple[str, ...] | None = None
    idle_class: bool = False
    echo_db: float = 0.0

    def __post_init__(self) -> None:
        if self.task not in TASKS:
            raise InputError(f"the task is digits or motions, not {self.task!r}")
        if self.bandwidth_mhz not in (20, 40, 80):
            raise InputError(f"the bandwidth is 20, 40 or 80 MHz, not {self.bandwidth_mhz}")
        check_range("the number of receivers", self.receivers, 1, 8)
        check_range("the packet rate", self.rate_hz, 1, 2000)
        check_range("the room number", self.room, 0, 2**32)
        check_range("the echo in dB", self.echo_db, -60, 10)
        known = TASKS[self.task][0]
        if unknown := set(self.classes or ()) - set(known):
            raise InputError(f"{self.task} has no class {min(unknown)!r}, only {', '.join(known)}")

    @property
    def labels(self) -> tuple[str, ...]:
        kept = [label for label in TASKS[self.task][0] if not self.classes or label in self.classes]
        return (*kept, IDLE) if self.idle_class else tuple(kept)

    @property
    def recording_s(self) -> float:
        return TASKS[self.task][1]

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of one recording: (receivers, packets, subcarriers)."""
        return self.receivers, round(self.recording_s * self.rate_hz), self.bandwidth_mhz * 16 // 5

    @property
    def addresses(self) -> tuple[str, ...]:
        """Of the receivers, from the range that RFC 5737 reserves for examples."""
        return tuple(f"192.0.2.{11 + index}" for index in range(self.receivers))


SMALL = Setup("motions", rate_hz=10.0, bandwidth_mhz=20, classes=("Arc", "SLFW", "Silence"))
