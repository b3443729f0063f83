"""Tables as people and spreadsheets save them.

Any common separator, a byte-order mark, UTF-16, any line ending, empty rows and columns, titles
above the header and decimal commas all read the same as a clean file.
"""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from csi_edge.errors import InputError
from csi_edge.formats.limits import MAX_TABLE_BYTES
from csi_edge.formats.source import SourceLike, open_source, text_encoding

SEPARATORS = ",;\t|"
GROUPED_DECIMAL = re.compile(  # 1,234.5 or 1.234,5 or 1 234
    r"[+-]?\d{1,3}(?P<group>[.,\s'])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d+|(?<![.,]\d{3}))"
)
_REAL = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_END = "\uffff"  # no text holds this
_HEADER_SEARCH_ROWS = 100
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 or 1.234: a thousand, or about one


class Row(NamedTuple):
    line: int
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]  # as `column_name` spells them
    rows: list[Row]  # stripped, and as wide as the header
    separator: str

    def number(self, cell: str) -> float:
        """Raises InputError where the cell is no number, or could be either of two."""
        text = cell.replace("\N{MINUS SIGN}", "-")
        if _GROUPED.fullmatch(text) and ("," in text) != self._has_decimal_commas:
            raise InputError(f"{cell!r} is ambiguous; save numbers without thousands separators")
        if match := GROUPED_DECIMAL.fullmatch(text):
            text = text.replace(match["group"], "")
        if not _REAL.fullmatch(text) or not math.isfinite(number := float(text.replace(",", "."))):
            raise InputError(f"{cell!r:.40} is not a number")
        return number

    @cached_property
    def _has_decimal_commas(self) -> bool:
        cells = (cell for row in self.rows for cell in row.cells)
        return has_decimal_commas(cells, self.separator)


def read_table(source: SourceLike, is_header: Callable[[tuple[str, ...]], bool]) -> Table:
    """The header is the first row whose column names `is_header` accepts."""
    with open_source(source) as opened:
        content = opened.whole(MAX_TABLE_BYTES)
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise InputError("is a workbook; save the sheet as CSV")
        try:
            return _parse(content.decode(text_encoding(content)), is_header)
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise InputError(f"line {line} is not UTF-8; save the file as CSV UTF-8") from error
        except csv.Error as error:
            raise InputError(f"is not a table ({error}); is a quote left open?") from error


def column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lstrip("#").strip().casefold())


def has_decimal_commas(cells: Iterator[str], separator: str) -> bool:
    """Spreadsheets separate by semicolons where the comma is the decimal mark."""
    return any(
        _DECIMAL_COMMA.fullmatch(cell) and (separator == ";" or not _GROUPED.fullmatch(cell))
        for cell in cells
    )


def _parse(text: str, is_header: Callable[[tuple[str, ...]], bool]) -> Table:
    if not text.strip():
        raise InputError("is empty")
    headers = [
        (row, separator)
        for separator in SEPARATORS
        for row in islice(_rows(text, separator, strict=False), _HEADER_SEARCH_ROWS)
        if is_header(tuple(map(column_name, row.cells)))
    ]
    if not headers:
        first = text.strip().splitlines()[0]
        raise InputError(f"has no header row with the expected columns; it starts {first!r:.60}")
    header, separator = min(headers, key=lambda found: (found[0].line, -len(found[0].cells)))
    names = tuple(map(column_name, header.cells))
    kept = [index for index, name in enumerate(names) if name]
    if len({names[index] for index in kept}) < len(kept):
        raise InputError(f"line {header.line} names a column twice")

    rows = []
    for line, cells in _rows(text, separator, strict=True):
        if line <= header.line or cells == header.cells:
            continue
        if any(cells[len(names) :]):
            raise InputError(
                f"line {line} has {len(cells)} cells, but the header has {len(names)}; "
                f"put quotes round cells that hold {separator!r}"
            )
        padded = cells + ("",) * (len(names) - len(cells))
        if any(named := tuple(padded[index] for index in kept)):
            rows.append(Row(line, named))
    return Table(tuple(names[index] for index in kept), rows, separator)


def _rows(text: str, separator: str, strict: bool) -> Iterator[Row]:
    """The csv module's own strict mode would also refuse a space after a closing quote."""
    lines = io.StringIO(f"{text}\n{_END}", newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 1
    for cells in reader:
        if cells and cells[-1].endswith(_END):
            if strict and reader.line_num > start:
                raise InputError(f"line {start} opens a quote that is never closed")
            return
        if any(stripped := tuple(cell.strip() for cell in cells)):
            yield Row(start, stripped)
        start = reader.line_num + 1
