"""The learning curves, and what early stopping reads from them."""

from collections.abc import Sequence
from dataclasses import dataclass

from csi_edge.models.recipes import Schedule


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
    return best_epoch(history) if schedule.keep == "best" else history[-1]


def epochs_without_gain(history: Sequence[Epoch]) -> int:
    return len(history) - max(history, key=_accuracy).number


def _accuracy(epoch: Epoch) -> float:
    return epoch.validation_accuracy or 0
