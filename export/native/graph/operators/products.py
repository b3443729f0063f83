"""Linear layers and convolutions."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from csi_edge._engine import PANEL
from csi_edge.export.native.graph.builder import (
    Builder,
    Padding,
    axis_order,
    flat,
    fresh,
    memory_order,
    offsets,
)
from csi_edge.export.native.graph.operators.table import lowers
from csi_edge.export.native.graph.program import UnsupportedError, Value, as_quads
from csi_edge.export.native.layers import floats

MOST_INPUTS = 1 << 19  # of one output; more could overflow the sums of int8
_FEWEST_DEPTHWISE_CHANNELS = 8  # fewer leave its vectors mostly empty
_PRODUCTS_PER_MOVE = 100  # multiply-adds in the time that a transposition takes for one value


@lowers("linear")
def linear(build: Builder, x: Value, weight: Tensor, bias: Tensor | None = None) -> Value:
    _check_weights(weight, bias)
    # The weights are reordered in place of the input, so flattening a map costs nothing.
    order = memory_order(x, -1)
    x = x.at(x.index[..., order])
    x = build.layer_input(x, axis_order(x, last=len(x.shape) - 1))
    return build.product(x.at(x.index[..., 0]), torch.arange(len(order)), weight[:, order], bias)


@lowers("convolution")
def convolution(
    build: Builder,
    x: Value,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    _output_padding: Sequence[int],
    groups: int,
) -> Value:
    if transposed:
        raise UnsupportedError("a transposed convolution")
    _check_weights(weight, bias)
    bias = torch.zeros(len(weight)) if bias is None else bias
    kernel = Kernel(weight.shape[2:], stride, dilation)
    ends = [(size, size) for size in kernel.for_each_axis(padding)]
    if len(weight) == x.shape[1] == groups >= _FEWEST_DEPTHWISE_CHANNELS:
        return _depthwise(build, x, weight, bias, kernel, ends)
    if groups == 1:
        order = memory_order(x, 1)
        x, weight = x.at(x.index[:, order]), weight[:, order]
    weights = _in_wide_groups(weight, groups)
    x = build.layer_input(x, _cheapest_order(x, weights[0], kernel, ends), ends)
    results = []
    for index, *parameters in zip(
        x.index.chunk(len(weights), 1), weights, bias.chunk(len(weights)), strict=True
    ):
        corners, inputs = kernel.slide(index, with_channels=True)
        part = build.product(x.at(corners), inputs, parameters[0].flatten(1), parameters[1])
        results.append(part.at(part.index.movedim(-1, 1)))
    return build.concatenate(results, 1)


class Kernel:
    """Of a convolution or a pooling, over the axes after the batch and the channels."""

    def __init__(self, sizes: Sequence[int], stride: Sequence[int], dilation: Sequence[int]):
        self.sizes = tuple(sizes)
        self.stride, self.dilation = self.for_each_axis(stride), self.for_each_axis(dilation)
        self.spans = [(n - 1) * gap + 1 for n, gap in zip(sizes, self.dilation, strict=True)]

    def for_each_axis(self, numbers: Sequence[int]) -> list[int]:
        return [*numbers] * (len(self.sizes) // len(numbers))

    def slide(self, index: Tensor, with_channels: bool) -> tuple[Tensor, Tensor]:
        """Of a dense index: each window's first element, and its elements' offsets from that."""
        for axis, span in enumerate(self.spans):
            index = index.unfold(2 + axis, span, self.stride[axis])[..., :: self.dilation[axis]]
        origin = (0,) * len(self.sizes)
        corners = index.flatten(-len(origin))[..., 0]
        window = index[0].movedim(0, len(origin))[origin]
        if with_channels:
            corners = corners[:, 0]
        else:
            window = window[0]
        return corners, window.flatten() - window.flatten()[0]


def _check_weights(weight: Tensor, bias: Tensor | None) -> None:
    if not isinstance(weight, Tensor) or not isinstance(bias, Tensor | None):
        raise UnsupportedError("a layer whose weights depend on the input")
    if weight[0].numel() > MOST_INPUTS:
        raise UnsupportedError(f"a layer with over {MOST_INPUTS:,} inputs to each output")


def _in_wide_groups(weight: Tensor, groups: int) -> list[Tensor]:
    """Groups that would leave a panel mostly empty are joined, with zeros between them."""
    outputs, inputs, *kernel = weight.shape
    joined = next(
        count
        for count in range(1, groups + 1)
        if groups % count == 0 and (count * outputs >= PANEL * groups or count == groups)
    )
    own = torch.eye(joined)
    return [
        (own[:, None, :, None] * wide.reshape(joined, -1, 1, wide[0].numel())).view(
            -1, joined * inputs, *kernel
        )
        for wide in weight.chunk(groups // joined)
    ]


def _cheapest_order(x: Value, weight: Tensor, kernel: Kernel, padding: Padding) -> list[int]:
    """The order of the input's axes in memory at which a convolution costs least. The kernel reads
    four neighbouring inputs at a time, so a better order can be worth a transposition."""
    shape = [*x.shape[:2], *(n + sum(ends) for n, ends in zip(x.shape[2:], padding, strict=True))]
    outputs = math.ceil(len(weight) / PANEL) * PANEL

    def cost(order: list[int]) -> float:
        corners, inputs = kernel.slide(fresh(shape, order).index[:, : weight.shape[1]], True)
        products = corners.numel() * outputs * 4 * len(as_quads(offsets(inputs))[0])
        moves = x.index.numel() * max(PANEL / x.shape[order[-1]], 1)
        return products + _PRODUCTS_PER_MOVE * moves * (order != axis_order(x))

    return min([axis_order(x), *(axis_order(x, last) for last in range(1, len(shape)))], key=cost)


def _depthwise(
    build: Builder, x: Value, weight: Tensor, bias: Tensor, kernel: Kernel, padding: Padding
) -> Value:
    x = build.copy(x, axis_order(x, last=1), padding)
    corners, taps = kernel.slide(x.index, with_channels=False)
    corners = corners.movedim(1, -1)
    result = fresh(corners.shape)
    step = build.add("window", {"input": flat(x.at(corners))}, flat(result))
    step.channels, step.reach, step.numbers = len(weight), offsets(taps), {"maximum": 0}
    step.weight, step.bias = floats(weight.flatten(1)), floats(bias)
    return result.at(result.index.movedim(-1, 1))
