"""Padding and concatenation, and the operators that only rearrange an index."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from csi_edge.export.native.graph.builder import Builder, Operand, as_value, axis_order
from csi_edge.export.native.graph.operators.table import lowers
from csi_edge.export.native.graph.program import LOWEST, UnsupportedError, Value

REARRANGING = {
    *("view", "_unsafe_view", "permute", "squeeze", "unsqueeze", "expand", "repeat", "flip"),
    *("slice", "select", "split_with_sizes", "index", "index_select", "gather", "unfold"),
    *("clone", "alias", "detach"),
}


@lowers("_to_copy")
def convert(_: Builder, x: Value, dtype: torch.dtype | None = None, **__: Any) -> Value:
    if dtype not in (None, torch.float32):
        raise UnsupportedError(f"a conversion to {dtype}")
    return x


@lowers("cat")
def concatenate(build: Builder, parts: Sequence[Operand], axis: int) -> Value:
    parts = [part for part in parts if not isinstance(part, torch.Tensor) or part.numel()]
    values = [value for value in map(as_value, parts) if value.index.numel()]
    return build.concatenate(values, axis)


@lowers("constant_pad_nd")
def pad_with(build: Builder, x: Value, sizes: Sequence[int], fill: float) -> Value:
    cropped = x.at(functional.pad(x.index, [min(size, 0) for size in sizes]))
    ends = [max(size, 0) for size in sizes]
    padding = list(zip(ends[::2], ends[1::2], strict=True))[::-1]
    return build.copy(cropped, axis_order(x), padding, max(fill, LOWEST))


@lowers("pad")
def pad(build: Builder, x: Value, sizes: Sequence[int], mode: str, fill: float | None) -> Value:
    if mode == "constant":
        return pad_with(build, x, sizes, fill or 0.0)
    return x.at(functional.pad(x.index.double(), sizes, mode).int())
