"""Where a taught robot may wait, and where it waited for longer."""

import numpy as np

from csi_edge.cycles.frames import around, spans_of
from csi_edge.cycles.judging import TIME_REACH
from csi_edge.cycles.outcomes import Done
from csi_edge.cycles.parts import STALL_ALARM_S
from csi_edge.cycles.program import REST_S, Cell, Motion, Step
from csi_edge.events.activity import Wait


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


def stalls_in(cell: Cell, done: Done, is_stalled: bool) -> list[tuple[int, int]]:
    """The stalls in a completed motion, as spans of frames.

    A short delay may be a misreading of the signal. It counts only if `is_stalled`, which means
    that the motion got a deviation of that kind.
    """
    motion, aligned = done.step.motion, done.aligned
    excess = aligned.delays - motion.usual.longest_delay * cell.tolerance * max(aligned.pace, 1)
    least = 0 if is_stalled else STALL_ALARM_S * cell.encoding.rate_hz
    found = []
    for first, stop in spans_of(excess > least):
        worst = first + int(excess[first:stop].argmax())
        taught = around(motion.usual.frames * ~motion.template.moves, TIME_REACH)[worst]
        near = np.flatnonzero(np.abs(aligned.path - worst) <= TIME_REACH)
        if (length := min(round(float(aligned.delays[worst] - taught)), len(near))) > 0:
            start = done.start + int(near[(len(near) - length) // 2])
            found.append((start, start + length))
    return found
