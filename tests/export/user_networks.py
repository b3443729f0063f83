"""Networks in the many styles that users write, each built as Class(shape, classes)."""

import math

import torch
from torch import nn
from torch.nn import functional


def sequence(x):
    """(B, C, T, F) -> (B, T, C * F)."""
    return x.permute(0, 2, 1, 3).flatten(2)


class InvertedResidual(nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        self.expand = nn.Sequential(nn.Conv2d(width, hidden, 1), nn.BatchNorm2d(hidden), nn.ReLU6())
        self.depthwise = nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden, bias=False)
        self.squeeze = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(hidden, 6, 1), nn.SiLU(), nn.Conv2d(6, hidden, 1)
        )
        self.project = nn.Sequential(nn.Conv2d(hidden, width, 1), nn.BatchNorm2d(width))

    def forward(self, x):
        hidden = functional.hardswish(self.depthwise(self.expand(x)))
        out = self.project(hidden * functional.hardsigmoid(self.squeeze(hidden)))
        out += x
        return out


class Mobile(nn.Sequential):
    """Depthwise and grouped convolutions, with squeeze and excitation."""

    def __init__(self, shape, classes):
        super().__init__(
            nn.Conv2d(shape[0], 24, 3, 2, 1),
            nn.LeakyReLU(0.1, inplace=True),
            InvertedResidual(24, 72),
            nn.Conv2d(24, 48, (5, 3), 2, (2, 1), groups=24),
            nn.PReLU(48),
            nn.Conv2d(48, 64, 3, 2, groups=8),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d((3, 2)),
            nn.Flatten(),
            nn.Dropout(),
            nn.Linear(384, classes),
        )


class Residual(nn.Module):
    """Blocks of two convolutions, each beside a shortcut."""

    def __init__(self, shape, classes):
        super().__init__()
        self.stem = nn.Sequential(*self.unit(shape[0], 16, 5, 2), nn.ReLU(), nn.MaxPool2d(2))
        steps = [(16, 32), (32, 64)]
        self.blocks = nn.ModuleList(
            nn.Sequential(*self.unit(a, b, 3, 2), nn.ReLU(), *self.unit(b, b, 3, 1))
            for a, b in steps
        )
        self.shortcuts = nn.ModuleList(nn.Sequential(*self.unit(a, b, 1, 2)) for a, b in steps)
        self.head = nn.Linear(64, classes)

    @staticmethod
    def unit(inputs, outputs, size, stride):
        return nn.Conv2d(inputs, outputs, size, stride, size // 2), nn.BatchNorm2d(outputs)

    def forward(self, x):
        x = self.stem(x)
        for block, shortcut in zip(self.blocks, self.shortcuts, strict=True):
            x = functional.relu(block(x) + shortcut(x))
        return self.head(x.mean((2, 3)))


class Separable(nn.Sequential):
    def __init__(self, shape, classes):
        layers = [nn.Conv2d(shape[0], 32, 3, 2, 1), nn.ReLU6()]
        for inputs, outputs, stride in ((32, 64, 2), (64, 64, 1), (64, 128, 2), (128, 128, 1)):
            layers += [
                nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs),
                nn.BatchNorm2d(inputs),
            ]
            layers += [
                nn.ReLU6(),
                nn.Conv2d(inputs, outputs, 1),
                nn.BatchNorm2d(outputs),
                nn.ReLU6(),
            ]
        super().__init__(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, classes))


class Dilated(nn.Module):
    def __init__(self, shape, classes):
        super().__init__()
        self.first = nn.Conv1d(shape[0] * shape[2], 64, 1)
        self.layers = nn.ModuleList(
            nn.Conv1d(64, 64, 3, padding=d, dilation=d) for d in (1, 2, 4, 8)
        )
        self.head = nn.Linear(64, classes)

    def forward(self, x):
        x = self.first(x.transpose(2, 3).flatten(1, 2))
        for layer in self.layers:
            x = x + functional.gelu(layer(x))
        return self.head(x.amax(2))


