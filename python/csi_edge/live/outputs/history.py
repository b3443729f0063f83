"""Messages as the rows of a history."""

import json
import time
from collections import Counter
from collections.abc import Sequence

from csi_edge.errors import warn_again
from csi_edge.events.messages import (
    Deviation,
    Event,
    Message,
    Prediction,
    SignalLost,
    SignalRestored,
    Status,
    Unknown,
)
from csi_edge.history.hours import LONGEST_LOSS_S
from csi_edge.history.schema import Row, scalar
from csi_edge.history.writer import HistoryWriter
from csi_edge.live.cycles import CycleTimer
from csi_edge.live.outputs.base import CLOSING_S, Output
from csi_edge.live.wall_clock import UnsetClock


class HistoryOutput(Output):
    name = "history"

    def __init__(self, writer: HistoryWriter, is_live: bool) -> None:
        self.writer, self._is_live = writer, is_live
        self._timer = CycleTimer()
        self._loss: SignalLost | None = None
        self._lost_at = 0.0  # on our steady clock
        self._clock = UnsetClock() if is_live else None
        self._loss_origin: float | None = None

    @property
    def problem(self) -> str:
        return self.writer.problem

    @property
    def backlog(self) -> float:
        return self.writer.backlog

    def dropped(self) -> Counter[str]:
        return self.writer.dropped

    def last_event(self) -> float | None:
        """When the newest stored event ended."""
        with self.writer.reading(CLOSING_S) as database:
            newest = "SELECT (SELECT end FROM events ORDER BY start DESC LIMIT 1)"
            return (database and scalar(database, newest)) or None

    def send(self, messages: Sequence[Message]) -> None:
        if self._clock:
            self._clock.follow()
            self.writer.follow_clock(self._clock.origin)
        for each in messages:
            if self._loss and isinstance(each, Prediction | SignalRestored | SignalLost):
                self._end_loss(self._loss, each.time)
            if not isinstance(each, Prediction | SignalRestored | Status):
                origin = self._clock.origin_of(each.time) if self._clock else None
                self.writer.add(self._row(each)._replace(clock_origin=origin))
                if isinstance(each, SignalLost):
                    self._loss_origin = origin

    def watch(self, status: Status) -> None:
        if self._clock:
            self._clock.check()

    def close(self) -> None:
        if self._loss:
            self._end_loss(self._loss, self._loss.time)
        self.writer.close(CLOSING_S)
        if count := self.writer.waiting_rows:
            cause = self.problem or "the disk is too slow"
            warn_again(f"history: {count} rows were not stored: {cause}")

    def _row(self, message: Message) -> Row:
        cycle_times = self._timer.note(message)
        match message:
            case Event(at, label, start, end, confidence):
                return Row("events", (start, end, label, confidence, at, *cycle_times))
            case Deviation(at, kind, label, start, end, size, description):
                return Row("deviations", (start, end, label, kind, size, description, at))
            case Unknown(at, start, end, reason):
                return Row("unknowns", (start, end, reason, at))
            case SignalLost():
                self._loss, self._lost_at = message, time.monotonic()
                return _loss_row(message, None)
        return Row("notices", (message.time, message.type, message.to_json()))

    def _end_loss(self, loss: SignalLost, at: float) -> None:
        # A live signal may come back with another clock than it left with.
        seconds = time.monotonic() - self._lost_at if self._is_live else max(0.0, at - loss.time)
        row = _loss_row(loss, round(loss.time + min(seconds, LONGEST_LOSS_S), 3))
        self.writer.add(row._replace(clock_origin=self._loss_origin))
        self._loss = None


def _loss_row(loss: SignalLost, end: float | None) -> Row:
    return Row("signal_losses", (loss.time, end, json.dumps(loss.receivers), loss.reason))
