"""A small simulated cell, and what a recogniser says of its shifts."""

from dataclasses import replace

import csi_edge
from csi_edge.datasets.simulator import Setup, Shift, block_packets
from examples.scoring import Interval, match_events

SETUP = Setup("motions", bandwidth_mhz=40, classes=("Arc", "SLFW", "Triangle"))
TAUGHT_SHIFT = Shift(SETUP, 300, seed=1)


def shift(seconds=80, seed=2, classes=SETUP.classes, **options):
    return Shift(replace(SETUP, classes=classes), seconds, seed, **options)


def packets_of(shift):
    return [packet for block in shift.blocks() for packet in block_packets(shift.setup, block)]


def messages_of(model, packets, predictions=False):
    recognizer = csi_edge.Recognizer(model, predictions=predictions)
    packets = packets_of(packets) if isinstance(packets, Shift) else packets
    return recognizer.feed(packets) + recognizer.finish()


def without_parts(messages):
    return [each for each in messages if each.type != "part"]


def of_type(messages, kind):
    return [each for each in messages if each.type == kind]


def assert_all_found(messages, shift):
    true = [Interval(*each) for each in shift.timed_events()]
    found = [Interval(each.label, each.start, each.end) for each in of_type(messages, "event")]
    assert len(match_events(true, found, 0.85)) == len(true) == len(found) > 2
    assert of_type(messages, "deviation") + of_type(messages, "unknown") == []
