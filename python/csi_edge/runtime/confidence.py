"""From logits to calibrated probabilities, and when to answer `unknown`."""

import math
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import InputError

UNKNOWN = "unknown"
_FADE = 0.05  # the stretch of novelty round the limit over which trust goes from whole to none
_LEAST_TRUST = 1e-3  # keeps the order of the classes

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class NoveltyCheck:
    """Tells windows that are unlike all training windows, which a softmax alone cannot.

    A window's novelty is the distance from its embedding to the nearest training example of the
    class that it gets, less the margin by which that class wins, up to the usual one. It is -1 for
    a training window, and 1 for one that lies as far away as other classes do and wins by nothing.
    """

    centre: tuple[float, ...] = field(repr=False)  # embeddings are compared by direction from here
    examples: str = field(repr=False)  # base64 of int8 directions, one class after the other
    counts: tuple[int, ...]  # of each class's examples
    distance_unit: float  # the usual distance between classes
    margin_unit: float  # the usual margin
    limit: float | None  # of the novelty; None where no windows were held out to set it
    noise_limits: tuple[float, ...]  # each receiver's; see `features.noise`

    def __post_init__(self) -> None:
        if min(self.distance_unit, self.margin_unit) <= 0 or min(self.counts, default=-1) < 0:
            raise InputError("the novelty check's units and counts are out of range")
        self._by_class  # noqa: B018  (a damaged description is refused as it is loaded)

    @staticmethod
    def pack(directions: Floats) -> str:
        largest = np.abs(directions).max(1, keepdims=True, initial=1e-30)
        return b64encode(np.rint(directions / largest * 127).astype(np.int8).tobytes()).decode()

    def novelty(self, logits: Floats, embeddings: Floats) -> Floats:
        if embeddings.shape[1] != len(self.centre):
            raise InputError("the network's embedding does not fit its description")
        found = np.empty(len(logits), np.float32)
        for row, (scores, offset) in enumerate(
            zip(logits.tolist(), embeddings - self._centre, strict=True)
        ):
            *_, second, best = sorted([-math.inf, *scores])
            products = self._by_class[scores.index(best)] @ offset
            cosine = max(products.tolist(), default=0) / (math.sqrt(offset @ offset) + 1e-20)
            distance = math.sqrt(max(2 - 2 * cosine, 0))
            found[row] = distance / self.distance_unit - min((best - second) / self.margin_unit, 1)
        return found

    def trust(self, logits: Floats, embeddings: Floats, noise_levels: Floats) -> Floats:
        """From 1 for a window like those of training, down to nearly 0."""
        limit = math.inf if self.limit is None else self.limit
        pairs = zip(self.novelty(logits, embeddings).tolist(), noise_levels.tolist(), strict=True)
        return np.array(
            [
                _LEAST_TRUST
                if any(map(float.__gt__, levels, self.noise_limits))
                else min(max((limit - novelty) / _FADE + 0.5, _LEAST_TRUST), 1)
                for novelty, levels in pairs
            ],
            np.float32,
        )

    @cached_property
    def _centre(self) -> Floats:
        return np.array(self.centre, np.float32)

    @cached_property
    def _by_class(self) -> list[Floats]:
        try:
            packed = np.frombuffer(b64decode(self.examples, validate=True), np.int8)
            rows = packed.reshape(sum(self.counts), len(self.centre)).astype(np.float32)
        except (ValueError, OverflowError) as error:
            raise InputError("the novelty check's examples do not fit their counts") from error
        return np.split(unit_rows(rows), list(accumulate(self.counts[:-1])))


@dataclass(frozen=True)
class Confidence:
    """The defaults are a plain softmax that always names a class."""

    temperature: float = 1.0  # divides the logits
    threshold: float = 0.0  # a best probability below it is answered with UNKNOWN
    novelty: NoveltyCheck | None = None

    def __post_init__(self) -> None:
        if not (1e-3 <= self.temperature < math.inf and 0 <= self.threshold <= 1):
            raise InputError(
                "the temperature must be 0.001 or more and the threshold from 0 to 1, "
                f"not {self.temperature} and {self.threshold}"
            )

    def probabilities(self, logits: Floats, trust: Floats | None = None) -> Floats:
        """Over the last axis. What a window lacks in `trust` is spread evenly over the classes."""
        odds: Floats = np.exp((logits - logits.max(-1, keepdims=True)) / self.temperature)
        odds /= odds.sum(-1, keepdims=True)
        if trust is not None and trust.min(initial=1) < 1:
            odds += (1 / odds.shape[-1] - odds) * (1 - trust[:, None])
        return odds


def unit_rows(rows: Floats) -> Floats:
    units: Floats = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-20))
    return units
