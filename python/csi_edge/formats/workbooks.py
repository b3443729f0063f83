"""The sheets of an xlsx workbook, as the tab-separated text that the table reader takes."""

import csv
import io
from collections.abc import Callable
from datetime import timedelta
from typing import Any
from zipfile import ZipFile

from csi_edge.errors import InputError, needs_extra
from csi_edge.formats.bounded import bounded
from csi_edge.formats.limits import MAX_TABLE_BYTES
from csi_edge.formats.source import reporting_damage


def sheets_as_text(content: bytes) -> dict[str, str]:
    """The visible sheets by name. A formula gives the value that was saved with it."""
    with needs_extra("tables"):
        from openpyxl import load_workbook
    return bounded(lambda: _sheets(content, load_workbook), len(content))


def _sheets(content: bytes, load_workbook: Callable[..., Any]) -> dict[str, str]:
    too_large = InputError(f"is past the limit of {MAX_TABLE_BYTES >> 20} MiB, once unpacked")
    sheets, room = {}, MAX_TABLE_BYTES
    with reporting_damage("is no xlsx workbook, or a damaged one; save the sheet as CSV"):
        if sum(part.file_size for part in ZipFile(io.BytesIO(content)).infolist()) > room:
            raise too_large
        workbook = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        for sheet in (each for each in workbook.worksheets if each.sheet_state == "visible"):
            sheet.reset_dimensions()  # some programs state too few rows, and some a million
            text = io.StringIO()
            writer = csv.writer(text, delimiter="\t", lineterminator="\n")
            for row in sheet.iter_rows(values_only=True):
                writer.writerow(map(_spelt, row))
                if (room := room - 16 - len(row)) < 0 or text.tell() > room:
                    raise too_large
            sheets[sheet.title] = text.getvalue()
    return sheets


def _spelt(value: object) -> object:
    """A duration in seconds, and a number to the digits that a spreadsheet shows."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    return f"{value:.15g}" if isinstance(value, float) else value
