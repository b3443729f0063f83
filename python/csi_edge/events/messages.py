"""What recognition reports. Times are in seconds on the packets' clock, which is Unix time."""

import json
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

# rest: nothing moves. moving: a motion is under way. done: one has ended, within the window.
# sliding: the window is labelled as it comes.
State = Literal["rest", "moving", "done", "sliding"]
DeviationKind = Literal["slow", "fast", "stalled", "aborted", "off_path"]


@dataclass(frozen=True)
class Message:
    type: ClassVar[str]
    time: float  # of the newest packets that it rests on

    def to_dict(self) -> dict[str, Any]:
        return {"type": self.type, **vars(self)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())


@dataclass(frozen=True)
class Prediction(Message):
    """The answer for the window that ends at `time`."""

    type = "prediction"
    label: str  # one of the model's, or "unknown"
    confidence: float  # 0 for "unknown"
    state: State
    probabilities: dict[str, float]  # the network's; empty where it was not asked
    likely: str | None = None  # the provisional label of the motion under way
    progress: float | None = None  # from 0 to 1 through a taught cycle


@dataclass(frozen=True)
class Event(Message):
    type = "event"
    label: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True)
class Part(Message):
    """A completed pass of a taught program, which is one motion or a fixed sequence of them."""

    type = "part"
    program: str
    start: float
    end: float
    good: bool  # no deviation lies in it


@dataclass(frozen=True)
class ProgramChanged(Message):
    """Cycle after cycle has had the same deviation. It comes once, until they no longer do."""

    type = "program_changed"
    kind: DeviationKind
    label: str
    description: str


@dataclass(frozen=True)
class Deviation(Message):
    """A cycle that did not go as it was taught. If it was completed, it is also an event."""

    type = "deviation"
    kind: DeviationKind
    label: str
    start: float
    end: float
    size: float = 0.0  # seconds of a stall; otherwise a share of the cycle
    description: str = ""  # such as "stalled for 2.1 s at 45%"
    repeated: bool = False  # it is the one that `ProgramChanged` has told of


@dataclass(frozen=True)
class Unknown(Message):
    """Something moved, and it gets no label."""

    type = "unknown"
    start: float
    end: float
    reason: str


@dataclass(frozen=True)
class SignalLost(Message):
    type = "signal_lost"
    receivers: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class SignalRestored(Message):
    type = "signal_restored"
    receivers: tuple[str, ...]


@dataclass(frozen=True)
class Degraded(Message):
    """Recognition goes on without these receivers. It is empty when all are back."""

    type = "degraded"
    receivers: tuple[str, ...]


@dataclass(frozen=True)
class ModelChanged(Message):
    """csi-live has taken up its model file, which was replaced."""

    type = "model_changed"
    file: str
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Status(Message):
    """The health of the links and the outputs. Its time is this computer's."""

    type = "status"
    signal: bool
    packets: int  # received so far
    receivers: list[dict[str, Any]]
    dropped: dict[str, int]  # by reason
    problems: dict[str, str] = field(default_factory=dict)  # of the outputs that do not work


@dataclass(frozen=True)
class Drift(Message):
    """All that now differs from training. It is empty when nothing does any more."""

    type = "drift"
    differences: tuple[str, ...]
