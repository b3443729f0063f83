"""A matrix as text: a packet a row, under an optional header, perhaps beside other columns."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge._packets import parse_cells
from csi_edge.errors import InputError
from csi_edge.formats.capture import Capture
from csi_edge.formats.limits import check_values
from csi_edge.formats.matrices.arrays import TIME_NAME, from_matrix
from csi_edge.formats.matrices.columns import pick_named, pick_unnamed
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.source import HEAD_BYTES, Source
from csi_edge.formats.tables import GROUPED_DECIMAL, SEPARATORS, column_name, has_decimal_commas

_SAMPLE_LINES = 40
_FEWEST_SAMPLE_LINES = 6  # of a table that has its packets side by side
_SAMPLE_CELLS = 64
_TITLE_LINES = 4  # that a short table may have above it, and any table below
_BATCH_VALUES = 1 << 16
_FEWEST_LIKELY_COLUMNS = 12  # a robot's log of time and joints has fewer
_REAL = r"(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?|nan|inf)"
_NUMBER = re.compile(rf"\(?[+-]?{_REAL}(?:[ij]| ?[+-] ?-?{_REAL}[ij])?\)?", re.IGNORECASE)
_POINT_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_FOOTER = re.compile(r"\W*(total|sum|mean|average)s?\b|```", re.IGNORECASE)


@dataclass(frozen=True)
class _Dialect:
    separator: str  # a space stands for any run of blanks
    decimal_comma: bool = False
    is_complex: bool = False

    def cells(self, line: str) -> list[str]:
        if self.separator == " ":
            return line.split()
        if '"' not in line:
            return [cell.strip() for cell in line.split(self.separator)]
        try:
            row = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        except csv.Error:
            return []
        return [cell.strip() for cell in row]


def looks_numeric(text: str) -> bool:
    return _find_dialect(_head_lines(text)) is not None


def looks_like_csi(text: str) -> bool:
    lines = _head_lines(text)
    dialect = _find_dialect(lines)
    counts = (_count_numbers(dialect.cells(line)) for line in lines) if dialect else ()
    return any(count >= _FEWEST_LIKELY_COLUMNS for count in counts)


def read(source: Source, options: ReadOptions, chunk_bytes: float) -> Iterator[Capture]:
    lines = _filled(source.lines())
    sample = list(islice(lines, _FEWEST_SAMPLE_LINES))
    if sum(map(len, sample)) < _FEWEST_SAMPLE_LINES * HEAD_BYTES:
        sample += islice(lines, _SAMPLE_LINES - len(sample))
    if not (dialect := _find_dialect([line[:HEAD_BYTES] for line in sample])):
        raise InputError("holds no rows of numbers")
    rows = [dialect.cells(line) for line in sample]
    start, width = _find_body(rows)
    names = _find_names(rows[:start], width)
    body = [row for row in rows[start:] if _width(row) <= width]
    columns = _numeric_columns(body, width)
    dialect = _with_spelling(dialect, [cell for row in body for cell in row[:_SAMPLE_CELLS]])

    lines = chain(sample[start:], lines)
    dates: list[float] = []
    text_columns = sorted(set(range(width)) - set(columns)) if names else []
    if dated := [column for column in text_columns if TIME_NAME.fullmatch(names[column])]:
        lines = _noting_dates(lines, dialect, dated[0], dates)
    table = _parse(lines, dialect, columns, width)

    problems = ["its gzip stream is cut short"] if source.cut else []
    if names:
        values, beside = pick_named(table, [names[column] for column in columns], options.variable)
    else:
        values, beside = pick_unnamed(table, problems)
    if np.isfinite(dates).any():
        beside["time_s"] = np.array(dates)
    elif dates:
        problems.append("its times are not used; write them as 2024-05-31 14:30:00.125")
    capture = from_matrix(source.name, values, options, beside)
    yield replace(capture, problems=(*problems, *capture.problems))


def _head_lines(text: str) -> list[str]:
    return list(islice(_filled(text.splitlines()), _SAMPLE_LINES))


def _filled(lines: Iterable[str]) -> Iterator[str]:
    """Without empty rows, and without a few rows of totals at the very end."""
    blank = f'{SEPARATORS} "\n'
    footers: list[str] = []
    for line in lines:
        if line.strip(blank):
            footers.append(line.replace("\N{MINUS SIGN}", "-"))
            if len(footers) > _TITLE_LINES or not _FOOTER.match(line):
                yield from footers
                footers = []


def _count_numbers(cells: list[str]) -> int:
    """0 for a row that is mostly text. The first cells stand for a wide row."""
    filled = [cell for cell in cells[:_SAMPLE_CELLS] if cell]
    numbers = sum(bool(_NUMBER.fullmatch(c) or GROUPED_DECIMAL.fullmatch(c)) for c in filled)
    return numbers if numbers >= max(2, 0.75 * len(filled)) else 0


def _find_dialect(lines: list[str]) -> _Dialect | None:
    """The first separator that makes numbers of most rows.

    The comma comes late, since it may be the decimal mark beside any of the others.
    """
    for dialect in map(_Dialect, ";\t| ,"):
        last = [dialect.cells(line) for line in lines[-5:]]
        if dialect.separator == " " and any(cell.endswith(",") for row in last for cell in row[:2]):
            continue
        if any(map(_count_numbers, last)):
            numeric = sum(_count_numbers(dialect.cells(line)) > 0 for line in lines)
            if len(lines) - numeric <= numeric + _TITLE_LINES:
                return dialect
    return None


def _width(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _find_body(rows: list[list[str]]) -> tuple[int, int]:
    """The first row of data, and the number of cells in one."""
    numeric = [index for index, row in enumerate(rows) if _count_numbers(row)]
    widths = Counter(_width(rows[index]) for index in numeric)
    width = max(widths, key=lambda width: (widths[width], width))
    start = next(index for index in numeric if 2 * _width(rows[index]) > width)
    if len(numeric) > 1 and _counts_columns(rows[start]) and not _counts_columns(rows[start + 1]):
        start += 1
    return start, width


def _counts_columns(cells: list[str]) -> bool:
    """Columns may be headed 0, 1, 2 and so on, or by tone numbers with a few left out."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    if len(numbers) < 2 or not all(re.fullmatch(r"-?\d{1,6}", cell) for cell in numbers):
        return False
    return bool(np.mean(np.diff([int(cell) for cell in numbers]) == 1) >= 0.75)


