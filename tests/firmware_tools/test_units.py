import shlex
import socket
import subprocess
import sys

import pytest

from csi_edge.firmware_tools.pi.system import System
from csi_edge.firmware_tools.pi.units import Unit
from csi_edge.firmware_tools.sources import UdpSource
from tests.firmware_tools.traffic import LOOPBACK, packets, write_pcap
from tests.pages import ROOT

MODEL = ROOT / "tests/fixtures/v1/motionnet/model.csi"
UNIT = "etc/systemd/system/csi-relay.service"
RELAY = "relay", "--to", "127.0.0.1:5500"


def test_a_relay_restarts_and_runs_as_the_user_with_one_capability(cli, pi, monkeypatch):
    monkeypatch.setenv("SUDO_UID", "1000")
    assert cli(*RELAY, "--service", "install", "--id", "2").status == 0
    lines = (pi.root / UNIT).read_text().splitlines()
    assert {"Restart=always", "User=1000", "AmbientCapabilities=CAP_NET_RAW"} <= set(lines)
    assert any(line.endswith("csi_edge relay --to 127.0.0.1:5500 --id 2") for line in lines)
    assert [call.split()[1] for call in pi.calls()] == ["daemon-reload", "enable", "restart"]
    assert cli("relay", "--service", "remove").status == 0
    assert not (pi.root / UNIT).exists()


def test_printing_installs_nothing(cli, pi):
    text = cli(*RELAY, "--listen", "127.0.0.1:1", "--service=print").out
    assert "ExecStart=" in text
    assert "CAP_NET_RAW" not in text
    assert pi.calls() == []


def test_another_unit_is_neither_replaced_nor_removed_unasked(cli, pi):
    pi.write(UNIT, "[Service]")
    assert [cli(*RELAY, "--service", verb).status for verb in ("install", "remove")] == [2, 2]
    assert (pi.root / UNIT).read_text() == "[Service]\n"
    assert cli(*RELAY, "--service", "install", "--overwrite").status == 0
    assert "--overwrite" not in (pi.root / UNIT).read_text()


@pytest.mark.parametrize(
    ("word", "written"),
    [
        ("my model.csi", '"my model.csi"'),
        ("100%h$HOME", '"100%%h$$HOME"'),
        ('a"b\\', r'"a\"b\\"'),
        ("x\nUser=0", r'"x\x0aUser=0"'),
        ("é", r'"\xc3\xa9"'),
        (";", '";"'),
        ("", '""'),
    ],
)
def test_an_argument_stays_one_word_of_text(word, written):
    assert f" live {written}\n" in Unit("live", (word,)).text()


def test_systemd_finds_no_fault_in_the_files(tmp_path, program):
    units = [
        Unit("setup", as_root=True),
        Unit("live", ("my 100%z model\n.csi", '"é'), needs_packet_socket=True),
    ]
    for unit in units:
        (tmp_path / unit.name).write_text(unit.text())
    command = [program("systemd-analyze"), "verify", *(tmp_path / unit.name for unit in units)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "csi-" in done.stderr) == (0, False)


def test_a_service_cannot_read_stdin(cli, pi):
    assert "no stdin" in cli(*RELAY, "--stdin", "--service", "install").err


def test_a_unit_of_the_last_release_is_replaced_unasked_unless_it_was_edited(cli, pi):
    text = cli(*RELAY, "--service", "print").out
    old = [line for line in text.splitlines() if not line.startswith(("Type=", "Syslog"))]
    pi.write(UNIT, "\n".join([*old, "Nice=5"]))
    assert cli(*RELAY, "--service", "install").status == 2
    pi.write(UNIT, "\n".join(old))
    assert (cli(*RELAY, "--service", "install").status, (pi.root / UNIT).read_text()) == (0, text)


@pytest.mark.parametrize("had_one", [False, True])
def test_a_unit_that_does_not_start_is_taken_back_with_its_own_words(cli, pi, had_one):
    if had_one:
        assert cli(*RELAY, "--service", "install").status == 0
    before = System(pi.root).read(UNIT)
    pi.install("systemctl", '[ "$1" != restart ]')
    pi.install("journalctl", "printf 'Starting...\\ncsi-relay: tty: not permitted\\nFailed.\\n'")
    outcome = cli(*RELAY, "--serial", "tty", "--service", "install", "--overwrite")
    assert (outcome.status, outcome.out, System(pi.root).read(UNIT)) == (2, "", before)
    assert outcome.err.endswith("does not start, so it is not installed: tty: not permitted\n")
    assert ("systemctl disable --now csi-relay.service" in pi.calls()) != had_one


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--mqtt mqtts://127.0.0.1 --mqtt-ca none.pem", "none.pem"),
        ("--mqtt mqtt://me@127.0.0.1", "/etc/csi-edge/environment"),
        ("--file none.pcap", "none.pcap"),
    ],
)
def test_what_a_unit_would_lack_is_found_before_it_is_written(cli, pi, monkeypatch, options, words):
    monkeypatch.setenv("CSI_EDGE_MQTT_PASSWORD", "secret")
    outcome = cli("live", MODEL, *options.split(), "--service", "install")
    assert (outcome.status, words in outcome.err, pi.calls()) == (2, True, [])


def test_a_missing_extra_is_named_with_a_command_that_works_anywhere(cli, pi, monkeypatch):
    monkeypatch.setitem(sys.modules, "paho.mqtt.enums", None)
    outcome = cli("live", MODEL, "--mqtt", "mqtt://127.0.0.1", "--service", "install")
    assert (outcome.status, pi.calls()) == (2, [])
    advice = shlex.split(outcome.err.partition("run: ")[2])
    assert advice[:4] == [sys.executable, "-m", "pip", "install"]
    trial = [*advice, "--dry-run", "--no-index"]
    subprocess.run(trial, cwd=pi.root, env={}, capture_output=True, check=True)


@pytest.mark.parametrize("verb", ["live", "relay", "traffic"])
def test_a_command_tells_systemd_once_it_has_started(cli, tmp_path, monkeypatch, verb):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    source = "--file", write_pcap(tmp_path / "a.pcap", packets(300)), "--speed", "inf"
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        UdpSource(LOOPBACK) as host,
    ):
        systemd.bind("notify")
        arguments = {
            "live": ("--web", LOOPBACK, *source),
            "relay": ("--to", host.address, *source),
            "traffic": ("--to", host.address, "--seconds", 0.01),
        }
        assert cli(verb, *arguments[verb]).status == 0
        assert systemd.recv(100, socket.MSG_DONTWAIT) == b"READY=1"
