"""Counting the blocks of code that a workload runs on an emulated Pi."""

import os
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from benchmarks.pi_cycles.costing import read_sections
from pi_wheels.build import newest_wheel
from pi_wheels.emulate import EmulatedPi
from pi_wheels.targets import TARGETS


class Board(NamedTuple):
    cpu: str  # qemu's
    model: str  # llvm's
    clock_hz: float


# The Neoverse N1 is the Cortex-A76's core; llvm's own A76 model has half of its vector pipes.
PI_4, PI_5 = Board("a72", "cortex-a72", 1.5e9), Board("a76", "neoverse-n1", 2.4e9)


def pi_with_our_wheel() -> EmulatedPi:
    pi = EmulatedPi(TARGETS["aarch64-cp311"], Path("build/pi").resolve())
    pi.install_wheel(newest_wheel(pi.target, Path("dist")))
    return pi


def count_blocks(pi: EmulatedPi, board: Board, *workload: str | Path) -> list[Counter[bytes]]:
    """A section for each two calls of `os.getppid` in the workload, which is a module's name and
    its arguments."""
    with tempfile.TemporaryDirectory() as folder:
        plugin, blocks = Path(folder, "count.so"), Path(folder, "blocks")
        source = Path(__file__).with_name("count_blocks.c")
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", source, "-o", plugin], check=True)
        os.environ["CSI_BLOCKS"] = str(blocks)
        pi.python(board.cpu, "-m", *workload, qemu=["-plugin", str(plugin)])
        return read_sections(blocks.read_text())
