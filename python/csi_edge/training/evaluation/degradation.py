"""The test-time degradations of the MSPoolNet paper's table 8, on features (B, C, T, F).

They are defined so that they mean the same under any scaling: noise is relative to how much the
window varies in time, and a lost subcarrier stays at its mean. On standardised input that is plain
noise of the given deviation, and zeros.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from csi_edge.training.augmentation import lose_subcarriers, shift_in_time


def add_noise(batch: Tensor, sigma: float, generator: Generator) -> Tensor:
    spread = (batch - batch.mean(2, keepdim=True)).square().mean((2, 3), keepdim=True).sqrt()
    return batch + sigma * spread * torch.randn(batch.shape, generator=generator)


def drop_subcarriers(batch: Tensor, share: float, generator: Generator) -> Tensor:
    columns = batch.shape[3]
    ranks = torch.rand(len(batch), columns, generator=generator).argsort(1)
    return lose_subcarriers(batch, ranks < round(share * columns))


def mask_band(batch: Tensor, width: float, generator: Generator) -> Tensor:
    columns = batch.shape[3]
    first = torch.randint(max(1, columns - int(width) + 1), (len(batch), 1), generator=generator)
    offsets = torch.arange(columns) - first
    return lose_subcarriers(batch, (offsets >= 0) & (offsets < width))


def shift(batch: Tensor, packets: float, generator: Generator) -> Tensor:
    directions = 2 * torch.randint(2, (len(batch),), generator=generator) - 1
    return shift_in_time(batch, directions * int(packets))


class Degradation(NamedTuple):
    apply: Callable[[Tensor, float, Generator], Tensor]
    levels: tuple[float, ...]


DEGRADATIONS = {
    "noise": Degradation(add_noise, (0.05, 0.10, 0.15)),
    "subcarrier_dropout": Degradation(drop_subcarriers, (0.02, 0.05, 0.10)),
    "frequency_mask": Degradation(mask_band, (8, 16, 24)),
    "time_shift": Degradation(shift, (10, 20, 30)),
}
