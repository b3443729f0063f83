"""Which tone each column holds, and which tones carry the channel.

Only here does a chip's name decide anything about a stream's columns.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from csi_edge.formats.capture import StreamInfo
from csi_edge.formats.esp32 import layouts as esp32
from csi_edge.formats.options import CHIPS

Tones = NDArray[np.int16]
_Info = TypeVar("_Info", bound=StreamInfo)


class _TonePlan(NamedTuple):
    """The tones that IEEE 802.11 gives a kind of frame, as distances from a centre."""

    lowest: int
    highest: int
    pilots: tuple[int, ...]
    centres: tuple[int, ...] = (0,)  # a wider frame repeats a narrower one

    def around(self, distances: Iterable[int]) -> list[int]:
        return sorted(c + sign * d for d in distances for sign in (-1, 1) for c in self.centres)

    @property
    def tones(self) -> list[int]:
        return self.around(range(self.lowest, self.highest + 1))


_LEGACY = _TonePlan(1, 26, (7, 21))
_VHT80 = _TonePlan(2, 122, (11, 39, 75, 103))
_HE80 = _TonePlan(3, 500, (24, 92, 158, 226, 266, 334, 400, 468))
_PLANS = {
    "legacy": _LEGACY,
    "legacy40": _LEGACY._replace(centres=(-32, 32)),
    "legacy80": _LEGACY._replace(centres=(-96, -32, 32, 96)),
    "legacy160": _LEGACY._replace(centres=tuple(range(-224, 225, 64))),
    "ht20": _TonePlan(1, 28, (7, 21)),
    "ht40": _TonePlan(2, 58, (11, 25, 53)),
    "vht80": _VHT80,
    "vht160": _VHT80._replace(centres=(-128, 128)),
    "he20": _TonePlan(2, 122, (22, 48, 90, 116)),
    "he40": _TonePlan(3, 244, (10, 36, 78, 104, 144, 170, 212, 238)),
    "he80": _HE80,
    "he160": _HE80._replace(centres=(-512, 512)),
}
_FFT_PLANS = {64: _PLANS["ht20"], 128: _PLANS["ht40"], 256: _VHT80}
# The one occupied tone among the three that Nexmon overwrites with PHY status.
_OVERWRITTEN = {64: 28, 128: 2, 256: 2}
_NEXMON = (*CHIPS, "4339 or 43455c0")
_ESP32_LARGEST = 182  # the amplitude of two bytes
_EMPTY_SHARE, _LEAST_FIT = 0.35, 0.88  # of the usual amplitude; of a matrix's columns
_WITHOUT_PILOTS = ("ax200", "ax210", "ax2xx")  # they report zero or noise there


@cache
def fft_tones(width: int) -> Tones:
    """The tones in FFT order: 0, 1, ..., then the negative ones. The array is read-only."""
    size = width + width % 2  # the mobisys14 firmware leaves out the last sample
    return _shared((np.arange(width) + size // 2) % size - size // 2)


@cache
def grouped_tones(mhz: int) -> Tones:
    """The 30 tones that an Intel 5300 reports: every second at 20 MHz, every fourth at 40."""
    if mhz == 40:
        return _shared(range(-58, 59, 4))
    return _shared([*range(-28, 0, 2), *range(-1, 28, 2), 28])


@lru_cache(maxsize=256)
def frame_tones(count: int, is_he: bool) -> tuple[str, Tones] | None:
    """The kind of frame that occupies this many tones, and those tones in ascending order."""
    fitting = [name for name, plan in _PLANS.items() if len(plan.tones) == count]
    if not fitting:
        return None
    name = fitting[-1 if is_he else 0]
    return name, _shared(_PLANS[name].tones)


def encode_chanspec(channel: int, mhz: int, place: int | None = None, six_ghz: bool = False) -> int:
    """`place` counts the 20 MHz channels below the primary one. Above 2.4 GHz it is fixed."""
    count = min(max(mhz // 20, 1), 8)
    band = 0x4000 if six_ghz else 0xC000 if channel > 14 else 0
    if place is None and band:
        place = (channel - (1 if six_ghz else 36 if channel < 149 else 149)) // 4 % count
    elif place is None:
        place = int(channel > 7 and count > 1)
    centre = channel + 2 * (count - 1) - 4 * place
    return band | (count.bit_length() + 1) << 11 | place << 8 | centre & 0xFF


def knows_tones(stream: StreamInfo) -> bool:
    """Whether a radio's format says what the columns are. A plain matrix does not."""
    return stream.chip is not None


def is_fft(stream: StreamInfo) -> bool:
    """Whether the columns span the receiver's channel, so that a narrow frame fills only some."""
    return stream.chip in _NEXMON and _fft_size(stream) in _FFT_PLANS


def as_fft(stream: _Info, tones: Tones) -> _Info:
    """A matrix of 64, 128 or 256 columns, taken as a Raspberry Pi's capture of these tones."""
    return replace(stream, chip="43455c0", tones=tones)


def as_esp32(stream: _Info, levels: NDArray[np.float64]) -> _Info | None:
    """The stream as an ESP32's, if its columns' levels show that chip's junk and null tones."""
    width, usual = len(levels), np.median(levels)
    if not (layouts := esp32.layouts_of_width(width)) or not 1 < usual < _ESP32_LARGEST:
        return None
    if not levels[0] or levels[1] not in range(16):  # the first word's second pair is four bits
        return None
    is_filled = levels > _EMPTY_SHARE * usual
    fits = {each: np.mean(esp32.usable_columns(each, width) == is_filled) for each in layouts}
    if fits[layout := max(fits, key=fits.__getitem__)] < _LEAST_FIT:
        return None
    return replace(stream, chip="esp32", layout=layout, tones=esp32.tones(layout, width))


def usable(stream: StreamInfo, pilots: bool = False) -> NDArray[np.bool_]:
    """The columns that standard and firmware leave to the channel. A narrow frame fills fewer."""
    keep = standard_data(stream, pilots)
    return keep & (stream.tones != _OVERWRITTEN[_fft_size(stream)]) if is_fft(stream) else keep


def standard_data(stream: StreamInfo, pilots: bool = False) -> NDArray[np.bool_]:
    """The standard's data tones, 234 at 80 MHz. Nexmon overwrites one of them."""
    tones = stream.tones
    if stream.chip == "esp32":
        return esp32.usable_columns(stream.layout, len(tones))
    if is_fft(stream):
        plan, distance = _FFT_PLANS[_fft_size(stream)], np.abs(tones)
        keep = (distance >= plan.lowest) & (distance <= plan.highest)
        return np.asarray(keep if pilots else keep & ~np.isin(distance, plan.pilots))
    frame = (stream.layout or "").partition(" ")[0]
    if stream.chip in _WITHOUT_PILOTS and frame in _PLANS and not pilots:
        centre = (int(tones[0]) + int(tones[-1])) // 2
        return ~np.isin(tones - centre, _PLANS[frame].around(_PLANS[frame].pilots))
    return np.ones(len(tones), bool)


def tone_order(stream: StreamInfo) -> list[int]:
    """The columns by ascending tone. Each training field of an ESP32 row stays together."""
    layout = stream.layout if stream.chip == "esp32" else None
    fields = np.array(esp32.field_numbers(layout, len(stream.tones)))
    return [int(column) for column in np.lexsort((stream.tones, fields))]


def _fft_size(stream: StreamInfo) -> int:
    return len(stream.tones) + len(stream.tones) % 2


def _shared(tones: Iterable[int]) -> Tones:
    array = np.fromiter(tones, np.int16)
    array.flags.writeable = False
    return array
