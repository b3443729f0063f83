"""A short simulated shift, and ways to judge what is found in it."""

import random
import socket

from csi_edge.datasets.simulator import Setup, Shift, block_packets
from csi_edge.firmware_tools.address import Address
from csi_edge.firmware_tools.envelope import Sealer
from csi_edge.firmware_tools.packet import Packet
from csi_edge.firmware_tools.sources import UdpSource
from csi_edge.formats.writer import PcapWriter, wrap_payload
from csi_edge.live import Event, LiveSettings, Recognizer
from examples.scoring import Interval

SETUP = Setup("motions", rate_hz=15, bandwidth_mhz=40, room=4, classes=("Arc", "Rectangle", "SLFW"))
SHIFT = Shift(SETUP, 90, seed=5)
TRUE = [Interval(*each) for each in SHIFT.timed_events()]
LABELS = [each.label for each in TRUE]
LEFT, RIGHT = SETUP.addresses
NAMES = ["Rectangle", "pick the <b>part</b> from the left conveyor", "W" * 60]  # as taught
QUICK = LiveSettings(predictions_per_s=2)


def packets_of(shift):
    return [Packet(*each) for block in shift.blocks() for each in block_packets(shift.setup, block)]


def seconds(packet):
    return packet.time_ns / 1e9


def patched(packets, at, content):
    return [
        p._replace(payload=p.payload[:at] + content + p.payload[at + len(content) :])
        for p in packets
    ]


def retuned(packets, first, stop):
    return [*packets[:first], *patched(packets[first:stop], 14, b"\x2e\xd8"), *packets[stop:]]


def drawn_out(packets, moment, length_s):
    """The arm stands at this moment, and is made to stand that much longer."""
    rng, count, step_ns = random.Random(0), SETUP.receivers, 10**9 / SETUP.rate_hz
    frames = [packets[first : first + count] for first in range(0, len(packets), count)]
    cut = sum(seconds(frame[0]) < moment for frame in frames)
    still = rng.choices(frames[cut - 4 : cut + 4], k=round(length_s * SETUP.rate_hz))
    return [
        each._replace(time_ns=packets[0].time_ns + round(number * step_ns))
        for number, frame in enumerate(frames[:cut] + still + frames[cut:])
        for each in frame
    ]


def write(path, packets):
    with path.open("wb") as file:
        writer = PcapWriter(file)
        for receiver, time_ns, payload in packets:
            writer.write(wrap_payload(payload, receiver), time_ns)
    return path


def recognise(model, packets, settings=QUICK, **options):
    recognizer = Recognizer(model, settings, **options)
    return recognizer.feed(packets) + recognizer.finish(), recognizer


def sealed(packets):
    sealer = Sealer()
    return [sealer.seal(packet, recorded=True) for packet in packets]


def through_socket(recognizer, datagrams):
    found = []
    with UdpSource(Address("127.0.0.1", 0)) as source, socket.socket(type=socket.SOCK_DGRAM) as out:
        source.batch_s = 0
        for first in range(0, len(datagrams), 40):
            waiting = sum(
                bool(out.sendto(d, source.address)) for d in datagrams[first : first + 40]
            )
            while waiting:
                batch = source.read(10)
                assert batch.batch.datagrams
                waiting -= batch.batch.datagrams
                found += recognizer.feed(batch)
    return found


def of_type(messages, *kinds):
    return [each for each in messages if isinstance(each, kinds)]


def labels(messages):
    return [each.label for each in of_type(messages, Event)]
