"""JSON lines on stdout, and MQTT."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from csi_edge.events.messages import Drift, Event, Message, Prediction, SignalLost, Status, Unknown

if TYPE_CHECKING:
    from csi_edge.firmware_tools.mqtt import Connection


class JsonLines:
    def __init__(self, predictions: bool) -> None:
        self._predictions = predictions

    def send(self, messages: Sequence[Message]) -> None:
        wanted = [m for m in messages if self._predictions or not isinstance(m, Prediction)]
        if wanted:
            sys.stdout.write("".join(f"{each.to_json()}\n" for each in wanted))
            sys.stdout.flush()

    def dropped(self) -> dict[str, int]:
        return {}


class Publisher:
    """Events wait for a broker that is away. The state does not: only its present value counts.

    No label is retained, since a subscriber could not tell that it is old.
    """

    def __init__(self, connection: "Connection") -> None:
        self._connection = connection
        self._answer: tuple[str, str] | None = None
        connection.set_state("signal", "lost")
        connection.set_state("drift", Drift(0.0, ()).to_json())

    def send(self, messages: Sequence[Message]) -> None:
        for each in messages:
            if isinstance(each, Event | Unknown):
                self._connection.publish(each.type, each.to_json())
            elif isinstance(each, Drift):
                self._connection.set_state("drift", each.to_json())
            elif isinstance(each, SignalLost):
                self._lose()
            elif isinstance(each, Prediction):
                self._predicted(each)
            elif isinstance(each, Status):
                self._connection.publish("health", each.to_json(), qos=0)
                if not each.signal:
                    self._lose()

    def _lose(self) -> None:
        if self._answer:
            self._connection.set_state("signal", "lost")
        self._answer = None

    def _predicted(self, prediction: Prediction) -> None:
        if self._answer is None:
            self._connection.set_state("signal", "ok")
        if self._answer != (prediction.label, prediction.state):
            self._answer = prediction.label, prediction.state
            self._connection.publish("prediction", prediction.to_json(), qos=0)

    def dropped(self) -> dict[str, int]:
        return {"MQTT messages": self._connection.dropped}
