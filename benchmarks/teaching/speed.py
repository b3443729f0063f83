"""python -m benchmarks.teaching.speed: teaching and matching on one core, beside their peers.

Times are CPU times. The peers come with the `bench` extra.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import csi_edge
from csi_edge.cli.output import print_table
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.simulator import Setup, Shift, block_packets, write_shift
from csi_edge.teaching.averaging import from_example
from csi_edge.teaching.encoding import fit_encoding
from csi_edge.teaching.learning import learn
from csi_edge.teaching.recorded import Recorded
from csi_edge.teaching.sources import read_teaching_data

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
PEER_SECONDS = 120  # the matrix profile's work grows with the square of the length


def seconds_of(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def teach_command(capture: Path, model: Path) -> tuple[float, float]:
    """Seconds and peak megabytes of the whole command, reading included."""
    # A fresh parent, or the child's peak would start from this process's size.
    wrapper = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3); "
        "u = resource.getrusage(resource.RUSAGE_CHILDREN); "
        "print(u.ru_utime + u.ru_stime, u.ru_maxrss)"
    )
    teach = [sys.executable, "-m", "csi_edge", "teach", capture, "-o", model, "--overwrite"]
    seconds, kibibytes = subprocess.check_output([sys.executable, "-c", wrapper, *teach]).split()
    return float(seconds), float(kibibytes) * 1024 / 1e6


def recorded_of(capture: Path) -> Recorded:
    data = read_teaching_data([capture], DataOptions())
    runs = [(run.bands, run.heard) for run in data.runs]
    features, ticks = data.spec.features, data.ticks_per_frame
    return Recorded.of(fit_encoding(runs, features, ticks, data.rate_hz), runs)


def against_matrix_profile(capture: Path) -> list[list[str]]:
    """STUMPY's multi-dimensional profile of the same frames, which only finds the pairs."""
    import stumpy

    recorded = recorded_of(capture)
    series = np.ascontiguousarray(recorded.frames.values.T, np.float64)
    window = round(2 * recorded.rate_hz)
    stumpy.mstump(series[:, : 4 * window], window)  # compiles
    theirs, ours = (
        seconds_of(lambda: stumpy.mstump(series, window)),
        seconds_of(lambda: learn(recorded, {}, None, (), None)),
    )
    return [
        [
            f"finding motions in {PEER_SECONDS} s, STUMPY",
            f"{ours:.3f} s",
            f"{theirs:.1f} s",
            f"{theirs / ours:.0f}x",
        ]
    ]


def against_time_warping(capture: Path) -> list[list[str]]:
    """Every pair of movements. dtaidistance gives the distance alone, and we the path as well."""
    from dtaidistance import dtw_ndim

    recorded = recorded_of(capture)
    cycles = [recorded[each] for each in recorded.movements]
    series = [np.ascontiguousarray(each.values, np.float64) for each in cycles]

    def align() -> None:
        for cycle in cycles:
            template = from_example(recorded, cycle).template
            recorded.follow([template], 0.6, recorded.movements, "once")

    def warp() -> None:
        for a in series:
            for b in series:
                dtw_ndim.distance_fast(a, b)

    ours, theirs = (
        min(seconds_of(call) for _ in range(3)) / len(cycles) ** 2 for call in (align, warp)
    )
    return [
        [
            "matching two cycles, dtaidistance",
            f"{ours * 1e3:.2f} ms",
            f"{theirs * 1e3:.2f} ms",
            f"{theirs / ours:.1f}x",
        ]
    ]


def following_share(model: Path, shift: Shift) -> float:
    """Of one core, from datagrams to messages, with ten predictions a second."""
    packets = [each for block in shift.blocks() for each in block_packets(shift.setup, block)]
    recognizer = csi_edge.Recognizer(csi_edge.load(model))
    return seconds_of(lambda: recognizer.feed(packets)) / shift.seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, nargs="*", default=[1, 10])
    args = parser.parse_args()
    if not ONE_THREAD.items() <= os.environ.items():
        return subprocess.run(sys.orig_argv, env=os.environ | ONE_THREAD, check=False).returncode
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        model, digits = Path(folder, "cell.csi"), Setup("digits", room=11)
        for hours in args.hours:
            capture = write_shift(Path(folder, "long"), Shift(digits, 3600 * hours, 100), True)
            seconds, megabytes = teach_command(capture, model)
            motions = len(csi_edge.load(model).labels)
            print(
                f"csi-teach, {hours:g} h, {motions} motions: {seconds:.1f} s, {megabytes:.0f} MB",
                flush=True,
            )
            missed |= seconds > 20 * hours or megabytes > 300 * max(hours, 1)
        if args.hours:
            share = following_share(model, Shift(digits, 120, 101))
            print(f"following them: {share:.2%} of this core")
        few = Setup("motions", room=11, classes=("Arc", "SLFW"))
        capture = write_shift(Path(folder, "short"), Shift(few, PEER_SECONDS, 100))
        rows = against_time_warping(capture) + against_matrix_profile(capture)
    print_table(["", "ours", "peer", "ratio"], rows)
    return int(missed or float(rows[0][3][:-1]) < 4 or float(rows[1][3][:-1]) < 5)


if __name__ == "__main__":
    sys.exit(main())
