"""What it costs to receive three relays at 1,000 packets a second each, on loopback.

The peer is the loop that people write themselves: a blocking `recvfrom`, which has no
timestamps, clock offsets or counts. Latency runs from the send call to the return of the read.
"""

import argparse
import multiprocessing
import socket
import struct
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from csi_edge.cli.output import print_table
from csi_edge.datasets.simulator import Setup, Shift, block_payloads
from csi_edge.firmware_tools.address import Address
from csi_edge.firmware_tools.packet import now_ns
from csi_edge.firmware_tools.recording.folder import GrowingPcap
from csi_edge.firmware_tools.recording.recorder import Recorder
from csi_edge.firmware_tools.relay import relay
from csi_edge.firmware_tools.sending import Sender
from csi_edge.firmware_tools.sources import Packet, PacketSource, UdpSource

LOOPBACK = Address("127.0.0.1", 0)
RECEIVERS = 3
STAMP = struct.Struct("<q")  # the sending time, in place of the last two samples

# Reads until the deadline, and returns each packet's latency in nanoseconds where it knows it.
Reader = Callable[[UdpSource, float], list[int]]


def send(address: Address, rate_hz: float, count: int) -> None:
    """Evenly spread, which is the worst case for a reader that wakes up for each packet."""
    setup = Setup(receivers=1)
    payload = block_payloads(setup, next(Shift(setup, 1).blocks()))[0][0].tobytes()[: -STAMP.size]
    with Sender(address) as sender:
        started = time.monotonic() + 0.2
        for index in range(count):
            time.sleep(max(0.0, started + index / rate_hz - time.monotonic()))
            stamped = payload + STAMP.pack(time.monotonic_ns())
            sender.send([Packet(f"10.10.10.{index % RECEIVERS}", now_ns(), stamped)])


def latency(payload: bytes, now: int) -> int:
    return now - int(STAMP.unpack(payload[-STAMP.size :])[0])


def plain_loop(source: UdpSource, deadline: float) -> list[int]:
    source.close()
    found = []
    with socket.socket(type=socket.SOCK_DGRAM) as plain:
        plain.bind(source.address)
        plain.settimeout(0.1)
        while time.monotonic() < deadline:
            try:
                found.append(latency(plain.recvfrom(4096)[0], time.monotonic_ns()))
            except TimeoutError:
                continue
    return found


def udp_source(source: UdpSource, deadline: float) -> list[int]:
    found = []
    while time.monotonic() < deadline:
        batch, now = source.read(), time.monotonic_ns()
        found += [latency(packet.payload, now) for packet in batch or ()]
    return found


class Until(PacketSource):
    def __init__(self, source: PacketSource, deadline: float) -> None:
        super().__init__(source.name)
        self._source, self._deadline = source, deadline

    def read(self, timeout_s: float = 0.1) -> list[Packet] | None:
        return self._read(timeout_s)

    def _read(self, timeout_s: float) -> list[Packet] | None:
        return self._source.read(timeout_s) if time.monotonic() < self._deadline else None


def relaying(source: UdpSource, deadline: float) -> list[int]:
    with UdpSource(LOOPBACK) as sink, Sender(sink.address) as sender:
        relay(Until(source, deadline), sender, "10.10.10.1")
    return []


def recording(source: UdpSource, deadline: float) -> list[int]:
    recorder = Recorder(source, lambda links: None)
    with tempfile.TemporaryDirectory() as folder:
        recorder.start(GrowingPcap(Path(folder, "take.pcap")))
        recorder.run_for(deadline - time.monotonic())
        recorder.stop()
    return []


def measure(reader: Reader, rate_hz: float, seconds: float) -> list[object]:
    count = round(rate_hz * seconds)
    with UdpSource(LOOPBACK) as source:
        # Spawned, so that the sender holds no copy of our socket.
        context = multiprocessing.get_context("spawn")
        sender = context.Process(target=send, args=(source.address, rate_hz, count))
        sender.start()
        started = time.process_time()
        latencies = reader(source, time.monotonic() + seconds + 2)
        used = time.process_time() - started
        sender.join()
        received = len(latencies) or sum(status.packets for status in source.senders())
    delays = [f"{ms:.2f}" for ms in np.percentile(latencies, [50, 99]) / 1e6] if latencies else []
    return [f"{rate_hz:,.0f}", f"{used / seconds:.1%}", count - received, *(delays or "--")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5.0)
    seconds = parser.parse_args().seconds
    cases: list[tuple[str, Reader, float]] = [
        ("recvfrom loop", plain_loop, 3000),
        ("UdpSource", udp_source, 3000),
        ("UdpSource", udp_source, 90),
        ("csi-relay", relaying, 1000),
        ("csi-record", recording, 3000),
    ]
    print_table(
        ["reader", "packets/s", "of a core", "missed", "p50 ms", "p99 ms"],
        [[name, *measure(reader, rate_hz, seconds)] for name, reader, rate_hz in cases],
    )


if __name__ == "__main__":
    main()
