import os
import queue
import signal
import socket
import ssl
import subprocess
import sys
import time

import pytest

from csi_edge import InputError
from csi_edge.firmware_tools import mqtt
from csi_edge.firmware_tools.mqtt import Broker, Connection
from tests.firmware_tools.mosquitto import mosquitto  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.filterwarnings("always::csi_edge.CsiWarning")


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(mqtt, "RETRY_S", (0.05, 0.05))


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_urls():
    assert Broker.parse("host") == Broker("host", 1883)
    assert Broker.parse(" MQTTS://a%40b:p%2Fw@Host/cell/3/ ") == Broker(
        "host", 8883, "cell/3", True, None, "a@b", "p/w"
    )


@pytest.mark.parametrize(
    "url",
    [
        "",
        "http://u:secret@host:80",
        "mqtt://u:secret@",
        "mqtt://u:secret@host:port",
        "mqtt://u:12/secret@host",
        "mqtt://u:secret#@host",
        "mqtt://u:secret@host/a/+",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(InputError) as refusal:
        Broker.parse(url)
    assert "secret" not in str(refusal.value)


def test_credentials_tls_and_availability(mosquitto, monkeypatch):
    server = mosquitto(password="s3cret", tls=True)
    monkeypatch.setenv(mqtt.PASSWORD_VARIABLE, "s3cret")
    heard, broker = server.listen("#"), Broker.parse(f"{server.url}/cell", server.ca_file)
    with Connection(broker, "status") as connection:
        assert connection.wait_connected(20)
        connection.publish("event", "weld")
    expected = [("cell/status", "online"), ("cell/event", "weld"), ("cell/status", "offline")]
    assert [heard.get(timeout=20) for _ in expected] == expected
    assert "s3cret" not in f"{broker} {broker!r}"


@pytest.mark.parametrize(("trusted", "cause"), [(True, "Not authorized"), (False, "certificate")])
def test_a_refusal_is_named(mosquitto, recwarn, trusted, cause):
    server = mosquitto(password="s3cret", tls=True)
    url = server.url.replace("@", ":wrong@")
    with Connection(Broker.parse(url, server.ca_file if trusted else None)) as connection:
        wait_until(lambda: any(cause in str(warning.message) for warning in recwarn))
        assert not connection.connected


def test_a_dead_broker_costs_a_bounded_queue_which_is_sent_on_its_return(
    mosquitto, monkeypatch, recwarn
):
    monkeypatch.setattr(mqtt, "MAX_QUEUED", 5)
    server, echoes = mosquitto(), queue.Queue()
    with Connection(Broker.parse(server.url), subscribe=("event", echoes.put)) as connection:
        assert connection.wait_connected(20)
        server.stop()
        wait_until(lambda: not connection.connected)
        for number in range(20):
            connection.publish("event", str(number))
            connection.publish("prediction", "stale", qos=0)
        assert connection.dropped == 15 + 20
        server.start()
        assert [echoes.get(timeout=20) for _ in range(5)] == [b"0", b"1", b"2", b"3", b"4"]
    assert "connection was lost" in str(recwarn[0].message)


def test_a_frozen_broker_blocks_nothing(mosquitto, monkeypatch):
    monkeypatch.setattr(mqtt, "MAX_QUEUED", 20)
    server = mosquitto()
    with Connection(Broker.parse(server.url)) as connection:
        assert connection.wait_connected(20)
        server.signal(signal.SIGSTOP)
        for _ in range(400):
            connection.publish("prediction", "x" * 100_000, qos=0)
        assert connection.dropped > 200


def test_a_crash_leaves_offline(mosquitto):
    server = mosquitto()
    heard = server.listen("csi-edge/status")
    script = (
        "import time; from csi_edge.firmware_tools.mqtt import *; "
        f"Connection(Broker.parse({server.url!r}), 'status'); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        try:
            assert heard.get(timeout=20)[1] == "online"
        finally:
            process.kill()
    assert heard.get(timeout=20)[1] == "offline"


def test_a_dead_connection_is_displaced_so_its_will_cannot_come_late(mosquitto):
    server = mosquitto()
    heard = server.listen("csi-edge/status")
    with Connection(Broker.parse(server.url), "status") as connection:
        assert heard.get(timeout=20)[1] == "online"
        # The broker sees nothing of this loss: its end stays open, as when a cable is pulled.
        with connection._client.socket().dup() as dead:
            dead.settimeout(20)
            with socket.socket() as unconnected:
                os.dup2(unconnected.fileno(), connection._client.socket().fileno())
            while heard.get(timeout=20)[1] != "online":
                pass
            dead.settimeout(5)  # well under the keep-alive, which would also end it
            while dead.recv(4096):
                pass
        assert server.listen("csi-edge/status").get(timeout=20)[1] == "online"


def test_the_late_will_of_an_earlier_process_is_taken_back(mosquitto):
    server = mosquitto()
    heard, broker = server.listen("csi-edge/status"), Broker.parse(server.url)
    with Connection(broker, "status") as connection:
        assert connection.wait_connected(20)
        assert heard.get(timeout=20)[1] == "online"
        server.publish("csi-edge/status", "offline", retain=True)
        assert [heard.get(timeout=20)[1] for _ in range(2)] == ["offline", "online"]


def test_the_strict_default_of_python_3_13_does_not_refuse_a_home_made_authority(
    mosquitto, monkeypatch
):
    server, default = mosquitto(tls=True), ssl.create_default_context

    def strict(**options):
        context = default(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    with socket.create_connection(("127.0.0.1", server.port)) as plain, pytest.raises(ssl.SSLError):
        strict(cafile=server.ca_file).wrap_socket(plain, server_hostname="127.0.0.1")
    monkeypatch.setattr(ssl, "create_default_context", strict)
    with Connection(Broker.parse(server.url, server.ca_file)) as connection:
        assert connection.wait_connected(20)


def test_a_recorder_that_may_not_hear_its_commands_says_so_and_ends(mosquitto, cli, tmp_path):
    server = mosquitto(may_subscribe=False)
    outcome = cli("record", tmp_path / "out", "--mqtt", server.url, "--listen", "127.0.0.1:0")
    assert outcome.status == 2
    assert "does not let us subscribe to csi-edge/record/command" in outcome.err
