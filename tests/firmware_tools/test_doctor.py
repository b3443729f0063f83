import json
import re

import numpy as np
import pytest
from serial.tools.list_ports_common import ListPortInfo

from csi_edge.cli.doctor import CHECKS
from csi_edge.firmware_tools.links import MAX_LINKS, LinkMeter
from csi_edge.firmware_tools.pi.doctor import Doctor
from csi_edge.firmware_tools.pi.radio import Radio, RadioError
from csi_edge.firmware_tools.pi.system import System
from csi_edge.firmware_tools.sending import Outlet
from csi_edge.firmware_tools.sources import UdpSource
from tests.firmware_tools.conftest import SWITCH
from tests.firmware_tools.esp32 import StandInBoard, channel, rows
from tests.firmware_tools.traffic import LOOPBACK, START_NS, packets, write_pcap


@pytest.fixture
def examine(cli, pi, tmp_path):
    """On a Pi that is set up and hears steady traffic, unless a test changes that."""
    assert cli("setup", "--channel", "36/80").status == 0

    def run(*arguments, streams=None):
        capture = write_pcap(tmp_path / "heard.pcap", *(streams or [packets(100)]))
        source = () if "--listen" in arguments else ("--file", capture)
        outcome = cli("doctor", "--json", *source, *arguments)
        report = json.loads(outcome.out)
        assert outcome.status == (not report["ok"])
        return report

    return run


def test_a_healthy_pi_passes_every_check_and_is_left_alone(examine, pi):
    before = len(pi.calls())
    beacons = packets(10, rate_hz=10, transmitter="02:00:00:00:00:09", rssi=-71)
    report = examine("--channel", "36/80", streams=[packets(100), beacons])
    assert [(c["check"], c["status"]) for c in report["checks"]] == [(c, "ok") for c in CHECKS]
    links = [(link["rate_hz"], link["jitter_ms"], link["rssi_dbm"]) for link in report["links"]]
    assert links == [(100, 0, -50), (10, 0, -71)]
    reading = "dmesg", "iw reg get", "-m", "-k", "-g501 -l4"
    assert all(call.strip().endswith(reading) for call in pi.calls()[before:])


@pytest.mark.parametrize(
    ("files", "check", "fix"),
    [
        ({"proc/device-tree/model": "Raspberry Pi 400 Rev 1.0"}, "board", "3B+, 4, 5 or 500"),
        ({"proc/sys/kernel/osrelease": "5.10.92-v7l+"}, "kernel", "Bookworm"),
        ({"state/running": "7.45.265"}, "firmware", "csi-setup"),
        ({"state/build": "netlink"}, "nexutil", "USE_VENDOR_CMD=1"),
        ({"state/build": "ioctl"}, "nexutil", "USE_VENDOR_CMD=1"),
        ({SWITCH: "1"}, "rfkill", "rfkill unblock"),
        ({SWITCH: "1", "state/country": "country 00: DFS-UNSET"}, "rfkill", "do_wifi_country"),
        ({"state/chanspec": "6863"}, "channel", "reloads the driver"),
        ({"state/flags": "0x1002"}, "channel", "reloads the driver"),
        ({"state/chanspec": "1006"}, "channel", "csi-setup"),
        ({"state/collect": "00"}, "channel", "csi-setup"),
        ({"state/monitor": "0"}, "channel", "csi-setup"),
    ],
)
def test_the_first_failure_ends_the_checks_and_names_its_fix(examine, pi, files, check, fix):
    for path, text in files.items():
        pi.write(path, text)
    last = examine("--channel", "36/80")["checks"][-1]
    assert (last["check"], last["status"]) == (check, "failed")
    assert fix in last["fix"]
    assert pi.state("hung") is None


@pytest.mark.parametrize("board", ["5 Model B Rev 1.0", "500 Rev 1.0", "Compute Module 5 Rev 1.0"])
def test_a_working_pi_5_on_its_stock_kernel_gets_no_warning(examine, pi, board):
    pi.write("proc/device-tree/model", f"Raspberry Pi {board}")
    pi.write("proc/sys/kernel/osrelease", "6.18.29+rpt-rpi-2712")
    assert {check["status"] for check in examine()["checks"]} == {"ok"}
    pi.use_firmware(installed="stock")
    assert "kernel=kernel8.img" in examine()["checks"][-1]["fix"]


def test_a_hang_of_nexutil_is_blamed_on_the_chip(examine, pi, hang_ends_soon):
    pi.write("state/crashed", "")
    last = examine()["checks"][-1]
    assert "crashed" in last["detail"]
    assert "reloads the driver" in last["fix"]


def test_nexutil_is_not_run_without_the_right_that_it_needs(examine, pi, monkeypatch):
    monkeypatch.setattr(System, "is_privileged", False)
    pi.write("state/unprivileged", "")
    assert "setcap cap_net_admin" in examine()["checks"][-1]["fix"]
    assert pi.state("hung") is None
    (pi.root / "state/unprivileged").unlink()
    pi.write("state/capabilities", "cap_net_admin=ep")
    assert examine()["ok"]


def test_the_chip_is_not_asked_for_its_collection_before_it_monitors(examine, pi):
    pi.write("state/monitor", "0")
    before = len(pi.calls())
    assert "collection is off" in examine()["checks"][-1]["detail"]
    assert not any("-g501" in call for call in pi.calls()[before:])


def test_a_crash_of_nexutil_is_named(pi):
    with pytest.raises(RadioError, match="nexutil crashed: Segmentation fault"):
        Radio(System(pi.root)).nexutil("-g501", "-i")


