"""NumPy's npy and npz, MATLAB's mat, and HDF5. Shapes are checked before any array is loaded."""

import io
import math
import os
from collections.abc import Callable
from functools import cache
from typing import IO, Any

import numpy as np

from csi_edge.errors import InputError, MissingExtraError
from csi_edge.formats.limits import MAX_FILE_BYTES, MAX_VARIABLES, check_values
from csi_edge.formats.matrices.matlab import read_mat
from csi_edge.formats.matrices.records import from_tree
from csi_edge.formats.matrices.variables import Array, Ragged, Shape, Variables
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.source import Source, open_source, reporting_damage

npy: Any = np.lib.format  # before NumPy 2.4 it has no type annotations

_NUMBERS, _TEXTS = "iufcb", "US"
_NTU_FI_ROWS = 3 * 114


def read_variables(source: Source, options: ReadOptions) -> Variables:
    """They can be loaded for as long as `source` is open."""
    head, file = source.peek(16), source.seekable()
    with reporting_damage():
        if head.startswith(npy.MAGIC_PREFIX):
            variables = _open_npy(file)
        elif head.startswith(b"PK"):
            variables = _open_npz(file)
        elif head.startswith((b"MATLAB 7.3", b"\x89HDF")):
            from csi_edge.formats.matrices.hdf5 import read_hdf5

            variables = from_tree(read_hdf5(file, head.startswith(b"MATLAB")), options.variable)
        else:
            variables = from_tree(read_mat(file), options.variable)
    variables.load = _guarded(variables.load, variables.shapes.copy())
    if variables.shapes.get("CSIamp", (0,))[0] == _NTU_FI_ROWS and not options.axes:
        variables.signature = ReadOptions(axes="st", antennas=3)
    return variables


def holds_a_matrix(path: str | os.PathLike[str]) -> bool:
    """Also true of a damaged file, so that reading it gives the verdict."""
    try:
        with open_source(path) as source:
            return bool(read_variables(source, ReadOptions()).matrices())
    except (InputError, MissingExtraError):
        return True


def _guarded(
    load: Callable[[str], Array | Ragged], shapes: dict[str, Shape]
) -> Callable[[str], Array | Ragged]:
    loaded = []

    @cache
    def guarded(name: str) -> Array | Ragged:
        check_values(shapes[name])
        loaded.append(math.prod(shapes[name]))
        check_values((sum(loaded) // 2,))  # two matrices may be the parts of one
        with reporting_damage():
            values = load(name)
        return (
            values.astype(np.uint8)
            if isinstance(values, np.ndarray) and values.dtype == bool
            else values
        )

    return guarded


def _open_npy(file: IO[bytes]) -> Variables:
    shape, dtype = _npy_header(file)
    needed, start = math.prod(shape) * dtype.itemsize, file.tell()

    def load(_: str) -> Array:
        if (present := file.seek(0, io.SEEK_END) - start) < needed:
            raise InputError(f"is cut short: shape {shape} takes {needed} bytes, not {present}")
        file.seek(0)
        return np.asarray(npy.read_array(file))

    shapes = {"": shape} if dtype.kind in _NUMBERS + _TEXTS else {}
    return Variables(shapes, load, {""} if dtype.kind in _TEXTS else set())


def _open_npz(file: IO[bytes]) -> Variables:
    from zipfile import ZipFile

    archive = ZipFile(file)
    members = [member for member in archive.namelist() if member.endswith(".npy")]
    if len(members) > MAX_VARIABLES:
        raise InputError(f"is past the limit of {MAX_VARIABLES:,} variables")
    variables = Variables({}, lambda name: npy.read_array(archive.open(f"{name}.npy")))
    for member in members:
        (shape, dtype), name = _npy_header(archive.open(member)), member.removesuffix(".npy")
        if dtype.kind in _NUMBERS or (
            dtype.kind in _TEXTS and math.prod(shape) * dtype.itemsize < MAX_FILE_BYTES
        ):
            variables.shapes[name] = shape
            variables.texts |= {name} if dtype.kind in _TEXTS else set()
        else:
            variables.pickled.append(name)
    return variables


def _npy_header(file: IO[bytes]) -> tuple[Shape, np.dtype[Any]]:
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    return shape, dtype
