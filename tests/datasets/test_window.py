"""The default window, and what a recording without phase costs."""

import numpy as np
import pytest

from csi_edge import CsiWarning
from csi_edge.datasets.fitting import fit_spec

RATE = 10


def channel(speeds, seed):
    """A reflector that moves at these speeds, in turns of its phase a packet."""
    rng = np.random.default_rng(seed)
    phase = np.cumsum(speeds)[:, None] + np.arange(32) / 20 + rng.random()
    return 50 + 10 * np.exp(2j * np.pi * phase) + rng.normal(size=phase.shape)


def stroke(packets, turns=6):
    return np.sin(np.linspace(0, np.pi, packets)) * turns * np.pi / 2 / packets


def takes(folder, **classes):
    for label, speeds in classes.items():
        (folder / label).mkdir()
        for seed in range(3):
            np.save(folder / label / f"{seed}.npy", channel(speeds, [seed, *label.encode()]))
    return folder


@pytest.mark.parametrize("packets", [300, 3000])
def test_one_motion_gets_one_window_however_slow(tmp_path, load, packets):
    rest = np.zeros(packets // 10)
    motion = np.r_[rest, stroke(packets - 2 * len(rest)), rest]
    dataset = load(takes(tmp_path, move=motion, idle=0 * motion, off=0 * motion), rate_hz=RATE)
    assert (len(dataset), fit_spec(dataset).packets) == (9, packets)


@pytest.mark.parametrize(
    "speeds",
    [np.full(600, 0.05), np.tile(np.r_[np.zeros(35), stroke(50), np.zeros(35)], 5)],
    ids=["steady", "repeated"],
)
def test_a_lasting_activity_gets_several(tmp_path, load, speeds):
    with pytest.warns(CsiWarning, match="cut into windows of 100"):
        dataset = load(takes(tmp_path, move=speeds, idle=0 * speeds), rate_hz=RATE)
    assert (len(dataset), fit_spec(dataset).window) == (36, "10 s (100 packets)")


def test_the_rests_of_a_logged_motion_lie_outside_it(tmp_path, load):
    np.save(tmp_path / "log.npy", channel(np.tile(np.repeat([0, 0.05, 0], [50, 400, 50]), 4), 0))
    rows = [f"log.npy,{'ab'[n % 2]},{500 * n + 50},{500 * n + 450}" for n in range(4)]
    (tmp_path / "manifest.csv").write_text(
        "\n".join(["file,label,start_packet,stop_packet", *rows])
    )
    assert fit_spec(load(tmp_path, rate_hz=RATE)).packets == 400


@pytest.mark.parametrize("name", ["thu4n", "ialr"])
def test_real_activities_are_cut(real_data, load, name):
    with pytest.warns(CsiWarning, match="cut into windows"):
        assert fit_spec(load(real_data / "suite" / name)).window.startswith("10 s")


def test_a_few_recordings_without_phase_do_not_cost_the_others_theirs(tmp_path, load):
    takes(tmp_path, **{label: np.full(50, 0.1) for label in "abcd"})
    np.save(tmp_path / "a/0.npy", np.abs(np.load(tmp_path / "a/0.npy")))
    with pytest.warns(CsiWarning, match=r"0\.npy: holds amplitudes only.*left out"):
        dataset = load(tmp_path)
    assert (len(dataset), dataset.has_phase) == (11, True)

    np.save(tmp_path / "b/0.npy", np.abs(np.load(tmp_path / "b/0.npy")))
    with pytest.warns(CsiWarning, match="2 of 12 recordings hold amplitudes only"):
        dataset = load(tmp_path)
    assert (len(dataset), dataset.has_phase) == (12, False)
