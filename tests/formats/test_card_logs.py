import gzip
import io
import json
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge import InputError, read
from csi_edge.formats import read_chunks, sniff
from csi_edge.formats.subcarriers import usable
from tests.formats import card_records as write
from tests.formats.card_records import random_csi

HT20 = [*range(-28, 0), *range(1, 29)]
# The writer, the format, and antennas, streams and tones.
LOGS = {
    "intel": (write.intel, "intel5300", (3, 2, 30)),
    "atheros": (write.atheros, "atheros", (3, 2, 56)),
    "atheros, big-endian": (partial(write.atheros, order=">"), "atheros", (1, 1, 114)),
    "feitcsi": (write.feitcsi, "feitcsi", (2, 2, 56)),  # starts as a pickle does
    "picoscenes": (write.picoscenes, "picoscenes", (2, 3, 30)),
}


def log(name, times=(1000, 11000, 21000)):
    """The records, and their samples as (packets, antennas, streams, tones)."""
    record, _, shape = LOGS[name]
    csi = np.stack([random_csi(*shape, seed) for seed in range(len(times))])
    return [record(packet, time) for packet, time in zip(csi, times, strict=True)], csi


def assert_holds(capture, csi):
    found = {(s.core, s.spatial_stream): s.csi for s in capture.streams}
    assert list(found) == list(np.ndindex(csi.shape[1:3]))
    for (antenna, stream), samples in found.items():
        np.testing.assert_array_equal(samples, csi[:, antenna, stream])


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize("save", [bytes, gzip.compress])
def test_each_log(read_bytes, tmp_path, name, save):
    records, csi = log(name, times=(2**32 - 5000, 5000, 15000))
    (tmp_path / "take").write_bytes(save(b"".join(records)))
    capture = read(tmp_path / "take")
    assert capture.format == sniff(tmp_path / "take") == LOGS[name][1]
    assert_holds(capture, csi)
    assert not capture.skipped
    assert all(np.diff(s.time_ns).tolist() == [10_000_000] * 2 for s in capture.streams)


@pytest.mark.parametrize(
    ("name", "transmitter", "channel", "rssi"),
    [
        ("intel", None, None, 30 + 10 * np.log10(2) - 44 - 20),
        ("atheros", "02:00:00:00:00:07", "6/20", -55),
        ("atheros, big-endian", "02:00:00:00:00:07", "6/40", -55),
        ("feitcsi", "02:00:00:00:00:07", None, -45),
        ("picoscenes", "02:00:00:00:00:07", "40/20", -50),
    ],
)
def test_what_the_headers_tell(read_bytes, name, transmitter, channel, rssi):
    stream = read_bytes(log(name)[0][0]).streams[0]
    assert (stream.transmitter, stream.channel) == (transmitter, channel)
    assert stream.rssi[0] == pytest.approx(rssi, abs=1e-3)
    if channel:
        assert (stream.frame_type, stream.sequence[0]) == (0x88, 0x150)


