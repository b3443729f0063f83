"""The real tasks by which the default model is chosen, and the stock classifiers beside it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.datasets.fitting import fit_spec
from csi_edge.features.amplitude import amplitude_features
from csi_edge.training.overlap import overlapped
from csi_edge.training.splits import Split

FITION_NAMES = "{label}_user{person}_rm{room}_{take}.pcap"
_BANDS, _STEPS = 16, 256  # what MiniRocket sees of each receiver, at most

Array = NDArray[Any]


class Task(NamedTuple):
    folder: str  # in CSI_EDGE_DATA, as is the manifest
    test_on: str
    window: str | None = None
    pattern: str | None = None
    manifest: str | None = None


SAME_SITE = {
    "robot": Task("mobile_csi", "part=late", "12s", manifest="suite/robot_programs.csv"),
    "pendulum": Task("suite/pendulum", "part=late"),
    "wiar": Task("suite/wiar", "part=late"),
    "thu4n": Task("suite/thu4n", "part=late", "256"),
}
ELSEWHERE = {
    "fition/person": Task("fition", "person=2", pattern=FITION_NAMES),
    "fition/room": Task("fition", "room=3,4", pattern=FITION_NAMES),
    "wiar/person": Task("suite/wiar", "person=10"),
    "armenta/person": Task("suite/armenta", "crew=b"),
    "thu4n/day": Task("suite/thu4n", "day=2", "256"),
    "bottle/day": Task("suite/bottle", "part=late"),
    "ialr/room": Task("suite/ialr", "room=2", "50"),
}
TASKS = SAME_SITE | ELSEWHERE


def peer_accuracies(data: Dataset, split: Split, seed: int) -> dict[str, float]:
    """They need no validation windows, and so train on those too."""
    from aeon.transformations.collection.convolution_based import MiniRocket
    from sklearn.ensemble import ExtraTreesClassifier
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    spec = fit_spec(data, split.train)
    train = overlapped(data, [*split.train, *split.validation], spec)

    def inputs(examples: Sequence[Example]) -> list[Array]:
        rows = []
        for example in examples:
            window = data.windows([example], spec)[0]
            amplitudes = amplitude_features(window, "linear", spec.features.columns, True)
            rows.append((_statistics(amplitudes), _series(amplitudes)))
        return [np.stack(kind) for kind in zip(*rows, strict=True)]

    ridge = RidgeClassifierCV(np.geomspace(0.1, 1e5, 10))
    peers = {
        "extra trees": ExtraTreesClassifier(300, random_state=seed),
        "MiniRocket": make_pipeline(MiniRocket(random_state=seed), StandardScaler(), ridge),
    }
    targets, truth = data.targets(train, spec), data.targets(split.test, spec)
    each = zip(peers.items(), inputs(train), inputs(split.test), strict=True)
    return {name: peer.fit(x, targets).score(test, truth) for (name, peer), x, test in each}


def _statistics(amplitudes: Array) -> Array:
    """Each subcarrier's mean and spread; each receiver's spectrum, and its activity over time."""
    power = np.abs(np.fft.rfft(amplitudes, axis=1)[:, 1:]) ** 2
    starts = np.unique(np.geomspace(1, power.shape[1], 16, dtype=int)) - 1
    spectrum = np.log(np.add.reduceat(power.mean(2), starts, 1) + 1e-9)
    activity = _means(np.abs(np.diff(amplitudes, axis=1)).mean(2), 16, axis=1)
    parts = amplitudes.mean(1), amplitudes.std(1), spectrum, activity, activity / activity.mean()
    return np.hstack(parts).ravel()


def _series(amplitudes: Array) -> Array:
    coarse = _means(_means(amplitudes, _BANDS, axis=2), _STEPS, axis=1)
    return np.concatenate(coarse.swapaxes(1, 2))


def _means(values: Array, parts: int, axis: int) -> Array:
    length = values.shape[axis]
    edges = np.linspace(0, length, min(parts, length) + 1).astype(int)
    sums = np.add.reduceat(np.moveaxis(values, axis, -1), edges[:-1], -1)
    return np.moveaxis(sums / np.diff(edges).astype(np.float32), -1, axis)
