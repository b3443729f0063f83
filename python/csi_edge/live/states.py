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
_SAME_SIGNAL_S = 2.0  # a signal that restarts this soon, as with a new model, is the same one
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
    wait: Wait  # how long the robot may wait after that

    def split(self, stop_end: float) -> list[Span]:
        stop_start = min(round(self.worked_until + self.wait.usual_s, 3), stop_end)
        return [Span(self.start, stop_start, RUNNING), Span(stop_start, stop_end, STOPPED)]

    def with_work(self, start: float, end: float, wait: Wait) -> tuple[list[Span], "_Running"]:
        """Adds work from `start` to `end`. If the wait before it was too long, that was a stop: the
        finished spans are returned, with a new span of work. Otherwise this span grows."""
        if end <= self.worked_until:
            return [], self
        if start - self.worked_until <= self.wait.longest_s:
            return [], _Running(self.start, end, wait)
        return self.split(start), _Running(start, end, wait)


class _ObservedWaits:
    """Limits for a model without taught waits. A wait is a stop if it lasts over 30 s, and over
    twice as long as nine in ten of the recent waits."""

    def __init__(self) -> None:
        self.wait = Wait(0.0, _LEAST_UNTAUGHT_STOP_S)
        self._seconds: deque[float] = deque(maxlen=_RECENT_WAITS)

    def note(self, seconds: float) -> None:
        self._seconds.append(max(seconds, 0.0))
        ordered, last = sorted(self._seconds), len(self._seconds) - 1
        recurring = ordered[int((1 - _RECURRING_SHARE) * last)]
        self.wait = Wait(ordered[last // 2], max(2 * recurring, _LEAST_UNTAUGHT_STOP_S))


class _UnbrokenSignal:
    """The states of one unbroken signal."""

    def __init__(self, start: float, seen: _ObservedWaits, was_stopped: bool) -> None:
        self.progress = Progress(start, 0.0)
        self._observed, self._was_stopped = seen, was_stopped
        self._start = start
        self._running: _Running | None = None  # until the first motion
        self._event_end: float | None = None
        self._may_excuse_unknown = True

    @property
    def running(self) -> _Running:
        """The latest span of work. Before the first motion, the allowed wait is longer by one
        motion, because a motion that the signal began in is never reported."""
        wait_s = self.progress.longest_wait_s or self._observed.wait.longest_s
        first_wait = Wait(0.0, self.progress.longest_motion_s + wait_s)
        return self._running or _Running(self._start, self._start, first_wait)

    def add_work(self, work: Worked) -> list[Span]:
        """Returns the spans that are now final."""
        if work.end <= self.running.worked_until:
            return []
        if self._event_end is not None:
            self._observed.note(work.start - self._event_end)
        self._event_end, self._may_excuse_unknown = work.end, True
        final, start = list[Span](), work.start
        for halt, resumed in work.stalls:
            ended, self._running = self.running.with_work(start, halt, Wait(0.0, 0.0))
            final, start = final + ended, resumed
        ended, self._running = self.running.with_work(
            start, work.end, work.wait or self._observed.wait
        )
        return final + ended

    def add_unknown(self, unknown: Unknown) -> None:
        """Counts one unknown movement as work if it comes when a cycle is due, since it may be a
        cycle that was not recognised. A second one in a row does not count: that may be people
        clearing a jam."""
        running, self._event_end = self.running, None
        is_due = unknown.start - running.worked_until <= running.wait.longest_s
        is_short = unknown.end - unknown.start <= self.progress.longest_motion_s
        if is_due and is_short and self._may_excuse_unknown and self._running:
            self._running = running._replace(worked_until=max(unknown.end, running.worked_until))
            self._may_excuse_unknown = False

    def open_spans(self, now: float) -> tuple[list[Span], bool]:
        """The provisional spans up to now, and whether the last one's state is known."""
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
    """Turns recognition's messages, of which it needs all, into `StateSpans`.

    `present` is the span that holds now. It is None while a new signal has shown neither work nor a
    stop.
    """

    def __init__(self, is_live: bool) -> None:
        self.present: Span | None = None
        self.now: float | None = None  # on the packets' clock, which runs on without them
        self._is_live = is_live
        self._signal: _UnbrokenSignal | None = None
        self._loss: Span | None = None
        self._is_withheld = False  # packets still come, but from another channel or transmitter
        self._observed, self._was_stopped = _ObservedWaits(), False
        self._open: list[Span] = []  # the provisional spans, as last sent
        self._worked_at: float | None = None  # an event of this time has had its own `Worked`
        self._now_at = 0.0  # when `now` was reached, on our steady clock
        # Our steady clock less the packets' time, for each of the latest Activity messages.
        self._lags: deque[float] = deque(maxlen=3)
        self._loss_is_on_our_clock = False  # and not on that of a recording

    def note(self, message: Message) -> list[Message]:
        match message:
            case SignalLost():
                self._is_withheld = False
                return [] if self._loss else self._lose(message.time)
            case SignalRestored():
                return self._begin(message.time)
            case Activity():
                return self._note_activity(message)
            case Event() if not (self._loss or message.time == self._worked_at):
                return self._add_work(Worked(message.time, message.start, message.end))
            case Worked() if not self._loss:
                self._worked_at = message.time
                return self._add_work(message)
            case Unknown() if self._signal:
                self._signal.add_unknown(message)
        return []

    def poll(self) -> list[Message]:
        """Lengthens a live signal's loss once a second, since no messages come during it."""
        if not (self._is_timed_by_us and time.monotonic() - self._now_at >= _REPORT_S):
            return []
        self._reach(now := self._clock())
        found, behind_s = self._changed_spans(), time.time() - now
        if self._loss_is_on_our_clock and abs(behind_s) > _SAME_CLOCK_S:  # the clock was set
            found += self._start_loss(round(now + behind_s, 3))
        return found

    def finish(self) -> list[Message]:
        if self.now is not None:
            self._reach(self._clock())
        return self._changed_spans()

    @property
    def _is_timed_by_us(self) -> bool:
        return self._is_live and self._loss is not None and not self._is_withheld

    def _clock(self) -> float:
        passed = time.monotonic() - self._now_at if self._is_timed_by_us else 0.0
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
        if self._signal:
            self._signal.progress = activity.progress
            self._lags.append(time.monotonic() - activity.time)
        self._reach(max(activity.time, self._clock()))
        return found + self._changed_spans()

    def _add_work(self, work: Worked) -> list[Message]:
        found = [] if self._signal else self._begin(work.start)
        assert self._signal
        self._reach(max(work.time, self._clock()))
        return found + self._changed_spans(self._signal.add_work(work))

    def _lose(self, moment: float) -> list[Message]:
        if not self._signal:
            return self._start_loss(moment)
        self.now = moment = max(moment, self._signal.running.worked_until)
        found = self._changed_spans()
        self._was_stopped = bool(self._open) and self._open[-1].state == STOPPED
        # A loss is reported some seconds after the last packet. The usual lag between the two
        # clocks gives that packet's time on our steady clock, from which the loss is counted.
        return found + self._start_loss(moment, moment + min(self._lags, default=math.inf))

    def _start_loss(self, moment: float, steady_time: float = math.inf) -> list[Message]:
        self._signal, self._open, self._loss = None, [], Span(moment, moment, NO_SIGNAL)
        self.now, self._now_at = moment, min(steady_time, time.monotonic())
        self._loss_is_on_our_clock = abs(self._clock() - time.time()) < _SAME_CLOCK_S
        return self._changed_spans()

    def _begin(self, moment: float) -> list[Message]:
        found: list[Message] = []
        if self._loss:
            self.now = self._end_of_loss(self._loss, moment)
            found = self._changed_spans()
        self._signal = _UnbrokenSignal(moment, self._observed, self._was_stopped)
        self._loss, self._is_withheld, self._open, self.present = None, False, [], None
        self._lags.clear()
        self._reach(moment)
        return found

    def _end_of_loss(self, loss: Span, restored: float) -> float:
        """When the loss ended, on the clock that it began on.

        A live signal may come back on another clock, as after a reboot. The loss then lasted as
        long as our steady clock measured. A recording that is piped in comes faster than real time,
        so its own times are believed.
        """
        seen_end = self._clock()
        is_ours = self._loss_is_on_our_clock or abs(restored - time.time()) < _SAME_CLOCK_S
        has_stepped = self._is_live and is_ours and abs(restored - seen_end) > _SAME_CLOCK_S
        return seen_end if has_stepped or restored < loss.start else restored

    def _changed_spans(self, final: list[Span] | None = None) -> list[Message]:
        """A message with the spans that are new, changed or withdrawn since the last one."""
        if self.now is None:
            return []
        if self._signal:
            spans, is_known = self._signal.open_spans(self.now)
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