def test_missing_firmware_and_missing_nexutil(examine, pi):
    (pi.root / "usr/bin/nexutil").unlink()
    assert "make install USE_VENDOR_CMD=1" in examine()["checks"][-1]["fix"]
    pi.use_firmware(installed="stock")
    assert "7_45_189" in examine()["checks"][-1]["fix"]


def test_the_reverse_path_filter_only_fails_a_udp_socket(examine, pi):
    pi.write("proc/sys/net/ipv4/conf/wlan0/rp_filter", "2")
    assert examine()["ok"]
    assert "wlan0.rp_filter=0" in examine("--listen", "127.0.0.1:0")["checks"][-1]["fix"]


def test_silence_points_to_traffic(examine):
    (finding,) = examine("--only", "traffic", "--listen", "127.0.0.1:0", "--seconds", 0.05)[
        "checks"
    ]
    assert (finding["status"], "csi-traffic" in finding["fix"]) == ("failed", True)


BURSTS = [packets(20, 1000, start_ns=START_NS + second * 10**9) for second in range(4)]


@pytest.mark.parametrize(
    ("streams", "status", "detail"),
    [
        ([packets(6, rate_hz=2)], "failed", "too few"),
        (BURSTS, "warning", "bursts"),
        ([packets(50, rssi=-88)], "warning", "weak"),
    ],
)
def test_poor_traffic(examine, streams, status, detail):
    (finding,) = examine("--only", "traffic", streams=streams)["checks"]
    assert (finding["status"], detail in finding["detail"]) == (status, True)


@pytest.mark.parametrize(
    ("beacons_hz", "block_acks_hz", "status"),
    [(9.77, 0, "failed"), (9.77, 6, "failed"), (9.77, 30, "ok"), (50, 0, "warning")],
)
def test_beacons_are_not_the_traffic_that_was_meant(examine, beacons_hz, block_acks_hz, status):
    streams = [
        packets(round(3 * rate_hz), rate_hz, frame_type=frame_type)
        for rate_hz, frame_type in ((beacons_hz, 0x80), (block_acks_hz, 0x94))
        if rate_hz
    ]
    (finding,) = examine("--only", "traffic", streams=streams)["checks"]
    assert finding["status"] == status
    if status != "ok":
        assert all(cure in finding["fix"] for cure in ("block-acks", "one antenna", "802.11ax"))


@pytest.mark.parametrize(
    ("name", "status", "detail"),
    [("pi_40_rssi", 1, "are beacons"), ("pi_80_rssi_walk", 0, "100 Hz")],
)
def test_real_captures_of_beacons_and_of_block_acks(cli, real_data, name, status, detail):
    outcome = cli("doctor", "--file", real_data / f"captures/{name}.pcap")
    assert (outcome.status, detail in outcome.out) == (status, True)


def long_rows(rate_hz):
    """As present copies of csi_recv print 40 MHz: with a gain, and after a line about it."""
    line = b"I (70123) csi_recv: compensate_gain 2.511886, agc_gain 24, fft_gain 12\r\n"
    return [line + row for row in rows(np.tile(channel(500), 3) * 2.5, rate_hz=rate_hz)]


@pytest.mark.parametrize(
    ("rate_hz", "is_own_port", "status", "words"),
    [
        (40, True, "ok", "of 921600 baud"),
        (60, True, "failed", "the board drops packets"),
        (60, False, "failed", "CP210x"),
        (200, True, "ok", "no UART"),
    ],
)
def test_the_uart_sets_the_pace_on_either_port(
    cli, tmp_path, monkeypatch, request, rate_hz, is_own_port, status, words
):
    board = StandInBoard(tmp_path / "tty")
    request.addfinalizer(board.unplug)
    port = ListPortInfo(str(board.path.resolve()))
    port.vid = 0x303A if is_own_port else 0x10C4
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: [port])
    with board.printing(long_rows(rate_hz)):
        outcome = cli("doctor", "--serial", board.path, "--only", "baud", "--seconds", 0.4)
    assert (outcome.out.split()[0], words in outcome.out) == (status, True)
    if status == "failed":
        assert re.search("fix: +set CONFIG_SEND_FREQUENCY .* at most 5[01], or build", outcome.out)


def test_datagrams_of_the_users_own_are_no_csi(pi):
    source = UdpSource(LOOPBACK)
    with Outlet(source.address) as outlet:
        outlet.put(b"random data")
        outlet.put(b"\x11\x11 and more of it")
    (finding,) = Doctor(Radio(System(pi.root)), lambda: source, listen_s=0.1).examine(["traffic"])
    assert finding.detail == "2 packets arrived, and none is CSI"


def test_the_plain_report_has_a_line_for_each_check_and_link(cli, examine, tmp_path):
    examine()
    lines = cli("doctor", "--file", tmp_path / "heard.pcap").out.splitlines()
    assert [line.split()[:2] for line in lines[:8]] == [["ok", check] for check in CHECKS]
    assert lines[-1].split()[:3] == ["10.10.10.10", "02:00:00:00:00:01", "0x88"]


def test_a_flood_of_transmitters_does_not_push_out_the_real_link():
    meter = LinkMeter()
    for number, packet in enumerate(packets(600)):
        stranger = packet.payload[:4] + number.to_bytes(6) + packet.payload[10:]
        meter.add([packet, packet._replace(payload=stranger)])
    assert len(meter.links()) <= MAX_LINKS
    assert (meter.links()[0].packets, round(meter.links()[0].rate_hz)) == (600, 100)


def test_off_a_pi_only_what_arrives_is_checked(examine, pi, cli):
    pi.write("proc/device-tree/model", "")
    assert [(c["check"], c["status"]) for c in examine()["checks"]] == [("traffic", "ok")]
    assert "run csi-doctor on the Pi" in cli("doctor").out
