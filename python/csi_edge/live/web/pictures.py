"""Heat maps for the page: the last seconds, and a deviation beside the usual cycle."""

import base64
import sqlite3
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.live.excerpts import Picture, band_amplitudes
from csi_edge.live.recognizer import Recognizer

_HEAT_TICKS, _HEAT_BANDS = 300, 64
_HEAT_RANGE = 5.0  # times the mean change
_LEAST_HEAT_RANGE = 0.15  # of the mean amplitude, so that noise alone stays pale

Bands = NDArray[np.float32]  # (receivers, ticks, bands)


def live_view(recognizer: Recognizer) -> dict[str, Any] | None:
    history, spec, model = recognizer.ticks, recognizer.spec, recognizer.model
    if not (history and spec and history.end):
        return None
    detector = recognizer.detector
    window = detector.window if detector else None
    scene, first = spec.scene, history.end - spec.packets
    gate = None if model is None or window is None else model.gate_weights(window)
    levels = [(tick - first, level) for tick, level in history.levels if tick >= first]
    ticks = np.linspace(first, history.end - 1, min(_HEAT_TICKS, spec.packets)).astype(np.int64)
    columns = scene.meter.columns if scene else spec.features.columns
    bands = band_amplitudes(history.take(ticks[ticks >= 0]), columns, _HEAT_BANDS)
    change = bands - _median(bands)
    unseen = ((0, 0), (len(ticks) - change.shape[1], 0), (0, 0))
    return {
        "start": history.time(first),
        "end": history.time(history.end),
        "receivers": [each.receiver for each in recognizer.links()],
        "heat": _heat(np.pad(change, unseen), _range(change)),
        "levels": [(round(t / spec.packets, 4), round(level, 3)) for t, level in levels],
        "threshold": scene.motions.threshold if scene and scene.motions else None,
        "gate": None if gate is None else gate.astype(float).round(3).tolist(),
        "gate_start": (detector.window_first - first) / spec.packets if detector else 0,
    }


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
    # Both are drawn against the usual cycle: a stall would move the deviation's own median.
    reference = (usual or own).bands
    baseline, pose = _median(reference), reference[:, :5].mean(1, keepdims=True)
    scale = _range(reference - baseline)

    def drawn(picture: Picture) -> dict[str, Any]:
        distance = np.abs(picture.bands - pose).mean((0, 2))
        return {
            "heat": _heat(picture.bands - baseline, scale),
            "distance": distance.astype(float).round(4).tolist(),
            "receivers": picture.receivers,
            "from": picture.first_s,
            "to": picture.last_s,
            "duration": picture.duration_s,
        }

    return {"clip": clip, "own": drawn(own), "usual": usual and drawn(usual), "usual_label": label}


def _median(bands: Bands) -> Bands:
    return np.sort(bands, axis=1)[:, bands.shape[1] // 2, None]


def _range(change: Bands) -> Bands:
    found: Bands = _HEAT_RANGE * np.abs(change).mean((1, 2), keepdims=True)
    return found.clip(_LEAST_HEAT_RANGE)


def _heat(change: Bands, scale: Bands) -> dict[str, Any]:
    """As bytes (receivers, bands, ticks) around 128."""
    image = (128 + 127 * (change / scale).clip(-1, 1)).astype(np.uint8).transpose(0, 2, 1)
    return {"shape": image.shape, "data": base64.b64encode(image.tobytes()).decode()}
