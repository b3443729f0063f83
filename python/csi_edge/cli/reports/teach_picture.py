"""csi-teach --plot: the movement in each recording, with the cycles that were found on it.

It is plain SVG, since a Pi has no plotting library. Pointing at a cycle shows its times.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from html import escape
from pathlib import Path

import numpy as np

from csi_edge.atomic import write_atomically
from csi_edge.cli.output import printable
from csi_edge.cli.reports.teach_report import clock
from csi_edge.cycles.frames import Floats
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.teaching.sources import BandsRun
from csi_edge.teaching.teach import SeenCycle, TeachingResult

_WIDTH, _LEFT, _LINE_HEIGHT, _TRACE_HEIGHT = 1200, 64, 78, 36
_LINE_SECONDS = (30, 60, 120, 360, 720, 1800, 3600)  # a sixth of each is a round time
_CYCLES_A_LINE = 20
_MOST_LINES = 120
_LETTER_WIDTH = 7
_MARKS_A_LINE = 6
_LEGEND_ROW, _SWATCH = 20, 14
_DEVIATING = "#c00"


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

    parts, top = _legend(colours)
    shown = None
    for run, stretch in zip(result.data.runs, recorded.runs, strict=True):
        if run.files != shown:
            parts.append(_text(4, top + 14, _heading(run), 'font-weight="bold"'))
            top, shown = top + 22, run.files
        per_line = round(line_s * recorded.rate_hz)
        strength = np.sqrt(recorded.energies[slice(*stretch)] / recorded.encoding.usual.sum())
        for first in range(0, stretch.length, per_line):
            start_s = run.start_s + first / recorded.rate_hz
            parts.append(f'<g transform="translate({_LEFT},{top})">')
            parts.append(_text(-8, _TRACE_HEIGHT, clock(start_s), 'text-anchor="end"'))
            parts += _boxes(by_recording[run.files], start_s, line_s, colours, run)
            parts += _time_axis(run, start_s, line_s)
            parts += [_trace(strength[first : first + per_line], per_line), "</g>"]
            top += _LINE_HEIGHT
    size = f'width="{_LEFT + _WIDTH + 24}" height="{top}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    write_atomically(path, "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"]))


def _legend(colours: dict[str, str]) -> tuple[list[str], int]:
    """Its elements, and the height that they take."""
    entries = [(label, fill, "white") for label, fill in colours.items() if label != UNKNOWN]
    entries += ("? like no motion", colours[UNKNOWN], "white"), ("deviation", "white", _DEVIATING)
    parts, left, top = [], _LEFT, 8
    for name, fill, stroke in entries:
        width = 3 * _SWATCH + _LETTER_WIDTH * len(name)
        if left > _LEFT and left + width > _LEFT + _WIDTH:
            left, top = _LEFT, top + _LEGEND_ROW
        box = f'x="{left}" y="{top}" width="{_SWATCH}" height="{_SWATCH}"'
        parts.append(f'<rect {box} fill="{fill}" stroke="{stroke}"/>')
        parts.append(_text(left + _SWATCH + 4, top + 11, name))
        left += width
    note = "The curve shows how much moves. Times on the left count from the recording's start."
    return [*parts, _text(_LEFT, top + _LEGEND_ROW + 11, note)], top + 2 * _LEGEND_ROW + 4


def _heading(run: BandsRun) -> str:
    names = ", ".join(run.files)
    if run.recorded_at is None:
        return names
    return f"{names}, from {datetime.fromtimestamp(run.recorded_at).astimezone():%Y-%m-%d %X %Z}"


def _time_of(run: BandsRun, seconds: float) -> str:
    """The local time of day, if the recording's packets have one."""
    if run.recorded_at is None:
        return clock(seconds)
    return f"{datetime.fromtimestamp(run.recorded_at + seconds):%X}"


def _time_axis(run: BandsRun, start_s: float, line_s: float) -> Iterator[str]:
    step_s, base = line_s // _MARKS_A_LINE, _TRACE_HEIGHT + 16
    first_s = start_s + -((run.recorded_at or 0) + start_s) % step_s
    for seconds in np.arange(first_s, start_s + line_s, step_s):
        left = (seconds - start_s) / line_s * _WIDTH
        yield f'<path d="M{left:.1f} {base}v4" stroke="#667"/>'
        # Half a second more keeps a rounding error from showing the second before.
        caption = _time_of(run, seconds + 0.5)
        yield _text(left, base + 15, caption, 'fill="#667" font-size="10" text-anchor="middle"')


def _boxes(
    cycles: list[SeenCycle], start_s: float, line_s: float, colours: dict[str, str], run: BandsRun
) -> Iterator[str]:
    for _, start, end, label, deviation in cycles:
        left, right = (min(max((each - start_s) / line_s, 0), 1) * _WIDTH for each in (start, end))
        if right > left:
            about = f"{label}, {_time_of(run, start)} for {end - start:.1f} s {deviation or ''}"
            yield (
                f'<rect x="{left:.1f}" width="{right - left:.1f}" height="{_TRACE_HEIGHT + 16}" '
                f'fill="{colours[label]}" stroke="{_DEVIATING if deviation else "white"}">'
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
