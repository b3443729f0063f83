"""Choosing what to quantise in an ONNX or TFLite graph, by trying it on the calibration windows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.bench.parity import logit_error
from csi_edge.runtime.description import NOT_QUANTIZED, ONLY_STORED

Features = NDArray[np.float32]
Forward = Callable[[Features], NDArray[np.float32]]  # (1, C, T, F) -> (1, classes)

MAX_LOGIT_ERROR = 0.04
SMALLEST_LAYER = 1024  # weights; fewer are not worth the rounding
_TRIAL_WINDOWS = 64


class Layer(NamedTuple):
    """A convolution or a dense layer."""

    name: str
    weights: int
    positions: int  # the pixels or rows at which it applies them
    channels: int | None  # of a convolution's input
    has_int8_kernel: bool = True

    @property
    def work(self) -> int:
        return self.weights * self.positions

    @property
    def gains_from_int8(self) -> bool:
        """Whether int8 is likely to be faster. It is not with few channels, where the kernels
        mostly multiply padding, nor for a layer that runs on a single row."""
        wide = self.channels is None or self.channels >= 8
        return self.has_int8_kernel and self.positions > 1 and wide


def choose(
    layers: Sequence[Layer],
    quantize: Callable[[Sequence[Layer], Sequence[Layer]], bytes],
    open_runner: Callable[[bytes], Forward],
    original: bytes,
    calibration: Features,
) -> tuple[bytes, str]:
    """The first scheme, from most integer arithmetic to least, that stays close to float.

    Nothing is timed: the speed on this machine says little about that on a Pi.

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
        if logit_error(found, expected) <= MAX_LOGIT_ERROR:
            break
    else:
        computed, content = (), quantize([], layers)
    if not layers:
        return content, f"{NOT_QUANTIZED}, since all {total} are too small to gain"
    if not computed:
        return content, f"{ONLY_STORED}; {len(layers)} of {total} only store their weights so"
    return content, (
        f"of {total} layers, {len(layers)} store their weights in int8 "
        f"and {len(computed)} compute in int8"
    )


def _schemes(layers: Sequence[Layer]) -> list[tuple[Layer, ...]]:
    """The sets of layers to try in int8, from the largest to the smallest.

    First come all layers that gain from int8, and then those that do nine tenths of that work. Next
    the first of those is left out, since its input has the heaviest tails. After that, each set is
    the later half of the one before.
    """
    every = tuple(layer for layer in layers if layer.gains_from_int8)
    by_work = sorted(every, key=lambda layer: layer.work)
    totals = np.cumsum([layer.work for layer in by_work])
    light = {layer for layer, total in zip(by_work, totals, strict=True) if total < totals[-1] / 10}
    bulk = tuple(layer for layer in every if layer not in light)
    halves = (bulk[-(len(bulk) >> shift) :] for shift in range(1, len(bulk).bit_length()))
    return [scheme for scheme in dict.fromkeys((every, bulk, bulk[1:], *halves)) if scheme]
