from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from csi_edge.datasets.fitting import fit_spec
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.unlabelled import read_recordings
from csi_edge.errors import CsiWarning, InputError
from csi_edge.features.settings import FeatureSettings
from csi_edge.features.spec import FrameSource, InputSpec
from csi_edge.formats.subcarriers import fft_tones
from tests.datasets.captures import NEIGHBOUR, ROUTER, marks, numbers, stream, write

pytestmark = pytest.mark.filterwarnings("error::csi_edge.errors.CsiWarning")

SPEC = InputSpec(
    ("a", "b"),
    ("10.10.10.10",),
    40,
    64,
    10.0,
    FeatureSettings((1, 2)),
    sources=(FrameSource(ROUTER, 0x88),),
    radio_channels=("36/20",),
    packet_rate_hz=10.0,
)
TWO = replace(SPEC, receivers=("rx1", "rx2"), file_per_receiver=True)


def windows(*paths, spec=SPEC):
    ((_, timeline),) = read_recordings(paths, spec)
    return list(timeline.windows(spec))


def test_a_file_is_cut_as_in_training(tmp_path, load):
    jittered = np.sort(np.arange(130) / 10 + np.random.default_rng(0).normal(0, 0.03, 130))
    path = write(tmp_path / "a/1.pcap", times_s=jittered)
    dataset = load(tmp_path, window="40")
    spec = fit_spec(dataset)
    assert np.array_equal(windows(path, spec=spec), dataset.windows(dataset.examples, spec))


def test_a_gap_holds_the_nearest_packet(tmp_path):
    path = write(tmp_path / "1.pcap", times_s=np.r_[0:10, 16:40] / 10)
    assert numbers(windows(path)[0]) == [[*range(10), 9, 9, 9, 10, 10, 10, *range(10, 34)]]


def test_a_clock_that_jumps_years_ahead_makes_two_stretches(tmp_path):
    path = write(tmp_path / "1.pcap", times_s=np.r_[0:40, 10**9 : 10**9 + 40] / 10)
    assert [numbers(w) for w in windows(path)] == [[list(range(40))], [list(range(40, 80))]]


def test_a_clock_that_is_set_back_loses_almost_nothing(tmp_path):
    path = write(tmp_path / "1.pcap", times_s=np.r_[0:20, -5000:-4975] / 10)
    with pytest.warns(CsiWarning, match="set back"):
        assert numbers(windows(path)[0]) == [[*range(20), *range(25, 45)]]


def test_one_damaged_time_costs_one_packet(tmp_path):
    path = write(tmp_path / "1.pcap", times_s=np.r_[0:20, 10**8, 21:40] / 10)
    assert numbers(windows(path)[0]) == [[*range(20), 19, *range(21, 40)]]


@pytest.mark.parametrize("skew_s", [0, 1.5, -3, 86_400])
@pytest.mark.parametrize("sequence", [None, 0], ids=["numbered frames", "block acks"])
def test_receivers_with_their_own_clocks(tmp_path, skew_s, sequence):
    one = write(tmp_path / "x_rx1.pcap", mark=1, sequence=sequence)
    two = write(tmp_path / "x_rx2.pcap", mark=2, sequence=sequence, start_s=skew_s)
    (window,) = windows(two, one, spec=TWO)
    assert (marks(window), numbers(window)) == ([1, 2], [list(range(40))] * 2)


def test_a_receiver_that_started_late_on_the_same_clock(tmp_path):
    one, two = write(tmp_path / "rx1.pcap", packets=60), write(tmp_path / "rx2.pcap", start_s=2)
    assert numbers(windows(one, two, spec=TWO)[0]) == [list(range(20, 60)), list(range(40))]


@pytest.mark.parametrize("skew_s", [0, 500])
def test_shared_frames_tell_a_staggered_start_from_skew(tmp_path, skew_s):
    one = write(tmp_path / "rx1.pcap")
    two = write(tmp_path / "rx2.pcap", start_s=1 + skew_s, sequence=np.arange(10, 50) << 4)
    assert numbers(windows(one, two, spec=TWO)[0]) == [list(range(40)), [0] * 10 + list(range(30))]


def test_files_are_grouped_by_their_receivers_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def grouped(*names, receivers=("1", "2"), pattern=None):
        paths = [write(Path(name), start_s=100 * n) for n, name in enumerate(names)]
        spec = replace(TWO, receivers=receivers)
        return [list(files) for files, _ in read_recordings(paths, spec, DataOptions(pattern))]

    assert grouped("t1_r1", "t2_r1", "t1_r2", "t2_r2") == [["t1_r1", "t1_r2"], ["t2_r1", "t2_r2"]]
    by_pattern = grouped("r1_t1", "r1_t2", "r2_t1", "r2_t2", pattern="r{receiver}_t{take}")
    assert by_pattern == [["r1_t1", "r2_t1"], ["r1_t2", "r2_t2"]]
    with pytest.warns(CsiWarning, match="left as 1, right as 2"):
        assert grouped("left", "right") == [["left", "right"]]
    with pytest.raises(InputError, match=r"a_rx1: has 1 receiver .* but 2 receivers"):
        grouped("a_rx1", "b_rx1", receivers=("rx1", "rx2"))


MERGED = replace(SPEC, receivers=("10.0.0.1", "10.0.0.2"))


