import gzip
import io
import os
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv6Address
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge import CsiWarning, InputError, read
from csi_edge.formats import read_chunks
from csi_edge.formats.container import RecordSplitter, records
from csi_edge.formats.writer import PcapWriter, wrap_payload


@pytest.fixture
def wireshark(tmp_path, program):
    """Rewrite a capture with one of Wireshark's tools, so that our code is not the only writer."""
    editcap = program("editcap")

    def run(content, *options):
        (tmp_path / "in").write_bytes(content)
        subprocess.run([editcap, *options, tmp_path / "in", tmp_path / "out"], check=True)
        return (tmp_path / "out").read_bytes()

    return run


def assert_holds(capture, sent, count=None):
    (stream,) = capture.streams
    np.testing.assert_array_equal(stream.csi, sent.csi[:count])
    np.testing.assert_array_equal(stream.time_ns, sent.time_ns[:count])


@pytest.mark.parametrize(
    "options",
    [
        ["-F", "pcap"],
        ["-F", "nsecpcap"],
        ["-F", "modpcap"],
        ["-F", "pcapng", "-a", "2:a comment", "--capture-comment", "another"],
        ["-F", "pcap", "-T", "rawip", "-C", "14", "-L"],
        ["-F", "pcapng", "-T", "rawip4", "-C", "14", "-L"],
    ],
    ids=" ".join,
)
def test_containers_written_by_editcap(packets, read_bytes, wireshark, options):
    sent = packets()
    content = wireshark(sent.pcap, *options)
    assert_holds(read_bytes(content), sent)
    assert_holds(read_bytes(gzip.compress(content)), sent)
    assert read_bytes(content).format == ("pcapng" if "pcapng" in options else "pcap")


def test_microsecond_pcapng_and_joined_files(packets, read_bytes, wireshark):
    sent = packets()
    parts = [sent.pcap, wireshark(wireshark(sent.pcap, "-F", "pcap"), "-F", "pcapng"), sent.pcap]
    for joined in (b"".join(parts), b"".join(map(gzip.compress, parts))):
        np.testing.assert_array_equal(read_bytes(joined).streams[0].time_ns, [*sent.time_ns] * 3)


def test_a_short_snapshot_length_is_named(packets, read_bytes, wireshark):
    with pytest.raises(InputError, match=r"no CSI; its records are 6 cut short \(check the"):
        read_bytes(wireshark(packets().pcap, "-s", "200"))


@pytest.mark.parametrize(("magic", "tick_ns"), [(0xA1B2C3D4, 1000), (0xA1B23C4D, 1)])
def test_big_endian_pcap(packets, read_bytes, wireshark, magic, tick_ns):
    sent = packets()
    content = struct.pack(">I2H8x2I", magic, 2, 4, 65535, 1)
    for frame, time_ns in zip(sent.frames, sent.time_ns.tolist(), strict=True):
        seconds, rest = divmod(time_ns, 10**9)
        content += struct.pack(">4I", seconds, rest // tick_ns, len(frame), len(frame)) + bytes(
            frame
        )
    assert_holds(read_bytes(content), sent)
    assert_holds(read_bytes(wireshark(content)), sent)  # Wireshark reads the same in it


def test_big_endian_pcapng_with_a_clock_per_interface(packets, read_bytes):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack(">2I", kind, len(body) + 12) + body + struct.pack(">I", len(body) + 12)

    def packet(interface, ticks, frame):
        return block(6, struct.pack(">IQ2I", interface, ticks, len(frame), len(frame)) + frame)

    frame = bytes(packets().frames[0])
    content = (
        block(0x0A0D0D0A, struct.pack(">I2Hq", 0x1A2B3C4D, 1, 0, -1))
        + block(1, struct.pack(">2HI", 1, 0, 0))
        + block(1, struct.pack(">2HI2HB3x2Hq", 101, 0, 0, 9, 1, 0x80 | 10, 14, 8, 100))
        + packet(0, 1_500_000, frame)
        + packet(1, 2048 + 256, frame[14:])
        + packet(0, 2**63, frame)
    )
    capture = read_bytes(content, warns="1 without a usable timestamp")
    assert capture.streams[0].time_ns.tolist() == [1_500_000_000, 102_250_000_000]