@pytest.mark.parametrize("record", [write.intel, write.picoscenes])
def test_the_5300s_chains_go_back_to_their_connectors(read_bytes, record):
    csi = random_csi(3, 1, 30)
    orders = [(0, 1, 2), (2, 0, 1), (2, 0), (1,)]
    content = b"".join(
        record(csi[list(order)], n, connectors=order) for n, order in enumerate(orders)
    )
    content += record(csi, 4, connectors=(1, 1, 3))  # impossible, so taken as it comes
    for stream in read_bytes(content).streams:
        heard = [n for n, order in enumerate(orders) if stream.core in order]
        assert (stream.time_ns // 1000).tolist() == [*heard, 4]
        assert (stream.csi == csi[stream.core]).all()


def test_reprs_are_short(read_bytes):
    capture = read_bytes(b"".join(log("feitcsi")[0]))
    shown = "56 subcarriers, core 1.1, from 02:00:00:00:00:07, ht20 x2>"
    assert repr(capture) == "<Capture stream: feitcsi, 12 packets in 4 streams>"
    assert repr(capture.streams[-1]) == f"<Stream of 3 x {shown}"
    assert repr(capture.streams[-1].info) == f"<StreamInfo of {shown}"


def test_frames_of_another_width_or_count_of_streams_stay_apart(read_bytes):
    one, two = random_csi(1, 1, 30), random_csi(1, 2, 30)
    content = write.intel(one) * 3 + write.intel(two) + write.intel(one, wide=True) * 2
    narrow, wide, *doubled = read_bytes(content).streams
    assert [s.layout for s in (narrow, wide, *doubled)] == ["ht20", "ht40", "ht20 x2", "ht20 x2"]
    assert narrow.tones[[0, 1, 13, 14, 15, 16, 28, 29]].tolist() == [-28, -26, -2, -1, 1, 3, 27, 28]
    assert wide.tones[[0, 1, 14, 15, 29]].tolist() == [-58, -54, -2, 2, 58]
    assert usable(narrow).all()


@pytest.mark.parametrize(
    ("count", "is_he", "layout", "edge", "pilots", "first_pilots"),
    [
        (52, False, "legacy", 26, 4, [5, 19, 32]),
        (104, False, "legacy40", 58, 8, [5, 19, 32]),
        (56, False, "ht20", 28, 4, [7, 21, 34]),
        (114, False, "ht40", 58, 6, [5, 33, 47]),
        (242, False, "vht80", 122, 8, [19, 47, 83]),
        (484, False, "vht160", 250, 16, [19, 47, 83]),
        (242, True, "he20", 122, 8, [6, 32, 74]),
        (484, True, "he40", 244, 16, [6, 32, 74]),
        (996, True, "he80", 500, 16, [32, 100, 166]),
        (1992, True, "he160", 1012, 32, [32, 100, 166]),
    ],
)
def test_the_tones_of_ax_cards(read_bytes, count, is_he, layout, edge, pilots, first_pilots):
    csi = random_csi(1, 1, count, limit=30000)
    for record in (write.feitcsi, partial(write.picoscenes, chip="ax210", version=4)):
        (stream,) = read_bytes(record(csi, is_he=is_he)).streams
        assert (stream.layout, stream.tones[-1]) == (layout, edge)
        np.testing.assert_array_equal(stream.tones, -stream.tones[::-1])
        np.testing.assert_array_equal(stream.csi, csi[0])
        masked = np.flatnonzero(~usable(stream))
        assert (len(masked), masked[:3].tolist()) == (pilots, first_pilots)


@pytest.mark.parametrize(("count", "filler"), [(484, 14), (1992, 28)])
def test_the_filler_in_the_middle_of_160_mhz_is_left_out(read_bytes, count, filler):
    csi = random_csi(2, 1, count)
    stored = np.insert(csi, [count // 2] * filler, 0, axis=2)
    assert_holds(read_bytes(write.feitcsi(stored)), csi[None])


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5, 6, 7])
@pytest.mark.parametrize("chip", ["iwl5300", "qca9300", "ax200", "usrp"])
def test_each_device_in_each_version_of_picoscenes(read_bytes, chip, version):
    csi = random_csi(2, 2, 30 if chip == "iwl5300" else 56)
    matrix = chip == "usrp" and write.signal_matrix(csi, np.add(HT20, -32 * (version > 1)))
    capture = read_bytes(
        write.picoscenes(csi, 77, chip, version=version, offset=-32, matrix=matrix)
    )
    assert_holds(capture, csi[None])
    stream = capture.streams[0]
    assert (stream.chip, stream.time_ns[0], stream.rssi[0]) == (chip, 77_000, -50)
    assert (stream.transmitter, stream.channel[:3]) == ("02:00:00:00:00:07", "40/")
    assert (stream.layout, stream.tones[0]) == (
        ("ht20 at -32 x2", -60) if version > 1 else ("ht20 x2", -28)
    )
    assert usable(stream).sum() == (52 if chip == "ax200" else csi.shape[2])


def test_a_picoscenes_frame_whose_length_is_too_small(read_bytes):
    csi = random_csi(2, 1, 30)
    frame = write.picoscenes(csi)
    assert_holds(read_bytes(frame + b"\x20\0" + frame[2:] + frame), np.stack([csi] * 3))


@pytest.mark.parametrize("form", [(1, "D", "C"), (2, "F", "C"), (2, "D", "R")])
def test_a_software_radios_matrices(read_bytes, form):
    csi = random_csi(4, 2, 56) / 8

    def frame(csi):
        matrix = write.signal_matrix(csi, HT20, *form)
        return write.picoscenes(csi, 0, "usrp", version=5, matrix=matrix, host_ns=17 * 10**17)

    capture = read_bytes(frame(csi) + frame(csi * np.nan), warns="1 with impossible")
    assert_holds(capture, csi[None])
    assert capture.streams[0].time_ns[0] == 17 * 10**17


@pytest.mark.parametrize(("order", "lead"), [(">", b"\xff"), ("<", b"\0"), ("<", b"\1")])
def test_an_atheros_log_that_starts_with_its_byte_order(read_bytes, order, lead):
    csi = random_csi(2, 2, 56, limit=512)
    assert_holds(read_bytes(lead + write.atheros(csi, order=order)), csi[None])


@pytest.mark.parametrize("name", ["intel", "atheros, big-endian"])
def test_records_that_a_modified_logger_made_longer(read_bytes, name):
    records, csi = log(name)
    longer = [(len(record) + 19).to_bytes(2) + record[2:] + b"7" * 21 for record in records]
    assert_holds(read_bytes(b"".join(longer)), csi)


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("intel", write.intel_message(0xC1, write.FRAME[:10])),
        ("atheros", write.atheros(np.zeros((0, 0, 0)))),
    ],
)
def test_frames_without_csi(read_bytes, name, other):
    records, csi = log(name)
    capture = read_bytes(other * 20 + other.join(records) + other)
    assert_holds(capture, csi)
    assert capture.skipped == {"frames without CSI": 23}
    with pytest.raises(InputError, match="holds no CSI; its records are 20 frames without CSI"):
        read_bytes(other * 20)


