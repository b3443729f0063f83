import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge.streams.timing import SECOND, Clock, Grid, packet_rate

MS = SECOND // 1000


@given(st.lists(st.sampled_from([0, 1, 7, 50, 100, 130, 400, 900]), min_size=1, max_size=80))
def test_each_tick_takes_the_nearest_packet(steps):
    times, ticks = np.cumsum(steps) * MS, np.arange(-5, sum(steps) // 100 + 5)
    packets, near = Grid(0, 10).nearest(times, ticks)
    distances = np.abs(ticks[:, None] * 100 * MS - times)
    assert np.array_equal(packets, distances.argmin(axis=1))
    assert np.array_equal(near, distances.min(axis=1) <= 250 * MS)


@given(st.lists(st.integers(-3000, 3000), min_size=1, max_size=60), st.integers(1, 40))
def test_a_clock_never_goes_back_however_it_is_fed(steps, chunk):
    times, clock = np.cumsum(steps) * MS, Clock()
    parts = [clock.push(times[first : first + chunk]) for first in range(0, len(times), chunk)]
    whole = Clock().push(times)
    assert np.array_equal(np.concatenate(parts), whole)
    assert (np.diff(whole) >= 0).all()


def test_one_late_packet_is_no_clock_step():
    assert Clock().push(np.array([10, 11, 3, 12]) * SECOND).tolist() == [
        seconds * SECOND for seconds in (10, 11, 11, 12)
    ]


@pytest.mark.parametrize(
    "steps",
    [[20] * 100, [20] * 50 + [40] * 5 + [2000] + [20] * 50, [1, 1, 1, 77] * 50, [20, 0] * 50],
    ids=["even", "losses and a pause", "bursts", "doubled"],
)
def test_packet_rate(steps):
    assert packet_rate(np.cumsum([0, *steps]) * MS) == pytest.approx(50)
