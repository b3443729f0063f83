"""What the columns of an ESP32 row hold.

A row is up to three training fields, one after the other: the legacy field, the HT field, and a
second HT field under STBC. A layout is their names joined by "+". The first chips follow the
table in ESP-IDF's Wi-Fi guide. The C5 and C6 give one kind of field with DC in its middle, as their
real rows and esp-radar's byte ranges show, although the guide says otherwise.
"""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_ABOVE, _BELOW = 1, 2  # the secondary channel
_FIRST_WORD = 2  # columns that the hardware often fills with something else


class RowTrait(IntEnum):
    """The flags of `row_traits`; see csrc/formats/esp32_rows.h."""

    NEGATIVE = 1
    PAST_RADIANS = 2
    PAST_AMPLITUDES = 4
    TWELVE_BIT_WORDS = 8
    EMPTY_EDGE = 16
    EMPTY_OFF_CENTRE = 32


class _TrainingField(NamedTuple):
    tones: list[int]
    centre: int
    occupied: range  # distances from the centre


def _both_sides(positive: int, negative: int) -> list[int]:
    return [*range(positive + 1), *range(-negative, 0)]


# Beside a secondary channel, tones count from the middle of the 40 MHz channel.
_FIELDS = {
    "legacy": _TrainingField(_both_sides(31, 32), 0, range(1, 27)),
    "legacy-upper": _TrainingField([*range(64)], 32, range(1, 27)),
    "legacy-lower": _TrainingField([*range(-64, 0)], -32, range(1, 27)),
    "ht20": _TrainingField(_both_sides(31, 32), 0, range(1, 29)),
    "ht20-upper": _TrainingField([*range(64)], 32, range(1, 29)),
    "ht20-lower": _TrainingField([*range(-64, 0)], -32, range(1, 29)),
    "stbc20-upper": _TrainingField([*range(63)], 32, range(1, 29)),
    "stbc20-lower": _TrainingField([*range(-62, 0)], -32, range(1, 29)),
    "ht40": _TrainingField(_both_sides(63, 64), 0, range(2, 59)),
    "stbc40": _TrainingField(_both_sides(60, 60), 0, range(2, 59)),
    "c5-legacy-12bit": _TrainingField([*range(-26, 0, 2), *range(2, 27, 2)], 0, range(1, 27)),
    "c5-legacy": _TrainingField([*range(-26, 27)], 0, range(1, 27)),
    "c5-ht20": _TrainingField([*range(-28, 29)], 0, range(1, 29)),
    "c5-ht40": _TrainingField([*range(-58, 59)], 0, range(2, 59)),
    "c5-he20": _TrainingField([*range(-122, 123)], 0, range(2, 123)),
    "c6-legacy": _TrainingField([*range(-32, 32)], 0, range(1, 27)),
    "c6-ht20": _TrainingField([*range(-32, 32)], 0, range(1, 29)),
    "c6-ht40": _TrainingField([*range(-64, 64)], 0, range(2, 59)),
    "c6-he20": _TrainingField([*range(-128, 128)], 0, range(2, 123)),
}
_C5_LAYOUTS = {
    26: "c5-legacy-12bit",
    53: "c5-legacy",
    57: "c5-ht20",
    114: "c5-ht20+c5-ht20",
    117: "c5-ht40",
    234: "c5-ht40+c5-ht40",
    245: "c5-he20",
}


def find_layout(width: int, is_40_mhz: bool, secondary: int) -> str | None:
    """The layout that ESP-IDF's guide gives for this width and channel, or None."""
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


def centred_layout(width: int, traits: int, is_c5_or_c6: bool) -> str | None:
    """The layout of a C5's row, by its width, or of a C6's, by its width and null tones."""
    if width in _C5_LAYOUTS or not is_c5_or_c6:
        return _C5_LAYOUTS.get(width)
    if traits & RowTrait.EMPTY_OFF_CENTRE:  # guard tones
        return {64: "legacy", 128: "c6-ht20+c6-ht20", 256: "c6-ht40+c6-ht40"}.get(width)
    narrow = "c6-legacy" if traits & RowTrait.EMPTY_EDGE else "c6-ht20"
    return {64: narrow, 128: "c6-ht40", 256: "c6-he20"}.get(width)


@lru_cache(maxsize=256)
def tones(layout: str | None, width: int) -> NDArray[np.int16]:
    """Each column's tone number. The array is shared, and so read-only."""
    numbers = [tone for field in _fields(layout) for tone in field.tones] or range(width)
    return np.frombuffer(np.array(numbers, np.int16).tobytes(), np.int16)


def usable_columns(layout: str | None, width: int) -> NDArray[np.bool_]:
    keep = np.ones(width, bool)
    if fields := _fields(layout):
        keep[:] = [abs(tone - f.centre) in f.occupied for f in fields for tone in f.tones]
    if not (layout or "").startswith("c5"):
        keep[:_FIRST_WORD] = False
    return keep


def field_numbers(layout: str | None, width: int) -> list[int]:
    """Which of the row's training fields each column belongs to."""
    return [n for n, field in enumerate(_fields(layout)) for _ in field.tones] or [0] * width


def _fields(layout: str | None) -> list[_TrainingField]:
    return [_FIELDS[name] for name in layout.split("+")] if layout else []


def layouts_of_width(width: int) -> list[str]:
    """The layouts that an ESP32, S2, S3 or C3 can give with this many columns."""
    found = (
        find_layout(width, wide, side) for wide in (False, True) for side in (0, _ABOVE, _BELOW)
    )
    return list(dict.fromkeys(filter(None, found)))
