"""Adding steps to a program, each in the order in which its input lies in memory."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from csi_edge.export.native.graph.program import (
    IDENTITY,
    LOWEST,
    OPERATIONS,
    Access,
    Activation,
    Buffer,
    Kind,
    Offsets,
    Step,
    UnsupportedError,
    Value,
)
from csi_edge.export.native.layers import floats

Operand = Value | Tensor | float
Padding = Sequence[tuple[int, int]]  # before and after, for each of the last axes

MOST_ELEMENTS = 1 << 26  # of one tensor


def offsets(index: Tensor) -> Offsets:
    return np.ascontiguousarray(index.numpy(), np.int32)


def fresh(shape: Sequence[int], order: Sequence[int] | None = None) -> Value:
    """In a buffer of its own, with the axes lying in `order`, the slowest first."""
    if not 0 < (size := math.prod(shape)) <= MOST_ELEMENTS:
        raise UnsupportedError(f"a tensor of shape {tuple(shape)}")
    order = range(len(shape)) if order is None else order
    index = torch.arange(size, dtype=torch.int32).view([shape[axis] for axis in order])
    return Value(Buffer(size), index.permute(np.argsort(order).tolist()))


def as_value(operand: Operand) -> Value:
    if isinstance(operand, Value):
        return operand
    constant = torch.as_tensor(operand).float().clamp(LOWEST, -LOWEST)
    value = fresh(constant.shape)
    value.buffer.constant = floats(constant).ravel()
    return value


def axis_order(value: Value, last: int | None = None) -> list[int]:
    """The axes as they lie in memory, the slowest first, but with `last` at the end."""

    def stride(axis: int) -> float:
        ends = value.index.movedim(axis, -1)[(0,) * (value.index.ndim - 1)][:2].tolist()
        return 0 if axis == last else abs(ends[-1] - ends[0]) or math.inf

    return sorted(range(value.index.ndim), key=stride, reverse=True)


def memory_order(value: Value, axis: int) -> Tensor:
    """The positions along an axis, sorted by where they lie."""
    return value.index.movedim(axis, -1)[(0,) * (value.index.ndim - 1)].argsort(stable=True)


def flat(value: Value, order: Tensor | None = None) -> Access:
    index = value.index.flatten()
    return Access(value.buffer, offsets(index if order is None else index[order]))


def rows(value: Value) -> Access:
    return Access(value.buffer, offsets(value.index.reshape(-1, value.shape[-1])))


def _in_order_of(value: Value) -> tuple[Tensor, Value]:
    """The order in which its elements lie, and a new value whose elements lie in that order."""
    places, order = value.index.flatten().sort(stable=True)
    result = fresh(value.shape)
    if (places.diff() == 0).any():  # it is broadcast
        result = fresh(value.shape, axis_order(value))
        return result.index.flatten().argsort(), result
    return order, result.at(order.argsort().int().view(value.shape))


class Builder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.layer = ""
        self._copies: dict[object, Value] = {}

    def add(self, kind: Kind, reads: dict[str, Access], target: Access) -> Step:
        self.steps.append(Step(kind, self.layer, reads, [target]))
        return self.steps[-1]

    def elementwise(
        self,
        first: Operand,
        operation: str | None = None,
        second: Operand | None = None,
        activation: Activation = IDENTITY,
    ) -> Value:
        """`operation` is "add" or one of OPERATIONS."""
        given = {"first": first, "addend" if operation == "add" else "second": second}
        values = {name: as_value(each) for name, each in given.items() if each is not None}
        shape = np.broadcast_shapes(*(value.shape for value in values.values()))
        leader = max(values.values(), key=lambda x: (x.index.numel(), x.buffer.constant is None))
        order, result = _in_order_of(leader.at(leader.index.expand(shape)))
        reads = {name: flat(x.at(x.index.expand(shape)), order) for name, x in values.items()}
        step = self.add("elementwise", reads, flat(result, order))
        step.activation = activation
        if operation in OPERATIONS:
            step.numbers["operation"] = OPERATIONS.index(operation)
        return result

    def copy_into(self, source: Value, target: Value) -> None:
        order = target.index.flatten().argsort()
        self.add("elementwise", {"first": flat(source, order)}, flat(target, order))

    def copy(
        self, value: Value, order: Sequence[int] | None, padding: Padding = (), fill: float = 0.0
    ) -> Value:
        """Into a buffer of its own. Fusion leaves most copies to the step that made the value."""
        padding = [*[(0, 0)] * (len(value.shape) - len(padding)), *padding]
        sizes = list(zip(value.shape, padding, strict=True))
        result = fresh([size + sum(ends) for size, ends in sizes], order)
        result.buffer.fill, result.buffer.padded = fill, result.shape != value.shape
        inner = tuple(slice(before, before + size) for size, (before, _) in sizes)
        self.copy_into(value, result.at(result.index[inner]))
        return result

    def layer_input(self, value: Value, order: Sequence[int], padding: Padding = ()) -> Value:
        """A copy that only products read, so that it can become int8. They may share it."""
        key = value.buffer, value.shape, offsets(value.index).tobytes(), *order, *padding
        if key not in self._copies:
            self._copies[key] = self.copy(value, order, padding)
        return self._copies[key]

    def contiguous(self, value: Value) -> Value:
        """Along its last axis."""
        if (value.index.diff() == 1).all():
            return value
        return self.copy(value, axis_order(value, last=len(value.shape) - 1))

    def concatenate(self, values: Sequence[Value], axis: int) -> Value:
        if len(values) == 1:
            return values[0]
        sizes = [value.shape[axis] for value in values]
        shape = [*values[0].shape]
        shape[axis] = sum(sizes)
        result = fresh(shape, axis_order(max(values, key=lambda value: value.shape[axis])))
        for value, place in zip(values, torch.split(result.index, sizes, axis), strict=True):
            self.copy_into(value, result.at(place))
        return result

    def product(self, pixels: Value, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Value:
        """(*pixels, outputs). `inputs` are the offsets, from a pixel, of the weight's columns."""
        result = fresh((*pixels.shape, len(weight)))
        step = self.add(
            "product", {"input": rows(pixels.at(pixels.index[..., None]))}, flat(result)
        )
        step.channels, step.reach, step.weight = len(weight), offsets(inputs), floats(weight)
        step.bias = np.zeros(len(weight), np.float32) if bias is None else floats(bias)
        return result

    def window(self, corners: Value, taps: Tensor, maximum: bool, factor: float = 1.0) -> Value:
        """The maximum, or the sum times `factor`, of what lies at `taps` from each corner."""
        corners = corners.at(corners.index + taps.min())
        order, result = _in_order_of(corners)
        step = self.add("window", {"input": flat(corners, order)}, flat(result, order))
        step.reach = offsets(taps.flatten().sort().values - taps.min())
        step.numbers = {"maximum": int(maximum), "factor": factor}
        return result
