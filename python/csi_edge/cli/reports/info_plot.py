"""csi-info's picture: for each stream, its changes, spectrogram and packet intervals."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from csi_edge.atomic import replacing
from csi_edge.cli.output import printable
from csi_edge.cli.reports.info_facts import Panel
from csi_edge.errors import CsiWarning, InputError, needs_extra
from csi_edge.plot import heatmap, spectrogram
from csi_edge.streams.timing import SECOND

with needs_extra("plot"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

MAX_PANELS = 12
_SUFFIXES = (".png", ".pdf", ".svg", ".jpg")
_MOST_POINTS = 20_000


def check_target(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: the picture's name must end in {', '.join(_SUFFIXES)}")
    if path.exists() and not overwrite:
        raise InputError(f"{path}: exists; pass --overwrite to replace it")


def draw(panels: Sequence[Panel], path: Path) -> None:
    if not panels:
        raise InputError(f"{path}: not drawn, since only captures and data sets have a picture")
    if len(panels) > MAX_PANELS:
        warnings.warn(f"{path}: shows the first {MAX_PANELS} streams", CsiWarning, stacklevel=2)
        panels = panels[:MAX_PANELS]
    widths = [3, 3, 2] if any(panel.stream.timed for panel in panels) else [3, 3]
    figure = Figure(figsize=(2.2 * sum(widths), 0.3 + 3.2 * len(panels)), layout="constrained")
    grid = figure.subplots(len(panels), len(widths), squeeze=False, width_ratios=widths)
    for panel, (left, middle, *right) in zip(panels, grid, strict=True):
        try:
            heatmap(panel.stream, left, start=panel.start, end=panel.end)
        except InputError as error:
            raise InputError(f"{panel.title}: {error}") from error
        spectrogram(panel.stream, middle, start=panel.start, end=panel.end)
        left.set_title(printable(panel.title)[-110:], loc="left", fontsize=10, parse_math=False)
        if right:
            _draw_intervals(right[0], panel)
    with replacing(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(partial, dpi=100)


def _draw_intervals(axes: Axes, panel: Panel) -> None:
    since_first = (panel.stream.time_ns - panel.stream.time_ns[0]) / SECOND
    seconds = since_first[(since_first >= panel.start) & (since_first <= (panel.end or np.inf))]
    intervals = np.diff(seconds) * 1e3
    if not (panel.stream.timed and intervals.any()):
        axes.text(0.5, 0.5, "no packet intervals", ha="center", transform=axes.transAxes)
        axes.set_axis_off()
        return
    # Thinning a long capture must not lose its gaps.
    longest = np.argpartition(intervals, -min(len(intervals), 1000))[-1000:]
    shown = np.union1d(np.arange(0, len(intervals), len(intervals) // _MOST_POINTS + 1), longest)
    shown = shown[intervals[shown] > 0]
    axes.semilogy(seconds[shown + 1], intervals[shown], ".", markersize=3, rasterized=True)
    axes.set_ylim(intervals[shown].min() / 3, intervals[shown].max() * 3)
    if intervals[shown].max() < 30 * intervals[shown].min():
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    axes.set(xlabel="seconds", ylabel="ms since the packet before")
    axes.grid(alpha=0.3)