def _find_names(above: list[list[str]], width: int) -> list[str]:
    """Of the rows above the data that are as wide, the most varied: others hold units or groups."""
    rows = [row[1:] if row[:1] == ["#"] else row for row in reversed(above)]
    headers = [
        [""] * (width - _width(row)) + [column_name(cell) for cell in row]
        for row in rows
        if _width(row) in (width, width - 1) and width > 2  # R leaves out its index's name
    ]
    return max(headers, key=lambda names: len(set(names)), default=[])


def _numeric_columns(body: list[list[str]], width: int) -> list[int]:
    """Leaves out labels, dates and the empty columns before a table."""
    rows = [row + [""] * (width - len(row)) for row in body[:5] if _count_numbers(row)]
    first = min((next(i for i, cell in enumerate(row) if cell) for row in rows), default=0)
    return [
        column
        for column in range(first, width)
        if not all(row[column] and not _NUMBER.fullmatch(row[column]) for row in rows)
    ]


def _with_spelling(dialect: _Dialect, cells: list[str]) -> _Dialect:
    is_complex = any(_NUMBER.fullmatch(c) for c in cells if c.endswith(("i", "j", "i)", "j)")))
    with_commas = [cell for cell in cells if "," in cell and _NUMBER.fullmatch(cell)]
    decimal_comma = bool(with_commas) and (
        is_complex or has_decimal_commas(iter(with_commas), dialect.separator)
    )
    doubtful = list(filter(GROUPED_DECIMAL.fullmatch, cells))
    doubtful += filter(_POINT_OR_THOUSANDS.fullmatch, cells) if decimal_comma else with_commas
    if doubtful:
        raise InputError(f"{doubtful[0]!r} is ambiguous; save numbers without thousands separators")
    return replace(dialect, decimal_comma=decimal_comma, is_complex=is_complex)


def _noting_dates(
    lines: Iterator[str], dialect: _Dialect, column: int, seconds: list[float]
) -> Iterator[str]:
    """Passes the lines on. A date without a zone is local time."""
    for line in lines:
        try:
            seconds.append(datetime.fromisoformat(dialect.cells(line)[column]).timestamp())
        except (ValueError, IndexError, OverflowError):
            seconds.append(np.nan)
        yield line


def _parse(lines: Iterator[str], dialect: _Dialect, columns: list[int], width: int) -> NDArray[Any]:
    """A cell that is no number becomes NaN, as does every cell of a row of the wrong length."""
    mark = "," if dialect.decimal_comma else "."
    batches, count = [], 0
    while batch := list(islice(lines, max(_BATCH_VALUES // width, 1))):
        check_values((count := count + len(batch), width))
        cells = parse_cells(batch, dialect.separator, mark, width)
        batches.append((cells if dialect.is_complex else cells.real)[:, columns])
        if not dialect.is_complex and cells.imag.any():
            raise InputError("starts with amplitudes, but goes on with complex values")
    if not batches or not columns:
        raise InputError("holds no rows of numbers")
    return np.concatenate(batches)
