"""RoboMNIST's Rxall_csi.json: a list of modules, each with a table of complex numbers as text."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge._packets import parse_complex_rows
from csi_edge.errors import InputError
from csi_edge.formats.bounded import bounded
from csi_edge.formats.capture import Capture
from csi_edge.formats.limits import MAX_JSON_BYTES
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.robot_sets.sniffers import from_sniffers
from csi_edge.formats.source import Source

_TABLE_KEY = re.compile(rb'(?<!\\)"complex_csi"\s*:\s*')
_LIFTED_KEY = "\0lifted"
_HARMLESS_BYTES = 1 << 20  # of JSON, which a sound file stays below once its tables are lifted


def read(source: Source, options: ReadOptions, chunk_bytes: float) -> Iterator[Capture]:
    rest, tables = _lift_tables(source.whole(MAX_JSON_BYTES))

    def parse() -> Capture:
        return from_sniffers(source.name, _modules(rest, tables), "module_number", options)

    yield bounded(parse, source.stored_bytes) if len(rest) > _HARMLESS_BYTES else parse()


def _modules(content: bytes, tables: dict[str, NDArray[np.complex64]]) -> Any:
    try:
        modules = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"is damaged or cut JSON ({getattr(error, 'msg', error)})") from error
    for module in modules:
        if not isinstance(module, dict):
            continue
        if (table := tables.get(str(module.get(_LIFTED_KEY)))) is not None:
            module["complex_csi"] = table
        elif "complex_csi" in module:
            module["complex_csi"] = _any_spelling(module["complex_csi"])
    return modules


def _lift_tables(content: bytes) -> tuple[bytes, dict[str, NDArray[np.complex64]]]:
    """Parse the tables, which are nearly all of the file, in C++, and leave a number for each."""
    pieces: list[bytes] = []
    tables: dict[str, NDArray[np.complex64]] = {}
    done = 0
    while key := _TABLE_KEY.search(content, done):
        if not (parsed := parse_complex_rows(memoryview(content)[key.end() :])):
            break
        pieces += content[done : key.start()], f"{json.dumps(_LIFTED_KEY)}:{len(tables)}".encode()
        tables[str(len(tables))] = parsed[0]
        done = key.end() + parsed[1]
    return b"".join([*pieces, content[done:]]), tables


def _any_spelling(rows: Any) -> list[list[complex]]:
    if not isinstance(rows, list) or not all(isinstance(row, list) for row in rows):
        raise InputError("its complex_csi is not a list of rows")
    table = []
    for number, row in enumerate(rows):
        try:
            table.append([complex("nan" if cell is None else cell) for cell in row])
        except (ValueError, TypeError, OverflowError):
            raise InputError(
                f"row {number} of complex_csi holds a cell that is no number"
            ) from None
    return table
