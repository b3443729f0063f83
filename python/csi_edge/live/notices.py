"""What the user has been told about the signal, so that each change is told once."""

import re
from collections.abc import Sequence

from csi_edge.events.messages import Degraded, Message, SignalLost, SignalRestored
from csi_edge.streams.timing import SECOND

SILENCE = "no packets"
SHARED_ID = "two relays send under one id; give each its own with csi-relay --id"


class SignalNotices:
    """Makes the messages `signal_lost`, `signal_restored` and `degraded`."""

    def __init__(self, receivers: tuple[str, ...]) -> None:
        self.receivers = receivers  # those that are expected
        self.unit_ns = SECOND  # of the times in messages
        self.loss: SignalLost | None = None  # told, and not yet restored
        self.problem = receivers, SILENCE  # which receivers keep the signal from starting, and why
        self.sharing_an_id: Sequence[str] = ()  # this cause is told in place of any other
        self._dead: tuple[str, ...] = ()

    def blame(self, receivers: Sequence[str], reason: str) -> None:
        """Remembers the problem for a later `complain`. An empty `receivers` means all of them."""
        if self.sharing_an_id:
            receivers, reason = self.sharing_an_id, SHARED_ID
        self.problem = tuple(receivers) or self.receivers, reason

    def complain(self, time_ns: int) -> list[Message]:
        """Tells the problem, unless the loss that was told last had the same cause."""
        receivers, reason = self.problem
        if told := self.loss:
            # A receiver that is already reported as lost is not reported again for being silent.
            same_cause = reason == SILENCE or _wording(told.reason) == _wording(reason)
            were_stand_ins = not set(told.receivers) <= set(self.receivers)
            if not (same_cause and (told.receivers == receivers or were_stand_ins)):
                self.loss = None
        return self.lost(receivers, time_ns, reason)

    def lost(self, receivers: Sequence[str], time_ns: int, reason: str = SILENCE) -> list[Message]:
        if self.loss:
            return []
        self.problem = tuple(receivers), reason
        self.loss = SignalLost(self.time(time_ns), *self.problem)
        return [self.loss]

    def restored(self, receivers: Sequence[str], time_ns: int) -> list[Message]:
        was_lost, self.loss = self.loss, None
        return [SignalRestored(self.time(time_ns), tuple(receivers))] if was_lost else []

    def degraded(self, dead: tuple[str, ...], time_ns: int) -> list[Message]:
        told, self._dead = self._dead, dead
        return [] if told == dead else [Degraded(self.time(time_ns), dead)]

    def time(self, time_ns: int) -> float:
        return round(time_ns / self.unit_ns, 3)


def _wording(reason: str) -> str:
    """Without its numbers, since a measured rate differs each time."""
    return re.sub(r"[\d.]", "", reason)
