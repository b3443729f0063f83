"""python -m benchmarks.speed [PART...] [--stock FILE...]. Exits 1 when a target is missed."""

import argparse
import sys
from functools import partial
from pathlib import Path

from benchmarks.speed import functions, models, networks, timing
from csi_edge.cli.output import print_table


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        help="headline, default, networks, shapes, threads, preprocess, denoise, kernels",
    )
    parser.add_argument(
        "--stock",
        nargs="*",
        type=Path,
        default=[],
        help="more conversions of MSPoolNet at 2x450x256 to race, with int8 or f32 in their names",
    )
    parser.add_argument(
        "--networks",
        nargs="+",
        default=networks.USUAL,
        help="for that part: models of the registry, or package.module:Class",
    )
    parser.add_argument(
        "--busy", action="store_true", help="use the least CPU time, on a machine that is not idle"
    )
    args = parser.parse_args()
    timing.on_busy_machine = args.busy
    parts = {
        "headline": partial(models.headline, args.stock),
        "default": models.default_model,
        "networks": partial(networks.any_network, args.networks),
        "shapes": models.other_shapes,
        "threads": models.threads,
        "preprocess": functions.preprocess,
        "denoise": functions.denoise,
        "kernels": functions.kernels,
    }
    missed = False
    for part in args.parts or parts:
        lines = []
        for row in parts[part]():
            ratio, target = row["peer"] / row["ours"], row["target"]
            verdict = f"{target}x {'met' if ratio >= target else 'MISSED'}" if target else ""
            missed |= "MISSED" in verdict
            times = (f"{1000 * row[side]:.3f}" for side in ("ours", "peer"))
            lines.append([row["case"], *times, f"{ratio:.2f}x", row["against"], verdict])
        print_table([part, "ours ms", "peer ms", "ratio", "peer", "target"], lines)
        print(flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