def all_marks(paths, spec, refuse=None):
    found = read_recordings(paths, spec, refuse=refuse)
    return [marks(timeline.cut(0, 1)) for _, timeline in found]


def test_a_model_of_merged_captures_takes_a_file_for_each_receiver(tmp_path):
    paths = [
        write(tmp_path / f"{mark}.pcap", mark=mark, receiver=f"10.0.0.{host}", start_s=start_s)
        for mark, (host, start_s) in enumerate([(2, 0), (1, 4), (2, 4.1), (1, 0.1), (1, 50)])
    ]
    errors = []
    assert all_marks(paths, MERGED, errors.append) == [[3, 0], [1, 2]]
    assert [str(error).partition(": has 1 receiver")[0] for error in errors] == [str(paths[4])]


def test_files_that_do_not_name_their_receiver_must_share_their_time(tmp_path):
    one, two = write(tmp_path / "a.pcap", mark=1), write(tmp_path / "b.pcap", mark=2)
    with pytest.warns(CsiWarning, match=r"b\.pcap as 10.0.0.1"):
        assert all_marks([two, one], MERGED) == [[2, 1]]
    with pytest.raises(InputError, match="has 1 receiver"):
        all_marks([one, write(two, start_s=60)], MERGED)


def test_a_model_of_separate_files_takes_merged_captures(tmp_path):
    paths = [
        write(tmp_path / f"{n}.pcap", *(stream(mark=n + i, receiver=f"10.0.0.{i}") for i in (1, 2)))
        for n in (10, 20)
    ]
    assert all_marks(paths, TWO) == [[11, 12], [21, 22]]


@pytest.mark.parametrize("level", [0, 300])
def test_a_dead_radio_gets_no_answer(tmp_path, level):
    np.save(tmp_path / "dead.npy", np.full((40, 64), level))
    with pytest.raises(InputError, match=r"dead\.npy: has no signal"):
        windows(tmp_path / "dead.npy")


def filled(tones, width):
    live = np.isin(np.abs(fft_tones(width)), tones)
    return np.random.default_rng(0).rayleigh(3, (40, width)) + 400 * live


def of_tones(tones, width):
    columns = np.flatnonzero(np.isin(np.abs(fft_tones(width)), tones)).tolist()
    return replace(SPEC, subcarriers=width, features=FeatureSettings(tuple(columns), True))


def test_a_matrix_in_the_other_column_order_gets_no_answer(tmp_path):
    matrix, spec = filled(range(1, 29), 64), of_tones([*range(1, 7), *range(8, 21), 22, 23], 64)
    np.save(tmp_path / "wire.npy", matrix)
    np.save(tmp_path / "centred.npy", np.fft.fftshift(matrix, 1))
    assert len(windows(tmp_path / "wire.npy", spec=spec)) == 1
    with pytest.raises(InputError, match=r"centred\.npy: has the two halves"):
        windows(tmp_path / "centred.npy", spec=spec)


def test_frames_narrower_than_in_training_are_said(tmp_path):
    np.save(tmp_path / "1.npy", filled(range(6, 36), 256))
    with pytest.warns(CsiWarning, match="75% of the model's subcarriers hold only noise"):
        windows(tmp_path / "1.npy", spec=of_tones(range(3, 123), 256))


def test_the_trained_transmitter_wins_over_a_busier_one(tmp_path):
    noisy = stream(800, rate=200, mark=9, transmitter=NEIGHBOUR)
    assert marks(windows(write(tmp_path / "1.pcap", stream(mark=1), noisy))[0]) == [1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"transmitter": NEIGHBOUR}, f"from {NEIGHBOUR}, but the model was trained on"),
        ({"frame_type": 0x80}, "type 0x80"),
        ({"chanspec": 0x1006}, "channel 6/20, but the model was trained on 36/20"),
        ({"packets": 12, "rate": 3}, "3 packets a second, but the model was trained on 10"),
        ({"packets": 20}, "lasts 2 s, but the model's window is 4 s"),
    ],
)
def test_a_difference_from_training_is_said(tmp_path, settings, message):
    with pytest.warns(CsiWarning, match=message):
        assert len(windows(write(tmp_path / "1.pcap", **settings))) == 1


@pytest.mark.parametrize(
    ("settings", "spec", "message"),
    [
        ({"packets": 6}, SPEC, "lasts 0.6 s, but the model's window is 4 s"),
        ({"packets": 1}, SPEC, "too few packets"),
        ({"times_s": [0, 0.1, 0.2, 3.8, 3.9]}, SPEC, "mostly gaps"),
        ({"packets": 5, "rate": 0.9}, SPEC, "mostly gaps"),
        ({}, replace(SPEC, rate_hz=200, packet_rate_hz=200, packets=800), "10 packets a second"),
        ({"width": 256}, SPEC, "has 256 subcarriers, but 64 are needed"),
        ({}, TWO, r"has 1 receiver \(10.10.10.10\), but 2 receivers \(rx1, rx2\) are needed"),
    ],
)
def test_no_answer_is_made_up(tmp_path, settings, spec, message):
    with pytest.raises(InputError, match=rf"1\.pcap: .*{message}"):
        windows(write(tmp_path / "1.pcap", **settings), spec=spec)
