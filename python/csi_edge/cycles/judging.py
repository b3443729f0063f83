"""What kind of deviation a cycle has, if any, and how large it is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.cycles.frames import Flags
from csi_edge.cycles.repertoire import CycleLimits
from csi_edge.cycles.template import Fit, around

_EDGE = 0.06  # of a cycle at each end, where starting and stopping blur its timing
_STALL_REACH = 12  # points on each side of a stall, within which its delay shows
_STILL_SHARE = 0.25  # of a delay is spent standing, at least, if it is a stall
_PATH_WINDOW = 27  # frames
_DISTRUST = 3
_LONE_DIP = 0.7  # what one receiver's dip counts for: drift alone can take a third off there
_LEEWAY = 0.2  # for the likeness of all receivers together, which drift lowers
_BACK_ON_PATH = 0.82  # of the usual likeness
_FAINT, _GONE = 0.25, 0.5  # likewise
INTRUSION = 0.75  # log energy above the usual one: something else moves, and hides the arm
_SHORT_CUT = 0.72  # of the usual time: a stretch off the path that is so quick left a part out


class Flaw(NamedTuple):
    kind: Literal["slow", "fast", "stalled", "aborted", "off_path"]
    size: float  # seconds of a stall; otherwise a share of the cycle
    description: str


SHIFTED = Flaw("off_path", 1.0, "off its path from 0% to 100%")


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
        # A detour may show at one receiver only. Drift and noise lower all of a cycle, and
        # unevenly, so a receiver's dips count for less the lower its best stretches are.
        best = np.minimum(self.clarity, 1)
        dips = _LONE_DIP * (best - self._local[:, :-1]) * best**_DISTRUST
        together = self._local[:, -1] + _LEEWAY
        return np.where(self._hidden, 1, np.minimum(1 - dips.max(axis=1), together))

    @cached_property
    def clarity(self) -> NDArray[np.float64]:
        """Each receiver's likeness in its better stretches, as a share of the usual one."""
        return np.asarray(np.quantile(self._local[:, :-1], 0.7, axis=0).clip(0, None))

    @property
    def is_faintly_alike_throughout(self) -> bool:
        """As a shifted path is. Another motion is at most like this one in parts."""
        return bool(np.quantile(self._local[:, -1], 0.15) >= _FAINT)

    @property
    def is_hidden(self) -> bool:
        return bool(self._hidden.any())

    @cached_property
    def _local(self) -> NDArray[np.float64]:
        """Frames have a fixed length, so whatever else moves takes a share of it from the robot."""
        local = self.fit.local_likeness(_PATH_WINDOW, self.usual_likeness)
        own = np.median(self._excess, axis=0).clip(0)  # a fast cycle is stronger throughout
        dilution = np.exp((self._excess - own).clip(0, INTRUSION) / 2)
        return np.asarray(local * np.c_[dilution, dilution.mean(axis=1)])

    @cached_property
    def _hidden(self) -> Flags:
        """Near a passer-by, and near the edges of a gap in the packets."""
        heard = self.fit.frames.weights > 0
        blurred = (self._excess > INTRUSION) | np.diff(heard, axis=0, prepend=heard[:1])
        return around(np.asarray(blurred.any(axis=1)), 2 * _PATH_WINDOW) > 0

    @cached_property
    def _excess(self) -> NDArray[np.float64]:
        """(frames, receivers): by how much the log energy around each is above the usual one."""
        frames = self.fit.frames
        excess = (frames.levels - self.fit.template.levels[self.fit.path]) * (frames.weights > 0)
        return around(excess, _PATH_WINDOW) / around(np.ones((len(excess), 1)), _PATH_WINDOW)

    def flaw(self, limits: CycleLimits) -> Flaw | None:
        """The gravest one."""
        detour = self._detour(limits.least_likeness)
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

    def _detour(self, least_likeness: float) -> Flaw | None:
        local, path, points = self.local_likeness, self.fit.path, len(self.fit.template)
        off = np.flatnonzero(local < least_likeness)
        if not len(off):
            return None
        on = np.r_[-1, np.flatnonzero(local >= max(_BACK_ON_PATH, least_likeness)), len(local)]
        first = int(on[np.searchsorted(on, off[0]) - 1]) + 1
        last = int(on[np.searchsorted(on, off[-1])]) - 1
        left, back = int(path[first]), int(path[last])
        pace = (len(path) - (last - first)) / max(int(path[-1] - path[0]) - (back - left), 1)
        never_back = last == len(local) - 1 and not self.fit.template.endless
        never_back &= bool(self._local[first:, -1].mean() < _GONE or first > 0.9 * last)
        if never_back or last - first < _SHORT_CUT * pace * (back - left):
            return aborted_at(left / points)
        description = f"off its path from {left / points:.0%} to {back / points:.0%}"
        return Flaw("off_path", round((back - left) / points, 3), description)
