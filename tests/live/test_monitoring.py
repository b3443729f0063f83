"""Prometheus and Home Assistant."""

import json
import re
import socket
import subprocess
from contextlib import contextmanager, suppress
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from jinja2 import StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from benchmarks.live.process import LiveProcess
from csi_edge.events.messages import Status
from csi_edge.firmware_tools.envelope import Sealer
from csi_edge.firmware_tools.mqtt import Broker, Connection
from csi_edge.history.writer import HistoryWriter
from csi_edge.live import Degraded, Deviation, Prediction, Unknown
from csi_edge.live.alarm import Alarm
from csi_edge.live.cell import CellMonitor
from csi_edge.live.outputs import metrics
from csi_edge.live.outputs.home_assistant import HomeAssistant
from csi_edge.live.outputs.mqtt import Publisher, ShiftPublisher
from tests.firmware_tools.mosquitto import mosquitto  # noqa: F401
from tests.history.cells import MIDNIGHT, cycles, store, wait_until
from tests.live.shifts import LABELS, SETUP, TRUE

AWKWARD = '{{ 1 }} "a\\b"\ngröße'
fetch = build_opener(ProxyHandler({})).open

# From Home Assistant's documentation of MQTT discovery, and of each MQTT platform.
TOPIC = re.compile(r"homeassistant/(event|sensor|binary_sensor)/([a-zA-Z0-9_-]+)/config")
SHARED_KEYS = {"name", "unique_id", "state_topic", "value_template", "qos", "device", "origin"}
SHARED_KEYS |= {"availability", "availability_mode", "entity_category", "device_class"}
OWN_KEYS = {"event": {"event_types"}, "sensor": {"state_class", "unit_of_measurement", "options"}}


