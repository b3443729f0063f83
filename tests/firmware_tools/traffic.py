"""Packets and captures for the tests of the firmware tools."""

import time

import numpy as np

from csi_edge.firmware_tools.address import Address
from csi_edge.firmware_tools.packet import Packet
from csi_edge.formats.writer import PcapWriter, encode_payloads, wrap_payload

LOOPBACK = Address("127.0.0.1", 0)
START_NS = 1_700_000_000 * 10**9


def packets(count, rate_hz=100, receiver="10.10.10.10", start_ns=START_NS, **header):
    samples = np.random.default_rng(count).integers(-900, 900, (count, 64, 2), np.int16)
    return [
        Packet(receiver, start_ns + round(index * 1e9 / rate_hz), payload.tobytes())
        for index, payload in enumerate(encode_payloads(samples, **header))
    ]


def write_pcap(path, *streams):
    with path.open("wb") as file:
        writer = PcapWriter(file)
        for packet in sorted((p for s in streams for p in s), key=lambda p: p.time_ns):
            writer.write(wrap_payload(packet.payload, packet.receiver), packet.time_ns)
    return path


def collect(source, count, timeout_s=20):
    """Read until `count` packets have come, or the time is up."""
    found, deadline = [], time.monotonic() + timeout_s
    while len(found) < count and time.monotonic() < deadline:
        found += source.read(0.05)
    return found
