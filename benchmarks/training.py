"""Training speed beside a plain PyTorch loop; with --memory, the peak on RoboMNIST's size."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import torch
from torch.nn import functional

from csi_edge.cli.output import print_table
from csi_edge.datasets.simulator import Setup, write_dataset
from csi_edge.models.network import spec_of_shape
from csi_edge.models.registry import build_network
from csi_edge.training.configuration import configure
from csi_edge.training.trainer import TensorSet, Trainer

SHAPES = [(2, 450, 256), (1, 500, 52)]
CLASSES = 10
BATCH = 16
WINDOWS = 3 * BATCH
ROUNDS = 3
MEMORY_LIMIT_GB = 8


def our_epoch(model: str, shape: tuple[int, int, int], data: TensorSet) -> None:
    recipe = configure(model, "paper", {"epochs": 1, "batch_size": BATCH}).recipe
    validation = TensorSet(data.inputs[:1], data.targets[:1])
    network = build_network(model, spec_of_shape(shape, CLASSES))
    Trainer(network, recipe, data, validation, 0, torch.device("cpu")).fit()


def plain_epoch(model: str, shape: tuple[int, int, int], data: TensorSet) -> None:
    """The same network in a loop with PyTorch's defaults."""
    network = build_network(model, spec_of_shape(shape, CLASSES))
    optimizer = torch.optim.AdamW(network.parameters())
    for rows in torch.randperm(WINDOWS).split(BATCH):
        optimizer.zero_grad()
        torch.autograd.backward(
            functional.cross_entropy(network(data.inputs[rows]), data.targets[rows])
        )
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()


def ms_per_window(
    epoch: Callable[[str, tuple[int, int, int], TensorSet], None],
    model: str,
    shape: tuple[int, int, int],
) -> float:
    data = TensorSet(torch.randn(WINDOWS, *shape), torch.arange(WINDOWS) % CLASSES)
    times = []
    for _ in range(ROUNDS):
        started = time.process_time()
        epoch(model, shape, data)
        times.append(time.process_time() - started)
    return 1e3 * min(times) / WINDOWS


def compare_speed(model: str) -> None:
    torch.set_num_threads(1)
    rows = []
    for shape in SHAPES:
        ours, plain = (ms_per_window(epoch, model, shape) for epoch in (our_epoch, plain_epoch))
        rows.append(
            [" x ".join(map(str, shape)), f"{ours:.1f}", f"{plain:.1f}", f"{plain / ours:.2f}"]
        )
    print_table([f"{model}, CPU ms a window", "csi-train", "plain loop", "ratio"], rows)


def peak_gigabytes(model: str) -> float:
    """One epoch of the paper's recipe on 2,160 simulated recordings of 3 x 450 x 256."""
    with tempfile.TemporaryDirectory() as folder:
        write_dataset(f"{folder}/data", Setup(receivers=3), 216)
        code = "from csi_edge.cli.commands import train; raise SystemExit(train())"
        options = ["--model", model, "--recipe", "paper", "--epochs", "1", "-o", f"{folder}/run"]
        subprocess.run([sys.executable, "-c", code, f"{folder}/data", *options], check=True)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="mspoolnet")
    parser.add_argument("--memory", action="store_true", help="needs 6 GB of temporary disk space")
    args = parser.parse_args()
    if not args.memory:
        compare_speed(args.model)
        return 0
    peak = peak_gigabytes(args.model)
    print(f"peak memory {peak:.1f} GB (limit {MEMORY_LIMIT_GB} GB)")
    return int(peak > MEMORY_LIMIT_GB)


if __name__ == "__main__":
    sys.exit(main())
