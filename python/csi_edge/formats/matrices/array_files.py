"""NumPy's npy and npz, and MATLAB's mat. Shapes are checked before any array is loaded."""

import io
import math
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from csi_edge.errors import InputError
from csi_edge.formats.capture import Capture
from csi_edge.formats.limits import check_values
from csi_edge.formats.matrices.arrays import RSSI_NAME, TIME_NAME, from_matrix
from csi_edge.formats.matrices.matlab import MatFile
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.source import Source
from csi_edge.formats.values import numeric

_PREFERRED_NAMES = ("csi", "amplitude", "amp", "h", "x", "data")


class _Variables(NamedTuple):
    shapes: dict[str, tuple[int, ...]]  # of the numeric ones
    load: Callable[[str], NDArray[Any]]

    def matrices(self) -> list[str]:
        return [name for name, shape in self.shapes.items() if sum(n > 1 for n in shape) > 1]


def read(source: Source, options: ReadOptions, chunk_bytes: float) -> Iterator[Capture]:
    content = source.whole()
    with _reporting_damage():
        variables = _open(content, io.BytesIO(content))
        chosen = _choose(variables, options.variable)
        extras = [
            name
            for name in variables.shapes
            if name != chosen
            and (TIME_NAME.fullmatch(name.lower()) or RSSI_NAME.fullmatch(name.lower()))
        ]
        for name in (chosen, *extras):
            check_values(variables.shapes[name])
        check_values((sum(math.prod(variables.shapes[name]) for name in extras),))
        beside = {name.lower(): numeric(name, variables.load(name)) for name in extras}
        values = numeric(chosen, variables.load(chosen))
    yield from_matrix(source.name, values, options, beside)


def holds_a_matrix(head: bytes, path: str | os.PathLike[str]) -> bool:
    """Also true of a damaged or compressed file, so that reading it gives the verdict."""
    try:
        with Path(path).open("rb") as file, _reporting_damage():
            return bool(_open(head, file).matrices())
    except InputError:
        return True


def _open(content: bytes, file: IO[bytes]) -> _Variables:
    if content.startswith(npy.MAGIC_PREFIX):
        return _open_npy(content)
    if content.startswith(b"PK"):
        return _open_npz(file)
    mat = MatFile(file)
    return _Variables(mat.shapes, mat.load)


def _open_npy(content: bytes) -> _Variables:
    file = io.BytesIO(content)
    shape, fortran_order, dtype = _npy_header(file)

    def load(_: str) -> NDArray[Any]:
        needed, present = math.prod(shape) * dtype.itemsize, len(content) - file.tell()
        if present < needed:
            raise InputError(f"is cut short: shape {shape} takes {needed} bytes, not {present}")
        flat = np.frombuffer(content, dtype, math.prod(shape), file.tell())
        return flat.reshape(shape, order="F" if fortran_order else "C")

    return _Variables({"": shape} if dtype.kind in "iufc" else {}, load)


def _open_npz(file: IO[bytes]) -> _Variables:
    from zipfile import ZipFile

    archive = ZipFile(file)
    shapes = {}
    for member in archive.namelist():
        if member.endswith(".npy"):
            shape, _, dtype = _npy_header(archive.open(member))
            if dtype.kind in "iufc":
                shapes[member.removesuffix(".npy")] = shape
    return _Variables(shapes, lambda name: npy.read_array(archive.open(f"{name}.npy")))


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    old = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)


def _choose(variables: _Variables, wanted: str | None) -> str:
    shapes = variables.shapes
    if not shapes:
        raise InputError("holds no array of numbers (objects, structs and text are not read)")
    listing = ", ".join(f"{name} {shape}" for name, shape in list(shapes.items())[:10])
    if wanted is not None and "" not in shapes:
        if wanted not in shapes:
            raise InputError(f"has no numeric variable {wanted!r}, only {listing}")
        return wanted
    candidates = variables.matrices() or list(shapes)
    if len(candidates) > 1:
        candidates = [name for name in candidates if name.lower() in _PREFERRED_NAMES]
    if len(candidates) != 1:
        raise InputError(f"holds {listing}; choose one with --variable")
    return candidates[0]


@contextmanager
def _reporting_damage() -> Iterator[None]:
    """NumPy, zipfile and zlib meet damage with a dozen kinds of exception."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"is damaged or cut short ({error!s:.100})") from error
