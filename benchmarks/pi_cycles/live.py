"""The load of live.latency as an estimated share of a Pi 4's core, with the interpreter.

    python -m benchmarks.pi_cycles.live [--work DIR], after `make wheels`

It counts from the packets' bytes to the predictions' JSON, and not the socket or the kernel.
llvm-mca knows no caches or branch misses, which slow an interpreter most, so the share is also
given for one instruction a cycle. The target is for the larger of the two.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.live.latency import PREDICTIONS_PER_S, RATE_HZ, TRAFFIC, default_models
from benchmarks.live.models import add_work_option, work_folder
from benchmarks.pi_cycles.costing import estimate
from benchmarks.pi_cycles.emulation import PI_4, count_blocks, pi_with_our_wheel
from csi_edge.cli.output import print_table
from csi_edge.datasets.simulator import block_payloads, recordings

TARGET_SHARE = 0.25
_INSTRUCTION_BYTES = 4


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_work_option(parser)
    args = parser.parse_args()
    pi, rows, missed = pi_with_our_wheel(), [], False
    with work_folder(args) as work, tempfile.TemporaryDirectory() as scratch:
        traffic = Path(scratch, "traffic.npz")
        payloads = block_payloads(TRAFFIC, next(recordings(TRAFFIC, 1, seed=1)).block)
        np.savez(traffic, payloads=np.stack(payloads), receivers=TRAFFIC.addresses)
        for name, model in default_models(work).items():
            workload = model, traffic, str(RATE_HZ), str(PREDICTIONS_PER_S)
            sections = count_blocks(pi, PI_4, "benchmarks.pi_cycles.live_workload", *workload)
            second = sum(sections, Counter[bytes]())
            instructions = sum(n * len(code) for code, n in second.items()) / _INSTRUCTION_BYTES
            shares = [n / PI_4.clock_hz for n in (estimate(second, PI_4.model)[0], instructions)]
            verdict = "met" if max(shares) < TARGET_SHARE else "MISSED"
            missed |= verdict != "met"
            cells = (f"{share:.1%}" for share in shares)
            rows.append([f"{name} model --sliding", *cells, f"under {TARGET_SHARE:.0%} {verdict}"])
    print_table(["Pi 4, estimated", "by llvm-mca", "at an instruction a cycle", "target"], rows)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
