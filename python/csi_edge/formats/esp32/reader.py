"""Reading an ESP32's log. What its rows leave open is settled once, from the start of the file."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.formats.capture import Capture
from csi_edge.formats.esp32.log import ENCODINGS, FIRMWARE_NAMES, Row, RowDecoder
from csi_edge.formats.matrices import clocks, columns
from csi_edge.formats.matrices import read as tables
from csi_edge.formats.matrices.describe import find_clock
from csi_edge.formats.matrices.text_head import plain, refuse_a_report
from csi_edge.formats.matrices.variables import Array, Variables, role_of
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.source import HEAD_BYTES, Source, head_text
from csi_edge.formats.times import SECOND, YEAR_2000
from csi_edge.formats.values import nanoseconds

_BOARDS_CLOCK = "local_timestamp"
_BUNCHED_SHARE, _LONGEST_DELAY = 0.25, 2 * SECOND
_START_BYTES = 512 << 10  # some seconds, in which even a coarse clock ticks


class _OtherClock(NamedTuple):
    """A column of times beside the board's own, usually the computer's."""

    cell: int
    clock: clocks.Clock

    def times(self, cells: Sequence[str], boards: NDArray[np.int64] | None) -> NDArray[np.int64]:
        """The packets' times by this clock.

        A serial port may hand its rows over in bunches. Then the board's times give the intervals,
        and the row that was least delayed gives the start.
        """
        column = _as_column(cells) if self.clock.unit_ns else np.array(cells, object)
        times = self.clock.times(Variables({self.clock.columns[0]: column}))
        if boards is None or (known := times != clocks.MISSING).sum() < 2:
            return times
        delays = times[known] - boards[known]
        are_bunched = np.mean(4 * np.diff(times[known]) < np.diff(boards[known])) > _BUNCHED_SHARE
        is_whole = not (times[known] % SECOND).any()  # such a clock lags by up to a second itself
        if not are_bunched or np.ptp(delays) > _LONGEST_DELAY:
            return times
        return boards + int(delays.max() if is_whole else delays.min())


def read(source: Source, options: ReadOptions, chunk_bytes: float) -> Iterator[Capture]:
    why: dict[str, str] = {}
    decoder = RowDecoder(source=source.name, values=options.values)
    start = plain(head_text(source.peek(_START_BYTES if source.is_seekable else HEAD_BYTES)))
    refuse_a_report(start)
    rows = decoder.settle(start)
    other = _find_other_clock(rows, options, why) if rows else None
    if _needs_a_table(options, has_other_clock=bool(other)) or not (rows or "[" in start):
        yield from tables.read(source, replace(options, axes=None, variable=None), chunk_bytes)
        return
    if other:
        decoder.take_times_from(other.cell, other.times)
    size, counts = 0, dict[object, int]()
    for text in source.paragraphs(int(min(chunk_bytes, HEAD_BYTES))):
        decoder.feed_lines(plain(text))
        if (size := size + len(text)) >= chunk_bytes:
            size = 0
            yield _timed(decoder.take(), bool(other), options.rate_hz, counts)
    problems = ["is cut short; the rows before that are kept"] if source.cut else []
    if decoder.refusal:
        problems.append(decoder.refusal)
    last = _timed(decoder.take(), bool(other), options.rate_hz, counts)
    yield replace(last, problems=tuple(problems), why=why)


def _needs_a_table(options: ReadOptions, has_other_clock: bool) -> bool:
    """Whether the options ask for more than the decoder of firmware rows can do."""
    roles = {
        role_of(role) or role for role, which in options.column_roles() if which != _BOARDS_CLOCK
    }
    own = {"label", "skip", "time"} if has_other_clock else {"label", "skip"}
    skips_more = any(
        role == "skip" and which in ("mac", "rssi") for role, which in options.column_roles()
    )
    return bool(
        roles - own or skips_more or options.antennas or options.values not in (None, *ENCODINGS)
    )


def _find_other_clock(
    rows: Sequence[Row], options: ReadOptions, why: dict[str, str]
) -> _OtherClock | None:
    """The time column that --columns names, else one of Unix time. Where the board prints no time
    of its own, any clock will do."""
    names = rows[0].names
    rows = [row for row in rows if row.names == names]
    stated = {which for role, which in options.column_roles() if role_of(role) == "time"}
    if _BOARDS_CLOCK in stated:
        return None
    found = []
    for at, name in enumerate(columns.stated(names, options)):
        is_named = role_of(name) == "time" and name != _BOARDS_CLOCK
        if is_named or not (stated or role_of(name) or name in (*FIRMWARE_NAMES, "skip")):
            may_count = is_named and bool(stated or _BOARDS_CLOCK not in names)
            name = name if is_named else f"time in column {at + 1}"
            found += _as_clock(name, at, [row.cells[at].strip() for row in rows], may_count)
    if not found:
        return None
    _, other, why["time"] = max(found, key=lambda each: each[0])
    return other


def _as_clock(
    name: str, cell: int, texts: list[str], may_count: bool
) -> list[tuple[tuple[bool, bool], _OtherClock, str]]:
    """A column's rank, clock and reason, or nothing if it is no clock. Without `may_count`, only
    Unix time is one."""
    if not any(texts):
        return []
    is_date, why = any(":" in text for text in texts), dict[str, str]()
    column = np.array(texts, object) if is_date else _as_column(texts)
    if not (is_date or may_count or (column > YEAR_2000 // SECOND).any()):
        return []
    variables = Variables({name: column})
    if not (clock := find_clock(variables, np.zeros(len(texts), np.intp), why)):
        return []
    is_unix = (times := clock.times(variables)).max() > YEAR_2000
    # Dates without Unix time count from the first row, which would restart them in each chunk.
    if not (is_unix or (may_count and not is_date)):
        return []
    return [((is_unix, not clocks.is_coarse(times)), _OtherClock(cell, clock), why["time"])]


def _as_column(cells: Sequence[str]) -> Array:
    """The cells as integers if possible, since nanoseconds have more digits than a float."""
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            return np.array(list(map(kind, cells)), np.int64 if kind is int else float)
    return np.array(list(map(_number, cells)))


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return float("nan")


def _timed(
    capture: Capture, has_other_clock: bool, rate_hz: float | None, counts: dict[object, int]
) -> Capture:
    """Gives packets without a clock even times, and drops those whose time is missing. `counts`
    holds each stream's number of packets in earlier chunks."""
    streams, skipped = [], dict(capture.skipped)
    for stream in capture.streams:
        first = counts.get(stream.key, 0)
        counts[stream.key] = first + len(stream)
        if stream.time_ns is None and rate_hz:
            ticks = np.arange(first, first + len(stream))
            streams.append(replace(stream, time_ns=nanoseconds(ticks * (SECOND / rate_hz))))
        elif has_other_clock and stream.time_ns is not None and stream.rssi is not None:
            known = stream.time_ns != clocks.MISSING
            if lost := int(np.sum(~known)):
                skipped["without a time"] = skipped.get("without a time", 0) + lost
            time_ns = clocks.running(stream.time_ns[known])
            csi = stream.csi[known] if lost else stream.csi
            streams.append(replace(stream, csi=csi, time_ns=time_ns, rssi=stream.rssi[known]))
        else:
            streams.append(stream)
    return replace(capture, streams=tuple(filter(len, streams)), skipped=skipped)
