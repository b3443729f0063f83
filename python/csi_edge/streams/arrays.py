"""Windows that a program gives as arrays, which are held to the rules for a file."""

import sys
from collections.abc import Iterator

import numpy as np

from csi_edge._streams import Grid, suspect_windows
from csi_edge.errors import InputError
from csi_edge.features.samples import as_complex, is_pairs
from csi_edge.features.spec import InputSpec
from csi_edge.formats.capture import Capture, Stream
from csi_edge.streams.checks import least_misplaced, warn_of_unknown
from csi_edge.streams.recording import Recording, Timeline, ample_length
from csi_edge.streams.store import Store, store_streams
from csi_edge.streams.timing import ASSUMED_RATE_HZ, SECOND, Rows

_NAME = "the window"


class WindowCheck:
    """A look in C++ clears nearly every window. Only the others are made into recordings."""

    def __init__(self, spec: InputSpec) -> None:
        self._spec = spec
        rate_hz = spec.rate_hz or ASSUMED_RATE_HZ
        near_ticks = int(Grid(0, rate_hz).near_ns * rate_hz / SECOND)
        columns = np.array(spec.features.columns if spec.features.remove_gain else (), np.int32)
        padding = int(spec.packets - max(ample_length(spec), 2))
        repeats = min(near_ticks, spec.packets - padding - 2)
        self._limits = max(padding, 0), max(repeats, 0), columns, least_misplaced(spec)

    def corrections(self, windows: Rows) -> Iterator[tuple[int, Rows | None]]:
        """The windows of a batch that the model must not get as they are, by their place.

        Each comes with a dead receiver held constant, or as None where a file would be refused.
        The reason goes out as a warning.
        """
        spec = self._spec
        for place in suspect_windows(windows, *self._limits):
            try:
                timeline = self._timeline(windows[place])
                timeline.windows(spec)
                reason = (cause := timeline.withheld(spec)) and f"{_NAME}: {cause}"
            except InputError as error:
                reason = str(error)
            if reason:
                warn_of_unknown(reason)
                yield place, None
            elif timeline.dead(0, spec.packets, spec):
                yield place, timeline.window(0, spec)

    def _timeline(self, window: Rows) -> Timeline:
        spec, time_ns = self._spec, None
        if spec.rate_hz:
            time_ns = np.rint(np.arange(spec.packets) * (SECOND / spec.rate_hz)).astype(np.int64)
        has_phase = is_pairs(window) or window.dtype.kind == "c"
        tones = np.arange(spec.subcarriers, dtype=np.int16)
        streams = tuple(
            Stream(csi=csi, tones=tones, time_ns=time_ns, receiver=name, has_phase=has_phase)
            for name, csi in zip(spec.receivers, as_complex(window), strict=True)
        )
        stored = store_streams([Capture(_NAME, "array", streams)], Store(sys.maxsize))
        return Timeline(Recording(tuple(stored)), spec.rate_hz)
