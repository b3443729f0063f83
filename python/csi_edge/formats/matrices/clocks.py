"""Packet times from a table's columns or an array's neighbours."""

import re
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.formats.matrices.variables import Array, Variables, plain_name
from csi_edge.formats.times import DAY, SECOND, UNITS_NS, WrittenTime, parse_time
from csi_edge.formats.values import nanoseconds

_UNIX_SECONDS = (1e9, 4e9)  # 2001 to 2096
_SHORTEST_STEP_S = 2e-5  # smaller ones are of days, as spreadsheets and MATLAB count them
_COUNTER_NS = 1000 << 32  # radios count microseconds in 32 bits
_SECONDS = re.compile(r":\d\d:([0-5]\d)(?:[.,:](\d+))?", re.ASCII)
MISSING = np.iinfo(np.int64).min


class Clock(NamedTuple):
    """Where a file has its packets' times."""

    columns: tuple[str, ...]  # one, or a date's and a time's
    unit_ns: int | None  # None for dates

    def times(self, variables: Variables, rows: slice = slice(None)) -> NDArray[np.int64]:
        """Each row's time in nanoseconds, or MISSING where it has none."""
        parts = [variables.vector(name)[rows] for name in self.columns]
        if self.unit_ns is None:
            times = _from_text(self.columns[-1], *parts)
            return np.full(len(parts[0]), MISSING) if times is None else times
        with np.errstate(all="ignore"):
            is_known = np.abs(parts[0].astype(float)) < 2**62 / self.unit_ns
        times = nanoseconds(np.where(is_known, parts[0], 0), self.unit_ns)
        return np.where(is_known, times, MISSING)


class Ticks:
    """A column of numbers that is named as a time, in the rows of one stream."""

    def __init__(self, name: str, values: Array) -> None:
        self.name = plain_name(name)
        with np.errstate(all="ignore"):
            self.values = values[np.abs(values.astype(float)) < 2**62].astype(float)
        steps = np.diff(self.values)
        rising = steps[steps > 0]
        self.step = float(np.median(rising)) * len(rising) / len(steps) if len(rising) else 0


def radios_counter(ticks: Ticks) -> int | None:
    """An Intel 5300 and an ESP32 count microseconds under these names."""
    return 1000 if ticks.name in ("timestamp_low", "local_timestamp") else None


def unit_in_name(ticks: Ticks) -> int | None:
    words = re.sub(r"(time|stamp)([num]s)$", r"\1_\2", ticks.name).split("_")
    return next((UNITS_NS[word] for word in words if word in UNITS_NS), None)


def unix_time(ticks: Ticks) -> int | None:
    """The unit that puts the times in this century. A device's count of microseconds can be as
    large as Unix seconds, but its steps are then far too long."""
    for unit_ns in (SECOND, 10**6, 10**3, 1) if len(ticks.values) else ():
        if _UNIX_SECONDS[0] <= np.median(ticks.values) * unit_ns / SECOND <= _UNIX_SECONDS[1]:
            return unit_ns if ticks.step * unit_ns < 5 * SECOND else None
    return None


def fractions_of_a_second(ticks: Ticks) -> int | None:
    return SECOND if _SHORTEST_STEP_S < ticks.step < 1 and (ticks.values % 1).any() else None


def rises(times: Array) -> bool:
    """Whether times mostly rise. A duration such as processing_time_ms falls just as often."""
    steps = np.diff(known := times[times != MISSING])
    is_rising = not len(steps) or np.sum(steps > 0) > 2 * np.sum(steps < 0)
    return bool(2 * len(known) > len(times) and is_rising)


def is_coarse(times: NDArray[np.int64]) -> bool:
    return bool(4 * np.sum(np.diff(times) == 0) > len(times) - 1)


def running(times: NDArray[np.int64]) -> NDArray[np.int64]:
    """One stream's times, with a radio's counter unwrapped and a coarse clock's ticks divided."""
    if len(times) and times.min() >= 0 and times.max() < _COUNTER_NS:
        wraps = np.cumsum(np.diff(times, prepend=times[0]) < -0.99 * _COUNTER_NS, dtype=np.int64)
        times = times + wraps * _COUNTER_NS
    return _spread(times) if is_coarse(times) else times


def _from_text(name: str, *parts: Array) -> NDArray[np.int64] | None:
    """Parses times from one column, or from a date's and a time's. Each minute is parsed once."""
    minutes: dict[str, int] = {}
    places, seconds = [], []
    for text in parts[0] if len(parts) == 1 else map("{} {}".format, *parts):
        match = _SECONDS.search(text := str(text))
        minute = f"{text[: match.start(1)]}00{text[match.end() :]}" if match else text
        places.append(minutes.setdefault(minute, len(minutes)))
        seconds.append(float(f"{match[1]}.{match[2] or 0}") if match else 0)
    if (times := _read_times(name, list(minutes))) is None:
        return None
    times = times[places]
    return np.where(times == MISSING, times, times + nanoseconds(np.array(seconds), SECOND))


def _read_times(name: str, texts: list[str]) -> NDArray[np.int64] | None:
    """Without a date, or where day and month could change places, only the intervals are kept."""
    written = list(map(parse_time, texts))
    if zone := re.search(r"utc(?:\+(\d))?", name):
        stated = f"+0{zone[1] or 0}:00"
        written = [time and time._replace(zone=time.zone or stated) for time in written]
    if not (first := next(filter(None, written), None)):
        return None
    if not first.day:
        times = _array([time and _of_day(time) for time in written])
        known = np.flatnonzero(times != MISSING)
        times[known[1:]] += (
            np.cumsum(np.diff(times[known]) < -DAY // 2, dtype=np.int64) * DAY
        )  # midnight
        return times
    dated = [time.dated() if time else {} for time in written]
    orders = next(filter(None, dated), {})

    def doubt(times: NDArray[np.int64]) -> tuple[int, int]:
        return int(np.sum(times == MISSING)), int(np.ptp(times[times != MISSING]))

    readings = sorted((_array([each.get(order) for each in dated]) for order in orders), key=doubt)
    if not readings:
        return None
    best, *others = readings
    if any(doubt(other) == doubt(best) and (other != best).any() for other in others):
        best[best != MISSING] -= best[best != MISSING].min()
    return best


def _of_day(time: WrittenTime) -> int | None:
    return time.on(date(1971, 1, 1)) if time.elapsed_ns is None else time.elapsed_ns


def _array(times: list[int | None]) -> NDArray[np.int64]:
    return np.array([MISSING if time is None else time for time in times], np.int64)


def _spread(times: NDArray[np.int64]) -> NDArray[np.int64]:
    """Packets that share a tick of a coarse clock are spread evenly over that tick."""
    firsts = np.r_[0, 1 + np.flatnonzero(np.diff(times))]
    if len(firsts) < 2:
        return times
    counts, ticks = np.diff(np.r_[firsts, len(times)]), np.diff(times[firsts])
    usual = np.median(np.abs(ticks))
    # The first and the last tick are only partly recorded.
    shares = counts.astype(float)
    shares[[0, -1]] = np.maximum(shares[[0, -1]], np.median(counts))
    places = np.arange(len(times)) - np.repeat(firsts, counts)
    places[: counts[0]] += int(shares[0]) - counts[0]
    lengths = np.r_[np.where((ticks > 0) & (ticks < 2 * usual), ticks, usual), usual]
    return np.asarray(times + (places * np.repeat(lengths / shares, counts)).astype(np.int64))
