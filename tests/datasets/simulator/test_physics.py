import numpy as np
import pytest

from csi_edge.datasets.simulator import arm, motions
from csi_edge.datasets.simulator.room import LIGHT_M_S, Channel, Room, static_paths
from csi_edge.datasets.simulator.scenes import START_S
from csi_edge.datasets.simulator.settings import TASKS


class Extreme:
    """Stands in for a generator: the largest figure at the slowest pace, or the opposite."""

    def __init__(self, sign):
        self.sign = sign

    def standard_normal(self, count):
        return np.full(count, 9.0 * self.sign * (-1 if count == 1 else 1))


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("task", TASKS)
def test_every_motion_is_reachable_smooth_and_fits_its_recording(task, sign):
    labels, seconds = TASKS[task]
    for label in labels:
        motion = motions.perform(label, "low", Extreme(sign))
        assert START_S[0] + motion.duration_s < seconds - 0.1
        np.testing.assert_allclose(motion.poses[[0, -1]], [arm.HOME] * 2, atol=1e-9)
        elbow, wrist, tool = arm.joints(motion.poses)
        np.testing.assert_allclose(np.linalg.norm(elbow - arm.SHOULDER, axis=1), arm.UPPER_ARM)
        np.testing.assert_allclose(np.linalg.norm(wrist - elbow, axis=1), arm.FOREARM)
        assert (
            np.linalg.norm(np.diff(tool, axis=0), axis=1) < 0.25 * np.diff(motion.times_s)
        ).all()


def test_the_elbow_motion_leaves_the_tool_in_place():
    elbow, _, tool = arm.joints(motions.perform("Elbow", "high", np.random.default_rng(0)).poses)
    assert np.ptp(tool, axis=0).max() < 0.01
    assert np.ptp(elbow, axis=0).max() > 0.3


@pytest.mark.parametrize("number", [0, 1])
def test_the_factorised_channel_is_the_sum_over_all_paths(number):
    room, frequencies = Room(number), 5.21e9 + 312_500 * np.arange(-128.0, 128, 5)
    poses = motions.perform("8", "low", np.random.default_rng(0)).poses[::40]
    parts, receiver = arm.scatterers(poses), room.receiver(1, 0)

    def total(lengths, amplitudes):
        turns = lengths[..., None] * frequencies / LIGHT_M_S
        return (amplitudes[..., None] * np.exp(-2j * np.pi * turns)).sum(-2)

    echoes = 0
    for source, first in zip(room.transmitter.images, room.transmitter.reflection, strict=True):
        for sink, second in zip(receiver.images, receiver.reflection, strict=True):
            inward, outward = (np.linalg.norm(parts - end, axis=-1) for end in (source, sink))
            strength = first * second * np.sqrt(arm.CROSS_SECTIONS / (4 * np.pi))
            echoes = echoes + total(inward + outward, strength / (inward * outward))
    found = Channel(room, 1, 0, frequencies).response(parts, np.zeros(len(parts)))
    error = found - total(*static_paths(room, receiver)) - echoes
    assert np.linalg.norm(error) < 0.002 * np.linalg.norm(echoes)
