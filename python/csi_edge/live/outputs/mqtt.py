"""Messages and states on an MQTT broker."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from csi_edge.events.messages import (
    Degraded,
    Deviation,
    Drift,
    Event,
    Message,
    Part,
    Prediction,
    ProgramChanged,
    SignalLost,
    Status,
    Unknown,
)
from csi_edge.live.cycles import Alarm
from csi_edge.live.outputs.base import Output

if TYPE_CHECKING:
    from csi_edge.firmware_tools.mqtt import Connection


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
        self.send([Drift(0.0, ()), Degraded(0.0, ()), Alarm(0.0, False, alarm_limit_s or 0, None)])

    @property
    def problem(self) -> str:
        return self._connection.problem

    def send(self, messages: Sequence[Message]) -> None:
        for each in messages:
            if isinstance(each, Prediction):
                self._predicted(each)
            elif isinstance(each, Event | Part | Deviation | Unknown | ProgramChanged):
                self._connection.publish(each.type, each.to_json())
            elif isinstance(each, Drift | Degraded | Alarm):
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
