"""Maxima and means over windows or axes, and the normalisations that are made of them."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from csi_edge._engine import PANEL
from csi_edge.export.native.graph.builder import Builder, axis_order, flat, fresh
from csi_edge.export.native.graph.operators.arithmetic import (
    activate,
    add,
    divide,
    multiply,
    negate,
    power,
    scale_channels,
    subtract,
)
from csi_edge.export.native.graph.operators.products import Kernel
from csi_edge.export.native.graph.operators.table import OPERATORS, Missing, lowers
from csi_edge.export.native.graph.program import LOWEST, UnsupportedError, Value
from csi_edge.export.native.layers import floats

Axes = Sequence[int] | int | None  # none stands for all

_FULL_TILE = 8 * PANEL  # results that keep the window kernel's registers busy
_POSITIONS = Missing("the position of a maximum")


def reduce(
    kind: str, build: Builder, x: Value, axes: Axes = None, keep: bool = False, **_: Any
) -> Value:
    """`kind` is "max", "sum" or "mean"."""
    axes, rank = [axes] if isinstance(axes, int) else axes, len(x.shape)
    reduced = sorted(axis % rank for axis in axes or range(rank))
    kept = [axis for axis in range(rank) if axis not in reduced]
    index = x.index.permute(*kept, *reduced).flatten(len(kept))
    result = _reduce_last(kind, build, x.at(index))
    shape = [1 if axis in reduced else size for axis, size in enumerate(x.shape)]
    return result.at(result.index.reshape(shape)) if keep else result


OPERATORS.update(
    amax=partial(reduce, "max"), sum=partial(reduce, "sum"), mean=partial(reduce, "mean")
)


def _reduce_last(kind: str, build: Builder, x: Value) -> Value:
    count, first = x.shape[-1], x.index.reshape(-1, x.shape[-1])[0]
    if count == 1:
        return x.at(x.index[..., 0])
    x = x.at(x.index[..., first.argsort()])
    taps = first.sort().values - first.min()
    if not (x.index == x.index[..., :1] + taps).all():
        return _reduce_last(kind, build, build.copy(x, axis_order(x)))
    # With few results, or along the axis that is contiguous, a first step keeps the vectors full.
    least = max(_FULL_TILE * count / x.index.numel(), PANEL if taps[1] == 1 else 1)
    results = x.index.numel() // count
    least = max(least, 2 if results % PANEL and count > 2 * PANEL else 1)
    divisors = [
        n for n in range(math.ceil(least), min(count // 2, _FULL_TILE * 4) + 1) if count % n == 0
    ]
    kept = min(divisors if least > 1 else [], key=lambda n: n * results % PANEL > 0, default=1)
    parts = torch.unflatten(x.index, -1, (-1, kept)).mT
    if kept > 1 and (parts == parts[..., :1] + taps[::kept]).all():
        factor = kept / count if kind == "mean" else 1
        x = build.window(x.at(parts[..., 0]), taps[::kept], kind == "max", factor)
        return _reduce_last(kind, build, x)
    return build.window(
        x.at(x.index[..., 0]), taps, kind == "max", 1 / count if kind == "mean" else 1
    )


@lowers("max.dim")
def max_along(build: Builder, x: Value, axis: int, keep: bool) -> tuple[Value, Missing]:
    return reduce("max", build, x, axis, keep), _POSITIONS


@lowers("amin", "min.default")
def minimum(build: Builder, x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return negate(build, reduce("max", build, negate(build, x), axes, keep))


@lowers("min.dim")
def min_along(build: Builder, x: Value, axis: int, keep: bool) -> tuple[Value, Missing]:
    return minimum(build, x, axis, keep), _POSITIONS


OPERATORS["max.default"] = OPERATORS["amax"]


def _pooling_windows(
    build: Builder,
    x: Value,
    kernel: Kernel,
    padding: Sequence[int],
    shape: Sequence[int],
    fill: float,
) -> tuple[Value, Tensor]:
    """`shape` is the result's. In `ceil_mode` its last windows pass the padding."""
    ends = [
        (before, max((count - 1) * stride + span - before - size, 0))
        for before, count, stride, span, size in zip(
            kernel.for_each_axis(padding),
            shape[-2:],
            kernel.stride,
            kernel.spans,
            x.shape[-2:],
            strict=True,
        )
    ]
    x = x.at(x.index.reshape(-1, *x.shape[-3:]))
    x = build.copy(x, axis_order(x), ends, fill)
    corners, taps = kernel.slide(x.index, with_channels=False)
    return x.at(corners[..., : shape[-2], : shape[-1]].reshape(shape)), taps


@lowers("max_pool2d_with_indices")
def max_pool(build: Builder, x: Value, *settings: Any) -> tuple[Value, Missing]:
    sizes, stride, padding, dilation, _ceil_mode = settings
    shape = torch.max_pool2d(torch.empty(x.shape), *settings).shape
    kernel = Kernel((sizes * 2)[:2], stride or sizes, dilation)
    result = build.window(*_pooling_windows(build, x, kernel, padding, shape, LOWEST), True)
    build.steps[-1].is_pooling = True
    return result, _POSITIONS


