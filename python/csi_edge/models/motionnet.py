"""MotionNet, the default model: a vote of small temporal networks on fixed motion features."""

from itertools import cycle, islice

import torch
from torch import Tensor, nn

from csi_edge.models.layers import conv_norm_relu
from csi_edge.models.motion_frames import Bands, MotionFrames, doppler_mixing
from csi_edge.models.settings import MotionNetSettings

# Each tower's first and last kind of channel. Towers that see different things err differently, and
# one that sees the shape leans on what holds at one site only, so every other tower goes without.
VIEWS = (
    ("persistence", "contrast"),
    ("persistence", "shape"),
    ("direction", "level"),
    ("direction", "shape"),
    ("persistence", "level"),
    ("persistence", "shape"),
)


class Tower(nn.Module):
    """Frames (B, channels, 1, frames) -> logits, from the channels in `view` alone."""

    def __init__(self, view: range, classes: int, settings: MotionNetSettings) -> None:
        super().__init__()
        self.view = view
        width, kernel = settings.width, (1, settings.kernel)
        self.layers = nn.Sequential(
            conv_norm_relu(len(view), width, kernel, stride=(1, 1)),
            *(conv_norm_relu(width, width, kernel, (1, 2)) for _ in range(settings.depth - 1)),
        )
        self.dropout = nn.Dropout(settings.dropout)
        self.head = nn.Linear(2 * width, classes)

    def forward(self, frames: Tensor) -> Tensor:
        x = self.layers(frames[:, self.view.start : self.view.stop])
        logits: Tensor = self.head(self.dropout(torch.cat([x.mean((2, 3)), x.amax((2, 3))], 1)))
        return logits


class Committee(nn.Module):
    """Bands (B, C, T, bands) -> logits, the mean of its towers'."""

    def __init__(self, frames: MotionFrames, classes: int, settings: MotionNetSettings) -> None:
        super().__init__()
        self.frames, kinds = frames, frames.kinds
        self.towers = nn.ModuleList(
            Tower(range(kinds[first].start, kinds[last].stop), classes, settings)
            for first, last in islice(cycle(VIEWS), settings.towers)
        )

    def forward(self, bands: Tensor) -> Tensor:
        frames = self.frames(bands)
        return torch.stack([tower(frames) for tower in self.towers]).mean(0)


class MotionNet(nn.Module):
    """Two parts: `bands`, which has no weights, and then `committee`."""

    def __init__(
        self,
        shape: tuple[int, int, int],
        classes: int,
        settings: MotionNetSettings,
        phase_steps: bool = False,
    ) -> None:
        super().__init__()
        planes, packets, subcarriers = shape
        self.bands = Bands(subcarriers, settings.bands)
        mixing = doppler_mixing(self.bands) if phase_steps else None
        frames = MotionFrames((planes, packets, self.bands.count), settings.frames, mixing)
        self.committee = Committee(frames, classes, settings)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.committee(self.bands(x))
        return logits
