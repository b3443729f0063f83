"""When a cell is meant to work: its weekly shifts and their breaks, in local time."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from csi_edge.history.schema import DAY, HOUR

DAY_MINUTES = 24 * 60
WEEKDAYS = "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"
INSTANT_S = 0.001  # stored times are rounded to this
LONGEST_PAUSE_S = 15 * DAY  # between two shifts, even if summer time skips a whole one

Interval = tuple[float, float]


class WeeklyShift(NamedTuple):
    """Times are minutes from the midnight before it starts, so a night shift ends after 1440."""

    name: str
    weekdays: frozenset[int]  # on which it starts; Monday is 0
    start: int
    end: int
    breaks: tuple[tuple[int, int], ...] = ()

    def __str__(self) -> str:
        breaks = "".join(f" break {spell_times(*each)}" for each in self.breaks)
        name = f"{self.name}=" if self.name else ""
        return f"{name}{_spell_days(self.weekdays)} {spell_times(self.start, self.end)}{breaks}"


class Shift(NamedTuple):
    """One shift on one date, in Unix seconds."""

    name: str
    start: float
    end: float
    planned: tuple[Interval, ...]  # what its breaks leave

    def within(self, since: float, until: float) -> "Shift":
        if since <= self.start and self.end <= until:
            return self
        cut = ((max(start, since), min(end, until)) for start, end in self.planned)
        planned = tuple(each for each in cut if each[0] < each[1])
        return Shift(self.name, max(self.start, since), min(self.end, until), planned)


@dataclass(frozen=True)
class Calendar:
    """Without shifts the cell is always meant to work, and each day counts as one shift."""

    weekly: tuple[WeeklyShift, ...] = ()  # in the order of their starts within a day
    zone: ZoneInfo | None = None  # None for this computer's
    since: float = -math.inf
    earlier: "Calendar | None" = None  # which holds until then

    def __bool__(self) -> bool:
        return bool(self.weekly or self.earlier)

    def __str__(self) -> str:
        return "; ".join(map(str, self.weekly))

    def local(self, moment: float) -> datetime:
        if self.zone:
            return datetime.fromtimestamp(moment, self.zone)
        return datetime.fromtimestamp(moment, UTC).astimezone()

    def spell(self, moment: float, timespec: str = "seconds") -> str:
        """With its offset from UTC, which tells the two hours apart when summer time ends."""
        return self.local(moment).isoformat(timespec=timespec)

    def shifts(self, since: float, until: float) -> Iterator[Shift]:
        """Those that overlap this time, in order. Only a change of calendar cuts one short."""
        if self.earlier and since < self.since:
            for shift in self.earlier.shifts(since, min(until, self.since)):
                yield shift.within(-math.inf, self.since)
        if (since := max(since, self.since)) >= until:
            return
        day, last = self.local(since).date() - timedelta(1), self.local(until).date()
        while day <= last:
            for weekly in self.weekly or _WHOLE_DAYS:
                if day.weekday() in weekly.weekdays:
                    shift = self._on_date(weekly, day)
                    if since < shift.end and shift.start < min(until, shift.end):
                        yield shift.within(self.since, math.inf)
            day += timedelta(1)

    def shift_at(self, moment: float) -> Shift | None:
        return next(self.shifts(moment, moment + INSTANT_S), None)

    def planned(self, since: float, until: float) -> list[Interval]:
        """The working time within this time. Shifts that follow at once give one interval."""
        if not self:
            return [(since, until)] if since < until else []
        found: list[Interval] = []
        for shift in self.shifts(since, until):
            for start, end in shift.within(since, until).planned:
                found.append((found.pop()[0] if found and start <= found[-1][1] else start, end))
        return found

    def _on_date(self, weekly: WeeklyShift, day: date) -> Shift:
        midnight = datetime(day.year, day.month, day.day)
        minutes = weekly.start, *(edge for each in weekly.breaks for edge in each), weekly.end
        edges = [self._first_time_at(midnight + timedelta(minutes=each)) for each in minutes]
        pairs = zip(edges[::2], edges[1::2], strict=True)
        return Shift(weekly.name, edges[0], edges[-1], tuple(p for p in pairs if p[0] < p[1]))

    def _first_time_at(self, local: datetime) -> float:
        """When the clock first shows this time, or jumps past it as summer time begins."""
        local = local.replace(tzinfo=self.zone)
        moment = local.timestamp()
        while datetime.fromtimestamp(moment - 60, self.zone) >= local:
            moment -= 60
        return moment


def zone_named(name: str | None) -> ZoneInfo | None:
    """None if this computer does not know it."""
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(name or "")
    return None


def local_zone() -> ZoneInfo | None:
    """This computer's, if it has a name such as Europe/Berlin."""
    name = os.environ.get("TZ", "").removeprefix(":") or str(Path("/etc/localtime").resolve())
    return zone_named(name.rpartition("zoneinfo/")[2])


class PlannedTime:
    """Answers ten times a second without working out the calendar each time."""

    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar
        self._known: Interval = 0.0, 0.0
        self._planned: list[Interval] = []

    def began(self, moment: float) -> float | None:
        """When the working time that holds this moment began. None outside working time."""
        if not self._calendar:
            return -math.inf
        if not self._known[0] <= moment < self._known[1]:
            self._known = moment - HOUR, moment + HOUR
            planned = self._calendar.planned(moment - LONGEST_PAUSE_S, self._known[1])
            self._planned = [each for each in planned if each[1] > self._known[0]]
        return next((start for start, end in self._planned if start <= moment < end), None)


_WHOLE_DAYS = (WeeklyShift("", frozenset(range(7)), 0, DAY_MINUTES),)


def spell_times(start: int, end: int) -> str:
    first, last = start % DAY_MINUTES, end % DAY_MINUTES or DAY_MINUTES
    return f"{first // 60:02}:{first % 60:02}-{last // 60:02}:{last % 60:02}"


def _spell_days(weekdays: frozenset[int]) -> str:
    first, last = min(weekdays), max(weekdays)
    if len(weekdays) == last - first + 1 > 2:
        return f"{WEEKDAYS[first]}-{WEEKDAYS[last]}"
    return ",".join(WEEKDAYS[day] for day in sorted(weekdays))
