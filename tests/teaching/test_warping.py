"""The engine's time warping, on every instruction set, against a plain twin."""

import numpy as np
import pytest

from csi_edge import InputError, _engine

WORST_GAIN, SLIP_COST, PACE_MEMORY, SLOWEST_PACE = -0.25, 0.5, 12, 0.4


def plain_path(frames, still, points, entries):
    count = len(points)
    paths = {point: (0.0, 1.0, []) for point in range(-1, entries - 1)}
    for gains, waits in zip(np.maximum(frames @ points.T, WORST_GAIN), still, strict=True):
        offers = {}
        for point, (score, pace, path) in paths.items():
            for step in (0, 1, 2):
                if 0 <= (to := point + step) < count:
                    gain = gains[to] - SLIP_COST * (step - pace) ** 2
                    new_pace = max(pace + (step - pace) / PACE_MEMORY, SLOWEST_PACE)
                    offers.setdefault(to, []).append((score + gain, new_pace, [*path, to]))
            if waits and point >= 0:
                offers[point].append((score, pace, [*path, point]))
        paths = {point: max(each) for point, each in offers.items()}
    return max(paths.values())[2]


def unit_rows(rng, count, dimensions):
    rows = rng.standard_normal((count, dimensions)).astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("isa", _engine.available_isas())
@pytest.mark.parametrize(("count", "dimensions"), [(2, 5), (15, 6), (16, 7), (17, 8), (50, 35)])
def test_the_path_is_that_of_the_plain_twin(isa, count, dimensions):
    rng = np.random.default_rng(count)
    points = unit_rows(rng, count, dimensions)
    times = np.linspace(0, count - 1, round(count * 1.3)).astype(int)
    frames = points[times] + 0.5 * unit_rows(rng, len(times), dimensions)
    still = np.arange(len(times)) == len(times) // 2
    path = _engine.align(frames, still, points, 2, isa=isa)
    assert path.tolist() == plain_path(frames, still, points, 2)


@pytest.mark.parametrize("isa", _engine.available_isas())
def test_a_motion_that_begins_a_longer_one_is_settled_only_when_that_is_ruled_out(isa):
    long = unit_rows(np.random.default_rng(0), 120, 40)
    long[60:75] = 0  # a dwell
    rest = np.zeros((40, 40), np.float32)
    frames = np.vstack([rest, long, rest, long[:60], rest, rest, rest])
    follower = _engine.Follower([long[:60], long], [False, False], 100, isa)
    found = follower.push(frames, ~frames.any(axis=1)) + follower.settle()
    assert [(each.motion, each.start, each.stop) for each in found[:1]] == [(1, 40, 160)]
    assert [(each.motion, each.start, each.stop) for each in found[1:]] == [(0, 200, 260)]


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e38])
def test_wild_numbers_stay_inside_the_template(value):
    points = unit_rows(np.random.default_rng(0), 40, 4)
    frames = points.copy()
    frames[20] = value
    try:
        path = _engine.align(frames, np.zeros(40, bool), points, 1)
    except InputError as error:
        assert "finite" in str(error)
    else:
        assert 0 <= path.min() <= path.max() < 40
