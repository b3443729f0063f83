"""Reading a calendar as people type it: `early=Mon-Fri 6:00-14:00 break 9:00-9:15; Sat 6-12`."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from csi_edge.errors import InputError
from csi_edge.history.calendar import (
    DAY_MINUTES,
    WEEKDAYS,
    Calendar,
    WeeklyShift,
    local_zone,
    spell_times,
)

EXAMPLE = "early=Mon-Fri 06:00-14:00 break 09:00-09:30; late=Mon-Fri 14:00-22:00"
_MOST_CHARACTERS = 4000
_EVERY_DAY = frozenset(range(7))
_DAY_NAMES = (
    ("monday", "montag"),
    ("tuesday", "dienstag"),
    ("wednesday", "mittwoch"),
    ("thursday", "donnerstag"),
    ("friday", "freitag"),
    ("saturday", "samstag"),
    ("sunday", "sonntag"),
)
_DAY_GROUPS = {"daily": _EVERY_DAY, "weekday": frozenset(range(5)), "weekend": frozenset({5, 6})}
_TO = r"\s*(?:-+|\.\.|\b(?:to|thru|through|bis)\b)\s*"
_TIME = r"(\d{1,2})(?:[:.h]?(\d\d)(?::00)?)?(?:\s*([ap])\.?m\b\.?|\s*h\b|\s*uhr\b)?"
_WORD = r"[^\W\d]+"
_NAME = r"(?:(?:[^\W\d]\w*|\d(?:st|nd|rd|th))[ -])*\w+"
_TOKEN = re.compile(
    rf"""(?P<times>{_TIME}{_TO}{_TIME})(?![\d:])
    | (?P<break>breaks?|lunch|pausen?)\b\s*[:=]?
    | (?P<name>{_NAME})\s*=
    | (?P<days>(?P<first>{_WORD})\.?(?:{_TO}(?P<last>{_WORD})\.?)?)(?P<colon>\s*:)?
    | [\s,&+/()]+""",
    re.IGNORECASE | re.VERBOSE,
)


def parse_calendar(text: str) -> Calendar:
    """`none` is the calendar of a cell that is always meant to work."""
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"a calendar has at most {_MOST_CHARACTERS:,} characters")
    text = re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", text))
    text = "".join(each for each in text if unicodedata.category(each) != "Cf")  # invisible ones
    if text.strip().lower() == "none":
        return Calendar()
    shifts: list[WeeklyShift] = []
    by_having_days: dict[bool, str] = {}
    for words in re.split(r"[;\r\n]", text):
        (clause := _Clause(shifts)).read(words)
        if clause.adds_shifts:
            by_having_days[clause.has_days] = words.strip()
    if len(by_having_days) > 1:  # it may mean every day, or the days of the shift before it
        raise InputError(f"{by_having_days[False]!r} lacks its days, such as Mon-Fri or daily")
    if not shifts:
        raise InputError(f"names no shift; write it as {EXAMPLE!r}, or none")
    _refuse_overlaps(shifts)
    return Calendar(tuple(sorted(shifts, key=lambda each: each.start)), local_zone())


class _Clause:
    """The text between two semicolons. Days and a name hold for the times that follow them."""

    def __init__(self, shifts: list[WeeklyShift]) -> None:
        self._shifts, self._first = shifts, len(shifts)
        self._name = ""
        self._days: frozenset[int] = frozenset()
        self._has_new_days = False  # that no times have followed yet
        self._breaks: int | None = None  # how many have followed the word

    @property
    def adds_shifts(self) -> bool:
        return len(self._shifts) > self._first

    @property
    def has_days(self) -> bool:
        return bool(self._days)

    def read(self, text: str) -> None:
        for token in _tokens(text):
            self._add(token)
        own = self._shifts[self._first :]
        self._refuse_if_unclear(text.strip(), own)
        days = self._days or _EVERY_DAY  # they may also follow all times
        self._shifts[self._first :] = [e._replace(weekdays=e.weekdays or days) for e in own]

    def _add(self, token: re.Match[str]) -> None:
        if token["times"]:
            self._add_times(token)
        elif token["break"]:
            self._breaks = 0
        elif token["name"] or (token["colon"] and not (token["last"] or _weekdays(token))):
            self._name, self._breaks = token["name"] or token["first"], None
        elif token["days"] and token["days"].lower() != "and":
            self._add_days(token)

    def _refuse_if_unclear(self, text: str, own: list[WeeklyShift]) -> None:
        if self._name or self._breaks == 0:
            raise InputError(f"{text!r} lacks times such as 06:00-14:00 at its end")
        if self._has_new_days and (not own or any(each.weekdays for each in own)):
            raise InputError(f"in {text!r}, put the times after each list of days")
        if self._days and not self._has_new_days and not own[0].weekdays:
            raise InputError(f"in {text!r}, the first times have no days")
        for name in () if self._days else (each.name for each in own):
            if any(_weekday(word) is not None for word in re.findall(_WORD, name)):
                raise InputError(f"{name!r} is taken for a name; give the days after the =")

    def _add_days(self, token: re.Match[str]) -> None:
        if not (days := _weekdays(token)):
            word = token["days"]
            raise InputError(
                f"{word!r} is no weekday such as Mon; as a shift's name, write {word}="
            )
        self._days = self._days | days if self._has_new_days else days
        self._has_new_days, self._breaks = True, None

    def _add_times(self, token: re.Match[str]) -> None:
        start, end = _minutes(token)
        if self._breaks is not None and self._add_break(start, end):
            self._breaks += 1
        elif self._breaks == 0:
            raise InputError(f"the break {token['times']} lies in no shift before it")
        else:
            self._shifts.append(WeeklyShift(self._name, self._days, start, end))
            self._name, self._has_new_days, self._breaks = "", False, None

    def _add_break(self, start: int, end: int) -> bool:
        """To each shift that holds it. After a semicolon, that may be any earlier shift."""
        is_added = False
        first = self._first if self.adds_shifts else 0
        for place, shift in list(enumerate(self._shifts))[first:]:
            later = DAY_MINUTES if start < shift.start else 0
            is_meant = not self._has_new_days or shift.weekdays == self._days
            if is_meant and end + later <= shift.end:
                breaks = sorted([*shift.breaks, (start + later, end + later)])
                if any(before[1] > after[0] for before, after in pairwise(breaks)):
                    raise InputError(f"the break {spell_times(start, end)} overlaps another")
                self._shifts[place], is_added = shift._replace(breaks=tuple(breaks)), True
        if is_added and self._has_new_days:
            self._days, self._has_new_days = frozenset(), False
        return is_added


def _tokens(text: str) -> Iterator[re.Match[str]]:
    place = 0
    while place < len(text):
        if not (token := _TOKEN.match(text, place)):
            raise InputError(f"cannot read {text[place:].strip()!r}; write it as {EXAMPLE!r}")
        place = token.end()
        yield token


def _weekdays(token: re.Match[str]) -> frozenset[int]:
    """Empty if it names none. A range may go round the week's end, as Sun-Thu does."""
    if group := _DAY_GROUPS.get(token["days"].lower().removesuffix("s")):
        return group
    first, last = (_weekday(word) for word in (token["first"], token["last"] or token["first"]))
    if first is None or last is None:
        return frozenset()
    return frozenset((first + step) % 7 for step in range((last - first) % 7 + 1))


