"""No GPU is at hand, so these check what reaches the kernels, on PyTorch's meta device."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from csi_edge.models.network import spec_of_shape
from csi_edge.models.registry import MODELS, build_network
from csi_edge.training.augmentation import shift
from csi_edge.training.devices import place, repeatable, to_device


class Layouts(TorchDispatchMode):
    """Notes whether the input of each backward pass that has a known fault is contiguous."""

    def __init__(self):
        super().__init__()
        self.contiguous = {}

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.__name__.split(".")[0]
        if name == "native_batch_norm_backward" or (name == "avg_pool2d_backward" and any(args[4])):
            self.contiguous[name] = self.contiguous.get(name, True) and args[1].is_contiguous()
        return function(*args, **(kwargs or {}))


def layouts(name, device):
    network = place(build_network(name, spec_of_shape((2, 60, 272), 3)), torch.device(device))
    batch = to_device(shift(network.front_end(torch.randn(4, 2, 60, 272))), network)
    loss, _ = network.loss(batch, torch.zeros(4, dtype=torch.long, device=device), 0)
    with Layouts() as seen:
        loss.backward()
    return seen.contiguous


@pytest.mark.parametrize("name", [name for name in MODELS if not name.endswith("lstm")])
def test_off_the_cpu_no_batch_norm_or_padded_pool_gets_channels_last(name):
    assert all(layouts(name, "meta").values())


def test_the_cpu_keeps_channels_last_in_both():
    names = "native_batch_norm_backward", "avg_pool2d_backward"
    assert layouts("mspoolnet", "cpu") == dict.fromkeys(names, False)
    assert layouts("mspoolnet", "meta") == dict.fromkeys(names, True)


def test_cuda_trains_without_the_fused_attention_kernels_and_then_gets_them_back(monkeypatch):
    def state():
        cuda = torch.backends.cuda
        fused = cuda.flash_sdp_enabled(), cuda.mem_efficient_sdp_enabled(), cuda.cudnn_sdp_enabled()
        return torch.are_deterministic_algorithms_enabled(), any(fused)

    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    with repeatable(torch.device("cuda")):
        assert state() == (True, False)
    assert state() == (False, True)


@pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", MODELS)
def test_a_gpus_gradients_are_the_cpus(name):
    def gradients(device):
        torch.manual_seed(0)
        network = place(build_network(name, spec_of_shape((2, 60, 272), 3)), device)
        for module in network.modules():  # each device draws its own random numbers
            module.train(not type(module).__name__.startswith("Drop"))
        batch = to_device(network.front_end(torch.randn(4, 2, 60, 272)), network)
        network.classify(batch).square().sum().backward()
        return torch.cat(
            [p.grad.flatten().cpu() for p in network.parameters() if p.grad is not None]
        )

    expected, found = map(gradients, (torch.device("cpu"), torch.accelerator.current_accelerator()))
    assert (found - expected).norm() < 0.02 * expected.norm()
