"""Waiting for a signal, watching over it, and telling when it is lost.

    From        When                                                    To
    SEEKING     enough receivers are steady, and pass the checks        RECEIVING
    RECEIVING   a receiver that the model can spare fails or returns    RECEIVING, degraded or whole
    RECEIVING   a needed receiver is silent for the timeout             PAUSED
    PAUSED      it is heard again within the longest pause              RECEIVING
    PAUSED      it is not                                               SEEKING
    both        a needed receiver fails a check, its clock is set       SEEKING
                back, or a stream more like that of training begins

Only a model with a sliding window can pause. For others the longest pause is the timeout itself.

The resampler takes the packets, and calls for a review when there may be something to decide.
All but `poll` goes by the packets' times alone, so a replay at any speed gives the same answers.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from csi_edge._streams import GAP, SET_BACK, TICKS, Grid, Resampler
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import InputError
from csi_edge.events.detector import Detector
from csi_edge.events.messages import Drift, Message
from csi_edge.events.settings import LiveSettings
from csi_edge.features.spec import MAX_RATE_HZ, MIN_RATE_HZ, InputSpec
from csi_edge.live.drift import CHECK_S, DriftWatch, sample_of
from csi_edge.live.links import NO_SIGNAL, OTHER_STREAM, STEADY_NS, LiveStream, StreamTable
from csi_edge.live.notices import SHARED_ID, SILENCE, SignalNotices
from csi_edge.live.requirements import Problems, Requirements
from csi_edge.live.signal import Reports, Signal, Streams, align, continued_grid, survey_spec
from csi_edge.streams.checks import FROZEN
from csi_edge.streams.selection import device_of
from csi_edge.streams.timing import SECOND


class State(Enum):
    SEEKING = auto()  # there is no signal
    RECEIVING = auto()
    PAUSED = auto()  # a loss has been told, but the signal's ticks are kept for its return


class _Poll(NamedTuple):
    turn: int  # the resampler's count of packets, when the last one came
    since: float  # the first poll that found that count


@dataclass
class _Timers:
    """They start afresh whenever a signal begins or ends."""

    next_check: int = 0  # the tick at which the streams are checked again
    resumed_ns: int | None = None  # when packets came again after the last gap
    polls: dict[LiveStream | None, _Poll] = field(default_factory=dict)  # None: of all packets


class Reception:
    def __init__(
        self,
        spec: InputSpec | None,
        settings: LiveSettings,
        options: DataOptions,
        make_detector: Callable[[float], Detector | None],
        reports: Reports,
        keep_s: float,
    ) -> None:
        self.spec = spec
        self.rate_hz = (spec and (spec.rate_hz or spec.packet_rate_hz)) or options.packet_rate_hz
        self._needs = needs = Requirements.of(spec, settings, self.rate_hz)
        kept_ns = max(needs.longest_pause_ns, STEADY_NS) + STEADY_NS
        self.resampler = Resampler(options.reading.chip, needs.timeout_ns, kept_ns)
        self.table = StreamTable(spec, options, self.resampler, needs.longest_pause_ns)
        self.notices = SignalNotices(spec.receivers if spec else ())
        self.signal: Signal | None = None
        self.streams: Streams = {}  # of the latest signal
        self._settings, self._make_detector = settings, make_detector
        self._reports, self._keep_s = reports, keep_s
        self._drift = spec and DriftWatch(spec)
        self._origin_ns: int | None = None  # of the ticks of all signals
        self._timers = _Timers()

    @property
    def state(self) -> State:
        if self.signal is None:
            return State.SEEKING
        return State.PAUSED if self.notices.loss else State.RECEIVING

    def attend(self, due: int) -> list[Message]:
        """Do what the resampler has found to be due."""
        if (signal := self.signal) is None:
            return self._seek()
        if due == SET_BACK:
            names = [each.receiver for each in signal.alive if self.resampler.broke(each.queue)]
            return self._lose(names, "the packets' clock was set back")
        if due == GAP:  # receivers that fall silent together come back one at a time
            since_ns = next(s.latest_ns for s in signal.alive if self.resampler.broke(s.queue))
            until_ns = since_ns + self._needs.timeout_ns // 2
            return self._lose([each.receiver for each in signal.alive if each.latest_ns < until_ns])
        is_routine = due == TICKS and self.state is State.RECEIVING
        found = signal.advance() if is_routine else self._review(signal)
        if self.signal and signal.ticks.end > self._timers.next_check:
            found += self._check(signal)
        return found if self.signal else found + self._seek()

    def poll(self, now: float) -> list[Message]:
        """Notice silence by this computer's clock."""
        if self.signal is None:
            return self._poll_while_seeking(now)
        polls, silences = self._timers.polls, {}
        for each in self.signal.alive:
            if each not in polls or polls[each].turn != each.queue.turn:
                polls[each] = _Poll(each.queue.turn, now)
            silences[each.receiver] = round((now - polls[each].since) * SECOND)
        self._timers.polls = {each: polls[each] for each in self.signal.alive}
        may_return = max(silences.values()) <= self._needs.longest_pause_ns
        return self._do_without(self._needs.overdue(silences, SILENCE), may_return)

    def drop(self, devices: Sequence[str], reason: str) -> list[Message]:
        """Treat these radios as dead, until they have been heard steadily again."""
        alive = self.signal.alive if self.signal else []
        names = [each.receiver for each in alive if device_of(each.info.receiver) in devices]
        found = self._do_without(dict.fromkeys(names, reason))
        unused = [each for each in self.table.unused() if device_of(each.info.receiver) in devices]
        self.table.empty(unused, NO_SIGNAL)
        return found

    def drop_shared(self, relay_ids: Sequence[str]) -> list[Message]:
        """Two relays use each of these ids, and either may be another cell's."""
        known = self.streams or self.notices.receivers or relay_ids
        self.notices.sharing_an_id = [name for name in known if device_of(name) in relay_ids]
        if not self.notices.sharing_an_id:
            return []
        found = self.drop(relay_ids, SHARED_ID)
        if self.state is State.SEEKING:
            self.notices.blame((), SHARED_ID)
            found += self.notices.complain(time.time_ns())
        return found

    def heard(self) -> Streams:
        """Each receiver's stream, also while too few are heard; None for a silent one."""
        loss, streams = self.notices.loss, self.streams
        if self.state is State.SEEKING and (loss or not streams):
            recent = {each.receiver: each for each in self.table.heard_together(at_end=False)}
            streams = {name: recent.get(name) for name in streams or self.notices.receivers}
        silent = loss.receivers if loss else ()
        return {name: None if name in silent else each for name, each in streams.items()}

    def finish(self) -> list[Message]:
        found = [] if self.streams else self._seek(at_end=True)
        self.table.empty(self.table.unused(), OTHER_STREAM if self.signal else NO_SIGNAL)
        return found + self._end()

    # While seeking

    def _poll_while_seeking(self, now: float) -> list[Message]:
        turn, since = self._timers.polls.setdefault(None, _Poll(-1, now))
        if now - since <= self._needs.timeout_ns / SECOND:
            return []
        self._timers.polls[None] = _Poll(self.resampler.turn, now)
        if turn == self.resampler.turn:
            self.notices.blame((), SILENCE)
        found = self._seek() if turn < self.resampler.turn else []
        return found if self.signal else found + self.notices.complain(time.time_ns())

    def _seek(self, at_end: bool = False) -> list[Message]:
        """`at_end` no more packets will come, so none is waited for."""
        if not (heard := self.table.heard_together(at_end)):
            return []
        try:
            chosen = self.table.choose(heard)
            if not (at_end or _have_settled(chosen, heard)):
                return []
            found = _alive(chosen)
            refused = self._needs.refusals((each, each.sample()) for each in found)
            streams = {name: None if name in refused else each for name, each in chosen.items()}
            if not self._are_enough(streams, found, at_end):
                dead = [name for name, each in streams.items() if each is None]
                self.notices.blame(dead, next(iter(refused.values()), SILENCE))
                return self.notices.complain(found[0].queue.latest_ns) if refused else []
            self.spec = self._needs.trained or survey_spec(list(streams), _alive(streams))
        except InputError as error:
            self.notices.blame((), f"the signal {error}")
            return []
        return self._start(self.spec, streams)

    def _are_enough(self, streams: Streams, found: list[LiveStream], at_end: bool) -> bool:
        """A receiver that is missing may be merely late, so it is given the timeout."""
        if not (dead := len(streams) - len(_alive(streams))):
            return True
        has_waited = at_end or max(each.span_ns for each in found) >= self._needs.timeout_ns
        return has_waited and self._needs.can_spare(dead, len(streams))

    def _start(self, spec: InputSpec, streams: Streams) -> list[Message]:
        """To RECEIVING."""
        alive = _alive(streams)
        for each in alive:
            align(each, alive[0], self._needs.timeout_ns)
        began_ns = min(each.queue.began_ns + each.queue.offset_ns for each in alive)
        self._origin_ns = began_ns if self._origin_ns is None else min(self._origin_ns, began_ns)
        rate_hz = spec.rate_hz or self.rate_hz or alive[0].rate_hz or 1.0
        rate_hz = min(max(rate_hz, MIN_RATE_HZ), MAX_RATE_HZ)
        grid = continued_grid(Grid(self._origin_ns, rate_hz), alive)
        self.streams, self._timers, self.notices.receivers = streams, _Timers(), spec.receivers
        self.signal = signal = Signal(
            spec,
            streams,
            self.resampler,
            grid,
            self._make_detector(rate_hz),
            hop=self._settings.hop(spec, rate_hz),
            keep_s=self._keep_s,
            unit_ns=self.notices.unit_ns,
            reports=self._reports,
        )
        found = self.notices.restored([each.receiver for each in alive], grid.origin_ns)
        return found + self.notices.degraded(signal.dead, grid.origin_ns) + signal.advance()

    # While receiving or paused

    def _check(self, signal: Signal) -> list[Message]:
        """Every few seconds: the checks that the streams passed at the start, and drift."""
        ticks, streams = signal.ticks, list(signal.streams.values())
        is_first, interval = not self._timers.next_check, max(1, round(CHECK_S * ticks.rate_hz))
        self._timers.next_check = ticks.end + interval
        pairs = zip(streams, ticks.infos, strict=True)
        ticks.infos = [info if each is None else each.usual_info for each, info in pairs]
        samples = zip(streams, sample_of(ticks, interval), ticks.alive_from, strict=True)
        whole = (
            (s, rows)
            for s, rows, since in samples
            if s is not None and since <= ticks.end - interval
        )
        if not is_first and (refused := self._needs.refusals(whole)):
            return self._do_without(refused)
        found = self._drift.check(streams, ticks) if self._drift else None
        return [] if found is None else [Drift(ticks.time(ticks.end - 1), found)]

    def _review(self, signal: Signal) -> list[Message]:
        rivals, found = self.table.rivals(), self._tell_gaps(signal)
        silences = self._silences(signal, rivals)
        frozen_ns = {each.receiver: each.queue.frozen_ns for each in signal.alive}
        frozen = self._needs.overdue(frozen_ns, f"the signal {FROZEN}")
        problems = self._needs.overdue(silences, SILENCE) | frozen
        may_return = not frozen and max(silences.values()) <= self._needs.longest_pause_ns
        found += self._do_without(problems, may_return)
        if self.signal:
            found += signal.advance() + self._resume(signal, problems)
        for each in rivals:
            found += self._consider(signal, each) if self.signal else []
        return found

    def _tell_gaps(self, signal: Signal) -> list[Message]:
        """To PAUSED, for a gap that only the packet after it has shown."""
        alive = signal.alive
        if not (gaps := {s.receiver: s.queue.gap_from_ns for s in alive if s.queue.gap_from_ns}):
            return []
        silent = gaps | self._needs.overdue(_lags(alive), SILENCE)
        self._timers.resumed_ns = max(each.latest_ns for each in alive)
        for each in alive:
            each.queue.gap_from_ns = None
        return self.notices.lost([n for n in signal.streams if n in silent], min(gaps.values()))

    def _silences(self, signal: Signal, rivals: Sequence[LiveStream]) -> dict[str, int]:
        """For how many nanoseconds each receiver in use has sent nothing."""
        silences = _lags(signal.alive)
        if (resumed_ns := self._timers.resumed_ns) is not None:
            # After a gap, the other receivers have the whole timeout to return.
            since_ns = max(each.latest_ns for each in signal.alive) - resumed_ns
            silences = {name: min(ns, since_ns) for name, ns in silences.items()}
        # If the only receiver changes its stream, only the new stream shows that time passes.
        for each in rivals:
            if (used := signal.streams.get(each.receiver)) is not None:
                lag_ns = each.queue.latest_ns - used.queue.latest_ns
                silences[each.receiver] = max(silences[each.receiver], lag_ns)
        return silences

    def _resume(self, signal: Signal, problems: Problems) -> list[Message]:
        """From PAUSED to RECEIVING, once all streams are past the time of the loss."""
        loss, reached_ns = self.notices.loss, self.resampler.reached_ns
        if loss is None or self.notices.time(reached_ns) <= loss.time:
            return []
        names = [each.receiver for each in signal.alive]
        return self.notices.restored(names, reached_ns) if problems.keys().isdisjoint(names) else []

    def _consider(self, signal: Signal, rival: LiveStream) -> list[Message]:
        """A steady stream beside the signal: a receiver that is back, a better one, or neither."""
        alive, used = signal.alive, signal.streams.get(rival.receiver)
        if rival.queue.turn < alive[0].queue.turn_before(STEADY_NS):
            return []  # it has ended
        if rival.receiver in signal.dead:
            return self._take_back(signal, rival)
        if self._needs.trained is None and used is None and self.table.would_use(rival, alive):
            found = self._end()  # all start again together, with the newcomer
            self.table.empty(self.table.unused(), OTHER_STREAM)
            return found
        mismatch = self.table.mismatch(rival)
        theirs = max(map(self.table.mismatch, alive)) if used is None else self.table.mismatch(used)
        if mismatch.other_receiver < theirs.other_receiver or (
            used is not None and mismatch < theirs
        ):
            return self._lose(list(signal.streams), "a stream more like that of training has begun")
        # A stream that was heard beside a working signal is no substitute for it: the Pi next
        # door, or the access point's beacons, would give confident and wrong answers.
        rival.steady_turn = rival.steady_turn or self.resampler.turn
        is_beside = min(each.queue.turn for each in alive) > rival.steady_turn
        if is_beside and (mismatch.other_receiver or mismatch.other_source):
            rival.queue.ignored = True
            self.table.empty([rival], OTHER_STREAM)
        return []

    def _take_back(self, signal: Signal, stream: LiveStream) -> list[Message]:
        """A dead receiver is heard again."""
        if self._needs.refusals([(stream, stream.sample())]):
            return []
        alive = signal.alive
        align(stream, alive[0], self._needs.timeout_ns)
        # The times in messages are those of one receiver's clock, and the other receivers have
        # an offset to it. If all have an offset now, that clock is gone, as after a reboot, and
        # the signal starts afresh on a clock that exists.
        is_clock_gone = all(each.queue.offset_ns for each in (stream, *alive))
        if is_clock_gone or stream.queue.format.type != alive[0].queue.format.type:
            return self._end()
        found = signal.revive(stream)
        return found + self.notices.degraded(signal.dead, self.resampler.reached_ns)

    def _do_without(self, problems: Problems, may_return: bool = False) -> list[Message]:
        """Stay if the model can spare these receivers. Else to PAUSED if they `may_return`, and
        otherwise to SEEKING."""
        if not (problems and (signal := self.signal)):
            return []
        dead = [name for name in signal.streams if name in problems or name in signal.dead]
        time_ns = self.resampler.reached_ns
        if self._needs.can_spare(len(dead), len(signal.streams)):
            found = signal.drop(problems)
            return found + self.notices.degraded(signal.dead, time_ns) + signal.advance()
        if may_return:
            return self.notices.lost(dead, time_ns)
        return self._lose(dead, next((r for r in problems.values() if r != SILENCE), SILENCE))

    def _lose(self, receivers: Sequence[str], reason: str = SILENCE) -> list[Message]:
        """To SEEKING, with a notice."""
        time_ns = self.resampler.reached_ns
        return self._end() + self.notices.lost(receivers, time_ns, reason)

    def _end(self) -> list[Message]:
        """To SEEKING. The messages are of the motion that was under way."""
        signal, self.signal, self._timers = self.signal, None, _Timers()
        return signal.end() if signal else []


def _alive(streams: Streams) -> list[LiveStream]:
    return [each for each in streams.values() if each is not None]


def _have_settled(chosen: Streams, heard: Sequence[LiveStream]) -> bool:
    """Whether the chosen streams are steady, and no missing receiver has only just begun."""
    missing = {name for name, each in chosen.items() if each is None}
    begins = any(each.receiver in missing and each.span_ns < STEADY_NS for each in heard)
    return not begins and all(each.is_steady for each in _alive(chosen))


def _lags(streams: Sequence[LiveStream]) -> dict[str, int]:
    """How many nanoseconds each receiver's last packet lies behind the newest of all."""
    newest_ns = max(each.latest_ns for each in streams)
    return {each.receiver: newest_ns - each.latest_ns for each in streams}
