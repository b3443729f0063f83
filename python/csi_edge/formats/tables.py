"""Tables as people, programs and spreadsheets save them: manifests and tables of packets alike.

Any common separator, a byte-order mark, UTF-16, any line ending, empty rows and columns, titles
above the header and decimal commas all read the same as a clean file.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from csi_edge._packets import split_rows
from csi_edge.errors import InputError
from csi_edge.formats.limits import MAX_TABLE_BYTES
from csi_edge.formats.source import SourceLike, open_source, text_encoding, with_plain_line_ends

SEPARATORS = ",;\t|"
LABEL_NAMES = ("label", "labels", "class", "activity", "motion", "action", "gesture")
GROUP_NAMES = (
    "person|user|subject|participant|volunteer|day|session|room|location|loc|env|environment|site|"
    "position|take|trial|run|rep|repetition|recording|part|fold|domain|shift|week|lab|cell|line"
)
NO_VALUE = re.compile(r"#[A-Z/0]+[!?]|#?N/A|n/a|<NA>|NaN|nan")  # of spreadsheets and pandas

_BY_PREFERENCE = ";\t| ,"  # the comma comes last, since it may be the decimal mark
_GROUPED_DECIMAL = re.compile(  # 1,234.5 or 1.234,5 or 1 234
    r"[+-]?\d{1,3}(?P<group>[.,\s'])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d+|(?<![.,]\d{3}))"
)
_REAL = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 or 1.234: a thousand, or about one
_HEADER_SEARCH_ROWS = 100
_FENCE = ("```",)  # ends a table that was copied from Markdown
_MAX_ROWS = 1_000_100


class TableRow(NamedTuple):
    line: int
    cells: tuple[str, ...]  # stripped
    kinds: str = ""  # of each cell: n number, g digits in groups, l list, t text, space if empty
    quote_is_open: bool = False


HeaderTest = Callable[[tuple[str, ...]], bool]


def rows_of(text: str, separator: str, most: int) -> list[TableRow]:
    """The first rows that are not empty. A space as separator stands for any run of blanks."""
    return list(map(TableRow._make, split_rows(text, separator, most)))


def decoded_text(content: bytes) -> str:
    try:
        text = content.decode(text_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8; save the file as CSV UTF-8") from error
    return with_plain_line_ends(text)


def find_separator(text: str, fitness: Callable[[list[TableRow]], float], rows: int) -> str | None:
    """The separator that gives the first rows their highest score, if that is above 0."""
    present = [separator for separator in _BY_PREFERENCE if separator in text] or [","]
    scores = {separator: fitness(rows_of(text, separator, rows)) for separator in present}
    return max((each for each in scores if scores[each] > 0), key=scores.__getitem__, default=None)


def find_decimal_mark(rows: Iterable[TableRow], separator: str) -> str:
    """Spreadsheets separate by semicolons where the comma is the decimal mark."""
    has_commas = any(
        kind == "n" and "," in cell and (separator == ";" or not _GROUPED.fullmatch(cell))
        for row in rows
        if "," in "".join(row.cells)
        for cell, kind in zip(row.cells, row.kinds, strict=True)
    )
    return "," if has_commas else "."


def refuse_thousands(cell: str, decimal_mark: str, grouped_too: bool = False) -> None:
    """Refuse 1,234 beside decimal points and 1.234 beside decimal commas, and perhaps 1,234.5."""
    if (_GROUPED.fullmatch(cell) and decimal_mark not in cell) or (
        grouped_too and _GROUPED_DECIMAL.fullmatch(cell)
    ):
        raise InputError(f"{cell!r} is ambiguous; save numbers without thousands separators")


def column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lstrip("#").strip().casefold())


@dataclass(frozen=True)
class Table:
    """A small table of text."""

    header: tuple[str, ...]  # as `column_name` spells them
    rows: list[TableRow]  # as wide as the header
    separator: str

    def number(self, cell: str) -> float:
        """Raises InputError where the cell is no number, or could be either of two."""
        text = cell.replace("\N{MINUS SIGN}", "-")
        refuse_thousands(text, self._decimal_mark)
        if match := _GROUPED_DECIMAL.fullmatch(text):
            text = text.replace(match["group"], "")
        if not _REAL.fullmatch(text) or not math.isfinite(number := float(text.replace(",", "."))):
            raise InputError(f"{cell!r:.40} is not a number")
        return number

    @cached_property
    def _decimal_mark(self) -> str:
        return find_decimal_mark(self.rows, self.separator)


def read_table(source: SourceLike, is_header: HeaderTest) -> Table:
    """Reads text or an xlsx workbook. The header is the first row that `is_header` accepts."""
    with open_source(source) as opened:
        content = opened.whole(MAX_TABLE_BYTES)
        if content.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError("is an old or locked workbook; save it as xlsx or CSV")
        if content.startswith(b"PK\x03\x04"):
            from csi_edge.formats.workbooks import sheets_as_text

            sheets = sheets_as_text(content)
            fitting = [name for name in sheets if _find_header(sheets[name], is_header)]
            if len(fitting) > 1:
                raise InputError(f"has the sheets {fitting[0]} and {fitting[1]}; join them in one")
            return _parse(sheets[fitting[0]] if fitting else "".join(sheets.values()), is_header)
        return _parse(decoded_text(content), is_header)


def _find_header(text: str, is_header: HeaderTest) -> tuple[TableRow, str] | None:
    def header_among(rows: Sequence[TableRow]) -> TableRow | None:
        return next((row for row in rows if is_header(tuple(map(column_name, row.cells)))), None)

    def fitness(rows: list[TableRow]) -> float:
        """Prefers the separator that gives the earliest header, and then the widest."""
        return 1 / (row.line + 1 / len(row.cells)) if (row := header_among(rows)) else 0

    # Without its blanks, a title such as "label list" is no header.
    head = re.sub(" +", "\N{NO-BREAK SPACE}", re.sub(' +(?=")', "", text[: 1 << 18]))
    separator = find_separator(head, fitness, _HEADER_SEARCH_ROWS)
    header = header_among(rows_of(text, separator, _HEADER_SEARCH_ROWS)) if separator else None
    return (header, separator) if header and separator else None


def _parse(text: str, is_header: HeaderTest) -> Table:
    if not text.strip():
        raise InputError("is empty")
    if not (found := _find_header(text, is_header)):
        first = text.strip().partition("\n")[0]
        raise InputError(f"has no header row with the expected columns; it starts {first!r:.60}")
    header, separator = found
    names = tuple(map(column_name, header.cells))
    kept = [index for index, name in enumerate(names) if name]
    if len({names[index] for index in kept}) < len(kept):
        raise InputError(f"line {header.line} names a column twice")
    everything = rows_of(text, separator, _MAX_ROWS)
    if len(everything) == _MAX_ROWS or len(everything) * len(kept) > MAX_TABLE_BYTES:
        raise InputError("is past the limit of 1,000,000 rows, or of 64 Mi cells")
    body = [row for row in everything if row.line > header.line and row.cells != header.cells]
    rows = (_named_cells(row, kept, len(names), separator) for row in body if row.cells != _FENCE)
    return Table(tuple(names[at] for at in kept), [r for r in rows if any(r.cells)], separator)


def _named_cells(row: TableRow, kept: list[int], width: int, separator: str) -> TableRow:
    line, cells, kinds, quote_is_open = row
    if quote_is_open or (separator in cells[-1] and cells[-1].count("[") > cells[-1].count("]")):
        raise InputError(f"line {line} opens a quote or bracket that is never closed")
    if any(cells[width:]):
        raise InputError(
            f"line {line} has {len(cells)} cells, but the header has {width}; "
            f"put quotes round cells that hold {separator!r}"
        )
    named = tuple(cells[at].strip() if at < len(cells) else "" for at in kept)
    return TableRow(line, named, "".join(kinds[at : at + 1] or " " for at in kept))
