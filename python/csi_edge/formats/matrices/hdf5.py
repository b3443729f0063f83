"""HDF5, plain or as MATLAB's `-v7.3` writes it. Every call of h5py runs in a bounded process."""

import math
import os
from dataclasses import dataclass
from functools import partial
from io import FileIO
from typing import IO, Any

import numpy as np

from csi_edge.errors import InputError, needs_extra
from csi_edge.formats.bounded import bounded, next_step
from csi_edge.formats.limits import check_expansion, check_values
from csi_edge.formats.matrices.records import DEEPEST
from csi_edge.formats.matrices.variables import Array, Unloaded, spelt

with needs_extra("tables"):
    import h5py

_SMALL_VALUES = 1 << 20  # arrays come with the file's tree until they add up to this many
_TEXT_BYTES = 200  # of numbers, that take as long to read as one string
_CHUNKS_A_READ = 1024  # libhdf5 takes some kilobytes for each chunk that one read touches
# A file is opened to recognise, to label and to read it, and a refusal may have taken seconds.
_refusals: dict[tuple[int, ...], str] = {}


def read_hdf5(file: IO[bytes], is_matlab: bool) -> object:
    """The file's tree, for `records.from_tree`. Links to other files are not followed."""
    size = file.seek(0, os.SEEK_END)

    def load(later: _Later) -> Array:
        def parse() -> Array:
            return _values(_opened(file)[later.path], is_matlab)

        check_expansion(later.bytes, size)
        return bounded(parse, size, later.bytes)

    def loadable(value: object) -> object:
        if isinstance(value, dict):
            return {name: loadable(inner) for name, inner in value.items()}
        if isinstance(value, _Later):
            return Unloaded(value.shape, partial(load, value), value.dtype)
        return value

    if (identity := _identity(file)) in _refusals:
        raise InputError(_refusals[identity])
    try:
        return loadable(bounded(lambda: _Tree(_opened(file), is_matlab).whole(), size))
    except InputError as error:
        if identity:
            _refusals[identity] = str(error)
        raise


def _opened(file: IO[bytes]) -> Any:
    next_step()
    return h5py.File(file, "r")


def _identity(file: IO[bytes]) -> tuple[int, ...]:
    """A key that changes when a file on disk does. It is empty for a pipe."""
    if not isinstance(file, FileIO):
        return ()
    status = os.fstat(file.fileno())
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns


@dataclass(frozen=True)
class _Later:
    """A large array, which is read only if it is needed."""

    path: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    bytes: int


class _Tree:
    def __init__(self, root: Any, is_matlab: bool) -> None:
        self._root, self._is_matlab = root, is_matlab
        self._groups: set[object] = set()  # a group may be linked many times, and in a circle
        self._values = 0

    def whole(self) -> object:
        return self._value(self._root["/"], 0, may_wait=True)

    def _value(self, node: Any, depth: int, may_wait: bool = False) -> object:
        next_step()
        if depth > DEEPEST or "MATLAB_empty" in node.attrs:
            return None
        if isinstance(node, h5py.Group):
            return self._group(node, depth, may_wait) if node.id not in self._groups else None
        is_array = isinstance(node, h5py.Dataset) and node.shape is not None
        if not is_array or node.external or node.is_virtual:
            return None
        if h5py.check_ref_dtype(node.dtype) is h5py.Reference:
            return [self._value(self._root[each], depth + 1) for each in np.ravel(node[()])]
        if node.attrs.get("MATLAB_class") == b"char":
            codes = np.atleast_2d(_values(node, True)).tolist()
            rows = ["".join(map(chr, row)).rstrip() for row in codes]
            return rows[0] if len(rows) == 1 else rows
        return self._array(node, may_wait)

    def _array(self, node: Any, may_wait: bool) -> object:
        is_text = bool(h5py.check_string_dtype(node.dtype))
        if not (is_text or node.dtype.kind in "iufcb" or node.dtype.names == ("real", "imag")):
            return None
        if may_wait and self._values + node.size > _SMALL_VALUES:
            shape = node.shape[:: -1 if self._is_matlab else 1]
            kind = np.dtype(object if is_text else float)
            return _Later(node.name, shape, kind, node.size * min(node.dtype.itemsize, 32))
        self._values += node.size
        check_values((self._values,))
        return _values(node, self._is_matlab)

    def _group(self, group: Any, depth: int, may_wait: bool) -> object:
        self._groups.add(group.id)
        links = (
            (name, group.get(name, getlink=True)) for name in group if not name.startswith("#")
        )
        nodes = {}
        for name, link in links:
            next_step()
            if isinstance(link, h5py.HardLink):
                nodes[name] = group[name]
        fields: dict[str, Any] = {
            name: self._value(node, depth + 1, may_wait) for name, node in nodes.items()
        }
        # An array of structs has a list for each field, which unlike a cell is of no class.
        is_array = all(
            isinstance(fields[n], list) and "MATLAB_class" not in nodes[n].attrs for n in nodes
        )
        if self._is_matlab and depth and is_array:
            return [
                dict(zip(fields, each, strict=True)) for each in zip(*fields.values(), strict=True)
            ]
        return fields


def _values(node: Any, is_matlab: bool) -> Array:
    check_values(node.shape)
    is_text = bool(h5py.check_string_dtype(node.dtype))
    next_step(node.size * (_TEXT_BYTES if is_text else node.dtype.itemsize))
    if node.chunks and node.size:
        values = np.empty(node.shape, node.dtype)
        counts = [-(-size // chunk) for size, chunk in zip(node.shape, node.chunks, strict=True)]
        axis = counts.index(max(counts))
        step = node.chunks[axis] * max(1, _CHUNKS_A_READ * counts[axis] // math.prod(counts))
        for first in range(0, node.shape[axis], step):
            slab = (*[slice(None)] * axis, slice(first, first + step))
            next_step(values[slab].size * (_TEXT_BYTES if is_text else node.dtype.itemsize))
            values[slab] = node[slab]
    else:
        values = np.asarray(node[()])
    if is_text:
        next_step(node.size * _TEXT_BYTES)
        values = np.array(list(map(spelt, values.ravel().tolist())), object).reshape(values.shape)
    elif values.dtype.names:
        parts, values = values, values["real"].astype(np.complex64)
        values.imag = parts["imag"]
    return values.T if is_matlab else values
