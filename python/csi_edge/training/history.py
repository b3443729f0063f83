"""The learning curves, and what early stopping reads from them."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Epoch:
    number: int  # from 1
    learning_rate: float  # at its last step
    train_loss: float
    train_accuracy: float
    validation_loss: float
    validation_accuracy: float


def best_epoch(history: Sequence[Epoch]) -> Epoch:
    """By validation accuracy. Small sets tie often, and the loss then decides."""
    return max(history, key=lambda epoch: (epoch.validation_accuracy, -epoch.validation_loss))


def epochs_without_gain(history: Sequence[Epoch]) -> int:
    return len(history) - max(history, key=lambda epoch: epoch.validation_accuracy).number
