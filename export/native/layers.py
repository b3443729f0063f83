"""PyTorch layers in the engine's layouts, as float32 or calibrated int8."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from csi_edge.export.native.quantize import (
    ActivationGrid,
    Floats,
    fit_activations,
    quantize_weights,
)
from csi_edge.runtime.native_file import Stage

# Rearranges (n, channels, rows, columns) into the engine's (n, runs, run length). Applied to a
# layer's weights and to patches of its input alike.
Layout = Callable[[Tensor], Tensor]

_SAMPLED_VALUES = 2_000_000  # kept of each layer's input
_BIAS_STEPS = 1 << 28  # the engine's int32 bias must hold the float one


def floats(tensor: Tensor) -> Floats:
    return np.ascontiguousarray(tensor.detach().cpu().numpy(), np.float32)


def add_floats(stage: Stage, name: str, layer: nn.Linear | nn.LayerNorm) -> None:
    stage.arrays[f"{name}.weight"] = floats(layer.weight)
    stage.arrays[f"{name}.bias"] = floats(layer.bias)


class LayerWriter:
    """Adds layers to stages. With calibration features it first samples what each layer sees."""

    def __init__(self, network: nn.Module, calibration: NDArray[np.float32] | None) -> None:
        self._network = network
        self._calibration = calibration
        self._seen: dict[nn.Module, list[Tensor]] = {}

    def observe(self, patches: list[nn.Conv2d], outputs: list[nn.Module]) -> None:
        """Sample the input patches of some layers and the output values of others."""
        if self._calibration is None:
            return
        generator = torch.Generator().manual_seed(0)
        share = _SAMPLED_VALUES // len(self._calibration)

        def keep_patches(layer: nn.Conv2d, inputs: tuple[Tensor], _: Tensor) -> None:
            every = _patches(layer, inputs[0][0])
            count = max(share // every[0, 0].numel(), 16)
            chosen = torch.randperm(every.shape[0] * every.shape[1], generator=generator)[:count]
            self._seen[layer].append(every[chosen // every.shape[1], chosen % every.shape[1]])

        def keep_values(layer: nn.Module, _: object, output: Tensor) -> None:
            chosen = torch.randint(output.numel(), (share,), generator=generator)
            self._seen[layer].append(output.take(chosen))

        self._seen = {layer: [] for layer in (*patches, *outputs)}
        hooks = [layer.register_forward_hook(keep_patches) for layer in patches]
        hooks += [layer.register_forward_hook(keep_values) for layer in outputs]
        with torch.no_grad():
            for features in self._calibration:
                self._network(torch.tensor(features[None]))
        for hook in hooks:
            hook.remove()

    def add_grid(self, stage: Stage, name: str, seen_at: nn.Module | None) -> ActivationGrid | None:
        """Quantise a tensor as sampled at a layer, or the features themselves for None."""
        if self._calibration is None:
            return None
        if seen_at is None:
            values = self._calibration.ravel()
            values = np.random.default_rng(0).choice(values, _SAMPLED_VALUES)
        else:
            values = floats(torch.cat(self._seen[seen_at]))
        grid = fit_activations(values)
        stage.numbers.update({f"{name}.scale": grid.scale, f"{name}.zero_point": grid.zero_point})
        return grid

    def add_linear(
        self,
        stage: Stage,
        name: str,
        layer: nn.Conv2d,
        layout: Layout,
        grid: ActivationGrid | None,
        parameters: tuple[Tensor, Tensor | None] | None = None,
    ) -> None:
        """`parameters` replace the layer's weight and bias, as when batch norm is folded in."""
        weight, bias = parameters or (layer.weight, layer.bias)
        weights = floats(layout(weight))
        biases = np.zeros(len(weights), np.float32) if bias is None else floats(bias)
        if grid is None:
            stage.arrays.update({f"{name}.weight": weights, f"{name}.bias": biases})
            return
        inputs = floats(layout(torch.cat(self._seen[layer])))
        smallest = (np.abs(biases) + 1) / np.float32(grid.scale * _BIAS_STEPS)
        steps, scales = quantize_weights(weights, inputs, smallest)
        # The bias takes up what rounding the weights adds on average.
        drift = ((steps * scales[:, None, None] - weights) * inputs.mean(0)).sum((1, 2))
        stage.arrays[f"{name}.weight"] = steps
        stage.arrays[f"{name}.weight_scale"] = scales
        stage.arrays[f"{name}.bias"] = biases - drift


def _patches(layer: nn.Conv2d, image: Tensor) -> Tensor:
    """A view of (channels, H, W) as (rows, columns, channels, kernel rows, kernel columns)."""
    above, beside = map(int, layer.padding)
    padded = nn.functional.pad(image, (beside, beside, above, above))
    for axis in (0, 1):
        padded = padded.unfold(1 + axis, layer.kernel_size[axis], layer.stride[axis])
    return padded.permute(1, 2, 0, 3, 4)
