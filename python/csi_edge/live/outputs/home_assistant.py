"""The cell as a device in Home Assistant, through its MQTT discovery."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, get_args

from csi_edge.events.messages import Deviation, DeviationKind, Event, Message, Unknown
from csi_edge.history.shift import last_event
from csi_edge.history.states import NOT_WATCHED, STATES
from csi_edge.history.writer import HistoryWriter
from csi_edge.live.cell import TimedEvent, TimedPart
from csi_edge.live.outputs.base import STUCK_S, Output
from csi_edge.live.recognizer import Recognizer

if TYPE_CHECKING:
    from csi_edge.firmware_tools.mqtt import Connection

_COUNTED = {
    "part": "Parts",
    "good_part": "Good parts",
    Event.type: "Cycles",
    Deviation.type: "Deviations",
    Unknown.type: "Unknown motions",
}
_OF_THE_SHIFT = {
    "shift_parts": "Parts this shift",
    "shift_good_parts": "Good parts this shift",
    "shift_availability": "Availability this shift",
}


class HomeAssistant(Output):
    """Announces entities that read `Publisher`'s topics, and publishes the totals for them."""

    name = "Home Assistant"

    def __init__(
        self,
        connection: "Connection",
        topic: str,
        discovery_prefix: str,
        labels: Sequence[str],
        has_alarm: bool,
        history: HistoryWriter | None = None,
    ) -> None:
        self._connection, self._topic, self._prefix = connection, topic, discovery_prefix
        self._absent = [*(() if has_alarm else ["alarm"]), *(() if history else _OF_THE_SHIFT)]
        self._counts = Counter(dict.fromkeys(_COUNTED, 0))
        last = history and history.read(last_event, STUCK_S)
        self._cycle_s = last.cycle_s if last else None
        self._publish_totals()
        self._announce(labels)

    def take_up(self, recognizer: Recognizer) -> None:
        self._announce(recognizer.model.labels if recognizer.model else ())

    def send(self, messages: Sequence[Message]) -> None:
        for each in messages:
            if isinstance(each, TimedPart):
                self._counts.update({"part": 1, "good_part": int(each.part.good)})
            elif isinstance(each, TimedEvent):
                self._counts[Event.type] += 1
                self._cycle_s = each.cell_cycle_s or self._cycle_s
            elif isinstance(each, Deviation | Unknown):
                self._counts[each.type] += 1
            else:
                continue
            self._publish_totals()

    def _announce(self, labels: Sequence[str]) -> None:
        topic = self._topic
        # Topics that differ only in characters which an id cannot hold must get different ids.
        digest = hashlib.sha256(topic.encode()).hexdigest()[:6]
        device_id = f"csi_edge_{re.sub(r'[^a-zA-Z0-9_-]', '_', topic)}_{digest}"
        shared = {
            "device": {"identifiers": [device_id], "name": topic, "model": "csi-live"},
            "origin": {"name": "csi-edge"},
            "availability_mode": "all",
        }
        for (platform, key), entity in _entities(topic, labels).items():
            config = shared | {"unique_id": f"{device_id}_{key}"} | entity
            # An empty payload removes an entity that was announced before a restart.
            payload = "" if key in self._absent else json.dumps(config)
            where = f"{self._prefix}/{platform}/{device_id}_{key}/config"
            self._connection.set_state(where, payload, absolute=True)

    def _publish_totals(self) -> None:
        self._connection.set_state("totals", json.dumps({**self._counts, "cycle_s": self._cycle_s}))


def _of_shift(key: str) -> dict[str, str]:
    """The template of a shift's figure. Home Assistant shows a value of None as unknown."""
    figure = f"value_json.get('{key.removeprefix('shift_')}')"
    if key.endswith("parts"):
        return {"value": figure}
    percent = f"None if {figure} is none else (100 * {figure}) | round(1)"
    return {"value": percent, "unit_of_measurement": "%"}


def _entities(topic: str, labels: Sequence[str]) -> dict[tuple[str, str], dict[str, Any]]:
    """By platform and key. A label only ever passes through a template as a value."""
    online = {"topic": f"{topic}/status"}
    signal = {
        "topic": f"{topic}/signal",
        "payload_available": "ok",
        "payload_not_available": "lost",
    }

    def entity(name: str, reads: str, value: str, **more: Any) -> dict[str, Any]:
        state = {"state_topic": f"{topic}/{reads}", "value_template": f"{{{{ {value} }}}}"}
        return {"name": name, **state, "availability": [online], **more}

    def flag(name: str, reads: str, condition: str, **more: Any) -> dict[str, Any]:
        value = f"'ON' if {condition} else 'OFF'"
        return entity(name, reads, value, **{"device_class": "problem", **more})

    def event(name: str, reads: str, key: str, types: Sequence[str]) -> dict[str, Any]:
        value = f"dict(value_json, event_type=value_json.{key}) | tojson"
        return entity(name, reads, value, event_types=list(types), qos=1)

    diagnostic = {"entity_category": "diagnostic"}
    return {
        ("event", "motion"): event("Motion", "event", "label", labels),
        ("event", "deviation"): event("Deviation", "deviation", "kind", get_args(DeviationKind)),
        **{
            ("sensor", f"{kind}s"): entity(
                name, "totals", f"value_json.{kind}", state_class="total_increasing"
            )
            for kind, name in _COUNTED.items()
        },
        ("sensor", "state"): entity(
            "State",
            "state",
            "value_json.state",
            device_class="enum",
            options=[*STATES, NOT_WATCHED],
        ),
        **{
            ("sensor", key): entity(name, "shift", state_class="measurement", **_of_shift(key))
            for key, name in _OF_THE_SHIFT.items()
        },
        ("sensor", "cycle_time"): entity(
            "Cycle time",
            "totals",
            "value_json.cycle_s",
            device_class="duration",
            unit_of_measurement="s",
            state_class="measurement",
            availability=[online, signal],
        ),
        ("binary_sensor", "moving"): entity(
            "Moving",
            "prediction",
            "{'moving': 'ON', 'sliding': None}.get(value_json.state, 'OFF')",  # None is unknown
            device_class="moving",
            availability=[online, signal],
        ),
        ("binary_sensor", "alarm"): flag("No cycle", "alarm", "value_json.active"),
        ("binary_sensor", "signal"): flag(
            "Signal", "signal", "value == 'ok'", device_class="connectivity", **diagnostic
        ),
        ("binary_sensor", "degraded"): flag(
            "Receivers", "degraded", "value_json.receivers", **diagnostic
        ),
        ("binary_sensor", "drift"): flag("Drift", "drift", "value_json.differences", **diagnostic),
        ("binary_sensor", "outputs"): flag("Outputs", "problems", "value_json", **diagnostic),
    }
