import io
import json
import subprocess
import sys

import numpy as np
import pytest

from csi_edge.formats import read_chunks
from csi_edge.formats.summary import CaptureSummary
from csi_edge.formats.writer import PcapWriter, wrap_payload


@pytest.fixture
def capture(tmp_path, packets):
    """100 Hz with a pause of 300 ms, a neighbour's beacons, and a datagram that is not CSI."""
    main, beacons = (
        packets(200, rssi=-48),
        packets(5, transmitter="02:00:00:00:00:07", frame_type=128),
    )
    main.time_ns[100:] += 290_000_000
    path = tmp_path / "walk $x^{$.pcap"
    with path.open("wb") as file:
        writer = PcapWriter(file)
        writer.write_many(beacons.frames, beacons.time_ns)
        writer.write_many(main.frames, main.time_ns)
        writer.write(wrap_payload(b"ping"), 0)
    return path


def test_a_capture_as_json(cli, capture):
    outcome = cli("info", capture, "--json")
    (facts,) = json.loads(outcome.out)["items"]
    assert (outcome.status, facts["packets"], facts["start"]) == (
        0,
        205,
        "2023-11-14T22:13:20+00:00",
    )
    assert facts["skipped"] == {"without the Nexmon magic bytes": 1}
    main, beacons = facts["streams"]
    assert (beacons["transmitter"], beacons["frame_type"]) == ("02:00:00:00:00:07", 0x80)
    assert (main["chip"], main["header"], main["channel"]) == ("43455c0", "rssi18", "36/20")
    assert (main["packets"], main["live_subcarriers"], main["rssi_dbm"]["median"]) == (200, 51, -48)
    assert main["timing"] == pytest.approx(
        {
            "duration_s": 2.28,
            "rate_hz": 100,
            "mean_rate_hz": 199 / 2.28,
            "jitter_ms": 0,
            "gaps": 1,
            "longest_interval_ms": 300,
            "steps_back": 0,
        },
        abs=1e-3,
    )


def test_a_bad_file_does_not_hide_the_others(cli, capture, tmp_path):
    outcome = cli("info", tmp_path / "absent.pcap", capture)
    assert outcome.status == 2
    assert outcome.err == f"csi-info: {tmp_path}/absent.pcap: No such file or directory\n"
    for text in ("36/20", "beacon 0x80", "51/64", "1 without the Nexmon magic bytes"):
        assert text in outcome.out


def test_the_picture(cli, capture, tmp_path, packets):
    from matplotlib.image import imread

    np.save(tmp_path / "zeros.npy", np.zeros((3, 8)))
    (tmp_path / "one.pcap").write_bytes(packets(1).pcap)
    picture = tmp_path / "out/walk.png"
    outcome = cli("info", tmp_path, "--plot", picture)  # a folder of unlabelled captures
    assert (outcome.status, outcome.err, outcome.out.count(": capture\n")) == (0, "", 3)
    pixels = imread(picture)
    assert len(np.unique(pixels[::5, ::5].reshape(-1, 4), axis=0)) > 200
    again = cli("info", capture, "--plot", picture)
    assert (again.status, "--overwrite" in again.err) == (2, True)
    late = cli("info", capture, "--plot", picture, "--overwrite", "--start", 500)
    assert (late.status, "nothing to draw from 500: the stream lasts" in late.err) == (2, True)


def test_a_data_set(cli, tmp_path, packets):
    for seed, name in enumerate(["walk/a_1", "walk/b_2", "sit/a_3"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.pcap").write_bytes(packets(50, seed=seed).pcap)
    arguments = "info", tmp_path, "--pattern", "{label}/{person}_{take}.pcap"
    (facts,) = json.loads(cli(*arguments, "--json").out)["items"]
    assert (facts["kind"], facts["recordings"]) == ("data set", 3)
    assert facts["classes"] == {"sit": 1, "walk": 2}
    assert facts["fields"]["person"] == {"a": 2, "b": 1}
    assert "sit: 1, walk: 2" in cli(*arguments, "--plot", tmp_path / "classes.png").out
    assert (tmp_path / "classes.png").stat().st_size > 10_000


def test_a_data_set_totals_its_skipped_packets_and_names_a_lost_class(cli, tmp_path, packets):
    for seed, (label, width) in enumerate([("walk", 64), ("sit", 64), ("wide", 256)]):
        (tmp_path / label).mkdir()
        (tmp_path / label / "1.pcap").write_bytes(packets(50, width, seed).pcap[:-1])
    status, out, err = cli("info", tmp_path)
    assert status == 2
    assert "nothing labelled 'wide' can be used" in err
    status, out, _ = cli("info", tmp_path, "--where", "label!=wide")
    assert status == 0
    assert "2 cut off by the end of the file" in out


def test_a_summary_samples_evenly_however_the_file_is_chunked(packets):
    sent = packets(5001)
    summary = CaptureSummary()
    for chunk in read_chunks(io.BytesIO(sent.pcap), chunk_bytes=1):
        summary.add(chunk)
    (stream,) = summary.streams
    assert (stream.packets, stream.stride) == (5001, 4)
    np.testing.assert_array_equal(stream.sample.csi, sent.csi[::4])
    np.testing.assert_array_equal(stream.time_ns, sent.time_ns)


def test_a_run_and_its_model_need_no_torch(cli, tmp_path, packets):
    for seed in range(12):
        path = tmp_path / "data" / "ab"[seed % 2] / f"{seed}.pcap"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(packets(50, seed=seed).pcap)
    run, out = tmp_path / "run", tmp_path / "out"
    assert (
        cli("train", tmp_path / "data", "-o", run, "--model", "mspoolnet", "--epochs", 1).status
        == 0
    )
    assert cli("export", run, "--quantize", "none", "-o", out, "--min-accuracy", 0).status == 0

    script = (
        "import sys; sys.modules['torch'] = None; from csi_edge.cli.commands import info; info()"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, run, out / "model.csi", "--json"]
    )
    items = json.loads(printed)["items"]
    assert [facts["kind"] for facts in items] == ["run", "model"]
    for facts in items:
        assert (facts["model"], facts["labels"]) == ("mspoolnet", ["a", "b"])
        assert (facts["input_shape"], facts["rate_hz"]) == ([1, 50, 64], 100)
    assert "float32" in cli("info", run, out).out
