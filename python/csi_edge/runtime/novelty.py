"""The check that tells windows unlike all training windows, which a softmax alone cannot.

A window's *novelty* is its distance from the nearest training example of the class that it gets,
less the margin by which that class wins. Each is divided by its unit, and the margin counts up to
one unit. csrc/answers/confidence.h computes it.
"""

import math
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from csi_edge import _engine
from csi_edge.errors import InputError

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class LocalScale:
    """How the default model measures the distance, since version 3.

    Its network gives the towers' embedding, then the measures of motion, and later the site's
    familiarity from 0 to 1. The first two are compared apart, as points. For each, the distance is
    the logarithm of the least ratio between the way to an example and that example's radius. So a
    class whose takes repeat closely allows less than one whose takes vary.
    """

    scales: tuple[float, ...] = field(repr=False)  # a point is (output - centre) * scales
    embedding_width: int  # the point's other values are the motion's
    radii: tuple[float, ...] = field(repr=False)  # each example's in the embedding, then in motion
    motion_share: float  # of the distance
    # Where the familiarity is in the network's output. At an unfamiliar site the motion is ignored,
    # and a larger distance is allowed. None: the site is taken to be the examples' own.
    familiarity_at: int | None = None


@dataclass(frozen=True)
class NoveltyCheck:
    """Without a `local` scale, embeddings are compared by their direction from `centre`."""

    centre: tuple[float, ...] = field(repr=False)
    examples: str = field(repr=False)  # base64 of int8 rows, one class after the other
    counts: tuple[int, ...]  # of each class's examples
    distance_unit: float
    margin_unit: float  # the usual margin
    limit: float | None  # of the novelty; None where no windows were held out to set it
    noise_limits: tuple[float, ...]  # each receiver's; see `features.noise`
    local: LocalScale | None = None

    def __post_init__(self) -> None:
        if min(self.distance_unit, self.margin_unit) <= 0 or min(self.counts, default=-1) < 0:
            raise InputError("the novelty check's units and counts are out of range")
        self.for_core  # noqa: B018  (a damaged description is refused as it is loaded)

    @staticmethod
    def encode(rows: Floats) -> str:
        """Rows of values from -127 to 127, as `examples` holds them."""
        return b64encode(np.rint(rows).astype(np.int8).tobytes()).decode()

    @property
    def embedding_width(self) -> int:
        """How many of the network's outputs are its embedding. The default model gives more."""
        return self.local.embedding_width if self.local else len(self.centre)

    def novelty(self, logits: Floats, embeddings: Floats) -> Floats:
        return _engine.novelty(self.for_core, logits, embeddings)

    @cached_property
    def for_core(self) -> tuple[object, ...]:
        """As `csrc/bindings/answers.cpp` takes it."""
        try:
            packed = np.frombuffer(b64decode(self.examples, validate=True), np.int8)
            rows = packed.reshape(sum(self.counts), len(self.centre)).astype(np.float32)
            edges = np.array([0, *accumulate(self.counts)], np.int32)
        except (ValueError, OverflowError) as error:
            raise InputError("the novelty check's examples do not fit their counts") from error
        centre, noise_limits = np.array(self.centre, np.float32), np.array(self.noise_limits, float)
        limit = math.inf if self.limit is None else self.limit
        numbers = self.distance_unit, self.margin_unit, limit
        if self.local is None:
            return centre, unit_rows(rows), edges, noise_limits, *numbers, None
        examples, local = _local_for_core(self.local, rows)
        return centre, examples, edges, noise_limits, *numbers, local


def _local_for_core(local: LocalScale, rows: Floats) -> tuple[Floats, tuple[object, ...]]:
    """The examples, with all their embeddings before all their motions, and the scale's arrays."""
    (count, width), familiarity_at = rows.shape, local.familiarity_at
    fits = len(local.scales) == width and len(local.radii) == 2 * count
    in_range = 0 < local.embedding_width < width and 0 <= local.motion_share <= 1
    has_place = familiarity_at is None or 0 <= familiarity_at < 1 << 24
    if not (fits and in_range and has_place and min(local.radii, default=1) > 0):
        raise InputError("the novelty check's scales and radii do not fit its examples")
    parts = np.hsplit(rows, [local.embedding_width])
    offsets = np.concatenate([-(part * part).sum(1) / 2 for part in parts])
    arrays = np.array(local.scales, np.float32), offsets, np.array(local.radii, np.float32)
    place = -1 if familiarity_at is None else familiarity_at
    examples = np.concatenate([part.ravel() for part in parts])
    return examples, (*arrays, local.embedding_width, local.motion_share, place)


def unit_rows(rows: Floats) -> Floats:
    units: Floats = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-20))
    return units
