"""Finding the subcarriers that carry the channel.

Level alone cannot tell: a fade can be weaker than another capture's noise. So where the tones are
known, the data only chooses among the sets of tones that a Wi-Fi frame can fill.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import InputError
from csi_edge.features.samples import as_complex
from csi_edge.formats.capture import StreamInfo
from csi_edge.formats.subcarriers import (
    as_esp32,
    as_fft,
    fft_tones,
    is_fft,
    knows_tones,
    standard_data,
    tone_order,
    usable,
)
from csi_edge.streams.timing import Rows

Mask = NDArray[np.bool_]
Levels = NDArray[np.floating[Any]]

_BAND = 64  # tones in 20 MHz
_FFT_SIZES = (64, 128, 256)
_LEGACY_TONES = (1, 26)  # distances from the frame's centre
_HT_TONES = {1: (1, 28), 2: (2, 58), 4: (2, 122)}  # by the bands that the frame covers

_WEAK = 0.12  # of the signal's level; leakage and images stay below it
_STRONG = 0.5
_JUNK = 8.0
_JUNK_TONES, _JUNK_OVER_NOISE = 3, 3.0
_JUNK_SHARE = 0.3  # of the null tones may look live
_FADED_SHARE = 0.02  # of a frame's tones may look dead
_ROUGH = 0.15  # |a - b| / (a + b) of neighbours: its median is 0.27 in pure noise
_AGREEMENT = 0.75
_TINY = 1e-30


def live_columns(samples: Sequence[tuple[StreamInfo, Rows]]) -> tuple[int, ...]:
    """The wire columns that are live in most samples, in ascending order of tone.

    A sample is a stream and some of its packets, in the order in which they came.
    """
    stream = samples[0][0]
    amplitudes = [np.abs(as_complex(rows)).astype(np.float64) for _, rows in samples]
    varying = _varying(amplitudes)
    if not knows_tones(stream):
        stream = as_esp32(stream, np.median(np.concatenate(amplitudes), axis=0)) or stream
    if not knows_tones(stream):
        live = varying & _plausible(amplitudes, varying)
        if not live.all() and (radio := _as_radio_stream(stream, live, amplitudes[0])):
            stream = radio
            if (live != varying).any():  # else whoever saved it has zeroed what is of no use
                live = varying & _mostly([_filled(radio, each) for each in amplitudes])
    else:
        streams = (each if knows_tones(each) else stream for each, _ in samples)
        live = varying & _mostly(list(map(_filled, streams, amplitudes)))
    if not live.any():
        raise InputError("no subcarrier carries a signal: the amplitudes never change")
    return tuple(column for column in tone_order(stream) if live[column])


def standard_data_columns(stream: StreamInfo) -> tuple[int, ...]:
    """All but the guard, DC and pilot tones, whatever they hold: 234 at 80 MHz."""
    return tuple(np.flatnonzero(standard_data(stream)).tolist())


def _mostly(masks: Sequence[Mask]) -> Mask:
    votes = np.sum(masks, axis=0)
    return np.asarray(votes >= max(1, _AGREEMENT * votes.max()))


def _varying(amplitudes: Sequence[Levels]) -> Mask:
    if all(len(sample) == 1 for sample in amplitudes):
        return np.asarray(np.max(amplitudes, axis=(0, 1)) > 0)
    return np.asarray(np.any([np.ptp(sample, axis=0) > 0 for sample in amplitudes], axis=0))


def _filled(stream: StreamInfo, amplitude: Levels) -> Mask:
    """The usable tones that this stream's frames fill."""
    keep = usable(stream)
    size = len(keep) + len(keep) % 2
    if not is_fft(stream):
        return keep
    gain = np.sqrt(np.mean(amplitude[:, keep] ** 2, axis=1, keepdims=True))
    amplitude = amplitude / (gain + _TINY)
    level, position = np.median(amplitude, axis=0), stream.tones.astype(int) + size // 2
    band = position // _BAND
    legacy = keep & _within(position % _BAND - _BAND // 2, _LEGACY_TONES)
    first, count = _frame_bands([amplitude[:, legacy & (band == b)] for b in range(size // _BAND)])
    legacy &= (first <= band) & (band < first + count)

    # A legacy frame is repeated in each band. Later kinds also fill the tones in between.
    extra = keep & ~legacy & _within(position - (2 * first + count) * _BAND // 2, _HT_TONES[count])
    nearest = np.abs(position[extra, None] - position[legacy]).argmin(axis=1)
    ratios = level[extra] / (level[legacy][nearest] + _TINY)
    return legacy | extra if np.median(ratios) > _STRONG else legacy


def _within(offsets: NDArray[Any], distances: tuple[int, int]) -> Mask:
    return np.asarray((distances[0] <= np.abs(offsets)) & (np.abs(offsets) <= distances[1]))


def _frame_bands(bands: Sequence[Levels]) -> tuple[int, int]:
    """The first and the count of the 20 MHz bands of the narrowest frame that has all signal."""
    levels = np.array([np.median(band) for band in bands])
    levels /= levels.max() + _TINY
    smooth = np.array([np.median(_steps(band.T)) < _ROUGH for band in bands])
    heard = np.flatnonzero((levels >= _STRONG) | ((levels >= _WEAK) & smooth))
    if not len(heard):
        return 0, len(bands)
    count = next(count for count in _HT_TONES if heard[0] // count == heard[-1] // count)
    return int(heard[0]) // count * count, count


def _steps(amplitude: Levels) -> Levels:
    """The relative differences between neighbours along the first axis."""
    return np.asarray(np.abs(np.diff(amplitude, axis=0)) / (amplitude[1:] + amplitude[:-1] + _TINY))


def _plausible(amplitudes: Sequence[Levels], varying: Mask) -> Mask:
    """Of a plain matrix: the columns that are neither faint noise nor far above all others."""
    levels = np.array([np.median(sample, axis=0) for sample in amplitudes])
    if not varying.any() or all(len(sample) == 1 for sample in amplitudes):
        return varying
    levels /= np.percentile(levels[:, varying], 85, axis=1, keepdims=True) + _TINY
    steps = np.concatenate([_steps(sample) for sample in amplitudes])
    faint = np.percentile(levels, 95, axis=0) < _WEAK
    noise = faint & ((np.median(steps, axis=0) > _ROUGH) | ~levels.any(axis=0))
    return np.asarray(~noise & (np.percentile(levels, 25, axis=0) < _JUNK))


def _as_radio_stream(stream: StreamInfo, live: Mask, amplitude: Levels) -> StreamInfo | None:
    """Give a matrix its tones where it is a raw capture, in wire order or with DC in the middle."""
    size = len(live)
    if size not in _FFT_SIZES:
        return None
    fits = []
    for tones in (fft_tones(size), np.sort(fft_tones(size))):
        radio = as_fft(stream, tones)
        in_nulls = np.mean(live[~usable(radio, pilots=True)])
        dead = np.mean(~live[_filled(radio, amplitude)])
        if in_nulls <= _AGREEMENT and in_nulls + 10 * dead < 1:
            junk = np.median(amplitude[:, tones >= size // 2 - _JUNK_TONES])
            fits.append((radio, dead, in_nulls, junk))
    if len(fits) < 2:
        return fits[0][0] if fits else None
    (wire, wire_dead, wire_in_nulls, wire_junk), (centred, dead, in_nulls, junk) = fits
    if abs(dead - wire_dead) > _FADED_SHARE:
        return centred if dead < wire_dead else wire
    if abs(in_nulls - wire_in_nulls) > _JUNK_SHARE:
        return centred if in_nulls < wire_in_nulls else wire
    # Narrow frames fit both orders. Most chips leave junk in the highest tones, and none below DC.
    return centred if junk > _JUNK_OVER_NOISE * wire_junk else wire
