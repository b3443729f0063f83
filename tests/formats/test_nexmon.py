import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge import InputError
from csi_edge.formats.capture import channel_name
from csi_edge.formats.nexmon import PacketDecoder, udp_payload
from csi_edge.formats.subcarriers import usable
from csi_edge.formats.writer import wrap_payload

MAC = bytes.fromhex("0a1b2c3d4e5f")
CHANSPECS = {64: 0x1006, 128: 0xD826, 256: 0xE29B}


def tail(width, antennas=0, chip=101):
    return struct.pack("<3H", antennas, CHANSPECS[width], chip)


def decode(*payloads, chip=None):
    decoder = PacketDecoder(chip)
    for number, payload in enumerate(payloads):
        decoder.add_payload(payload, number)
    return decoder.take()


@pytest.mark.parametrize("width", CHANSPECS)
@pytest.mark.parametrize(
    ("name", "before", "between", "rssi", "frame_type"),
    [
        ("magic4", b"\x11" * 4 + MAC + b"\x30\x12", b"", None, None),
        ("rssi18", b"\x11\x11\xc4\x88" + MAC + b"\x30\x12", b"", -60, 0x88),
        ("gain70", b"\x11\x11\xc4\x88" + MAC + b"\x30\x12", b"g" * 52, -60, 0x88),
        (
            "plus44",
            b"\x11" * 4 + b"1" * 6 + MAC + b"3" * 6 + b"\x88\x41\x30\x12\xc4\xff" + bytes(10),
            b"",
            -60,
            0x88,
        ),
    ],
)
def test_each_header(packets, width, name, before, between, rssi, frame_type):
    sent = packets(1, width)
    samples = sent.samples[..., ::-1] if name == "magic4" else sent.samples
    (stream,) = decode(before + tail(width, 2 | 1 << 3) + between + samples.tobytes()).streams
    np.testing.assert_array_equal(stream.csi, sent.csi)
    assert stream.csi.dtype == np.complex64
    assert (stream.header, stream.chip, stream.transmitter) == (name, "43455c0", MAC.hex(":"))
    assert (stream.core, stream.spatial_stream, stream.frame_type) == (2, 1, frame_type)
    assert (stream.sequence[0], stream.chanspec, stream.suspect) == (0x1230, CHANSPECS[width], 0)
    assert stream.rssi == rssi
    np.testing.assert_array_equal(stream.tones, np.fft.fftfreq(width, 1 / width))


def test_the_2018_header_has_255_samples_and_no_chanspec(packets):
    sent = packets(1, 256)
    (stream,) = decode(b"\x11" * 4 + MAC + b"\x11" * 4 + sent.samples[0, :255].tobytes()).streams
    np.testing.assert_array_equal(stream.csi, sent.csi[:, :255])
    assert (stream.header, stream.channel, stream.tones[-1]) == ("mobisys14", None, -2)
    assert usable(stream).sum() == 233


def unpack(word, mantissa_bits, exponent_bits):
    exponent = word % 2**exponent_bits
    exponent -= 2**exponent_bits * (exponent >= 2 ** (exponent_bits - 1))
    parts = []
    for shift in (exponent_bits + mantissa_bits, exponent_bits):
        negative, magnitude = divmod((word >> shift) % 2**mantissa_bits, 2 ** (mantissa_bits - 1))
        parts.append((-1) ** negative * magnitude * 2.0**exponent)
    return complex(*parts)


@given(seed=st.integers(0, 2**32), chip=st.sampled_from([(3, 9, 5), (105, 12, 6), (106, 12, 6)]))
def test_packed_floats_are_exact(seed, chip):
    words = np.random.default_rng(seed).integers(0, 2**32, 64, "u4")
    header = b"\x11\x11\xc4\x00" + MAC + b"\0\0" + tail(64, (3 | 2 << 3) << 8, chip[0])
    (stream,) = decode(header + words.tobytes()).streams
    assert stream.csi[0].tolist() == [unpack(word, *chip[1:]) for word in words.tolist()]
    assert (stream.core, stream.spatial_stream) == (3, 2)
    assert stream.frame_type == (0 if chip[0] == 3 else None)


def test_ubilocate_counts_in_the_chip_field():
    header = b"\x11\x11\x0f\x01" + MAC + b"\0\0" + tail(256, 4 * 3 + 1, chip=101)
    (stream,) = decode(header + struct.pack("<I", 5 << 18 | 1) * 256 + bytes(128)).streams
    assert (stream.chip, stream.core, stream.spatial_stream, stream.rssi) == ("4366c0", 3, 1, None)
    assert (stream.csi == 10).all()


