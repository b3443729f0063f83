"""Messages and states on an MQTT broker."""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from csi_edge.events.messages import (
    Degraded,
    Deviation,
    Drift,
    Event,
    Message,
    ModelChanged,
    Prediction,
    ProgramChanged,
    SignalLost,
    Status,
    Unknown,
)
from csi_edge.history.shift import ShiftReport
from csi_edge.history.states import NOT_WATCHED
from csi_edge.history.writer import HistoryWriter
from csi_edge.live.alarm import Alarm
from csi_edge.live.cell import StateChanged, TimedPart
from csi_edge.live.outputs.base import CLOSING_S, Output

if TYPE_CHECKING:
    from csi_edge.firmware_tools.mqtt import Connection

_SHIFT_CHECK_S, _SHIFT_REFRESH_S = 1.0, 10.0


class Publisher(Output):
    """Events wait for a broker that is away. The state does not: only its present value counts.

    No label is retained, since a subscriber could not tell that it is old.
    """

    name = "MQTT"
    warns_itself = True

    def __init__(self, connection: "Connection", alarm_limit_s: float | None = None) -> None:
        self._connection = connection
        self._answer: tuple[str, str, str | None] | None = None
        self._problems: dict[str, str] = {}
        # These replace whatever an earlier run has left on the broker.
        connection.set_state("signal", "lost")
        connection.set_state("problems", "{}")
        connection.set_state("shift", "{}")
        self.send([Drift(0.0, ()), Degraded(0.0, ()), Alarm(0.0, False, alarm_limit_s or 0, None)])
        self.send([StateChanged(round(time.time(), 3), None, None, None)])

    @property
    def problem(self) -> str:
        return self._connection.problem

    def send(self, messages: Sequence[Message]) -> None:
        for each in messages:
            if isinstance(each, Prediction):
                self._predicted(each)
            elif isinstance(each, Event | Deviation | Unknown | ProgramChanged | ModelChanged):
                self._connection.publish(each.type, each.to_json())
            elif isinstance(each, TimedPart):
                self._connection.publish(each.part.type, each.part.to_json())
            elif isinstance(each, Drift | Degraded | Alarm | StateChanged):
                self._connection.set_state(each.type, each.to_json())
            elif isinstance(each, SignalLost):
                self._lose()
            elif isinstance(each, Status):
                self._connection.publish("health", each.to_json(), qos=0)
                self.watch(each)

    def watch(self, status: Status) -> None:
        if not status.signal:
            self._lose()
        problems = {name: text for name, text in status.problems.items() if name != self.name}
        if problems != self._problems:
            self._problems = problems
            self._connection.set_state("problems", json.dumps(problems))

    def dropped(self) -> Counter[str]:
        return Counter({"MQTT messages": self._connection.dropped})

    def close(self) -> None:
        now = round(time.time(), 3)
        self.send([StateChanged(now, NOT_WATCHED, now, None)])
        self._lose()

    def _lose(self) -> None:
        if self._answer:
            self._connection.set_state("signal", "lost")
        self._answer = None

    def _predicted(self, prediction: Prediction) -> None:
        if self._answer is None:
            self._connection.set_state("signal", "ok")
        if self._answer != (answer := (prediction.label, prediction.state, prediction.likely)):
            self._answer = answer
            self._connection.publish("prediction", prediction.to_json(), qos=0)


class ShiftPublisher(Output):
    """The present shift's figures. They come from the history, so a thread waits for the disk."""

    name = "MQTT"
    warns_itself = True

    def __init__(
        self, connection: "Connection", history: HistoryWriter, now: Callable[[], float]
    ) -> None:
        self._connection, self._history, self._now = connection, history, now
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def send(self, messages: Sequence[Message]) -> None:
        pass

    def close(self) -> None:
        self._closing.set()
        self._thread.join(CLOSING_S)

    def _work(self) -> None:
        commits, due = None, 0.0
        while not self._closing.is_set():
            if commits != self._history.commits or time.monotonic() >= due:
                commits, due = self._history.commits, time.monotonic() + _SHIFT_REFRESH_S
                self._publish()
            self._closing.wait(_SHIFT_CHECK_S)
        self._publish()

    def _publish(self) -> None:
        now = self._now()
        figures = self._history.read(lambda each: ShiftReport(each, now).figures(), _SHIFT_CHECK_S)
        self._connection.set_state("shift", json.dumps(figures or {}))
