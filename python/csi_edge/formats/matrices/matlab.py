"""A MATLAB level 5 file, which is what `save` writes up to `-v7`: arrays, text, cells and structs.

SciPy's loadmat ends the process with a segmentation fault on some damaged files.
"""

import math
import os
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np

from csi_edge.errors import InputError
from csi_edge.formats.limits import (
    FREE_BYTES,
    MAX_EXPANSION,
    MAX_FILE_BYTES,
    MAX_NESTED_ITEMS,
    MAX_VARIABLES,
    check_expansion,
)
from csi_edge.formats.matrices.records import DEEPEST
from csi_edge.formats.matrices.variables import Array, Unloaded

_FILE_HEADER_BYTES = 128
_ARRAY_HEADER_BYTES = 1024  # flags, shape and name fit many times over
_MATRIX, _COMPRESSED, _UTF8 = 14, 15, 16
_TYPES = dict(zip((1, 2, 3, 4, 5, 6, 7, 9, 12, 13), "bBhHiIfdqQ", strict=True))
_TYPES |= {_UTF8: "B", 17: "H", 18: "I"}  # text
_CELL, _STRUCT, _CHARACTERS, _NUMERIC = 1, 2, 4, range(6, 16)
_COMPLEX = 0x800
_FREE_ITEMS = 1 << 18  # cells and fields; past these, each must take a byte of the file

_Element = tuple[int, memoryview]  # its type and its bytes


def read_mat(file: IO[bytes]) -> dict[str, object]:
    """Each variable as `records.from_tree` takes it. Objects and sparse arrays are passed over."""
    reader = _MatReader(file, ">" if file.read(_FILE_HEADER_BYTES)[-2:] == b"MI" else "<")
    variables: dict[str, object] = {}
    for _ in range(MAX_VARIABLES):
        if not (tag := file.read(8)):
            variables.pop("", None)  # MATLAB's own workspace
            return variables
        kind, size = struct.unpack(f"{reader.order}2I", tag)
        start = file.tell()
        variables.update(reader.variable(kind, start, size))
        file.seek(start + size)
    raise InputError(f"is past the limit of {MAX_VARIABLES:,} variables")


class _MatReader:
    def __init__(self, file: IO[bytes], order: str) -> None:
        self._file, self.order = file, order
        self._size = file.seek(0, os.SEEK_END)
        self._items_left = min(MAX_NESTED_ITEMS, _FREE_ITEMS + self._size)
        file.seek(_FILE_HEADER_BYTES)
        self._types = {code: np.dtype(order + letter) for code, letter in _TYPES.items()}
        self._tag = struct.Struct(f"{order}2I").unpack_from
        self._room = MAX_FILE_BYTES  # for all that is not loaded on demand

    def variable(self, kind: int, start: int, size: int) -> dict[str, object]:
        parts = self._elements(self._body(kind, start, size, _ARRAY_HEADER_BYTES), whole=False)
        flags = int(self._numbers(next(parts))[0])
        if flags & 0xFF not in (_CELL, _STRUCT, _CHARACTERS, *_NUMERIC):
            return {}
        shape, name = tuple(self._numbers(next(parts)).tolist()), bytes(next(parts)[1])
        if flags & 0xFF in _NUMERIC:
            limit = _ARRAY_HEADER_BYTES + 16 * math.prod(shape)
            value: object = Unloaded(shape, partial(self._load, kind, start, size, limit))
        else:
            body = self._body(kind, start, size, self._room + 1)
            if (room := self._room - len(body)) <= 8:
                raise InputError(f"is past the limit of {MAX_FILE_BYTES >> 20} MiB, once unpacked")
            self._room, value = room, self._value(body, 0)
        return {name.decode("latin1"): value}

    def _spend(self, items: int) -> None:
        self._items_left -= items
        if self._items_left < 0:
            raise InputError("is past the limit of cells and fields for a file of its size")

    def _load(self, kind: int, start: int, size: int, limit: int) -> Any:
        return self._value(self._body(kind, start, size, limit), 0)

    def _body(self, kind: int, start: int, size: int, limit: int) -> memoryview:
        """A variable's bytes, of which no more than `limit` are read or inflated."""
        self._file.seek(start)
        if kind == _COMPRESSED:
            packed = self._file.read(min(size, 2 * limit, MAX_FILE_BYTES))
            most = min(limit, FREE_BYTES + MAX_EXPANSION * self._size + 1)
            check_expansion(len(body := zlib.decompressobj().decompress(packed, most)), self._size)
            return memoryview(body)[8:]
        if kind != _MATRIX:
            raise ValueError(f"an element of type {kind}")
        return memoryview(self._file.read(min(size, limit)))

    def _elements(self, body: memoryview, whole: bool = True) -> Iterator[_Element]:
        at = 0
        while at < len(body):
            kind, size = self._tag(body, at)
            # Up to four bytes share one word with their size and type.
            kind, size, at = (
                (kind & 0xFFFF, kind >> 16, at + 4) if kind >> 16 else (kind, size, at + 8)
            )
            if whole and at + size > len(body):
                raise ValueError("an element is cut short")
            yield kind, body[at : at + size]
            at = (at + size + 7) // 8 * 8

    def _numbers(self, element: _Element) -> Array:
        return np.frombuffer(element[1], self._types[element[0]])

    def _value(self, body: memoryview, depth: int) -> object:
        self._spend(1)
        if not body or depth > DEEPEST:
            return None
        parts = self._elements(body)
        flags = self._tag(next(parts)[1])[0]
        if (kind := flags & 0xFF) not in (_CELL, _STRUCT, _CHARACTERS) and kind not in _NUMERIC:
            return None
        shape, _ = self._numbers(next(parts)).tolist(), next(parts)
        if kind in _NUMERIC:
            values = self._numbers(next(parts)).reshape(shape, order="F")
            if flags & _COMPLEX:
                values = values.astype(np.complex64)
                values.imag = self._numbers(next(parts)).reshape(shape, order="F")
            return values
        if kind == _CHARACTERS:
            return self._text(next(parts), shape[0])
        if kind == _CELL:
            return [self._value(cell, depth + 1) for _, cell in parts]
        length, packed = int(self._numbers(next(parts))[0]), bytes(next(parts)[1])
        self._spend(len(packed) // length)
        names = [
            packed[at : at + length].partition(b"\0")[0].decode("latin1")
            for at in range(0, len(packed), length)
        ]
        fields = [self._value(field, depth + 1) for _, field in parts]
        structs = [
            dict(zip(names, fields[at : at + len(names)], strict=True))
            for at in range(0, len(fields), max(len(names), 1))
        ]
        return structs[0] if len(structs) == 1 else structs

    def _text(self, element: _Element, rows: int) -> str | list[str]:
        units = self._numbers(element)
        text = (units if element[0] == _UTF8 else units.astype("<u4")).tobytes()
        whole = text.decode("utf-8" if element[0] == _UTF8 else "utf-32-le", "replace")
        return (
            [whole[row::rows].rstrip() for row in range(rows)] if 1 < rows <= len(whole) else whole
        )
