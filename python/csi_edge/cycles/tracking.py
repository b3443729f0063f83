"""Frames in, outcomes out: the follower's passages are joined into motions, and judged."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from csi_edge.cycles.frames import Floats, Frames
from csi_edge.cycles.judging import (
    GONE,
    PATH_REACH,
    TIME_REACH,
    Alignment,
    Flaw,
    aborted_at,
    flaw_of,
    off_path,
    stalled_at,
)
from csi_edge.cycles.movement import RECENT_CYCLES, Surroundings
from csi_edge.cycles.outcomes import Done, Outcome, Untaught
from csi_edge.cycles.parts import STALL_ALARM_S, PartCounter
from csi_edge.cycles.program import LONGEST_CYCLE_S, REST_S, Cell, Step
from csi_edge.cycles.template import POINTS_PER_FRAME, WHOLE, Passage, Points, passages_in

_LONGEST_UNKNOWN_S = 60  # a longer one is reported in parts
_WAY_BACK = 1.5  # times as long as the way there, and a rest, at most
_WEAK = 0.75  # of the usual strength


@dataclass
class _Attempt:
    """A motion under way. The follower may lose it and find it again, in several passages."""

    step: Step
    passages: list[Passage]
    point: int  # the last clear progress was to this point,
    progressed: int  # at this frame
    start: int | None = None  # once it has been told

    @property
    def span(self) -> tuple[int, int]:
        """The points."""
        return int(self.passages[0].path[0]), int(self.passages[-1].path[-1])


def _is_chance(now: _Attempt, step: Step, path: Points) -> bool:
    """A short passage far from where the robot was, in a movement that has left the path."""
    third = len(step.motion.template) / 3
    is_near = now.step is step and -PATH_REACH <= path[0] - now.span[1] < 2 * third
    return bool(not is_near and path[0] > PATH_REACH and path[-1] - path[0] < third)


def _lingering(points: Points) -> int:
    """The frames by which a path may have begun too early, while the robot still rested.

    Its first few points get no more time than the next few do.
    """
    still, near, further = np.searchsorted(
        points, points[0] + np.array([2, TIME_REACH, 2 * TIME_REACH])
    )
    return int(max(still - 1, near - 2 * min(further - near, 2 * TIME_REACH) - 2, 0))


class CycleTracker:
    """Follows one unbroken signal."""

    def __init__(self, cell: Cell) -> None:
        self._cell, self._rate_hz = cell, cell.encoding.rate_hz
        self._follower, self._parts = cell.follower(), PartCounter(cell)
        self._templates = [step.motion.template for step in cell.steps]
        self._kept: list[Frames] = []
        self._first = self._decided = self.end = 0  # of the frames that are kept
        self._accounted = 0  # all earlier frames belong to an outcome, or to none for good
        self._attempt: _Attempt | None = None
        self._found: list[Outcome] = []
        self._levels: deque[float] = deque(maxlen=RECENT_CYCLES)  # of the completed motions
        self._gains: deque[float] = deque(maxlen=RECENT_CYCLES)
        self.surroundings = Surroundings(cell)
        self.room_changed = False
        self._led_from, self._led_at = -1, 0  # the leading path was last clearly elsewhere
        self._on_point, self._on_at = -1, 0  # and last on any template
        # For each of the latest movements, whether it failed to follow a motion, its pace aside.
        self._misfits: deque[bool] = deque(maxlen=RECENT_CYCLES)

    @property
    def position(self) -> tuple[Step, int] | None:
        """The motion under way, and its point."""
        if self.surroundings.is_elsewhere:
            return None
        # An endless program only touches the background between two laps.
        lapping = self.end - self._on_at < REST_S / 2 * self._rate_hz
        place = self._cell.place_of(self._on_point) if lapping else None
        return place if place and (self._on_at == self.end or place[0].program.endless) else None

    @property
    def accounted(self) -> int:
        """No outcome that is still to come begins before this frame."""
        return self._accounted

    @property
    def under_way(self) -> tuple[Step, int, int, int] | None:
        """A motion that has been followed from its start for too long to be chance: its first
        frame, the frame of its last clear progress, and the point that it had then reached."""
        if (now := self._attempt) is None:
            return None
        first, last = map(now.step.motion.share, now.span)
        if first > 1 - WHOLE or last - first < 2 * (1 - WHOLE) or self.is_in_doubt:
            return None
        return now.step, now.passages[0].trimmed().start, now.progressed, now.point

    @property
    def is_moving(self) -> bool:
        """Beside another machine, only the template may show that the robot moves."""
        advances = self._led_from >= 0 and self.end - self._led_at < REST_S * self._rate_hz
        return advances or self.surroundings.moves

    @property
    def is_in_doubt(self) -> bool:
        """Whether the room has changed so far that the robot is not to blame for what is seen."""
        weakest = min(step.motion.weakest for step in self._cell.steps)
        is_faint = self._usual_level() < WHOLE * weakest
        return self.room_changed and (is_faint or sum(self._misfits) > RECENT_CYCLES // 4)

    @property
    def has_seen_movement(self) -> bool:
        return bool(self._misfits)

    def push(self, frames: Frames) -> list[Outcome]:
        self._kept.append(frames)
        self.end += len(frames)
        self.surroundings.note_frames(frames)
        points, gains = self._follower.push(frames.values, frames.heard)
        leader = self._follower.leader
        if leader >= 0:
            self._on_point, self._on_at = leader, self.end
        if leader < 0 or abs(leader - self._led_from) > PATH_REACH // 2:
            self._led_from, self._led_at = leader, self.end
        if len(points):
            self._take(points, gains)
            self._watch()
        found, self._found = self._found, []
        return found

    def finish(self) -> list[Outcome]:
        """A cycle that the signal's end cuts short is no outcome."""
        self._take(*self._follower.undecided())
        self._watch()
        if self._attempt and self._is_through(self._attempt):
            self._end(self._attempt, self.end)
        if not self._attempt:
            self._close_gap(self.end)
        return self._found

    def _take(self, points: Points, gains: Floats) -> None:
        points = self._cell.without_rests(points)
        for passage in passages_in(points, gains, self._templates, self._decided):
            step, path, now = self._cell.steps[passage.template], passage.path, self._attempt
            if now and _is_chance(now, step, path):
                continue
            if now and (now.step is not step or path[0] < now.span[1] - PATH_REACH):
                self._end(now, passage.trimmed().start)
            if not self._attempt and path[-1] - path[0] < POINTS_PER_FRAME:
                continue
            now = self._attempt = self._attempt or _Attempt(step, [], int(path[0]), passage.start)
            now.passages.append(passage)
            if path[-1] > now.point + PATH_REACH // 2:
                now.point = int(path[-1])
                now.progressed = passage.start + int(np.searchsorted(path, now.point - 1))
            if path[-1] >= len(step.motion.template) - 2 * POINTS_PER_FRAME:
                self._end(now, passage.stop)
        self._decided += len(points)

    def _watch(self) -> None:
        """What can be told without waiting for the next motion, which may never come."""
        now, decided = self._attempt, self._decided
        if now is None:
            self._close_gap(decided, is_open=True)
            self._found += self._parts.resting(decided)
            return
        motion, rest = now.step.motion, REST_S * self._rate_hz
        allowed = motion.usual.longest_delay[now.span[1]] * self._cell.tolerance
        late_s = (decided - now.progressed - allowed) / self._rate_hz
        if late_s < REST_S:
            return
        if self._is_through(now) or late_s > 3 * LONGEST_CYCLE_S:
            self._end(now, decided)
        elif now.start is None:
            left = self._left_at(now)
            moved = self._movements(left, decided)
            if moved and moved[0][0] < left + rest:  # it did not stand where it left the path
                if (
                    decided - moved[0][1] > rest
                    or late_s > self._cell.seconds(motion) + STALL_ALARM_S
                ):
                    self._end(now, decided)
            elif late_s > STALL_ALARM_S and self.is_in_doubt:
                self._attempt = None
            elif late_s > STALL_ALARM_S:
                self._tell_lasting_stall(now, (decided - now.progressed) / self._rate_hz)

    def _left_at(self, now: _Attempt) -> int:
        """The frame at which it was last on its path. The follower goes on for a while after
        that, on chance resemblances. Where the path varies or the robot stands, no gain is due."""
        template = now.step.motion.template
        is_fixed = template.moves & ~template.varies
        toll = GONE * float(np.median(self._gains or [now.step.motion.gain])) * is_fixed
        times = np.concatenate([np.arange(each.start, each.stop) for each in now.passages])
        path, gains = (np.concatenate([each[n] for each in now.passages]) for n in (2, 3))
        scores = np.cumsum(
            gains
            - toll[path]
            * np.diff(path, prepend=path[0]).clip(0, POINTS_PER_FRAME)
            / POINTS_PER_FRAME
        )
        return int(times[np.argmax(scores > scores.max() - 1)]) + 1

    def _tell_lasting_stall(self, now: _Attempt, stood_s: float) -> None:
        motion, point = now.step.motion, now.span[1]
        start, path = self._path_of(now)
        if path[0] > 0 or motion.share(point) - 2 * motion.share(now.span[0]) < 1 - WHOLE:
            self._attempt = None  # only a chance resemblance
            return
        now.start = start
        self._close_gap(start)
        flaw = stalled_at(motion.share(point), stood_s, lasts=True)
        self._found += self._parts.unfinished(now.step, start, self._decided, flaw)

    def _is_through(self, now: _Attempt) -> bool:
        return now.span[1] >= (1 + WHOLE) / 2 * len(now.step.motion.template)

    def _path_of(self, now: _Attempt) -> tuple[int, Points]:
        """Its first frame, and the point of each from there, also where the follower had lost it.

        It may have begun in frames that were too unlike it to be followed, if there was time.
        """
        times = np.concatenate([np.arange(each.start, each.stop) for each in now.passages])
        points = np.maximum.accumulate(np.concatenate([each.path for each in now.passages]))
        first, dropped = _lingering(points), _lingering(-points[::-1])
        kept = slice(first, max(len(points) - dropped, first + 1))
        times, points = times[kept], points[kept]
        done = now.step.motion.done
        began = int(times[0] - done[points[0]])
        if began >= self._accounted - (1 - WHOLE) * done[-1] or now.start is not None:
            began = max(began, self._accounted, self._first) if now.start is None else now.start
            times, points = np.r_[min(began, times[0] - 1), times], np.r_[0, points]
        start = max(int(times[0]), self._first)
        path = np.interp(np.arange(start, max(times[-1], start) + 1), times, points)
        return start, np.rint(path).astype(np.int32)

    def _end(self, now: _Attempt, until: int) -> None:
        """Whatever is not told here is left to `_close_gap`, as an untaught movement."""
        self._attempt, (start, path), motion = None, self._path_of(now), now.step.motion
        missed, stop = motion.share(int(path[0])), start + len(path)
        followed = sum(int(each.path[-1] - each.path[0]) for each in now.passages)
        if followed < (1 - WHOLE) * len(motion.template):
            return
        if missed > 1 - WHOLE and self._accounted == 0:
            self._accounted = stop  # it began before the signal did
        elif self._is_through(now) and missed < GONE:
            self._gains.append(max(each.gain(motion.template) for each in now.passages))
            self._complete(now.step, start, path)
        elif motion.share(now.span[0]) <= 1 - WHOLE:
            self._break_off(now, start, path, until)

    def _complete(self, step: Step, start: int, path: Points) -> None:
        motion, stop, tolerance = step.motion, start + len(path), self._cell.tolerance
        aligned = Alignment(motion.template, self._frames(start, stop), path)
        if aligned.level < GONE * motion.weakest or self.surroundings.is_elsewhere:
            return
        excess = (aligned.unexplained - motion.usual.unexplained)[aligned.passed]
        self.surroundings.note_cycle(float(np.median(excess)))
        strange = self.surroundings.exceeds(
            aligned.errors - 2 * np.quantile(motion.usual.unexplained, 1 / 3), aligned.frames.heard
        )
        self._levels.append(aligned.level)
        judges_path = not (self.is_in_doubt or motion.is_loose)
        flaw = flaw_of(aligned, motion, strange, tolerance, self._rate_hz, judges_path)
        if judges_path and not flaw:
            flaw = self._shift(aligned, step)
        self._close_gap(start)
        self._misfits.append(bool(flaw and flaw.kind not in ("slow", "fast")))
        if self.is_in_doubt:
            flaw = None
        self._accounted = stop
        if flaw and flaw.kind == "aborted":
            self._found += self._parts.unfinished(step, start, stop, flaw)
        else:
            self._found += self._parts.done(Done(start, stop, step, aligned), flaw)

    def _usual_level(self) -> float:
        return float(np.median(self._levels)) if self._levels else 0

    def _shift(self, aligned: Alignment, step: Step) -> Flaw | None:
        """Drift weakens all cycles, slowly. A shifted path weakens one at once."""
        if (missed := step.motion.share(int(aligned.path[0]))) > 1 - WHOLE:
            return off_path(0, missed, "skipped")
        least = min(self._usual_level(), step.motion.weakest) * _WEAK**self._cell.tolerance
        return off_path(0, 1) if aligned.level < least else None

    def _break_off(self, now: _Attempt, start: int, path: Points, until: int) -> None:
        """The robot has left the path and not been found on it again."""
        motion, rest = now.step.motion, REST_S * self._rate_hz
        path = path[: max(self._left_at(now) - start, 1)]
        share, left = motion.share(int(path[-1])), start + len(path)
        if share <= 1 - WHOLE or motion.is_loose or self.is_in_doubt:
            return
        moved = [
            each
            for each in self._movements(left, until)
            if each[0] < max(left, now.progressed) + rest
        ]
        stop = moved[-1][1] if moved else left
        usual = motion.done[-1] - motion.done[path[-1]], motion.done[path[-1]]
        lateness = (stop - left) / max(usual[0] * len(path) / usual[1], 1)
        earliest = GONE if motion.varies_from(int(path[-1])) else WHOLE
        # It went on by another way, or what remains of it is too faint to be followed.
        if (share > WHOLE / 2 and earliest < lateness < 2) or (share > WHOLE**2 and lateness < 2):
            stop = min(max(stop, left + round(usual[0])), max(until, left + 1))
            onward = np.linspace(path[-1], len(motion.template) - 1, stop - left)
            self._complete(now.step, start, np.r_[path, onward.astype(np.int32)])
        # With a longer way back than that, it only began like the motion.
        elif (
            stop - left < _WAY_BACK * len(path) + rest or now.step.place or now.step.program.endless
        ):
            self._close_gap(start)
            self._accounted = stop
            self._misfits.append(True)
            self._found += self._parts.unfinished(now.step, start, stop, aborted_at(share))

    def _close_gap(self, stop: int, is_open: bool = False) -> None:
        """Accounts for the frames up to `stop`, which belong to no motion.

        If the gap `is_open`, its last movement may go on, and is left for later.
        """
        moved, rest = self._movements(self._accounted, stop), round(REST_S * self._rate_hz)
        if is_open:
            stop -= 2 * rest
            if moved and moved[-1][1] > stop + rest:
                is_long = stop - moved[-1][0] > _LONGEST_UNKNOWN_S * self._rate_hz
                stop = moved[-1][1] if is_long else moved.pop()[0] - rest
        self._misfits += [True] * len(moved)
        self._found += [Untaught(*each) for each in moved]
        self._accounted = max(self._accounted, stop, *(each[1] for each in moved))
        while len(self._kept) > 1 and self._first + len(self._kept[0]) < self._accounted:
            self._first += len(self._kept.pop(0))

    def _movements(self, start: int, stop: int) -> list[tuple[int, int]]:
        start = max(start, self._first)
        if stop - start < PATH_REACH:
            return []
        found = self.surroundings.movements(self._frames(start, stop))
        return [(start + began, start + ended) for began, ended in found]

    def _frames(self, start: int, stop: int) -> Frames:
        if len(self._kept) > 1:
            dropped = min(max(self._accounted - self._first, 0), start - self._first)
            self._kept, self._first = [Frames.joined(self._kept)[dropped:]], self._first + dropped
        return self._kept[0][start - self._first : stop - self._first]
