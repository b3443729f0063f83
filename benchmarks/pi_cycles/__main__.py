"""python -m benchmarks.pi_cycles, after `make wheels`. Every figure is an estimate."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.pi_cycles.costing import Cost, estimate
from benchmarks.pi_cycles.emulation import PI_4, PI_5, Board, count_blocks, pi_with_our_wheel
from benchmarks.speed.models import PAPER_SHAPE, open_peers
from benchmarks.speed.stock import prepare, random_windows
from csi_edge import load
from csi_edge.cli.output import print_table
from pi_wheels.emulate import EmulatedPi

BOARDS = {"Pi 4": (PI_4, 3.2), "Pi 5": (PI_5, 3.5)}  # with the target


def measure(
    pi: EmulatedPi, board: Board, files: list[Path], preprocessing: str = "numpy"
) -> list[tuple[float, list[Cost]]]:
    with tempfile.NamedTemporaryFile(suffix=".npy") as window:
        np.save(window.name, random_windows(PAPER_SHAPE))
        sections = count_blocks(
            pi, board, "benchmarks.pi_cycles.workload", preprocessing, window.name, *files
        )
    return [estimate(runs, board.model) for runs in sections]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="mspoolnet")
    parser.add_argument("--stock", nargs="*", type=Path, default=[], help="more files to race")
    parser.add_argument("--blocks", type=int, default=0, help="list our N costliest blocks")
    args = parser.parse_args()
    files = prepare(args.model, PAPER_SHAPE)
    runnable = " ".join(open_peers([*files.stock, *args.stock], load(files.int8)))
    stock = [path for path in (*files.stock, *args.stock) if path.name in runnable]
    pi = pi_with_our_wheel()
    pi.install("onnxruntime", "ai-edge-litert")
    pi.install("ncnn", dependencies=False)  # they are for its model zoo
    missed = False
    for name, (board, target) in BOARDS.items():
        (numpy, _), int8, float32, *others = measure(pi, board, [files.int8, files.float32, *stock])
        cycles = {"csi-edge int8": int8[0], "csi-edge float32": float32[0]}
        cycles |= {f"NumPy + {p.name}": numpy + c for p, (c, _) in zip(stock, others, strict=True)}
        rows = [[who, f"{n / 1e6:.2f}", f"{n / int8[0]:.2f}x"] for who, n in cycles.items()]
        print_table([f"{name}, estimated", "M cycles", "of ours"], rows)
        ratio = (numpy + min(c for c, _ in others)) / int8[0]
        missed |= ratio < target
        verdict = f"{target}x {'met' if ratio >= target else 'MISSED'}"
        print(f"NumPy alone {numpy / 1e6:.2f} M\n{name}: {ratio:.2f}x the best peer, {verdict}\n")
        for cost in int8[1][: args.blocks]:
            print(f"{cost.cycles / 1e6:.2f} M in {cost.runs} runs:", *cost.assembly, sep="\n  ")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
