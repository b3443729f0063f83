"""The numeric arrays of a MATLAB level 5 file, which is what `save` writes up to `-v7`.

SciPy's loadmat ends the process with a segmentation fault on some damaged files.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import InputError

_FILE_HEADER_BYTES = 128
_ARRAY_HEADER_BYTES = 1024  # flags, shape and name fit many times over
_MATRIX, _COMPRESSED = 14, 15
_TYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_TYPES[16] = "u1"  # UTF-8, which some writers use for names
_NUMERIC_CLASSES = range(6, 16)
_LOGICAL, _COMPLEX = 0x200, 0x800
_MAX_VARIABLES = 10_000


class _Element(NamedTuple):
    kind: int
    start: int
    size: int


class MatFile:
    def __init__(self, file: IO[bytes]) -> None:
        header = file.read(_FILE_HEADER_BYTES)
        if header.startswith(b"MATLAB 7.3"):
            raise InputError("is a MATLAB 7.3 (HDF5) file; save it again with save(..., '-v7')")
        self._file, self._order = file, ">" if header[-2:] == b"MI" else "<"
        self._elements: dict[str, _Element] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        for _ in range(_MAX_VARIABLES):
            if not (tag := file.read(8)):
                return
            kind, size = struct.unpack(f"{self._order}2I", tag)
            self._list(element := _Element(kind, file.tell(), size))
            file.seek(element.start + size)
        raise InputError(f"is past the limit of {_MAX_VARIABLES} variables")

    def load(self, name: str) -> NDArray[Any]:
        shape = self.shapes[name]
        flags, _, _, *parts = self._parts(self._elements[name], 16 * math.prod(shape))
        if len(parts) != (2 if flags[0] & _COMPLEX else 1):
            raise ValueError("a part is missing")
        real, *imaginary = (part.reshape(shape, order="F") for part in parts)
        if not imaginary:
            return real
        values = real.astype(np.complex64)
        values.imag = imaginary[0]
        return values

    def _list(self, element: _Element) -> None:
        parts = self._parts(element, 0)
        flags = int(next(parts, [0])[0])
        if flags & 0xFF in _NUMERIC_CLASSES and not flags & _LOGICAL:
            shape, name = tuple(map(int, next(parts))), next(parts).tobytes().decode("latin1")
            if name:  # MATLAB's own workspace has none
                self._elements[name], self.shapes[name] = element, shape

    def _parts(self, element: _Element, data_bytes: int) -> Iterator[NDArray[Any]]:
        """Flags, shape, name, real and imaginary part. Inflates no more than the shape needs."""
        limit = _ARRAY_HEADER_BYTES + data_bytes
        self._file.seek(element.start)
        if element.kind == _COMPRESSED:
            packed = self._file.read(min(element.size, 2 * limit))
            body = memoryview(zlib.decompressobj().decompress(packed, limit))[8:]
        elif element.kind == _MATRIX:
            body = memoryview(self._file.read(min(element.size, limit)))
        else:
            raise ValueError(f"an element of type {element.kind}")
        for _ in range(5):
            if not body:
                return
            kind, size = struct.unpack_from(f"{self._order}2I", body)
            # Up to four bytes share one word with their size and type.
            kind, size, start = (kind & 0xFFFF, kind >> 16, 4) if kind >> 16 else (kind, size, 8)
            dtype = np.dtype(self._order + _TYPES[kind])
            yield np.frombuffer(body, dtype, size // dtype.itemsize, start)
            body = body[(start + size + 7) // 8 * 8 :]
