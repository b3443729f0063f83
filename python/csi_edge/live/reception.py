"""Waiting for a signal, watching over it, and telling when it is lost.

The resampler takes the packets, and calls for a review when there may be something to decide.
All but `poll` goes by the packets' times alone, so a replay at any speed gives the same answers.
"""

import re
import time
from collections.abc import Callable, Iterable, Sequence

from csi_edge._streams import GAP, SET_BACK, TICKS, Grid, Resampler
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import InputError
from csi_edge.events.detector import Detector
from csi_edge.events.messages import Degraded, Drift, Message, SignalLost, SignalRestored
from csi_edge.events.settings import LiveSettings
from csi_edge.features.spec import MAX_RATE_HZ, MIN_RATE_HZ, InputSpec
from csi_edge.live.drift import CHECK_S, DriftWatch, sample_of
from csi_edge.live.links import NO_SIGNAL, OTHER_STREAM, PROBATION_NS, LiveStream, StreamTable
from csi_edge.live.signal import Signal, Streams, align, continued_grid, survey_spec
from csi_edge.streams.checks import FROZEN, can_spare, refusal
from csi_edge.streams.selection import device_of
from csi_edge.streams.timing import MIN_COVERAGE, SECOND, Rows, longest_gap, longest_silence

SILENCE = "no packets"
_SHARED_ID = "two relays send under one id; give each its own with csi-relay --id"

Problems = dict[str, str]  # receiver -> why it cannot be used


