"""Packet times from a table's columns or an array's neighbours."""

import re
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from csi_edge.formats.matrices.programs import counts_microseconds
from csi_edge.formats.matrices.variables import Array, Variables, plain_name
from csi_edge.formats.times import DAY, SECOND, UNITS_NS, YEAR_2000, WrittenTime, parse_time
from csi_edge.formats.values import nanoseconds

_UNIX_SECONDS = (1e9, 4e9)  # 2001 to 2096
_SHORTEST_STEP_S = 2e-5  # smaller ones are of days, as spreadsheets and MATLAB count them
_COUNTER_NS = 1000 << 32  # radios count microseconds in 32 bits
_SECONDS = re.compile(r":\d\d:([0-5]\d)(?:[.,:](\d+))?", re.ASCII)
_MISSING = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Times:
    time_ns: NDArray[np.int64] | None = None  # of each row; _MISSING where it has none
    rate_hz: float | None = None

    def of(self, rows: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.int64] | None]:
        """The places among one stream's rows of those that have a time, and their times."""
        if self.time_ns is None:
            ticks = np.arange(len(rows))
            return ticks, nanoseconds(ticks * (SECOND / self.rate_hz)) if self.rate_hz else None
        timed = np.flatnonzero(self.time_ns[rows] != _MISSING)
        times = self.time_ns[rows[timed]]
        if len(times) and times.min() >= 0 and times.max() < _COUNTER_NS:
            times[1:] += (
                np.cumsum(np.diff(times) < -0.99 * _COUNTER_NS, dtype=np.int64) * _COUNTER_NS
            )
        return timed, _spread(times) if _is_coarse(times) else times


def find_times(
    variables: Variables, links: NDArray[np.intp], rate_hz: float | None, problems: list[str]
) -> Times:
    """Unix time before any other, since receivers and logs share it. `links` numbers each row's."""
    names = variables.with_role("time", len(links))
    busiest = links == np.bincount(links).argmax()
    found: list[NDArray[np.int64]] = []
    for name in sorted(names, key=variables.texts.__contains__):
        if name not in variables.texts:
            times = _from_numbers(name, variables, busiest)
        elif not any(each.max() > YEAR_2000 for each in found):
            days = [other for other in names if plain_name(other) == "date" and other != name]
            times = _from_text(name, *(variables.vector(each) for each in (*days[:1], name)))
        else:
            break
        if times is not None and 2 * np.sum(times == _MISSING) < len(times):
            # A column such as processing_time_ms goes down as often as up.
            steps = np.diff(times[busiest & (times != _MISSING)])
            found += [times] if not len(steps) or np.sum(steps > 0) > 2 * np.sum(steps < 0) else []
    if names and not found and rate_hz is None:
        column = names[0].removeprefix("time in column ")
        problems.append(
            f"its times are not used: {names[0]!r} does not rise, or its unit is unclear; give "
            f"--columns time_ms={column} (or time_s, time_us, time_ns), or --packet-rate"
        )
    best = max(found, key=lambda t: (not _is_coarse(t[busiest]), t.max() > YEAR_2000), default=None)
    return Times(best, rate_hz)


def _is_coarse(times: NDArray[np.int64]) -> bool:
    return bool(4 * np.sum(np.diff(times) == 0) > len(times) - 1)


def _from_numbers(name: str, variables: Variables, busiest: Array) -> NDArray[np.int64] | None:
    words = re.sub(r"(time|stamp)([num]s)$", r"\1_\2", plain_name(name)).split("_")
    unit_ns = next((UNITS_NS[word] for word in words if word in UNITS_NS), None)
    unit_ns = 1000 if counts_microseconds(name, variables) else unit_ns
    column = variables.vector(name)
    with np.errstate(all="ignore"):
        is_known = np.abs(column.astype(float)) < 2**62 / (unit_ns or 1)
        unit_ns = unit_ns or _unit_ns(column[is_known & busiest].astype(float))
        if unit_ns is None:
            return None
        is_known &= np.abs(column.astype(float)) < 2**62 / unit_ns
    return np.where(is_known, nanoseconds(np.where(is_known, column, 0), unit_ns), _MISSING)


def _unit_ns(times: Array) -> int | None:
    """Unix time shows its unit by its size, and steps of less than 1 can only be seconds."""
    if not len(times):
        return None
    steps = np.diff(times)
    step = float(np.median(steps[steps > 0]) * np.mean(steps > 0)) if (steps > 0).any() else 0
    for unit_ns in (SECOND, 10**6, 10**3, 1):
        if _UNIX_SECONDS[0] <= np.median(times) * unit_ns / SECOND <= _UNIX_SECONDS[1]:
            # A device's count of microseconds is as large as Unix seconds, but takes large steps.
            return unit_ns if step * unit_ns < 5 * SECOND else None
    return SECOND if _SHORTEST_STEP_S < step < 1 and (times % 1).any() else None


def _from_text(name: str, *parts: Array) -> NDArray[np.int64] | None:
    """A date and a time may be in two columns. Each different minute is parsed once."""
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
    return np.where(times == _MISSING, times, times + nanoseconds(np.array(seconds), SECOND))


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
        known = np.flatnonzero(times != _MISSING)
        times[known[1:]] += (
            np.cumsum(np.diff(times[known]) < -DAY // 2, dtype=np.int64) * DAY
        )  # midnight
        return times
    dated = [time.dated() if time else {} for time in written]
    orders = next(filter(None, dated), {})

    def doubt(times: NDArray[np.int64]) -> tuple[int, int]:
        return int(np.sum(times == _MISSING)), int(np.ptp(times[times != _MISSING]))

    readings = sorted((_array([each.get(order) for each in dated]) for order in orders), key=doubt)
    if not readings:
        return None
    best, *others = readings
    if any(doubt(other) == doubt(best) and (other != best).any() for other in others):
        best[best != _MISSING] -= best[best != _MISSING].min()
    return best


def _of_day(time: WrittenTime) -> int | None:
    return time.on(date(1971, 1, 1)) if time.elapsed_ns is None else time.elapsed_ns


def _array(times: list[int | None]) -> NDArray[np.int64]:
    return np.array([_MISSING if time is None else time for time in times], np.int64)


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
