"""Waiting for a signal, following it, and noticing when it is lost.

The resampler takes the packets, and calls for a review when there may be something to decide.
All but `poll` goes by the packets' times alone, so a replay at any speed gives the same answers.
"""

import math
import re
import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from csi_edge._streams import GAP, SET_BACK, TICKS, Grid, MotionMeter, Resampler, RowFormat
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import InputError
from csi_edge.events.detector import Detector
from csi_edge.events.messages import Degraded, Drift, Message, SignalLost, SignalRestored
from csi_edge.events.settings import LiveSettings
from csi_edge.features.spec import MAX_RATE_HZ, MIN_RATE_HZ, InputSpec
from csi_edge.live.drift import CHECK_S, DriftWatch, sample_of
from csi_edge.live.links import NO_SIGNAL, OTHER_STREAM, PROBATION_NS, LiveStream, StreamTable
from csi_edge.streams.checks import FROZEN, refusal
from csi_edge.streams.selection import device_of
from csi_edge.streams.ticks import TickBuffer
from csi_edge.streams.timing import MIN_COVERAGE, SECOND, clock_offset

SILENCE = "no packets"
_SHARED_ID = "two relays send under one id; give each its own with csi-relay --id"
_PERIODS_TO_TIME_OUT = 10
_LONGEST_GAP_S = 5.0
_MOST_KEPT_BYTES = 8 << 20  # of ticks that no detector needs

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
        timeout_s = max(settings.timeout_s, _PERIODS_TO_TIME_OUT / (self.rate_hz or math.inf))
        # A sliding window outlives a loss, as a training window does a gap of up to half of it.
        gap_s = 0.0
        if spec and self.rate_hz and settings.slides(spec):
            gap_s = min(MIN_COVERAGE * spec.packets / self.rate_hz, _LONGEST_GAP_S)
        self._timeout_ns = round(timeout_s * SECOND)
        self._patience_ns = round(max(timeout_s, gap_s) * SECOND)
        kept_ns = max(self._patience_ns, PROBATION_NS) + PROBATION_NS
        self.resampler = Resampler(options.reading.chip, self._timeout_ns, kept_ns)
        self.table = StreamTable(spec, options, self.resampler, self._patience_ns)
        self.unit_ns = SECOND  # of the times in messages
        self.streams: dict[str, LiveStream | None] = {}  # in the model's order; None is dead
        self.ticks: TickBuffer | None = None
        self.detector: Detector | None = None
        self.loss: SignalLost | None = None
        self.was_found = False
        # Why the last search for a signal failed.
        self.problem: tuple[tuple[str, ...], str] = spec.receivers if spec else (), SILENCE
        self._settings, self._make_detector = settings, make_detector
        self._predict, self._keep_s = predict, keep_s
        self._drift = spec and DriftWatch(spec)
        self._meter: MotionMeter | None = None
        self._origin_ns: int | None = None
        self._check_at = 0
        self._shunned: list[str] = []
        self._dead: tuple[str, ...] = ()  # as last told
        self._polled: dict[object, tuple[int, float]] = {}  # a turn, and since when it has stood

    def attend(self, due: int) -> list[Message]:
        """Do what the resampler has found to be due."""
        if due == TICKS and self.loss is None:
            return self._advance()
        if due in (GAP, SET_BACK):
            broken = [each.receiver for each in self._alive() if self.resampler.broke(each.queue)]
            # Receivers that fall silent together come back one at a time.
            since_ns = max(each.latest_ns for each in self._alive()) - self._timeout_ns // 2
            if due == GAP and self.resampler.reached_ns >= since_ns:
                broken = list(self.streams)
            return self._lose(broken, SILENCE if due == GAP else "the packets' clock was set back")
        found = self._review() if self.ticks else []
        return found if self.ticks else found + self._seek()

    def poll(self, now: float) -> list[Message]:
        """Notice silence by this computer's clock."""
        timeout_s = self._timeout_ns / SECOND
        if self.ticks is None:
            turn, since = self._polled.setdefault(None, (-1, now))
            if now - since <= timeout_s:
                return []
            self._polled = {None: (self.resampler.turn, now)}
            found = self._seek() if turn < self.resampler.turn else self._fail_to_find((), SILENCE)
            return found if self.ticks else found + self._complain(time.time_ns())
        before, self._polled, silences = self._polled, {}, {}
        for each in self._alive():
            turn, since = before.get(each, (-1, now))
            self._polled[each] = each.queue.turn, since if turn == each.queue.turn else now
            silences[each.receiver] = now - self._polled[each][1]
        if (longest := max(silences.values())) <= timeout_s:
            return []
        # Receivers that stop together are not last heard at quite the same time.
        silent = {name: SILENCE for name, seconds in silences.items() if seconds > timeout_s / 2}
        return self._do_without(silent, may_return=longest <= self._patience_ns / SECOND)

    def drop(self, device: str) -> list[Message]:
        names = [each.receiver for each in self._alive() if device_of(each.receiver) == device]
        if not (self.ticks and names):
            return []
        found = self._do_without(dict.fromkeys(names, "the receiver was unplugged or restarted"))
        self.table.empty([s for s in self.table.unused() if s.receiver in names], NO_SIGNAL)
        return found

    def shun(self, shared_ids: Sequence[str]) -> list[Message]:
        """Two relays use each of these ids, and either may be another cell's."""
        if not (shared_ids or self._shunned):
            return []
        known = self.streams or (self.spec.receivers if self.spec else shared_ids)
        self._shunned = [name for name in known if device_of(name) in shared_ids]
        self.table.empty([s for s in self.table.unused() if s.receiver in self._shunned], NO_SIGNAL)
        if self.ticks:
            names = [each.receiver for each in self._alive() if each.receiver in self._shunned]
            return self._do_without(dict.fromkeys(names, _SHARED_ID)) if names else []
        if not self._shunned:
            return []
        return self._fail_to_find(self._shunned, _SHARED_ID) + self._complain(time.time_ns())

    def heard(self) -> dict[str, LiveStream | None]:
        """Each receiver's stream, also while too few are heard; None for a silent one."""
        silent = self.loss.receivers if self.loss else ()
        if self.ticks or (self.streams and not self.loss):
            return {name: None if name in silent else s for name, s in self.streams.items()}
        recent = {each.receiver: each for each in self.table.heard_together(at_end=False)}
        names = self.streams or (self.spec.receivers if self.spec else ())
        return {name: None if name in silent else recent.get(name) for name in names}

    def finish(self) -> list[Message]:
        found = [] if self.was_found else self._seek(at_end=True)
        unused = self.table.unused()
        self.table.empty(unused, OTHER_STREAM if self.ticks else NO_SIGNAL)
        return found + self._end()

    # Waiting for a signal

    def _seek(self, at_end: bool = False) -> list[Message]:
        if not (heard := self.table.heard_together(at_end)):
            return []
        try:
            chosen = self.table.choose(heard)
        except InputError as error:
            return self._fail_to_find((), f"the signal {error}")
        found = {name: each for name, each in chosen.items() if each is not None}
        if not (at_end or all(each.is_steady for each in found.values())):
            return []
        refused = self._refusals(found.values())
        problems = {name: refused.get(name, SILENCE) for name in chosen if name not in found}
        problems |= refused
        # A receiver that is merely late is waited for.
        waited = at_end or max(each.span_ns for each in found.values()) >= self._timeout_ns
        if problems and not (self._can_spare(len(problems), len(chosen)) and waited):
            self._fail_to_find(problems, next(iter(refused.values()), SILENCE))
            newest_ns = max(each.queue.latest_ns for each in found.values())
            return self._complain(newest_ns) if refused else []
        return self._start({name: None if name in problems else chosen[name] for name in chosen})

    def _fail_to_find(self, receivers: Iterable[str], reason: str) -> list[Message]:
        if self._shunned:
            receivers, reason = self._shunned, _SHARED_ID
        self.problem = tuple(receivers) or (self.spec.receivers if self.spec else ()), reason
        return []

    def _complain(self, time_ns: int) -> list[Message]:
        """Say why there is no signal, if the cause is a new one."""
        receivers, reason = self.problem
        if said := self.loss:
            were_stand_ins = not set(said.receivers) <= set(
                self.spec.receivers if self.spec else ()
            )
            same_cause = re.sub(r"[\d.]", "", said.reason) == re.sub(r"[\d.]", "", reason)
            same_cause |= reason == SILENCE  # which says nothing new of a receiver that is lost
            if not (same_cause and (said.receivers == receivers or were_stand_ins)):
                self.loss = None
        return self._interrupt(receivers, time_ns, reason)

    def _refusals(self, streams: Iterable[LiveStream]) -> Problems:
        if self._trained is None:
            return {each.receiver: f"the signal {FROZEN}" for each in streams if each.is_frozen}
        reasons = ((s.receiver, refusal(s, s.queue.rows()[-64:], self._trained)) for s in streams)
        return {name: f"the signal {reason}" for name, reason in reasons if reason}

    def _can_spare(self, dead: int, receivers: int) -> bool:
        needed = (self._trained.min_receivers or receivers) if self._trained else 1
        return receivers - dead >= needed

    def _start(self, streams: dict[str, LiveStream | None]) -> list[Message]:
        self.streams, self.was_found = streams, True
        alive = self._alive()
        for each in alive:
            self._align(each, alive[0])
        if self._trained is None:
            from csi_edge.live.survey import survey_spec

            self.spec = survey_spec(list(streams), alive)
        spec = self.spec
        assert spec
        rate_hz = spec.rate_hz or self.rate_hz or alive[0].rate_hz or 1.0
        rate_hz = min(max(rate_hz, MIN_RATE_HZ), MAX_RATE_HZ)
        self.detector, hop = self._make_detector(rate_hz), self._settings.hop(spec, rate_hz)
        format = alive[0].queue.format
        if any(each.queue.format.type != format.type for each in alive):
            format = RowFormat(np.empty((0, spec.subcarriers), np.complex64))
        kept = min(round(self._keep_s * rate_hz), _MOST_KEPT_BYTES // format.bytes // len(streams))
        self.ticks = TickBuffer(
            [(each if each is not None else alive[0]).info for each in streams.values()],
            format,
            self._grid(alive, rate_hz),
            resamples=spec.rate_hz is not None,
            capacity=max(self.detector.reach if self.detector else 0, spec.packets, kept) + hop,
            window=spec.packets,
            unit_ns=self.unit_ns,
        )
        if spec.scene:
            meter = spec.scene.meter
            self._meter = MotionMeter(meter.columns, meter.lag, meter.smoothing)
        self._check_at = 0
        self.resampler.start(self.ticks, hop)
        for place, stream in enumerate(streams.values()):
            self.resampler.use(place, None if stream is None else stream.queue)
        start_ns = self.ticks.grid.origin_ns
        return self._restore(start_ns) + self._tell_dead(start_ns) + self._advance()

    def _align(self, stream: LiveStream, reference: LiveStream) -> None:
        stream.queue.offset_ns, stream.steady_turn = 0, None
        offset = clock_offset(reference.arrivals, stream.arrivals, ends_within=self._timeout_ns)
        stream.queue.offset_ns = reference.queue.offset_ns + offset

    def _grid(self, streams: Sequence[LiveStream], rate_hz: float) -> Grid:
        """The ticks are those of a file of the same packets, from when all receivers are heard."""
        began_ns = min(each.queue.began_ns + each.queue.offset_ns for each in streams)
        if self._origin_ns is None or began_ns < self._origin_ns:
            self._origin_ns = began_ns
        grid = Grid(self._origin_ns, rate_hz)
        firsts = [each.queue.first_ns + each.queue.offset_ns for each in streams]
        first_ns = min(firsts) if max(firsts) - min(firsts) <= grid.near_ns else max(firsts)
        return Grid(grid.time(grid.tick(first_ns)), rate_hz)

    # Following it

    def _alive(self) -> list[LiveStream]:
        return [each for each in self.streams.values() if each is not None]

    def _advance(self, flush: bool = False) -> list[Message]:
        """Cut every whole hop of ticks, and with `flush` what is left."""
        found: list[Message] = []
        while self.ticks and (count := self.resampler.cut(False)):
            found += self._detect(self.ticks, count, self._predict)
            if self.ticks.end >= self._check_at and not flush:
                found += self._check(self.ticks)
        if flush and self.ticks and (count := self.resampler.cut(True)):
            found += self._detect(self.ticks, count, predict=False)
        return found

    def _detect(self, ticks: TickBuffer, count: int, predict: bool) -> list[Message]:
        end = ticks.end
        if self._meter and self.spec and self.spec.scene:
            meter = self.spec.scene.meter
            ticks.new_levels = self._meter.push_ticks(ticks, end - count, meter.step, meter.delay)
            ticks.levels += ticks.new_levels
        if self.detector is None:
            return []
        # In a gap, a prediction would only repeat the last one.
        return self.detector.advance(ticks, predict and ticks.coverage(end - count, end) > 0)

    def _check(self, ticks: TickBuffer) -> list[Message]:
        is_first, self._check_at = not self._check_at, ticks.end + round(CHECK_S * ticks.rate_hz)
        streams = list(self.streams.values())
        ticks.infos = [
            i if s is None else s.info for s, i in zip(streams, ticks.infos, strict=True)
        ]
        if not (self._trained and self._drift):
            return []
        refused, sample = {}, sample_of(ticks, self._check_at - ticks.end)
        for each, rows in zip(streams, sample, strict=True):
            if each is not None and not is_first and (why := refusal(each, rows, self._trained)):
                refused[each.receiver] = f"the signal {why}"
        if refused:
            return self._do_without(refused)
        found = self._drift.check(streams, ticks)
        return [] if found is None else [Drift(ticks.time(ticks.end - 1), found)]

    def _review(self) -> list[Message]:
        found: list[Message] = []
        alive, rivals = self._alive(), self.table.rivals()
        newest_ns = max(each.latest_ns for each in alive)
        silences = {each.receiver: newest_ns - each.latest_ns for each in alive}
        for each in rivals:  # the only sign of time, if the only receiver changes its stream
            if (used := self.streams.get(each.receiver)) is not None:
                lag_ns = each.queue.latest_ns - used.queue.latest_ns
                silences[each.receiver] = max(silences[each.receiver], lag_ns)
        problems = {name: SILENCE for name, ns in silences.items() if ns > self._timeout_ns}
        frozen = [each.receiver for each in alive if each.queue.frozen_ns > self._timeout_ns]
        problems |= dict.fromkeys(frozen, f"the signal {FROZEN}")
        if problems:
            may_return = not frozen and max(silences.values()) <= self._patience_ns
            found += self._do_without(problems, may_return)
        if self.ticks is None:
            return found
        if gaps := {s.receiver: s.queue.gap_from_ns for s in alive if s.queue.gap_from_ns}:
            # Receivers that fell silent together are not all back yet.
            found += self._interrupt(list(gaps | problems), min(gaps.values()))
        for each in alive:
            each.queue.gap_from_ns = None
        found += self._advance()
        if self.ticks and not problems.keys() & {each.receiver for each in self._alive()}:
            found += self._restore(self.resampler.reached_ns) if self._has_gone_on() else []
        for each in rivals:
            found += self._consider(each) if self.ticks else []
        return found

    def _has_gone_on(self) -> bool:
        reached = round(self.resampler.reached_ns / self.unit_ns, 3)
        return self.loss is not None and reached > self.loss.time

    def _consider(self, rival: LiveStream) -> list[Message]:
        """A steady stream beside the signal: a receiver that is back, a better one, or neither."""
        name, alive, faults = rival.receiver, self._alive(), self.table.faults(rival)
        used, reference = self.streams.get(name), alive[0]
        if rival.queue.turn < reference.queue.turn_before(PROBATION_NS):
            return []  # it has ended
        if name in self.streams and used is None:
            return [] if self._refusals([rival]) else self._revive(rival, reference)
        if self._trained is None and used is None and self.table.would_use(rival, alive):
            found = self._end()  # all start again together, with the newcomer
            self.table.empty(self.table.unused(), OTHER_STREAM)
            return found
        theirs = max(map(self.table.faults, alive)) if used is None else self.table.faults(used)
        if faults[0] < theirs[0] or (used is not None and faults < theirs):
            return self._lose(list(self.streams), "a stream more like that of training has begun")
        # A stream that was heard beside a working signal is no substitute for it: the Pi next
        # door, or the access point's beacons, would give confident and wrong answers.
        rival.steady_turn = rival.steady_turn or self.resampler.turn
        if (faults[0] or faults[2]) and min(s.queue.turn for s in alive) > rival.steady_turn:
            rival.queue.ignored = True
            self.table.empty([rival], OTHER_STREAM)
        return []

    def _revive(self, stream: LiveStream, reference: LiveStream) -> list[Message]:
        assert self.ticks
        if stream.queue.format.type != reference.queue.format.type:
            return self._end()
        found = self._advance(flush=True)
        self._align(stream, reference)
        self.streams[stream.receiver] = stream
        self.resampler.use(list(self.streams).index(stream.receiver), stream.queue)
        return found + self._tell_dead(self.resampler.reached_ns)

    # Losing it

    def _do_without(self, problems: Problems, may_return: bool = False) -> list[Message]:
        """Go on with the other receivers if the model can. Else wait for these, or start afresh."""
        dead = [name for name, each in self.streams.items() if each is None or name in problems]
        if not self._can_spare(len(dead), len(self.streams)):
            if may_return:
                return self._interrupt(dead, self.resampler.reached_ns)
            return self._lose(dead, max(problems.values(), key=SILENCE.__ne__))
        found, time_ns = self._advance(flush=True), self.resampler.reached_ns
        for place, name in enumerate(self.streams):
            if name in problems:
                self.streams[name] = None
                self.resampler.use(place, None)
        return found + self._tell_dead(time_ns) + self._advance()

    def _tell_dead(self, time_ns: int) -> list[Message]:
        assert self.ticks
        self.ticks.alive = tuple(each is not None for each in self.streams.values())
        told, self._dead = self._dead, tuple(n for n, s in self.streams.items() if s is None)
        return [] if told == self._dead else [Degraded(self._spell(time_ns), self._dead)]

    def _lose(self, receivers: Sequence[str], reason: str) -> list[Message]:
        time_ns = self.resampler.reached_ns
        return self._end() + self._interrupt(receivers, time_ns, reason)

    def _end(self) -> list[Message]:
        found = self._advance(flush=True)
        if self.ticks and self.detector:
            found += self.detector.finish(self.ticks, self._predict)
        self.resampler.stop()
        self.ticks, self.detector, self._polled = None, None, {}
        return found

    def _interrupt(
        self, receivers: Sequence[str], time_ns: int, reason: str = SILENCE
    ) -> list[Message]:
        if self.loss:
            return []
        self.loss = SignalLost(self._spell(time_ns), tuple(receivers), reason)
        return [self.loss]

    def _restore(self, time_ns: int) -> list[Message]:
        was_lost, self.loss = self.loss, None
        names = tuple(each.receiver for each in self._alive())
        return [SignalRestored(self._spell(time_ns), names)] if was_lost else []

    def _spell(self, time_ns: int) -> float:
        return round(time_ns / self.unit_ns, 3)
