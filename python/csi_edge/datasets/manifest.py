"""Labels from a table: a row for each recording, or for each segment of one."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from csi_edge.datasets.entries import Entry
from csi_edge.datasets.segments import Moment, Segment, Unit
from csi_edge.errors import InputError, blaming
from csi_edge.formats import sniff
from csi_edge.formats.tables import Table, read_table

# The names that a column may have, the preferred one first.
_LABEL = ("label", "labels", "class", "activity", "motion", "action", "gesture")
_FILE = ("file", "path", "filename", "file_name", "filepath", "file_path", "files")
_RECEIVER = ("receiver", "rx")
_BOUND = re.compile(r"(?:(?:t|time)_)?(start|begin|stop|end|duration)(?:_?(?:time|timestamp))?(.*)")
_BOUND_NAMES = {"begin": "start", "end": "stop"}
_UNITS: dict[str, tuple[Unit | None, float]] = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), ("seconds", 1.0)),
    **dict.fromkeys(("packet", "packets", "index", "idx", "row", "sample"), ("packets", 1.0)),
    "ms": ("seconds", 1e-3),
    "us": ("seconds", 1e-6),
    "ns": ("seconds", 1e-9),
    "utc": ("seconds", 1.0),
    "": (None, 1.0),
}
_MAX_NUMBER = 4e18  # a Unix time in nanoseconds
_MAX_ENTRIES = 1_000_000


def is_manifest(path: Path) -> bool:
    with suppress(InputError):
        return bool(_read(path).header)
    return False


def read_manifest(path: Path, root: Path, files: Sequence[Path]) -> list[Entry]:
    """`files` are all those under `root`, among which the rows' recordings are looked for."""
    table = _read(path)
    with blaming(path):
        columns = _Columns(table)
        if not table.rows:
            raise InputError("has no rows below its header")
    finder = _FileFinder([root, path.parent], [file for file in files if file != path])
    clues = [] if columns.file else finder.identifying(columns.fields, table)
    entries: list[Entry] = []
    for row in table.rows:
        place = f"{path} line {row.line}"
        cells = dict(zip(table.header, row.cells, strict=False))
        with blaming(place):
            values, segment = columns.values(cells), columns.segment(cells, place)
            if columns.file:
                paths = [finder.named(cells[columns.file])]
            else:
                by_time = segment is not None and segment.by_clock
                paths = finder.described([cells[name] for name in clues], several=by_time)
            for found in paths:
                entry = Entry.of_values(found, values)
                entries.append(replace(entry, segment=segment, listed_at=place))
            if len(entries) > _MAX_ENTRIES:
                raise InputError(f"more than {_MAX_ENTRIES:,} segments are listed")
    _refuse_repeats(entries)
    return entries


def _read(path: Path) -> Table:
    def is_header(cells: Sequence[str]) -> bool:
        return sum(map(bool, cells)) > 1 and any(name in cells for name in _LABEL)

    try:
        return read_table(path, is_header)
    except InputError as error:
        raise InputError(str(error).replace("the expected columns", "a label column")) from error


def _refuse_repeats(entries: Sequence[Entry]) -> None:
    first: dict[object, Entry] = {}
    for entry in entries:
        earlier = first.setdefault((entry.files[0].path, entry.segment), entry)
        if earlier is not entry:
            what = "this segment of" if entry.segment else "the file"
            line = str(earlier.listed_at).rpartition(" ")[2]
            raise InputError(
                f"{entry.listed_at}: line {line} lists {what} {entry.files[0].path} too"
            )


