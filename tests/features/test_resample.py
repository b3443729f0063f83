import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge.features.resample import SlidingWindows
from csi_edge.features.timing import SECOND, Clock, Grid, packet_rate

MS = SECOND // 1000
GRID = Grid(0, 10)

intervals = st.lists(st.sampled_from([0, 1, 7, 50, 100, 130, 400, 900]), min_size=1, max_size=150)
outages = st.lists(st.sampled_from([0, 1, 20, 100, 100, 100, -30, 1500, 10**7]), max_size=200)
sizes = st.integers(1, 40)


def slide(times_by_receiver, chunk, packets=8, hop=3):
    """Feed the packets in the order of their times. A packet's row holds its number."""
    windows, found = SlidingWindows(GRID, len(times_by_receiver), packets, hop), []
    arrivals = sorted(
        (due, place, number)
        for place, times in enumerate(times_by_receiver)
        for number, due in enumerate(np.maximum.accumulate(times))
    )
    for first in range(0, len(arrivals), chunk):
        for place, times in enumerate(times_by_receiver):
            numbers = np.array(
                [n for _, p, n in arrivals[first : first + chunk] if p == place], int
            )
            windows.push({place: (times[numbers], numbers[:, None])})
        found += iter(windows.pop, None)
    found += iter(lambda: windows.pop(at_end=True), None)
    return [(window.first, window.raw[..., 0].tolist()) for window in found]


@given(intervals, sizes)
def test_each_tick_takes_the_nearest_packet(steps, chunk):
    times, expected = np.cumsum(steps) * MS, []
    for first in range(0, times[-1] // (100 * MS) - 6, 3):
        distances = np.abs(np.arange(first, first + 8)[:, None] * 100 * MS - times)
        if np.mean(distances.min(axis=1) <= 250 * MS) >= 0.5:
            expected.append((first, [distances.argmin(axis=1).tolist()]))
    assert slide([times], chunk) == expected


@given(outages, outages, sizes)
def test_chunks_change_nothing(first, second, chunk):
    times = [np.cumsum([0, *steps]) * MS for steps in (first, second)]
    assert slide(times, chunk) == slide(times, 10**6)


def test_a_stalled_receiver_stops_the_windows_and_holds_no_memory():
    windows = SlidingWindows(GRID, receivers=2, packets=20, hop=5)
    firsts = []
    for second in range(60):
        times = second * SECOND + np.arange(1000) * MS
        heard = [0, 1] if second < 10 or second >= 50 else [0]
        windows.push(dict.fromkeys(heard, (times, np.zeros((1000, 1)))))
        firsts += [window.first for window in iter(windows.pop, None)]
        assert max(map(len, windows.receivers)) < 100
    assert firsts == [*range(0, 91, 5), *range(490, 581, 5)]


@given(st.lists(st.integers(-3000, 3000), min_size=1, max_size=60), sizes)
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
