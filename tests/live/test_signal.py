"""Finding, losing and doubting the signal."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import csi_edge
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.simulator import Shift
from csi_edge.firmware_tools.envelope import Sealer
from csi_edge.live import (
    Degraded,
    Drift,
    Event,
    Prediction,
    Recognizer,
    SignalLost,
    SignalRestored,
    Unknown,
)
from csi_edge.live.links import MAX_STREAMS
from tests.live.shifts import (
    LABELS,
    LEFT,
    QUICK,
    RIGHT,
    SETUP,
    SHIFT,
    TRUE,
    labels,
    of_type,
    packets_of,
    patched,
    recognise,
    sealed,
    seconds,
    through_socket,
)

SECOND = 10**9
START = SHIFT.start_time
OTHER_MAC = bytes.fromhex("020000000099")


@pytest.fixture(scope="module")
def strict(model_path):
    """The model as if it could spare no receiver."""
    model = csi_edge.load(model_path)
    model.spec = replace(model.spec, min_receivers=None)
    return model


def between(packets, start_s, stop_s):
    return [p for p in packets if start_s <= seconds(p) - START < stop_s]


def merged(*streams):
    return sorted((p for stream in streams for p in stream), key=lambda p: p.time_ns)


def links(messages):
    return [(each.type, each.receivers) for each in of_type(messages, SignalLost, SignalRestored)]


def test_a_silent_receiver_is_named_and_nothing_is_predicted_without_it(strict, packets):
    gone = {p for p in between(packets, 3, 9) if p.receiver == RIGHT}
    messages, _ = recognise(strict, [p for p in packets if p not in gone])
    assert links(messages) == [("signal_lost", (RIGHT,)), ("signal_restored", (LEFT, RIGHT))]
    assert not [each for each in of_type(messages, Prediction) if 3 < each.time - START < 9]
    assert labels(messages) == LABELS


@pytest.mark.parametrize("dead", [LEFT, RIGHT])
@pytest.mark.parametrize(
    "how", ["silent", "frozen", "silent from the start", "back on a new clock"]
)
def test_recognition_goes_on_without_a_dead_receiver(model, packets, dead, how):
    gone_s, back_s = 0 if "start" in how else TRUE[0].start - START + 3, TRUE[2].end - START + 1
    own = [p for p in packets if p.receiver == dead]
    frozen = patched(between(own, gone_s, back_s), 18, b"\1\2\3\4" * 128) if how == "frozen" else []
    others = [p for p in packets if p.receiver != dead]
    mixed = merged(others, between(own, 0, gone_s), frozen, between(own, back_s, 90))
    if "clock" in how:
        reset = {p: p._replace(time_ns=p.time_ns - 900 * SECOND) for p in between(own, back_s, 90)}
        mixed = [reset.get(p, p) for p in mixed]
    recognizer, middle = Recognizer(model, QUICK), len(between(mixed, 0, gone_s + 5))
    found = recognizer.feed(mixed[:middle])
    assert recognizer.is_receiving
    assert {each.receiver for each in recognizer.links() if not each.alive} == {dead}
    found += recognizer.feed(mixed[middle:]) + recognizer.finish()
    lost, back = of_type(found, Degraded)
    assert (lost.receivers, back.receivers, links(found)) == ((dead,), (), [])
    assert (lost.time - START, back.time - START) == pytest.approx((gone_s, back_s), abs=2.5)
    assert not of_type(found, Drift)
    ends = [each.end for each in of_type(found, Event, Unknown)]
    assert ends == pytest.approx([each.end for each in TRUE], abs=0.7, rel=0)
    assert labels(found) == LABELS


def test_the_last_receiver_cannot_be_spared(model, packets):
    recognizer = Recognizer(model, QUICK)
    found = recognizer.feed(between(packets, 0, 5))
    found += recognizer.interrupt(RIGHT) + recognizer.interrupt(LEFT)
    found += [m for now in range(9) for m in recognizer.poll(float(now))]
    assert [m.type for m in found if m.type != "prediction"] == ["degraded", "signal_lost"]
    assert not recognizer.is_receiving and not any(each.alive for each in recognizer.links())


def test_without_a_model_every_receiver_is_shown_as_it_comes_and_goes(packets):
    recognizer = Recognizer(None, keep_s=20)
    late = [p for p in packets if p.receiver == LEFT or 5 < seconds(p) - START < 30]
    assert recognizer.feed(between(late, 0, TRUE[0].end - START)) == []
    assert [(each.receiver, round(each.rate_hz)) for each in recognizer.links()] == [
        (LEFT, 15),
        (RIGHT, 15),
    ]
    assert max(level for _, level in recognizer.ticks.levels) > 0.3
    (notice,) = recognizer.feed(between(late, TRUE[0].end - START, 40))
    assert notice.receivers == (RIGHT,) and recognizer.ticks.end - recognizer.ticks.first >= 300


@pytest.mark.parametrize("trouble", ["a third of the rate", "bunches"])
def test_sparse_packets_are_told_and_not_taken_for_rest(model, packets, trouble):
    sparse = [p for n, p in enumerate(packets) if n // 2 % 3 == 0]
    if trouble == "bunches":
        sparse = [
            p._replace(time_ns=packets[n // 14 * 14].time_ns + n // 2 % 7 * 10**5)
            for n, p in enumerate(packets)
        ]
    messages, _ = recognise(model, sparse)
    assert "a second, but the model was trained on 15" in of_type(messages, Drift)[0].differences[0]
    moving = [
        each.state
        for each in of_type(messages, Prediction)
        if any(true.start + 2 < each.time < true.end for true in TRUE)
    ]
    assert moving.count("rest") < 0.2 * len(moving)


def test_a_notice_that_keeps_coming_back_is_held(model, packets):
    weak = set(patched([p for p in packets if p.receiver == RIGHT], 2, b"\xb0"))
    by_time = {(p.receiver, p.time_ns): p for p in weak}
    flapping = [
        by_time.get((p.receiver, p.time_ns), p) if (seconds(p) - START) // 10 % 2 else p
        for p in packets
    ]
    notices = [each.differences for each in of_type(recognise(model, flapping)[0], Drift)]
    assert [len(each) for each in notices] == [1, 0, 1]
    assert notices[0][0].startswith(f"{RIGHT}: hears -80 dBm")


def test_silence_is_noticed_by_the_wall_clock_and_ends_the_motion(model, packets):
    recognizer = Recognizer(model, QUICK)
    recognizer.feed(between(packets, 0, TRUE[0].start - START + 4))
    assert recognizer.poll(100.0) == recognizer.poll(101.9) == []
    found = [m for now in range(102, 120) for m in recognizer.poll(now + 0.1)]
    assert [type(each) for each in found] == [Unknown, SignalLost]
    assert found[1].receivers == (LEFT, RIGHT)
    again = recognizer.feed(packets)
    assert isinstance(again[0], SignalRestored) and labels(again) == LABELS


@pytest.mark.parametrize(
    ("change", "missing", "reason"),
    [
        (lambda packets: [], (LEFT, RIGHT), "no packets"),
        (lambda packets: [p for p in packets if p.receiver == LEFT], (RIGHT,), "no packets"),
        (
            lambda packets: [p._replace(payload=p.payload[: 18 + 4 * 64]) for p in packets],
            (LEFT, RIGHT),
            "64 subcarriers, but 128",
        ),
    ],
)
def test_a_signal_that_never_comes_is_reported_once(strict, packets, change, missing, reason):
    recognizer, found = Recognizer(strict), []
    for second in range(12):
        found += recognizer.feed(change(between(packets, second, second + 1)))
        found += recognizer.poll(float(second))
    (loss,) = found
    assert loss.receivers == missing and reason in loss.reason


@pytest.mark.parametrize("jump_s", [3600, -3600])
@pytest.mark.parametrize("receivers", [(LEFT, RIGHT), (RIGHT,)])
def test_recognition_goes_on_after_a_clock_jump(model, packets, jump_s, receivers):
    later = [
        p._replace(time_ns=p.time_ns + jump_s * SECOND * (p.receiver in receivers))
        for p in between(packets, 5, 90)
    ]
    messages, _ = recognise(model, between(packets, 0, 5) + later)
    assert [kind for kind, _ in links(messages)] == ["signal_lost", "signal_restored"]
    assert labels(messages) == LABELS


def test_garbage_copies_and_wild_times_are_counted_and_change_no_event(model, packets):
    mixed = packets[:100]
    for place, packet in enumerate(packets[100:]):
        wild = packet._replace(time_ns=place * 10**13)
        mixed += [packet, packet, wild, packet._replace(payload=packet.payload[:-3])]
    messages, recognizer = recognise(model, mixed)
    assert labels(messages) == LABELS and not links(messages)
    assert recognizer.dropped["late or repeated"] == len(packets) - 100
    assert recognizer.dropped.total() == len(mixed) - len(packets)


def test_a_flood_of_senders_is_bounded_even_while_the_signal_is_sought(model, packets):
    recognizer, found, rng = Recognizer(model, QUICK), [], random.Random(0)
    some = between(packets, 0, TRUE[0].end - START + 3)
    for place, packet in enumerate(some):
        flood = [
            packet._replace(receiver=f"{rng.random()}") for _ in range(60 if place < 40 else 2)
        ]
        found += recognizer.feed([*flood, packet])
        assert len(recognizer._reception.table._streams) <= MAX_STREAMS
    assert labels(found + recognizer.finish()) == LABELS[:1]
    assert recognizer.dropped.total() == 2 * len(some) + 58 * 40


def test_times_that_hardly_advance_fill_no_queue(model, packets):
    recognizer, last = Recognizer(model, QUICK), packets[99]
    recognizer.feed(
        packets[:100] + [last._replace(time_ns=last.time_ns + n) for n in range(1, 35_000)]
    )
    assert recognizer.dropped["too close in time"] > 2000


@pytest.mark.parametrize("sample", [b"\0\0\0\0", b"\0\x80\xff\x7f"])
@pytest.mark.parametrize("sliding", [False, True])
def test_frozen_packets_are_no_signal(model, packets, sample, sliding):
    frozen = patched(packets, 18, sample * 128)
    settings = replace(QUICK, sliding=sliding)
    (loss,) = recognise(model, frozen[:600], settings)[0]
    assert loss.receivers == (LEFT, RIGHT) and "every packet is the same" in loss.reason

    mixed = between(packets, 0, 20) + between(frozen, 20, 40) + between(packets, 40, 60)
    messages, _ = recognise(model, mixed, settings)
    loss, _ = of_type(messages, SignalLost, SignalRestored)
    assert "every packet is the same" in loss.reason
    assert not [each for each in of_type(messages, Prediction) if 21 < each.time - START < 38]


def test_strangers_stand_in_only_for_all_receivers_and_say_so(strict, packets):
    names = {LEFT: "127.0.0.9", RIGHT: "127.0.0.10"}
    messages, _ = recognise(strict, [p._replace(receiver=names[p.receiver]) for p in packets])
    assert labels(messages) == LABELS
    assert "127.0.0.9, 127.0.0.10 stand in" in of_type(messages, Drift)[0].differences[0]
    one = [p._replace(receiver="10.0.0.1") if p.receiver == RIGHT else p for p in packets]
    assert recognise(strict, one)[0] == []
    asked = DataOptions(receivers=(LEFT, "10.0.0.1"))
    assert labels(recognise(strict, one, options=asked)[0]) == LABELS


@pytest.mark.parametrize("asked", [(), ("1", "2"), ("10.0.0.1", "10.0.0.2")])
def test_through_a_socket_strangers_are_used_only_by_name(model, packets, asked):
    names = {LEFT: "10.0.0.1", RIGHT: "10.0.0.2"}
    theirs = [p._replace(receiver=names[p.receiver]) for p in between(packets, 0, 25)]
    recognizer = Recognizer(model, QUICK, DataOptions(receivers=asked))
    found = through_socket(recognizer, sealed(theirs))
    if "10.0.0.1" in asked:
        assert labels(found) == LABELS[:1]
    else:
        (loss,) = found + recognizer.poll(0.0) + recognizer.poll(3.0)
        assert "10.0.0.1, 10.0.0.2" in loss.reason and "--receivers" in loss.reason


def test_two_relays_with_one_id_end_the_signal(strict, packets):
    ours, theirs, datagrams = Sealer(), Sealer(), []
    for packet in between(packets, 0, 25):
        datagrams.append(ours.seal(packet, recorded=True))
        if packet.receiver == RIGHT and seconds(packet) > START + 5:
            datagrams.append(theirs.seal(packet, recorded=True))
    found = through_socket(Recognizer(strict, QUICK), datagrams)
    loss = of_type(found, SignalLost)[-1]
    assert loss.receivers == (RIGHT,) and "one id" in loss.reason and not labels(found)


def test_a_bystander_does_not_replace_a_transmitter_that_stops(model, packets):
    beacons = patched(packets, 4, OTHER_MAC)
    recognizer = Recognizer(model, QUICK)
    found = recognizer.feed(merged(between(packets, 0, 10), beacons))
    found += (
        recognizer.poll(0.0) + recognizer.poll(3.0) + recognizer.poll(6.0) + recognizer.finish()
    )
    assert [kind for kind, _ in links(found)] == ["signal_lost"]
    assert found[-1].time < START + 10


def test_the_training_transmitter_takes_over_when_it_begins(model, packets):
    messages, _ = recognise(model, merged(patched(packets, 4, OTHER_MAC), between(packets, 5, 90)))
    other, same = of_type(messages, Drift)
    assert "02:00:00:00:00:99" in other.differences[0] and same.differences == ()
    assert labels(messages) == LABELS


@pytest.mark.parametrize(
    ("change", "notice"),
    [
        (lambda packets: patched(packets, 14, b"\x2e\xd8"), "channel 44/40"),
        (lambda packets: patched(packets, 2, b"\xb0"), "hears -80 dBm"),
        (
            lambda packets: [p for n, p in enumerate(packets) if n // 2 % 3 == 0],
            "5 packets a second",
        ),
        (lambda _: packets_of(Shift(replace(SETUP, room=5), 40, idle=True)), "channel's shape"),
    ],
)
def test_drift_is_reported_once_and_withdrawn(model, packets, change, notice):
    changed = between(change(packets), 15, 40)
    messages, _ = recognise(model, between(packets, 0, 15) + changed + between(packets, 40, 70))
    notices = of_type(messages, Drift)
    assert notice in " ".join(text for each in notices for text in each.differences)
    assert notices[0].time > START + 15 and notices[-1].differences == () and len(notices) <= 4


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 199), st.integers(-3, 3), st.integers(0, 17)), max_size=60)
)
def test_any_mangling_is_survived(model, packets, faults):
    mangled = packets[:200]
    for place, sign, power in faults:
        for n in range(place, min(place + 1 + abs(sign) * power, 200)):
            mangled[n] = mangled[n]._replace(time_ns=max(0, packets[n].time_ns + sign * 10**power))
    messages, _ = recognise(model, mangled + between(packets, 7, TRUE[0].end - START + 3))
    assert labels(messages) == LABELS[:1]
