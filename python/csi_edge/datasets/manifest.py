"""Labels from a table: a row for each recording, or for each segment of one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from csi_edge.datasets.entries import Entry
from csi_edge.datasets.file_finder import FileFinder
from csi_edge.datasets.receivers import differing_words
from csi_edge.datasets.recordings import File, Files
from csi_edge.datasets.segments import Moment, Segment, Unit
from csi_edge.errors import InputError, blaming
from csi_edge.formats import ReadOptions
from csi_edge.formats.options import StackPlace
from csi_edge.formats.tables import LABEL_NAMES, NO_VALUE, Table, TableRow, read_table
from csi_edge.formats.times import SECOND, UNITS_NS, WrittenTime, parse_time
from csi_edge.spreadsheet import as_written

# The names that a column may have, the preferred one first.
_FILE = ("file", "path", "filename", "file_name", "filepath", "file_path", "files")
_FURTHER_FILE = re.compile(rf"({'|'.join(_FILE)})_?\d")
_RECEIVER = ("receiver", "rx")
_EXAMPLE = re.compile(r"(.+) \[(?:(.+) )?([1-9]\d{0,8}) of (\d{1,9})\]")
_EVENT_TIME = re.compile(r"(?:timestamp|time|datetime|date_time|t)(.*)")
_BOUND = re.compile(
    r"(?:(?:t|time)_)?(start|begin|from|stop|end|to|duration)(?:_?(?:time|timestamp))?(.*)"
)
_ROLES = {"begin": "start", "from": "start", "end": "stop", "to": "stop"}
_UNITS: dict[str, tuple[Unit | None, float]] = {
    **{name: ("seconds", unit_ns / SECOND) for name, unit_ns in UNITS_NS.items()},
    **{
        name + plural: ("packets", 1.0)
        for name in ("packet", "frame", "sample", "row", "index", "idx")
        for plural in ("", "s")
    },
    "utc": ("seconds", 1.0),
    "": (None, 1.0),
}
_MAX_NUMBER = 4e18  # a Unix time in nanoseconds
_MAX_ENTRIES = 1_000_000


def is_manifest(path: Path) -> bool:
    """Whether it is a table whose rows label files or stretches of time."""
    with suppress(InputError):
        table = _read(path)
        has_files = any(name in _FILE for name in table.header)
        has_rssi = any(name.startswith("rss") for name in table.header)
        return has_files or (not has_rssi and bool(_find_bounds(table.header, True)))
    return False


def spelt_example(place: StackPlace | None) -> str:
    """What follows a file's name in a row that means one example of its stack."""
    if place is None:
        return ""
    return f" [{f'{place.variable} ' if place.variable else ''}{place.number + 1} of {place.total}]"


def read_manifest(
    path: Path, root: Path, files: Sequence[Path], reading: ReadOptions
) -> list[Entry]:
    """`files` are all those under `root`, among which the rows' recordings are looked for."""
    table = _read(path)
    finder = FileFinder([root, path.parent], [file for file in files if file != path], reading)
    with blaming(path):
        columns = _Columns(table, is_log=True)
        if not table.rows:
            raise InputError("has no rows below its header")
    # Beside a column called file, only file2 and the like are further receivers.
    others = filter(_FURTHER_FILE.fullmatch if columns.file else None, columns.descriptive)
    named = [columns.file] * bool(columns.file) + finder.naming(list(others), table)
    clues = [] if named else finder.identifying(columns.descriptive, table)
    places = [table.header.index(name) for name in named + clues]
    keys = {tuple(row.cells[at] for at in places) for row in table.rows}
    # In a log, several rows share a recording.
    columns = _Columns(table, not places or len(keys) < len(table.rows), named)
    rows = []
    for row in columns.used_rows():
        place = f"{path} line {row.line}"
        cells = dict(zip(table.header, map(as_written, row.cells), strict=False))
        with blaming(place):
            found = _files(finder, {name: cells[name] for name in named})
            words, values = tuple(cells[name] for name in clues), columns.values(cells)
            rows.append(_ManifestRow(place, found, words, values, columns.segment(cells, place)))
    entries: list[Entry] = []
    for each in _until_the_next(rows):
        with blaming(each.place):
            entries += each.entries(finder)
            if len(entries) > _MAX_ENTRIES:
                raise InputError(f"more than {_MAX_ENTRIES:,} segments are listed")
    _refuse_repeats(entries)
    return entries