@contextmanager
def prometheus(program, target, folder):
    """Yields a function that gives a query's values by their labels."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    job = {
        "job_name": "cell",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [str(target)]}],
    }
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    command = [program, f"--web.listen-address={address}", "--config.file=prometheus.yml"]

    def ask(query, by="__name__"):
        with (
            suppress(URLError),
            fetch(f"http://{address}/api/v1/query?{urlencode({'query': query})}") as reply,
        ):
            return {
                r["metric"].get(by): float(r["value"][1])
                for r in json.load(reply)["data"]["result"]
            }
        return {}

    with subprocess.Popen(
        [*command, "--storage.tsdb.path=data"], cwd=folder, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield ask
        finally:
            process.kill()


def test_prometheus_scrapes_counts_cycle_times_and_health(model_path, packets, program, tmp_path):
    executable, sealer = program("prometheus"), Sealer()
    with (
        LiveProcess(model_path, "--predictions", 2, "--web", 0, "--timeout", 60) as live,
        prometheus(executable, live.web, tmp_path) as ask,
    ):
        live.send([b"garbage", *(sealer.seal(packet, recorded=True) for packet in packets)])
        wait_until(lambda: ask(f"csi_edge_packets_total >= {len(packets)}"))
        events = ask("csi_edge_events_total", "label")
        assert events == {label: LABELS.count(label) for label in SETUP.classes}
        cycle = ask("csi_edge_cycle_time_seconds_sum / csi_edge_cycle_time_seconds_count")[None]
        assert cycle == pytest.approx((TRUE[-1].start - TRUE[0].start) / (len(TRUE) - 1), abs=0.2)
        assert ask("csi_edge_signal * up") == {None: 1}
        assert ask("csi_edge_receiver_up", "receiver") == dict.fromkeys(SETUP.addresses, 1)
        assert ask("sum(csi_edge_dropped_total)") == {None: 1}
        assert set(ask("csi_edge_output_up", "output").values()) == {1}


def test_promtool_accepts_the_metrics_of_any_label(program, monkeypatch):
    output = metrics.Metrics(None, [])
    output.send(CellMonitor(None).follow(cycles(2, labels=["caf\udce9", AWKWARD])))
    output.send([Deviation(9, "stalled", AWKWARD, 1, 8)])
    output.send([Unknown(9, 1, 8, "like no class"), Alarm(9, True, 5, None)])
    output.watch(Status(9, True, 1, [{"receiver": AWKWARD, "alive": False, "rate_hz": None}], {}))
    text = output.text()
    subprocess.run([program("promtool"), "check", "metrics"], input=text, check=True)
    assert re.search(rb'deviations_total\{kind="stalled",label="\{\{ 1 .*\} 1.0', text)
    for line in (
        b"unknowns_total 1.0",
        b"alarm 1.0",
        b"signal 1.0",
        b"last_cycle_time_seconds 10.0",
    ):
        assert b"\ncsi_edge_" + line in text
    monkeypatch.setattr(metrics, "_STALE_S", 0)
    assert b"\ncsi_edge_signal 0.0" in output.text()


def test_a_counter_does_not_fall_when_a_lost_packet_comes_after_all():
    output = metrics.Metrics(None, [])
    for dropped in ({"lost on the way": 3}, {"lost on the way": 2}, {}):
        output.watch(Status(9, True, 1, [], dropped))
        assert b'dropped_total{reason="lost on the way"} 3.0' in output.text()


def test_home_assistant_finds_entities_that_read_the_cell(mosquitto, tmp_path):  # noqa: F811
    broker, topic = mosquitto(), "hall 2/cell.3"
    heard, latest = broker.listen("#"), {}
    history = HistoryWriter(store(tmp_path / "cell.db", cycles(2, MIDNIGHT + 30)), {})
    with Connection(Broker.parse(f"{broker.url}/{topic}"), status_topic="status") as connection:
        outputs = (
            Publisher(connection, 60),
            HomeAssistant(connection, topic, "homeassistant", [AWKWARD], True, history),
            shift := ShiftPublisher(connection, history, lambda: MIDNIGHT + 60),
        )
        assert connection.wait_connected(30)
        messages = [
            Prediction(1, "unknown", 0, "moving", {}),
            Degraded(1, ("pi",)),
            Alarm(1, True, 60, None),
        ]
        messages += CellMonitor(None).follow(cycles(3, labels=[AWKWARD]))
        for output in outputs:
            output.send([*messages, Deviation(9, "slow", AWKWARD, 1, 8)])
        while (
            '"deviation": 1' not in latest.get(f"{topic}/totals", "")
            or f"{topic}/deviation" not in latest
            or "parts" not in latest.get(f"{topic}/shift", "")
        ):
            latest.update([heard.get(timeout=30)])
        shift.close()
        history.close(30)
        retained = broker.listen("homeassistant/#")  # as Home Assistant sees them after a restart
        configs = dict(retained.get(timeout=30) for _ in range(18))

    states, templates = {}, ImmutableSandboxedEnvironment(undefined=StrictUndefined)
    for where, payload in configs.items():
        (platform, object_id), config = TOPIC.fullmatch(where).groups(), json.loads(payload)
        assert config["unique_id"] == object_id and config["device"]["identifiers"]
        assert config.keys() <= SHARED_KEYS | OWN_KEYS.get(platform, set())
        for each in config["availability"]:
            assert latest[each["topic"]] == each.get("payload_available", "online")
        values = {"value": latest[config["state_topic"]]}
        with suppress(ValueError):
            values["value_json"] = json.loads(values["value"])
        template = templates.from_string(config["value_template"])
        states[config["name"]] = state = template.render(values)
        if platform == "event":
            states[config["name"]] = json.loads(state)["event_type"]
            assert states[config["name"]] in config["event_types"]
    assert states == {
        "Motion": AWKWARD,
        "Deviation": "slow",
        "Cycle time": "10.0",
        **dict.fromkeys(["Cycles", "Parts", "Good parts"], "3"),
        **dict.fromkeys(["Parts this shift", "Good parts this shift"], "2"),
        "Availability this shift": "100.0",
        "State": "running",
        "Deviations": "1",
        "Unknown motions": "0",
        **dict.fromkeys(["Moving", "No cycle", "Signal", "Receivers"], "ON"),
        **dict.fromkeys(["Drift", "Outputs"], "OFF"),
    }


@pytest.mark.parametrize("asked", [(), ("--home-assistant",)])
def test_discovery_is_only_on_request(cli, model_path, capture, mosquitto, asked):  # noqa: F811
    broker, roots = mosquitto(), set()
    heard = broker.listen("#")
    cli("live", model_path, "--file", capture, "--predictions", 1, "--mqtt", broker.url, *asked)
    while (message := heard.get(timeout=30)) != ("csi-edge/status", "offline"):
        roots.add(message[0].split("/")[0])
    assert roots == ({"csi-edge", "homeassistant"} if asked else {"csi-edge"})
