"""Cuts the signal of each deviation and unknown for the history, and of a good cycle at times."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from csi_edge.events.messages import Deviation, Event, Message, Unknown
from csi_edge.history.writer import Clip, HistoryWriter
from csi_edge.live.excerpts import MARGIN_S, Excerpt, Layout
from csi_edge.live.outputs.base import Output
from csi_edge.live.recognizer import Recognizer
from csi_edge.streams.ticks import TickBuffer

_USUAL_FOR_S = 3600.0


class _KeptTicks(NamedTuple):
    ticks: TickBuffer
    layout: Layout

    def holds(self, moment: float) -> bool:
        return self.ticks.first <= self.ticks.tick(moment) <= self.ticks.end


class ClipCutter(Output):
    name = "history"  # whose writer tells the problems of both
    warns_itself = True

    def __init__(self, recognizer: Recognizer, writer: HistoryWriter) -> None:
        self._recognizer, self._writer = recognizer, writer
        self._signals: list[_KeptTicks] = []  # the present one, and the one that has just ended
        self._waiting: dict[float, tuple[Event | Deviation | Unknown, _KeptTicks]] = {}  # by start
        self._usual_at: dict[str, float] = {}
        self._faulty_start: float | None = None  # a long stall is told long before its event

    def take_up(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._usual_at.clear()

    def send(self, messages: Sequence[Message]) -> None:
        ticks, spec = self._recognizer.ticks, self._recognizer.spec
        if ticks and spec and not (self._signals and self._signals[0].ticks is ticks):
            self._signals.insert(0, _KeptTicks(ticks, Layout.of(self._recognizer, spec)))
        for each in messages:
            if isinstance(each, Deviation) and each.repeated:
                self._waiting.pop(each.start, None)  # nor is its event a good cycle
            elif isinstance(each, Deviation | Unknown) or (
                isinstance(each, Event) and self._is_usual_due(each)
            ):
                self._wait_for_margin(each)
        del self._signals[bool(ticks) :]
        for start, (motion, signal) in list(self._waiting.items()):
            if signal.ticks is not ticks or signal.holds(motion.end + MARGIN_S):
                self._cut(*self._waiting.pop(start))

    def close(self) -> None:
        for each in self._waiting.values():
            self._cut(*each)

    def _is_usual_due(self, event: Event) -> bool:
        is_due = abs(event.start - self._usual_at.get(event.label, math.inf)) > _USUAL_FOR_S
        ticks = self._signals[0].ticks if self._signals else None
        is_whole = ticks is not None and max(ticks.alive_from) <= ticks.tick(event.start)
        return is_due and is_whole and event.start != self._faulty_start

    def _wait_for_margin(self, motion: Event | Deviation | Unknown) -> None:
        """A deviation takes the place of its own event."""
        if isinstance(motion, Deviation):
            self._faulty_start = motion.start
        if signal := next((each for each in self._signals if each.holds(motion.end)), None):
            self._waiting[motion.start] = motion, signal
        elif not isinstance(motion, Event):
            self._writer.dropped["clips"] += 1

    def _cut(self, motion: Event | Deviation | Unknown, signal: _KeptTicks) -> None:
        excerpt = Excerpt(*signal, motion.start, motion.end)
        kind: str | None
        label: str | None
        match motion:
            case Event():
                kind, label = None, motion.label
                self._usual_at[motion.label] = motion.start
            case Deviation():
                kind, label = motion.kind, motion.label
            case Unknown():
                kind, label = motion.type, None
        self._writer.add_clip(Clip(motion.start, kind, label, excerpt.streams, excerpt.picture))
