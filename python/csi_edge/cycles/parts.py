"""Motions in, parts out: the order of a program's motions, and the rests between them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from csi_edge.cycles.judging import Flaw, aborted_at, stalled_at
from csi_edge.cycles.outcomes import Done, Faulty, Made, Outcome
from csi_edge.cycles.program import Cell, Step

STALL_ALARM_S = 10  # a stall that is this much too long is reported while it lasts


@dataclass
class _Pass:
    """A program under way."""

    expected: Step
    start: int
    stop: int  # of its latest motion
    counts: bool  # not if it began before the signal did
    told: set[str] = field(default_factory=set)  # the kinds of its deviations


class PartCounter:
    """A pass gets one deviation of each kind at most, and none of pace after any other."""

    def __init__(self, cell: Cell) -> None:
        self._tolerance, self._rate_hz = cell.tolerance, cell.encoding.rate_hz
        self._pass: _Pass | None = None
        self._in_step = False  # whether the last pass was seen to its end

    def done(self, done: Done, flaw: Flaw | None) -> Iterator[Outcome]:
        program, place = done.step
        yield from self._reach(done.step, done.start)
        yield done
        yield from self._tell(done.start, done.stop, done.step, flaw)
        now = self._pass
        assert now
        now.expected, now.stop = Step(program, place + 1), done.stop
        if place + 1 == len(program.motions):
            self._pass, self._in_step = None, True
            if now.counts:
                yield Made(now.start, done.stop, program, not now.told)

    def unfinished(self, step: Step, start: int, stop: int, flaw: Flaw) -> Iterator[Outcome]:
        """A motion was aborted, or has stalled and may yet go on."""
        yield from self._reach(step, start)
        yield from self._tell(start, stop, step, flaw)
        # The robot may try a later motion again, and so still finish the part.
        if flaw.kind == "aborted" and not step.place:
            self._pass, self._in_step = None, False

    def resting(self, now: int) -> Iterator[Outcome]:
        """A machine that has jammed may never let the robot go on, so that cannot wait."""
        return self._judge_rest(now, STALL_ALARM_S)

    def _reach(self, step: Step, start: int) -> Iterator[Outcome]:
        """Accounts for all that lies before a motion which begins at `start`."""
        now = self._pass
        if now and (now.expected.program is not step.program or step.place < now.expected.place):
            if now.counts:
                share = now.expected.place / len(now.expected.program.motions)
                yield from self._tell(now.stop, start, now.expected, aborted_at(share))
            now, self._in_step = None, False
        if now is None:
            counts = self._in_step or not step.place
            now = self._pass = _Pass(Step(step.program, 0), start, start, counts)
        if now.expected.place == step.place:
            yield from self._judge_rest(start, 0)
        elif now.counts:
            left_out = step.program.motions[now.expected.place : step.place]
            share = round(len(left_out) / len(step.program.motions), 3)
            flaw = Flaw("off_path", share, f"skipped {', '.join(e.label for e in left_out)}")
            yield from self._tell(min(now.stop, start - 1), start, now.expected, flaw)
        now.expected, now.stop = step, start

    def _judge_rest(self, until: int, beyond_s: float) -> Iterator[Outcome]:
        if (now := self._pass) and now.expected.place and "aborted" not in now.told:
            program, place = now.expected
            before, seconds = program.motions[place - 1], (until - now.stop) / self._rate_hz
            if seconds > before.longest_rest_s * self._tolerance + beyond_s:
                flaw = stalled_at(0, seconds - before.rest_s, lasts=bool(beyond_s))
                yield from self._tell(now.stop, until, now.expected, flaw)

    def _tell(self, start: int, stop: int, step: Step, flaw: Flaw | None) -> Iterator[Outcome]:
        assert self._pass
        told = self._pass.told
        if flaw and flaw.kind not in told and not (told and flaw.kind in ("slow", "fast")):
            told.add(flaw.kind)
            yield Faulty(start, stop, step.motion, flaw)