def test_refusals_name_the_cause(read_bytes):
    csi = random_csi(1, 1, 56)
    with pytest.raises(InputError, match="1 from a device that PicoScenes added"):
        read_bytes(write.picoscenes(csi, chip="next"))
    with pytest.raises(InputError, match="1 in an unknown version of PicoScenes"):
        read_bytes(write.picoscenes(csi, chip="ax200", version=8))
    with pytest.raises(InputError, match=r"holds no CSI.*is cut short after byte 0"):
        read_bytes(write.feitcsi(csi)[:-1])


@pytest.mark.parametrize("name", LOGS)
def test_cut_torn_and_damaged_logs_keep_their_sound_records(read_bytes, name):
    (a, b, c, d), csi = log(name, times=(1, 2, 3, 4))
    for content, kept, warning in [
        (a + b + c[:-5], [0, 1], f"cut short after byte {2 * len(a)}"),
        (a + b + c[:2], [0, 1], "cut short"),
        (a + b[:-70] + c + d, [0, 2, 3], f"damaged at byte {len(a)}; {len(a) - 70} bytes"),
        (a + bytes(60) + b[60:] + c + d, [0, 2, 3], f"damaged at byte {len(a)}; {len(a)} bytes"),
        (a[9:] + b + c + d, [1, 2, 3], "damaged at byte 0"),
        (a + b + bytes(500), [0, 1], "500 bytes in all"),
    ]:
        assert_holds(read_bytes(content, warns=warning), csi[kept])


class Trickle(io.BytesIO):
    def read1(self, size=-1):
        return self.read(self.step)


@given(st.sampled_from(list(LOGS)), st.integers(0, 1500), st.integers(0, 99), st.integers(1, 900))
@pytest.mark.filterwarnings("ignore::csi_edge.CsiWarning")
def test_chunks_change_nothing(name, at, lost, step):
    content = b"".join(log(name, times=(2**32 - 1, 1))[0]) * 4
    file = Trickle(content := content[:at] + content[at + lost :])
    file.step = step
    whole, chunks = read(io.BytesIO(content)), list(read_chunks(file, chunk_bytes=1))
    assert chunks[-1].problems == whole.problems
    for stream in whole.streams:
        parts = [part for chunk in chunks for part in chunk.streams if part.key == stream.key]
        for column in ("csi", "time_ns"):
            joined = np.concatenate([getattr(part, column) for part in parts])
            np.testing.assert_array_equal(joined, getattr(stream, column))


@pytest.mark.filterwarnings("error")
def test_real_logs(real_data):
    cases = json.loads((real_data / "cases/expected.json").read_text())
    names = [name for name in cases if name.startswith(("intel", "ath", "feit", "pico", "esp32"))]
    assert len(names) >= 10
    for name in names:
        streams, facts = read(real_data / "cases" / name).streams, cases[name]
        assert sum(map(len, streams)) == facts["packets"], name
        assert len(streams) == facts.get("streams", len(streams)), name
        assert {len(stream.tones) for stream in streams} == {facts["subcarriers"]}, name
        total = sum(np.abs(stream.csi.astype(complex)).sum() for stream in streams)
        assert total == pytest.approx(facts["amp_sum"], rel=1e-9), name


@pytest.mark.parametrize("name", ["atheros_little_endian.dat", "atheros_big_endian.dat"])
def test_the_streams_of_a_real_atheros_antenna_share_its_gain(real_data, name):
    streams = read(real_data / "cases" / name).streams
    gain_db = {(s.core, s.spatial_stream): 20 * np.log10(abs(s.csi).mean(1)) for s in streams}
    assert np.std(gain_db[1, 0] - gain_db[1, 1]) < 0.3 < np.std(gain_db[0, 1] - gain_db[1, 1])