class Reception:
    def __init__(
        self,
        spec: InputSpec | None,
        settings: LiveSettings,
        options: DataOptions,
        make_detector: Callable[[float], Detector | None],
        predict: bool,
        keep_s: float,
    ) -> None:
        self.spec = self._trained = spec
        self.rate_hz = (spec and (spec.rate_hz or spec.packet_rate_hz)) or options.packet_rate_hz
        # A sliding window outlives a loss, as a training window does a gap of up to half of it.
        gap_ns = 0
        if spec and self.rate_hz and settings.slides(spec):
            window_ns = SECOND * spec.packets / self.rate_hz
            gap_ns = min(round(MIN_COVERAGE * window_ns), longest_gap(self.rate_hz))
        self._timeout_ns = longest_silence(self.rate_hz, settings.timeout_s)
        self._patience_ns = max(self._timeout_ns, gap_ns)
        kept_ns = max(self._patience_ns, PROBATION_NS) + PROBATION_NS
        self.resampler = Resampler(options.reading.chip, self._timeout_ns, kept_ns)
        self.table = StreamTable(spec, options, self.resampler, self._patience_ns)
        self.unit_ns = SECOND  # of the times in messages
        self.signal: Signal | None = None
        self.streams: Streams = {}  # of the latest signal
        self.loss: SignalLost | None = None
        self.problem = self._receivers, SILENCE  # why there is no signal
        self._settings, self._make_detector = settings, make_detector
        self._predict, self._keep_s = predict, keep_s
        self._drift = spec and DriftWatch(spec)
        self._origin_ns: int | None = None  # of the ticks of all signals
        self._resumed_ns: int | None = None  # after the last gap
        self._check_at = 0
        self._shunned: list[str] = []
        self._dead: tuple[str, ...] = ()  # as last told
        self._polled: dict[object, tuple[int, float]] = {}  # a turn, and since when it has stood

    @property
    def _receivers(self) -> tuple[str, ...]:
        return self.spec.receivers if self.spec else ()

    def attend(self, due: int) -> list[Message]:
        """Do what the resampler has found to be due."""
        if (signal := self.signal) is None:
            return self._seek()
        if due == SET_BACK:
            names = [each.receiver for each in signal.alive if self.resampler.broke(each.queue)]
            return self._lose(names, "the packets' clock was set back")
        if due == GAP:  # receivers that fall silent together come back one at a time
            since_ns = next(s.latest_ns for s in signal.alive if self.resampler.broke(s.queue))
            until_ns = since_ns + self._timeout_ns // 2
            return self._lose([each.receiver for each in signal.alive if each.latest_ns < until_ns])
        found = signal.advance() if due == TICKS and not self.loss else self._review(signal)
        if self.signal and signal.ticks.end > self._check_at:
            found += self._check(signal)
        return found if self.signal else found + self._seek()

    def poll(self, now: float) -> list[Message]:
        """Notice silence by this computer's clock."""
        if self.signal is None:
            turn, since = self._polled.setdefault(None, (-1, now))
            if now - since <= self._timeout_ns / SECOND:
                return []
            self._polled = {None: (self.resampler.turn, now)}
            if turn == self.resampler.turn:
                self._blame((), SILENCE)
            found = self._seek() if turn < self.resampler.turn else []
            return found if self.signal else found + self._complain(time.time_ns())
        before, self._polled, silences = self._polled, {}, {}
        for each in self.signal.alive:
            turn, since = before.get(each, (-1, now))
            self._polled[each] = each.queue.turn, since if turn == each.queue.turn else now
            silences[each.receiver] = round((now - self._polled[each][1]) * SECOND)
        may_return = max(silences.values()) <= self._patience_ns
        return self._do_without(self._overdue(silences, SILENCE), may_return)

    def drop(self, devices: Sequence[str], reason: str) -> list[Message]:
        """Treat these radios as dead, until they have been heard steadily again."""
        alive = self.signal.alive if self.signal else []
        names = [each.receiver for each in alive if device_of(each.info.receiver) in devices]
        found = self._do_without(dict.fromkeys(names, reason))
        unused = [each for each in self.table.unused() if device_of(each.info.receiver) in devices]
        self.table.empty(unused, NO_SIGNAL)
        return found

    def shun(self, shared_ids: Sequence[str]) -> list[Message]:
        """Two relays use each of these ids, and either may be another cell's."""
        known = self.streams or self._receivers or shared_ids
        self._shunned = [name for name in known if device_of(name) in shared_ids]
        if not self._shunned:
            return []
        found = self.drop(shared_ids, _SHARED_ID)
        if not self.signal:
            self._blame((), _SHARED_ID)
            found += self._complain(time.time_ns())
        return found

    def heard(self) -> Streams:
        """Each receiver's stream, also while too few are heard; None for a silent one."""
        silent, streams = self.loss.receivers if self.loss else (), self.streams
        if not self.signal and (self.loss or not streams):
            recent = {each.receiver: each for each in self.table.heard_together(at_end=False)}
            streams = {name: recent.get(name) for name in streams or self._receivers}
        return {name: None if name in silent else each for name, each in streams.items()}

    def finish(self) -> list[Message]:
        found = [] if self.streams else self._seek(at_end=True)
        self.table.empty(self.table.unused(), OTHER_STREAM if self.signal else NO_SIGNAL)
        return found + self._end()

    def _seek(self, at_end: bool = False) -> list[Message]:
        if not (heard := self.table.heard_together(at_end)):
            return []
        try:
            chosen = self.table.choose(heard)
            found = [each for each in chosen.values() if each is not None]
            silent = {name for name, each in chosen.items() if each is None}
            begins = any(s.receiver in silent and s.span_ns < PROBATION_NS for s in heard)
            if not at_end and (begins or not all(each.is_steady for each in found)):
                return []
            refused = self._refusals((each, each.sample()) for each in found)
            dead = [name for name, each in chosen.items() if name in silent or name in refused]
            # A receiver that is merely late is waited for.
            waited = at_end or max(each.span_ns for each in found) >= self._timeout_ns
            if dead and not (waited and self._can_spare(len(dead), len(chosen))):
                self._blame(dead, next(iter(refused.values()), SILENCE))
                return self._complain(found[0].queue.latest_ns) if refused else []
            streams = {name: None if name in dead else each for name, each in chosen.items()}
            alive = [each for each in streams.values() if each is not None]
            self.spec = self._trained or survey_spec(list(streams), alive)
        except InputError as error:
            self._blame((), f"the signal {error}")
            return []
        return self._start(self.spec, streams, alive)

    def _start(self, spec: InputSpec, streams: Streams, alive: list[LiveStream]) -> list[Message]:
        for each in alive:
            align(each, alive[0], self._timeout_ns)
        began_ns = min(each.queue.began_ns + each.queue.offset_ns for each in alive)
        self._origin_ns = began_ns if self._origin_ns is None else min(self._origin_ns, began_ns)
        rate_hz = spec.rate_hz or self.rate_hz or alive[0].rate_hz or 1.0
        rate_hz = min(max(rate_hz, MIN_RATE_HZ), MAX_RATE_HZ)
        grid = continued_grid(Grid(self._origin_ns, rate_hz), alive)
        self.streams, self._check_at, self._resumed_ns = streams, 0, None
        self.signal = Signal(
            spec,
            streams,
            self.resampler,
            grid,
            self._make_detector(rate_hz),
            hop=self._settings.hop(spec, rate_hz),
            keep_s=self._keep_s,
            unit_ns=self.unit_ns,
            predict=self._predict,
        )
        found = self._restore(self.signal, grid.origin_ns)
        return found + self._tell_dead(self.signal, grid.origin_ns) + self.signal.advance()

    def _blame(self, receivers: Sequence[str], reason: str) -> None:
        if self._shunned:
            receivers, reason = self._shunned, _SHARED_ID
        self.problem = tuple(receivers) or self._receivers, reason

    def _refusals(self, samples: Iterable[tuple[LiveStream, Rows]]) -> Problems:
        spec = self._trained
        reasons = (
            (each.receiver, refusal(each, rows, spec) if spec else each.is_frozen and FROZEN)
            for each, rows in samples
        )
        return {name: f"the signal {reason}" for name, reason in reasons if reason}

    def _check(self, signal: Signal) -> list[Message]:
        """Every few seconds: the checks that the streams passed at the start, and drift."""
        ticks, streams = signal.ticks, list(signal.streams.values())
        is_first, interval = not self._check_at, max(1, round(CHECK_S * ticks.rate_hz))
        self._check_at = ticks.end + interval
        pairs = zip(streams, ticks.infos, strict=True)
        ticks.infos = [info if each is None else each.usual_info for each, info in pairs]
        samples = zip(streams, sample_of(ticks, interval), ticks.alive_from, strict=True)
        whole = (
            (s, rows)
            for s, rows, since in samples
            if s is not None and since <= ticks.end - interval
        )
        if not is_first and (refused := self._refusals(whole)):
            return self._do_without(refused)
        found = self._drift.check(streams, ticks) if self._drift else None
        return [] if found is None else [Drift(ticks.time(ticks.end - 1), found)]

    def _review(self, signal: Signal) -> list[Message]:
        found: list[Message] = []
        alive, rivals = signal.alive, self.table.rivals()
        newest_ns = max(each.latest_ns for each in alive)
        silences = {each.receiver: newest_ns - each.latest_ns for each in alive}
        if gaps := {s.receiver: s.queue.gap_from_ns for s in alive if s.queue.gap_from_ns}:
            silent = gaps | self._overdue(silences, SILENCE)
            found += self._interrupt([n for n in signal.streams if n in silent], min(gaps.values()))
            self._resumed_ns = newest_ns
            for each in alive:
                each.queue.gap_from_ns = None
        if self._resumed_ns is not None:  # after a gap, the others have the usual time to return
            silences = {n: min(ns, newest_ns - self._resumed_ns) for n, ns in silences.items()}
        for each in rivals:  # the only sign of time, if the only receiver changes its stream
            if (used := signal.streams.get(each.receiver)) is not None:
                lag_ns = each.queue.latest_ns - used.queue.latest_ns
                silences[each.receiver] = max(silences[each.receiver], lag_ns)
        frozen = {each.receiver: each.queue.frozen_ns for each in alive}
        refused = self._overdue(frozen, f"the signal {FROZEN}")
        problems = self._overdue(silences, SILENCE) | refused
        may_return = not refused and max(silences.values()) <= self._patience_ns
        found += self._do_without(problems, may_return)
        if self.signal:
            found += signal.advance()
            reached_ns = self.resampler.reached_ns
            has_gone_on = self.loss and self._spell(reached_ns) > self.loss.time
            if has_gone_on and not any(each.receiver in problems for each in signal.alive):
                found += self._restore(signal, reached_ns)
        for each in rivals:
            found += self._consider(signal, each) if self.signal else []
        return found

    def _overdue(self, durations_ns: dict[str, int], reason: str) -> Problems:
        """Receivers that fail together are not last heard at quite the same time."""
        if max(durations_ns.values()) <= self._timeout_ns:
            return {}
        return {name: reason for name, ns in durations_ns.items() if ns > self._timeout_ns / 2}

    def _consider(self, signal: Signal, rival: LiveStream) -> list[Message]:
        """A steady stream beside the signal: a receiver that is back, a better one, or neither."""
        alive, used = signal.alive, signal.streams.get(rival.receiver)
        if rival.queue.turn < alive[0].queue.turn_before(PROBATION_NS):
            return []  # it has ended
        if rival.receiver in signal.dead:
            if self._refusals([(rival, rival.sample())]):
                return []
            align(rival, alive[0], self._timeout_ns)
            # Messages are on the clock of a receiver, so one that none has any more is given up.
            has_no_clock = all(each.queue.offset_ns for each in (rival, *alive))
            if has_no_clock or rival.queue.format.type != alive[0].queue.format.type:
                return self._end()
            return signal.revive(rival) + self._tell_dead(signal, self.resampler.reached_ns)
        if self._trained is None and used is None and self.table.would_use(rival, alive):
            found = self._end()  # all start again together, with the newcomer
            self.table.empty(self.table.unused(), OTHER_STREAM)
            return found
        faults = self.table.faults(rival)
        theirs = max(map(self.table.faults, alive)) if used is None else self.table.faults(used)
        if faults.other_receiver < theirs.other_receiver or (used is not None and faults < theirs):
            return self._lose(list(signal.streams), "a stream more like that of training has begun")
        # A stream that was heard beside a working signal is no substitute for it: the Pi next
        # door, or the access point's beacons, would give confident and wrong answers.
        rival.steady_turn = rival.steady_turn or self.resampler.turn
        is_beside = min(each.queue.turn for each in alive) > rival.steady_turn
        if is_beside and (faults.other_receiver or faults.other_source):
            rival.queue.ignored = True
            self.table.empty([rival], OTHER_STREAM)
        return []

    def _can_spare(self, dead: int, receivers: int) -> bool:
        return can_spare(dead, receivers, self._trained) if self._trained else dead < receivers

    def _do_without(self, problems: Problems, may_return: bool = False) -> list[Message]:
        """Go on with the other receivers if the model can. Else wait for these, or start afresh."""
        if not (problems and (signal := self.signal)):
            return []
        dead = [name for name in signal.streams if name in problems or name in signal.dead]
        time_ns = self.resampler.reached_ns
        if self._can_spare(len(dead), len(signal.streams)):
            return signal.drop(problems) + self._tell_dead(signal, time_ns) + signal.advance()
        if may_return:
            return self._interrupt(dead, time_ns)
        return self._lose(dead, next((r for r in problems.values() if r != SILENCE), SILENCE))

    def _lose(self, receivers: Sequence[str], reason: str = SILENCE) -> list[Message]:
        time_ns = self.resampler.reached_ns
        return self._end() + self._interrupt(receivers, time_ns, reason)

    def _end(self) -> list[Message]:
        signal, self.signal, self._polled = self.signal, None, {}
        return signal.end() if signal else []

    def _complain(self, time_ns: int) -> list[Message]:
        """Say why there is no signal, if the cause is a new one."""
        receivers, reason = self.problem
        if said := self.loss:
            were_stand_ins = not set(said.receivers) <= set(self._receivers)
            same_words = re.sub(r"[\d.]", "", said.reason) == re.sub(r"[\d.]", "", reason)
            same_cause = same_words or reason == SILENCE  # no news of a receiver that is lost
            if not (same_cause and (said.receivers == receivers or were_stand_ins)):
                self.loss = None
        return self._interrupt(receivers, time_ns, reason)

    def _interrupt(
        self, receivers: Sequence[str], time_ns: int, reason: str = SILENCE
    ) -> list[Message]:
        if self.loss:
            return []
        self.problem = tuple(receivers), reason  # that of an earlier search is out of date
        self.loss = SignalLost(self._spell(time_ns), *self.problem)
        return [self.loss]

    def _restore(self, signal: Signal, time_ns: int) -> list[Message]:
        was_lost, self.loss = self.loss, None
        names = tuple(each.receiver for each in signal.alive)
        return [SignalRestored(self._spell(time_ns), names)] if was_lost else []

    def _tell_dead(self, signal: Signal, time_ns: int) -> list[Message]:
        told, self._dead = self._dead, signal.dead
        return [] if told == self._dead else [Degraded(self._spell(time_ns), self._dead)]

    def _spell(self, time_ns: int) -> float:
        return round(time_ns / self.unit_ns, 3)