@pytest.mark.parametrize(
    ("link_type", "header"),
    [
        (113, bytes.fromhex("0001 0001 0006 4e45584d4f4e0000 0800")),
        (276, bytes.fromhex("0800 0000 00000003 0001 01 06 4e45584d4f4e0000")),
        (1, bytes(12) + bytes.fromhex("8100 0005 0800")),
        (0, bytes.fromhex("02000000")),
    ],
)
def test_link_types(packets, read_bytes, wireshark, link_type, header):
    sent = packets()
    content = sent.pcap_of([header + bytes(frame[14:]) for frame in sent.frames], link_type)
    assert_holds(read_bytes(wireshark(content)), sent)


def test_forwarded_over_ipv6_to_another_port(packets, read_bytes):
    sent = packets()
    ip = bytes.fromhex("60000000011a1140") + IPv6Address("fd00::7").packed + bytes(16)
    frames = [ip + struct.pack(">4H", 5500, 6000, 282, 0) + bytes(row) for row in sent.payloads]
    capture = read_bytes(sent.pcap_of(frames, 229))
    assert_holds(capture, sent)
    assert capture.streams[0].receiver == "fd00::7"


def test_trailing_bytes_and_other_traffic(packets, read_bytes):
    sent = packets(2)
    frame = bytes(sent.frames[0])
    others = {
        "not IP": frame[:12] + b"\x08\x06" + frame[14:],
        "IP but not UDP": frame[:23] + b"\x06" + frame[24:],
        "IP fragments": frame[:20] + b"\x20" + frame[21:],
        "UDP on a port other than 5500": frame[:34] + b"\x00\x35\x00\x35" + frame[38:],
        "without the Nexmon magic bytes": wrap_payload(b"hello"),
    }
    frames = [frame + b"tail", bytes(sent.frames[1]) + bytes(10), *others.values()]
    capture = read_bytes(sent.pcap_of(frames))
    assert_holds(capture, sent)
    assert capture.skipped == dict.fromkeys(others, 1)
    with pytest.raises(InputError, match=r"no CSI; its records are 1 not IP, "):
        read_bytes(sent.pcap_of(others.values()))
    read_bytes(sent.pcap_of([frame, wrap_payload(b"\x11" * 99)]), warns="1 with the Nexmon magic")


