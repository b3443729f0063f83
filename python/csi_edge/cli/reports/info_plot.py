"""csi-info's picture: for each stream, an amplitude heat map beside its packet intervals."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from csi_edge.atomic import replacing
from csi_edge.cli.output import printable
from csi_edge.cli.reports.info_facts import Panel
from csi_edge.errors import CsiWarning, InputError, needs_extra
from csi_edge.streams.timing import SECOND

with needs_extra("plot"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

MAX_PANELS = 12
_SUFFIXES = (".png", ".pdf", ".svg", ".jpg")
_TIME_BINS = 1500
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
    figure = Figure(figsize=(13, 0.3 + 3.2 * len(panels)), layout="constrained")
    widths = [2, 1] if any(panel.time_ns is not None for panel in panels) else [1]
    grid = figure.subplots(len(panels), len(widths), squeeze=False, width_ratios=widths)
    for panel, (left, *right) in zip(panels, grid, strict=True):
        _draw_amplitudes(left, panel)
        if right:
            _draw_intervals(right[0], panel)
    with replacing(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(partial, dpi=110)


def _draw_amplitudes(axes: Axes, panel: Panel) -> None:
    tones = panel.sample.tones
    # ESP32 rows hold several fields, whose tone numbers repeat.
    distinct = len(set(tones.tolist())) == len(tones)
    order = np.argsort(tones) if distinct else np.arange(len(tones))
    low = int(tones.min()) if distinct else 0
    image, end = _on_time_axis(_decibels(panel)[:, order], panel)
    finite = image[np.isfinite(image)]
    darkest, brightest = np.percentile(finite, [1, 99.5]) if finite.size else (0, 1)
    drawn = axes.imshow(
        image.T,
        aspect="auto",
        origin="lower",
        interpolation="nearest",
        extent=(0, end, low - 0.5, low + len(tones) - 0.5),
        vmin=darkest,
        vmax=brightest,
    )
    axes.figure.colorbar(drawn, ax=axes, pad=0.01, label="dB from the packet's RMS")
    axes.set_facecolor("0.85")
    axes.set_title(printable(panel.title)[-110:], loc="left", fontsize=10, parse_math=False)
    axes.set_xlabel("packet" if panel.time_ns is None else "seconds")
    axes.set_ylabel(f"{'tone' if distinct and low else 'column'} (grey: dead, or a gap)")


def _decibels(panel: Panel) -> NDArray[np.float64]:
    """The receiver's gain changes from packet to packet, and would hide everything else."""
    decibels = np.full(panel.sample.csi.shape, np.nan)
    if live := list(panel.live):
        power = np.abs(panel.sample.csi[:, live].astype(complex)) ** 2
        mean = np.maximum(power.mean(axis=1, keepdims=True), 1e-300)
        decibels[:, live] = 10 * np.log10(np.maximum(power / mean, 1e-4))
    return decibels


def _on_time_axis(rows: NDArray[np.float64], panel: Panel) -> tuple[NDArray[np.float64], float]:
    """Evenly spaced rows, blank in a gap, and where the axis ends."""
    if panel.time_ns is None:
        return rows, len(rows) * panel.stride
    seconds = (panel.time_ns[:: panel.stride] - panel.time_ns.min()) / SECOND
    order = np.argsort(seconds, kind="stable")
    seconds, end = seconds[order], max(seconds.max(), 1e-3)
    bins = np.linspace(0, end, _TIME_BINS)
    latest = np.maximum(np.searchsorted(seconds, bins, side="right") - 1, 0)
    image = rows[order[latest]]
    image[bins - seconds[latest] > 5 * end / len(seconds)] = np.nan
    return image, end


def _draw_intervals(axes: Axes, panel: Panel) -> None:
    if panel.time_ns is None or not np.any(np.diff(panel.time_ns) > 0):
        axes.text(0.5, 0.5, "no packet intervals", ha="center", transform=axes.transAxes)
        axes.set_axis_off()
        return
    intervals = np.diff(panel.time_ns)
    # Thinning a long capture must not lose its gaps.
    longest = np.argpartition(intervals, -min(len(intervals), 1000))[-1000:]
    shown = np.union1d(np.arange(0, len(intervals), len(intervals) // _MOST_POINTS + 1), longest)
    shown = shown[intervals[shown] > 0]
    seconds = (panel.time_ns[shown + 1] - panel.time_ns.min()) / SECOND
    axes.semilogy(seconds, intervals[shown] / 1e6, ".", markersize=3, rasterized=True)
    axes.set_ylim(intervals[shown].min() / 3e6, intervals[shown].max() * 3e-6)
    if intervals[shown].max() < 30 * intervals[shown].min():
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    axes.set(xlabel="seconds", ylabel="ms since the packet before")
    axes.grid(alpha=0.3)
