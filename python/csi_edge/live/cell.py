"""What recognition's messages mean for the cell: its parts, cycle times and state."""

from collections.abc import Sequence
from dataclasses import dataclass

from csi_edge.events.activity import Internal, Worked
from csi_edge.events.messages import Event, Message, Part, SignalLost, SignalRestored
from csi_edge.history.calendar import Calendar, PlannedTime
from csi_edge.live.states import CellStates
from csi_edge.runtime import Model


@dataclass(frozen=True)
class TimedEvent(Internal):
    """Sent after each event. A cycle time is None for the first event after a start or a signal
    loss, since cycles may have gone unseen."""

    type = "timed_event"
    event: Event
    cycle_s: float | None  # from the start of the last event with the same label
    cell_cycle_s: float | None  # from the start of the last event
    stalled_s: float
    is_part: bool


@dataclass(frozen=True)
class TimedPart(Internal):
    """Sent after each part. For a model without programs, each event is a part."""

    type = "timed_part"
    part: Part
    cycle_s: float | None  # from the start of the last part
    taught_s: float | None
    is_event: bool


@dataclass(frozen=True)
class StateChanged(Internal):
    type = "state"
    state: str | None  # None while a new signal has shown neither work nor a stop
    since: float | None
    planned: bool | None  # whether the calendar wants the cell to work now


class CellMonitor:
    def __init__(self, model: Model | None, is_live: bool = False) -> None:
        self.states = CellStates(is_live)
        self.planned = PlannedTime(Calendar())
        self.take_up(model)
        self._starts: dict[tuple[str, str | None], float] = {}  # the latest, by type and label
        self._worked: Worked | None = None
        self._state: tuple[str | None, float | None, bool] | None = None

    def take_up(self, model: Model | None) -> None:
        self._events_are_parts = not (model and model.has_programs)
        self._taught_s = model.taught_cycle_times if model else {}

    def follow(self, messages: Sequence[Message]) -> list[Message]:
        """Returns the same messages, with the timed events, timed parts and states that they lead
        to."""
        found: list[Message] = []
        for each in messages:
            spans = self.states.note(each)
            if isinstance(each, SignalRestored):  # so that the loss has its length by then
                found += *spans, each
            else:
                found += each, *self._timed(each), *spans
            found += self._state_change() if spans else ()
        return found + self.states.poll() + self._state_change()

    def _timed(self, message: Message) -> list[Message]:
        match message:
            case SignalLost():
                self._starts.clear()
            case Worked():
                self._worked = message
            case Part(at, program, start):
                cycle_s = self._cycle_time(Part.type, None, start)
                return [TimedPart(at, message, cycle_s, self._taught_s.get(program), False)]
            case Event():
                return self._timed_event(message)
        return []

    def _timed_event(self, event: Event) -> list[Message]:
        at, label, start = event.time, event.label, event.start
        is_own = self._worked and start <= self._worked.start < event.end
        stalls = self._worked.stalls if self._worked and is_own else ()
        stalled_s = round(sum(resumed - halt for halt, resumed in stalls), 3)
        own_s, cell_s = (self._cycle_time(Event.type, key, start) for key in (label, None))
        timed = TimedEvent(at, event, own_s, cell_s, stalled_s, self._events_are_parts)
        if not self._events_are_parts:
            return [timed]
        return [timed, TimedPart(at, Part(at, label, start, event.end, True), cell_s, None, True)]

    def _cycle_time(self, kind: str, label: str | None, start: float) -> float | None:
        before, self._starts[kind, label] = self._starts.get((kind, label), start), start
        return round(start - before, 3) if start > before else None

    def _state_change(self) -> list[Message]:
        now, present = self.states.now, self.states.present
        if now is None:
            return []
        is_planned = self.planned.began(now) is not None
        state = (present.state, present.start, is_planned) if present else (None, None, is_planned)
        told, self._state = self._state, state
        # The start of a span moves a little when the motion that began it is completed.
        return [] if told and told[::2] == state[::2] else [StateChanged(now, *state)]