class Temporal(nn.Module):
    """Causal and dilated convolutions along time, with weight norm."""

    def __init__(self, shape, classes):
        super().__init__()
        self.first = nn.Conv1d(shape[0] * shape[2], 40, 4, padding="same")
        self.layers = nn.ModuleList(
            nn.utils.parametrizations.weight_norm(nn.Conv1d(40, 40, 3, padding=2 * d, dilation=d))
            for d in (1, 4)
        )
        self.gate = nn.Conv1d(40, 80, 2, dilation=8)
        self.pool = nn.Sequential(nn.MaxPool1d(2), nn.AvgPool1d(3, 2, 1), nn.AdaptiveMaxPool1d(2))
        self.head = nn.Linear(120, classes)

    def forward(self, x):
        x = self.first(sequence(x).transpose(1, 2))
        for layer in self.layers:
            x = torch.relu(x + torch.relu(layer(x)[:, :, : x.size(2)]))
        filtered, gate = self.gate(functional.pad(x, (8, 0))).chunk(2, 1)
        x = filtered.tanh() * gate.sigmoid()
        return self.head(torch.cat([self.pool(x).flatten(1), x[:, :, -1]], 1))


class Inception(nn.Module):
    """Branches of odd widths, batch norm after the activation, and every kind of pooling."""

    def __init__(self, shape, classes):
        super().__init__()
        self.shrink = nn.AvgPool2d(2)
        self.branches = nn.ModuleList(
            [
                nn.Conv2d(shape[0], 5, (7, 1), padding=(3, 0)),
                nn.Conv2d(shape[0], 18, 3, padding=2, dilation=2, padding_mode="reflect"),
                nn.Sequential(nn.MaxPool2d(3, 1, 1), nn.Conv2d(shape[0], 9, 1)),
            ]
        )
        self.rest = nn.Sequential(
            nn.ELU(),
            nn.BatchNorm2d(32),
            nn.ZeroPad2d((0, 1, 2, 0)),
            nn.Conv2d(32, 20, 3),
            nn.MaxPool2d(3, 2, ceil_mode=True),
            nn.ReLU(),
            nn.Conv2d(20, 20, 1),
            nn.AvgPool2d(3, 2, 1, count_include_pad=False),
            nn.GroupNorm(4, 20),
            nn.Flatten(),
            nn.LazyLinear(33),
            nn.BatchNorm1d(33),
            nn.Tanh(),
            nn.Linear(33, classes),
            nn.LogSoftmax(1),
        )

    def forward(self, x):
        x = self.shrink(x)
        return self.rest(torch.cat([branch(x) for branch in self.branches], dim=1))


class Bidirectional(nn.Module):
    """Two LSTM layers with time first, attention pooling, and then a GRU without biases."""

    def __init__(self, shape, classes):
        super().__init__()
        self.lstm = nn.LSTM(shape[0] * shape[2], 20, 2, dropout=0.1, bidirectional=True)
        self.gru = nn.GRU(40, 32, batch_first=True, bias=False, bidirectional=True)
        self.score, self.head = nn.Linear(40, 1), nn.Linear(40 + 64 + 40, classes)

    def forward(self, x):
        start = torch.zeros(4, x.size(0), 20, device=x.device)
        states = self.lstm(sequence(x)[:, ::4].transpose(0, 1), (start, start))[0].transpose(0, 1)
        pooled = torch.bmm(self.score(states).softmax(1).transpose(1, 2), states).squeeze(1)
        final = self.gru(states)[1]
        return self.head(torch.cat([pooled, final[-2], final[-1], states.max(1).values], -1))


class EachReceiver(nn.Module):
    """Receivers moved into the batch, on amplitudes that it standardises itself."""

    def __init__(self, shape, classes):
        super().__init__()
        self.convolution = nn.Conv1d(shape[2], 32, 5, 4)
        self.gru, self.head = nn.GRU(32, 24, batch_first=True), nn.Linear(24, classes)

    def forward(self, x):
        batch, receivers, packets, subcarriers = x.shape
        x = torch.log(x.abs() + 1e-3)
        x = (x - x.mean(2, keepdim=True)) / (x.std(2, keepdim=True) + 1e-6)
        x = self.convolution(x.reshape(-1, packets, subcarriers).permute(0, 2, 1))
        last = self.gru(functional.gelu(x, approximate="tanh").mT)[0][:, -1]
        return self.head(last.view(batch, receivers, -1).sum(1))


