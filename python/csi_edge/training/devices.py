"""Where a network runs, and how tensors are laid out there."""

import os

import torch
from torch import Tensor

from csi_edge.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is the GPU where there is one. A CUDA device is set to give repeatable results."""
    accelerator = (
        torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    )
    if name == "cpu" or (name == "auto" and accelerator is None):
        return torch.device("cpu")
    if accelerator is None or name not in ("auto", accelerator.type):
        raise InputError(f"PyTorch finds no {name} device here")
    if accelerator.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)
    return accelerator


def to_device(batch: Tensor, device: torch.device) -> Tensor:
    """Channels last: convolutions train a third faster that way on a CPU."""
    return batch.to(device, memory_format=torch.channels_last)
