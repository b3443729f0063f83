"""The `towers` and `head` stages of version 1 files, as general stages that compute the same."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge._engine import PANEL, Engine
from csi_edge.errors import InputError
from csi_edge.runtime.native_file import Stage

_NORM_EPSILON = 1e-5


class _Place(NamedTuple):
    buffer: int
    offsets: Sequence[int]  # of its pixels
    grid: dict[str, float] | None = None  # if it is int8


def translated(stages: Sequence[Stage], layers: Iterable[str]) -> Iterator[tuple[Stage, str]]:
    """Each stage with its layer. The first stage must have been given its input's shape."""
    done: list[Stage] = []
    for stage, layer in zip(stages, layers, strict=False):
        general = [stage]
        if write := {"towers": _towers, "head": _head}.get(stage.type):
            writer, layer = _Writer(), stage.type
            channels, rows, columns = Engine(done, 1, "").output_shape
            tokens = _Place(0, range(0, rows * columns * _padded(channels), _padded(channels)))
            try:
                general = writer.finish(*write(writer, stage, tokens, channels))
            except (LookupError, ValueError, ArithmeticError) as error:
                raise InputError(f"its {stage.type} stage is malformed ({error!r})") from error
        done += general
        yield from ((each, layer) for each in general)


def _padded(channels: int) -> int:
    return -(-channels // PANEL) * PANEL


def _offsets(name: str, offsets: Sequence[int]) -> dict[str, NDArray[Any]]:
    return {f"{name}.rows": np.array(offsets, np.int32), f"{name}.columns": np.zeros(1, np.int32)}


class _Writer:
    def __init__(self) -> None:
        self._stages: list[Stage] = []
        self._buffers: list[tuple[int, int, float]] = []

    def place(self, pixels: int, pitch: int, grid: dict[str, float] | None = None) -> _Place:
        """In a new buffer of zeros."""
        self._buffers.append((pixels * pitch, 1 if grid else 4, grid["zero_point"] if grid else 0))
        return _Place(len(self._buffers), range(0, pixels * pitch, pitch), grid)

    def add(
        self, kind: str, channels: int, source: _Place, target: _Place, **numbers: float
    ) -> Stage:
        stage = Stage(kind, {"channels": channels, "activation": 0, **numbers}, {})
        for name, place in (
            ("first" if kind == "elementwise" else "input", source),
            ("target0", target),
        ):
            stage.numbers[f"{name}.buffer"] = place.buffer
            stage.numbers.update({f"{name}.{key}": x for key, x in (place.grid or {}).items()})
            stage.arrays.update(_offsets(name, place.offsets))
        self._stages.append(stage)
        return stage

    def product(
        self, old: Stage, name: str, source: _Place, target: _Place, **numbers: float
    ) -> None:
        weight = old.arrays[f"{name}.weight"].reshape(len(old.arrays[f"{name}.bias"]), 1, -1)
        inputs = weight.shape[2]
        weight = np.pad(weight, ((0, 0), (0, 0), (0, -inputs % PANEL)))
        stage = self.add("product", len(weight), source, target, **numbers)
        stage.arrays.update(_own_arrays(old, name), weight=weight)
        stage.arrays.update(
            _offsets("quads", [min(at, inputs - 1) for at in range(0, weight.shape[2], 4)])
        )

    def reduce(self, channels: int, source: _Place, target: _Place, maximum: bool = False) -> None:
        """All the source's pixels to their mean or maximum."""
        numbers = {"maximum": int(maximum), "factor": 1 / len(source.offsets)}
        stage = self.add("window", channels, _Place(source.buffer, [0]), target, **numbers)
        stage.arrays.update(_offsets("taps", source.offsets))

    def finish(self, logits: _Place, embedding: _Place) -> list[Stage]:
        sizes, element_bytes, fills = np.array(self._buffers, np.int32).T.copy()
        table = {"sizes": sizes, "element_bytes": element_bytes, "fills": fills.astype(np.float32)}
        outputs = Stage("outputs", {}, {})
        for name, (buffer, *_) in (("logits", logits), ("embedding", embedding)):
            outputs.numbers.update({f"{name}.buffer": buffer, f"{name}.size": sizes[buffer - 1]})
        return [Stage("buffers", {}, table), *self._stages, outputs]


def _own_arrays(old: Stage, name: str) -> dict[str, NDArray[Any]]:
    keys = "weight", "weight_scale", "bias"
    return {key: old.arrays[f"{name}.{key}"] for key in keys if f"{name}.{key}" in old.arrays}


def _head(write: _Writer, old: Stage, tokens: _Place, channels: int) -> tuple[_Place, _Place]:
    """linear(norm(mean of the normalised tokens))."""
    normalized = write.place(len(tokens.offsets), channels)
    mean, embedding = write.place(1, channels), write.place(1, channels)
    logits = write.place(1, len(old.arrays["linear.bias"]))
    first = write.add("norm", channels, tokens, normalized, epsilon=_NORM_EPSILON)
    write.reduce(channels, normalized, mean)
    second = write.add("norm", channels, mean, embedding, epsilon=_NORM_EPSILON)
    write.product(old, "linear", embedding, logits)
    first.arrays.update(_own_arrays(old, "token_norm"))
    second.arrays.update(_own_arrays(old, "norm"))
    return logits, embedding


def _towers(write: _Writer, old: Stage, frames: _Place, _: int) -> tuple[_Place, _Place]:
    """The mean of the towers' linear heads, each on the mean and the maximum over time."""
    count, classes = int(old.numbers["count"]), len(old.arrays["0.head.bias"])
    widths = [old.arrays[f"{tower}.head.weight"].shape[1] // 2 for tower in range(count)]
    embedding, votes = write.place(1, 2 * sum(widths)), write.place(count, classes)
    for tower, width in enumerate(widths):
        last, start = _convolutions(write, old, str(tower), frames), 2 * sum(widths[:tower])
        for maximum in (False, True):
            write.reduce(width, last, _Place(embedding.buffer, [start + maximum * width]), maximum)
        vote = _Place(votes.buffer, [tower * classes])
        write.product(old, f"{tower}.head", _Place(embedding.buffer, [start]), vote)
    write.reduce(classes, votes, logits := write.place(1, classes))
    return logits, embedding


def _convolutions(write: _Writer, old: Stage, tower: str, frames: _Place) -> _Place:
    """Over time and with ReLU, on a range of the frames' channels."""
    n, depth = old.numbers, int(old.numbers[f"{tower}.depth"])

    def between_zeros(layer: int, count: int, channels: int) -> tuple[_Place, _Place]:
        """Where a layer's input is written, and where each of its windows starts."""
        name = f"{tower}.{layer}"
        if layer == depth:
            return (whole := write.place(count, channels)), whole
        grid = {
            key: n[f"{name}.input.{key}"]
            for key in ("scale", "zero_point")
            if f"{name}.input.scale" in n
        }
        radius, stride = int(n[f"{name}.radius"]), int(n[f"{name}.stride"])
        buffer, offsets, _ = write.place(count + 2 * radius, _padded(channels), grid)
        return _Place(buffer, offsets[radius:][:count], grid), _Place(
            buffer, offsets[:count:stride], grid
        )

    first, channels = int(n[f"{tower}.first_channel"]), int(n[f"{tower}.channels"])
    inside, windows = between_zeros(0, len(frames.offsets), channels)
    write.add("elementwise", channels, _Place(0, [first + at for at in frames.offsets]), inside)
    for layer in range(depth):
        source, channels = windows, len(old.arrays[f"{tower}.{layer}.bias"])
        inside, windows = between_zeros(layer + 1, len(source.offsets), channels)
        write.product(old, f"{tower}.{layer}", source, inside, lowest=0)
    return inside
