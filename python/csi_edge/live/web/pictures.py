"""Heat maps for the page: the last seconds, and a deviation beside the usual cycle."""

import base64
import math
import sqlite3
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.events.motion import meter_settings, motion_levels
from csi_edge.features.spec import InputSpec
from csi_edge.live.excerpts import Layout, Picture, band_amplitudes
from csi_edge.live.recognizer import Recognizer
from csi_edge.streams.ticks import Level, TickBuffer

_LEAST_SPAN_S = 20.0
_BASELINE_TICKS = 8
_HEAT_TICKS, _HEAT_BANDS = 300, 64
_HEAT_RANGE = 5.0  # times the mean change
_LEAST_HEAT_RANGE = 0.15  # of the mean amplitude, so that noise alone stays pale

Bands = NDArray[np.float32]  # (receivers, ticks, bands)


def live_view(recognizer: Recognizer) -> dict[str, Any] | None:
    ticks, spec, model, detector = (
        recognizer.ticks,
        recognizer.spec,
        recognizer.model,
        recognizer.detector,
    )
    if not (ticks and spec and ticks.end):
        return None
    span = max(spec.packets, min(round(_LEAST_SPAN_S * ticks.rate_hz), ticks.end - ticks.first))
    first, layout = ticks.end - span, Layout.of(recognizer, spec)
    chosen = np.linspace(first, ticks.end - 1, min(_HEAT_TICKS, span)).astype(np.int64)
    bands = band_amplitudes(ticks.take(chosen[chosen >= 0]), layout.columns, _HEAT_BANDS)
    change = bands - np.sort(bands, axis=1)[:, bands.shape[1] // 2, None]
    unseen = ((0, 0), (len(chosen) - change.shape[1], 0), (0, 0))
    window = detector.window if detector else None
    gate = None if model is None or window is None else model.gate_weights(window)
    levels = _levels(ticks, spec, max(first, ticks.first), layout.columns)
    return {
        "start": ticks.time(ticks.end - 1) - span / ticks.rate_hz,
        "end": ticks.time(ticks.end - 1),
        "receivers": layout.receivers,
        "heat": _heat(np.pad(change, unseen), _range(change)),
        "levels": [(round((t - first) / span, 4), round(level, 3)) for t, level in levels],
        "threshold": spec.scene.motions.threshold if spec.scene and spec.scene.motions else None,
        "gate": None if gate is None else gate.astype(float).round(3).tolist(),
        "gate_start": (detector.window_first - first) / span if detector else 0,
        "gate_span": spec.packets / span,
    }


def _levels(
    ticks: TickBuffer, spec: InputSpec, first: int, columns: tuple[int, ...]
) -> list[Level]:
    """A taught model does without the motion level, so it is then measured only for the page."""
    if spec.scene:
        return list(takewhile(lambda level: level[0] >= first, reversed(ticks.levels)))[::-1]
    meter = meter_settings(columns, ticks.rate_hz, spec.packets)
    # From a multiple of the step, so that the curve does not change as it moves along.
    chosen = np.arange(first + -first % meter.step, ticks.end, meter.step)
    found = zip(chosen.tolist(), motion_levels(ticks.take(chosen), meter).tolist(), strict=True)
    return [(tick - meter.delay, level) for tick, level in found if not math.isnan(level)]


def compared(database: sqlite3.Connection, start: str) -> dict[str, Any] | None:
    """The motion that began at `start`, and a good cycle in the same colours."""
    query = """
        SELECT clip, pictures.picture, usual_label, ifnull(usual, usual_pictures.picture)
        FROM pictures LEFT JOIN usual_pictures ON label = usual_label WHERE start = ?
    """
    if not (row := database.execute(query, (float(start),)).fetchone()):
        return None
    clip, stored, label, stored_usual = row
    own, usual = Picture.decode(stored), stored_usual and Picture.decode(stored_usual)
    if usual and usual.bands.shape[::2] != own.bands.shape[::2]:  # of another model
        usual = None
    # Both are drawn as changes from the signal just before the usual cycle.
    reference = (usual or own).bands
    baseline = reference[:, :_BASELINE_TICKS].mean(1, keepdims=True)
    scale = _range(reference - baseline)

    def drawn(picture: Picture) -> dict[str, Any]:
        distance = np.abs(picture.bands - baseline).mean((0, 2))
        return {
            "heat": _heat(picture.bands - baseline, scale),
            "distance": distance.astype(float).round(4).tolist(),
            "receivers": picture.receivers,
            "from": picture.first_s,
            "to": picture.last_s,
            "duration": picture.duration_s,
        }

    return {"clip": clip, "own": drawn(own), "usual": usual and drawn(usual), "usual_label": label}


def _range(change: Bands) -> Bands:
    found: Bands = _HEAT_RANGE * np.abs(change).mean((1, 2), keepdims=True)
    return found.clip(_LEAST_HEAT_RANGE)


def _heat(change: Bands, scale: Bands) -> dict[str, Any]:
    """As bytes (receivers, bands, ticks) around 128."""
    image = (128 + 127 * (change / scale).clip(-1, 1)).astype(np.uint8).transpose(0, 2, 1)
    return {"shape": image.shape, "data": base64.b64encode(image.tobytes()).decode()}
