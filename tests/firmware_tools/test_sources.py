import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import csi_edge
from csi_edge import InputError
from csi_edge.firmware_tools import packet as clock
from csi_edge.firmware_tools.address import Address
from csi_edge.firmware_tools.envelope import Sealer
from csi_edge.firmware_tools.packet import Packet, now_ns
from csi_edge.firmware_tools.sending import Outlet, Sender
from csi_edge.firmware_tools.sources import FileSource, PipeSource, UdpSource
from csi_edge.firmware_tools.sources.base import MAX_BATCH
from csi_edge.formats.nexmon import PacketDecoder
from csi_edge.formats.writer import PcapWriter, encode_payloads, wrap_payload
from tests.firmware_tools.traffic import LOOPBACK, START_NS, collect, packets, write_pcap


def everything(source):
    with source:
        return [packet for batch in source for packet in batch]


@pytest.mark.parametrize("text", ["", "5500", "host", ":5500", "a:b", "a:70000", "::1:5", "a:1/b"])
def test_a_malformed_address_is_refused(text):
    with pytest.raises(InputError, match="HOST:PORT"):
        Address.parse(text)


@pytest.mark.parametrize("text", ["127.0.0.1:5500", "[::1]:9", "localhost:1"])
def test_an_address_prints_as_typed(text):
    assert str(Address.parse(f" {text} ")) == text


def test_udp_takes_enveloped_and_bare_packets_and_counts_the_rest():
    sent = packets(3, receiver="10.0.0.7")
    with UdpSource(LOOPBACK) as source, Sender(source.address, recorded=True) as sender:
        for garbage in (b"", b"hello", bytes(9000), b"CSIR"):
            sender.put(garbage)
        sender.send(sent)
        sender.put(sent[0].payload)
        *enveloped, bare = collect(source, 4)
    assert enveloped == sent
    assert (bare.receiver, bare.payload) == ("127.0.0.1", sent[0].payload)
    assert source.dropped == {"not CSI": 3, "damaged envelope": 1}


def test_a_packet_has_the_time_of_its_arrival_and_not_of_its_reading():
    with UdpSource(LOOPBACK) as source, Outlet(source.address) as outlet:
        time.sleep(0.1)  # the kernel switches its timestamps on in the background
        before = now_ns()
        outlet.put(packets(1)[0].payload)
        time.sleep(0.3)
        assert before - 10**7 < collect(source, 1)[0].time_ns < now_ns() - 2 * 10**8


def test_setting_the_wall_clock_does_not_move_the_packets(monkeypatch):
    with UdpSource(LOOPBACK) as source, Outlet(source.address) as outlet:
        before = now_ns()
        outlet.put(packets(1)[0].payload)
        monkeypatch.setattr(time, "time_ns", lambda: before + 86_400 * 10**9)
        assert before <= collect(source, 1)[0].time_ns <= now_ns()


def test_what_overflows_the_socket_is_counted():
    payload, count, sizes = packets(1)[0].payload + bytes(3000), 6000, []
    with UdpSource(LOOPBACK) as source, Outlet(source.address) as outlet:
        for _ in range(count):
            outlet.put(payload)
        while batch := source.read(0.1):
            sizes.append(len(batch))
    assert max(sizes) <= MAX_BATCH
    assert 0 < source.dropped["socket buffer full"] == count - sum(sizes)


def test_a_relays_packet_is_lost_on_the_way_or_in_the_socket_but_not_both():
    packet, sealer, count, received = packets(1)[0], Sealer(), 6000, 0
    packet = packet._replace(payload=packet.payload + bytes(3000))
    with UdpSource(LOOPBACK) as source, Outlet(source.address) as outlet:
        for burst in count, 10:
            for number in range(burst):
                datagram = sealer.seal(packet)
                if number != 5:
                    outlet.put(datagram)
            while batch := source.read(0.1):
                received += len(batch)
    assert source.dropped == {"socket buffer full": count + 8 - received, "lost on the way": 2}


def test_a_port_in_use_is_one_line():
    with UdpSource(LOOPBACK) as first, pytest.raises(InputError, match="already in use"):
        UdpSource(first.address)


def test_the_packet_socket_in_a_network_namespace(program):
    isolated = [program("unshare"), "--map-root-user", "--net"]
    probe = [
        *isolated,
        program("ip"),
        "link",
        "add",
        "wlan0",
        "type",
        "veth",
        "peer",
        "name",
        "chip",
    ]
    if not hasattr(socket, "AF_PACKET") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("cannot make a network namespace with a veth pair")
    command = [*isolated, sys.executable, "-m", "tests.firmware_tools.in_namespace", program("ip")]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert (done.returncode, done.stderr) == (0, "")