@lowers("avg_pool2d")
def average_pool(build: Builder, x: Value, *settings: Any) -> Value:
    sizes, stride, padding, ceil_mode, *_ = settings
    ones = torch.ones(1, *x.shape[-2:])
    counts = functional.avg_pool2d(ones, sizes, stride or sizes, padding, ceil_mode, True, 1)
    shares = (torch.ops.aten.avg_pool2d(ones, *settings) / counts)[0]
    kernel = Kernel((sizes * 2)[:2], stride or sizes, [1])
    windows = _pooling_windows(build, x, kernel, padding, (*x.shape[:-2], *shares.shape), 0.0)
    if torch.allclose(shares, shares[0, 0], atol=0, rtol=1e-6):
        return build.window(*windows, False, shares[0, 0].item())
    return multiply(build, build.window(*windows, False), shares)


@lowers("_adaptive_avg_pool2d")
def adaptive_pool(build: Builder, x: Value, counts: Sequence[int], kind: str = "mean") -> Value:
    for axis, count in zip((-2, -1), counts, strict=True):
        size = x.shape[axis]
        if size % count == 0:
            x = reduce(kind, build, x.at(torch.unflatten(x.index, axis, (count, -1))), axis)
            continue
        spans = [(at * size // count, math.ceil((at + 1) * size / count)) for at in range(count)]
        parts = [x.at(x.index.narrow(axis, start, stop - start)) for start, stop in spans]
        x = build.concatenate([reduce(kind, build, part, axis, True) for part in parts], axis)
    return x


@lowers("adaptive_max_pool2d")
def adaptive_max_pool(build: Builder, x: Value, counts: Sequence[int]) -> tuple[Value, Missing]:
    return adaptive_pool(build, x, counts, "max"), _POSITIONS


@lowers("layer_norm")
def layer_norm(
    build: Builder,
    x: Value,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    *_: Any,
) -> Value:
    if not all(isinstance(each, Tensor | None) for each in (weight, bias)):
        raise UnsupportedError("a layer norm whose weights depend on the input")
    channels = math.prod(shape)
    tokens = build.contiguous(x.at(x.index.flatten(-len(shape))))
    result = fresh(tokens.shape)
    step = build.add("norm", {"input": flat(tokens)}, flat(result))
    step.channels, step.numbers = channels, {"epsilon": epsilon}
    step.weight = floats(torch.ones(channels) if weight is None else weight).reshape(-1, 1)
    step.bias = floats(torch.zeros(channels) if bias is None else bias).ravel()
    return result.at(result.index.view(x.shape))


@lowers("var.correction")
def variance(
    build: Builder, x: Value, axes: Axes, correction: float | None = None, keepdim: bool = False
) -> Value:
    centred = subtract(build, x, reduce("mean", build, x, axes, keep=True))
    total = reduce("sum", build, multiply(build, centred, centred), axes, keepdim)
    count = x.index.numel() // total.index.numel()
    return divide(build, total, count - (1 if correction is None else correction))


@lowers("std.correction")
def deviation(build: Builder, x: Value, axes: Axes, **options: Any) -> Value:
    return activate("sqrt", build, variance(build, x, axes, **options))


@lowers("group_norm")
def group_norm(
    build: Builder,
    x: Value,
    groups: int,
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    *_: Any,
) -> Value:
    grouped = x.at(torch.unflatten(x.index, 1, (groups, -1)))
    axes = range(2, len(grouped.shape))

    def mean(values: Value) -> Value:
        """One for each channel, so that what follows runs along all of them."""
        by_channel = reduce("mean", build, values, axes[1:], True) if axes[1:] else values
        each = reduce("mean", build, by_channel, 2, True)
        return build.copy(each.at(each.index.expand(*grouped.shape[:3], *each.shape[3:])), None)

    centred = subtract(build, grouped, mean(grouped))
    spread = add(build, mean(multiply(build, centred, centred)), epsilon)
    result = multiply(build, centred, power(build, spread, -0.5))
    return scale_channels(build, result.at(result.index.reshape(x.shape)), weight, bias)


@lowers("instance_norm")
def instance_norm(
    build: Builder, x: Value, weight: Tensor | None, bias: Tensor | None, *rest: Any
) -> Value:
    _mean, _variance, uses_input, _momentum, epsilon, _ = rest
    if not uses_input:
        raise UnsupportedError("instance norm with running statistics")
    return group_norm(build, x, x.shape[1], weight, bias, epsilon)


@lowers("_softmax")
def softmax(build: Builder, x: Value, axis: int, *_: Any) -> Value:
    shares = activate("exp", build, subtract(build, x, reduce("max", build, x, axis, True)))
    return divide(build, shares, reduce("sum", build, shares, axis, True))


@lowers("_log_softmax")
def log_softmax(build: Builder, x: Value, axis: int, *_: Any) -> Value:
    lowered = subtract(build, x, reduce("max", build, x, axis, True))
    total = reduce("sum", build, activate("exp", build, lowered), axis, True)
    return subtract(build, lowered, activate("log", build, total))