@given(lost=st.integers(1, 5 * 332))
def test_a_cut_file_keeps_the_packets_before_the_cut(packets, read_bytes, lost):
    sent = packets()
    capture = read_bytes(sent.pcap[:-lost], warns="cut short" if lost % 332 else None)
    assert_holds(capture, sent, 6 + -lost // 332)
    assert sum(capture.skipped.values()) == bool(lost % 332)


@pytest.mark.parametrize("tail", [bytes(4096), b"\xff" * 4096])
def test_a_damaged_tail_keeps_the_packets_before_it(packets, read_bytes, tail):
    sent = packets()
    assert_holds(read_bytes(sent.pcap + tail, warns=f"damaged at byte {len(sent.pcap)}"), sent)


@pytest.mark.parametrize("junk", [bytes(5), bytes(300_001), b"\xff" * 77])
def test_reading_resumes_after_damage(packets, read_bytes, junk):
    sent, at = packets(), 24 + 2 * 332
    content = sent.pcap[:at] + junk + sent.pcap[at:]
    message = f"damaged at byte {at}, .* {len(junk)} bytes in all are unreadable$"
    assert_holds(read_bytes(content, warns=message), sent)


def test_a_destroyed_record_header_costs_one_packet(packets, read_bytes):
    sent, at = packets(), 24 + 2 * 332
    content = sent.pcap[:at] + bytes(16) + sent.pcap[at + 16 :]
    (stream,) = read_bytes(content, warns="332 bytes in all are unreadable").streams
    np.testing.assert_array_equal(stream.csi, np.delete(sent.csi, 2, axis=0))


def test_pcapng_resumes_after_damage(packets, read_bytes, program):
    sent = packets()
    convert = [program("editcap"), "-F", "pcapng", "-", "-"]
    content = subprocess.run(convert, input=sent.pcap, capture_output=True, check=True).stdout
    at = content.index(bytes(sent.frames[2])) - 28
    damaged = content[:at] + bytes(99) + content[at:]
    assert_holds(read_bytes(damaged, warns="99 bytes in all are unreadable"), sent)


def test_cut_and_altered_gzip(packets, read_bytes):
    sent = packets(400)
    packed = gzip.compress(sent.pcap)
    capture = read_bytes(packed[: len(packed) // 2], warns="cut short")
    assert 150 < len(capture.streams[0]) <= 200
    assert_holds(capture, sent, len(capture.streams[0]))
    with pytest.raises(InputError, match="gzip stream is damaged"):
        read_bytes(packed[:-8] + bytes(8))


@pytest.mark.parametrize(
    ("size", "cause"), [(24, "no packets"), (30, "cut short"), (9, "cut short")]
)
def test_a_capture_without_a_whole_packet(packets, read_bytes, size, cause):
    with pytest.raises(InputError, match=cause):
        read_bytes(packets().pcap[:size])


def test_chunks_add_up_to_the_whole(packets, read_bytes):
    sent = packets(6000, 256)  # large enough for the buffers to be remapped
    content = sent.pcap
    chunks = list(read_chunks(io.BytesIO(content), chunk_bytes=1 << 20))
    assert len(chunks) > 5
    np.testing.assert_array_equal(np.vstack([s.csi for c in chunks for s in c.streams]), sent.csi)
    assert_holds(read_bytes(content), sent)


@given(st.lists(st.integers(0, 2100)))
def test_records_do_not_depend_on_where_the_bytes_are_split(packets, cuts):
    sent, splitter = packets(), RecordSplitter()
    bounds = [0, *sorted(cuts), None]
    found = [r for a, b in pairwise(bounds) for r in splitter.feed(sent.pcap[a:b])]
    assert found == [(t, 1, bytes(f)) for t, f in zip(sent.time_ns, sent.frames, strict=True)]


def test_records_come_out_of_a_pipe_as_they_arrive(packets):
    sent = packets()
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe, ThreadPoolExecutor(1) as pool:
        arriving = records(pipe)
        with os.fdopen(writing, "wb") as file:
            writer = PcapWriter(file)
            for frame in map(bytes, sent.frames):
                writer.write(frame, 5)
                writer.flush()
                assert pool.submit(next, arriving).result(timeout=20) == (5, 1, frame)
            file.write(b"cut")
        with pytest.warns(CsiWarning, match="cut short"):
            assert not list(arriving)


def test_records_of_something_else():
    with pytest.raises(InputError, match="is not a pcap"):
        list(records(io.BytesIO(b"some text, and some more")))
    with pytest.raises(InputError, match="no pcap or pcapng header"):
        RecordSplitter().feed(b"some text, and some more")


def test_stdin(packets, monkeypatch):
    sent = packets()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(sent.pcap))))
    capture = read("-")
    assert_holds(capture, sent)
    assert capture.source == "stdin"


def test_the_writer_appends_and_tcpdump_accepts_its_checksums(packets, tmp_path, program):
    sent, path = packets(source="192.168.7.9"), tmp_path / "take.pcap"
    for part in (slice(0, 2), slice(2, 2), slice(2, None)):
        with path.open("ab") as file:
            PcapWriter(file).write_many(sent.frames[part], sent.time_ns[part])
    assert_holds(read(path), sent)
    command = [program("tcpdump"), "-nvr", "-"]
    listing = subprocess.check_output(command, input=path.read_bytes()).decode()
    assert listing.count("192.168.7.9.5500 > 255.255.255.255.5500: UDP, length 274") == 6
    assert "bad" not in listing
