"""Dates and times as people and programs write them, in manifests and in tables of packets."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

SECOND = 10**9
DAY = 86_400 * SECOND
YEAR_2000 = 946_684_800 * SECOND  # earlier times count from a boot or from the first packet
UNITS_NS = {  # as in the name of a column
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), SECOND),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 10**6),
    **dict.fromkeys(("us", "usec", "micros", "microseconds"), 10**3),
    **dict.fromkeys(("ns", "nsec", "nanoseconds"), 1),
}

Order = Literal["year first", "day first", "month first"]

_TIME_OF_DAY = re.compile(
    r"(?P<hour>\d{1,3}):(?P<minute>\d\d)(?::(?P<second>\d\d))?"
    r"(?:(?P<mark>[.,]|(?<=:\d\d:\d\d):)(?P<fraction>\d{1,30}))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE | re.ASCII,
)
_LONGEST_TEXT = 80
_ORDERS: dict[Order, tuple[int, int, int]] = {  # the places of year, month and day
    "year first": (0, 1, 2),
    "day first": (2, 1, 0),
    "month first": (2, 0, 1),
}
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {name: n for n, full in enumerate(_MONTH_NAMES.split(), 1) for name in (full, full[:3])}


class WrittenTime(NamedTuple):
    """Text that may have more than one reading: 01/02/24, or 09:21 as a time or a duration."""

    day: str  # the date as written; "" where there is none
    hour: int
    minute: int
    rest_ns: int
    zone: str  # such as +01:00; "" for this computer's
    elapsed_ns: int | None  # as [hours:]minutes:seconds, where it can be a duration

    def on(self, day: date) -> int | None:
        """Unix time in ns, or None where no clock shows this time."""
        minute = _unix_minute(day, self.hour, self.minute, self.zone)
        return None if minute is None or self.rest_ns >= 61 * SECOND else minute + self.rest_ns

    def nearest(self, unix_ns: int) -> int | None:
        """A time of day, on the day that brings it nearest to `unix_ns`."""
        day = date.fromtimestamp(unix_ns // SECOND)
        times = filter(None, (self.on(day + timedelta(days)) for days in (-1, 0, 1)))
        return min(times, key=lambda time: abs(time - unix_ns), default=None)

    def dated(self) -> dict[Order, int]:
        """Unix time in ns, for each order of day and month in which the date is valid."""
        times = ((order, self.on(day)) for order, day in _days(self.day))
        return {order: unix_ns for order, unix_ns in times if unix_ns is not None}


def parse_time(text: str) -> WrittenTime | None:
    if len(text) > _LONGEST_TEXT or not (match := _TIME_OF_DAY.search(text)):
        return None
    hours, minutes, seconds, _, fraction, half, zone = match.groups("")
    day = text[: match.start()].rstrip(" Tt_,-")
    hour, minute, fraction_ns = int(hours), int(minutes), int(fraction[:9].ljust(9, "0"))
    elapsed = (hour * 60 + minute) * 60 + int(seconds) if seconds else hour * 60 + minute
    elapsed_ns = None if day or half or zone else elapsed * SECOND + fraction_ns
    if half:
        hour = hour % 12 + 12 * (half.lower() == "pm")
    if fraction and not seconds:  # 02:05.5 is on no clock
        hour = -1
    zone = "+00:00" if zone.isalpha() else zone
    return WrittenTime(
        day, hour, minute, int(seconds or 0) * SECOND + fraction_ns, zone, elapsed_ns
    )


@lru_cache(maxsize=4096)
def _unix_minute(day: date, hour: int, minute: int, zone: str) -> int | None:
    with suppress(ValueError, OverflowError, OSError):
        if hour == 24:  # WirelessEye counts hours from 1 to 24
            day, hour = day + timedelta(1), 0
        clock = time.fromisoformat(f"{hour:02}:{minute:02}{zone}")
        seconds = int(datetime.combine(day, clock).timestamp())
        return seconds * SECOND if abs(seconds) < 2**32 else None
    return None


@lru_cache(maxsize=1024)
def _days(text: str) -> tuple[tuple[Order, date], ...]:
    words = re.split(r"[-/.,\s]+", text.strip(" .").lower())
    is_packed = len(words) == 1 and len(words[0]) in (6, 8)  # 20250314
    words = [words[0][:-4], words[0][-4:-2], words[0][-2:]] if is_packed else words
    days = []
    for order, places in list(_ORDERS.items())[: 1 if is_packed else 3] if len(words) == 3 else ():
        year, month, day = (words[place] for place in places)
        with suppress(ValueError, OverflowError):
            if len(year) in (2, 4) and len(day) <= 2:
                whole_year = int(year) + 2000 * (len(year) == 2)
                days.append((order, date(whole_year, MONTHS.get(month) or int(month), int(day))))
    return tuple(days)
