"""What kind of deviation a cycle has, if any, and how large it is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.cycles.frames import Flags, Floats
from csi_edge.cycles.repertoire import CycleLimits
from csi_edge.cycles.template import Fit, around

_EDGE = 0.06  # of a cycle at each end, where starting and stopping blur its timing
_STALL_REACH = 12  # points on each side of a stall, within which its delay shows
_STILL_SHARE = 0.25  # of a delay is spent standing, at least, if it is a stall
_PATH_WINDOW = 27  # frames
_MISMATCH_WINDOW = 5  # frames
_LEAST_MISMATCH = 0.03  # is added to each, so that the logarithms of small ones vary little
_SURGE = 0.2  # the weight of a rise in log energy, squared: a swerve is extra movement
_OWN_SHARE = 0.4  # of a cycle's frames lie below the mismatch that drift and noise give it
_SLACK = 0.45  # log mismatch above that, from which a frame speaks for a detour
_OUTSHONE = 1.5  # a lasting rise in log energy that no swerve makes, but a person does
_LEEWAY = 0.2  # for the likeness, which drift lowers
_FAINT, _GONE = 0.25, 0.5  # of the usual likeness
_SHORT_CUT = 0.72  # of the usual time: a stretch off the path that is so quick left a part out


class Flaw(NamedTuple):
    kind: Literal["slow", "fast", "stalled", "aborted", "off_path"]
    size: float  # seconds of a stall; otherwise a share of the cycle
    description: str


SHIFTED = Flaw("off_path", 1.0, "off its path from 0% to 100%")


class Detour(NamedTuple):
    evidence: float  # log mismatch beyond the slack, summed over its frames
    first: int  # frames
    last: int


def aborted_at(share: float) -> Flaw:
    return Flaw("aborted", round(share, 3), f"aborted at {share:.0%}")


@dataclass(frozen=True)
class Performance:
    """The measures of one pass along a template."""

    fit: Fit
    rate_hz: float
    usual_likeness: float

    @cached_property
    def duration(self) -> float:
        """As a share of the template's."""
        first, last = int(self.fit.path[0]), int(self.fit.path[-1])
        edge = min(round(_EDGE * (last - first)), _STALL_REACH)
        took = self.fit.times[last - edge] - self.fit.times[first + edge]
        return max(float(took), 1) / max(last - first - 2 * edge, 1)

    @cached_property
    def stall(self) -> tuple[float, float]:
        """The longest delay that was spent standing still, in seconds, and its place."""
        path, still = self.fit.path, self.fit.frames.still
        reach = min(_STALL_REACH, (int(path[-1]) - int(path[0])) // 6)
        if reach < 1 or not still.any():
            return 0.0, 0.0
        arrivals = np.searchsorted(path, np.arange(path[0], path[-1] + 1))
        entered, left = arrivals[: -2 * reach], arrivals[2 * reach :]
        delays = left - entered - np.median(left - entered)
        stood = np.r_[0, np.cumsum(still)]
        delays = np.where(stood[left] - stood[entered] >= _STILL_SHARE * delays, delays, 0)
        worst = int(delays.argmax())
        place = np.median(path[entered[worst] : max(left[worst], entered[worst] + 1)])
        return float(delays[worst]) / self.rate_hz, float(place) / len(self.fit.template)

    @cached_property
    def local_likeness(self) -> NDArray[np.float64]:
        """As a share of the usual one. Where the arm cannot be seen, it is 1."""
        return np.where(self._hidden, 1, self._local + _LEEWAY)

    @cached_property
    def mismatch(self) -> NDArray[np.float64]:
        """(frames, receivers): the logarithm of how far each frame is from its point."""
        cosines = self.fit.local_cosines(_MISMATCH_WINDOW)
        surge = self._surge - np.median(self._surge, axis=0)  # a fast cycle is stronger throughout
        surge = around(surge, _MISMATCH_WINDOW).clip(0) / _MISMATCH_WINDOW
        return np.asarray(np.log((1 - cosines).clip(0) + _SURGE * surge**2 + _LEAST_MISMATCH))

    def baseline(self, usual_mismatch: Floats) -> NDArray[np.float64]:
        """For each receiver: by how much the cycle's better half exceeds the usual mismatch."""
        excess = self.mismatch - usual_mismatch[self.fit.path]
        seen = (column[counted] for column, counted in zip(excess.T, self._seen.T, strict=True))
        return np.array([np.quantile(each, _OWN_SHARE) if len(each) else 0 for each in seen])

    def detour(self, usual_mismatch: Floats) -> Detour:
        """The stretch that is most unlike its points, by a cumulative sum (CUSUM).

        Drift and noise multiply the mismatch all along a cycle, and corners always have more. So
        each frame is held against the rest of its own cycle, and against the usual at its point.
        """
        excess = self.mismatch - usual_mismatch[self.fit.path] - self.baseline(usual_mismatch)
        sums = np.r_[
            0, np.cumsum((excess * self._seen * self.fit.frames.weights).sum(axis=1) - _SLACK)
        ]
        stop = int((sums - np.minimum.accumulate(sums)).argmax())
        first = int(sums[: stop + 1].argmin())
        return Detour(float(sums[stop] - sums[first]), first, stop - 1)

    @property
    def is_faintly_alike_throughout(self) -> bool:
        """As a shifted path is. Another motion is at most like this one in parts."""
        return bool(np.quantile(self._local, 0.15) >= _FAINT)

    @property
    def is_hidden(self) -> bool:
        return bool(self._hidden.any())

    @cached_property
    def _local(self) -> NDArray[np.float64]:
        return self.fit.local_likeness(_PATH_WINDOW, self.usual_likeness)

    @cached_property
    def _surge(self) -> Floats:
        """(frames, receivers): the log energy above that of the points."""
        frames = self.fit.frames
        return (frames.levels - self.fit.template.levels[self.fit.path]) * (frames.weights > 0)

    @cached_property
    def _seen(self) -> Flags:
        frames = self.fit.frames
        return np.asarray((frames.weights > 0) & ~(frames.still | self._hidden)[:, None])

    @cached_property
    def _hidden(self) -> Flags:
        """Near a passer-by, and near the edges of a gap in the packets."""
        frames = self.fit.frames
        heard = frames.weights > 0
        blurred = frames.disturbed | np.diff(heard, axis=0, prepend=heard[:1]).any(axis=1)
        blurred |= (around(self._surge, _PATH_WINDOW) > _OUTSHONE * _PATH_WINDOW).any(axis=1)
        return around(blurred, _PATH_WINDOW + _PATH_WINDOW // 2) > 0

    def flaw(self, limits: CycleLimits, settling: bool = False) -> Flaw | None:
        """The gravest one. A robot that is `settling` onto its course is not held to it."""
        detour = None if settling else self._left_path(limits)
        if detour and detour.kind == "aborted":
            return detour
        seconds, place = self.stall
        if seconds > limits.stall_s:
            return Flaw("stalled", round(seconds, 2), f"stalled for {seconds:.1f} s at {place:.0%}")
        if detour:
            return detour
        if self.duration > limits.longest:
            return Flaw("slow", round(self.duration - 1, 3), f"{self.duration - 1:.0%} slow")
        if self.duration < limits.shortest:
            excess = 1 / self.duration - 1
            return Flaw("fast", round(excess, 3), f"{excess:.0%} fast")
        return None

    def _left_path(self, limits: CycleLimits) -> Flaw | None:
        local, path, points = self.local_likeness, self.fit.path, len(self.fit.template)
        off = np.flatnonzero(local < limits.least_likeness).tolist()
        detour = self.detour(limits.mismatch)
        if not off and detour.evidence <= limits.most_evidence:
            return None
        off += [detour.first, detour.last] * (detour.evidence > 0)
        first, last = min(off), max(off)
        left, back = int(path[first]), int(path[last])
        pace = (len(path) - (last - first)) / max(int(path[-1] - path[0]) - (back - left), 1)
        never_back = last >= len(local) - _MISMATCH_WINDOW and not self.fit.template.endless
        never_back &= bool(self._local[first:].mean() < _GONE or first > 0.9 * last)
        if never_back or last - first < _SHORT_CUT * pace * (back - left):
            return aborted_at(left / points)
        description = f"off its path from {left / points:.0%} to {back / points:.0%}"
        return Flaw("off_path", round((back - left) / points, 3), description)