class StockEncoder(nn.Module):
    """PyTorch's own Transformer encoder, with a class token and fixed positions."""

    def __init__(self, shape, classes):
        super().__init__()
        self.embed = nn.Linear(shape[0] * shape[2] * 2, 64)
        self.token = nn.Parameter(torch.randn(1, 1, 64))
        self.register_buffer("positions", torch.sin(torch.arange(64_000.0)).view(1, -1, 64))
        layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, 2), nn.Linear(64, classes)

    def forward(self, x):
        x = self.embed(sequence(x).reshape(len(x), x.shape[2] // 2, -1)) * math.sqrt(2)
        x = torch.cat([self.token.expand(len(x), -1, -1), x], 1)
        return self.head(self.encoder(x + self.positions[:, : x.size(1)])[:, 0])


class HandWrittenAttention(nn.Module):
    """By matmul with a mask, by einsum, by MultiheadAttention, and causally with time first."""

    def __init__(self, shape, classes):
        super().__init__()
        self.embed = nn.Conv2d(shape[0], 36, (8, 16), (8, 16))
        self.norm, self.qkv = nn.LayerNorm(36), nn.Linear(36, 108)
        self.stock = nn.MultiheadAttention(36, 2, batch_first=True)
        layer = nn.TransformerEncoderLayer(36, 3, 50, activation="gelu", norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, 1, enable_nested_tensor=False)
        self.head = nn.Linear(36, classes)

    def forward(self, x):
        x = self.embed(x).flatten(2).transpose(1, 2)
        batch, count, _ = x.shape
        q, k, v = self.qkv(self.norm(x)).reshape(batch, count, 3, 3, 12).permute(2, 0, 3, 1, 4)
        later = torch.ones(count, count).triu(1).bool()
        scores = (q @ k.transpose(-2, -1) / math.sqrt(12)).masked_fill(later, -math.inf)
        first = scores.softmax(-1) @ v
        shares = torch.softmax(torch.einsum("bhid,bhjd->bhij", k, q) * 0.3, dim=-1)
        second = torch.einsum("bhij,bhjd->bhid", shares, v)
        x = x + (first - second).transpose(1, 2).reshape(x.shape)
        x = x + self.stock(x, x, x)[0]
        return self.head(self.encoder(x.transpose(0, 1), mask=later).mean(0))


class Perceptron(nn.Module):
    """It mixes along time, and views the window in an order that no axis has."""

    def __init__(self, shape, classes):
        super().__init__()
        self.along_time = nn.Linear(shape[1], 8)
        self.mixing = nn.Parameter(torch.randn(shape[1], 5) / 8)
        self.wide = nn.Linear(math.prod(shape), 24)
        self.head = nn.Linear(24 + 8 + 5, classes)

    def forward(self, x):
        timed = self.along_time(x.transpose(2, 3)).amax((1, 2))
        viewed = (x.view(len(x), -1, x.size(2)) @ self.mixing).pow(2).mean(1).sqrt()
        return self.head(torch.cat([self.wide(x.flatten(1)).sigmoid(), timed, viewed], 1))


class Cumulative(nn.Module):
    """The engine has no stage for it."""

    def __init__(self, shape, classes):
        super().__init__()
        self.gru = nn.GRU(shape[0] * shape[2], 32, batch_first=True)
        self.head = nn.Linear(32, classes)

    def forward(self, x):
        return self.head(self.gru(sequence(x)[:, ::10].cumsum(1))[1][-1])


NETWORKS = (
    *(Residual, Separable, Dilated, Mobile, Temporal, Inception, Bidirectional, EachReceiver),
    *(StockEncoder, HandWrittenAttention, Perceptron),
)
