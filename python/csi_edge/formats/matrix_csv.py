"""A matrix as text: a packet a row, under an optional header, perhaps beside other columns."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import InputError
from csi_edge.formats.capture import Capture
from csi_edge.formats.limits import check_values
from csi_edge.formats.matrices import RSSI_NAME, TIME_NAME, from_matrix
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.source import HEAD_BYTES, Source
from csi_edge.formats.tables import SEPARATORS, column_name, has_decimal_commas

_SAMPLE_LINES = 40
_BATCH_VALUES = 1 << 16
_FEWEST_LIKELY_COLUMNS = 12  # a robot's log of time and joints has fewer
_FEWEST_ROWS_FOR_A_TREND = 12
_REAL = r"(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?|nan|inf)"
_NUMBER = re.compile(rf"\(?[+-]?{_REAL}(?:[ij]| ?[+-][ -]?{_REAL}[ij])?\)?", re.IGNORECASE)
_AMPLITUDE_NAME = re.compile(r"amp|mag|abs")
_PART_NAMES = [("real", "imag"), ("re", "im"), ("i", "q")]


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

    def plain(self, text: str) -> str:
        """As Python spells numbers."""
        text = text.replace("\N{MINUS SIGN}", "-")
        text = text.replace(",", ".") if self.decimal_comma else text
        return re.sub(r"i\b", "j", text).replace("+-", "-") if self.is_complex else text


def looks_numeric(text: str) -> bool:
    return _find_dialect(_head_lines(text)) is not None


def looks_like_csi(text: str) -> bool:
    lines = _head_lines(text)
    dialect = _find_dialect(lines)
    counts = (_count_numbers(dialect.cells(line)) for line in lines) if dialect else ()
    return any(count >= _FEWEST_LIKELY_COLUMNS for count in counts)


def read(source: Source, options: ReadOptions, chunk_bytes: float) -> Iterator[Capture]:
    lines = (line for line in source.lines() if line.strip(f'{SEPARATORS} "\n'))
    sample = list(islice(lines, _SAMPLE_LINES))
    if not (dialect := _find_dialect([line[:HEAD_BYTES] for line in sample])):
        raise InputError("holds no rows of numbers")
    rows = [dialect.cells(line) for line in sample]
    start, width = _find_body(rows)
    names = _find_names(rows[:start], width)
    body = [row for row in rows[start:] if _width(row) <= width]
    columns = _numeric_columns(body, width)
    dialect = _with_spelling(dialect, [cell for row in body for cell in row])

    table = _parse(chain(sample[start:], lines), dialect, columns, width)
    problems = ["its gzip stream is cut short"] if source.cut else []
    if names:
        values, beside = _pick_named(table, [names[column] for column in columns], options.variable)
    else:
        values, beside = _pick_unnamed(table, problems)
    capture = from_matrix(source.name, values, options, beside)
    yield replace(capture, problems=(*problems, *capture.problems))


def _head_lines(text: str) -> list[str]:
    lines = (line for line in text.splitlines() if line.strip(f'{SEPARATORS} "'))
    return list(islice(lines, _SAMPLE_LINES))


def _count_numbers(cells: list[str]) -> int:
    """0 for a row that is mostly text. The first cells stand for a wide row."""
    filled = [cell for cell in cells[:64] if cell]
    numbers = sum(bool(_NUMBER.fullmatch(cell.replace("\N{MINUS SIGN}", "-"))) for cell in filled)
    return numbers if numbers >= max(2, 0.75 * len(filled)) else 0


def _find_dialect(lines: list[str]) -> _Dialect | None:
    """The first separator that makes numbers of most of the last rows.

    The comma comes late, since it may be the decimal mark beside any of the others.
    """
    last = lines[-5:]
    for dialect in map(_Dialect, ";\t| ,"):
        rows = [dialect.cells(line) for line in last]
        if dialect.separator == " " and any(cell.endswith(",") for row in rows for cell in row[:2]):
            continue
        numeric = [_count_numbers(row) > 0 for row in rows]
        if 2 * sum(numeric) > len(last) or numeric[-1:] == [True]:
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
    """pandas heads unnamed columns 0, 1, 2 and so on."""
    numbers = [int(cell) for cell in cells if re.fullmatch(r"-?\d{1,6}", cell)]
    named = sum(not _NUMBER.fullmatch(cell) for cell in cells)
    counts = len(numbers) > 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return counts and len(numbers) + named == len(cells) and numbers[0] <= 1


def _find_names(above: list[list[str]], width: int) -> list[str] | None:
    for row in reversed(above):
        cells = row[1:] if row[:1] == ["#"] else row
        if _width(cells) in (width, width - 1) and width > 2:  # R leaves out its index's name
            return [""] * (width - _width(cells)) + [column_name(cell) for cell in cells]
    return None


def _numeric_columns(body: list[list[str]], width: int) -> list[int]:
    """Leaves out labels, dates and the empty columns before a table."""
    rows = [row + [""] * (width - len(row)) for row in body[:5] if _count_numbers(row)]
    first = min((next(i for i, cell in enumerate(row) if cell) for row in rows), default=0)
    return [
        column
        for column in range(first, width)
        if not all(
            row[column] and not _NUMBER.fullmatch(row[column].lstrip("\N{MINUS SIGN}"))
            for row in rows
        )
    ]


def _with_spelling(dialect: _Dialect, cells: list[str]) -> _Dialect:
    is_complex = any(_NUMBER.fullmatch(c) for c in cells if c.endswith(("i", "j", "i)", "j)")))
    with_commas = [cell for cell in cells if "," in cell and _NUMBER.fullmatch(cell)]
    decimal_comma = bool(with_commas) and (
        is_complex or has_decimal_commas(iter(with_commas), dialect.separator)
    )
    grouped = (cell for cell in cells if re.fullmatch(r"[+-]?\d{1,3}([.,]\d{3})+[.,]\d+", cell))
    doubtful = next(grouped, None) or (
        with_commas[0] if with_commas and not decimal_comma else None
    )
    if doubtful:
        raise InputError(f"{doubtful!r} is ambiguous; save numbers without thousands separators")
    return replace(dialect, decimal_comma=decimal_comma, is_complex=is_complex)


def _parse(lines: Iterator[str], dialect: _Dialect, columns: list[int], width: int) -> NDArray[Any]:
    """A cell that is no number becomes NaN, as does every cell of a row of the wrong length."""
    batches, count = [], 0
    while batch := list(islice(lines, max(_BATCH_VALUES // width, 1))):
        check_values((count := count + len(batch), width))
        try:
            batches.append(_parse_clean(batch, dialect, columns, width))
        except ValueError:
            batches.append(np.array([_parse_row(line, dialect, columns, width) for line in batch]))
    if not batches or not columns:
        raise InputError("holds no rows of numbers")
    return np.concatenate(batches)


def _parse_clean(
    lines: list[str], dialect: _Dialect, columns: list[int], width: int
) -> NDArray[Any]:
    separator = None if dialect.separator == " " else dialect.separator
    if separator and any(
        line.rstrip(f"{separator} \n").count(separator) != width - 1 for line in lines
    ):
        raise ValueError("ragged")
    table = np.loadtxt(
        map(dialect.plain, lines),
        complex if dialect.is_complex else float,
        comments=None,
        delimiter=separator,
        usecols=columns if separator else None,
        ndmin=2,
        quotechar='"',
    )
    if table.shape != (len(lines), len(columns)):
        raise ValueError("ragged")
    return table


def _parse_row(line: str, dialect: _Dialect, columns: list[int], width: int) -> list[complex]:
    cells = dialect.cells(line)
    if not _width(cells) <= width <= len(cells):
        return [np.nan] * len(columns)
    return [_parse_cell(cells[column], dialect) for column in columns]


def _parse_cell(cell: str, dialect: _Dialect) -> complex:
    try:
        text = dialect.plain(cell).replace(" ", "")
        return complex(text) if dialect.is_complex else float(text)
    except ValueError:
        return np.nan


def _pick_named(
    table: NDArray[Any], names: list[str], wanted: str | None
) -> tuple[NDArray[Any], dict[str, NDArray[Any]]]:
    """The CSI is the largest family of columns whose names differ only in their numbers."""
    families: dict[str, list[int]] = defaultdict(list)
    beside = {}
    for index, name in enumerate(names):
        if TIME_NAME.fullmatch(name) or RSSI_NAME.fullmatch(name):
            beside[name] = table[:, index].real
        elif name and not name.startswith("unnamed:"):
            families[re.sub(r"[\d_]+", "", name)].append(index)
    largest = max(map(len, families.values()), default=0)
    rivals = [family for family, indices in families.items() if len(indices) == largest]
    if wanted is not None:
        rivals = [
            family
            for family in families
            if family.startswith(re.sub(r"[\d_]+", "", wanted.casefold()))
        ]
    if len(rivals) == 2 and _are_parts(*rivals):
        real, imaginary = (table[:, families[name]].real for name in _are_parts(*rivals))
        return np.stack([real, imaginary], axis=-1).copy().view(complex)[..., 0], beside
    if len(rivals) > 1:
        rivals = [family for family in rivals if _AMPLITUDE_NAME.search(family)]
    if len(rivals) != 1 or len(families[rivals[0]]) < 2:
        raise InputError(
            f"has the columns {_listing(families)}, of which no numbered series is clearly the "
            "CSI; name one with --variable"
        )
    return table[:, families[rivals[0]]], beside


def _are_parts(first: str, second: str) -> tuple[str, ...]:
    """The two families as real and imaginary part, or nothing."""
    for real, imaginary in ((first, second), (second, first)):
        if any(real.replace(one, other, 1) == imaginary for one, other in _PART_NAMES) or (
            any(
                real.endswith(one) and real.removesuffix(one) + other == imaginary
                for one, other in _PART_NAMES
            )
        ):
            return real, imaginary
    return ()


def _listing(families: Iterable[str]) -> str:
    return f"{', '.join(families):.100}" or "of times alone"


def _pick_unnamed(
    table: NDArray[Any], problems: list[str]
) -> tuple[NDArray[Any], dict[str, NDArray[Any]]]:
    """A first column that alone rises from each row to the next holds times or row numbers."""
    whole = table[np.isfinite(table[:, :2]).all(axis=1), :2].real
    if len(whole) >= _FEWEST_ROWS_FOR_A_TREND and table.shape[1] > 2:
        first_rises, second_rises = (whole[1:] > whole[:-1]).all(axis=0)
        if first_rises and not second_rises:
            problems.append("its first column only rises, so it is not taken for a subcarrier")
            return table[:, 1:], {"time": table[:, 0].real}
    return table, {}
