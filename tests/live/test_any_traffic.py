"""Seeded, unruly traffic for every kind of input description. A rule plays the network's part."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from csi_edge.features.settings import FeatureSettings
from csi_edge.features.spec import InputSpec, MeterSettings, Segmentation, SignalProfile
from csi_edge.formats.writer import encode_payloads
from csi_edge.live import Degraded, Prediction, Recognizer, SignalLost, SignalRestored
from csi_edge.runtime import NetworkModel
from csi_edge.runtime.container import ModelFile
from csi_edge.runtime.description import ModelDescription

SECOND, RATE_HZ, RECEIVERS = 10**9, 20, ("a", "b", "c")
COLUMNS = tuple(range(2, 26))
PROFILE = SignalProfile(MeterSettings(COLUMNS, 1, 4, 9), None, ((0.0,) * 48,), 99.0, None)
SLIDING = InputSpec(
    ("x", "y"), RECEIVERS, 160, 64, RATE_HZ, FeatureSettings(COLUMNS), scene=PROFILE
)
MOTIONS = Segmentation(0.05, 10, {"x": (10, 60)}, (5.0, 0.0))
SPECS = {
    "sliding": SLIDING,
    "sparing": replace(SLIDING, min_receivers=1),
    "separate": replace(SLIDING, min_receivers=2, scene=replace(PROFILE, motions=MOTIONS)),
    "unresampled": replace(SLIDING, rate_hz=None, packet_rate_hz=RATE_HZ, min_receivers=1),
    "untimed": replace(SLIDING, rate_hz=None),
    "no model": None,
}


class FirstColumns:
    def logits(self, windows):
        assert windows.shape[:4] == (1, *SLIDING.input_shape)
        return windows[:, 0, -1, :2, 0].astype(np.float32) / 10


def recognizer_for(spec):
    file = spec and ModelFile("native", ModelDescription("rule", "float32", spec), b"")
    return Recognizer(spec and NetworkModel(Path("rule"), file, FirstColumns))


def calm(rng, start_s, stop_s):
    frames = np.arange(start_s * RATE_HZ, stop_s * RATE_HZ)
    samples = rng.integers(400, 440, (len(RECEIVERS), len(frames), 64, 2), np.int16)
    numbers = (frames << 4).astype(np.uint16)
    payloads = [encode_payloads(each, sequence=numbers) for each in samples]
    return [
        (name, 1_700_000_000 * SECOND + int(frame) * SECOND // RATE_HZ, own[n].tobytes())
        for n, frame in enumerate(frames)
        for name, own in zip(RECEIVERS, payloads, strict=True)
    ]


def unruly(rng):
    packets = calm(rng, 0, 60)
    for _ in range(12):
        first, whose = (
            int(rng.integers(len(packets))),
            set(rng.choice(RECEIVERS, rng.integers(1, 5))),
        )
        stop, shift = (
            first + int(rng.choice([1, 4, 40, 200, 500])),
            int(rng.choice([-1, 1])) * 10 ** int(rng.integers(6, 19)),
        )
        held = packets[first]
        change = [
            lambda p: [],
            lambda p: [p, p],
            lambda p, shift=shift: [(p[0], max(min(p[1] + shift, 2**63 - 1), -(2**63)), p[2])],
            lambda p, held=held: [(p[0], held[1], p[2])],
            lambda p, held=held: [(*p[:2], p[2][:18] + held[2][18:])],
            lambda p: [(*p[:2], p[2][:4] + b"\2" * 6 + p[2][10:])],
            lambda p: [p, ("stranger", *p[1:])],
            lambda p: [(*p[:2], p[2][: rng.integers(len(p[2]) + 1)])],
        ][rng.integers(8)]
        packets[first:stop] = [
            q for p in packets[first:stop] for q in (change(p) if p[0] in whose else [p])
        ]
    return packets


@pytest.mark.parametrize("seed", range(int(os.environ.get("CSI_EDGE_TRAFFIC_SEEDS", 4))))
@pytest.mark.parametrize("kind", SPECS)
def test_any_traffic_is_survived_in_any_chunks(kind, seed):
    rng = np.random.default_rng(seed)
    packets, whole, chunked = (
        unruly(rng) + calm(rng, 60, 85),
        *map(recognizer_for, [SPECS[kind]] * 2),
    )
    found = whole.feed(packets)
    assert whole.is_receiving
    assert {each.receiver for each in whole.links() if each.alive} == set(RECEIVERS)
    assert whole.packets == len(packets)
    edges = [0, *np.sort(rng.integers(len(packets), size=300)), len(packets)]
    assert [m for n in range(301) for m in chunked.feed(packets[edges[n] : edges[n + 1]])] == found
    assert (chunked.finish(), chunked.dropped) == (whole.finish(), whole.dropped)
    assert kind == "no model" or found[-1].time == pytest.approx(1_700_000_085, abs=1)


@pytest.mark.parametrize("kind", ["sliding", "sparing", "unresampled"])
def test_a_pause_of_the_transmitter_is_one_loss_of_all_receivers(kind):
    rng = np.random.default_rng(0)
    found = recognizer_for(SPECS[kind]).feed(calm(rng, 0, 10) + calm(rng, 13, 20))
    notices = [each for each in found if isinstance(each, SignalLost | SignalRestored | Degraded)]
    assert [(type(each), each.receivers) for each in notices] == [
        (SignalLost, RECEIVERS),
        (SignalRestored, RECEIVERS),
    ]
    assert isinstance(found[-1], Prediction)


def test_an_unplugged_receiver_is_one_loss_whatever_was_wrong_before():
    recognizer, packets = recognizer_for(SLIDING), calm(np.random.default_rng(0), 0, 10)
    recognizer.feed([p for n, p in enumerate(packets[:-9]) if n > 90 or p[0] != "c"])
    found = recognizer.interrupt("a") + recognizer.interrupt("b") + recognizer.interrupt("c")
    found += recognizer.feed(packets[-9:]) + recognizer.poll(0.0) + recognizer.poll(3.0)
    assert [each.receivers for each in found if isinstance(each, SignalLost)] == [("a",)]
