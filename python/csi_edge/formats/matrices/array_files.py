"""NumPy's npy and npz, MATLAB's mat, and HDF5. Shapes are checked before any array is loaded."""

import math
import os
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import numpy as np

from csi_edge.errors import InputError, MissingExtraError
from csi_edge.formats.limits import MAX_FILE_BYTES, MAX_VARIABLES, check_expansion
from csi_edge.formats.matrices.matlab import read_mat
from csi_edge.formats.matrices.records import from_tree
from csi_edge.formats.matrices.variables import Unloaded, Variables
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.source import Source, open_source, reporting_damage

npy: Any = np.lib.format  # before NumPy 2.4 it has no type annotations


def read_variables(source: Source, options: ReadOptions) -> Variables:
    head, file = source.peek(16), source.seekable()

    def rewound() -> IO[bytes]:
        file.seek(0)
        return file

    with reporting_damage():
        if head.startswith(npy.MAGIC_PREFIX):
            return _open_npy({"": rewound})
        if head.startswith(b"PK"):
            from zipfile import ZipFile

            archive = ZipFile(file)
            parts = archive.infolist()
            check_expansion(sum(p.file_size for p in parts), sum(p.compress_size for p in parts))
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            return _open_npy({name[:-4]: partial(archive.open, name) for name in names})
        if head.startswith((b"MATLAB 7.3", b"\x89HDF")):
            from csi_edge.formats.matrices.hdf5 import read_hdf5

            return from_tree(read_hdf5(file, head.startswith(b"MATLAB")), options.variable)
        return from_tree(read_mat(file), options.variable)


def holds_a_matrix(path: str | os.PathLike[str]) -> bool:
    """Whether a file may hold CSI. A damaged one counts, so that reading it names the damage."""
    try:
        with open_source(path) as source:
            return bool(read_variables(source, ReadOptions()).matrices())
    except (InputError, MissingExtraError):
        return True


def _open_npy(files: dict[str, Callable[[], IO[bytes]]]) -> Variables:
    if len(files) > MAX_VARIABLES:
        raise InputError(f"is past the limit of {MAX_VARIABLES:,} variables")
    arrays = {}
    for name, opened in files.items():
        is_old = npy.read_magic(file := opened()) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)
        is_text = dtype.kind in "US" and math.prod(shape) * dtype.itemsize < MAX_FILE_BYTES
        if is_text or dtype.kind in "iufcbM":
            arrays[name] = Unloaded(shape, partial(lambda f: npy.read_array(f()), opened), dtype)
    return Variables({**arrays}, pickled=[name for name in files if name not in arrays])
