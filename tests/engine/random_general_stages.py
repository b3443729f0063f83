"""Models of one general stage of each type, with random sizes, offsets and weights."""

import numpy as np

from csi_edge._engine import WEIGHT_SUM_BOUND
from csi_edge.features.amplitude import SCALING_CODES
from csi_edge.runtime.native_file import Stage
from tests.engine.random_stages import padded

SHAPE = 2, 64, 64  # of the features, which then lie without gaps
SIZE = 2 * 64 * 64
GRID = {"scale": 1 / 24, "zero_point": 60}
LOG, SQRT = 8, 9  # among the activations


class _Maker:
    def __init__(self, rng, int8):
        self.rng, self.int8, self.buffers, self.constants = rng, int8, [], {}
        sizes = dict(zip(("receivers", "packets", "subcarriers"), SHAPE, strict=True))
        numbers = {"scaling": SCALING_CODES["standardized"], "remove_gain": 0, **sizes}
        self.stages = [Stage("features", numbers, {"columns": np.arange(64, dtype=np.float32)})]

    def edge(self, *centres):
        """On, just below or just above a size at which some ISA changes its ways."""
        return max(int(self.rng.choice(centres) + self.rng.integers(-1, 2)), 1)

    def floats(self, *shape, scale=1.0):
        return self.rng.normal(0, scale, shape).astype(np.float32)

    def buffer(self, size, element_bytes=4):
        self.buffers.append((size, element_bytes, 3))
        return len(self.buffers)

    def offsets(self, name, offsets):
        rows = np.array(offsets, np.int32)
        self.stage.arrays.update({f"{name}.rows": rows - 7, f"{name}.columns": np.int32([7])})

    def access(self, name, buffer, offsets, step=1):
        self.stage.numbers.update({f"{name}.buffer": buffer, f"{name}.step": step})
        self.offsets(name, offsets)
        if buffer and self.buffers[buffer - 1][1] == 1:
            self.grid(name)

    def grid(self, name):
        self.stage.numbers.update({f"{name}.{key}": value for key, value in GRID.items()})

    def read(self, name, pixels, length, step=1, buffer=0):
        """Anywhere in a buffer of the features' size, and once right up to its end."""
        last = SIZE - 1 - (length - 1) * step
        self.access(name, buffer, [*self.rng.integers(last + 1, size=pixels - 1), last], step)

    def start(self, kind, pixels, channels, plain=False, **numbers):
        self.stage = Stage(kind, {"channels": channels, "activation": 0, **numbers}, {})
        self.stages.append(self.stage)
        if plain:
            return
        # Tests see the first target, so it is float if any is.
        elements = sorted(self.rng.choice([4, 1], self.rng.integers(1, 4)), reverse=True)
        for target, element_bytes in enumerate(elements):
            pitch = channels + int(self.rng.integers(2))
            buffer = self.buffer(pixels * pitch, element_bytes)
            self.access(f"target{target}", buffer, self.rng.permutation(pixels) * pitch)
        if self.rng.random() < 0.4:
            self.read("addend", pixels, channels, int(self.rng.choice([0, 1, 1, 3])))
        if self.rng.random() < 0.5:
            activation = self.rng.choice([each for each in range(1, 11) if each not in (LOG, SQRT)])
            self.stage.numbers.update(activation=int(activation), slope=0.2)
            for name in self.rng.choice(["gate", "bypass"], self.rng.integers(3), replace=False):
                self.read(name, pixels, channels)
        elif self.rng.random() < 0.5:
            self.stage.numbers.update(lowest=-0.5, highest=1.5)

    def copy_of_features(self, element_bytes):
        self.start("elementwise", 1, SIZE, plain=True)
        self.access("first", 0, [0])
        self.access("target0", buffer := self.buffer(SIZE, element_bytes), [0])
        return buffer

    def matrix(self, outputs, inputs):
        weight = self.floats(outputs, 1, inputs, scale=0.5 * inputs**-0.5)
        self.stage.arrays.update(weight=weight, bias=self.floats(outputs, scale=0.3))
        if self.int8:
            sums = np.abs(weight).reshape(outputs, -1, 4, 2, 2).sum((2, 4)).max((1, 2))
            scale = np.maximum(sums / WEIGHT_SUM_BOUND, np.abs(weight).max((1, 2)) / 127)
            steps = (weight / scale[:, None, None]).astype(np.int8)
            self.stage.arrays.update(weight=steps, weight_scale=scale)


