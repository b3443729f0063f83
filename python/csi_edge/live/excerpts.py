"""The signal round one motion, as a capture to keep and as a picture to draw."""

import io
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from csi_edge.events.motion import amplitudes
from csi_edge.features.samples import as_complex
from csi_edge.features.spec import InputSpec
from csi_edge.formats.capture import Stream
from csi_edge.live.recognizer import Recognizer
from csi_edge.streams.ticks import TickBuffer
from csi_edge.streams.timing import Rows

MARGIN_S = 1.5  # on either side: teaching from a clip needs the rests round its motion
_MOST_BYTES = 4_000_000
_PICTURE_TICKS, _PICTURE_BANDS = 240, 64  # of all receivers together


class Layout(NamedTuple):
    """What to draw of a signal's rows."""

    receivers: list[str]
    columns: tuple[int, ...]  # the live subcarriers

    @classmethod
    def of(cls, recognizer: Recognizer, spec: InputSpec) -> Self:
        columns = spec.scene.meter.columns if spec.scene else spec.features.columns
        return cls([each.receiver for each in recognizer.links()], columns)


def band_amplitudes(rows: Rows, columns: tuple[int, ...], most: int) -> NDArray[np.float32]:
    """(receivers, ticks, bands): neighbouring subcarriers averaged, with the gain removed."""
    found, width = amplitudes(rows, columns), -(-len(columns) // most)
    whole = len(columns) // width * width
    total = np.add.reduce([found[..., first:whole:width] for first in range(width)])
    bands: NDArray[np.float32] = total / np.float32(width)
    return bands


@dataclass(frozen=True)
class Picture:
    """Times count from the motion's start. Histories store these fields, so they stay."""

    bands: NDArray[np.float32]
    receivers: list[str]
    first_s: float
    last_s: float
    duration_s: float

    def encode(self) -> bytes:
        content = io.BytesIO()
        times = [self.first_s, self.last_s, self.duration_s]
        np.savez(
            content, bands=self.bands.astype(np.float16), receivers=self.receivers, times=times
        )
        return content.getvalue()

    @classmethod
    def decode(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content), allow_pickle=False) as stored:
            bands, receivers = stored["bands"].astype(np.float32), stored["receivers"].tolist()
            return cls(bands, receivers, *stored["times"].tolist())


class Excerpt:
    """Making one only copies rows. The rest of the work is for another thread."""

    def __init__(self, ticks: TickBuffer, layout: Layout, start: float, end: float) -> None:
        self._infos, self._layout = list(ticks.infos), layout
        self._duration_s = round(end - start, 3)
        first = min(max(ticks.first, ticks.tick(start - MARGIN_S)), ticks.end - 1)
        stop = max(min(ticks.end, ticks.tick(end + MARGIN_S) + 1), first + 1)
        step = -(-(stop - first) * ticks.take(np.array([first])).nbytes // _MOST_BYTES)
        chosen = np.arange(first, stop, step)
        self._rows = ticks.take(chosen)
        self._time_ns = np.array([ticks.time_ns(tick) for tick in chosen.tolist()], np.int64)
        self._span_s = ticks.time(first) - start, ticks.time(int(chosen[-1])) - start
        # A packet that is held over a gap would read as a frozen radio.
        is_new = ticks.measured(first, stop) & (~ticks.repeated(first, stop) | (step > 1))
        self._is_new = is_new[:, ::step]

    def streams(self) -> list[Stream]:
        """Without the receivers that were dead."""
        parts = zip(self._infos, as_complex(self._rows), self._is_new, strict=True)
        return [
            Stream(**vars(info), csi=rows[is_new], time_ns=self._time_ns[is_new])
            for info, rows, is_new in parts
            if is_new.any()
        ]

    def picture(self) -> bytes:
        count, (receivers, columns) = len(self._time_ns), self._layout
        ticks = np.linspace(0, count - 1, min(count, _PICTURE_TICKS)).round().astype(np.intp)
        most = max(1, _PICTURE_BANDS // len(receivers))
        bands = band_amplitudes(self._rows[:, ticks], columns, most)
        return Picture(bands, receivers, *self._span_s, self._duration_s).encode()
