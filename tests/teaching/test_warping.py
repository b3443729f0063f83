"""The engine's follower, on every instruction set, against a plain twin."""

import numpy as np
import pytest

from csi_edge import InputError, _engine

FORGETTING, SLIP_COST, PACE_MEMORY, SLOWEST_PACE = 0.25, 0.1, 12, 0.5


def plain_path(frames, points):
    """Of frames that begin at the first point and never leave the template."""
    paths, level = {0: (0.0, 2.0, frames[0], [])}, frames[0]
    for frame in frames:
        change, offers = np.sum((frame - level) ** 2), {}
        level = level + FORGETTING * (frame - level)
        for point, (score, pace, own, path) in paths.items():
            for move in range(min(5, len(points) - point)):
                new_pace = max(pace + (move - pace) / PACE_MEMORY, SLOWEST_PACE)
                expected = own + (points[point + move] - points[point])
                offer = score - SLIP_COST * (move - pace) ** 2, new_pace, expected, path
                offers.setdefault(point + move, []).append(offer)
        paths = {}
        for point, each in offers.items():
            score, pace, expected, path = max(each, key=lambda offer: offer[0])
            error = np.sum((frame - expected) ** 2)
            gain = (change - error) / (change + error + 1e-20)
            own = expected + FORGETTING * (frame - expected)
            paths[point] = score + gain, pace, own, [*path, point]
    return max(paths.values(), key=lambda path: path[0])[3]


def curve(seed, count, dimensions):
    steps = np.random.default_rng(seed).standard_normal((count, dimensions))
    return np.cumsum(steps, axis=0).astype(np.float32)


def follow(frames, templates, entry, isa="", waits=(), heard=None):
    points, lengths = np.vstack(templates), [len(each) for each in templates]
    kinds = np.isin(np.arange(len(points)), waits)
    floors = np.zeros(len(points))
    follower = _engine.Follower(points, floors, kinds, lengths, FORGETTING, 1, 0.1, entry, isa)
    heard = np.ones((len(frames), 1), bool) if heard is None else heard
    return np.r_[follower.push(frames, heard)[0], follower.undecided()[0]]


@pytest.mark.parametrize("isa", _engine.available_isas())
@pytest.mark.parametrize("dimensions", [5, 15, 16, 17, 35])
def test_the_path_is_that_of_the_plain_twin(isa, dimensions):
    points = curve(dimensions, 80, dimensions)
    noise = np.random.default_rng(0).normal(0, 0.5, (40, dimensions))
    frames = (points[np.linspace(2, 64, 40).astype(int)] + noise + 7).astype(np.float32)
    assert follow(frames, [points], "once", isa).tolist() == plain_path(frames, points)


@pytest.mark.parametrize("isa", _engine.available_isas())
def test_a_motion_that_begins_a_longer_one_is_decided_only_when_that_is_ruled_out(isa):
    long = curve(0, 240, 40)
    places = np.r_[[0] * 40, 0:120:2, [120] * 15, 120:240:2, [239] * 40]
    path = follow(long[places], [long[:120], long], "anywhere", isa, waits=[240])
    assert path[42:174].tolist() == (places[42:174] + 120).tolist()


def test_frames_that_were_not_heard_change_nothing():
    points, heard = curve(0, 200, 16), np.ones((100, 1), bool)
    frames, heard[40:60] = points[::2].copy(), False
    frames[40:60] = 1e6
    path = follow(frames, [points], "at_start", heard=heard)
    assert path[2:].tolist() == list(range(4, 200, 2))
    assert not _engine.high_pass(frames, heard, FORGETTING)[40:60].any()


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e38])
def test_wild_numbers_are_refused(value):
    frames = curve(0, 40, 4)
    frames[20] = value
    with pytest.raises(InputError, match="finite"):
        follow(frames, [curve(0, 40, 4)], "anywhere")
