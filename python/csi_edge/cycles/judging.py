"""What kind of deviation one pass of a motion has, if any, and how large it is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from csi_edge.cycles.frames import TINY, Doubles, Flags, Frames, around, smoothed, squares
from csi_edge.cycles.program import Motion
from csi_edge.cycles.template import POINTS_PER_FRAME, WHOLE, Points, Template

TIME_REACH = 6 * POINTS_PER_FRAME  # points on each side, within which a delay shows
PATH_REACH = 8 * POINTS_PER_FRAME  # and over which the template's strength is measured
LAG_REACH = 3 * TIME_REACH  # within which a longer way does
GONE = 0.5  # of the usual strength: with less, frames are more like no template than like this one
_FLAT = 0.1  # of the template's mean energy: where it has less, its strength is not known
_NOISE_SPREAD = 0.7  # of the strength, times the root of the extra energy over the template's
_SHORT_CUT = 0.75  # of the usual time: a stretch off the path that is so quick left a part out


class Flaw(NamedTuple):
    kind: Literal["slow", "fast", "stalled", "aborted", "off_path"]
    size: float  # seconds of a stall; otherwise a share of the motion
    description: str


def aborted_at(share: float) -> Flaw:
    return Flaw("aborted", round(share, 3), f"aborted at {share:.0%}")


def stalled_at(share: float, seconds: float, lasts: bool = False) -> Flaw:
    time = f"over {seconds:.0f}" if lasts else f"{seconds:.1f}"
    return Flaw("stalled", round(seconds, 2), f"stalled for {time} s at {share:.0%}")


def off_path(first: float, last: float, how: str = "off its path") -> Flaw:
    return Flaw("off_path", round(last - first, 3), f"{how} from {first:.0%} to {last:.0%}")


@dataclass(frozen=True)
class Alignment:
    """Frames laid along a template, and what they measure around each of its points."""

    template: Template
    frames: Frames
    path: Points

    @cached_property
    def stays(self) -> Doubles:
        """The frames at each point."""
        return self._by_point(np.ones(len(self.path)))

    @cached_property
    def passed(self) -> Flags:
        points = np.arange(len(self.template))
        return np.asarray((self.path[0] <= points) & (points <= self.path[-1]))

    @cached_property
    def pace(self) -> float:
        """The time in motion, as a share of the template's. Waits and stalls do not count."""
        moves = self.template.moves & self.passed
        rates = around(self.stays * moves, TIME_REACH) / around(moves, TIME_REACH).clip(1)
        stalls = rates > 2 * np.median(rates[moves]) if moves.any() else moves
        counted = moves & (around(stalls | ~moves, POINTS_PER_FRAME) == 0)
        counted[: self.path[0] + POINTS_PER_FRAME] = False
        return max(self.stays[counted].mean() * POINTS_PER_FRAME, _FLAT) if counted.any() else 1

    @cached_property
    def delays(self) -> Doubles:
        """The frames that were spent around each point, beyond those of its own pace."""
        steady = self.pace / POINTS_PER_FRAME * (self.template.moves & self.passed)
        return around(self.stays - steady, TIME_REACH)

    @cached_property
    def lags(self) -> Doubles:
        """The same for a longer stretch, and without its waits."""
        steady = self.pace / POINTS_PER_FRAME * self.passed
        return around((self.stays - steady) * self.template.moves, LAG_REACH)

    @cached_property
    def errors(self) -> Doubles:
        """For each frame, the energy that the template leaves."""
        return np.asarray(squares(self.frames.change - self._expected), float)

    @cached_property
    def unexplained(self) -> Doubles:
        """The same, for a frame around each point that all receivers heard."""
        heard = self._by_point(self.frames.heard.sum(axis=1) / self._receivers)
        sums = around(self._by_point(self.errors), PATH_REACH)
        return np.asarray(sums / around(heard, PATH_REACH).clip(1))

    @cached_property
    def strength(self) -> Doubles:
        """How strongly the template shows, by a matched filter: 1 on the path, and 0 far off it.

        Noise and other machines make it less certain, but no lower.
        """
        products = np.einsum("td,td->t", self.frames.change, self._expected)
        lacking = around(self._by_point(squares(self._expected) - products), PATH_REACH)
        return 1 - lacking / self._energies

    @cached_property
    def level(self) -> float:
        """The strength of the whole pass, which drift lowers."""
        order = np.argsort(self.strength)
        weights = np.cumsum(np.sqrt(self._energies[order]) * self.passed[order])
        return float(self.strength[order[np.searchsorted(weights, weights[-1] / 2)]])

    def relative_time(self, motion: Motion) -> float:
        """The time in motion, over that of the usual taught cycle."""
        usual = np.mean(motion.usual.frames[motion.template.moves]) * POINTS_PER_FRAME
        return self.pace / float(usual)

    def excess_delays(self, motion: Motion, tolerance: float) -> Doubles:
        """The frames by which the delay around each point exceeds its taught limit.

        The limits hold for all taught speeds, so they grow only for a pass that is slower still.
        """
        leeway = tolerance * max(self.relative_time(motion) / motion.slowest, 1)
        return np.asarray(self.delays - motion.usual.longest_delay * leeway)

    def deficit(self, motion: Motion) -> Doubles:
        """By how much the strength falls short of that of the rest of the pass."""
        return np.asarray(motion.usual.strength - self.strength / np.clip(self.level, GONE, 1))

    def straying(self, motion: Motion) -> Doubles:
        """The deficit, in units of what a good cycle stays under."""
        frames = around(self.stays, PATH_REACH)
        excess, scale = self.unexplained - motion.usual.unexplained, frames / self._energies
        # An arm that is elsewhere leaves its own echo and the template's, and that is no noise.
        extra = (excess * scale - 2 * (1 - self.strength).clip(0)).clip(0)
        extra = np.maximum(extra, np.median(excess[self.passed]) * scale)
        limit = np.sqrt(motion.usual.spread**2 + _NOISE_SPREAD**2 * extra)
        # A time warp hides some of a detour's deficit, but not the energy that it leaves.
        ratios = self.unexplained / (motion.usual.unexplained + TINY)
        confirmed = np.clip(ratios / (2 * np.median(ratios[self.passed]) + TINY), 1, 2)
        confirmed = np.where(_NOISE_SPREAD**2 * extra < motion.usual.spread**2, confirmed, 1)
        return np.asarray(self.deficit(motion) / limit * confirmed * self.passed)

    @cached_property
    def _expected(self) -> np.ndarray:
        return self.template.expected(self.path, self.frames)

    @cached_property
    def _energies(self) -> Doubles:
        energies = around(self._by_point(squares(self._expected)), PATH_REACH)
        return np.asarray(energies + _FLAT * energies[self.passed].mean() + TINY)

    @property
    def _receivers(self) -> int:
        return max(int(self.frames.heard.any(axis=0).sum()), 1)

    def _by_point(self, values: np.ndarray) -> Doubles:
        return np.asarray(np.bincount(self.path, values, len(self.template)), float)