class _Columns:
    """What each column of a manifest is for."""

    def __init__(self, table: Table) -> None:
        self._table = table
        names = table.header
        self.label, self.file, self.receiver = (
            next((name for name in choices if name in names), "")
            for choices in (_LABEL, _FILE, _RECEIVER)
        )
        self._bounds: dict[str, tuple[str, float]] = {}
        units: set[Unit | None] = set()
        for name in names:
            match = _BOUND.fullmatch(name)
            suffix = match[2].strip("_()[]") if match else None
            if match and suffix in _UNITS:
                bound, (unit, scale) = _BOUND_NAMES.get(match[1], match[1]), _UNITS[str(suffix)]
                if bound in self._bounds:
                    raise InputError(f"has both {self._bounds[bound][0]} and {name}; keep one")
                self._bounds[bound] = name, scale
                units.add(unit or ("seconds" if "time" in name else None))
        units.discard(None)
        if len(units) > 1:
            raise InputError("gives start and stop in different units")
        self._unit = units.pop() if units else None
        if "start" not in self._bounds or len(self._bounds) == 1:
            self._refuse_half_a_segment()
        special = {self.label, self.file, self.receiver, *(n for n, _ in self._bounds.values())}
        self.fields = [name for name in names if name not in special]

    def _refuse_half_a_segment(self) -> None:
        if "stop" in self._bounds:
            raise InputError(f"has a column {self._bounds['stop'][0]}, but none for the start")
        self._bounds = {}  # a start or a duration alone only describes the recording

    def values(self, cells: dict[str, str]) -> dict[str, str]:
        if not cells[self.label]:
            raise InputError("the label is empty")
        values = {name: cells[name] for name in self.fields}
        return values | {"label": cells[self.label], "receiver": cells.get(self.receiver, "")}

    def segment(self, cells: dict[str, str], place: str) -> Segment | None:
        moments = {
            bound: self._moment(cells[name], scale, name)
            for bound, (name, scale) in self._bounds.items()
        }
        if all(moment is None for moment in moments.values()):
            return None
        duration = None if moments.get("stop") is not None else moments.get("duration")
        if isinstance(duration, str) or (duration is not None and duration <= 0):
            raise InputError(f"the duration must be a positive number, not {duration!r}")
        return Segment(moments["start"], moments.get("stop"), self._unit, place, duration)

    def _moment(self, cell: str, scale: float, column: str) -> Moment:
        if not cell:
            return None
        if ":" in cell:
            return (
                f"{cell}Z"
                if column.endswith("utc") and cell[-1].isdigit() and "+" not in cell
                else cell
            )
        number = float(self._table.number(cell))
        if not (math.isfinite(number) and 0 <= number < _MAX_NUMBER):
            raise InputError(f"{column} cannot be {cell}")
        return number * scale


class _FileFinder:
    """Finds the files that rows mean, as people write them."""

    def __init__(self, folders: Sequence[Path], files: Sequence[Path]) -> None:
        self._folders, self._files = folders, files

    def named(self, written: str) -> Path:
        """By its path; or in another letter case, without its folders or without its suffix."""
        if not written:
            raise InputError("the file name is empty")
        relative = written.replace("\\", "/")
        for path in (folder / name for name in (written, relative) for folder in self._folders):
            with suppress(OSError):
                if path.is_file():
                    return path
        wanted = f"/{relative.removeprefix('./')}".casefold()
        alike = [
            path
            for path in self._by_name.get(wanted.rpartition("/")[2], [])
            if any(
                f"/{p.as_posix()}".casefold().endswith(wanted) for p in (path, path.with_suffix(""))
            )
        ]
        if len(alike) > 1:
            alike = [path for path in alike if sniff(path)]
        if len(alike) == 1:
            return alike[0]
        raise InputError(
            f"{written} could be {alike[0]} or {alike[1]}"
            if alike
            else f"there is no file {written}"
        )

    def identifying(self, columns: Sequence[str], table: Table) -> list[str]:
        """The columns whose values, or most of them, are words of the recordings' paths."""
        found = []
        for name in columns:
            values = {row.cells[table.header.index(name)] for row in table.rows}
            if 2 * sum(bool(self._mentioning(value)) for value in values) > len(values):
                found.append(name)
        return found

    def described(self, values: Sequence[str], several: bool) -> list[Path]:
        """The recording whose path has all these values in it."""
        paths = set(self._words).intersection(*map(self._mentioning, values))
        if not paths:
            raise InputError(f"no recording has {' and '.join(values) or 'anything'} in its path")
        first, *others = sorted(paths)
        if others and not several:
            raise InputError(f"the row could mean {first} or {others[0]}; add a file column")
        return [first, *others]

    def _mentioning(self, value: str) -> set[Path]:
        words = _words_of(value)
        rarest = min((self._by_word.get(word, []) for word in words.split()), key=len, default=[])
        return {path for path in rarest if words in self._words[path]}

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self._files:
            for name in {path.name.casefold(), path.stem.casefold()}:
                index[name].append(path)
        return index

    @cached_property
    def _words(self) -> dict[Path, str]:
        recordings = (path for path in self._files if sniff(path))
        return {path: _words_of(str(path.relative_to(self._folders[0]))) for path in recordings}

    @cached_property
    def _by_word(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path, words in self._words.items():
            for word in set(words.split()):
                index[word].append(path)
        return index


def _words_of(text: str) -> str:
    """With a space on both sides of each, so that `in` finds whole words only."""
    return " " + " ".join(re.findall(r"[^\W_]+", text.casefold())) + " "
