"""Noticing that the signal is not like the one that the model was trained on."""

from collections.abc import Sequence

import numpy as np

from csi_edge.events.motion import amplitudes, channel_shape, shape_distances
from csi_edge.features.spec import InputSpec
from csi_edge.live.reception.receiver import Receiver
from csi_edge.streams.selection import differences
from csi_edge.streams.ticks import History

_RSSI_TOLERANCE_DB = 10.0
_HYSTERESIS = 0.75  # of a tolerance: how far a figure must come back for its notice to end
_PACKETS_FOR_A_SHAPE = 32


class DriftWatch:
    def __init__(self, spec: InputSpec) -> None:
        self._spec = spec
        self._found: dict[str, str] = {}  # by a key that stays while the figures change

    def check(self, receivers: Sequence[Receiver], history: History) -> tuple[str, ...] | None:
        """All the differences, if they are not those of the last call."""
        spec, names = self._spec, [each.name for each in receivers]
        found = {t: t for t in differences(spec, names, [r.stream for r in receivers], None)}
        rate_hz = min(each.rate_hz or 0 for each in receivers)
        if other_rate := differences(spec, spec.receivers, [], rate_hz):
            found["rate"] = other_rate[0]
        for each, trained in zip(receivers, spec.rssi_dbm, strict=False):
            key, heard = f"rssi {each.name}", each.rssi_dbm
            if heard and trained and self._exceeds(key, abs(heard - trained), _RSSI_TOLERANCE_DB):
                found[key] = f"{each.name} hears {heard:.0f} dBm, but {trained:.0f} in training"
        found |= self._shape(history)
        changed, self._found = found.keys() != self._found.keys(), found
        return tuple(found.values()) if changed else None

    def _shape(self, history: History) -> dict[str, str]:
        scene, first = self._spec.scene, history.end - self._spec.packets
        if scene is None or first < 0:
            return {key: text for key, text in self._found.items() if key == "shape"}
        ticks = np.linspace(first, history.end - 1, _PACKETS_FOR_A_SHAPE).astype(np.int64)
        shape = channel_shape(amplitudes(history.take(ticks), scene.meter.columns))
        distance = float(shape_distances(np.array(scene.shapes), shape).min())
        if not self._exceeds("shape", distance, scene.shape_tolerance_db):
            return {}
        return {
            "shape": f"the channel's shape is {distance:.1f} dB from any in training; "
            "has an antenna or something large been moved?"
        }

    def _exceeds(self, key: str, figure: float, tolerance: float) -> bool:
        return figure > tolerance * (_HYSTERESIS if key in self._found else 1)
