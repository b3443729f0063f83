"""HDF5, plain or as MATLAB's `-v7.3` writes it, through h5py."""

from functools import partial
from typing import IO, Any

import numpy as np

from csi_edge.errors import needs_extra
from csi_edge.formats.limits import check_values
from csi_edge.formats.matrices.records import DEEPEST, Allowance
from csi_edge.formats.matrices.variables import Array, Unloaded, spelt

with needs_extra("tables"):
    import h5py


def read_hdf5(file: IO[bytes], is_matlab: bool) -> object:
    """As `records.from_tree` takes it. Nothing is read from any other file that this one names."""
    return _Hdf5Reader(h5py.File(file, "r"), is_matlab).value(None, 0, on_demand=True)


class _Hdf5Reader:
    def __init__(self, root: Any, is_matlab: bool) -> None:
        self._root, self._is_matlab = root, is_matlab
        self._allowance, self._size = Allowance(), 0

    def value(self, node: Any, depth: int, on_demand: bool = False) -> object:
        node = self._root if node is None else node
        self._allowance.spend(16)  # each costs h5py that much more time
        if depth > DEEPEST or "MATLAB_empty" in node.attrs:
            return None
        if isinstance(node, h5py.Group):
            return self._group(node, depth, on_demand)
        if (
            not isinstance(node, h5py.Dataset)
            or node.external
            or node.is_virtual
            or node.shape is None
        ):
            return None
        is_text = node.attrs.get("MATLAB_class") == b"char"
        is_numeric = node.dtype.kind in "iufcb" or node.dtype.names == ("real", "imag")
        if is_numeric and on_demand and not is_text:
            return Unloaded(
                node.shape[:: -1 if self._is_matlab else 1], partial(self._numbers, node)
            )
        check_values(node.shape)
        self._size += node.size * max(node.dtype.itemsize // 16, 1)
        check_values((self._size,))
        if is_text:
            rows = [
                "".join(map(chr, row)).rstrip()
                for row in np.atleast_2d(self._numbers(node)).tolist()
            ]
            return rows[0] if len(rows) == 1 else rows
        if is_numeric:
            return self._numbers(node)
        if h5py.check_string_dtype(node.dtype):
            return list(map(spelt, np.ravel(node[()]))) if node.shape else spelt(node[()])
        if h5py.check_ref_dtype(node.dtype) is h5py.Reference:
            return [self.value(self._root[each], depth + 1) for each in np.ravel(node[()])]
        return None

    def _group(self, group: Any, depth: int, on_demand: bool) -> object:
        links = (
            (name, group.get(name, getlink=True)) for name in group if not name.startswith("#")
        )
        nodes = {name: group[name] for name, link in links if isinstance(link, h5py.HardLink)}
        fields: dict[str, Any] = {
            n: self.value(node, depth + 1, on_demand) for n, node in nodes.items()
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

    def _numbers(self, node: Any) -> Array:
        values = np.asarray(node[()])
        if values.dtype.names:
            parts, values = values, values["real"].astype(np.complex64)
            values.imag = parts["imag"]
        return values.T if self._is_matlab else values
