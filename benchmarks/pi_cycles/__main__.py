"""python -m benchmarks.pi_cycles, after `make wheels`. Every figure is an estimate."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.pi_cycles.costing import Cost, estimate, read_sections
from benchmarks.speed.models import PAPER_SHAPE, open_peers
from benchmarks.speed.stock import prepare, random_windows
from csi_edge import load
from csi_edge.cli.output import print_table
from pi_wheels.build import newest_wheel
from pi_wheels.emulate import EmulatedPi
from pi_wheels.targets import TARGETS

# qemu's CPU, llvm's model of it, and the target. llvm's own Cortex-A76 model has half of that
# core's vector pipes; the Neoverse N1 is the same core.
BOARDS = {"Pi 4": ("a72", "cortex-a72", 2.3), "Pi 5": ("a76", "neoverse-n1", 3.0)}


def measure(pi: EmulatedPi, board: str, files: list[Path]) -> list[tuple[float, list[Cost]]]:
    cpu, model, _ = BOARDS[board]
    with tempfile.TemporaryDirectory() as folder:
        plugin, window, blocks = (Path(folder, name) for name in ("count.so", "w.npy", "blocks"))
        source = Path(__file__).with_name("count_blocks.c")
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", source, "-o", plugin], check=True)
        np.save(window, random_windows(PAPER_SHAPE))
        os.environ["CSI_BLOCKS"] = str(blocks)
        workload = "-m", "benchmarks.pi_cycles.workload", window, *files
        pi.python(cpu, *workload, qemu=["-plugin", str(plugin)])
        return [estimate(runs, model) for runs in read_sections(blocks.read_text())]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="mspoolnet")
    parser.add_argument("--stock", nargs="*", type=Path, default=[], help="more files to race")
    parser.add_argument("--blocks", type=int, default=0, help="list our N costliest blocks")
    args = parser.parse_args()
    files = prepare(args.model, PAPER_SHAPE)
    runnable = " ".join(open_peers([*files.stock, *args.stock], load(files.int8)))
    stock = [path for path in (*files.stock, *args.stock) if path.name in runnable]
    pi = EmulatedPi(TARGETS["aarch64-cp311"], Path("build/pi").resolve())
    pi.install_wheel(newest_wheel(pi.target, Path("dist")))
    pi.install("onnxruntime", "ai-edge-litert")
    missed = False
    for board, (_, _, target) in BOARDS.items():
        (numpy, _), int8, float32, *others = measure(pi, board, [files.int8, files.float32, *stock])
        cycles = {"csi-edge int8": int8[0], "csi-edge float32": float32[0]}
        cycles |= {f"NumPy + {p.name}": numpy + c for p, (c, _) in zip(stock, others, strict=True)}
        rows = [[name, f"{n / 1e6:.2f}", f"{n / int8[0]:.2f}x"] for name, n in cycles.items()]
        print_table([f"{board}, estimated", "M cycles", "of ours"], rows)
        ratio = (numpy + min(c for c, _ in others)) / int8[0]
        missed |= ratio < target
        print(f"NumPy alone {numpy / 1e6:.2f} M; {ratio:.2f}x the best peer, target {target}x\n")
        for cost in int8[1][: args.blocks]:
            print(f"{cost.cycles / 1e6:.2f} M in {cost.runs} runs:", *cost.assembly, sep="\n  ")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
