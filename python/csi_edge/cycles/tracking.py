"""Frames in, cycles out: each passage that the engine's follower settles is judged here."""

from collections import deque
from typing import NamedTuple

import numpy as np

from csi_edge._engine import Passage
from csi_edge.cycles.frames import Flags, Frames
from csi_edge.cycles.judging import SHIFTED, Flaw, Performance, aborted_at
from csi_edge.cycles.repertoire import (
    LONGEST_CYCLE_S,
    CycleLimits,
    Repertoire,
    Surroundings,
    TaughtMotion,
)
from csi_edge.cycles.template import WHOLE, Fit, Template

REST_S = 1.0  # standing still for this long ends a movement
LEAST_MOVEMENT_S = 0.8
STALL_ALARM_S = 10.0  # a longer stall is reported while it lasts
_LONGEST_UNKNOWN_S = 60.0  # a longer one is reported in parts
_LEAST_ABORTED = 0.12  # of a cycle; with less done, the movement is unknown
_WAY_BACK = 1.5  # times as long as the way there, and a rest, at most
_MOST_OFF_PATH = 0.6  # of a cycle
_LATEST_JOIN = 0.4  # of an endless cycle, for that lap to count
_STEADY_FRAMES = 20  # a movement has this many in a row, more than one wild packet disturbs
_RECENT_CYCLES = 9
_SUDDEN = 0.7  # log mismatch above that of the recent cycles
_NEAR = 0.1  # below the threshold for following
_KEPT_FRAMES = 16  # before those that are accounted for, since passages overlap


class Outcome(NamedTuple):
    """A whole cycle, a cycle that is not `completed`, or without a motion an untaught movement."""

    start: int  # frames
    stop: int
    motion: TaughtMotion | None = None
    completed: bool = False
    confidence: float = 0.0
    flaw: Flaw | None = None


def movements_in(moving: Flags, rest_s: float, rate_hz: float) -> list[tuple[int, int]]:
    """The spans between rests. Noise that flickers about the threshold makes none."""
    frames = np.flatnonzero(moving)
    steady = min(_STEADY_FRAMES, int(LEAST_MOVEMENT_S * rate_hz) + 1)
    parts = np.split(frames, np.flatnonzero(np.diff(frames) > rest_s * rate_hz) + 1)
    return [
        (int(part[0]), int(part[-1]) + 1)
        for part in parts
        if len(part) > LEAST_MOVEMENT_S * rate_hz
        and (part[steady:] - part[:-steady] <= steady + 2).any()
    ]


def may_have_joined(passage: Passage, template: Template) -> bool:
    """In mid-cycle: an endless motion anywhere, and any other as the signal begins."""
    return not passage.lapped and (template.endless or passage.start < _KEPT_FRAMES)


