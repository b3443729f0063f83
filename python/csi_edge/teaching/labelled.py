"""Programs from labelled spans, such as the takes of a data set or the cycles in a robot's log."""

from collections.abc import Sequence

import numpy as np

from csi_edge.cycles.judging import GONE
from csi_edge.cycles.program import Program
from csi_edge.cycles.template import WHOLE, Passage
from csi_edge.teaching.candidates import LEAST_CYCLES, Candidate, labelled_motion
from csi_edge.teaching.discovery import Discovery
from csi_edge.teaching.programs import program_of
from csi_edge.teaching.recorded import Recorded, Stretch
from csi_edge.teaching.repeats import SEED_FRAMES, repeats
from csi_edge.teaching.steady import steady_loop


def labelled_programs(recorded: Recorded, label: str, spans: Sequence[Stretch]) -> list[Program]:
    """A span is one cycle, unless something comes back within it."""
    free = np.zeros(len(recorded), np.bool_)
    for span in spans:
        free[slice(*span)] = True
    several = steady_loop(recorded, spans) or any(
        len(each.marks) >= max(2 * len(spans), LEAST_CYCLES) and each.likeness.trust > 1 / 2
        for each in repeats(recorded, spans, free, LEAST_CYCLES)
    )
    found = Discovery(recorded, free).run() if several else []
    return [program_of(recorded, each, label) for each in found or _examples(recorded, spans)]


def _examples(recorded: Recorded, spans: Sequence[Stretch]) -> list[Candidate]:
    """One label may stand for several motions."""
    # A log's clock and the radio's never quite agree.
    left = [
        Stretch(
            max(e.start - SEED_FRAMES // 4, run.start), min(e.stop + SEED_FRAMES // 4, run.stop)
        )
        for e in spans
        for run in [recorded.run_at(e.start)]
    ]
    found: list[Candidate] = []
    least = 1 if len(spans) < LEAST_CYCLES else max(2, len(spans) // 4)
    while len(left) >= least and (candidate := labelled_motion(recorded, left)):
        found.append(candidate)
        followed = [recorded.follow([candidate.template], candidate.gain, [each]) for each in left]
        rest = [
            span
            for span, passages in zip(left, followed, strict=True)
            if _covered(candidate, passages) < WHOLE
        ]
        left = rest if len(rest) < len(left) else []
    return found


def _covered(candidate: Candidate, passages: Sequence[Passage]) -> float:
    """The share of its template that they go along. A long wait may part one cycle into several."""
    passed = np.zeros(len(candidate.template), np.bool_)
    for each in passages:
        passed[each.path[0] : each.path[-1] + 1] |= (
            each.gain(candidate.template) > GONE * candidate.gain
        )
    return float(passed.mean())
