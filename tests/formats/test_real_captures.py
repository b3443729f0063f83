import json
from collections import Counter

import numpy as np
import pytest

from csi_edge import read
from csi_edge.formats import sniff
from csi_edge.formats.subcarriers import usable

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def captures(real_data):
    expected = json.loads((real_data / "captures/expected.json").read_text())["files"]
    assert len(expected) >= 15
    return [(read(real_data / "captures" / name), facts) for name, facts in expected.items()]


def tally(capture, name):
    counts = Counter()
    for stream in capture.streams:
        counts[name(stream)] += len(stream)
    return counts


def test_counts_widths_and_amplitudes(captures):
    for capture, facts in captures:
        assert tally(capture, lambda s: str(s.csi.shape[1])) == facts["subcarriers"], capture.source
        total = sum(np.abs(stream.csi.astype(complex)).sum() for stream in capture.streams)
        assert total == pytest.approx(facts["amp_sum"], rel=1e-9), capture.source
        assert {(s.chip, s.header) for s in capture.streams} == {(facts["chip"], facts["header"])}
        assert len(tally(capture, lambda s: s.transmitter)) == facts["transmitters"]
        assert not capture.skipped


def test_nexmon_header_fields_and_sample_order(captures):
    for capture, facts in (pair for pair in captures if pair[1]["chip"] != "esp32"):
        assert tally(capture, lambda s: f"{s.core},{s.spatial_stream}") == facts["core_stream"]
        assert tally(capture, lambda s: f"{s.chanspec:#06x}") == facts["chanspecs"]
        sent = facts["first_packet_sample_10_wire_order"]
        swapped = facts["header"] == "magic4" and facts["chip"] in ("4339", "43455c0")
        first = min(capture.streams, key=lambda stream: stream.time_ns[0])
        assert first.csi[0, 10] == complex(*(sent[::-1] if swapped else sent)), capture.source
        if facts["header"] == "rssi18":
            assert tally(capture, lambda s: f"{s.frame_type:#04x}") == facts["frame_control"]
            assert sum(np.nansum(stream.rssi) for stream in capture.streams) == facts["rssi_sum"]


def test_usable_columns_leave_out_the_junk(captures):
    for capture, facts in (pair for pair in captures if pair[1]["chip"] in ("43455c0", "esp32")):
        stream = capture.streams[0]
        level = np.median(np.abs(stream.csi), axis=0)[usable(stream)]
        assert level.max() < (60 if facts["chip"] == "esp32" else 3000), capture.source
        assert facts["chip"] != "esp32" or level.min() > 0


def test_the_filler_chip_code_is_told_from_the_samples(real_data, read_bytes):
    for name, chip in [
        ("bcm4358_40_magic4", "4358"),
        ("bcm4366c0_80_magic4", "4366c0"),
        ("pi_80_magic4", "4339 or 43455c0"),
    ]:
        content = (real_data / f"captures/{name}.pcap").read_bytes()
        (original,) = read_bytes(content).streams
        (stream,) = read_bytes(
            content.replace(content[96:100], content[96:98] + b"\xad\xde")
        ).streams
        assert stream.chip == chip
        np.testing.assert_array_equal(stream.csi, original.csi)


def test_the_collectors_phantom_receiver_is_dropped(real_data):
    (path,) = real_data.glob("mobile_csi/dataset/3 */21_10_2024_10_43_45_csi.dat")
    capture = read(path)
    assert [stream.csi.shape for stream in capture.streams] == [(1800, 256)]
    assert capture.skipped == {"of a phantom receiver": 1}


def test_sniffing_a_downloaded_data_set(real_data):
    files = [path for path in (real_data / "esp32_stability").rglob("*") if path.is_file()]
    assert {(path.suffix, sniff(path)) for path in files} == {
        (".npy", "npy"),
        (".csv", None),
        (".md", None),
    }
