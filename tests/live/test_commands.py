import json
import signal
import time

import pytest

from benchmarks.live.process import LiveProcess
from csi_edge.firmware_tools.envelope import Sealer
from tests.firmware_tools.mosquitto import mosquitto  # noqa: F401
from tests.firmware_tools.traffic import packets as other_packets
from tests.firmware_tools.traffic import write_pcap
from tests.live.shifts import LABELS, SHIFT, TRUE, seconds

QUICK = "--predictions", 2


def lines(text, kind):
    return [each for line in text.splitlines() if (each := json.loads(line))["type"] == kind]


def wait_for(live, kind, count=1):
    deadline = time.monotonic() + 30
    while len(found := live.messages(kind)) < count:
        assert time.monotonic() < deadline, f"no {kind}"
        time.sleep(0.1)
    return found


def drain(messages, until):
    found = [messages.get(timeout=30)]
    while found[-1] != until:
        found.append(messages.get(timeout=30))
    return found


def test_a_replay_a_file_and_the_timeline_agree(cli, model_path, capture):
    with LiveProcess(model_path, *QUICK, "--timeout", 1) as live:
        assert cli("replay", capture, "--to", live.address, "--speed", 60).status == 0
        events = wait_for(live, "event", len(LABELS))
        while json.loads(live.lines[-1][1])["type"] != "signal_lost":
            assert live.process.poll() is None
            time.sleep(0.1)
        status = live.stop()
    assert status["packets"] == 2 * SHIFT.frames and not status["dropped"]
    assert [each["label"] for each in events] == LABELS

    from_file = cli("live", model_path, "--file", capture, *QUICK).out
    assert lines(from_file, "event") == events
    only = cli("live", model_path, "--file", capture, "--events-only", *QUICK).out
    assert lines(only, "event") == events and not lines(only, "prediction")
    assert (status["signal"], lines(from_file, "status")[-1]["signal"]) == (False, True)
    assert lines(from_file, "prediction") == live.messages("prediction")

    (found,) = json.loads(cli("predict", model_path, capture, "--timeline", "--json").out)[
        "timelines"
    ]
    for offline, event in zip(found["events"], events, strict=True):
        assert (offline["label"], offline["confidence"]) == (event["label"], event["confidence"])
        assert found["start_time"] + offline["start"] == pytest.approx(
            event["start"], abs=2e-3, rel=0
        )
    assert {c["label"]: c["count"] for c in found["classes"]} == {
        k: LABELS.count(k) for k in LABELS
    }


def test_the_timeline_is_a_table(cli, model_path, capture):
    out = cli("predict", model_path, capture, "--timeline").out.splitlines()
    assert out[0] == f"{capture}: {len(LABELS)} events"
    assert [line.split()[0] for line in out[3 : 3 + len(LABELS)]] == LABELS
    assert out[4 + len(LABELS)].split()[:2] == ["class", "count"]


def test_events_and_availability_reach_the_broker(cli, model_path, capture, mosquitto, monkeypatch):  # noqa: F811
    broker = mosquitto(password="s3cret", tls=True)
    monkeypatch.setenv("CSI_EDGE_MQTT_PASSWORD", "s3cret")
    heard = broker.listen("cell/#")
    options = "--mqtt", f"{broker.url}/cell", "--mqtt-ca", broker.ca_file, "--events-only", *QUICK
    outcome = cli("live", model_path, "--file", capture, *options)
    found = drain(heard, ("cell/status", "offline"))
    assert [json.loads(text) for topic, text in found if topic == "cell/event"] == lines(
        outcome.out, "event"
    )
    assert [text for topic, text in found if topic == "cell/signal"] == ["lost", "ok", "lost"]
    assert ("cell/status", "online") in found and not lines(outcome.out, "prediction")
    told = [json.loads(text) for topic, text in found if topic == "cell/prediction"]
    assert [each["label"] for each in told if each["state"] == "done"] == LABELS


def test_events_wait_for_a_broker_that_restarts(model_path, packets, mosquitto):  # noqa: F811
    broker, sealer = mosquitto(), Sealer()
    with LiveProcess(model_path, *QUICK, "--mqtt", broker.url, "--timeout", 60) as live:
        drain(broker.listen("csi-edge/status"), ("csi-edge/status", "online"))
        broker.stop()
        live.send(sealer.seal(p, recorded=True) for p in packets if seconds(p) < TRUE[1].end + 3)
        events = wait_for(live, "event", 2)
        live.process.send_signal(signal.SIGSTOP)  # until someone listens at the new broker
        broker.start()
        heard = broker.listen("csi-edge/#")
        live.process.send_signal(signal.SIGCONT)
        found = drain(heard, ("csi-edge/event", json.dumps(events[1])))
        assert {("csi-edge/event", json.dumps(events[0])), ("csi-edge/signal", "ok")} <= set(found)
        live.process.kill()
        drain(heard, ("csi-edge/status", "offline"))


def test_a_service_restarts_and_keeps_predictions_out_of_the_journal(cli, model_path):
    kept = "/var/lib/csi-edge/history.db"
    unit = cli("live", model_path, "--web", "--service", "print").out
    assert f"csi_edge live {model_path} --web --events-only --history {kept}\n" in unit
    assert "Restart=always" in unit and "CAP_NET_RAW" in unit and "StateDirectory=csi-edge" in unit
    for own in (["--no-history"], ["--history", "mine.db"]):
        assert "csi-edge/history" not in cli("live", model_path, *own, "--service", "print").out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--predictions 0", "predictions a second must be"),
        ("--predictions nan", "predictions a second must be"),
        ("--min-confidence 2", "confidence must be"),
        ("--timeout -1", "timeout"),
        ("--status nan", "--status"),
        ("--idle Dance", "no class 'Dance'"),
        ("--web 99999", "HOST:PORT"),
        ("--web nonsense --service print", "HOST:PORT"),
        ("--mqtt ftp://x --service print", "MQTT address"),
        ("--transmitter 02:00:00:00:00:99", "no frames from 02:00:00:00:00:99"),
        ("--receivers 1", "has 1 receiver"),
    ],
)
def test_bad_options_get_one_line(cli, model_path, capture, options, cause):
    outcome = cli("live", model_path, "--file", capture, *options.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err and outcome.err.count("\n") == 1


def test_unfit_files_get_one_line(cli, model_path, capture, packets, tmp_path):
    narrow = write_pcap(tmp_path / "narrow.pcap", other_packets(300))
    brief = write_pcap(tmp_path / "brief.pcap", packets[:6])
    cases = {
        ("live", model_path, "--file", narrow): "64 subcarriers, but 128",
        ("live", capture, "--file", capture): str(capture),
        ("live",): "name a model",
        ("predict", model_path, brief, "--timeline"): "the model's window",
        ("predict", model_path, capture, "--sliding"): "only with --timeline",
    }
    for arguments, cause in cases.items():
        outcome = cli(*arguments)
        assert outcome.status == 2 and cause in outcome.err and outcome.err.count("\n") == 1
