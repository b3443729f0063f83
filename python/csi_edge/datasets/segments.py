"""A manifest's start and stop, placed on a recording's own time."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from statistics import median
from typing import Literal

from csi_edge.errors import InputError, blaming
from csi_edge.formats.times import SECOND, YEAR_2000, WrittenTime
from csi_edge.streams.recording import Recording, Span, Timeline

Unit = Literal["packets", "seconds", "packet time"]  # the last is a file's own clock, in ns
Moment = float | WrittenTime

_EARLIEST_UNIX_TIME = 1e8  # seconds: 1973
_FEWEST_PACKETS = 10  # in a segment that someone would label
_ELAPSED, _TIME_OF_DAY = "time from the first packet", "the time of day"


@dataclass(frozen=True)
class Segment:
    start: Moment
    end: Moment | None
    end_is: Literal["stop", "duration", "next start"]  # the last row of a log has no next start
    unit: Unit | None  # of numbers; None where the columns' names do not tell
    place: str = field(compare=False)  # for messages

    @property
    def by_clock(self) -> bool:
        return self.unit != "packet time" and _is_clock_time(self.start)

    @property
    def needs_a_date(self) -> bool:
        return isinstance(self.start, WrittenTime) and not self.start.day

    def on_the_clock(self, near: int) -> list[tuple[int, int | None]]:
        """The Unix times that it can mean, for a recording that was made at `near`."""
        starts = _clock_times(self.start, near).items() if self.unit != "packets" else ()
        return [(start, self.stop(start, reading, start)) for reading, start in starts]

    def stop(self, start: int, reading: str, first_packet: int) -> int | None:
        """The end in ns, read in the same way as `start` was."""
        if self.end is None:
            return None
        if self.end_is == "duration":
            return start + (_elapsed(self.end) or 0)
        stops = _times(self.end, first_packet, start)
        if reading == _TIME_OF_DAY and set(stops) == {_ELAPSED}:
            return start  # an empty span, which rules this reading out
        return stops.get(reading, min(stops.values(), key=lambda stop: abs(stop - start)))


def locate(segments: Sequence[tuple[Segment, Recording]]) -> list[tuple[Span, list[Span]]]:
    """Each segment in its recording's times, and those of its parts that were recorded.

    There are no parts where less than half was recorded. Where two readings fit, it is refused.
    """
    unit = _unit_of_bare_numbers(segments)
    readings = [_readings(segment, recording, unit) for segment, recording in segments]
    fits = Counter(name for each in readings for name, (_, parts) in each.items() if parts)
    located = []
    for (segment, recording), each in zip(segments, readings, strict=True):
        # A reading that suits few of the other rows suits this one by chance.
        best, *others = sorted(each, key=lambda name: -fits[name])
        likely = [
            name for name in (best, *others) if 2 * fits[name] >= fits[best] and each[name][1]
        ]
        if len({each[name][0] for name in likely}) > 1:
            raise InputError(
                f"{segment.place}: its start fits {recording.name} both as {likely[0]} and as "
                f"{likely[1]}; write a clock time with its date, as in 2025-03-14 09:21:00, or "
                "time from the first packet in seconds, under start_s and stop_s"
            )
        located.append(each[likely[0] if likely else best])
    return located


def _unit_of_bare_numbers(segments: Sequence[tuple[Segment, Recording]]) -> Unit:
    """Whether columns named just start and stop count seconds or packets.

    Numbers that fit as seconds also fit as packets. They are taken as seconds if they reach far
    into a recording, or would make segments of only a few packets.
    """
    bare = [
        (start, end + start * (segment.end_is == "duration"), recording)
        for segment, recording in segments
        if segment.unit is None
        and isinstance(start := segment.start, float)
        and isinstance(end := start + 1 if segment.end is None else segment.end, float)
        and not _is_clock_time(start)
    ]
    if not bare or any(start % 1 or stop % 1 for start, stop, _ in bare):
        return "seconds"
    if not all(recording.timed for _, _, recording in bare):
        return "packets"
    reach = [
        (stop - 1) * SECOND / (recording.runs[-1][1] - recording.start)
        for _, stop, recording in bare
    ]
    if 2 * sum(share <= 1 for share in reach) <= len(reach):
        return "packets"
    if max(reach) >= 0.5 or median(stop - start for start, stop, _ in bare) < _FEWEST_PACKETS:
        return "seconds"
    raise InputError(
        f"{segments[0][0].place}: start and stop fit both as seconds and as packets; name the "
        "columns start_s and stop_s, or start_packet and stop_packet"
    )


def _readings(
    segment: Segment, recording: Recording, unit: Unit
) -> dict[str, tuple[Span, list[Span]]]:
    until = recording.runs[-1][1]
    unit = segment.unit or ("seconds" if _is_clock_time(segment.start) else unit)
    with blaming(segment.place):
        stops = _bounds(segment, recording, unit)
        spans = {
            name: (at, max(until, at + 1) if stop is None else stop)
            for name, (at, stop) in stops.items()
            if stop is None or stop > at
        }
        if not spans:
            raise InputError(
                f"the {segment.end_is.replace('duration', 'stop')} is not after the start"
            )
    if segment.end_is == "next start":
        spans = {
            name: (at, min(stop, until) if at < until else stop)
            for name, (at, stop) in spans.items()
        }
    # An outage counts against a motion only: not against a range of packets, nor a logged state.
    lasting = unit != "seconds" or segment.end_is == "next start"
    return {
        name: (
            span,
            _recorded(span, recording, lasting, by_clock=name not in (_ELAPSED, "packets")),
        )
        for name, span in spans.items()
    }


def _bounds(
    segment: Segment, recording: Recording, unit: Unit
) -> dict[str, tuple[int, int | None]]:
    """The start and the stop under each reading."""
    start, end = segment.start, segment.end
    if unit == "seconds" or (segment.unit is None and isinstance(start, WrittenTime)):
        if not recording.timed:
            raise InputError(
                f"{recording.name} has no packet times; give --packet-rate, or count packets"
            )
        starts = _times(start, recording.start, (recording.start + recording.runs[-1][1]) // 2)
        return {name: (at, segment.stop(at, name, recording.start)) for name, at in starts.items()}
    if isinstance(start, WrittenTime) or isinstance(end, WrittenTime):
        raise InputError("holds a clock time, but its column counts packets")
    if unit == "packets":
        stop = None if end is None else round(end + start * (segment.end_is == "duration"))
        return {unit: _packet_span(recording, round(start), stop)}
    return {unit: (int(start), None if end is None else int(end))}


def _packet_span(recording: Recording, start: int, stop: int | None) -> tuple[int, int | None]:
    """The times of a range of packets. A gap after its last packet is no part of it."""
    time = Timeline(recording, None).time
    if stop is None:
        return time(start), None
    last_ends = time(stop - 1) + recording.period
    return time(start), time(stop) if time(stop) < last_ends + recording.period else last_ends


def _recorded(span: Span, recording: Recording, lasting: bool, by_clock: bool) -> list[Span]:
    start, stop = span
    first, until = recording.start, recording.runs[-1][1]
    parts = [(max(start, a), min(stop, b)) for a, b in recording.runs if a < stop and start < b]
    inside = min(stop, until) - max(start, first) if lasting else sum(b - a for a, b in parts)
    # By the clock, one row may cover several short recordings.
    return (
        parts
        if 2 * inside >= min(stop - start, until - first if by_clock else stop - start)
        else []
    )


def _is_clock_time(moment: Moment) -> bool:
    return isinstance(moment, WrittenTime) or moment >= _EARLIEST_UNIX_TIME


def _elapsed(moment: Moment) -> int | None:
    return moment.elapsed_ns if isinstance(moment, WrittenTime) else round(moment * SECOND)


def _times(moment: Moment, first_packet: int, near: int) -> dict[str, int]:
    """Every time that `moment` can mean, by the name of the reading."""
    times = _clock_times(moment, near)
    if (isinstance(moment, WrittenTime) or not times) and (elapsed := _elapsed(moment)) is not None:
        times[_ELAPSED] = first_packet + elapsed
    if not times:
        raise InputError(
            "is not a valid date and time, such as 2025-03-14 09:26:53.5"
            if near > YEAR_2000
            else "holds a clock time, but the recording's times count from a boot or from its start"
        )
    return times


def _clock_times(moment: Moment, near: int) -> dict[str, int]:
    if isinstance(moment, WrittenTime):
        if moment.day:
            return dict(moment.dated().items())
        time = moment.nearest(near) if near > YEAR_2000 else None
        return {} if time is None else {_TIME_OF_DAY: time}
    if not _is_clock_time(moment):
        return {}
    while moment < _EARLIEST_UNIX_TIME * SECOND:  # Unix time in s, ms, us or ns
        moment *= 1000
    return {"Unix time": round(moment)}


def describe_miss(span: Span, recording: Recording) -> str:
    """Why a segment is left out: in seconds where it is near the recording, and else in dates."""
    whole = recording.start, recording.runs[-1][1]
    by_clock = recording.start > YEAR_2000 and not 0 <= span[0] - whole[0] < 3600 * SECOND
    wanted, recorded = (_spell(each, recording, by_clock) for each in (span, whole))
    if whole[0] <= span[0] and span[1] <= whole[1]:
        return f"{wanted} lies mostly in an outage of {recording.name}"
    return f"{wanted} is not in {recording.name}, which has {recorded}"


def _spell(span: Span, recording: Recording, by_clock: bool) -> str:
    if not recording.timed:
        return f"packets {span[0]} to {span[1]}"
    if not by_clock:
        return " to ".join(f"{(end - recording.start) / SECOND:.1f} s" for end in span)
    with suppress(ValueError, OverflowError, OSError):
        times = (datetime.fromtimestamp(end // SECOND).astimezone() for end in span)
        return " to ".join(moment.isoformat(" ") for moment in times)
    return "impossible dates"