def _files(finder: FileFinder, cells: dict[str, str]) -> Files:
    """The files that a row names. Where it has several file columns, each is a receiver."""
    receivers = differing_words(list(cells)) if len(cells) > 1 else [None] * len(cells)
    files = []
    for receiver, cell in zip(receivers, cells.values(), strict=True):
        example = None
        if match := _EXAMPLE.fullmatch(cell):
            cell, example = match[1], StackPlace(int(match[3]) - 1, int(match[4]), match[2])
        if cell or not receiver:
            files.append(File(finder.named(cell), receiver, example))
    if cells and not files:
        raise InputError("names no file")
    return tuple(files)


class _ManifestRow(NamedTuple):
    place: str
    files: Files  # that it names
    words: tuple[str, ...]  # of its file's path, where it names none
    values: dict[str, str]
    segment: Segment | None

    def entries(self, finder: FileFinder) -> list[Entry]:
        fields = dict(self.values)
        label, receiver = fields.pop("label"), fields.pop("receiver") or None
        described = () if self.files else finder.described(self.words, self.segment)
        recordings: list[Files] = [(File(path),) for path in described] or [self.files]
        return [
            Entry(
                tuple(file._replace(receiver=file.receiver or receiver) for file in files),
                label,
                fields,
                self.segment,
                self.place,
            )
            for files in recordings
        ]


def _until_the_next(rows: list[_ManifestRow]) -> list[_ManifestRow]:
    """In a log of starts alone, a segment ends where its recording's next row starts."""
    following: dict[object, Moment] = {}
    for number, row in reversed(list(enumerate(rows))):
        if (segment := row.segment) and segment.end_is == "next start":
            end = following.get(recording := (row.files, row.words))
            rows[number] = row._replace(segment=replace(segment, end=end))
            following[recording] = segment.start
    return rows


def _read(path: Path) -> Table:
    def is_header(cells: Sequence[str]) -> bool:
        return sum(map(bool, cells)) > 1 and any(name in cells for name in LABEL_NAMES)

    try:
        return read_table(path, is_header)
    except InputError as error:
        wanted = "a label column, as a manifest of file,label or of label,start,stop has"
        raise InputError(str(error).replace("the expected columns", wanted)) from error


def _refuse_repeats(entries: Sequence[Entry]) -> None:
    """A file is labelled once as a whole, or by different segments."""
    first: dict[object, Entry] = {}
    for entry in entries:
        path, _, example = entry.files[0]
        same = first.setdefault((path, example, entry.segment), entry)
        other = first.setdefault((path, example), entry)
        if entry.segment and same is not entry:
            raise InputError(f"{entry.listed_at}: repeats the segment of {same.listed_at}")
        if other is not entry and not (entry.segment and other.segment):
            raise InputError(
                f"{entry.listed_at}: {path.name} is listed twice; to label parts of it, give each "
                "row a start and a stop"
            )


class _Bound(NamedTuple):
    """A column of starts, stops or durations."""

    column: str
    unit: Unit | None
    scale: float


