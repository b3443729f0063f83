"""Runs under qemu: one counted call for each of WINDOW.npy's contenders, named by their files.

python -m benchmarks.pi_cycles.workload numpy|ours WINDOW.npy MODEL.csi [FILE...]
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import csi_edge
from benchmarks.speed import peers
from csi_edge.features.extract import extract


def count(call: Callable[[], object]) -> None:
    call()  # loads and packs whatever is left
    os.getppid()
    call()
    os.getppid()


def main(preprocessing: str, window_file: Path, *files: Path) -> None:
    """The first section is the preprocessing, which the stock runtimes' sections leave out."""
    window, settings = np.load(window_file), csi_edge.load(files[0]).spec.features
    preprocess = partial(
        extract if preprocessing == "ours" else peers.numpy_input, window, settings
    )
    count(preprocess)
    for path in files:
        if path.suffix == ".csi":
            count(partial(csi_edge.load(path).logits, window))
        else:
            runtime = next(run for run, takes in peers.RUNTIMES.values() if path.suffix in takes)
            count(partial(runtime(path), preprocess()[None]))


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