def random_general_stages(rng, int8):
    """Returns the window's shape too."""
    make = _Maker(rng, int8)
    rounded = make.copy_of_features(1) if int8 else 0
    for add in (_elementwise, _product, _windows, _norm, _attention, _recurrent):
        add(make, rounded, make.edge(1, 6, 8, 24, 50), make.edge(2, 16, 32, 48, 80, 256))
    # Reading a whole buffer back shows a later target, and any write beside one.
    for buffer, (size, element_bytes, _) in enumerate(list(make.buffers), 1):
        if rng.random() < 0.5:
            make.start("window", 1, size, plain=True, maximum=1)
            make.access("input", buffer, [0])
            make.offsets("taps", [0])
            make.access("target0", make.buffer(size, element_bytes), [0])
    logits = {"logits.buffer": make.stages[2 + int8].numbers["target0.buffer"], "logits.size": 1}
    sizes, element_bytes, fills = np.array(make.buffers, np.int32).T.copy()
    table = {"sizes": sizes, "element_bytes": element_bytes, "fills": fills.astype(np.float32)}
    make.stages.insert(1, Stage("buffers", {}, table | make.constants))
    outputs = Stage("outputs", logits | {"embedding.buffer": 0, "embedding.size": 5}, {})
    return [*make.stages, outputs], SHAPE


def _elementwise(make, _, pixels, channels):
    positive = make.buffer(SIZE)
    make.constants[f"constant{positive}"] = np.abs(make.floats(SIZE)) + 0.5
    make.start("elementwise", pixels, channels, operation=int(make.rng.integers(3)))
    make.read("first", pixels, channels, int(make.rng.choice([1, 1, 2])))
    make.read("second", pixels, channels, int(make.rng.choice([0, 1, 5])), positive)
    make.start(
        "elementwise", pixels, channels, plain=True, activation=int(make.rng.choice([LOG, SQRT]))
    )
    make.read("first", pixels, channels, buffer=positive)
    make.access("target0", make.buffer(pixels * channels), np.arange(pixels) * channels)


def _product(make, rounded, pixels, channels):
    make.start("product", pixels, channels)
    quads = make.rng.integers(500, size=4 * int(make.rng.integers(1, 6)))
    make.offsets("quads", quads)
    make.read("input", pixels, quads.max() + 4, buffer=rounded)
    make.matrix(channels, 4 * len(quads))


def _windows(make, rounded, pixels, channels):
    for kind in ("maximum", "sum", "depthwise"):
        taps = make.rng.integers(300, size=make.rng.integers(1, 10))
        make.start("window", pixels, channels, maximum=int(kind == "maximum"), factor=0.3)
        make.offsets("taps", taps)
        buffer = rounded if kind == "maximum" else 0
        step = 1 if buffer or kind == "depthwise" else int(make.rng.integers(1, 3))
        make.read("input", pixels, channels + taps.max(), step, buffer)
        if kind == "depthwise":
            weight = make.floats(len(taps), channels, scale=0.3)
            make.stage.arrays.update(weight=weight, bias=make.floats(channels))


def _norm(make, _, pixels, channels):
    make.start("norm", pixels, channels, epsilon=0.01)
    make.read("input", pixels, channels)
    make.stage.arrays.update(weight=make.floats(channels, scale=0.5), bias=make.floats(channels))


def _attention(make, rounded, queries, channels):
    heads, keys, depth = make.edge(2), make.edge(2, 16, 40), make.edge(4, 16, 48)
    make.start("attention", heads * queries, channels, heads=heads, depth=depth, factor=depth**-0.5)
    make.read("queries", heads * queries, depth, buffer=rounded)
    make.read("keys", heads * keys, depth)
    make.read("values", heads * keys, channels)
    if make.rng.random() < 0.5:
        make.read("mask", heads * queries, keys)


def _recurrent(make, _, steps, channels):
    sequences, gates, channels = make.edge(2), int(make.rng.integers(3, 5)), min(channels, 81)
    make.start("recurrent", sequences * steps, channels, gates=gates, steps=steps)
    make.read("input", sequences * steps, gates * padded(channels))
    make.matrix(gates * padded(channels), padded(channels))
    make.stage.arrays["weight"][:, :, channels:] = 0
    if make.int8:
        make.grid("state")
