"""Clocks that start again within a table. The Pi wheels run these too, because NumPy's default
integer has 32 bits on a 32-bit system, and so cannot hold nanoseconds."""

import numpy as np
import pytest

from csi_edge import read

ROWS, STEP_US = 200, 50_000
ELAPSED_US = [STEP_US * row for row in range(ROWS)]


def time_of_day(microseconds):
    seconds, rest = divmod(microseconds % (86_400 * 10**6), 10**6)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{rest:06}"


def read_table(folder, name, times):
    amplitudes = np.random.default_rng(0).uniform(1, 900, (ROWS, 52)).round(2).tolist()
    rows = [[name, *(f"amp{n}" for n in range(52))]]
    rows += [[time, *row] for time, row in zip(times, amplitudes, strict=True)]
    (path := folder / "log.csv").write_text("\n".join(",".join(map(str, r)) for r in rows))
    (stream,) = read(path).streams
    return stream


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("time_us", [(each - 3 * 10**6) % 2**32 for each in ELAPSED_US]),
        ("time", [time_of_day(each - 3 * 10**6) for each in ELAPSED_US]),
    ],
    ids=["counter", "midnight"],
)
def test_time_goes_on_where_the_clock_starts_again(tmp_path, name, times):
    stream = read_table(tmp_path, name, times)
    assert np.diff(stream.time_ns).tolist() == [1000 * STEP_US] * (ROWS - 1)


@pytest.mark.parametrize("name", ["recvTime", "hostTimestamp", "elapsed_s"])
def test_other_names_of_a_clock(tmp_path, name):
    stream = read_table(tmp_path, name, [each / 1e6 for each in ELAPSED_US])
    assert (stream.time_ns // 1000).tolist() == pytest.approx(ELAPSED_US, abs=1)


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_numpys_dates(tmp_path, unit):
    dates = np.datetime64("2025-03-14T09:26:53") + np.array(ELAPSED_US, "m8[us]")
    csi = np.random.default_rng(0).uniform(1, 900, (ROWS, 52))
    np.savez(tmp_path / "take.npz", csi=csi, time=dates.astype(f"M8[{unit}]"))
    (stream,) = read(tmp_path / "take.npz").streams
    assert stream.time_ns.tolist() == dates.astype("M8[ns]").astype(np.int64).tolist()
