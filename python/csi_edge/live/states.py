"""Whether the cell is running, has stopped or has no signal, from what recognition reports.

Work is known only some time after it began, and a wait becomes a stop only once it is too long.
So the spans since the last completed motion are provisional, and each report replaces them.
"""

import math
import time
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from csi_edge.events.activity import Activity, Internal, Progress, Wait, Worked
from csi_edge.events.messages import Event, Message, SignalLost, SignalRestored, Unknown
from csi_edge.history.states import NO_SIGNAL, RUNNING, STOPPED, Span

_LEAST_UNTAUGHT_STOP_S = 30.0
_RECENT_WAITS, _RECURRING_SHARE = 50, 0.1
_SAME_SIGNAL_S = 2.0  # one that starts afresh this soon, as with a new model, goes on
_SAME_CLOCK_S = 5.0
_REPORT_S = 1.0


@dataclass(frozen=True)
class StateSpans(Internal):
    """Each span replaces any earlier one with its start. One without length withdraws it."""

    type = "state_spans"
    spans: tuple[Span, ...]


class _Running(NamedTuple):
    """The latest span of work."""

    start: float
    worked_until: float
    wait: Wait  # that may follow

    def split(self, stop_end: float) -> list[Span]:
        stop_start = min(round(self.worked_until + self.wait.usual_s, 3), stop_end)
        return [Span(self.start, stop_start, RUNNING), Span(stop_start, stop_end, STOPPED)]

    def with_work(self, start: float, end: float, wait: Wait) -> tuple[list[Span], "_Running"]:
        """The spans that this work ends, and the one that it lies in."""
        if end <= self.worked_until:
            return [], self
        if start - self.worked_until <= self.wait.longest_s:
            return [], _Running(self.start, end, wait)
        return self.split(start), _Running(start, end, wait)


