"""Messages as the rows of a history's tables."""

import json
import time

from csi_edge.events.activity import Internal
from csi_edge.events.messages import (
    Deviation,
    Event,
    Message,
    Part,
    Prediction,
    SignalLost,
    SignalRestored,
    Status,
    Unknown,
)
from csi_edge.history.schema import Row
from csi_edge.history.states import NO_SIGNAL, in_days
from csi_edge.live.cell import TimedEvent, TimedPart
from csi_edge.live.states import StateSpans


class RowMaker:
    """Needs every message that a `CellMonitor` returns, in order."""

    def __init__(self) -> None:
        self._process_ms = time.time_ns() // 1_000_000
        self._loss: SignalLost | None = None  # whose row has no end yet
        self._lost: dict[
            float, float
        ] = {}  # start -> end; several if the clock was set in the loss

    def rows(self, message: Message) -> list[Row]:
        match message:
            case StateSpans(_, spans):
                if self._loss:
                    self._lost |= {start: end for start, end, state in spans if state == NO_SIGNAL}
                pieces = (piece for each in spans for piece in in_days(each))
                return [Row("states", (*each, self._process_ms)) for each in pieces]
            case TimedEvent(at, Event(_, label, start, end, confidence)):
                cycles = message.cycle_s, message.cell_cycle_s
                more = message.is_part, message.stalled_s
                return [Row("events", (start, end, label, confidence, at, *cycles, *more))]
            case TimedPart(at, Part(_, program, start, end, good), cycle_s, taught_s, False):
                return [Row("taught_parts", (start, end, program, good, at, cycle_s, taught_s))]
            case Deviation(at, kind, label, start, end, size, description):
                return [Row("deviations", (start, end, label, kind, size, description, at))]
            case Unknown(at, start, end, reason):
                return [Row("unknowns", (start, end, reason, at))]
            case SignalLost():
                ended = self.end_loss()
                self._loss = message
                return [*ended, _loss_row(message, None)]
            case SignalRestored():
                return self.end_loss()
            case Internal() | Prediction() | Event() | Part() | Status():
                return []
        return [Row("notices", (message.time, message.type, message.to_json()))]

    def end_loss(self) -> list[Row]:
        loss, spans, self._loss, self._lost = self._loss, self._lost, None, {}
        if not loss:
            return []
        end = next(iter(spans), loss.time) + sum(end - start for start, end in spans.items())
        return [_loss_row(loss, round(max(end, loss.time), 3))]


def _loss_row(loss: SignalLost, end: float | None) -> Row:
    return Row("signal_losses", (loss.time, end, json.dumps(loss.receivers), loss.reason))