class CycleTracker:
    """Follows one unbroken signal."""

    def __init__(self, repertoire: Repertoire) -> None:
        self._repertoire, self._rate_hz = repertoire, repertoire.encoding.rate_hz
        self._follower, self._surroundings = repertoire.follower(), Surroundings(repertoire)
        self._parts: list[Frames] = []
        self._first = self.end = 0  # of the frames that are kept
        self._accounted = 0  # all earlier frames belong to an outcome, or to none for good
        self.moved_until = 0  # the frame after the last one that moved
        self._broken_off: Outcome | None = None  # waits for the end of the way back
        self._alarmed_until = 0  # a cycle that began earlier has had its deviation
        self._baselines: deque[float] = deque(maxlen=_RECENT_CYCLES)

    @property
    def position(self) -> tuple[TaughtMotion, float] | None:
        """The motion under way, and the share of it that is done."""
        leader = self._follower.leader
        if leader.motion < 0:
            return None
        motion = self._repertoire.followed[leader.motion]
        return motion, leader.point / len(motion.template)

    @property
    def stands(self) -> bool:
        """Whether the last few frames were still."""
        return self.end - self.moved_until >= min(_KEPT_FRAMES, self.end)

    @property
    def resting(self) -> bool:
        return self.end - self.moved_until >= min(REST_S * self._rate_hz, self.end)

    def push(self, frames: Frames) -> list[Outcome]:
        frames = self._surroundings.discounted(frames)
        self._parts.append(frames)
        if len(moving := np.flatnonzero(frames.moving)):
            self.moved_until = self.end + int(moving[-1]) + 1
        self.end += len(frames)
        found = self._account(self._follower.push(frames.vectors, frames.still))
        leader = self._follower.leader
        if leader.motion >= 0:
            return found + self._watch(leader)
        unexplained_s = (self.end - self._accounted) / self._rate_hz
        if not self._follower.has_unsettled:
            if self.resting:
                found += self._close_gap(self.end)
            elif unexplained_s > _LONGEST_UNKNOWN_S + STALL_ALARM_S:
                found += self._close_gap(self.end - round(STALL_ALARM_S * self._rate_hz))
        return found

    def finish(self) -> list[Outcome]:
        """A cycle that the signal's end cuts short is no outcome."""
        under_way = self._follower.leader.motion >= 0
        passages = self._follower.settle()
        found = self._account(passages[: len(passages) - under_way])
        if under_way and (self.resting or self._reaches_end(passages[-1])):
            found += self._account(passages[-1:])
        elif under_way:
            return found + self._close_gap(passages[-1].start)
        return found + self._close_gap(self.end)

    def _watch(self, leader: Passage) -> list[Outcome]:
        """A robot that has stopped in mid-cycle may never go on, so that cannot wait."""
        motion = self._repertoire.followed[leader.motion]
        if self.end - leader.start > 3 * LONGEST_CYCLE_S * self._rate_hz:
            return self._account(self._follower.settle())
        stood_s = (self.end - self.moved_until) / self._rate_hz
        allowed_s = STALL_ALARM_S + motion.limits.stall_s * self._repertoire.tolerance
        if stood_s <= allowed_s or leader.start < self._alarmed_until:
            return []
        found = [] if self._follower.has_unsettled else self._close_gap(leader.start)
        self._alarmed_until, place = self.end, leader.point / len(motion.template)
        flaw = Flaw(
            "stalled", round(stood_s, 2), f"stalled for over {stood_s:.0f} s at {place:.0%}"
        )
        return [*found, Outcome(leader.start, self.end, motion, flaw=flaw)]

    def _reaches_end(self, passage: Passage) -> bool:
        return passage.point + 1 >= WHOLE * len(self._repertoire.followed[passage.motion].template)

    def _account(self, passages: list[Passage]) -> list[Outcome]:
        found = []
        for passage in passages:
            if (outcome := self._judge(passage)) is None:
                continue
            found += self._close_gap(outcome.start)
            if outcome.start < self._alarmed_until:
                outcome = outcome._replace(flaw=None)
            if outcome.completed:
                found.append(outcome)
            elif outcome.flaw:
                self._broken_off = outcome
            self._accounted = max(self._accounted, outcome.stop)
        return found

    def _judge(self, passage: Passage) -> Outcome | None:
        """None where the frames are too unlike the motion after all."""
        motion, start = self._repertoire.followed[passage.motion], max(passage.start, self._first)
        template, limits = motion.template, motion.limits.widened(self._repertoire.tolerance)
        frames, joined = self._frames(start, passage.stop), may_have_joined(passage, template)
        if not frames.moving.any():
            return None
        fit = template.fit(frames, from_anywhere=joined)
        if joined and fit.path[0] > 0:
            if not (whole := self._with_beginning(start, fit)):
                return Outcome(start, passage.stop, motion)
            start, fit = whole
        outcome = Outcome(start, passage.stop, motion)
        if not self._reaches_end(passage):
            stop = passage.stop - int(frames.moving[::-1].argmax())
            abort = aborted_at(passage.point / len(template))
            return outcome._replace(stop=stop, flaw=abort) if abort.size >= _LEAST_ABORTED else None
        performance = Performance(fit, self._rate_hz, limits.likeness)
        if np.mean(performance.local_likeness < limits.least_likeness) > _MOST_OFF_PATH:
            return None
        settling = joined and self._repertoire.encoding.rides
        flaw = performance.flaw(limits, settling)
        if flaw is None and not settling and self._has_dropped(performance, limits):
            flaw = SHIFTED
        completed = not flaw or flaw.kind != "aborted"
        confidence = min(max(fit.likeness / limits.likeness, 0), 1)
        return outcome._replace(completed=completed, confidence=confidence, flaw=flaw)

    def _with_beginning(self, start: int, fit: Fit) -> tuple[int, Fit] | None:
        """A cycle may have begun in movement that was too unlike it to be followed.

        None if too much of it was missed for it to count.
        """
        template, point, stop = fit.template, int(fit.path[0]), start + len(fit.path)
        began = start - round(point * len(fit.path) / (int(fit.path[-1]) - point + 1))
        unseen, negligible = max(self._accounted - began, 0), (1 - WHOLE) * len(template)
        if unseen > negligible or point > _LATEST_JOIN * len(template):
            return None
        frames = self._frames(began + unseen, stop)
        if frames.moving[: max(len(frames) - len(fit.path), 0) + 1].mean() >= 0.5:
            return began, template.fit(frames, from_anywhere=bool(unseen))
        return (start, fit) if point <= negligible else None

    def _has_dropped(self, performance: Performance, limits: CycleLimits) -> bool:
        """Drift lowers the likeness of all cycles, slowly. A shifted path lowers one's at once."""
        sees = self._repertoire.encoding.sees
        if performance.is_hidden or not performance.fit.frames.weights[:, sees].all():
            return False
        recent, own = (
            list(self._baselines),
            float(performance.baseline(limits.mismatch)[sees].mean()),
        )
        self._baselines.append(own)
        allowed = _SUDDEN * self._repertoire.tolerance
        return len(recent) >= _RECENT_CYCLES // 2 and own > float(np.median(recent)) + allowed

    def _shifted(self, movement: Outcome) -> Outcome | None:
        """A cycle whose whole path is a little off is too unlike its motion to be followed."""
        if movement.start < self._first:
            return None
        frames, found = self._frames(movement.start, movement.stop), []
        if frames.disturbed.any():
            return None
        for motion in self._repertoire.followed:
            limits = motion.limits.widened(self._repertoire.tolerance)
            timely = limits.shortest <= len(frames) / len(motion.template) <= limits.longest
            if timely and not motion.template.endless and limits.least_likeness > 0:
                fit = motion.template.fit(frames)
                alike = Performance(fit, self._rate_hz, limits.likeness).is_faintly_alike_throughout
                if alike and fit.is_whole and fit.likeness > self._repertoire.threshold - _NEAR:
                    found.append((min(fit.likeness / limits.likeness, 1), motion))
        if not found:
            return None
        confidence, motion = max(found, key=lambda pair: pair[0])
        return Outcome(movement.start, movement.stop, motion, True, confidence, SHIFTED)

    def _came_back(self, broken: Outcome) -> Outcome | None:
        """A wide detour late in a cycle loses the follower, though the cycle goes on to its end."""
        assert broken.motion
        limits = broken.motion.limits.widened(self._repertoire.tolerance)
        fit = broken.motion.template.fit(self._frames(broken.start, broken.stop))
        if not fit.is_whole or fit.likeness < self._repertoire.threshold - _NEAR:
            return None
        flaw = Performance(fit, self._rate_hz, limits.likeness).flaw(limits)
        if not flaw or flaw.kind != "off_path":
            return None
        confidence = min(fit.likeness / limits.likeness, 1)
        return broken._replace(completed=True, confidence=confidence, flaw=flaw)

    def _close_gap(self, stop: int) -> list[Outcome]:
        """Account for the frames up to `stop`, which belong to no passage."""
        first, rest = self._accounted, REST_S * self._rate_hz
        found = []
        if first < min(stop, self.moved_until):
            spans = movements_in(self._frames(first, stop).moving, REST_S, self._rate_hz)
            found = [Outcome(first + began, first + ended) for began, ended in spans]
        if broken := self._broken_off:
            way_back = found[0] if found and found[0].start < broken.stop + rest else None
            longest = _WAY_BACK * (broken.stop - broken.start) + rest
            if (
                way_back
                and self._frames(
                    broken.stop - _KEPT_FRAMES, broken.stop + _KEPT_FRAMES
                ).disturbed.any()
            ):
                found[0] = Outcome(broken.start, way_back.stop)  # the cycle's end was hidden
            elif way_back and (completed := self._came_back(broken._replace(stop=way_back.stop))):
                found[0] = completed
            elif way_back and way_back.stop - broken.stop <= longest:
                found[0] = broken._replace(stop=way_back.stop)
            elif way_back and broken.motion and not broken.motion.template.endless:
                found[0] = Outcome(broken.start, way_back.stop)  # it only began like the motion
            else:
                found.insert(0, broken)
        found = [each if each.motion else self._shifted(each) or each for each in found]
        self._broken_off, self._accounted = None, max(first, stop)
        while self._parts and self._first + len(self._parts[0]) < self._needed_from:
            self._first += len(self._parts.pop(0))
        return found

    @property
    def _needed_from(self) -> int:
        return (self._broken_off.start if self._broken_off else self._accounted) - _KEPT_FRAMES

    def _frames(self, start: int, stop: int) -> Frames:
        if len(self._parts) > 1:
            dropped = max(self._needed_from - self._first, 0)
            self._parts, self._first = [Frames.joined(self._parts)[dropped:]], self._first + dropped
        return self._parts[0][max(start - self._first, 0) : max(stop - self._first, 0)]
