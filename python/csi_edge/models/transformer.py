"""Attention over patches: ViT-DWT, ViT, BiVTC and both papers' plain Transformers."""

import math

import torch
from torch import Tensor, nn

from csi_edge.features.spec import InputSpec
from csi_edge.models.layers import (
    PatchEmbedding,
    SelfAttention,
    classifier,
    pad_to,
    round_up,
)
from csi_edge.models.network import Network
from csi_edge.models.settings import TransformerSettings

# The ViT-DWT paper pads its own windows to a square, further than the patches need.
PAPER_CANVAS = {(300, 234, 20, 20): (300, 300)}


def _waves(rows: int, columns: int, width: int) -> Tensor:
    """Where the learnt positions start: (1, tokens, width), a slow wave over the grid per channel.

    From small noise, a few hundred windows are too few to learn where a patch lies.
    """
    time = torch.arange(rows)[:, None, None] / rows * torch.randn(width)
    frequency = torch.arange(columns)[:, None] / columns * torch.randn(width)
    return torch.cos(6 * time + 3 * frequency + math.tau * torch.rand(width)).reshape(1, -1, width)


class EncoderLayer(nn.Module):
    """Two residual branches. Each holds its norm first, wherever that is applied."""

    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        width, hidden = settings.width, settings.width * settings.expansion
        inner = width * settings.heads if settings.wide_heads else width
        self.norm_first = settings.norm == "before"
        self.attention = nn.Sequential(
            nn.LayerNorm(width),
            SelfAttention(width, settings.heads, inner),
            nn.Dropout(settings.dropout),
        )
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, hidden),
            nn.GELU() if settings.activation == "gelu" else nn.ReLU(),
            nn.Linear(hidden, width),
            nn.Dropout(settings.dropout),
        )

    def forward(self, x: Tensor) -> Tensor:
        for norm, *layers in (self.attention, self.mlp):
            branch = norm(x) if self.norm_first else x
            for layer in layers:
                branch = layer(branch)
            x = x + branch if self.norm_first else norm(x + branch)
        return x


class Encoder(nn.Module):
    """(B, C, T, F) -> (B, width), the mean of the encoded tokens."""

    def __init__(self, shape: tuple[int, int, int], settings: TransformerSettings) -> None:
        super().__init__()
        channels, packets, subcarriers = shape
        patch = settings.patch_packets, settings.patch_subcarriers or subcarriers
        self.canvas = PAPER_CANVAS.get(
            (packets, subcarriers, *patch),
            (round_up(packets, patch[0]), round_up(subcarriers, patch[1])),
        )
        grid = self.canvas[0] // patch[0], self.canvas[1] // patch[1]
        self.embed = PatchEmbedding(channels, settings.width, patch)
        self.position = nn.Parameter(_waves(*grid, settings.width))
        self.layers = nn.Sequential(*(EncoderLayer(settings) for _ in range(settings.depth)))
        self.norm = nn.LayerNorm(settings.width)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.embed(pad_to(x, *self.canvas)).flatten(2).transpose(1, 2)
        encoded: Tensor = self.norm(self.layers(tokens + self.position))
        return encoded.mean(1)


class Transformer(Network):
    def __init__(self, spec: InputSpec, settings: TransformerSettings) -> None:
        super().__init__()
        channels, packets, subcarriers = spec.feature_shape
        branches = channels if settings.branches else 1
        self.scale = (
            nn.BatchNorm2d(channels, affine=False) if settings.scale_input else nn.Identity()
        )
        self.encoders = nn.ModuleList(
            Encoder((channels // branches, packets, subcarriers), settings) for _ in range(branches)
        )
        self.head = classifier(
            branches * settings.width, settings.head_width, len(spec.labels), settings.dropout
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.scale(x)
        parts = x.split(1, dim=1) if len(self.encoders) > 1 else [x]
        encoded = [encoder(part) for encoder, part in zip(self.encoders, parts, strict=True)]
        logits: Tensor = self.head(torch.cat(encoded, dim=1))
        return logits
