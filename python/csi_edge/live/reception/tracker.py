"""Finding the signal, following it, and noticing when it is lost."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from csi_edge.datasets.options import DataOptions
from csi_edge.events.detector import Timebase
from csi_edge.events.messages import Message, SignalLost, SignalRestored
from csi_edge.events.settings import LiveSettings
from csi_edge.features.spec import MAX_RATE_HZ, MIN_RATE_HZ
from csi_edge.live.reception.drift import DriftWatch
from csi_edge.live.reception.lobby import SILENCE, Candidate, Faults, Lobby
from csi_edge.live.reception.pieces import Key, Piece, device
from csi_edge.live.reception.receiver import Receiver
from csi_edge.live.reception.signal import Signal, start_grid, start_receivers
from csi_edge.runtime import Model
from csi_edge.streams.timing import MIN_COVERAGE, SECOND, packet_rate

_PERIODS_TO_TIME_OUT = 10
_LONGEST_GAP_S = 5.0


class Deadline(NamedTuple):
    """Of one device, on its own clock. Its packets between `early` and `due` can wait."""

    early: int
    due: int
    overdue: int


class Tracker:
    """Goes by the packets' times alone, so that a replay at any speed gives the same answers."""

    def __init__(
        self, model: Model, settings: LiveSettings, options: DataOptions, predict: bool
    ) -> None:
        spec = model.spec
        self.rate_hz = spec.rate_hz or spec.packet_rate_hz or options.packet_rate_hz
        self.timeout_s = max(settings.timeout_s, _PERIODS_TO_TIME_OUT / (self.rate_hz or math.inf))
        self.unit_ns = SECOND  # of the times in messages
        self.dropped: Counter[str] = Counter()
        self.signal: Signal | None = None
        self.was_found = False
        # A sliding window outlives a loss, as a training window does a gap of up to half of it.
        gap_s = MIN_COVERAGE * spec.packets / self.rate_hz if self.rate_hz else 0
        self.patience_s = max(self.timeout_s, min(gap_s, _LONGEST_GAP_S) * settings.slides(spec))
        self._patience_ns = round(self.patience_s * SECOND)
        self.lobby = Lobby(spec, options, self._patience_ns, self.dropped)
        self._model, self._settings, self._predict = model, settings, predict
        self._drift = DriftWatch(spec)
        self._receivers: dict[Key, Receiver] = {}
        self._faults: dict[Key, Faults] = {}
        self._loss: SignalLost | None = None

    @property
    def is_receiving(self) -> bool:
        return bool(self.signal) and self._loss is None

    def deadlines(self) -> tuple[dict[str, Deadline], set[str]]:
        """When each device's packets will next matter, and the devices that are waited for."""
        if self.signal is None:
            return {}, set()
        due_ns, patience_ns = self.signal.due_ns, self._patience_ns
        deadlines, awaited = {}, set()
        for each in self.signal.receivers:
            limits = each.latest_ns - patience_ns, due_ns, due_ns + round(self.timeout_s * SECOND)
            deadlines[device(each.name)] = Deadline(*(limit - each.offset_ns for limit in limits))
            if each.latest_ns < due_ns:
                awaited.add(device(each.name))
        return deadlines, awaited

    def process(self, pieces: Sequence[Piece]) -> list[Message]:
        found = self._follow(self.signal, pieces) if self.signal else self._hear(pieces)
        return found if self.signal else found + self._seek()

    def lose(self, receivers: Sequence[str], reason: str) -> list[Message]:
        """End the signal, and report its loss unless that has been done."""
        if (signal := self.signal) is None:
            return []
        return self._end(signal) + self.interrupt(receivers, signal.reached_ns, reason)

    def interrupt(
        self, receivers: Sequence[str], time_ns: int, reason: str = SILENCE
    ) -> list[Message]:
        if self._loss:
            return []
        self._loss = SignalLost(round(time_ns / self.unit_ns, 3), tuple(receivers), reason)
        return [self._loss]

    def complain(self, time_ns: int) -> list[Message]:
        """Say why there is no signal, if the cause is a new one."""
        receivers, reason = self.lobby.complaint()
        if said := self._loss:
            were_stand_ins = not set(said.receivers) <= set(self._model.spec.receivers)
            if said.reason != reason or not (said.receivers == receivers or were_stand_ins):
                self._loss = None
        return self.interrupt(receivers, time_ns, reason)

    def finish(self) -> list[Message]:
        found = [] if self.was_found else self._seek(at_end=True)
        self.lobby.clear()
        return found + self._end(self.signal) if self.signal else found

    def _hear(self, pieces: Sequence[Piece]) -> list[Message]:
        for piece in pieces:
            self.lobby.add(piece)
        return []

    def _follow(self, signal: Signal, pieces: Sequence[Piece]) -> list[Message]:
        reached_ns = signal.reached_ns
        others = [
            receiver.push(piece) if (receiver := self._receivers.get(piece.key)) else piece
            for piece in pieces
        ]
        if signal.reached_ns > reached_ns:
            self.lobby.dismiss(self._faults)
        self._hear([piece for piece in others if piece is not None])
        found = self._mind_gaps(signal, reached_ns) + signal.advance(self._predict)
        if behind := signal.behind(self._patience_ns):
            return found + self.lose(behind, SILENCE)
        for candidate in self.lobby.steady():
            if reason := self._why_it_takes_over(signal, candidate):
                return found + self.lose([each.name for each in signal.receivers], reason)
        return found

    def _mind_gaps(self, signal: Signal, reached_before_ns: int) -> list[Message]:
        """Report a silence that the signal survives."""
        timeout_ns = round(self.timeout_s * SECOND)
        behind = signal.behind(timeout_ns)
        silent = [r.name for r in signal.receivers if r.take_gap() > timeout_ns or r.name in behind]
        is_brief = silent and not signal.behind(self._patience_ns)
        found = self.interrupt(silent, reached_before_ns) if is_brief else []
        if not behind and signal.reached_ns > reached_before_ns:
            found += self._restore(signal, signal.reached_ns)
        return found

    def _restore(self, signal: Signal, time_ns: int) -> list[Message]:
        was_lost, self._loss = self._loss, None
        names = tuple(each.name for each in signal.receivers)
        return [SignalRestored(round(time_ns / self.unit_ns, 3), names)] if was_lost else []

    def _why_it_takes_over(self, signal: Signal, candidate: Candidate) -> str | None:
        if receiver := self._receivers.get(candidate.key):
            went_on = candidate.first_ns + receiver.offset_ns > receiver.latest_ns
            return SILENCE if went_on else "the packets' clock was set back"
        if self.lobby.is_better(candidate, self._faults):
            return "a stream more like that of training has begun"
        for each in signal.receivers:
            silence_ns = abs(candidate.latest_ns + each.offset_ns - each.latest_ns)
            if each.name == candidate.receiver and silence_ns > self._patience_ns:
                return SILENCE
        return None

    def _seek(self, at_end: bool = False) -> list[Message]:
        if not (chosen := self.lobby.choose(at_end)):
            return []
        receivers = start_receivers(chosen, self._patience_ns, self.dropped)
        timebase = Timebase(start_grid(receivers, self.rate_hz or _rate(chosen[0])), self.unit_ns)
        self.signal = Signal(self._model, self._settings, receivers, timebase, self._drift)
        self._receivers = {each.key: each for each in receivers}
        self._faults = {each.key: self.lobby.faults(each) for each in chosen}
        found, self.was_found = self._restore(self.signal, timebase.grid.origin_ns), True
        return found + self._follow(self.signal, [p for each in chosen for p in each.pieces])

    def _end(self, signal: Signal) -> list[Message]:
        self.signal, self._receivers = None, {}
        return signal.finish(self._predict)


def _rate(candidate: Candidate) -> float:
    """A model that was trained without times takes the packets at the pace at which they come."""
    rate_hz = packet_rate(np.concatenate([piece.time_ns for piece in candidate.pieces]))
    return min(max(rate_hz or 1.0, MIN_RATE_HZ), MAX_RATE_HZ)
