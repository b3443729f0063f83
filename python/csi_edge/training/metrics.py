"""Scores of predicted labels, from 0 to 1, and their course over the epochs."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from csi_edge.models.recipes import Schedule

BEYOND_LUCK = 3  # standard deviations


@dataclass(frozen=True)
class ClassScores:
    precision: float
    recall: float
    f1: float
    windows: int


@dataclass(frozen=True, repr=False)
class Scores:
    """Equations 14-17 of the MSPoolNet paper.

    Macro scores average over the classes that occur, as the truth or as a prediction.
    """

    windows: int
    accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    per_class: dict[str, ClassScores]
    confusion: list[list[int]]  # [true][predicted], in the order of the labels

    @property
    def beats_guessing(self) -> bool:
        counts = np.ravel(self.confusion)
        cells = np.repeat(np.arange(len(counts)), counts)
        recall, luck = recall_and_luck(*np.divmod(cells, len(self.confusion)))
        return recall >= luck - 1e-9

    def __repr__(self) -> str:
        return f"<accuracy {self.accuracy:.3f}, F1 {self.macro_f1:.3f} on {self.windows} windows>"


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


def chance_level(confusion: Sequence[Sequence[int]]) -> float:
    """The accuracy of always answering the commonest class."""
    return max(map(sum, confusion)) / sum(map(sum, confusion))


def recall_and_luck(
    truth: NDArray[np.int64], predicted: NDArray[np.int64], trials: int | None = None
) -> tuple[float, float]:
    """The mean of the classes' recalls, and the least mean that a guesser would hardly reach by
    luck.

    However a guesser picks, it averages one over the number of classes. `trials` is how many of the
    windows are independent. With a handful of windows no score would be beyond luck, so the second
    value is at most halfway from chance to 1.
    """
    _, classes, counts = np.unique(truth, return_inverse=True, return_counts=True)
    recall = float(np.mean(np.bincount(classes, truth == predicted) / counts))
    chance, independent = (
        1 / max(2, len(counts)),
        counts * min(1, (trials or len(truth)) / len(truth)),
    )
    deviation = sqrt(chance * (1 - chance) * np.sum(1 / independent)) / len(counts)
    return recall, min(chance + BEYOND_LUCK * deviation, (1 + chance) / 2)


def wilson_interval(share: float, trials: int, z: float = 1.96) -> tuple[float, float]:
    """The range of true shares that `trials` independent trials cannot tell apart (95%)."""
    centre = share + z * z / (2 * trials)
    margin = z * sqrt(share * (1 - share) / trials + (z / (2 * trials)) ** 2)
    scale = 1 + z * z / trials
    return max(0.0, (centre - margin) / scale), min(1.0, (centre + margin) / scale)


@dataclass(frozen=True)
class Epoch:
    number: int  # from 1
    learning_rate: float  # at its last step
    train_loss: float
    train_accuracy: float
    validation_loss: float | None  # None: no recording could be spared for validation
    validation_accuracy: float | None


def best_epoch(history: Sequence[Epoch]) -> Epoch:
    """By validation accuracy. Small sets tie often, and the loss then decides."""
    return max(history, key=lambda epoch: (_accuracy(epoch), -(epoch.validation_loss or 0)))


def kept_epoch(history: Sequence[Epoch], schedule: Schedule) -> Epoch:
    validated = history[-1].validation_loss is not None
    return best_epoch(history) if schedule.keep == "best" and validated else history[-1]


def epochs_without_gain(history: Sequence[Epoch]) -> int:
    return len(history) - max(history, key=_accuracy).number


def _accuracy(epoch: Epoch) -> float:
    return epoch.validation_accuracy or 0
