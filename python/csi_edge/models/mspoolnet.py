"""MSPoolNet: a strided stem, a temporal gate, patches and pooling blocks (equations 6-13)."""

from math import ceil

import torch
from torch import Tensor, nn
from torch.nn import functional

from csi_edge.features.spec import InputSpec
from csi_edge.models.layers import (
    ChannelNorm,
    DropPath,
    PatchEmbedding,
    SelfAttention,
)
from csi_edge.models.network import Network
from csi_edge.models.settings import MSPoolNetSettings


class TemporalGate(nn.Module):
    """One weight between 0 and 1 for each time row (equations 7-8)."""

    def __init__(self, rows: int, bottleneck: int) -> None:
        super().__init__()
        self.reduce = nn.Linear(rows, bottleneck)
        self.expand = nn.Linear(bottleneck, rows)
        nn.init.zeros_(self.expand.weight)
        nn.init.zeros_(self.expand.bias)

    def forward(self, x: Tensor) -> Tensor:
        """(B, C, T, F) -> (B, T)."""
        # The gradient of `mean` is laid out channels first, which slows every layer before it.
        level = x.sum((1, 3)) / (x.shape[1] * x.shape[3]) if self.training else x.mean((1, 3))
        return torch.sigmoid(self.expand(functional.gelu(self.reduce(level))))


class PoolMixer(nn.Module):
    """The residual branch of equation 11."""

    def __init__(self, kernel: int) -> None:
        super().__init__()
        self.pool = nn.AvgPool2d(kernel, stride=1, padding=kernel // 2, count_include_pad=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.pooled(x) - x

    def pooled(self, x: Tensor) -> Tensor:
        # CUDA's backward pass forgets the padding when the input has its channels last.
        pooled: Tensor = self.pool(x if x.is_cpu else x.contiguous())
        return pooled


class AttentionMixer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = SelfAttention(width, heads)

    def forward(self, x: Tensor) -> Tensor:
        tokens: Tensor = self.attention(self.norm(x.flatten(2).transpose(1, 2)))
        return tokens.transpose(1, 2).reshape(x.shape)


class PoolingBlock(nn.Module):
    """Token mixer, then channel MLP (equations 11-12)."""

    def __init__(self, settings: MSPoolNetSettings) -> None:
        super().__init__()
        width, hidden = settings.width, settings.width * settings.expansion
        self.mixer = (
            PoolMixer(settings.mixer_kernel)
            if settings.mixer == "pool"
            else AttentionMixer(width, settings.heads)
        )
        self.norm = ChannelNorm(width)
        self.expand = nn.Conv2d(width, hidden, 1)
        self.depthwise = nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden)
        self.project = nn.Conv2d(hidden, width, 1)
        self.drop_path = DropPath(settings.drop_path)

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(self.mixer, PoolMixer) and not self.training:
            x = self.mixer.pooled(x)  # x + (pool(x) - x), in a form that quantises without loss
        else:
            x = x + self.drop_path(self.mixer(x))
        hidden = functional.hardswish(self.depthwise(self.expand(self.norm(x))))
        output: Tensor = x + self.drop_path(self.project(hidden))
        return output


def _stem(channels: int, settings: MSPoolNetSettings) -> nn.Sequential:
    first, second = settings.stem_channels
    return nn.Sequential(
        nn.Conv2d(channels, first, 3, settings.first_stride, padding=1, bias=False),
        nn.BatchNorm2d(first),
        nn.GELU(),
        nn.Conv2d(first, second, 3, settings.second_stride, padding=1, bias=False),
        nn.BatchNorm2d(second),
        nn.GELU(),
    )


class MSPoolNet(Network):
    def __init__(self, spec: InputSpec, settings: MSPoolNetSettings) -> None:
        super().__init__()
        channels, packets, subcarriers = spec.feature_shape
        time_stride = settings.first_stride[0] * settings.second_stride[0]
        frequency_stride = settings.first_stride[1] * settings.second_stride[1]
        patch_rows, patch_columns = settings.patch
        if not settings.stem:
            patch_rows, patch_columns = patch_rows * time_stride, patch_columns * frequency_stride
            time_stride = frequency_stride = 1
        rows, columns = ceil(packets / time_stride), ceil(subcarriers / frequency_stride)
        patch = min(patch_rows, rows), min(patch_columns, columns)
        grid = rows // patch[0], ceil(columns / patch[1])

        self.settings = settings
        self.padding = grid[1] * patch[1] * frequency_stride - subcarriers  # zeros on the right
        self.stem = _stem(channels, settings) if settings.stem else nn.Sequential()
        self.gate = TemporalGate(rows, settings.gate_bottleneck) if settings.gate else None
        stem_channels = settings.stem_channels[1] if settings.stem else channels
        self.embed = PatchEmbedding(stem_channels, settings.width, patch)
        self.position = nn.Parameter(torch.empty(1, settings.width, *grid))
        nn.init.trunc_normal_(self.position, std=0.02)
        self.blocks = nn.Sequential(*(PoolingBlock(settings) for _ in range(settings.depth)))
        self.token_norm = ChannelNorm(settings.width)
        self.head_norm = nn.LayerNorm(settings.width)
        self.head = nn.Linear(settings.width, len(spec.labels))

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(functional.pad(x, (0, self.padding)) if self.padding else x)
        if self.gate is not None:
            x = x * self.gate(x)[:, None, :, None]
        x = self.blocks(self.embed(x) + self.position)
        logits: Tensor = self.head(self.head_norm(self.token_norm(x).mean((2, 3))))
        return logits
