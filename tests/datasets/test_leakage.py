import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge import read
from csi_edge.datasets.leakage import Extent, overlapping
from tests.datasets.captures import write

pytestmark = pytest.mark.filterwarnings("ignore::csi_edge.errors.CsiWarning")


def takes(dataset):
    """The sets of files that count as one take."""
    found = {}
    for example, extent in zip(dataset.examples, dataset.extents, strict=True):
        found.setdefault(extent.take, set()).add(example.file)
    return sorted(map(sorted, found.values()))


SAVERS = {
    "complex.npy": lambda path, csi: np.save(path, csi),
    "double.npy": lambda path, csi: np.save(path, np.abs(csi.astype(np.complex128))),
    "rounded.csv": lambda path, csi: np.savetxt(path, np.abs(csi), "%.2f", ","),
    "scaled.npy": lambda path, csi: np.save(
        path, 9 + (abs(csi) - abs(csi).mean(0)) / abs(csi).std(0)
    ),
}


@pytest.mark.parametrize("form", SAVERS)
def test_clips_that_share_packets_are_one_take_in_any_container(tmp_path, load, form):
    for mark, label in enumerate("aabb"):
        path = write(tmp_path / label / f"{mark}.pcap", packets=60, mark=mark, start_s=100 * mark)
    SAVERS[form](tmp_path / "a" / form, read(path).streams[0].csi[30:])
    dataset = load(tmp_path, packet_rate_hz=10)
    assert takes(dataset) == [["a/0.pcap"], ["a/1.pcap"], [f"a/{form}", "b/3.pcap"], ["b/2.pcap"]]
    extents = {e.file: extent for e, extent in zip(dataset.examples, dataset.extents, strict=True)}
    assert extents[f"a/{form}"].stop == extents["b/3.pcap"].stop


def test_smooth_or_padded_recordings_of_one_motion_stay_apart(tmp_path, load):
    rng = np.random.default_rng(0)
    (tmp_path / "a").mkdir()
    for take in range(40):
        ripple = np.sin(np.arange(200)[:, None] / 9) * np.cos(np.arange(30) / 4)
        amplitudes = 100 + 20 * ripple + 0.05 * rng.random((200, 30))
        np.save(tmp_path / "a" / f"{take}.npy", np.pad(amplitudes, [(20, 20), (0, 0)]))
    assert len(takes(load(tmp_path))) == 40


@pytest.mark.parametrize(
    "name",
    ["take{take}_pi{n}", "RPi-{n}/take{take}", "192.168.1.{n}_{take}", "{take} Node {letter}"],
)
def test_views_that_are_named_for_their_devices_are_one_take(tmp_path, load, name):
    rng = np.random.default_rng(0)
    for take, n in np.ndindex(3, 2):
        path = tmp_path / "a" / f"{name.format(take=take, n=n + 1, letter='AB'[n])}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, 1 + rng.random((30, 16)))
    assert (
        list(map(len, takes(load(tmp_path, pattern="{label}/" + "*/" * ("/" in name) + "*"))))
        == [2] * 3
    )


def test_a_number_that_counts_takes_is_no_device(tmp_path, load):
    (tmp_path / "a").mkdir()
    for take in range(5):
        np.save(
            tmp_path / "a" / f"esp32_{take}.npy", 1 + np.random.default_rng(take).random((30, 16))
        )
    assert len(takes(load(tmp_path))) == 5


def test_views_that_were_recorded_at_one_time_are_one_take(tmp_path, load):
    for mark, (take, place) in enumerate((t, p) for t in range(3) for p in ("door", "desk")):
        write(tmp_path / f"a/{place}{take}.pcap", mark=mark, start_s=5 * take + mark % 2)
    dataset = load(tmp_path, pattern="{label}/*")
    assert takes(dataset) == [[f"a/desk{n}.pcap", f"a/door{n}.pcap"] for n in range(3)]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 20), st.integers(1, 9), st.booleans())))
def test_overlaps_are_those_of_a_plain_search(rows):
    extents = [Extent(take, start, start + length) for take, start, length, _ in rows]
    held = [position for position, row in enumerate(rows) if row[-1]]
    assert overlapping(extents, range(len(rows)), held) == {
        position
        for position, a in enumerate(extents)
        for b in map(extents.__getitem__, held)
        if a.take == b.take and a.start < b.stop and b.start < a.stop
    }


@pytest.mark.parametrize("part", [slice(None), slice(150), slice(50, None)])
@pytest.mark.parametrize(
    "export",
    [
        lambda csi: np.round(csi / np.abs(csi).max(), 2),
        lambda csi: np.round(np.abs(csi) / 30).astype(np.uint8) * 30.0,
        lambda csi: np.abs(csi / 1000).astype(np.float16) * 1000.0,
    ],
)
def test_a_rounded_copy_is_the_same_take(tmp_path, load, export, part):
    for mark in range(4):
        path = write(tmp_path / f"a/{mark}.pcap", packets=200, mark=mark, start_s=100 * mark)
    np.save(tmp_path / "a/copy.npy", export(read(path).streams[0].csi[part]))
    assert takes(load(tmp_path, packet_rate_hz=10, window="10s"))[2:] == [
        ["a/2.pcap"],
        ["a/3.pcap", "a/copy.npy"],
    ]
