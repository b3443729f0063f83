"""The recurrent baselines: LSTM, BiLSTM and ConvLSTM."""

import torch
from torch import Tensor, nn

from csi_edge.features.spec import InputSpec
from csi_edge.models.layers import conv_norm_relu, pad_to, round_up
from csi_edge.models.network import Network
from csi_edge.models.settings import ConvLstmSettings, LstmSettings


class Lstm(Network):
    """A step is one packet of every receiver. The head sees each direction's final state."""

    def __init__(self, spec: InputSpec, settings: LstmSettings) -> None:
        super().__init__()
        channels, _, subcarriers = spec.feature_shape
        self.lstm = nn.LSTM(
            channels * subcarriers,
            settings.width,
            batch_first=True,
            bidirectional=settings.bidirectional,
        )
        self.head = nn.Linear(settings.width * (1 + settings.bidirectional), len(spec.labels))
        # With forget gates half shut, as they start otherwise, no gradient spans 450 packets.
        for name, bias in self.lstm.named_parameters():
            if name.startswith("bias_hh"):
                bias.data[settings.width : 2 * settings.width] = torch.linspace(
                    1, 6, settings.width
                )

    def forward(self, x: Tensor) -> Tensor:
        _, (final, _) = self.lstm(x.transpose(1, 2).flatten(2))
        logits: Tensor = self.head(final.transpose(0, 1).flatten(1))
        return logits


class ConvLstm(Network):
    """A step is a frame of a few rows of the stem's output; the gates are 3 x 3 convolutions."""

    def __init__(self, spec: InputSpec, settings: ConvLstmSettings) -> None:
        super().__init__()
        first, second = settings.stem_channels
        kernel = settings.stride[0] | 1, settings.stride[1] | 1
        self.frame_rows = settings.frame_rows
        self.stem = nn.Sequential(
            conv_norm_relu(spec.feature_shape[0], first, kernel, settings.stride),
            conv_norm_relu(first, second, kernel, settings.stride),
        )
        self.input_gates = nn.Conv2d(second, 4 * settings.width, 3, padding=1)
        self.state_gates = nn.Conv2d(settings.width, 4 * settings.width, 3, padding=1, bias=False)
        self.head = nn.Linear(settings.width, len(spec.labels))

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        x = pad_to(x, round_up(x.shape[2], self.frame_rows), x.shape[3])
        x = self.input_gates(x)
        first, *later = x.split(self.frame_rows, dim=2) if x.shape[2] > self.frame_rows else [x]
        state, cell = _step(first, None)
        for gates in later:
            state, cell = _step(gates + self.state_gates(state), cell)
        logits: Tensor = self.head(state.mean((2, 3)))
        return logits


def _step(gates: Tensor, cell: Tensor | None) -> tuple[Tensor, Tensor]:
    write, keep, read, candidate = gates.chunk(4, dim=1)
    written = write.sigmoid() * candidate.tanh()
    cell = written if cell is None else written + (keep + 1).sigmoid() * cell
    return read.sigmoid() * cell.tanh(), cell
