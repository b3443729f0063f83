"""Pictures of a stream on matplotlib axes: a heat map of its changes, and a Doppler spectrogram.

Both use amplitudes, each packet's divided by their RMS: the receiver's gain and the phase change
from packet to packet, and would hide everything else. Neither reads more than a picture can show.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import InputError, needs_extra
from csi_edge.features.samples import as_complex
from csi_edge.formats.capture import Capture, Stream
from csi_edge.formats.subcarriers import tone_order
from csi_edge.streams.mask import live_columns
from csi_edge.streams.store import Store, StoredStream, store_streams
from csi_edge.streams.timing import SECOND, Times, packet_rate

with needs_extra("plot"):
    from matplotlib.axes import Axes

__all__ = ["heatmap", "spectrogram"]

Drawable = Stream | Capture | StoredStream
Image = NDArray[np.floating[Any]]

_MOST_COLUMNS = 1200
_MOST_VALUES = 1 << 22  # that a spectrogram transforms, unless fewer tones than this remain:
_FEWEST_TONES, _MOST_TONES = 4, 64
_BLOCK_PACKETS = 1 << 14
_GAP_S, _GAP_INTERVALS = 0.25, 5
_GREY = "0.8"


def heatmap(
    stream: Drawable, ax: Axes | None = None, *, start: float = 0, end: float | None = None
) -> Axes:
    """Draw how far each subcarrier's amplitude is from its median, in dB.

    `start` and `end` are seconds from the stream's first packet, or packet numbers where it has no
    times. Of a capture, the longest stream is drawn. Without `ax`, pyplot makes a new figure.
    """
    stretch = _Stretch(stream, start, end)
    tones = stretch.stream.info.tones
    columns = min(_MOST_COLUMNS, 4 * stretch.ticks)
    packets, measured = stretch.nearest((np.arange(columns) + 0.5) * stretch.ticks / columns)
    image = np.full((columns, len(tones)), np.nan, np.float32)
    if stretch.live and measured.any():
        decibels = 20 * np.log10(stretch.amplitudes(packets[measured], stretch.live).clip(0.01))
        image[np.flatnonzero(measured)[:, None], stretch.live] = decibels - np.median(
            decibels, axis=0
        )
    limit = max(_percentile(np.abs(image), 98), 0.1)

    order = tone_order(stretch.stream.info)
    if stretch.live:  # a narrow frame on a wide channel should fill the picture
        order = order[order.index(stretch.live[0]) : order.index(stretch.live[-1]) + 1]
    ax = _axes(ax)
    # An ESP32 row holds several training fields, whose tone numbers repeat.
    numbered = tones.min() < 0 and bool((np.diff(tones[order]) > 0).all())
    edges = _edges(tones[order]) if numbered else np.arange(len(order) + 1) + min(order) - 0.5
    label = "dB from the subcarrier's median"
    stretch.draw(ax, image[:, order], edges, label, "RdBu_r", (-limit, limit))
    ax.set_ylabel("tone" if numbered else "subcarrier")
    return ax


def spectrogram(
    stream: Drawable,
    ax: Axes | None = None,
    *,
    start: float = 0,
    end: float | None = None,
    window: float | None = None,
) -> Axes:
    """Draw how fast the amplitudes change: their power by time and Doppler frequency.

    `window` is the length of one transform, in the unit of `start` and `end`; see `heatmap`. A
    reflection whose path changes by one wavelength a second shows at 1 Hz, whichever way it moves.
    """
    stretch = _Stretch(stream, start, end)
    if window is not None and not 0 < window < np.inf:
        raise InputError(f"the window must be a positive length, not {window}")
    usual = min(max(stretch.rate, 32), 256, max(stretch.ticks / 6, 16))
    size = int(max(min(usual if window is None else window * stretch.rate, stretch.ticks), 4))
    hop = min(max(stretch.ticks // _MOST_COLUMNS, size // 16, 1), size // 2)
    power = _power(stretch, size, hop)
    # A column of a long stretch stands for several transforms, so that no short motion is missed.
    firsts = np.linspace(0, len(power), min(len(power), _MOST_COLUMNS), endpoint=False).astype(int)
    totals = np.add.reduceat(np.nan_to_num(power), firsts)
    counts = np.add.reduceat(np.isfinite(power), firsts, dtype=int)
    image = 10 * np.log10(totals / np.where(counts, counts, np.nan) + 1e-12)

    ax = _axes(ax)
    darkest = _percentile(image, 15)
    limits = darkest, max(_percentile(image, 99.8), darkest + 20)  # so that noise stays dark
    edges = (np.arange(image.shape[1] + 1) + 0.5) * stretch.rate / size
    stretch.draw(ax, image, edges, "dB from the mean power", "magma", limits)
    ax.set_ylabel("Doppler frequency, Hz" if stretch.stream.timed else "cycles a packet")
    return ax


class _Stretch:
    """Part of a stream, on an even grid of `ticks` at the stream's own rate."""

    def __init__(self, drawable: Drawable, start: float, end: float | None) -> None:
        self.stream = stream = _stored(drawable)
        self._unit = SECOND if stream.timed else 1
        self._times: Times = stream.time_ns - stream.time_ns[0]
        self.rate = (stream.timed and packet_rate(stream.time_ns)) or 1.0
        last = self._times[-1] / self._unit + 1 / self.rate
        self.start, self.end = max(start, 0), last if end is None else min(end, last)
        if not self.start < self.end:
            unit = "s" if stream.timed else "packets"
            asked = f"from {start:g}" + ("" if end is None else f" to {end:g}")
            raise InputError(f"nothing to draw {asked}: the stream lasts {last:g} {unit}")
        # A clock that jumps by days must not ask for more ticks than memory holds.
        self.rate = min(self.rate, max(8 * len(stream), 1 << 16) / (self.end - self.start))
        self.ticks = max(round((self.end - self.start) * self.rate), 1)
        try:
            self.live = list(live_columns([(stream.info, stream.sample())]))
        except InputError:  # no signal at all makes a grey picture
            self.live = []

    def nearest(self, ticks: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The packet nearest to each rising tick, and whether the tick is outside any gap."""
        wanted = ((self.start + (ticks - 0.5) / self.rate) * self._unit).round().astype(np.int64)
        after = np.searchsorted(self._times, wanted).clip(max=len(self._times) - 1)
        before = (after - 1).clip(min=0)
        earlier, later = self._times[before], self._times[after]
        longest = max(_GAP_S, _GAP_INTERVALS / self.rate) * self._unit
        packets = np.where(wanted - earlier < later - wanted, before, after)
        return packets, np.abs(self._times[packets] - wanted) <= longest / 2

    def amplitudes(self, packets: NDArray[np.intp], columns: Sequence[int]) -> Image:
        blocks = np.split(packets, np.flatnonzero(np.diff(packets // _BLOCK_PACKETS)) + 1)
        amplitudes = np.concatenate(
            [np.abs(as_complex(self.stream.take(block).take(columns, axis=1))) for block in blocks]
        )
        rms = np.sqrt(np.mean(np.square(amplitudes), axis=1, keepdims=True))
        return np.asarray(amplitudes / np.maximum(rms, 1e-30))

    def draw(
        self,
        ax: Axes,
        image: Image,
        edges: Image,
        label: str,
        colours: str,
        limits: tuple[float, float],
    ) -> None:
        times = np.linspace(self.start, self.end, len(image) + 1)
        drawn = ax.pcolorfast(times, edges, image.T, cmap=colours, vmin=limits[0], vmax=limits[1])
        ax.figure.colorbar(drawn, ax=ax, pad=0.01, label=label)
        ax.set_facecolor(_GREY)
        ax.set(xlim=times[[0, -1]], ylim=edges[[0, -1]])
        ax.set_xlabel("seconds" if self.stream.timed else "packet")


def _power(stretch: _Stretch, size: int, hop: int) -> Image:
    """(transforms, frequencies without 0), averaged over tones; NaN where half is a gap."""
    centres = np.arange(hop // 2, max(stretch.ticks, hop // 2 + 1), hop)
    power = np.full((len(centres), size // 2), np.nan, np.float32)
    if not stretch.live:
        return power
    count = min(max(_MOST_VALUES // (len(centres) * size), _FEWEST_TONES), _MOST_TONES)
    columns = stretch.live[:: -(-len(stretch.live) // count)]
    taper = np.hanning(size + 2)[1:-1].astype(np.float32)
    firsts = (centres - size // 2).clip(0, max(stretch.ticks - size, 0))
    step = max(_BLOCK_PACKETS // size, 1)
    for at in range(0, len(firsts), step):
        block = firsts[at : at + step]
        packets, measured = stretch.nearest(np.arange(block[0], block[-1] + size) + 0.5)
        places = (block - block[0])[:, None] + np.arange(size)
        frames = stretch.amplitudes(packets, columns).T.take(places, axis=1)
        frames -= frames.mean(axis=2, keepdims=True)
        spectra = np.fft.rfft(frames * taper)[..., 1:]
        found = np.mean(spectra.real**2 + spectra.imag**2, axis=0) / taper.sum() ** 2
        power[at : at + step] = np.where(measured[places].mean(1)[:, None] > 0.5, found, np.nan)
    return power


def _stored(drawable: Drawable) -> StoredStream:
    if isinstance(drawable, StoredStream):
        return drawable
    stream = max(drawable.streams, key=len) if isinstance(drawable, Capture) else drawable
    if not isinstance(stream, Stream) or not len(stream):
        raise InputError(f"can draw a stream or a capture of `csi_edge.read`, not {stream!r:.60}")
    # The store mends the times as it does for training. The samples need no copy.
    times_only = replace(stream, csi=stream.csi[:, :1])
    (stored,) = store_streams([Capture("the stream", "", (times_only,))], Store())
    return replace(stored, blocks=(stream.csi,))


def _edges(tones: NDArray[np.int16]) -> Image:
    return np.concatenate([[tones[0] - 0.5], (tones[1:] + tones[:-1]) / 2, [tones[-1] + 0.5]])


def _percentile(image: Image, percent: float) -> float:
    finite = image[np.isfinite(image)]
    return float(np.percentile(finite, percent)) if finite.size else 0.0


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(figsize=(10, 3.5), layout="constrained").add_subplot()
