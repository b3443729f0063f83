"""Where a network runs, and how tensors are laid out there."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from csi_edge.errors import InputError
from csi_edge.models.network import Network


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is the GPU where there is one."""
    accelerator = (
        torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    )
    if name == "cpu" or (name == "auto" and accelerator is None):
        return torch.device("cpu")
    if accelerator is None or name not in ("auto", accelerator.type):
        raise InputError(f"PyTorch finds no {name} device here")
    return accelerator


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """Makes CUDA give the same gradients each time, as the CPU does anyway."""
    with ExitStack() as stack:
        if device.type == "cuda" and not torch.are_deterministic_algorithms_enabled():
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            # Without warn_only, a user's network could be refused for one of its layers. With it,
            # the fused attention kernels keep their racing sums, so those are not used.
            torch.use_deterministic_algorithms(True, warn_only=True)
            stack.callback(torch.use_deterministic_algorithms, False)
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        yield


def place(network: Network, device: torch.device) -> Network:
    network.to(device).to(memory_format=_layout(network))  # type: ignore[call-overload]
    if device.type != "cpu":
        # On a Mac's GPU its backward pass is wrong for channels last, which a mere view may be.
        for module in network.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.register_forward_pre_hook(_contiguous)
    return network


def to_device(batch: Tensor, network: Network) -> Tensor:
    layout = _layout(network) if batch.ndim == 4 else torch.contiguous_format
    return batch.to(network.device, memory_format=layout)


def _layout(network: Network) -> torch.memory_format:
    """Convolutions train a third faster with channels last on a CPU."""
    last = network.channels_last and network.device.type == "cpu"
    return torch.channels_last if last else torch.preserve_format


def _contiguous(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(each.clone(memory_format=torch.contiguous_format) for each in inputs)