class _SeenWaits:
    """For a model without taught waits. A stop is twice as long as any wait that keeps coming."""

    def __init__(self) -> None:
        self.wait = Wait(0.0, _LEAST_UNTAUGHT_STOP_S)
        self._seconds: deque[float] = deque(maxlen=_RECENT_WAITS)

    def note(self, seconds: float) -> None:
        self._seconds.append(max(seconds, 0.0))
        ordered, last = sorted(self._seconds), len(self._seconds) - 1
        recurring = ordered[int((1 - _RECURRING_SHARE) * last)]
        self.wait = Wait(ordered[last // 2], max(2 * recurring, _LEAST_UNTAUGHT_STOP_S))


class _Watched:
    """The states of one unbroken signal."""

    def __init__(self, start: float, seen: _SeenWaits, was_stopped: bool) -> None:
        self.progress = Progress(start, 0.0)
        self._seen, self._was_stopped = seen, was_stopped
        self._start = start
        self._running: _Running | None = None  # until the first motion
        self._event_end: float | None = None
        self._may_miss_one = True

    @property
    def running(self) -> _Running:
        """The signal may have begun in a motion, which is then never told."""
        wait_s = self.progress.longest_wait_s or self._seen.wait.longest_s
        first_wait = Wait(0.0, self.progress.longest_motion_s + wait_s)
        return self._running or _Running(self._start, self._start, first_wait)

    def add_work(self, work: Worked) -> list[Span]:
        """Returns the spans that are now final."""
        if work.end <= self.running.worked_until:
            return []
        if self._event_end is not None:
            self._seen.note(work.start - self._event_end)
        self._event_end, self._may_miss_one = work.end, True
        final, start = list[Span](), work.start
        for halt, resumed in work.stalls:
            ended, self._running = self.running.with_work(start, halt, Wait(0.0, 0.0))
            final, start = final + ended, resumed
        ended, self._running = self.running.with_work(start, work.end, work.wait or self._seen.wait)
        return final + ended

    def add_unknown(self, unknown: Unknown) -> None:
        """One movement in the place of a cycle may be that cycle. More may be people at a jam."""
        running, self._event_end = self.running, None
        is_due = unknown.start - running.worked_until <= running.wait.longest_s
        is_short = unknown.end - unknown.start <= self.progress.longest_motion_s
        if is_due and is_short and self._may_miss_one and self._running:
            self._running = running._replace(worked_until=max(unknown.end, running.worked_until))
            self._may_miss_one = False

    def open_spans(self, now: float) -> tuple[list[Span], bool]:
        """Up to now, and whether the last one's state is known."""
        spans: list[Span] = []
        running, under_way = self.running, self.progress.under_way
        judged = max(self.progress.judged, now - self.progress.longest_motion_s)
        if under_way and under_way.advanced > running.worked_until:
            start, advanced, halt_s = under_way
            (spans, running), judged = running.with_work(start, advanced, Wait(0, halt_s)), now
        if judged - running.worked_until > running.wait.longest_s:
            return spans + running.split(now), True
        is_known = running.worked_until > self._start
        state = STOPPED if self._was_stopped and not is_known else RUNNING
        return [*spans, Span(running.start, now, state)], is_known


class CellStates:
    """Give it every message. `present` is None while a signal has shown neither work nor a stop."""

    def __init__(self, is_live: bool) -> None:
        self.present: Span | None = None
        self.now: float | None = None  # on the packets' clock, which runs on without them
        self._is_live = is_live
        self._watched: _Watched | None = None
        self._loss: Span | None = None
        self._is_withheld = False  # the loss is one of labels, while packets still come
        self._seen, self._was_stopped = _SeenWaits(), False
        self._open: list[Span] = []  # as last told
        self._now_at = 0.0  # when `now` was reached, on our steady clock
        self._lags: deque[float] = deque(maxlen=3)  # of the latest activities, behind that clock
        self._is_on_our_clock = False  # the loss

    def note(self, message: Message) -> list[Message]:
        match message:
            case SignalLost():
                self._is_withheld = False
                return [] if self._loss else self._lose(message.time)
            case SignalRestored():
                return self._begin(message.time)
            case Activity():
                return self._note_activity(message)
            case Event() if not self._loss:
                return self._add_work(Worked(message.time, message.start, message.end))
            case Worked() if not self._loss:
                return self._add_work(message)
            case Unknown() if self._watched:
                self._watched.add_unknown(message)
        return []

    def poll(self) -> list[Message]:
        """A live signal's loss lasts while no message comes."""
        if not (self._is_counting_on and time.monotonic() - self._now_at >= _REPORT_S):
            return []
        self._reach(now := self._clock())
        found, behind_s = self._tell(), time.time() - now
        if self._is_on_our_clock and abs(behind_s) > _SAME_CLOCK_S:  # which has been set
            found += self._start_loss(round(now + behind_s, 3))
        return found

    def finish(self) -> list[Message]:
        if self.now is not None:
            self._reach(self._clock())
        return self._tell()

    @property
    def _is_counting_on(self) -> bool:
        return self._is_live and self._loss is not None and not self._is_withheld

    def _clock(self) -> float:
        passed = time.monotonic() - self._now_at if self._is_counting_on else 0.0
        return round((self.now or 0.0) + passed, 3)

    def _reach(self, moment: float) -> None:
        self.now, self._now_at = moment, time.monotonic()

    def _note_activity(self, activity: Activity) -> list[Message]:
        found: list[Message] = []
        if self._loss and not self._is_withheld:
            return found
        if activity.is_withheld:
            if not self._loss:
                is_new = self.now is None
                found = self._lose(activity.signal_start if is_new else self._clock())
            self._is_withheld = True
        elif self._loss:
            found = self._begin(activity.time)
        elif self.now is None or activity.signal_start > self.now + _SAME_SIGNAL_S:
            found = self._begin(activity.signal_start)
        if self._watched:
            self._watched.progress = activity.progress
            self._lags.append(time.monotonic() - activity.time)
        self._reach(max(activity.time, self._clock()))
        return found + self._tell()

    def _add_work(self, work: Worked) -> list[Message]:
        found = [] if self._watched else self._begin(work.start)
        assert self._watched
        self._reach(max(work.time, self._clock()))
        return found + self._tell(self._watched.add_work(work))

    def _lose(self, moment: float) -> list[Message]:
        if not self._watched:
            return self._start_loss(moment)
        self.now = moment = max(moment, self._watched.running.worked_until)
        found = self._tell()
        self._was_stopped = bool(self._open) and self._open[-1].state == STOPPED
        # A loss is told some seconds after the last packet, and so is the last activity.
        return found + self._start_loss(moment, moment + min(self._lags, default=math.inf))

    def _start_loss(self, moment: float, steady_time: float = math.inf) -> list[Message]:
        self._watched, self._open, self._loss = None, [], Span(moment, moment, NO_SIGNAL)
        self.now, self._now_at = moment, min(steady_time, time.monotonic())
        self._is_on_our_clock = abs(self._clock() - time.time()) < _SAME_CLOCK_S
        return self._tell()

    def _begin(self, moment: float) -> list[Message]:
        found: list[Message] = []
        if self._loss:
            self.now = self._end_of_loss(self._loss, moment)
            found = self._tell()
        self._watched = _Watched(moment, self._seen, self._was_stopped)
        self._loss, self._is_withheld, self._open, self.present = None, False, [], None
        self._lags.clear()
        self._reach(moment)
        return found

    def _end_of_loss(self, loss: Span, restored: float) -> float:
        """A live signal may come back on another clock. Then the loss lasted as long as we saw.
        A recording that is piped in has one clock, but is quicker than ours."""
        seen_end = self._clock()
        is_ours = self._is_on_our_clock or abs(restored - time.time()) < _SAME_CLOCK_S
        has_stepped = self._is_live and is_ours and abs(restored - seen_end) > _SAME_CLOCK_S
        return seen_end if has_stepped or restored < loss.start else restored

    def _tell(self, final: list[Span] | None = None) -> list[Message]:
        if self.now is None:
            return []
        if self._watched:
            spans, is_known = self._watched.open_spans(self.now)
        else:
            assert self._loss
            spans, is_known = [self._loss._replace(end=max(self.now, self._loss.start))], True
        self.present = spans[-1] if is_known else None
        told, self._open = self._open, [each for each in spans if each.end > each.start]
        spans = [each for each in final or () if each.end > each.start] + self._open
        starts = {each.start for each in spans}
        withdrawn = [each._replace(end=each.start) for each in told if each.start not in starts]
        changed = tuple(each for each in withdrawn + spans if each not in told)
        return [StateSpans(self.now, changed)] if changed else []
