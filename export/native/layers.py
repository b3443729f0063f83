"""PyTorch layers in the engine's layouts, as float32 or calibrated int8."""

from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from csi_edge._engine import PANEL
from csi_edge.export.native.quantize import (
    Floats,
    fit_activations,
    quantize_weights,
)
from csi_edge.runtime.native_file import Stage

# Rearranges (n, channels, rows, columns) into the engine's (n, strips, strip length). Applied to a
# layer's weights and to patches of its input alike.
Layout = Callable[[Tensor], Tensor]

_SAMPLED_VALUES = 2_000_000  # kept of each layer's input
_FEATURE_HEADROOM = 4  # times the largest feature in the calibration windows
_BIAS_STEPS = 1 << 15


def floats(tensor: Tensor) -> Floats:
    return np.ascontiguousarray(tensor.detach().cpu().numpy(), np.float32)


def feature_unit(calibration: Floats) -> float:
    """The step of int16 features."""
    largest = max(float(calibration.max()), -float(calibration.min()), 1e-3)
    return _FEATURE_HEADROOM * largest / np.iinfo(np.int16).max


def add_floats(stage: Stage, name: str, layer: nn.Linear | nn.LayerNorm) -> None:
    stage.arrays[f"{name}.weight"] = floats(layer.weight)
    stage.arrays[f"{name}.bias"] = floats(layer.bias)


def lines(patches: Tensor) -> Tensor:
    """A strip per row: pixel after pixel, with the channels padded as the engine pads them."""
    channels_last = patches.permute(0, 2, 3, 1)
    return nn.functional.pad(channels_last, (0, -patches.shape[1] % PANEL)).flatten(2)


def fold_norm(conv: nn.Conv2d, norm: nn.Module) -> tuple[Tensor, Tensor | None]:
    assert isinstance(norm, nn.BatchNorm2d)
    folded = fuse_conv_bn_eval(conv, norm)
    return folded.weight, folded.bias


class LayerWriter:
    """Adds layers to stages: in float32, or in int8 when given training windows' features."""

    def __init__(self, network: nn.Module, calibration: NDArray[np.float32] | None) -> None:
        self._calibration = calibration
        self._inputs = {} if calibration is None else _sample_inputs(network, calibration)

    @property
    def int8(self) -> bool:
        return self._calibration is not None

    def features_stage(self, padding: int) -> Stage:
        """An int8 model's features are int16, from which later stages take their own ranges."""
        numbers: dict[str, float] = {"padding": padding}
        if self._calibration is not None:
            numbers["unit"] = feature_unit(self._calibration)
        return Stage("features", numbers, {})

    def add_input_grid(self, stage: Stage, name: str, layer: nn.Conv2d) -> None:
        """A fixed range for the layer's input."""
        if self.int8:
            grid = fit_activations(floats(self._inputs[layer]))
            stage.numbers[f"{name}.input.scale"] = grid.scale
            stage.numbers[f"{name}.input.zero_point"] = grid.zero_point

    def add_linear(
        self,
        stage: Stage,
        name: str,
        layer: nn.Conv2d,
        layout: Layout,
        parameters: tuple[Tensor, Tensor | None] | None = None,
    ) -> None:
        """`parameters` replace the layer's weight and bias, as when batch norm is folded in."""
        weight, bias = parameters or (layer.weight, layer.bias)
        weights = stage.arrays[f"{name}.weight"] = floats(layout(weight))
        if bias is not None:
            stage.arrays[f"{name}.bias"] = floats(bias)
        if self.int8:
            inputs = floats(layout(self._inputs[layer]))
            # A channel of next to no weight must not push its bias past the engine's int32.
            reach = np.ones(len(weights), np.float32) if bias is None else np.abs(floats(bias)) + 1
            smallest = reach / np.float32(max(np.abs(inputs).max(), 1e-3) * _BIAS_STEPS)
            steps, scales = quantize_weights(weights, inputs, smallest)
            stage.arrays.update({f"{name}.weight": steps, f"{name}.weight_scale": scales})


def _sample_inputs(network: nn.Module, calibration: Floats) -> dict[nn.Module, Tensor]:
    """Random patches (n, channels, rows, columns) of what each dense convolution is given."""
    generator = torch.Generator().manual_seed(0)
    share = _SAMPLED_VALUES // len(calibration)
    seen: dict[nn.Module, list[Tensor]] = {
        layer: []
        for layer in network.modules()
        if isinstance(layer, nn.Conv2d) and layer.groups == 1
    }

    def keep(layer: nn.Conv2d, inputs: tuple[Tensor]) -> None:
        every = _patches(layer, inputs[0][0])
        count = max(share // every[0, 0].numel(), 16)
        chosen = torch.randperm(every.shape[0] * every.shape[1], generator=generator)[:count]
        seen[layer].append(every[chosen // every.shape[1], chosen % every.shape[1]])

    with ExitStack() as hooks, torch.no_grad():
        for layer in seen:
            hooks.enter_context(layer.register_forward_pre_hook(keep))
        for features in calibration:
            network(torch.tensor(features[None]))
    return {layer: torch.cat(patches) for layer, patches in seen.items() if patches}


def _patches(layer: nn.Conv2d, image: Tensor) -> Tensor:
    """A view of (channels, H, W) as (rows, columns, channels, kernel rows, kernel columns)."""
    above, beside = map(int, layer.padding)
    padded = nn.functional.pad(image, (beside, beside, above, above))
    for axis in (0, 1):
        padded = padded.unfold(1 + axis, layer.kernel_size[axis], layer.stride[axis])
    return padded.permute(1, 2, 0, 3, 4)
