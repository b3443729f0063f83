"""From logits to calibrated probabilities, and when to answer `unknown`."""

import math
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from csi_edge import _engine
from csi_edge.errors import InputError

UNKNOWN = "unknown"

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class NoveltyCheck:
    """Tells windows that are unlike all training windows, which a softmax alone cannot.

    A window's novelty is the distance from its embedding to the nearest training example of the
    class that it gets, less the margin by which that class wins, up to the usual one. It is -1 for
    a training window, and 1 for one that lies as far away as other classes do and wins by nothing.
    """

    centre: tuple[float, ...] = field(repr=False)  # embeddings are compared by direction from here
    examples: str = field(repr=False)  # base64 of int8 rows, one class after the other
    counts: tuple[int, ...]  # of each class's examples
    distance_unit: float  # the usual distance between classes
    margin_unit: float  # the usual margin
    limit: float | None  # of the novelty; None where no windows were held out to set it
    noise_limits: tuple[float, ...]  # each receiver's; see `features.noise`
    # With these, (embedding - centre) * scales is compared as a point, and not by its direction.
    scales: tuple[float, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if min(self.distance_unit, self.margin_unit) <= 0 or min(self.counts, default=-1) < 0:
            raise InputError("the novelty check's units and counts are out of range")
        self.for_core  # noqa: B018  (a damaged description is refused as it is loaded)

    @staticmethod
    def pack(directions: Floats) -> str:
        largest = np.abs(directions).max(1, keepdims=True, initial=1e-30)
        return NoveltyCheck.encode(directions / largest * 127)

    @staticmethod
    def encode(rows: Floats) -> str:
        return b64encode(np.rint(rows).astype(np.int8).tobytes()).decode()

    def novelty(self, logits: Floats, embeddings: Floats) -> Floats:
        return _engine.novelty(self.for_core, logits, embeddings)

    @cached_property
    def for_core(self) -> tuple[object, ...]:
        """As `csrc/answers/confidence.h` lays it out."""
        try:
            packed = np.frombuffer(b64decode(self.examples, validate=True), np.int8)
            rows = packed.reshape(sum(self.counts), len(self.centre)).astype(np.float32)
            edges = np.array([0, *accumulate(self.counts)], np.int32)
        except (ValueError, OverflowError) as error:
            raise InputError("the novelty check's examples do not fit their counts") from error
        centre, noise_limits = np.array(self.centre, np.float32), np.array(self.noise_limits, float)
        units = self.distance_unit, self.margin_unit
        limit = math.inf if self.limit is None else self.limit
        rows, scales = rows if self.scales else unit_rows(rows), np.array(self.scales, np.float32)
        return centre, rows, scales, -(rows * rows).sum(1) / 2, edges, noise_limits, *units, limit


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
        seen = embeddings if self.at_old_site is None else embeddings[:, : len(check.centre)]
        found = _engine.checked_probabilities(
            logits, self.temperature, check.for_core, seen, noise_levels
        )
        if (old := self.at_old_site) and old.novelty:
            # The adaptation's embedding ends in its gate, which is shut at the old site.
            answers, known = logits.argmax(1), len(old.novelty.counts)
            is_new = (embeddings[:, -1] >= 0.5) & (np.take(check.counts, answers) > 0)
            if len(rows := np.flatnonzero(~is_new & (answers < known))):
                seen = embeddings[rows, : len(old.novelty.centre)]
                shares = old.checked_probabilities(logits[rows, :known], seen, noise_levels[rows])
                is_sure = shares.max(1, keepdims=True) >= old.threshold
                padded = np.pad(shares, ((0, 0), (0, logits.shape[1] - known)))
                found[rows] = np.where(is_sure, padded, 1 / logits.shape[1])
        return found


def unit_rows(rows: Floats) -> Floats:
    units: Floats = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-20))
    return units