def _weekday(word: str) -> int | None:
    for day, names in enumerate(_DAY_NAMES):
        if len(word) > 1 and any(f"{name}s".startswith(word.lower()) for name in names):
            return day
    return None


def _minutes(token: re.Match[str]) -> tuple[int, int]:
    """An end that is not after the start is on the next day."""
    text, first, last = token["times"], token.groups()[1:4], token.groups()[4:7]
    start, end = _minute_of_day(text, *first), _minute_of_day(text, *last)
    has_one_half = bool(first[2]) != bool(last[2])
    may_mean_afternoon = end <= start < 13 * 60 and len(last[0]) == 1 and not last[2]
    if has_one_half or (may_mean_afternoon and end):
        raise InputError(f"{text} has two readings; use the 24-hour clock, as in 06:00-14:00")
    start %= DAY_MINUTES
    return start, end if end > start else end + DAY_MINUTES


def _minute_of_day(text: str, hours: str, minutes: str | None, half: str | None) -> int:
    hour, minute = int(hours), int(minutes or 0)
    if minute > 59 or hour * 60 + minute > DAY_MINUTES or (half and not 1 <= hour <= 12):
        raise InputError(f"{text} holds no time of day")
    if half:
        hour = hour % 12 + (12 if half.lower() == "p" else 0)
    return hour * 60 + minute


def _refuse_overlaps(shifts: list[WeeklyShift]) -> None:
    in_week = sorted(
        (day * DAY_MINUTES + each.start, day * DAY_MINUTES + each.end)
        for each in shifts
        for day in each.weekdays
    )
    next_week = [(start + 7 * DAY_MINUTES, end + 7 * DAY_MINUTES) for start, end in in_week[:1]]
    for before, after in pairwise(in_week + next_week):
        if before[1] > after[0]:
            day = WEEKDAYS[after[0] // DAY_MINUTES % 7]
            raise InputError(
                f"{spell_times(*before)} and {spell_times(*after)} overlap on {day}; "
                "put the word break before a break"
            )
