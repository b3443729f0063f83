"""The interface of every output."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar, Self

from csi_edge.events.messages import Message, Status
from csi_edge.live.recognizer import Recognizer

STUCK_S = 2.0  # a write that takes longer is reported
CLOSING_S = 2.0  # how long an output may take to finish its work


class Output(ABC):
    """Recognition's thread calls these methods, so none but `close` may wait for anything."""

    name: ClassVar[str]
    warns_itself: ClassVar[bool] = False  # otherwise the session prints its problems

    @abstractmethod
    def send(self, messages: Sequence[Message]) -> None:
        """Also called with no message, ten times a second."""

    def take_up(self, recognizer: Recognizer) -> None:  # noqa: B027
        """The messages that follow are those of another model."""

    def watch(self, status: Status) -> None:  # noqa: B027
        """The present health, once a second."""

    @property
    def problem(self) -> str:
        """Why it does not work; empty while it does."""
        return ""

    @property
    def backlog(self) -> float:
        """The share of its queue that is in use, if waiting can help. A replay waits for it."""
        return 0.0

    def dropped(self) -> Counter[str]:
        return Counter()

    def close(self) -> None:  # noqa: B027
        """Finish within `CLOSING_S`."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
