"""csi-teach --plot: the movement in each recording, with the cycles that were found on it.

It is plain SVG, since a Pi has no plotting library. Pointing at a cycle shows its times.
"""

from collections import defaultdict
from collections.abc import Iterator
from html import escape
from pathlib import Path

import numpy as np

from csi_edge.atomic import write_atomically
from csi_edge.cli.output import printable
from csi_edge.cli.reports.teach_report import clock
from csi_edge.cycles.frames import Floats
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.teaching.teach import SeenCycle, TeachingResult

_WIDTH, _LEFT, _LINE_HEIGHT, _TRACE_HEIGHT = 1200, 64, 62, 36
_LINE_SECONDS = (30, 60, 120, 300, 600, 1800, 3600)
_CYCLES_A_LINE = 20
_MOST_LINES = 120
_LETTER_WIDTH = 7


def write_picture(path: Path, result: TeachingResult) -> None:
    assert result.data and result.recorded
    recorded, labels = result.recorded, result.model.labels
    # The golden angle keeps any number of hues apart.
    colours = {label: f"hsl({210 + 137.5 * n:.0f},70%,78%)" for n, label in enumerate(labels)}
    colours[UNKNOWN] = "#ddd"
    usual_s = np.median([each["duration_s"] for each in result.model.summary()])
    wanted_s = max(_CYCLES_A_LINE * usual_s, recorded.seconds / _MOST_LINES)
    line_s = min(_LINE_SECONDS, key=lambda seconds: abs(np.log(seconds / wanted_s)))
    by_recording = defaultdict(list)
    for cycle in result.cycles:
        by_recording[cycle.files].append(cycle)

    parts, top, shown = [], 8, None
    for run, stretch in zip(result.data.runs, recorded.runs, strict=True):
        if run.files != shown:
            parts.append(_text(4, top + 14, ", ".join(run.files), 'font-weight="bold"'))
            top, shown = top + 22, run.files
        per_line = round(line_s * recorded.rate_hz)
        strength = np.sqrt(recorded.energies[slice(*stretch)] / recorded.encoding.usual.sum())
        for first in range(0, stretch.length, per_line):
            start_s = run.start_s + first / recorded.rate_hz
            parts.append(f'<g transform="translate({_LEFT},{top})">')
            parts.append(_text(-8, _TRACE_HEIGHT, clock(start_s), 'text-anchor="end"'))
            parts += _boxes(by_recording[run.files], start_s, line_s, colours)
            parts += [_trace(strength[first : first + per_line], per_line), "</g>"]
            top += _LINE_HEIGHT
    size = f'width="{_LEFT + _WIDTH + 8}" height="{top}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    write_atomically(path, "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"]))


def _boxes(
    cycles: list[SeenCycle], start_s: float, line_s: float, colours: dict[str, str]
) -> Iterator[str]:
    for _, start, end, label, deviation in cycles:
        left, right = (min(max((each - start_s) / line_s, 0), 1) * _WIDTH for each in (start, end))
        if right > left:
            about = f"{label}, {clock(start)} for {end - start:.1f} s {deviation or ''}"
            yield (
                f'<rect x="{left:.1f}" width="{right - left:.1f}" height="{_TRACE_HEIGHT + 16}" '
                f'fill="{colours[label]}" stroke="{"#c00" if deviation else "white"}">'
                f"<title>{escape(printable(about))}</title></rect>"
            )
            name = "?" if label == UNKNOWN else label
            yield _text(left + 2, 12, name[: int((right - left) / _LETTER_WIDTH)])


def _trace(strength: Floats, per_line: int) -> str:
    step = max(1, per_line // _WIDTH)
    means = strength[: len(strength) // step * step].reshape(-1, step).mean(axis=1)
    heights = 16 + _TRACE_HEIGHT * (1 - np.minimum(means / 2, 1))
    points = " ".join(f"{n * step * _WIDTH / per_line:.0f},{y:.0f}" for n, y in enumerate(heights))
    return f'<polyline points="{points}" fill="none" stroke="#223" stroke-width=".7"/>'


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(printable(words))}</text>'
