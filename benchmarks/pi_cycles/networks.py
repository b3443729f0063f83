"""python -m benchmarks.pi_cycles.networks [MODEL...], after `make wheels`. All are estimates.

Networks on the general stages, against the best stock runtime behind our own preprocessing.
"""

import argparse
import sys
from statistics import geometric_mean

from benchmarks.pi_cycles.__main__ import measure
from benchmarks.pi_cycles.emulation import PI_4, PI_5, pi_with_our_wheel
from benchmarks.speed.models import PAPER_SHAPE
from benchmarks.speed.networks import open_peers
from benchmarks.speed.stock import prepare
from csi_edge import load
from csi_edge.cli.output import print_table

BOARDS = {"Pi 4": (PI_4, 1.5), "Pi 5": (PI_5, 1.2)}  # with the target for the geometric mean
USUAL = ["cnn", "tests.export.user_networks:Residual", "vit-dwt"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=USUAL)
    parser.add_argument("--only", default="", help="race only the files with this in their names")
    args = parser.parse_args()
    pi = pi_with_our_wheel()
    pi.install("onnxruntime", "ai-edge-litert")
    prepared = {model: prepare(model, PAPER_SHAPE, "default") for model in args.models}
    missed = False
    for name, (board, target) in BOARDS.items():
        rows, ratios = [], []
        for model, files in prepared.items():
            stock = [
                path for path in open_peers(files.stock, load(files.int8)) if args.only in path.name
            ]
            sections = measure(pi, board, [files.int8, *stock], "ours")
            preprocessing, ours, *others = (cycles / 1e6 for cycles, _ in sections)
            cycles, best = min(zip(others, stock, strict=True))
            ratios.append((preprocessing + cycles) / ours)
            rows.append(
                [
                    model,
                    f"{ours:.1f}",
                    f"{preprocessing + cycles:.1f}",
                    f"{ratios[-1]:.2f}x",
                    best.name,
                ]
            )
        print_table([f"{name}, estimated", "ours, M cycles", "best peer", "ratio", "peer"], rows)
        mean = geometric_mean(ratios)
        missed |= mean < target
        print(
            f"geometric mean {mean:.2f}x, {target}x {'MISSED' if mean < target else 'met'}\n",
            flush=True,
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
