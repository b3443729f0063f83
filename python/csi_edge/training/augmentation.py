"""Random changes to a training batch (B, C, T, F) that leave its labels true.

Each draws from PyTorch's CPU generator, which the trainer seeds, and may work in place.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from csi_edge.errors import InputError

Augmentation = Callable[[Tensor], Tensor]
LONGEST_SHIFT = 0.08  # of the window
LARGEST_STRETCH = 0.2  # of its duration
LARGEST_WARP, WARP_KNOTS = 0.05, 5  # how far each part may run ahead or behind, of the window
LARGEST_LOG_SCALE = 0.3
OUTAGE_SHARE = 0.2  # of the windows
LONGEST_OUTAGE = 0.2  # of the packets or of the subcarriers


def shift_in_time(batch: Tensor, packets: Tensor) -> Tensor:
    """Delay each window by its own number of packets, holding the first or last packet."""
    length = batch.shape[2]
    return _take_packets(batch, (torch.arange(length) - packets[:, None]).clamp(0, length - 1))


def shift(batch: Tensor) -> Tensor:
    longest = round(LONGEST_SHIFT * batch.shape[2])
    return shift_in_time(batch, torch.randint(-longest, longest + 1, (len(batch),)))


def warp(batch: Tensor) -> Tensor:
    """Another start, speed and rhythm. Packets are taken whole, as blending would hide noise."""
    windows, last = len(batch), batch.shape[2] - 1
    knots = torch.linspace(-0.5, 0.5, WARP_KNOTS) * (1 + _uniform(LARGEST_STRETCH, windows, 1))
    knots += 0.5 + _uniform(LONGEST_SHIFT, windows, 1) + _uniform(LARGEST_WARP, *knots.shape)
    places = functional.interpolate(knots[:, None], last + 1, mode="linear", align_corners=True)
    return take_mirrored(batch, places[:, 0])


def take_mirrored(batch: Tensor, places: Tensor) -> Tensor:
    """The packets at `places` (B, T), from 0 to 1. Those beyond a window's ends turn back."""
    mirrored = 1 - (1 - places.abs()).abs()
    return _take_packets(batch, (mirrored * (batch.shape[2] - 1)).round().long())


def scale(batch: Tensor) -> Tensor:
    """A stronger or weaker motion at each receiver, for features that are centred in time."""
    return batch * _uniform(LARGEST_LOG_SCALE, *batch.shape[:2], 1, 1).exp().to(batch.device)


def gap(batch: Tensor) -> Tensor:
    """Lost packets, which resampling replaces by a packet that came."""
    length = batch.shape[2]
    lost = _outages(len(batch), length)
    held = lost.byte().argmax(1, keepdim=True)
    return _take_packets(batch, torch.where(lost, held, torch.arange(length)))


def notch(batch: Tensor) -> Tensor:
    """Neighbouring subcarriers that show nothing."""
    return lose_subcarriers(batch, _outages(len(batch), batch.shape[3]).to(batch.device))


def lose_subcarriers(batch: Tensor, lost: Tensor) -> Tensor:
    """Hold at their mean the columns that `lost` (B, F) marks."""
    return torch.where(lost[:, None, None, :], batch.mean(2, keepdim=True), batch)


def _outages(windows: int, length: int) -> Tensor:
    """(windows, length): one stretch of True in some of the rows."""
    middle, reach, chance = torch.rand(3, windows, 1)
    distance = (torch.linspace(0, 1, length) - middle).abs()
    return torch.logical_and(distance < reach * LONGEST_OUTAGE / 2, chance < OUTAGE_SHARE)


def _take_packets(batch: Tensor, rows: Tensor) -> Tensor:
    windows = torch.arange(len(batch), device=batch.device)[:, None]
    return batch.permute(0, 2, 3, 1)[windows, rows.to(batch.device)].permute(0, 3, 1, 2)


def _uniform(reach: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-reach, reach)


AUGMENTATIONS: dict[str, Augmentation] = {
    augment.__name__: augment for augment in (shift, warp, scale, gap, notch)
}


def find_augmentations(names: Sequence[str]) -> list[Augmentation]:
    for name in names:
        if name not in AUGMENTATIONS:
            raise InputError(
                f"there is no augmentation {name!r}; there are {', '.join(AUGMENTATIONS)}"
            )
    return [AUGMENTATIONS[name] for name in names]
