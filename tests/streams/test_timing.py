import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge._streams import Grid, steady_times
from csi_edge.streams.timing import SECOND, packet_rate

MS = SECOND // 1000


@given(st.lists(st.sampled_from([0, 1, 7, 50, 100, 130, 400, 900]), min_size=1, max_size=80))
def test_each_tick_takes_the_nearest_packet(steps):
    times, ticks = np.cumsum(steps) * MS, np.arange(-5, sum(steps) // 100 + 5)
    packets, near = Grid(0, 10).nearest(times, -5, len(ticks))
    distances = np.abs(ticks[:, None] * 100 * MS - times)
    assert np.array_equal(packets, distances.argmin(axis=1))
    assert np.array_equal(near, distances.min(axis=1) <= 250 * MS)


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-3000 * MS, 3000 * MS), min_size=1))
def test_a_clock_never_goes_back(times):
    assert (np.diff(steady_times(np.array(times))[0]) >= 0).all()


@pytest.mark.parametrize("odd", [3, 500], ids=["late", "damaged"])
def test_one_odd_time_is_no_clock_step(odd):
    steady, was_set_back = steady_times(np.array([10, 11, odd, 12]) * SECOND)
    assert ((steady // SECOND).tolist(), was_set_back) == ([10, 11, 11, 12], False)


def test_a_time_that_is_slightly_ahead_holds_back_no_later_packets():
    assert (steady_times(np.array([0, 20, 840, 60, 80]) * MS)[0] // MS).tolist() == [
        0,
        20,
        20,
        60,
        80,
    ]


@pytest.mark.parametrize(
    "steps",
    [[20] * 100, [20] * 50 + [40] * 5 + [2000] + [20] * 50, [1, 1, 1, 77] * 50, [20, 0] * 50],
    ids=["even", "losses and a pause", "bursts", "doubled"],
)
def test_packet_rate(steps):
    assert packet_rate(np.cumsum([0, *steps]) * MS) == pytest.approx(50)