def test_an_unknown_chip_is_skipped_until_it_is_named(packets):
    sent = packets(1)
    sent.payloads[0, 16] = 77
    assert decode(sent.payloads[0]).skipped == {"from an unknown chip (name it with --chip)": 1}
    np.testing.assert_array_equal(
        decode(sent.payloads[0], chip="BCM43455c0").streams[0].csi, sent.csi
    )
    with pytest.raises(InputError, match="unknown chip '43455'"):
        PacketDecoder("43455")


def test_streams_are_kept_apart_and_equal_sequence_numbers_are_not_merged(packets, read_bytes):
    kinds = [
        {},
        {"transmitter": "02:00:00:00:00:02"},
        {"frame_type": 0x80},
        {"core": 1},
        {"spatial_stream": 1},
        {"width": 256},
        {"chanspec": 0x1006},
        {"source": "10.0.0.10"},
        {"source": "10.0.0.9"},
    ]
    sent = [packets(3, seed=seed, sequence=0, **kind) for seed, kind in enumerate(kinds)]
    capture = read_bytes(sent[0].pcap_of([each.frames[n] for n in range(3) for each in sent]))
    assert {s.csi.tobytes() for s in capture.streams} == {
        each.csi.astype(np.complex64).tobytes() for each in sent
    }
    assert len({stream.key for stream in capture.streams}) == len(kinds)
    assert [stream.receiver for stream in capture.streams[:2]] == ["10.0.0.9", "10.0.0.10"]


def test_a_width_that_contradicts_the_chanspec_is_kept_and_flagged(packets):
    (stream,) = decode(
        *packets(2, 256).payloads, *packets(1, 256, chanspec=0xD024).payloads
    ).streams
    assert (len(stream), stream.suspect, stream.channel) == (3, 1, "36/80")


def test_an_rssi_of_0_is_missing(packets):
    (stream,) = decode(*packets(2, rssi=[0, -40]).payloads).streams
    np.testing.assert_array_equal(stream.rssi, [np.nan, -40])


def test_take_forgets_and_leaves_earlier_arrays_alone(packets):
    decoder, sent = PacketDecoder(), packets(2)
    assert decoder.add_frame(sent.frames[0], 1)
    assert not decoder.add_frame(b"", 1)
    first = decoder.take()
    assert decoder.add_payload(memoryview(sent.payloads[1]), 2, "10.10.10.10")
    second = decoder.take()
    assert first.streams[0].key == second.streams[0].key
    np.testing.assert_array_equal([first.streams[0].csi[0], second.streams[0].csi[0]], sent.csi)
    assert (second.skipped, decoder.take().streams) == ({}, ())


def test_a_flood_of_transmitters_is_bounded_and_counted(packets):
    decoder, payload = PacketDecoder(), bytearray(packets(1).payloads[0])
    for number in range(65_540):
        payload[4:8] = number.to_bytes(4)
        decoder.add_payload(payload, 0)
    streams, _, skipped = decoder.take_columns()
    assert (len(streams), skipped) == (65_536, {"past the limit of 65536 streams": 4})


@given(st.binary(max_size=8), st.integers(0, 1200))
def test_any_payload_is_kept_or_counted(start, length):
    payload = (b"\x11\x11" + start).ljust(length, b"\x01")
    capture = decode(payload, start, chip="4339")
    assert sum(map(len, capture.streams)) + sum(capture.skipped.values()) == 2
    expected = ("10.1.2.3", payload) if capture.streams else None
    assert udp_payload(wrap_payload(payload, "10.1.2.3") + b"tail") == expected


@pytest.mark.parametrize(("width", "kept"), [(64, (51, 55)), (128, (107, 113)), (256, (233, 241))])
def test_usable_tones(packets, width, kept):
    (stream,) = decode(*packets(1, width).payloads).streams
    assert (usable(stream).sum(), usable(stream, pilots=True).sum()) == kept
    assert not usable(stream, pilots=True)[28 if width == 64 else 2]


def test_channel_names():
    names = [channel_name(code) for code in (0x1006, 0xD024, 0xD826, 0xE02A, 0xE29B, 0x0863)]
    assert names == ["6/20", "36/20", "36/40", "36/80", "157/80", "0x0863"]
