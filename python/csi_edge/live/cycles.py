"""Cycle times, and the alarm for when no cycle comes."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from csi_edge.errors import InputError
from csi_edge.events.messages import Event, Message, Prediction, SignalLost


class CycleTimes(NamedTuple):
    """Seconds to an event's start. None where cycles may have gone unseen in between."""

    of_label: float | None  # from the start of the last event with the same label
    of_cell: float | None  # from the start of the last event


class CycleTimer:
    def __init__(self) -> None:
        self._starts: dict[str | None, float] = {}

    def note(self, message: Message) -> CycleTimes:
        """Give it every message. Only an event has times."""
        if isinstance(message, SignalLost):
            self._starts.clear()
        if not isinstance(message, Event):
            return CycleTimes(None, None)
        return CycleTimes(self._lap(message.label, message.start), self._lap(None, message.start))

    def _lap(self, key: str | None, start: float) -> float | None:
        before, self._starts[key] = self._starts.get(key, start), start
        return round(start - before, 3) if start > before else None


@dataclass(frozen=True)
class Alarm(Message):
    """No event has come for `limit_s`; or, if it is not active, one has come again."""

    type = "alarm"
    active: bool
    limit_s: float
    last_event: float | None  # when the last event before the alarm ended


class NoCycleAlarm:
    """The packets' clock times a replay. Ours times a live source, whose packets may stop."""

    def __init__(self, limit_s: float) -> None:
        if not 0 < limit_s < math.inf:
            raise InputError(f"--alarm takes seconds above 0, not {limit_s}")
        self.limit_s = limit_s
        self._is_active = False
        self._last_event: float | None = None
        self._due_at: float | None = None  # on our steady clock
        self._packets_s = 0.0  # of signal since the last event
        self._packets_time: float | None = None

    def resume(self, last_event: float) -> None:
        """A restart is no cycle, so it must not clear the alarm."""
        self._last_event = last_event
        self._due_at = time.monotonic() + self.limit_s - max(0.0, time.time() - last_event)

    def follow(self, messages: Sequence[Message], is_live: bool) -> list[Message]:
        """The same messages, with an alarm wherever it starts or ends."""
        found = []
        for each in messages:
            found.append(each)
            if isinstance(each, Event):
                found += self._set(False, each.time)
                self._last_event, self._packets_time = each.end, each.time
                self._packets_s, self._due_at = 0.0, None
            elif isinstance(each, SignalLost) and is_live:
                self._packets_time = None  # their clock may have been set
            elif isinstance(each, Prediction):
                before = each.time if self._packets_time is None else self._packets_time
                self._packets_s += max(0.0, each.time - before)
                self._packets_time = each.time
                if self._packets_s >= self.limit_s:
                    found += self._set(True, each.time)
        if is_live:
            now = time.monotonic()
            self._due_at = now + self.limit_s if self._due_at is None else self._due_at
            if now >= self._due_at:
                found += self._set(True, round(time.time(), 3))
        return found

    def _set(self, active: bool, at: float) -> list[Message]:
        was_active, self._is_active = self._is_active, active
        return [] if active == was_active else [Alarm(at, active, self.limit_s, self._last_event)]
