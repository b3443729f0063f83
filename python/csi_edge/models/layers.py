"""Layers that several networks share, written with operations that ONNX and TFLite both have."""

from copy import deepcopy
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

AnyModule = TypeVar("AnyModule", bound=nn.Module)


def pad_to(x: Tensor, rows: int, columns: int) -> Tensor:
    """Append zeros to the last two axes."""
    if x.shape[-2:] == (rows, columns):
        return x
    return functional.pad(x, (0, columns - x.shape[-1], 0, rows - x.shape[-2]))


def round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def conv_norm_relu(
    channels: int, width: int, kernel: tuple[int, int], stride: tuple[int, int]
) -> nn.Module:
    padding = kernel[0] // 2, kernel[1] // 2
    convolution = nn.Conv2d(channels, width, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU())


def classifier(width: int, hidden: int | None, classes: int, dropout: float) -> nn.Module:
    if hidden is None:
        return nn.Sequential(nn.Dropout(dropout), nn.Linear(width, classes))
    return nn.Sequential(
        nn.Linear(width, hidden), nn.ReLU(), classifier(hidden, None, classes, dropout)
    )


class PatchEmbedding(nn.Conv2d):
    """A convolution whose stride is its kernel. Rows that fill no patch are dropped."""

    def __init__(self, channels: int, width: int, patch: tuple[int, int]) -> None:
        super().__init__(channels, width, patch, stride=patch)

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        # The same sums as one matrix product, whose gradient takes a CPU half the time.
        rows, columns = self.kernel_size
        cells = input.permute(0, 2, 3, 1)[:, : input.shape[2] // rows * rows]
        across, run = cells.shape[2] // columns, columns * self.in_channels
        patches = cells.reshape(len(cells), -1, rows, across, run).transpose(2, 3).flatten(3)
        weight = self.weight.permute(0, 2, 3, 1).flatten(1)
        return functional.linear(patches, weight, self.bias).permute(0, 3, 1, 2)


class ChannelNorm(nn.LayerNorm):
    """Layer normalisation over the channels of (B, C, H, W)."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class DropPath(nn.Module):
    """Stochastic depth: in training, drop a residual branch for some windows of the batch."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.keep = 1 - rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.keep == 1:
            return x
        mask = x.new_empty(len(x), *[1] * (x.ndim - 1)).bernoulli_(self.keep)
        return x * (mask / self.keep)


class SelfAttention(nn.Module):
    """Multi-head self-attention over (B, tokens, width). The heads share `inner` values."""

    def __init__(self, width: int, heads: int, inner: int | None = None) -> None:
        super().__init__()
        self.heads, inner = heads, inner or width
        self.query = nn.Linear(width, inner)
        self.key = nn.Linear(width, inner)
        self.value = nn.Linear(width, inner)
        self.output = nn.Linear(inner, width)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            layer(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value)
        output: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return output


class FoldedAttention(nn.Module):
    """The same function as a `SelfAttention` whose heads each have the full width, in fewer steps.

    A head's key matrix moves into its query, and its value matrix into the output. The tokens are
    then every head's keys and values. The key's bias adds the same to all of a query's scores.
    """

    @torch.no_grad()
    def __init__(self, wide: SelfAttention) -> None:
        super().__init__()
        width, inner = wide.query.in_features, wide.query.out_features
        query, key, value = (
            layer.weight.view(-1, width, width) for layer in (wide.query, wide.key, wide.value)
        )
        output = wide.output.weight.view(width, -1, width)
        self.query, self.output = deepcopy(wide.query), deepcopy(wide.output)
        self.query.weight.copy_((key.mT @ query).view(inner, width))
        self.query.bias.copy_((key.mT @ wide.query.bias.view(-1, width, 1)).flatten())
        self.output.weight.copy_(torch.einsum("ohv,hvi->ohi", output, value).flatten(1))
        self.output.bias.copy_(wide.output(wide.value.bias))

    def forward(self, x: Tensor) -> Tensor:
        batch, tokens, width = x.shape
        queries = self.query(x).reshape(batch, 1, -1, width)
        mixed = functional.scaled_dot_product_attention(queries, x[:, None], x[:, None])
        output: Tensor = self.output(mixed.reshape(batch, tokens, -1))
        return output


def with_folded_heads(network: AnyModule) -> AnyModule:
    """A copy for export if any attention can be folded, and else the network itself."""
    names = [
        name
        for name, layer in network.named_modules()
        if type(layer) is SelfAttention
        and layer.query.out_features == layer.heads * layer.query.in_features
    ]
    folded = deepcopy(network) if names else network
    for name in names:
        wide = folded.get_submodule(name)
        assert isinstance(wide, SelfAttention)
        folded.set_submodule(name, FoldedAttention(wide).eval())
    return folded