def flaw_of(
    aligned: Alignment,
    motion: Motion,
    strange: Flags,
    tolerance: float,
    rate_hz: float,
    judges_path: bool,
) -> Flaw | None:
    """The gravest one. In the `strange` frames something moves that the template does not hold."""
    detour = _detour(aligned, motion, tolerance) if judges_path else None
    if detour and detour.kind == "aborted":
        return detour
    if stall := _stall(aligned, motion, strange, tolerance, rate_hz):
        return stall
    if detour:
        return detour
    excess_time = aligned.relative_time(motion)
    lags = aligned.lags - motion.usual.longest_lag * tolerance * max(aligned.pace, 1)
    # Where the echo turns faster than the packets come, only its time tells a longer way.
    if judges_path and lags.max() > 0 and excess_time * _SHORT_CUT < motion.slowest:
        late = np.flatnonzero(lags > 0)
        return off_path(motion.share(late[0]), motion.share(late[-1]), "took a longer way")
    if excess_time > motion.slowest**tolerance:
        return Flaw("slow", round(excess_time - 1, 3), f"{excess_time - 1:.0%} slow")
    if excess_time < motion.fastest**tolerance:
        return Flaw("fast", round(1 / excess_time - 1, 3), f"{1 / excess_time - 1:.0%} fast")
    return None


def _stall(
    aligned: Alignment, motion: Motion, strange: Flags, tolerance: float, rate_hz: float
) -> Flaw | None:
    """The longest delay, if the robot was seen to stand for most of it."""
    excess = aligned.excess_delays(motion, tolerance)
    worst = int(excess.argmax())
    near = np.abs(aligned.path - worst) <= TIME_REACH
    unsure = near & (strange | ~aligned.frames.heard.any(axis=1))
    if excess[worst] <= 0 or unsure.sum() > aligned.delays[worst] * _SHORT_CUT:
        return None
    waits = around(motion.usual.frames * ~motion.template.moves, TIME_REACH)
    seconds = float(aligned.delays[worst] - waits[worst]) / rate_hz
    return stalled_at(motion.share(int(np.median(aligned.path[near]))), seconds)


def _detour(aligned: Alignment, motion: Motion, tolerance: float) -> Flaw | None:
    straying = aligned.straying(motion) / tolerance
    skipped = (around(aligned.stays, TIME_REACH) == 0) & aligned.passed
    if straying.max() <= 1 and not skipped.any():
        return None
    off = np.flatnonzero((smoothed(straying, TIME_REACH) > GONE) | (straying > 1) | skipped)
    first, last = int(off[0]), int(off[-1])
    inside = np.zeros(len(motion.template), np.bool_)
    inside[first : last + 1] = True
    moves = motion.template.moves & aligned.passed
    own, elsewhere = (aligned.stays[each] for each in (moves & inside, moves & ~inside))
    usual = min(elsewhere.mean() if len(elsewhere) else 1, motion.slowest / POINTS_PER_FRAME)
    is_quick = aligned.stays[inside].sum() < _SHORT_CUT * usual * len(own)
    if is_quick and motion.share(first) > WHOLE / 2 and motion.varies_from(first):
        return None  # the follower has lost a rare way
    if is_quick and motion.share(last) > _SHORT_CUT:
        return aborted_at(motion.share(first))
    return off_path(
        motion.share(first), motion.share(last), "skipped" if is_quick else "off its path"
    )
