"""From logits to calibrated probabilities, and when to answer `unknown`."""

import math
from dataclasses import dataclass

import numpy as np

from csi_edge import _engine
from csi_edge.errors import InputError
from csi_edge.runtime.novelty import Floats, NoveltyCheck

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Confidence:
    """The defaults are a plain softmax that always names a class."""

    temperature: float = 1.0  # divides the logits
    threshold: float = 0.0  # a best probability below it is answered with UNKNOWN
    novelty: NoveltyCheck | None = None
    # Of a model that csi-teach has adapted: what judges windows that are not like its takes.
    at_old_site: "Confidence | None" = None

    def __post_init__(self) -> None:
        if (old := self.at_old_site) and (old.at_old_site or not (old.novelty and self.novelty)):
            raise InputError("an adapted model must have a novelty check for each of two sites")
        if not (1e-3 <= self.temperature < math.inf and 0 <= self.threshold <= 1):
            raise InputError(
                "the temperature must be 0.001 or more and the threshold from 0 to 1, "
                f"not {self.temperature} and {self.threshold}"
            )

    def probabilities(self, logits: Floats) -> Floats:
        """Over the last axis, without the novelty check."""
        return _engine.probabilities(logits, self.temperature)

    def checked_probabilities(
        self, logits: Floats, embeddings: Floats, noise_levels: Floats
    ) -> Floats:
        """A row for each window. They are nearly even for one that fails the novelty check."""
        if (check := self.novelty) is None:
            return self.probabilities(logits)
        found = _engine.checked_probabilities(
            logits, self.temperature, check.for_core, embeddings, noise_levels
        )
        if (old := self.at_old_site) and old.novelty:
            # The adaptation's embedding ends in its gate, which is shut at the old site.
            answers, known = logits.argmax(1), len(old.novelty.counts)
            is_new = (embeddings[:, -1] >= 0.5) & (np.take(check.counts, answers) > 0)
            if len(rows := np.flatnonzero(~is_new & (answers < known))):
                shares = old.checked_probabilities(
                    logits[rows, :known], embeddings[rows], noise_levels[rows]
                )
                is_sure = shares.max(1, keepdims=True) >= old.threshold
                padded = np.pad(shares, ((0, 0), (0, logits.shape[1] - known)))
                found[rows] = np.where(is_sure, padded, 1 / logits.shape[1])
        return found
