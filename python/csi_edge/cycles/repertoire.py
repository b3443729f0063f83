"""All that a taught model knows: its motions, and the limits of a good cycle of each."""

from dataclasses import dataclass
from functools import cached_property

from csi_edge import _engine
from csi_edge.cycles.frames import Encoding, Floats
from csi_edge.cycles.template import Template

MOST_MOTIONS = 64
LONGEST_CYCLE_S = 600.0
MOST_POINTS = 1 << 18
MOST_TOLERANCE = 10.0
_PATIENCE_S = (3.0, 20.0)  # how long a motion that broke off may take to come back
_PATIENCE_SHARE = 0.4  # of the longest motion, within those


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
    return 10 + 15 / cycles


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
