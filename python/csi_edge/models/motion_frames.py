"""MotionNet's front end, which has no weights: subcarriers to bands, and bands to frames."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

FEWEST_SCALES = 6
UNDIRECTED_SCALES = 2  # the slowest ones
NOISE_FLOOR = 1e-6  # of a band's squared change in log amplitude; under any real radio's noise
# These bring each kind of channel to a spread of about 1, so that all fit one int8 range.
USUAL_LOG_ENERGY = -8.0
ENERGY_GAIN = 0.5
DIRECTION_GAIN = 6.0
SHAPE_GAIN = 10.0


class Bands(nn.Module):
    """(B, C, T, subcarriers) -> (B, C, T, count): means of `width` neighbours, from `first` on."""

    def __init__(self, subcarriers: int, about: int) -> None:
        super().__init__()
        self.width = max(1, round(subcarriers / about))
        self.count = subcarriers // self.width
        self.first = subcarriers % self.width // 2

    def forward(self, x: Tensor) -> Tensor:
        kept = x[..., self.first : self.first + self.count * self.width]
        return functional.avg_pool2d(kept, (1, self.width))


class MotionFrames(nn.Module):
    """(B, C, T, bands) -> (B, channels, 1, frames), where a frame is the mean of `hop` packets.

    The channels, each kind ordered by receiver and then by scale or band:

    level: the log energy of the changes at each time scale, over all bands.
    contrast: that level less its mean over the window.
    direction: which way the changes travel across the bands: the sign of the Doppler shift.
    shape: each band's own course, compressed. It alone tells which subcarriers moved.
    """

    def __init__(self, shape: tuple[int, int, int], about: int) -> None:
        super().__init__()
        receivers, packets, bands = shape
        self.hop = min(packets, max(2, round(packets / about)))
        # The slowest scale spans about an eighth of a long window.
        self.scales = max(FEWEST_SCALES, round(math.log2(packets)) - 2)
        self.directed_scales = self.scales - UNDIRECTED_SCALES
        self.first_contrast = receivers * self.scales
        self.first_direction = 2 * self.first_contrast
        self.channels = self.first_direction + receivers * (self.directed_scales + bands)

    def forward(self, x: Tensor) -> Tensor:
        x = x.transpose(2, 3).contiguous()  # time last
        smooth, levels, directions = x, [], []
        for scale in range(self.scales):
            # One step of an undecimated Haar transform.
            lag = 2**scale
            held = _hold(smooth, (lag + 1) // 2, lag // 2)
            earlier, later = held[..., :-lag], held[..., lag:]
            change, smooth = later - earlier, (later + earlier) * 0.5
            energy = (change * change).mean(2, keepdim=True) + NOISE_FLOOR
            # The logarithm comes before the frame's mean, so that one bad packet counts little.
            levels.append(energy.log())
            if scale < self.directed_scales:
                directions.append(_direction(change, energy, max(1, lag // 2)))
        level = (self._frames(torch.cat(levels, 2)) - USUAL_LOG_ENERGY) * ENERGY_GAIN
        direction = self._frames(torch.cat(directions, 2)) * DIRECTION_GAIN
        shape = _centered(self._frames(x)) * SHAPE_GAIN
        kinds = level, _centered(level), direction, shape * (1 + shape.abs()).rsqrt()
        frames = torch.cat([kind.flatten(1, 2) for kind in kinds], 1)[:, :, None]
        return frames.contiguous(memory_format=torch.channels_last)

    def _frames(self, x: Tensor) -> Tensor:
        return functional.avg_pool2d(x, (1, self.hop))


def _direction(change: Tensor, energy: Tensor, delay: int) -> Tensor:
    """From -1 to 1: how much more a band follows the band below it than the band above."""
    if change.shape[2] == 1:
        return torch.zeros_like(energy)
    before, energy_before = (_hold(x, delay, 0)[..., :-delay] for x in (change, energy))
    travel = before[:, :, :-1] * change[:, :, 1:] - before[:, :, 1:] * change[:, :, :-1]
    return travel.mean(2, keepdim=True) / (energy + energy_before)


def _hold(x: Tensor, before: int, after: int) -> Tensor:
    """Lengthened in time by repeating the first and the last packet."""
    parts = x[..., :1].expand(-1, -1, -1, before), x, x[..., -1:].expand(-1, -1, -1, after)
    return torch.cat([part for part in parts if part.shape[3]], 3)


def _centered(x: Tensor) -> Tensor:
    return x - x.mean(3, keepdim=True)
