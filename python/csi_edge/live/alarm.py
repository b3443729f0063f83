"""The alarm for when no cycle comes."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from csi_edge.errors import InputError
from csi_edge.events.activity import Activity
from csi_edge.events.messages import Event, Message, Prediction, SignalLost
from csi_edge.history.calendar import Calendar, PlannedTime


@dataclass(frozen=True)
class Alarm(Message):
    """No event has come for `limit_s` of working time. The next event ends the alarm, and so does a
    break or the end of the shift."""

    type = "alarm"
    active: bool
    limit_s: float
    last_event: float | None  # when the last event before the alarm ended


class NoCycleAlarm:
    """A replay is timed by its packets. A live source is also timed by this computer's clock, since
    its packets may stop."""

    def __init__(self, limit_s: float) -> None:
        if not 0 < limit_s < math.inf:
            raise InputError(f"--alarm takes seconds above 0, not {limit_s}")
        self.limit_s = limit_s
        self.planned = PlannedTime(Calendar())
        self._is_active = False
        self._last_event: float | None = None
        self._due_at: float | None = None  # on our steady clock
        self._packets_s = 0.0  # of signal since the last event
        self._packets_time: float | None = None

    def resume(self, last_event: float) -> None:
        """A restart is no cycle, so it must not clear the alarm."""
        self._last_event = last_event
        self._due_at = time.monotonic() + self.limit_s - max(0.0, time.time() - last_event)

    def follow(
        self, messages: Sequence[Message], is_live: bool, now: float | None = None
    ) -> list[Message]:
        """The same messages, with an alarm wherever it starts or ends. `now` is the time of day
        for the calendar, if the packets have given one."""
        found = []
        for each in messages:
            found.append(each)
            if isinstance(each, Event):
                found += self._set(False, each.time)
                self._last_event, self._packets_time = each.end, each.time
                self._packets_s, self._due_at = 0.0, None
            elif isinstance(each, SignalLost) and is_live:
                self._packets_time = None  # their clock may have been set
            elif isinstance(each, Prediction | Activity):
                before = each.time if self._packets_time is None else self._packets_time
                self._packets_s += max(0.0, each.time - before)
                self._packets_time = each.time
                if self._packets_s >= self.limit_s:
                    found += self._set(self._is_overdue(each.time), each.time)
        if is_live:
            steady, wall = time.monotonic(), round(time.time(), 3)
            self._due_at = steady + self.limit_s if self._due_at is None else self._due_at
            if steady >= self._due_at:
                found += self._set(self._is_overdue(wall if now is None else now), wall)
        return found

    def _is_overdue(self, moment: float) -> bool:
        """After a break or at a shift's start, the robot has the whole limit to begin."""
        began = self.planned.began(moment)
        return began is not None and moment - began >= self.limit_s

    def _set(self, active: bool, at: float) -> list[Message]:
        was_active, self._is_active = self._is_active, active
        return [] if active == was_active else [Alarm(at, active, self.limit_s, self._last_event)]
