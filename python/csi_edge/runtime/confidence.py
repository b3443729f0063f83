"""From logits to calibrated probabilities, and when to answer `unknown`."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import InputError

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Confidence:
    """The defaults are a plain softmax that always names a class."""

    temperature: float = 1.0  # divides the logits
    threshold: float = 0.0  # a best probability below it is answered with UNKNOWN

    def __post_init__(self) -> None:
        if not (1e-3 <= self.temperature < math.inf and 0 <= self.threshold <= 1):
            raise InputError(
                "the temperature must be 0.001 or more and the threshold from 0 to 1, "
                f"not {self.temperature} and {self.threshold}"
            )

    def probabilities(self, logits: NDArray[np.float32]) -> NDArray[np.float32]:
        """Over the last axis."""
        odds: NDArray[np.float32] = np.exp(
            (logits - logits.max(-1, keepdims=True)) / self.temperature
        )
        odds /= odds.sum(-1, keepdims=True)
        return odds
