"""A network as steps that read and write flat buffers.

A tensor is a buffer and an *index*: an integer tensor of its shape that says where each element
lies. So a slice or a change of layout is that same operation on the index, and moves nothing.
"""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from csi_edge.errors import InputError

Floats = NDArray[np.float32]
Offsets = NDArray[np.int32]
Kind = Literal["elementwise", "product", "window", "norm", "attention", "recurrent"]

# In the order of the engine's enumerations.
ACTIVATIONS = (
    *("clamp", "leaky_relu", "gelu", "silu", "sigmoid", "tanh", "hardswish"),
    *("exp", "log", "sqrt", "abs"),
)
OPERATIONS = ("multiply", "divide", "maximum")
LOWEST = -1e30  # stands for minus infinity, which a file cannot hold


class UnsupportedError(InputError):
    """The network has something that the engine has no stage for."""


@dataclass(eq=False)
class Buffer:
    """Each element is written once. Where `padded`, some never are, and hold `fill`."""

    size: int
    fill: float = 0.0
    padded: bool = False
    constant: Floats | None = None


@dataclass(frozen=True, eq=False)
class Value:
    buffer: Buffer
    index: Tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.index.shape)

    def at(self, index: Tensor) -> "Value":
        return Value(self.buffer, index)


@dataclass(frozen=True, eq=False)
class Access:
    """`index` is (pixels, channels), or flat where it follows the step's output one to one."""

    buffer: Buffer
    index: Offsets


class Activation(NamedTuple):
    name: str = "clamp"
    lowest: float = -math.inf
    highest: float = math.inf
    slope: float = 0.0


IDENTITY = Activation()


@dataclass(eq=False)
class Step:
    """One stage to be; `csrc/engine/stages/KIND.cpp` names its reads and numbers."""

    kind: Kind
    layer: str  # the PyTorch module that it comes from
    reads: dict[str, Access]
    targets: list[Access]
    channels: int | None = None  # None: any split of its output into pixels and channels will do
    numbers: dict[str, float] = field(default_factory=dict)
    reach: Offsets | None = None  # a product's inputs or a window's taps, from the pixel
    weight: Floats | None = None  # (channels, inputs), but a recurrent step's has each gate's
    bias: Floats | None = None
    activation: Activation = IDENTITY
    is_pooling: bool = False  # a window that alone reads its input buffer

    def strip_length(self) -> int:
        """The most channels into which its output can be split."""
        reads = [_strip_length(read.index) for read in self.reads.values() if read.index.ndim == 1]
        return math.gcd(*reads, *(_strip_length(each.index, step=1) for each in self.targets))


@dataclass
class Program:
    shape: tuple[int, int, int]  # of the features
    features: Buffer
    steps: list[Step]
    logits: Buffer
    embedding: Buffer


def _strip_length(index: Offsets, step: int | None = None) -> int:
    """The longest equal pieces within each of which `index` rises by one step."""
    rises = np.diff(index)
    if step is None:
        step = max(int(rises[0]), 0) if len(rises) else 1
    return int(np.gcd.reduce(np.append(np.flatnonzero(rises != step) + 1, len(index))))


def as_quads(offsets: Offsets) -> tuple[list[int], list[int]]:
    """Where each four neighbouring inputs start, and each input's place among them all."""
    quads: list[int] = []
    places, listed = [0] * len(offsets), offsets.tolist()
    for at in np.argsort(offsets).tolist():
        if not quads or listed[at] >= quads[-1] + 4:
            quads.append(listed[at])
        places[at] = 4 * (len(quads) - 1) + listed[at] - quads[-1]
    return quads, places
