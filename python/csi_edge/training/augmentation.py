"""Random changes to a training batch (B, C, T, F) that leave its labels true.

Each draws from PyTorch's CPU generator, which the trainer seeds, and may work in place.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from csi_edge.errors import InputError

Augmentation = Callable[[Tensor], Tensor]
LONGEST_SHIFT = 0.08  # of the window


def shift_in_time(batch: Tensor, packets: Tensor) -> Tensor:
    """Delay each window by its own number of packets, holding the first or last packet."""
    length = batch.shape[2]
    rows = (torch.arange(length) - packets[:, None]).clamp(0, length - 1).to(batch.device)
    windows = torch.arange(len(batch), device=batch.device)[:, None]
    return batch.permute(0, 2, 3, 1)[windows, rows].permute(0, 3, 1, 2)


def shift(batch: Tensor) -> Tensor:
    longest = round(LONGEST_SHIFT * batch.shape[2])
    return shift_in_time(batch, torch.randint(-longest, longest + 1, (len(batch),)))


AUGMENTATIONS: dict[str, Augmentation] = {"shift": shift}


def find_augmentations(names: Sequence[str]) -> list[Augmentation]:
    for name in names:
        if name not in AUGMENTATIONS:
            raise InputError(
                f"there is no augmentation {name!r}; there are {', '.join(AUGMENTATIONS)}"
            )
    return [AUGMENTATIONS[name] for name in names]
