"""The logs of Wi-Fi cards, as untidy as real ones, through the commands."""

import json

import numpy as np
import pytest

from tests.formats import card_records as write

PACKETS, INTERVAL_US = 100, 20_000


def take(log, hz, seed):
    """A reflection at `hz`. The gain jumps, the clock wraps, and some frames are of other kinds."""
    random, tones = np.random.default_rng(seed), 30 if log == "intel" else 56
    records = []
    for n in range(PACKETS):
        antennas, streams = (1 if n % 31 == 5 else 2), (2 if n % 9 == 0 else 1)
        turns = hz * n * INTERVAL_US / 1e6 + np.arange(tones) / 9 + np.arange(2)[:, None, None] / 3
        csi = (1 + 0.4 * np.exp(2j * np.pi * turns)).repeat(streams, axis=1)
        csi = (csi * random.uniform(40, 80) * np.exp(6j * random.random())).round()
        time_us = (2**32 - 10**6 + n * INTERVAL_US) % 2**32
        if log == "intel":
            order = random.permutation(2)[:antennas]
            records.append(write.intel(csi[order], time_us, connectors=order.tolist()))
        else:
            records.append(getattr(write, log)(csi[:antennas], time_us))
    return b"".join(records)


@pytest.mark.parametrize("log", ["intel", "atheros", "feitcsi"])
def test_a_folder_of_logs_is_a_data_set(cli, tmp_path, log):
    for seed, (label, hz) in enumerate([("slow", 2), ("fast", 11)] * 2):
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / f"{seed}.dat").write_bytes(take(log, hz, seed))
    status, out, err = cli("info", tmp_path, "--json")
    (facts,) = json.loads(out)["items"]
    assert (status, err, facts["classes"]) == (0, "", {"fast": 2, "slow": 2})
    assert facts["receivers"] == ["0", "0/1.0"]
    assert facts["rate_hz"]["median"] == pytest.approx(50)
    assert facts["live_subcarriers"] == {"intel": 30, "atheros": 56, "feitcsi": 52}[log]


def test_recordings_are_kept_when_some_lack_a_spatial_stream(cli, tmp_path):
    for seed, streams in enumerate([2, 2, 2, 2, 1, 1]):
        (path := tmp_path / "ab"[seed % 2] / f"{seed}.dat").parent.mkdir(exist_ok=True)
        packets = (write.random_csi(2, streams, 30, 100 * seed + n) for n in range(50))
        path.write_bytes(b"".join(map(write.intel, packets, range(0, 10**6, INTERVAL_US))))
    (facts,) = json.loads(cli("info", tmp_path, "--json").out)["items"]
    assert (facts["recordings"], facts["receivers"]) == (6, ["0", "0/1.0"])


def test_training_on_logs_and_predicting_another(cli, tmp_path):
    for seed, (label, hz) in enumerate([("slow", 2), ("fast", 11)] * 8):
        (tmp_path / "takes" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / f"takes/{label}/{seed}.dat").write_bytes(take("intel", hz, seed))
    run, new = tmp_path / "run", tmp_path / "new.dat"
    assert cli("train", tmp_path / "takes", "-o", run, "--epochs", 15).status == 0
    assert cli("export", run, "-o", tmp_path / "out").status == 0
    for label, hz in (("slow", 2), ("fast", 11)):
        new.write_bytes(take("intel", hz, 99))
        status, out, err = cli("predict", tmp_path / "out/model.csi", new, "--json")
        assert (status, err) == (0, "")
        assert json.loads(out)["predictions"][0]["label"] == label
