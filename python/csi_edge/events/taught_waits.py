"""Where a taught robot may wait, and where it waited for longer."""

from collections.abc import Iterator

import numpy as np

from csi_edge.cycles.frames import around, spans_of, squares
from csi_edge.cycles.judging import TIME_REACH
from csi_edge.cycles.outcomes import Done
from csi_edge.cycles.parts import STALL_ALARM_S
from csi_edge.cycles.program import REST_S, Cell, Motion, Step
from csi_edge.cycles.template import POINTS_PER_FRAME
from csi_edge.events.activity import Wait
from csi_edge.streams.recording import Span

_AT_REST = 0.02  # of a motion's energy: with less before or after it, a delay is at its edge


def wait_after(cell: Cell, step: Step) -> Wait | None:
    """None if teaching saw no rest after this motion, as with separate takes."""
    if step.motion.longest_rest_s:
        return Wait(step.motion.rest_s, step.motion.longest_rest_s * cell.tolerance)
    return Wait(0, 2 * REST_S * cell.tolerance) if step.program.endless else None


def longest_wait(cell: Cell) -> Wait | None:
    waits = filter(None, (wait_after(cell, step) for step in cell.steps))
    return max(waits, key=lambda each: each.longest_s, default=None)


def longest_halt_s(cell: Cell, motion: Motion, point: int) -> float:
    """How long the robot may stay at this point of the motion before that is reported as a
    stall."""
    frames = float(motion.usual.longest_delay[point]) * cell.tolerance
    return frames / cell.encoding.rate_hz + STALL_ALARM_S


def work_in(cell: Cell, done: Done, is_stalled: bool) -> tuple[Span, list[Span]]:
    """The frames in which a completed motion was under way, and the stalls within them.

    A template's first and last points look like the resting arm, so the alignment may take some
    of the wait before or after a motion for a stall. Such a delay is given back to that wait.
    """
    aligned, start, stop, stalls = done.aligned, 0, done.stop - done.start, []
    energies = squares(aligned.template.expected(aligned.path, aligned.frames))
    least = _AT_REST * energies.sum()
    for halt, resumed in _delays(cell, done, is_stalled):
        if energies[:halt].sum() < least:
            start = resumed
        elif energies[resumed:].sum() < least:
            stop = min(stop, halt)
        else:
            stalls.append((done.start + halt, done.start + resumed))
    return (done.start + start, done.start + stop), stalls


def _delays(cell: Cell, done: Done, is_stalled: bool) -> Iterator[Span]:
    """Where the robot took longer than in teaching, in frames from the motion's start.

    A short delay may be a misreading of the signal. It counts only if `is_stalled`, which means
    that the motion got a deviation of that kind.
    """
    motion, aligned = done.step.motion, done.aligned
    excess = aligned.excess_delays(motion, cell.tolerance)
    least = 0 if is_stalled else STALL_ALARM_S * cell.encoding.rate_hz
    due = np.where(motion.template.moves, aligned.pace / POINTS_PER_FRAME, motion.usual.frames)
    # One stall shows at several points, and the alignment creeps on during a long one. So
    # neighbouring points are taken together, and the stall is all their frames that were not due.
    for first, stop in spans_of(around(excess > least, TIME_REACH) > 0):
        near = np.flatnonzero((first <= aligned.path) & (aligned.path < stop))
        if (length := len(near) - round((due * aligned.passed)[first:stop].sum())) > 0:
            halt = int(near[(len(near) - length) // 2])
            yield halt, halt + length