def test_a_pipe_delivers_each_packet_as_soon_as_it_is_whole(tmp_path):
    sent = packets(5)
    content = write_pcap(tmp_path / "a.pcap", sent).read_bytes()
    reading, writing = os.pipe()
    with (
        os.fdopen(reading),
        os.fdopen(writing, "wb", buffering=0) as pipe,
        PipeSource(reading) as source,
    ):
        assert source.read(0) == []
        pipe.write(content[:-10])
        assert collect(source, 4) == sent[:4]
        pipe.write(content[-10:])
        pipe.close()
        assert everything(source) == sent[4:]


def test_a_pipe_that_is_no_pcap_is_refused(tmp_path):
    (tmp_path / "text").write_text("12:00:00.000 IP 10.10.10.10.5500 > 255.255.255.255.5500\n")
    with (tmp_path / "text").open() as file, pytest.raises(InputError, match=r"^stdin"):
        everything(PipeSource(file.fileno()))


def test_files_follow_each_other_at_their_own_interval(tmp_path):
    first = write_pcap(tmp_path / "a.pcap", packets(600), packets(600, receiver="10.0.0.2"))
    earlier = write_pcap(tmp_path / "b.pcap", packets(4, start_ns=5))
    times = [p.time_ns for p in everything(FileSource([first, earlier])) if p.receiver[-2:] == "10"]
    assert times == [START_NS + index * 10**7 for index in range(604)]


def test_a_file_is_never_played_ahead_of_its_pace_and_survives_clock_jumps(tmp_path):
    sent = packets(20, rate_hz=1) + packets(20, rate_hz=1, start_ns=START_NS * 2)
    with FileSource([write_pcap(tmp_path / "a.pcap", sent)], speed=200) as source:
        started = time.monotonic()
        assert collect(source, 40) == sent
    assert time.monotonic() - started >= (19 + 10 + 19) / 200


@pytest.mark.parametrize("pattern", ["fition/**/*.pcap", "mobile_csi/**/*.dat"])
def test_a_real_capture_plays_as_it_reads(real_data, pattern):
    path, decoder = min(real_data.glob(pattern)), PacketDecoder()
    for packet in everything(FileSource([path])):
        decoder.add_payload(packet.payload, packet.time_ns, packet.receiver)
    played = {stream.key: stream for stream in decoder.take().streams}
    for stream in csi_edge.read(path).streams:
        np.testing.assert_array_equal(played[stream.key].csi, stream.csi)
        np.testing.assert_array_equal(played[stream.key].time_ns, stream.time_ns)


def test_a_stack_of_examples_is_not_played_as_one_signal(tmp_path):
    examples = np.random.default_rng(0).uniform(5, 9, (12, 250, 90))
    np.savez(tmp_path / "stack.npz", data=examples, labels=np.arange(12) % 3)
    with pytest.raises(InputError, match="stack of separate examples"):
        FileSource([tmp_path / "stack.npz"], untimed_rate=lambda: 100)


def test_receivers_with_different_clocks_are_played_at_their_pace(tmp_path, monkeypatch):
    ahead = packets(100, receiver="10.0.0.2", start_ns=START_NS + 7 * 10**9)
    with (tmp_path / "two.pcap").open("wb") as file:
        writer = PcapWriter(file)
        for pair in zip(ahead, packets(100), strict=True):
            for each in pair:
                writer.write(wrap_payload(each.payload, each.receiver), each.time_ns)
    slept = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: sum(slept))
    monkeypatch.setattr(time, "sleep", slept.append)
    assert len(everything(FileSource([tmp_path / "two.pcap"], speed=1))) == 200
    assert sum(slept) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("error_s", [-8 * 3600, 1, 8 * 3600])
def test_packets_follow_the_wall_clock_once_it_has_been_set(monkeypatch, error_s):
    monkeypatch.setattr(clock, "WALL_AT_BOOT_NS", clock.WALL_AT_BOOT_NS + error_s * 10**9)
    with UdpSource(LOOPBACK) as source, Outlet(source.address) as outlet:
        clock.follow_wall_clock()
        before = time.time_ns()
        outlet.put(packets(1)[0].payload)
        (heard,) = collect(source, 1)
    left_ns = 10**9 * (error_s == 1)  # too little to interrupt recognition for
    assert before - 10**8 < heard.time_ns - left_ns < time.time_ns() + 10**8


@pytest.mark.parametrize("gain_s", [0, 10], ids=["real time", "sped up"])
def test_a_socket_sleeps_until_the_awaited_packet_only_in_real_time(gain_s):
    sealer, payload = Sealer(), encode_payloads(np.ones((1, 64, 2), np.int16))[0].tobytes()
    with UdpSource(LOOPBACK) as source, socket.socket(type=socket.SOCK_DGRAM) as out:
        start_ns = now_ns()
        for n in range(20):
            time_ns = start_ns + n * gain_s * 10**9
            out.sendto(
                sealer.seal(Packet("192.0.2.1", time_ns, payload), recorded=True), source.address
            )
            assert len(source.read(5)) == 1
        source.expect(time_ns + 60 * 10**9)
        assert (source._rest_s() > source.batch_s) == (not gain_s)
