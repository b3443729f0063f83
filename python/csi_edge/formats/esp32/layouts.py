"""What the columns of an ESP32 row hold, after the table in ESP-IDF's Wi-Fi guide.

A row is up to three training fields, one after the other: the legacy field, the HT field, and a
second HT field under STBC. A layout is their names joined by "+".
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_ABOVE, _BELOW = 1, 2  # the secondary channel
_FIRST_WORD = 2  # columns that the hardware often fills with something else


class _Field(NamedTuple):
    tones: list[int]
    centre: int
    occupied: range  # distances from the centre


def _both_sides(positive: int, negative: int) -> list[int]:
    return [*range(positive + 1), *range(-negative, 0)]


# Beside a secondary channel, tones count from the middle of the 40 MHz channel.
_FIELDS = {
    "legacy": _Field(_both_sides(31, 32), 0, range(1, 27)),
    "legacy-upper": _Field([*range(64)], 32, range(1, 27)),
    "legacy-lower": _Field([*range(-64, 0)], -32, range(1, 27)),
    "ht20": _Field(_both_sides(31, 32), 0, range(1, 29)),
    "ht20-upper": _Field([*range(64)], 32, range(1, 29)),
    "ht20-lower": _Field([*range(-64, 0)], -32, range(1, 29)),
    "stbc20-upper": _Field([*range(63)], 32, range(1, 29)),
    "stbc20-lower": _Field([*range(-62, 0)], -32, range(1, 29)),
    "ht40": _Field(_both_sides(63, 64), 0, range(2, 59)),
    "stbc40": _Field(_both_sides(60, 60), 0, range(2, 59)),
}


def find_layout(width: int, is_40_mhz: bool, secondary: int) -> str | None:
    """None where the table has no row of this width."""
    side = {_ABOVE: "-lower", _BELOW: "-upper"}.get(secondary, "")
    legacy, ht20 = f"legacy{side}", f"ht20{side}"
    stbc20 = f"stbc20{side}" if side else ht20
    if is_40_mhz:
        candidates = [[legacy], ["ht40"], [legacy, "ht40"], [legacy, "stbc40", "stbc40"]]
    else:
        candidates = [[legacy], [legacy, ht20], [legacy, stbc20, stbc20]]
    for names in candidates:
        if sum(len(_FIELDS[name].tones) for name in names) == width:
            return "+".join(names)
    return None


def tones(layout: str | None, width: int) -> NDArray[np.int16]:
    if layout is None:
        return np.arange(width, dtype=np.int16)
    return np.array([tone for name in layout.split("+") for tone in _FIELDS[name].tones], np.int16)


def usable_columns(layout: str | None, width: int) -> NDArray[np.bool_]:
    keep = np.ones(width, bool)
    if layout is not None:
        fields = [_FIELDS[name] for name in layout.split("+")]
        keep[:] = [abs(tone - f.centre) in f.occupied for f in fields for tone in f.tones]
    keep[:_FIRST_WORD] = False
    return keep
