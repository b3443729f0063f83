"""Choosing what to quantise in an ONNX or TFLite graph, by trying it on the calibration windows."""

import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.bench.parity import logit_error

Features = NDArray[np.float32]
Runner = Callable[[Features], NDArray[np.float32]]  # (1, C, T, F) -> (1, classes)
Role = Literal["input", "convolution", "matrix", "vector"]

MAX_LOGIT_ERROR = 0.04
SMALLEST_LAYER = 1024  # weights; fewer are not worth the rounding
_TRIAL_WINDOWS = 64
_TIMING_ROUNDS = 15
_CLEAR_WIN = 0.95


class Layer(NamedTuple):
    """An operator with weights. Its `role` is one of:

    input: a convolution over so few channels that int8 kernels would mostly multiply padding.
    convolution: any other. matrix: a dense layer over many rows. vector: one over a single row.
    """

    name: str
    role: Role
    weights: int


def convolution_role(channels: int) -> Role:
    return "input" if channels < 8 else "convolution"


def choose(
    layers: Sequence[Layer],
    quantize: Callable[[Sequence[Layer], Sequence[Layer]], bytes],
    open_runner: Callable[[bytes], Runner],
    original: bytes,
    calibration: Features,
    timed: bool,
) -> tuple[bytes, str]:
    """The first scheme, from most integer arithmetic to least, that stays close to float and,
    if `timed`, also beats it on this machine.

    `quantize(computed, stored)` builds a model that computes the first layers in int8, and only
    stores the weights of the second so. The last scheme computes nothing in int8, so it is always
    as fast as float. Returns the model and a sentence about it.
    """
    total = len(layers)
    layers = [layer for layer in layers if layer.weights >= SMALLEST_LAYER]
    trial = calibration[:: -(-len(calibration) // _TRIAL_WINDOWS), None]
    reference = open_runner(original)
    expected = np.concatenate([reference(features) for features in trial])
    for computed in _schemes(layers):
        content = quantize(computed, [layer for layer in layers if layer not in computed])
        runner = open_runner(content)
        found = np.concatenate([runner(features) for features in trial])
        if logit_error(found, expected) <= MAX_LOGIT_ERROR and (
            not timed or _is_faster(runner, reference, trial[0])
        ):
            break
    else:
        computed, content = (), quantize([], layers)
    return content, (
        f"of {total} layers, {len(layers)} store their weights in int8 "
        f"and {len(computed)} compute in int8"
    )


def _schemes(layers: Sequence[Layer]) -> list[tuple[Layer, ...]]:
    heavy = tuple(layer for layer in layers if layer.role in ("convolution", "matrix"))
    # The first layers see the heaviest tails, so they are the first to go back to float.
    return [heavy[skipped:] for skipped in (0, 1, 2) if heavy[skipped:]]


def _is_faster(runner: Runner, reference: Runner, features: Features) -> bool:
    """By the best CPU time of interleaved calls, which other work on the machine barely moves."""
    seconds = np.empty((_TIMING_ROUNDS, 2))
    for round_, side in np.ndindex(seconds.shape):
        start = time.thread_time()
        (runner, reference)[side](features)
        seconds[round_, side] = time.thread_time() - start
    ours, theirs = seconds.min(0)
    return bool(ours < _CLEAR_WIN * theirs)


def unique_names(names: Sequence[str]) -> list[str]:
    """Number the repeats: a recurrent layer appears once for each step."""
    counts: dict[str, int] = {}
    unique = []
    for name in names:
        counts[name] = counts.get(name, 0) + 1
        unique.append(name if counts[name] == 1 else f"{name}#{counts[name]}")
    return unique
