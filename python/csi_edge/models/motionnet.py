"""MotionNet, the default model: a vote of small temporal networks on fixed motion features."""

import torch
from torch import Tensor, nn

from csi_edge.models.layers import conv_norm_relu
from csi_edge.models.motion_frames import Bands, MotionFrames
from csi_edge.models.settings import MotionNetSettings


class Tower(nn.Module):
    """Frames (B, channels, 1, frames) -> (B, 2 * classes), from the channels in `view` alone.

    The second half of the logits is for each class played backwards, and only training reads it.
    """

    def __init__(self, view: range, classes: int, settings: MotionNetSettings) -> None:
        super().__init__()
        self.view = view
        width, kernel = settings.width, (1, settings.kernel)
        self.layers = nn.Sequential(
            conv_norm_relu(len(view), width, kernel, stride=(1, 1)),
            *(conv_norm_relu(width, width, kernel, (1, 2)) for _ in range(settings.depth - 1)),
        )
        self.dropout = nn.Dropout(settings.dropout)
        self.head = nn.Linear(2 * width, 2 * classes)

    def forward(self, frames: Tensor) -> Tensor:
        x = self.layers(frames[:, self.view.start : self.view.stop])
        logits: Tensor = self.head(self.dropout(torch.cat([x.mean((2, 3)), x.amax((2, 3))], 1)))
        return logits


class Committee(nn.Module):
    """Bands (B, C, T, bands) -> logits, the mean of its towers'."""

    def __init__(
        self, shape: tuple[int, int, int], classes: int, settings: MotionNetSettings
    ) -> None:
        super().__init__()
        self.classes = classes
        self.frames = frames = MotionFrames(shape, settings.frames)
        # A tower that sees every channel leans on what holds at one site only, so the first is
        # given just the energies.
        views = range(frames.first_direction), range(frames.channels)
        self.towers = nn.ModuleList(Tower(view, classes, settings) for view in views)

    def forward(self, bands: Tensor) -> Tensor:
        frames = self.frames(bands)
        return torch.stack([tower(frames)[:, : self.classes] for tower in self.towers]).mean(0)


class MotionNet(nn.Module):
    """Two parts: `bands`, which has no weights, and then `committee`."""

    def __init__(
        self, shape: tuple[int, int, int], classes: int, settings: MotionNetSettings
    ) -> None:
        super().__init__()
        receivers, packets, subcarriers = shape
        self.bands = Bands(subcarriers, settings.bands)
        self.committee = Committee((receivers, packets, self.bands.count), classes, settings)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.committee(self.bands(x))
        return logits
