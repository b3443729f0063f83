import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge._streams import ClockOffset, Opener
from csi_edge.firmware_tools.envelope import Sealer
from csi_edge.firmware_tools.packet import SECOND, Packet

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
    rng, sealer, opener, errors = random.Random(0), Sealer(), Opener(), []
    for tick in range(3000):
        true = NOW + tick * 30 * MS
        theirs = true + int(skew_s * SECOND) + (true - NOW) // 20_000  # 50 ppm fast
        held, delay = rng.randrange(5 * MS), MS // 5 + int(rng.expovariate(1 / (8 * MS)))
        datagram = sealer.seal(Packet("pi", theirs, PAYLOAD), sent_ns=theirs + held)
        errors.append(abs(opener.open(datagram, true + held + delay)[1] - true))
    assert max(errors[100:]) < 1.5 * MS
    assert opener.senders()[0][1] / SECOND == pytest.approx(-skew_s, abs=0.01)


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
    datagrams, opener = sealed(41), Opener()
    opened = [opener.open(datagrams[i], NOW) for i in [0, *order]]
    assert [p[1] - NOW for p in opened if p] == list(dict.fromkeys([0, *order]))
    dropped = opener.take_refused()
    assert dropped.get("duplicate", 0) == len(order) - len(set(order))
    assert dropped.get("lost on the way", 0) == max([0, *order]) - len(set(order))


def test_a_restarted_relay_is_not_a_duplicate():
    opener = Opener()
    assert all(opener.open(datagram, NOW) for datagram in sealed(30) + sealed(20))
    assert [packets for _, _, packets, _ in opener.senders()] == [20]


def test_stragglers_of_a_restarted_relay_are_no_second_relay():
    old, new, opener = sealed(30), sealed(30), Opener()
    order = [*old[:28], *new[:2], old[28], new[2], old[29], *new[3:]]
    assert all(opener.open(datagram, NOW) for datagram in order)


def test_two_relays_with_one_id_are_both_refused_until_one_stops():
    ours, theirs, other, opener = sealed(60), sealed(30), sealed(30, "pi"), Opener()
    turns = zip(ours, theirs, other, strict=False)
    opened = [[opener.open(datagram, NOW) for datagram in turn] for turn in turns]
    assert all(not a and not b and c for a, b, c in opened[6:])
    assert opener.shared_identities(NOW) == ["10.10.10.1"]
    later = [opener.open(each, NOW + n * SECOND // 5) for n, each in enumerate(ours[30:])]
    assert all(later[15:]) and opener.shared_identities(NOW + 6 * SECOND) == []


@given(st.integers(0, 60), st.binary(max_size=12), st.integers(4, 70))
def test_a_damaged_envelope_is_delivered_or_counted(position, junk, length):
    first, second = sealed(2)
    opener = Opener()
    opener.open(first, NOW)
    packet = opener.open((second[:position] + junk + second[position + len(junk) :])[:length], NOW)
    assert 0 <= packet[1] < 2**62 if packet else sum(opener.take_refused().values()) == 1


def test_a_newer_version_is_named():
    opener = Opener()
    assert opener.open(b"CSIR\x02" + sealed(1)[0][5:], NOW) is None
    assert opener.take_refused() == {"envelope of a newer csi-edge": 1}


def test_a_flood_of_senders_is_forgotten_and_evicts_no_relay():
    regular, opener = sealed(30), Opener()
    flood = [sealed(1, f"stranger {index}")[0] for index in range(10_000)]
    for datagram in regular:
        opener.open(datagram, NOW)
    for datagram in flood:
        opener.open(datagram, NOW)
    assert opener.open(flood[0], NOW) and not opener.open(flood[-1], NOW)
    assert opener.open(regular[-1], NOW) is None
    assert [name for name, *_ in opener.senders()] == ["10.10.10.1"]


def test_drift_is_still_followed_after_our_own_clock_is_set_back():
    clock = ClockOffset()
    clock.update(NOW, NOW)
    for second in range(600):
        offset = clock.update(NOW + second * (SECOND - MS // 10), NOW + (second - 3600) * SECOND)
    assert offset + 3600 * SECOND == pytest.approx(60 * MS, abs=2 * MS)
