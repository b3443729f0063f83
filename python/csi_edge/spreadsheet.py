"""CSV for spreadsheets, in which users' labels and file names stay text."""

import csv
from collections.abc import Iterable
from typing import IO

ENCODING = "utf-8-sig"  # of a file: without the mark, Excel garbles what is not ASCII
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(file: IO[str], rows: Iterable[Iterable[object]]) -> None:
    """Text is quoted, and gets a leading apostrophe where a spreadsheet would run it."""
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
