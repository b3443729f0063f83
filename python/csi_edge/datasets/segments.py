"""A manifest's start and stop, placed on a recording's own time."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Literal

from csi_edge.errors import CsiWarning, InputError, blaming
from csi_edge.streams.recording import Recording, Span, Timeline
from csi_edge.streams.timing import SECOND

Unit = Literal["packets", "seconds"]
Moment = float | str  # a number, or a clock time as it was written

_EARLIEST_UNIX_TIME = 1e8  # seconds: 1973
_TIME_OF_DAY = re.compile(
    r"(?P<hour>\d{1,3}):(?P<minute>\d\d)(?::(?P<second>\d\d))?(?:[.,](?P<fraction>\d+))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE | re.ASCII,
)
_DATES = [
    order.replace("Y", year).replace("m", month)
    for order in ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%Y%m%d")
    for year in "Yy"
    for month in "mbB"
]


@dataclass(frozen=True)
class Segment:
    start: Moment
    end: Moment | None
    end_is: Literal["stop", "duration", "next start"]  # the last row of a log has no next start
    unit: Unit | None  # of numbers; None where the columns' names do not tell
    place: str = field(compare=False)  # for messages

    @property
    def by_clock(self) -> bool:
        return _is_clock_time(self.start)


def _is_clock_time(moment: Moment) -> bool:
    return isinstance(moment, str) or moment >= _EARLIEST_UNIX_TIME


def infer_unit(segments: Sequence[tuple[Segment, Recording]]) -> Unit:
    """What bare numbers count: seconds if some have fractions or all fit, and else packets."""
    numbers = [
        (number, recording)
        for segment, recording in segments
        for number in (segment.start, segment.end)
        if segment.unit is None and isinstance(number, float) and not segment.by_clock
    ]
    if not numbers or not all(number.is_integer() for number, _ in numbers):
        return "seconds"
    if not all(recording.timed for _, recording in numbers):
        return "packets"
    seconds = [(recording.runs[-1][1] - recording.start) / SECOND for _, recording in numbers]
    fitting = sum(n <= length + 1 for (n, _), length in zip(numbers, seconds, strict=True) if n)
    unit: Unit = "seconds" if 2 * fitting > sum(bool(n) for n, _ in numbers) else "packets"
    warnings.warn(
        f"{segments[0][0].place}: start and stop are taken as {unit}; to be sure of the unit, name "
        "the columns start_s and stop_s, or start_packet and stop_packet",
        CsiWarning,
        stacklevel=2,
    )
    return unit


def locate(segment: Segment, recording: Recording, unit: Unit) -> Span:
    """The segment in the recording's times. It may reach outside the recording."""
    recorded_until = recording.runs[-1][1]
    unit = segment.unit or ("seconds" if segment.by_clock else unit)
    with blaming(segment.place):
        start = _time(segment.start, recording, unit)
        if segment.end is None:
            stop = max(recorded_until, start + 1)
        elif segment.end_is != "duration":
            stop = _time(segment.end, recording, unit)
        elif unit == "seconds":
            stop = start + round(float(segment.end) * SECOND)
        elif isinstance(segment.start, float):
            stop = _time(segment.start + float(segment.end), recording, unit)
        else:
            raise InputError("the start is a clock time, but its column counts packets")
        if stop <= start:
            raise InputError(
                f"the {segment.end_is.replace('duration', 'stop')} is not after the start"
            )
    if segment.end_is == "next start" and start < recorded_until < stop:
        return start, recorded_until
    return start, stop


def _time(moment: Moment, recording: Recording, unit: Unit) -> int:
    if isinstance(moment, float) and unit == "packets":
        return Timeline(recording, None).time(round(moment))
    if not recording.timed:
        raise InputError(
            f"{recording.name} has no packet times; give --packet-rate, or count packets"
        )
    if isinstance(moment, str):
        # The recording settles whether 01/02 is in January, and whether 00:10:30 is at night.
        middle = (recording.start + recording.runs[-1][1]) // 2
        return min(_readings(moment, recording.start), key=lambda time: abs(time - middle))
    if not _is_clock_time(moment):
        return recording.start + round(moment * SECOND)
    while moment < _EARLIEST_UNIX_TIME * SECOND:  # Unix time in s, ms, us or ns
        moment *= 1000
    return round(moment)


def _readings(text: str, start_ns: int) -> list[int]:
    """Every time that `text` can mean. Without a zone it is in this computer's."""
    if not (match := _TIME_OF_DAY.search(text)):
        raise InputError(f"{text!r} is not a number or a time, such as 2025-03-14 09:26:53.5")
    written_date = text[: match.start()].rstrip(" Tt_,")
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
    fraction = round(float(f"0.{match['fraction'] or 0}") * SECOND)
    found = []
    if not (written_date or match["half"] or match["zone"]):
        elapsed = (hour * 60 + minute) * 60 + second if match["second"] else hour * 60 + minute
        found.append(start_ns + elapsed * SECOND + fraction)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    zone = re.sub("(?i)z|utc|gmt", "+00:00", match["zone"] or "")
    for day in _days(written_date, start_ns):
        with suppress(ValueError, OverflowError):
            clock = time.fromisoformat(f"{hour:02}:{minute:02}:{second:02}{zone}")
            found.append(int(datetime.combine(day, clock).timestamp()) * SECOND + fraction)
    if not found:
        raise InputError(f"{text!r} is not a valid date and time")
    return found


@lru_cache(maxsize=256)
def _days(text: str, start_ns: int) -> list[date]:
    if not text:
        return [date.fromtimestamp(start_ns // SECOND) + timedelta(days) for days in (-1, 0, 1)]
    words, days = " ".join(re.split(r"[-/.,\s]+", text.strip(" ."))), []
    for form in _DATES:
        with suppress(ValueError):
            days.append(datetime.strptime(words, form).date())
    return days


def spell_span(span: Span, recording: Recording, by_clock: bool) -> str:
    if not recording.timed:
        return f"packets {span[0]} to {span[1]}"
    if not by_clock:
        return " to ".join(f"{(end - recording.start) / SECOND:.1f} s" for end in span)
    with suppress(ValueError, OverflowError, OSError):
        times = (datetime.fromtimestamp(end // SECOND).astimezone() for end in span)
        return " to ".join(moment.isoformat(" ") for moment in times)
    return "impossible dates"
