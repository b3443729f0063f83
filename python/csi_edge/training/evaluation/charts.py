"""The report's charts, each as the bytes of an SVG file."""

import io
import warnings
from collections.abc import Sequence
from itertools import cycle, product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from csi_edge.training.evaluation.results import GateView, ModelResult
from csi_edge.training.metrics import Epoch

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label may hold dollar signs
    "svg.fonttype": "none",  # the browser has the fonts for any script
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}
WIDTH = 11  # inches
LEVEL_NAMES = {
    "noise": "noise, deviation",
    "subcarrier_dropout": "subcarriers dropped, share",
    "frequency_mask": "frequency mask, subcarriers",
    "time_shift": "time shift, packets",
}


@matplotlib.rc_context(STYLE)
def learning_curves(folds: Sequence[Sequence[Epoch]]) -> bytes:
    figure = Figure((WIDTH, 2.6))
    for axes, measure in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for fold, (part, colour) in product(folds, {"train": "C0", "validation": "C1"}.items()):
            values = [getattr(epoch, f"{part}_{measure}") for epoch in fold]
            label = part if fold is folds[0] else None
            axes.plot(
                range(1, len(values) + 1),
                values,
                ".-",
                color=colour,
                lw=1,
                ms=3,
                alpha=0.7,
                label=label,
            )
        axes.set(xlabel="epoch", ylabel=measure, ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def degradation_curves(results: Sequence[ModelResult]) -> bytes:
    figure = Figure((WIDTH, 2.8 + 0.2 * (len(results) // 4)))
    panels = figure.subplots(1, len(LEVEL_NAMES), sharey=True)
    for axes, (kind, name) in zip(panels, LEVEL_NAMES.items(), strict=True):
        for result, (line, colour) in zip(results, cycle(product(("o-", "s--"), range(10)))):
            entries = [entry for entry in result.degradations if entry["kind"] == kind]
            levels = [0, *(entry["level"] for entry in entries)]
            accuracy = [100 * entry["accuracy"] for entry in (vars(result), *entries)]
            axes.plot(
                levels,
                accuracy,
                line,
                color=f"C{colour}",
                lw=1.2,
                ms=3,
                label=_drawable(result.name),
            )
        axes.set(xlabel=name, xticks=levels)
    panels[0].set_ylabel("accuracy, %")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def gate_weights(views: Sequence[GateView]) -> bytes:
    figure = Figure((WIDTH, 2.2 * -(-len(views) // 2)))
    for number, view in enumerate(views, start=1):
        axes = figure.add_subplot(-(-len(views) // 2), 2, number)
        low, high = np.percentile(view.features, [1, 99])
        extent = 0, view.packets, 0, view.subcarriers
        axes.imshow(
            view.features,
            "Greys",
            aspect="auto",
            origin="lower",
            extent=extent,
            vmin=low,
            vmax=high,
            alpha=0.7,
            interpolation="none",
        )
        axes.set(title=_drawable(view.label), xlabel="packet", ylabel="subcarrier")
        overlay = axes.twinx()
        overlay.plot(np.linspace(0, view.packets, len(view.weights)), view.weights, "C3", lw=1.3)
        overlay.set_ylabel("gate", color="C3")
        overlay.ticklabel_format(axis="y", useOffset=False)
    return _svg(figure)


def _drawable(text: str) -> str:
    """XML has no way to write a control character."""
    return "".join(filter(str.isprintable, text))


def _svg(figure: Figure) -> bytes:
    with io.BytesIO() as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
        return file.getvalue()
