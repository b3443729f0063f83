"""Run by test_sources.py inside a new network namespace, where a veth pair is the Wi-Fi chip."""

import socket
import subprocess
import sys
from pathlib import Path

from csi_edge.firmware_tools.address import Address
from csi_edge.firmware_tools.packet import now_ns
from csi_edge.firmware_tools.sources import InterfaceSource, UdpSource
from csi_edge.formats.writer import wrap_payload
from tests.firmware_tools.traffic import collect, packets


def ip(line):
    subprocess.run([sys.argv[1], *line.split()], check=True)


def load_driver():
    ip("link add wlan0 type veth peer name chip")
    ip("link set wlan0 up")
    ip("link set chip up")


def emit(payloads):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as chip:
        chip.bind(("chip", 0))
        for payload in payloads:
            chip.send(wrap_payload(payload) + b"tail")


def main():
    assert not any(line for line in Path("/proc/net/route").read_text().splitlines()[1:])
    load_driver()
    payloads = [packet.payload for packet in packets(50)]
    reverse_path_filter = Path("/proc/sys/net/ipv4/conf/wlan0/rp_filter")
    with InterfaceSource("wlan0") as source, UdpSource(Address("0.0.0.0", 5500)) as udp:
        reverse_path_filter.write_text("2")
        before = now_ns()
        emit([b"no CSI", *payloads])
        found = collect(source, 50)
        assert [(p.receiver, p.payload) for p in found] == [("10.10.10.10", p) for p in payloads]
        assert before - 10**7 < found[0].time_ns < found[-1].time_ns < now_ns()
        assert source.dropped == {"not CSI": 1}
        assert udp.read(0.05) == []

        ip("link delete wlan0")
        assert source.read(0.01) == []
        load_driver()
        assert source.read(0.01) == []
        emit(payloads)
        assert len(collect(source, 50, timeout_s=5)) == 50


if __name__ == "__main__":
    main()
