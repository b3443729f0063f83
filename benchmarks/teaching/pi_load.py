"""python -m benchmarks.teaching.pi_load, after `make wheels`: ten motions on a Pi 4, estimated.

It counts the instructions of a Pi's Python under qemu, from datagrams to messages, and costs them
with llvm-mca. Caches and branch misses are not modelled.
"""

import os
import sys
import tempfile
from pathlib import Path

import csi_edge
from csi_edge.datasets.simulator import Setup, Shift, block_packets, write_shift
from csi_edge.datasets.simulator.scenes import BLOCK_FRAMES

SETUP = Setup("digits", room=11)


def workload(model: str) -> None:
    """Runs under qemu, which counts what lies between the two calls of getppid."""
    blocks, recognizer = Shift(SETUP, 120, 101).blocks(), csi_edge.Recognizer(csi_edge.load(model))
    before, counted = (block_packets(SETUP, next(blocks)) for _ in range(2))
    recognizer.feed(before)
    os.getppid()
    recognizer.feed(counted)
    os.getppid()


def main() -> int:
    from benchmarks.pi_cycles.costing import estimate
    from benchmarks.pi_cycles.emulation import PI_4, count_blocks, pi_with_our_wheel

    with tempfile.TemporaryDirectory() as folder:
        capture = write_shift(Path(folder, "shift"), Shift(SETUP, 600, 100, in_order=True))
        model = csi_edge.teach(capture, Path(folder, "cell.csi"))
        [counted] = count_blocks(pi_with_our_wheel(), PI_4, __spec__.name, model.path)
    share = estimate(counted, PI_4.model)[0] / PI_4.clock_hz / (BLOCK_FRAMES / SETUP.rate_hz)
    verdict = " MISSED" * (share >= 0.05)
    print(f"following {len(model.labels)} motions: {share:.1%} of a Pi 4 core, estimated{verdict}")
    return int(bool(verdict))


if __name__ == "__main__":
    sys.exit(workload(sys.argv[1]) if sys.argv[1:] else main())
