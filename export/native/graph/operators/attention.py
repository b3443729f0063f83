"""Products of two activations, which are nearly always attention, however it is written."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from csi_edge.export.native.graph.builder import (
    Builder,
    Operand,
    as_value,
    axis_order,
    flat,
    fresh,
    rows,
)
from csi_edge.export.native.graph.operators.arithmetic import add, multiply
from csi_edge.export.native.graph.operators.products import linear
from csi_edge.export.native.graph.operators.reductions import reduce, softmax
from csi_edge.export.native.graph.operators.table import lowers
from csi_edge.export.native.graph.program import LOWEST, UnsupportedError, Value

_MOST_PLAIN_PRODUCTS = 1 << 22  # outside attention, each of them is stored before the sum


@dataclass(frozen=True, eq=False)
class Scores:
    """factor * queries x keys + mask, maybe after a softmax, and not yet computed. If a product
    with values follows, all of it becomes one step."""

    queries: Value  # (heads, queries, depth)
    keys: Value  # (heads, keys, depth)
    index: Tensor  # into (heads, queries, keys)
    factor: float = 1.0
    mask: Tensor | None = None
    is_softmax: bool = False

    def at(self, index: Tensor) -> "Scores":
        return replace(self, index=index)

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.queries.shape[0], self.queries.shape[1], self.keys.shape[1]

    @property
    def in_order(self) -> bool:
        """Whether it has at most been reshaped, and the keys are still its last axis."""
        whole = torch.arange(math.prod(self.sizes), dtype=torch.int32)
        return self.index.shape[-1] == self.sizes[2] and torch.equal(self.index.flatten(), whole)

    def then(self, operator: str, *given: Any) -> "Scores | None":
        """With one more operator applied, if that can be part of attention."""
        if (
            self.is_softmax
            or not self.in_order
            or not given
            or isinstance(given[0], Value | Scores)
        ):
            return None
        if operator == "_softmax":
            return replace(self, is_softmax=True) if given[0] in (-1, self.index.ndim - 1) else None
        other = torch.as_tensor(given[0])
        if operator in ("mul", "div") and other.numel() == 1 and self.mask is None:
            factor = other.item() if operator == "mul" else 1 / other.item()
            return replace(self, factor=self.factor * factor)
        if operator == "masked_fill" and isinstance(given[1], int | float) and given[1] <= -1e4:
            operator, other = "add", torch.where(other, LOWEST, 0.0)
        if (
            operator != "add"
            or np.broadcast_shapes(other.shape, self.index.shape) != self.index.shape
        ):
            return None
        mask = other.expand(self.index.shape).reshape(self.sizes)
        return replace(self, mask=mask if self.mask is None else mask + self.mask)

    def compute(self, build: Builder) -> Value:
        queries, keys = self.queries, self.keys
        if math.prod(self.sizes) * keys.shape[2] > _MOST_PLAIN_PRODUCTS:
            raise UnsupportedError("a large product of two activations that is not attention")
        each = multiply(build, queries.at(queries.index[:, :, None]), keys.at(keys.index[:, None]))
        result = multiply(build, reduce("sum", build, each, -1), self.factor)
        result = result if self.mask is None else add(build, result, self.mask)
        result = softmax(build, result, -1) if self.is_softmax else result
        return result.at(result.index.flatten()[self.index])


@lowers("matmul", "bmm", "mm")
def matmul(build: Builder, first: Operand | Scores, second: Operand) -> Value | Scores:
    if isinstance(first, Scores):
        if first.is_softmax and first.in_order and isinstance(second, Value):
            heads = np.broadcast_shapes(first.index.shape[:-2], second.shape[:-2])
            if (math.prod(heads), *first.index.shape[-2:]) == first.sizes:
                result = _attend(build, first, _by_head(second, heads))
                return result.at(result.index.view(*heads, *result.shape[1:]))
        first = first.compute(build)
    if (
        isinstance(first, Value)
        and isinstance(second, Tensor)
        and math.prod(second.shape[:-2]) == 1
    ):
        if second.ndim == 1:
            result = linear(build, first, second[None])
            return result.at(result.index[..., 0])
        result = linear(build, first, second.reshape(second.shape[-2:]).T)
        return result.at(result.index[(None,) * (second.ndim - len(first.shape))])
    first, second = as_value(first), as_value(second)
    if min(len(first.shape), len(second.shape)) < 2:
        raise UnsupportedError("a product with a vector of activations")
    return _scores(first, second.at(second.index.mT))


@lowers("scaled_dot_product_attention")
def attention(
    build: Builder,
    queries: Operand,
    keys: Operand,
    values: Operand,
    mask: Tensor | None,
    _dropout: float,
    is_causal: bool,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    if enable_gqa or isinstance(mask, Value):
        raise UnsupportedError(
            "attention with grouped queries, or a mask that depends on the input"
        )
    scores = _scores(as_value(queries), as_value(keys))
    shape = scores.index.shape
    scores = replace(scores, factor=scale or scores.keys.shape[2] ** -0.5)
    if is_causal:
        mask = torch.ones(shape[-2:], dtype=torch.bool).tril()
    if mask is not None:
        added = torch.where(mask, 0.0, LOWEST) if mask.dtype == torch.bool else mask
        scores = replace(scores, mask=added.expand(shape).reshape(scores.sizes))
    result = _attend(build, scores, _by_head(as_value(values), shape[:-2]))
    return result.at(result.index.view(*shape[:-1], -1))


def _by_head(x: Value, heads: tuple[int, ...]) -> Value:
    return x.at(x.index.expand(*heads, -1, -1).reshape(-1, *x.shape[-2:]))


def _scores(queries: Value, keys: Value) -> Scores:
    heads = np.broadcast_shapes(queries.shape[:-2], keys.shape[:-2])
    index = fresh((*heads, queries.shape[-2], keys.shape[-2])).index
    return Scores(_by_head(queries, heads), _by_head(keys, heads), index)


def _attend(build: Builder, scores: Scores, values: Value) -> Value:
    queries = build.copy(scores.queries, axis_order(scores.queries, last=2))
    reads = {
        "queries": rows(queries),
        "keys": rows(build.contiguous(scores.keys)),
        "values": rows(build.contiguous(values)),
    }
    if scores.mask is not None:
        shared = (scores.mask == scores.mask[:1]).all()
        mask = as_value(scores.mask[:1] if shared else scores.mask)
        reads["mask"] = rows(mask.at(mask.index.expand(scores.sizes)))
    result = fresh((*queries.shape[:2], values.shape[2]))
    step = build.add("attention", reads, flat(result))
    step.channels = values.shape[2]
    step.numbers = {"heads": queries.shape[0], "depth": queries.shape[2], "factor": scores.factor}
    return result
