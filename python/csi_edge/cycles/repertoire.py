"""All that a taught model knows: its motions, and the limits of a good cycle of each."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from csi_edge import _engine
from csi_edge.cycles.frames import Encoding, Floats, Frames, moving_sums
from csi_edge.cycles.template import Template

MOST_MOTIONS = 64
LONGEST_CYCLE_S = 600.0
MOST_POINTS = 1 << 18
MOST_TOLERANCE = 10.0
_PATIENCE_S = (3.0, 20.0)  # how long a motion that broke off may take to come back
_PATIENCE_SHARE = 0.4  # of the longest motion, within those
_SURROUNDINGS_FRAMES, _OTHER_LEVEL = 180, 0.4  # log energy; real laps stay under that


@dataclass(frozen=True)
class CycleLimits:
    """Taught cycles that were held out lie inside these, with a margin."""

    likeness: float  # their usual one
    shortest: float  # durations, as shares of the template's
    longest: float
    stall_s: float
    least_likeness: float  # of any short stretch, as a share of the usual one
    most_evidence: float  # for a detour
    mismatch: Floats  # (points, receivers): the usual one

    def widened(self, tolerance: float) -> "CycleLimits":
        return CycleLimits(
            self.likeness,
            self.shortest**tolerance,
            self.longest**tolerance,
            self.stall_s * tolerance,
            1 - (1 - self.least_likeness) * tolerance,
            self.most_evidence * tolerance,
            self.mismatch,
        )


def chance_evidence(cycles: int) -> float:
    """For a detour: what a good cycle stays under, if its usual mismatch is from this many."""
    return 7 + 15 / cycles


@dataclass(frozen=True)
class TaughtMotion:
    label: str  # several may share one
    template: Template
    limits: CycleLimits
    count: int  # of the cycles that it was taught from; 0 while it waits to be renewed


@dataclass(frozen=True)
class Repertoire:
    encoding: Encoding
    motions: tuple[TaughtMotion, ...]
    threshold: float  # the likeness above which a motion is followed
    tolerance: float = 1.0  # widens all limits

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(motion.label for motion in self.motions))

    @cached_property
    def followed(self) -> tuple[TaughtMotion, ...]:
        return tuple(motion for motion in self.motions if motion.count)

    def seconds(self, motion: TaughtMotion) -> float:
        return len(motion.template) / self.encoding.rate_hz

    def follower(self) -> _engine.Follower:
        """Its passages count among the `followed` motions."""
        templates = [motion.template for motion in self.followed]
        return follower_of(templates, self.threshold, self.encoding.rate_hz)


class Surroundings:
    """A riding radio whose fading stays deeper or shallower than in any motion is somewhere else.

    The path alone would not tell: the room's echoes are the same whatever blocks the direct one.
    """

    def __init__(self, repertoire: Repertoire) -> None:
        self._encoding = repertoire.encoding
        levels = [motion.template.levels.mean(axis=0) for motion in repertoire.followed]
        self._least, self._most = np.min(levels, axis=0), np.max(levels, axis=0)
        self._recent = np.zeros((_SURROUNDINGS_FRAMES - 1, 2, len(self._least)), np.float32)

    def discounted(self, frames: Frames) -> Frames:
        """The next frames of one signal, with shorter directions where they are from elsewhere."""
        if not self._encoding.rides:
            return frames
        counted = (frames.weights > 0) & frames.moving[:, None]
        recent = np.concatenate([self._recent, np.stack([frames.levels * counted, counted], 1)])
        self._recent = recent[len(frames) :]
        sums, counts = moving_sums(recent, _SURROUNDINGS_FRAMES).swapaxes(0, 1)
        excess = sums - sums.clip(self._least * counts, self._most * counts)
        trust = 1 / (1 + (excess / _SURROUNDINGS_FRAMES / _OTHER_LEVEL) ** 6)
        frames = replace(frames, vectors=frames.vectors.copy())
        frames.directions[:] *= np.repeat(trust, self._encoding.components, axis=1)
        return frames


def follower_of(templates: list[Template], threshold: float, rate_hz: float) -> _engine.Follower:
    least, most = (seconds * rate_hz for seconds in _PATIENCE_S)
    patience = min(max(_PATIENCE_SHARE * max(map(len, templates)), least), most)
    # The fainter the likeness that counts, the more a path must keep its pace, and last.
    trust = min(0.2 + 2 * threshold, 1)
    return _engine.Follower(
        [template.scoring(threshold) * trust for template in templates],
        [template.endless for template in templates],
        round(patience),
    )
