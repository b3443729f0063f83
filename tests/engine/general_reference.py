"""Slow, plain float64 versions of the general stages. Each gives (pixels, channels)."""

import numpy as np

from tests.engine.reference import gelu, on_grid


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def offsets(stage, name):
    return (stage.arrays[f"{name}.rows"][:, None] + stage.arrays[f"{name}.columns"]).ravel()


def read(stage, memory, name, length=None, shift=0):
    steps = np.arange(length or stage.numbers["channels"]) * stage.numbers.get(f"{name}.step", 1)
    return memory[stage.numbers[f"{name}.buffer"]][offsets(stage, name)[:, None] + shift + steps]


def matrix(stage):
    return stage.arrays["weight"][:, 0] * stage.arrays.get("weight_scale", np.ones(1))[:, None]


def elementwise(stage, memory):
    if "second.buffer" not in stage.numbers:
        return read(stage, memory, "first")
    operation = (np.multiply, np.divide, np.maximum)[stage.numbers["operation"]]
    return operation(read(stage, memory, "first"), read(stage, memory, "second"))


def product(stage, memory):
    inputs = np.hstack([read(stage, memory, "input", 4, quad) for quad in offsets(stage, "quads")])
    return inputs @ matrix(stage).T + stage.arrays["bias"]


def window(stage, memory):
    taps = np.stack([read(stage, memory, "input", shift=tap) for tap in offsets(stage, "taps")])
    if stage.numbers["maximum"]:
        return taps.max(0)
    if "weight" in stage.arrays:
        return (taps * stage.arrays["weight"][:, None]).sum(0) + stage.arrays["bias"]
    return taps.sum(0) * stage.numbers["factor"]


def norm(stage, memory):
    x = read(stage, memory, "input")
    x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + stage.numbers["epsilon"])
    return x * stage.arrays["weight"] + stage.arrays["bias"]


def attention(stage, memory):
    """Without int8's roundings of keys, values and shares."""
    heads, depth = stage.numbers["heads"], stage.numbers["depth"]

    def by_head(name, length=None):
        return np.stack(np.split(read(stage, memory, name, length), heads))

    scores = by_head("queries", depth) @ by_head("keys", depth).swapaxes(1, 2)
    scores *= stage.numbers["factor"]
    if "mask.buffer" in stage.numbers:
        scores += by_head("mask", scores.shape[2])
    shares = np.exp(scores) / np.exp(scores).sum(2, keepdims=True)
    return np.concatenate(shares @ by_head("values"))


def recurrent(stage, memory):
    gates, channels, weights = stage.numbers["gates"], stage.numbers["channels"], matrix(stage)
    states = []
    for pixel, given in enumerate(read(stage, memory, "input", len(weights))):
        if pixel % stage.numbers["steps"] == 0:
            state = cell = np.zeros(weights.shape[1])
        own = weights @ on_grid(stage, "state", state) + stage.arrays["bias"]
        given, own = given.reshape(gates, -1), own.reshape(gates, -1)
        if gates == 4:
            write, keep, candidate, show = given + own
            cell = sigmoid(keep) * cell + sigmoid(write) * np.tanh(candidate)
            state = sigmoid(show) * np.tanh(cell)
        else:
            reset, update = sigmoid(given[:2] + own[:2])
            state = (1 - update) * np.tanh(given[2] + reset * own[2]) + update * state
        states.append(state[:channels])
    return np.array(states)


def finish(stage, memory, x):
    n = stage.numbers
    x = x + (read(stage, memory, "addend") if "addend.buffer" in n else 0)
    x = (
        lambda x: x.clip(n.get("lowest", -np.inf), n.get("highest", np.inf)),
        lambda x: np.where(x > 0, x, n["slope"] * x),
        gelu,
        lambda x: x * sigmoid(x),
        sigmoid,
        np.tanh,
        lambda x: x * (x + 3).clip(0, 6) / 6,
        *(np.exp, np.log, np.sqrt, np.abs),
    )[n["activation"]](x)
    x = x * (read(stage, memory, "gate") if "gate.buffer" in n else 1)
    return x + (read(stage, memory, "bypass") if "bypass.buffer" in n else 0)


def first_memory(buffers, features, grid):
    """Buffers hold values here, also those of int8."""
    memory, arrays = [features.ravel().astype(np.float64)], buffers.arrays
    for size, element, fill in zip(
        arrays["sizes"], arrays["element_bytes"], arrays["fills"], strict=True
    ):
        value = fill if element == 4 else (fill - grid["zero_point"]) * grid["scale"]
        start = arrays.get(f"constant{len(memory)}", np.full(size, value))
        memory.append(start.astype(np.float64))
    return memory


def write(stage, memory, values):
    for name in (f"target{n}" for n in range(4) if f"target{n}.buffer" in stage.numbers):
        places = offsets(stage, name)[:, None] + np.arange(values.shape[1])
        memory[stage.numbers[f"{name}.buffer"]][places] = on_grid(stage, name, values)
