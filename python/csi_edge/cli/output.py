"""Printing results: one JSON document or an aligned table, on stdout."""

import json
from collections.abc import Sequence


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def printable(value: object) -> str:
    """Users' labels and file names, with control characters spelt out for a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """The first column is aligned left, the others right."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    first_width, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    for first, *rest in lines:
        cells = (cell.rjust(width) for cell, width in zip(rest, widths, strict=True))
        print("  ".join([first.ljust(first_width), *cells]).rstrip())
