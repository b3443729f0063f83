"""Scores of predicted labels: equations 14-17 of the MSPoolNet paper, from 0 to 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class ClassScores:
    precision: float
    recall: float
    f1: float
    windows: int


@dataclass(frozen=True)
class Scores:
    """Macro scores average over the classes that occur, as the truth or as a prediction."""

    windows: int
    accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    per_class: dict[str, ClassScores]
    confusion: list[list[int]]  # [true][predicted], in the order of the labels


def score(truth: NDArray[np.int64], predicted: NDArray[np.int64], labels: Sequence[str]) -> Scores:
    confusion = np.zeros((len(labels), len(labels)), np.int64)
    np.add.at(confusion, (truth, predicted), 1)
    right, actual, claimed = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    precision = right / np.maximum(claimed, 1)
    recall = right / np.maximum(actual, 1)
    f1 = 2 * right / np.maximum(actual + claimed, 1)
    occurring = np.flatnonzero(actual + claimed)
    return Scores(
        windows=len(truth),
        accuracy=float(right.sum() / len(truth)),
        macro_precision=float(precision[occurring].mean()),
        macro_recall=float(recall[occurring].mean()),
        macro_f1=float(f1[occurring].mean()),
        per_class={
            labels[c]: ClassScores(
                float(precision[c]), float(recall[c]), float(f1[c]), int(actual[c])
            )
            for c in occurring.tolist()
        },
        confusion=confusion.tolist(),
    )


def wilson_interval(share: float, trials: int, z: float = 1.96) -> tuple[float, float]:
    """The range of true shares that `trials` independent trials cannot tell apart (95%)."""
    centre = share + z * z / (2 * trials)
    margin = z * sqrt(share * (1 - share) / trials + (z / (2 * trials)) ** 2)
    scale = 1 + z * z / trials
    return max(0.0, (centre - margin) / scale), min(1.0, (centre + margin) / scale)
