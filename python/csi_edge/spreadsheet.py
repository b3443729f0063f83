"""CSV for spreadsheets, in which users' labels and file names stay text."""

import csv
from collections.abc import Iterable
from typing import IO

ENCODING = "utf-8-sig"  # of a file: without the mark, Excel garbles what is not ASCII
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(file: IO[str], rows: Iterable[Iterable[object]]) -> None:
    """Text is quoted, and gets a leading apostrophe where a spreadsheet would run it."""
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([_inert(c) if isinstance(c, str) else c for c in row] for row in rows)


def as_written(cell: str) -> str:
    """Without the apostrophe that `write_csv` added."""
    return cell[1:] if cell.startswith("'") and _inert(cell[1:]) == cell else cell


def _inert(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
