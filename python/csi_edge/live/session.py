"""A running recogniser between a source of packets and its outputs."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from csi_edge.errors import blaming, warn_again
from csi_edge.events.messages import Degraded, Drift, Message, SignalLost, SignalRestored, Status
from csi_edge.firmware_tools.packet import Packet, follow_wall_clock
from csi_edge.firmware_tools.sources import PacketSource
from csi_edge.history.calendar import Calendar, PlannedTime
from csi_edge.live.alarm import NoCycleAlarm
from csi_edge.live.cell import CellMonitor
from csi_edge.live.model_file import ModelFileWatch, Successor, is_reported
from csi_edge.live.outputs.base import Output
from csi_edge.live.recognizer import Recognizer

_POLL_S, _WATCH_S, _WAIT_S = 0.1, 1.0, 0.01
_REPLAY_BACKLOG = 0.1  # of an output's queue, above which a replay waits
_PACKETS_AT_ONCE = 128  # few enough that a motion's signal is still buffered when its clip is cut
_MODEL = "model"  # its key among the problems

T = TypeVar("T")


def _pieces(batch: Sequence[Packet]) -> Iterator[Sequence[Packet]]:
    return (batch[n : n + _PACKETS_AT_ONCE] for n in range(0, len(batch), _PACKETS_AT_ONCE))


class Session:
    def __init__(
        self, recognizer: Recognizer, source: PacketSource, alarm: NoCycleAlarm | None = None
    ) -> None:
        self.recognizer, self.source, self.alarm = recognizer, source, alarm
        self.outputs: list[Output] = []
        self.model_file: ModelFileWatch | None = None
        self._cell = CellMonitor(recognizer.model, source.is_live)
        self._successor: Successor | None = None
        self._reported_until: float | None = None  # by the model before this one
        self._standing: set[str] = set()  # the types of the notices that have not been withdrawn
        self._earlier_packets, self._earlier_dropped = 0, Counter[str]()  # of earlier models
        self._is_stopping = False
        self._watch_at = 0.0
        self._problems: dict[str, str] = {}

    def follow_calendar(self, calendar: Calendar) -> None:
        self._cell.planned = PlannedTime(calendar)
        if self.alarm:
            self.alarm.planned = self._cell.planned

    def now(self) -> float:
        """On the packets' clock, which for a recording is not ours. For any thread."""
        now = self._cell.states.now
        return time.time() if now is None else now

    def run(self, status_every_s: float) -> None:
        """Until the source ends, or `stop` is called."""
        poll_at, status_at = 0.0, time.monotonic() + (status_every_s or math.inf)
        for batch in self.source:
            for device in self.source.take_interrupted():
                self.send(self._recognise(Recognizer.interrupt, device))
            for part in (batch,) if self.source.is_live else _pieces(batch):
                if found := self._recognise(Recognizer.feed, part):
                    self.send(found)
                    if not self.source.is_live:
                        self._wait_for_outputs(_REPLAY_BACKLOG)
            self.source.expect(self.recognizer.awaited_ns)
            if (now := time.monotonic()) >= poll_at:
                poll_at = now + _POLL_S
                follow_wall_clock()
                found = self._recognise(Recognizer.poll, now) if self.source.is_live else []
                if now >= status_at:
                    status_at = now + status_every_s
                    found.append(self.status())
                self.send(found)
                self._watch()
            if self._is_stopping:
                break
        had_signal, found = self.recognizer.is_receiving, self.recognizer.finish()
        if not self._is_stopping:
            with blaming(self.source.name):
                self.recognizer.require_signal()
        self.send(found)
        self._deliver(self._cell.states.finish())
        self.send([replace(self.status(), signal=had_signal)])
        self._wait_for_outputs(0)

    def stop(self) -> None:
        """May be called from a signal handler."""
        self._is_stopping = True

    def send(self, messages: Sequence[Message]) -> None:
        for each in messages:
            self._note_notice(each)
        messages = self._cell.follow(messages)
        if self.alarm:
            messages = self.alarm.follow(messages, self.source.is_live, self._cell.states.now)
        self._deliver(messages)

    def _note_notice(self, message: Message) -> None:
        match message:
            case SignalLost():
                self._standing.add(message.type)
                self._reported_until = None  # the signal may come back on an earlier clock
            case SignalRestored():
                self._standing.discard(SignalLost.type)
            case Drift(_, remarks) | Degraded(_, remarks):
                (self._standing.add if remarks else self._standing.discard)(message.type)

    def _deliver(self, messages: Sequence[Message]) -> None:
        for output in self.outputs:
            output.send(messages)

    def _recognise(self, step: Callable[[Recognizer, T], list[Message]], given: T) -> list[Message]:
        found = step(self.recognizer, given)
        if self._reported_until is not None:
            found = [each for each in found if not is_reported(each, self._reported_until)]
        if not (successor := self._successor):
            return found
        successor.follow(found, step(successor.recognizer, given))
        if not successor.can_take_over(self.recognizer):
            return found
        self.send(found)
        return self._take_up(successor)

    def _take_up(self, successor: Successor) -> list[Message]:
        old, new = self.recognizer, successor.recognizer
        self._earlier_packets += old.packets - new.packets
        self._earlier_dropped += old.dropped - new.dropped
        self.recognizer, self._successor, self._reported_until = new, None, successor.reported_until
        self._cell.take_up(new.model)
        for output in self.outputs:
            output.take_up(new)
        return successor.first_messages(old, self._standing)

    def _model_problem(self) -> str:
        if self._successor:
            return self._successor.problem
        return self.model_file.problem if self.model_file else ""

    def status(self) -> Status:
        recognizer = self.recognizer
        relays = {each.receiver: each.clock_offset_s for each in self.source.senders()}
        receivers = [
            {
                **each._asdict(),
                "rate_hz": each.rate_hz and round(each.rate_hz, 1),
                "clock_offset_s": (offset := relays.get(each.receiver)) and round(offset, 3),
            }
            for each in recognizer.links()
        ]
        dropped = self.source.dropped + self._earlier_dropped + recognizer.dropped
        for output in self.outputs:
            dropped += output.dropped()
        problems = {each.name: problem for each in self.outputs if (problem := each.problem)}
        if problem := self._model_problem():
            problems[_MODEL] = problem
        now, packets = round(time.time(), 3), self._earlier_packets + recognizer.packets
        return Status(now, recognizer.is_receiving, packets, receivers, dict(dropped), problems)

    def _wait_for_outputs(self, backlog: float) -> None:
        """Waits until the outputs have caught up. Only call it where no packets can be missed
        meanwhile: with a file, or after the last packet."""
        while not self._is_stopping and any(each.backlog > backlog for each in self.outputs):
            time.sleep(_WAIT_S)
            self.send([])
            self._watch(is_waiting=True)

    def _watch(self, is_waiting: bool = False) -> None:
        if (now := time.monotonic()) < self._watch_at:
            return
        if self.model_file and (loaded := self.model_file.check()):
            self._successor = Successor(loaded)
            warn_again("the model file has changed; the new model takes over between two cycles")
        self._watch_at, status = now + _WATCH_S, self.status()
        if is_waiting and any(each.backlog and each.problem for each in self.outputs):
            status = replace(status, signal=False)  # nothing is being recognised
        for output in self.outputs:
            output.watch(status)
            problem = status.problems.get(output.name)
            if problem != self._problems.get(output.name) and not output.warns_itself:
                warn_again(f"{output.name}: {problem or 'works again'}")
        if (problem := status.problems.get(_MODEL)) and problem != self._problems.get(_MODEL):
            warn_again(problem)
        self._problems = status.problems
