import random
import tracemalloc
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge.firmware_tools import envelope
from csi_edge.firmware_tools.clock import SECOND, ClockOffset
from csi_edge.firmware_tools.envelope import Opener, Sealer
from csi_edge.firmware_tools.packet import Packet

NOW = 1_800_000_000 * SECOND
MS = 10**6
PAYLOAD = b"\x11\x11samples"


def sealed(count, receiver="10.10.10.1"):
    sealer = Sealer()
    return [sealer.seal(Packet(receiver, NOW + i, PAYLOAD), True, NOW) for i in range(count)]


def test_the_layout_is_the_documented_one():
    datagram = Sealer().seal(Packet("pi", 0x0102, PAYLOAD), recorded=True, sent_ns=0x0304)
    assert datagram[:8] == b"CSIR\x01\x01\x02\x00"
    times = b"\x02\x01" + bytes(6) + b"\x04\x03" + bytes(6)
    assert datagram[12:] == bytes(8) + times + b"pi" + PAYLOAD


@pytest.mark.parametrize("skew_s", [-86_400 * 365, -7.5, 0, 3.2])
def test_a_skewed_and_drifting_clock_is_followed_through_queueing_delays(skew_s):
    rng, sealer, opener, errors = random.Random(0), Sealer(), Opener(Counter()), []
    for tick in range(3000):
        true = NOW + tick * 30 * MS
        theirs = true + int(skew_s * SECOND) + (true - NOW) // 20_000  # 50 ppm fast
        held, delay = rng.randrange(5 * MS), MS // 5 + int(rng.expovariate(1 / (8 * MS)))
        datagram = sealer.seal(Packet("pi", theirs, PAYLOAD), sent_ns=theirs + held)
        errors.append(abs(opener.open(datagram, true + held + delay).time_ns - true))
    assert max(errors[100:]) < 1.5 * MS
    assert opener.senders()[0].clock_offset_s == pytest.approx(-skew_s, abs=0.01)


@pytest.mark.parametrize("jump_s", [-3600, -2, 2, 3600])
def test_a_clock_jump_is_absorbed_within_a_second(jump_s):
    clock = ClockOffset()
    for tick in range(200):
        true = NOW + tick * 10 * MS
        offset = clock.update(true + jump_s * SECOND * (tick >= 100), true)
    assert offset == -jump_s * SECOND


def test_a_stalled_network_is_not_taken_for_a_clock_jump():
    clock = ClockOffset()
    for tick in range(500):
        sent = NOW + tick * 10 * MS
        assert clock.update(sent, max(sent, NOW + 4 * SECOND) if tick > 100 else sent) == 0


@given(st.lists(st.integers(1, 40), max_size=120))
def test_each_packet_is_delivered_once_in_any_order(order):
    datagrams, dropped = sealed(41), Counter()
    opener = Opener(dropped)
    opened = [opener.open(datagrams[i], NOW) for i in [0, *order]]
    assert [p.time_ns - NOW for p in opened if p] == list(dict.fromkeys([0, *order]))
    assert dropped[envelope.DUPLICATE] == len(order) - len(set(order))
    assert dropped[envelope.LOST] == max([0, *order]) - len(set(order))


def test_a_restarted_relay_is_not_a_duplicate():
    opener = Opener(Counter())
    assert all(opener.open(datagram, NOW) for datagram in sealed(30) + sealed(20))
    assert [sender.packets for sender in opener.senders()] == [20]


@given(st.integers(0, 60), st.binary(max_size=12), st.integers(4, 70))
def test_a_damaged_envelope_is_delivered_or_counted(position, junk, length):
    first, second = sealed(2)
    dropped = Counter()
    opener = Opener(dropped)
    opener.open(first, NOW)
    packet = opener.open((second[:position] + junk + second[position + len(junk) :])[:length], NOW)
    assert 0 <= packet.time_ns < 2**62 if packet else dropped.total() == 1


def test_a_newer_version_is_named():
    dropped = Counter()
    assert Opener(dropped).open(b"CSIR\x02" + sealed(1)[0][5:], NOW) is None
    assert dropped == {envelope.NEWER: 1}


def test_a_flood_of_senders_takes_no_memory_and_evicts_no_relay():
    regular, opener = sealed(30), Opener(Counter())
    flood = [sealed(1, f"stranger {index}")[0] for index in range(10_000)]
    for datagram in regular:
        opener.open(datagram, NOW)
    tracemalloc.start()
    for datagram in flood:
        opener.open(datagram, NOW)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 400_000
    assert opener.open(regular[-1], NOW) is None
    assert [sender.receiver for sender in opener.senders()] == ["10.10.10.1"]