def _find_bounds(header: Sequence[str], is_log: bool) -> dict[str, _Bound]:
    bounds: dict[str, _Bound] = {}
    for column in header:
        if (match := _BOUND.fullmatch(column)) and (suffix := match[2].strip("_()[]")) in _UNITS:
            role, (unit, scale) = _ROLES.get(match[1], match[1]), _UNITS[suffix]
            if role in bounds:
                raise InputError(f"has both {bounds[role].column} and {column}; keep one")
            bounds[role] = _Bound(column, unit or ("seconds" if "time" in column else None), scale)
    if "stop" in bounds and "start" not in bounds:
        raise InputError(f"has a column {bounds['stop'].column}, but none for the start")
    end = "stop" if "stop" in bounds else "duration"
    if {"start", end} <= set(bounds):
        return {role: bounds[role] for role in ("start", end)}
    # A start or a duration that is not needed for a segment only describes the recording.
    start = (bounds.get("start") or _find_event_time(header)) if is_log else None
    return {"start": start} if start else {}


def _find_event_time(header: Sequence[str]) -> _Bound | None:
    for column in header:
        if (match := _EVENT_TIME.fullmatch(column)) and match[1].strip("_()[]") in _UNITS:
            unit, scale = _UNITS[match[1].strip("_()[]")]
            return _Bound(column, unit or "seconds", scale)
    return None


class _Columns:
    """What each column of a manifest is for."""

    def __init__(self, table: Table, is_log: bool, files: Sequence[str] = ()) -> None:
        self._table = table
        self._label, self.file, self._receiver = (
            next((name for name in choices if name in table.header), "")
            for choices in (LABEL_NAMES, _FILE, _RECEIVER)
        )
        self._bounds = _find_bounds(table.header, is_log)
        units = {bound.unit for bound in self._bounds.values() if bound.unit}
        if len(units) > 1:
            raise InputError("gives start and stop in different units")
        self._unit = units.pop() if units else None
        special = {
            self._label,
            self.file,
            "why",
            *files,
            *(bound.column for bound in self._bounds.values()),
        }
        self.descriptive = [name for name in table.header if name not in special]

    def used_rows(self) -> list[TableRow]:
        """The rows without those that csi-info left unlabelled. If all are so, all are kept."""
        rows, header = self._table.rows, self._table.header
        if "why" not in header:
            return rows
        label, why = header.index(self._label), header.index("why")
        return [row for row in rows if row.cells[label] or not row.cells[why]] or rows

    def values(self, cells: dict[str, str]) -> dict[str, str]:
        if NO_VALUE.fullmatch(cells[self._label]):
            raise InputError(f"the label is {cells[self._label]}, which stands for a missing value")
        values = {name: cells[name] for name in self.descriptive if name != self._receiver}
        return values | {"label": cells[self._label], "receiver": cells.get(self._receiver, "")}

    def segment(self, cells: dict[str, str], place: str) -> Segment | None:
        if not any(cells[bound.column] for bound in self._bounds.values()):
            return None
        start, *ends = (self._moment(cells[bound.column], bound) for bound in self._bounds.values())
        if not ends:
            return Segment(start, None, "next start", self._unit, place)
        if "stop" in self._bounds:
            return Segment(start, ends[0], "stop", self._unit, place)
        if isinstance(ends[0], WrittenTime) and ends[0].elapsed_ns is None:
            raise InputError("the duration must be a number, or a time such as 0:00:04.5")
        return Segment(start, ends[0], "duration", self._unit, place)

    def _moment(self, cell: str, bound: _Bound) -> Moment:
        if not cell:
            raise InputError(f"{bound.column} is empty")
        if ":" in cell:
            if (written := parse_time(cell)) is None:
                raise InputError(f"{cell!r:.60} is not a time, such as 2025-03-14 09:26:53.5")
            if bound.column.strip(")]").endswith("utc"):
                return written._replace(zone=written.zone or "+00:00", elapsed_ns=None)
            return written
        number = self._table.number(cell)
        if not 0 <= number < _MAX_NUMBER:
            raise InputError(f"{bound.column} cannot be {cell}")
        if self._unit == "packets" and (not number.is_integer() or cell[-4:-3] in (".", ",")):
            raise InputError(f"{bound.column} counts packets, so write {cell} in digits alone")
        return number * bound.scale
