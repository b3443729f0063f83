"""The convolutional baselines: CNN, CNN-LSTM and RoboDSTAN."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from csi_edge.features.spec import InputSpec
from csi_edge.models.layers import SelfAttention, classifier, conv_norm_relu
from csi_edge.models.network import Network
from csi_edge.models.settings import CnnSettings, RoboDstanSettings


class Cnn(Network):
    def __init__(self, spec: InputSpec, settings: CnnSettings) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv_norm_relu(
                spec.feature_shape[0], settings.channels[0], kernel=(5, 5), stride=(4, 4)
            ),
            *(
                conv_norm_relu(*pair, kernel=(3, 3), stride=(2, 2))
                for pair in pairwise(settings.channels)
            ),
        )
        width = settings.channels[-1]
        self.lstm = None
        if settings.lstm_layers:
            self.lstm = nn.LSTM(width, settings.lstm_width, settings.lstm_layers, batch_first=True)
            width = settings.lstm_width
        self.head = classifier(width, None, len(spec.labels), settings.dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = self.layers(x)
        x = x.mean((2, 3)) if self.lstm is None else self.lstm(x.mean(3).transpose(1, 2))[0][:, -1]
        logits: Tensor = self.head(x)
        return logits


class TemporalStream(nn.Module):
    """One receiver's (B, T, F) -> (B, width): convolutions along time, then self-attention."""

    def __init__(self, subcarriers: int, settings: RoboDstanSettings) -> None:
        super().__init__()
        first, second, width = settings.channels
        self.layers = nn.Sequential(
            conv_norm_relu(subcarriers, first, kernel=(3, 1), stride=(2, 1)),
            conv_norm_relu(first, second, kernel=(5, 1), stride=(2, 1)),
            conv_norm_relu(second, width, kernel=(5, 1), stride=(2, 1)),
        )
        self.attention = nn.Sequential(nn.LayerNorm(width), SelfAttention(width, settings.heads))

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.layers(x.transpose(1, 2)[..., None]).flatten(2).transpose(1, 2)
        attended: Tensor = tokens + self.attention(tokens)
        return attended.mean(1)


class RoboDstan(Network):
    def __init__(self, spec: InputSpec, settings: RoboDstanSettings) -> None:
        super().__init__()
        channels, _, subcarriers = spec.feature_shape
        self.streams = nn.ModuleList(TemporalStream(subcarriers, settings) for _ in range(channels))
        self.head = classifier(
            channels * settings.channels[-1],
            settings.head_width,
            len(spec.labels),
            settings.dropout,
        )

    def forward(self, x: Tensor) -> Tensor:
        encoded = [stream(x[:, channel]) for channel, stream in enumerate(self.streams)]
        logits: Tensor = self.head(torch.cat(encoded, dim=1))
        return logits
