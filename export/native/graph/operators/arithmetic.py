"""Activations, and arithmetic on each element."""

import math
from functools import partial

import torch
from torch import Tensor

from csi_edge.export.native.graph.builder import Builder, Operand
from csi_edge.export.native.graph.operators.table import OPERATORS, Missing, lowers
from csi_edge.export.native.graph.program import ACTIVATIONS, Activation, UnsupportedError, Value


def activate(name: str, build: Builder, x: Value) -> Value:
    return build.elementwise(x, activation=Activation(name))


OPERATORS.update({name: partial(activate, name) for name in ACTIVATIONS})


@lowers("clamp", "hardtanh")
def clamp(build: Builder, x: Value, lowest: float | None, highest: float | None) -> Value:
    if not all(isinstance(limit, int | float | None) for limit in (lowest, highest)):
        raise UnsupportedError("clamp between tensors")
    limits = -math.inf if lowest is None else lowest, math.inf if highest is None else highest
    return build.elementwise(x, activation=Activation("clamp", *limits))


@lowers("relu")
def relu(build: Builder, x: Value) -> Value:
    return clamp(build, x, 0, None)


@lowers("leaky_relu")
def leaky_relu(build: Builder, x: Value, slope: float) -> Value:
    return build.elementwise(x, activation=Activation("leaky_relu", slope=slope))


@lowers("gelu")
def gelu(build: Builder, x: Value, approximate: str = "none") -> Value:
    if approximate == "none":
        return activate("gelu", build, x)
    factor = 2 * math.sqrt(2 / math.pi)  # (1 + tanh(y)) / 2 is sigmoid(2 y)
    curve = add(build, multiply(build, multiply(build, x, x), 0.044715 * factor), factor)
    return multiply(build, x, activate("sigmoid", build, multiply(build, curve, x)))


@lowers("elu")
def elu(build: Builder, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    below = activate("exp", build, multiply(build, clamp(build, x, None, 0), input_scale))
    joined = add(build, multiply(build, add(build, below, -1.0), alpha), relu(build, x))
    return multiply(build, joined, scale)


@lowers("prelu")
def prelu(build: Builder, x: Value, slopes: Tensor) -> Value:
    if slopes.numel() == 1:
        return leaky_relu(build, x, slopes.item())
    by_channel = slopes.view(-1, *[1] * (len(x.shape) - 2))
    return add(build, relu(build, x), multiply(build, clamp(build, x, None, 0), by_channel))


@lowers("add")
def add(build: Builder, first: Operand, second: Operand, alpha: float = 1) -> Value:
    if isinstance(first, Value) and isinstance(second, int | float) and second == 0:
        return first
    return build.elementwise(first, "add", _scaled(build, second, alpha))


@lowers("sub")
def subtract(build: Builder, first: Operand, second: Operand, alpha: float = 1) -> Value:
    return add(build, first, second, -alpha)


@lowers("mul")
def multiply(build: Builder, first: Operand, second: Operand) -> Value:
    if isinstance(first, Value) and isinstance(second, int | float) and second == 1:
        return first
    return build.elementwise(first, "multiply", second)


@lowers("neg")
def negate(build: Builder, x: Value) -> Value:
    return multiply(build, x, -1.0)


@lowers("div")
def divide(build: Builder, first: Operand, second: Operand, rounding_mode: str = "") -> Value:
    if rounding_mode:
        raise UnsupportedError("division with rounding")
    if isinstance(second, Value):
        return build.elementwise(first, "divide", second)
    return multiply(build, first, 1 / second)


@lowers("maximum")
def maximum(build: Builder, first: Operand, second: Operand) -> Value:
    return build.elementwise(first, "maximum", second)


@lowers("pow.Tensor_Scalar")
def power(build: Builder, x: Value, exponent: float) -> Value:
    if exponent < 0:
        return divide(build, 1.0, power(build, x, -exponent))
    if exponent == 0.5:
        return activate("sqrt", build, x)
    if exponent not in (1, 2, 3, 4):
        raise UnsupportedError(f"a power of {exponent}")
    return x if exponent == 1 else multiply(build, power(build, x, exponent - 1), x)


OPERATORS["rsqrt"] = partial(power, exponent=-0.5)
OPERATORS["reciprocal"] = partial(power, exponent=-1)


@lowers("log1p")
def log1p(build: Builder, x: Value) -> Value:
    return activate("log", build, add(build, x, 1.0))


@lowers("log10")
def log10(build: Builder, x: Value) -> Value:
    return multiply(build, activate("log", build, x), 1 / math.log(10))


@lowers("_native_batch_norm_legit_no_training")
def batch_norm(
    build: Builder,
    x: Value,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    _momentum: float,
    epsilon: float,
) -> tuple[Value, Missing, Missing]:
    scale = (1 if weight is None else weight) * torch.rsqrt(variance + epsilon)
    shift = (0 if bias is None else bias) - mean * scale
    unmade = Missing("batch norm's statistics")
    return scale_channels(build, x, scale, shift), unmade, unmade


def scale_channels(build: Builder, x: Value, scale: Tensor | None, shift: Tensor | None) -> Value:
    shape = -1, *[1] * (len(x.shape) - 2)
    x = x if scale is None else multiply(build, x, scale.view(shape))
    return x if shift is None else add(build, x, shift.view(shape))


def _scaled(build: Builder, operand: Operand, factor: float) -> Operand:
    return multiply(build, operand, factor) if isinstance(operand, Value) else operand * factor
