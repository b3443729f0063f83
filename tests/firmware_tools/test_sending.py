"""csi-replay, csi-relay and csi-traffic, on loopback."""

import json
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

from csi_edge import CsiWarning
from csi_edge.firmware_tools import sending
from csi_edge.firmware_tools.packet import now_ns
from csi_edge.firmware_tools.pi.system import System
from csi_edge.firmware_tools.relay import board_identity
from csi_edge.firmware_tools.sending import Outlet, Sender
from csi_edge.firmware_tools.sources import UdpSource, base
from tests.firmware_tools.traffic import LOOPBACK, collect, packets, write_pcap

LEFT, RIGHT = packets(30, receiver="10.0.0.1"), packets(31, receiver="10.0.0.2")
# A relay whose clock is off by the seconds in its first argument.
SKEWED_RELAY = """
import sys
from csi_edge.cli.commands import relay
from csi_edge.firmware_tools import packet
packet.WALL_AT_BOOT_NS += int(float(sys.argv[1]) * 1e9)
sys.exit(relay(sys.argv[2:]))
"""


@pytest.fixture
def host():
    with UdpSource(LOOPBACK) as source:
        yield source


@pytest.fixture
def capture(tmp_path):
    return write_pcap(tmp_path / "two.pcap", LEFT, RIGHT)


def test_replay_keeps_receivers_and_recorded_times(cli, host, capture):
    outcome = cli("replay", capture, "--to", host.address, "--speed", 50, "--json")
    assert json.loads(outcome.out) == {"to": str(host.address), "sent": 61, "dropped": {}}
    assert sorted(collect(host, 61)) == LEFT + RIGHT


def test_a_raw_replay_keeps_receivers_apart_by_address(cli, host, capture):
    assert cli("replay", capture, "--to", host.address, "--speed", "inf", "--raw").status == 0
    found = collect(host, 61)
    for address, sent in (("127.0.0.1", LEFT), ("127.0.0.2", RIGHT)):
        assert [p.payload for p in found if p.receiver == address] == [p.payload for p in sent]


def test_replay_can_choose_a_receiver(cli, host, capture):
    options = capture, "--to", host.address, "--speed", "inf", "--receiver"
    assert cli("replay", *options, "10.0.0.2").status == 0
    assert collect(host, 31) == RIGHT
    assert "no packet is from 10.0.0.3" in cli("replay", *options, "10.0.0.3").err


@pytest.mark.parametrize("content", [None, b"", b"not a capture at all, only some text"])
def test_replay_names_a_bad_file(cli, host, tmp_path, content):
    if content is not None:
        (tmp_path / "bad.pcap").write_bytes(content)
    outcome = cli("replay", tmp_path / "bad.pcap", "--to", host.address)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert "bad.pcap" in outcome.err


def test_relays_with_skewed_clocks_agree_on_the_host(host):
    relays, inlets = [], []
    try:
        for number, skew_s in ((1, -4.5), (2, 7.0)):
            options = "--listen", str(LOOPBACK), "--to", str(host.address), "--id", str(number)
            command = [sys.executable, "-c", SKEWED_RELAY, str(skew_s), *options]
            relays.append(
                subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            )
            inlets.append(Outlet(LOOPBACK.parse(relays[-1].stderr.readline().split()[1])))
        sent_at, found = {}, []
        for packet in LEFT:
            sent_at[packet.payload] = now_ns()
            for inlet in inlets:
                inlet.put(packet.payload)
            found += collect(host, 2)
    finally:
        for inlet in inlets:
            inlet.close()
        for relay in relays:
            relay.terminate()
    assert all("sent 30 datagrams" in relay.communicate()[0] for relay in relays)
    assert np.median([abs(p.time_ns - sent_at[p.payload]) for p in found]) < 0.05e9
    offsets = {sender.receiver: sender.clock_offset_s for sender in host.senders()}
    assert offsets == pytest.approx({"10.10.10.1": 4.5, "10.10.10.2": -7.0}, abs=0.05)


def test_relay_reads_tcpdump_on_stdin(host, tmp_path):
    sent = packets(10, start_ns=time.time_ns() - 10**9)
    command = [sys.executable, "-m", "csi_edge", "relay", "--stdin", "--to", str(host.address)]
    stream = write_pcap(tmp_path / "a.pcap", sent).read_bytes()
    subprocess.run([*command, "--id", "10.1.2.3"], input=stream, check=True, capture_output=True)
    found = collect(host, 10)
    assert [(p.receiver, p.payload) for p in found] == [("10.1.2.3", p.payload) for p in sent]


def test_the_default_identity_follows_the_board(pi):
    identities = []
    for serial in ("10000000a3b2c1d0", "10000000a3b2c1d1", "10000000a3b2c1d0"):
        pi.write("proc/device-tree/serial-number", serial)
        identities.append(board_identity(System(pi.root)))
    assert identities[0] == identities[2] != identities[1]


def test_a_failed_send_is_counted_and_told_once(host):
    with Sender(host.address) as sender, pytest.warns(CsiWarning, match="cannot send") as told:
        sender.put(bytes(70_000))
        sender.put(bytes(70_000))
        sender.send(LEFT)
    assert (len(told), sender.dropped.total(), sender.sent) == (1, 2, 30)


def test_a_stall_is_told_once_and_so_is_its_end(monkeypatch, host):
    monkeypatch.setattr(base, "SILENCE_S", -1)
    host.name = "wlan0"
    dog = base.Watchdog(host)
    with pytest.warns(CsiWarning) as told:
        for heard in (False, False, True, True):
            dog.update(heard)
    assert [str(w.message)[:13] for w in told] == ["wlan0: no CSI", "wlan0: CSI is"]


def test_traffic_is_paced_and_accounted_for(cli):
    with socket.socket(type=socket.SOCK_DGRAM) as sink:
        sink.bind(LOOPBACK)
        target, started = "{}:{}".format(*sink.getsockname()), time.monotonic()
        outcome = cli("traffic", "--to", target, "--rate", 100, "--seconds", 0.3, "--json")
        assert time.monotonic() - started >= 0.25
        summary = json.loads(outcome.out)
        assert 0 < summary["sent"] <= 30
        sink.settimeout(5)
        assert [sink.recv(100) for _ in range(summary["sent"])] == [bytes(64)] * summary["sent"]


def test_traffic_has_no_default_address(cli):
    assert "there is no default" in cli("traffic").err


@pytest.mark.parametrize(
    "line",
    [
        "traffic --rate 0",
        "traffic --rate nan",
        "traffic --rate 1e9",
        "traffic --size 9000",
        "traffic --seconds -1",
        "relay --id 300 --listen 127.0.0.1:0",
        "relay --id left --listen 127.0.0.1:0",
        "replay a.pcap --speed 0",
        "replay a.pcap --speed nan",
    ],
)
def test_an_absurd_option_is_one_line(cli, host, line):
    outcome = cli(*line.split(), "--to", host.address)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert host.read(0) == []


def test_bare_replay_where_loopback_has_one_address(cli, host, tmp_path, monkeypatch):
    monkeypatch.setattr(sending, "_LOOPBACK_IS_A_NETWORK", False)
    both = write_pcap(tmp_path / "a.pcap", packets(3), packets(3, receiver="192.0.2.11"))
    replay = "replay", both, "--to", host.address, "--raw"
    assert cli(*replay, "--receiver", "192.0.2.11").status == 0
    assert [packet.receiver for packet in collect(host, 3)] == ["127.0.0.1"] * 3
    assert "choose one with --receiver" in cli(*replay).err
