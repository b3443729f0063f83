"""Noticing that the signal is not like the one that the model was trained on."""

from collections.abc import Sequence

import numpy as np

from csi_edge.events.motion import amplitudes, channel_shape
from csi_edge.features.spec import InputSpec, SignalProfile
from csi_edge.live.links import LiveStream
from csi_edge.streams.checks import differences, doubt, rate_difference, withheld
from csi_edge.streams.ticks import TickBuffer
from csi_edge.streams.timing import Rows

CHECK_S = 5.0
_RSSI_TOLERANCE_DB = 10.0
_HYSTERESIS = 0.75  # of a tolerance: how far a figure must come back for its notice to end
_PACKETS_PER_SAMPLE = 32
_LONGEST_HOLD = 720  # checks: an hour


def sample_of(ticks: TickBuffer, count: int) -> Rows:
    """Some packets from all over the last `count` ticks."""
    first = max(ticks.first, ticks.end - count)
    return ticks.take(np.linspace(first, ticks.end - 1, _PACKETS_PER_SAMPLE).astype(np.int64))


class DriftWatch:
    """Compares the signal with training. So that no notice keeps coming and going, one that returns
    soon after it has ended is held longer each time."""

    def __init__(self, spec: InputSpec) -> None:
        self._spec = spec
        self._told: dict[str, str] = {}  # by a key that stays while the figures change
        self._checks = 0
        self._last_found: dict[str, tuple[int, int]] = {}  # the check, and for how many it holds

    def check(
        self, streams: Sequence[LiveStream | None], ticks: TickBuffer
    ) -> tuple[str, ...] | None:
        """All the differences, if they are not those of the last call."""
        self._checks += 1
        found = self._differences(streams, ticks)
        for key in found:
            last, hold = self._last_found.get(key, (-_LONGEST_HOLD, 0))
            if key not in self._told:
                relapsed = self._checks - last < _LONGEST_HOLD
                hold = min(max(8 * hold, 24), _LONGEST_HOLD) if relapsed else 0
            self._last_found[key] = self._checks, hold
        ages = {key: (self._checks - last, hold) for key, (last, hold) in self._last_found.items()}
        self._last_found = {
            k: v for k, v in self._last_found.items() if ages[k][0] <= _LONGEST_HOLD
        }
        told = {key: text for key, text in self._told.items() if ages[key][0] <= ages[key][1]}
        changed, self._told = (told | found).keys() != self._told.keys(), told | found
        return tuple(self._told.values()) if changed else None

    def _differences(
        self, streams: Sequence[LiveStream | None], ticks: TickBuffer
    ) -> dict[str, str]:
        spec, sample = self._spec, sample_of(ticks, self._spec.packets)
        alive = {place: each for place, each in enumerate(streams) if each is not None}
        found = {text: text for text in differences(list(alive.values()), spec)} | ticks.remarks
        if cause := withheld(alive.values(), spec):
            found[cause] = f"{cause}, so no motion gets a label"
        first = max(ticks.first, ticks.end - round(CHECK_S * ticks.rate_hz))
        measured, repeated = ticks.measured(first, ticks.end), ticks.repeated(first, ticks.end)
        for place, each in alive.items():
            name, is_new = each.receiver, ~repeated[place, measured[place]]
            distinct_hz = ticks.rate_hz * is_new.mean() if len(is_new) > ticks.rate_hz else None
            texts = {
                "rate": rate_difference(each.rate_hz, spec, distinct_hz),
                "noise": doubt(sample[place], spec),
                "rssi": self._strength(f"rssi {name}", each.rssi_dbm, place),
            }
            rate, key = each.rate_hz, f"rate {name}"
            if rate and key in self._told and rate_difference(_HYSTERESIS * rate, spec):
                found[key] = self._told[key]
            found |= {f"{kind} {name}": f"{name}: {text}" for kind, text in texts.items() if text}
        if spec.scene is None or ticks.end < spec.packets:
            return found | {key: text for key, text in self._told.items() if "shape " in key}
        whole = {p: s for p, s in alive.items() if ticks.alive_from[p] <= ticks.end - spec.packets}
        return found | self._shapes(spec.scene, sample, whole)

    def _strength(self, key: str, heard: float | None, place: int) -> str | None:
        trained = self._spec.rssi_dbm[place] if place < len(self._spec.rssi_dbm) else None
        if heard and trained and self._exceeds(key, abs(heard - trained), _RSSI_TOLERANCE_DB):
            return f"hears {heard:.0f} dBm, but {trained:.0f} in training"
        return None

    def _shapes(
        self, profile: SignalProfile, sample: Rows, streams: dict[int, LiveStream]
    ) -> dict[str, str]:
        """The tolerance holds for all receivers together. Those that add most are named."""
        if not streams:
            return {}
        offsets = np.array(profile.shapes) - channel_shape(
            amplitudes(sample, profile.meter.columns)
        )
        squares = (offsets.reshape(len(offsets), len(sample), -1) ** 2).mean(-1)[:, list(streams)]
        nearest = squares[squares.sum(1).argmin()]
        overall, found = np.sqrt(nearest.sum() / len(sample)), {}
        for each, distance in zip(streams.values(), np.sqrt(nearest), strict=True):
            key = f"shape {each.receiver}"
            if self._exceeds(key, min(overall, distance), profile.shape_tolerance_db):
                found[key] = (
                    f"{each.receiver}: the channel's shape is {distance:.1f} dB from any in "
                    "training; has an antenna or something large been moved?"
                )
        return found

    def _exceeds(self, key: str, figure: float, tolerance: float) -> bool:
        return figure > tolerance * (_HYSTERESIS if key in self._told else 1)
