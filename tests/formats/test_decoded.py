from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge.formats import decoded
from csi_edge.formats.capture import Stream
from csi_edge.formats.nexmon import PacketDecoder, udp_payload
from csi_edge.formats.subcarriers import fft_tones, usable
from csi_edge.formats.writer import wrap_payload

CSI = np.random.default_rng(0).normal(size=(5, 128)).astype(np.float32).view(np.complex64)
TIMES = np.arange(5) * 10**7
BOARD = Stream(csi=CSI, tones=fft_tones(64), time_ns=TIMES, rssi=np.full(5, -40, np.float32))
BOARD = replace(BOARD, receiver="10.10.10.1", transmitter="1a:00:00:00:00:00", chanspec=0x100B)
BOARD = replace(BOARD, chip="esp32", header="esp-csi", layout="legacy")
GROUPED = Stream(csi=CSI[:, :30], tones=np.arange(-58, 59, 4, np.int16), time_ns=TIMES, core=2)
GROUPED = replace(GROUPED, receiver="10.0.0.2", has_phase=False, sequence=np.arange(5, dtype="u2"))
# As version 1 wrote it. Recordings hold such payloads, so never write this anew.
STORED = (
    b'CSID\xd4\x00{"format_version":1,"origin":{"transmitter":null,"frame_type":null,"core":1,'
    b'"spatial_stream":0,"chip":null,"header":null,"chanspec":null,"has_phase":true,'
    b'"layout":null},"tones":[[-1,1],[1,1]],"has_sequence":true}'
    + bytes.fromhex("000020c2 1000 0000803f 00000040 00004040 000080c0")
)


@pytest.mark.parametrize("stream", [BOARD, GROUPED])
def test_a_stream_comes_back_whole_from_its_frames(stream):
    decoder = PacketDecoder()
    for payload, time_ns in zip(decoded.payloads(stream), TIMES.tolist(), strict=True):
        frame = wrap_payload(payload, stream.receiver)
        assert udp_payload(frame) == (stream.receiver, payload)
        assert decoder.add_frame(frame, time_ns)
    (back,) = decoder.take().streams
    for field in fields(Stream):
        np.testing.assert_array_equal(getattr(back, field.name), getattr(stream, field.name))


def test_a_payload_of_the_first_version_opens():
    decoder = PacketDecoder()
    decoder.add_payload(STORED, 7)
    (stream,) = decoder.take().streams
    assert (stream.csi.tolist(), stream.tones.tolist()) == ([[1 + 2j, 3 - 4j]], [-1, 1])
    assert (stream.rssi[0], stream.sequence[0], stream.core) == (-40, 16, 1)


@given(st.integers(0, 300), st.integers(0, 3), st.binary(max_size=3) | st.just(b"99999"))
def test_a_damaged_payload_is_counted_or_is_a_usable_stream(at, length, other):
    payload, decoder = decoded.payloads(BOARD)[0], PacketDecoder()
    decoder.add_payload(payload[:at] + other + payload[at + length :], 0)
    capture = decoder.take()
    assert len(capture.streams) + sum(capture.skipped.values()) == 1
    for stream in capture.streams:
        assert np.isfinite(stream.csi[:, usable(stream)]).all()
