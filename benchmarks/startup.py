"""Whole-process time and memory of csi-predict on one capture, beside a minimal stock script.

    python -m benchmarks.startup [--work DIR]

The model is the paper's MSPoolNet at 2 x 450 x 256 in int8, on simulated digits. This process
imports nothing large, because a child's peak memory starts from its parent's.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from csi_edge.cli.output import print_table

COMMANDS = Path(sys.executable).parent


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def prepare(work: Path) -> None:
    def call(verb: str, *arguments: object) -> None:
        line = [COMMANDS / f"csi-{verb}", *map(str, arguments)]
        # One epoch is no trained model, so the export's check may fail (1); its speed is the same.
        if subprocess.run(line, stdout=subprocess.DEVNULL).returncode not in (0, 1):
            sys.exit(f"csi-{verb} failed")

    data, run = work / "data", work / "run"
    call("simulate", data, "--task", "digits", "--per-class", 3)
    call("train", data, "-o", run, "--model", "mspoolnet", "--recipe", "paper", "--epochs", 1)
    call("export", run, "--format", "native,tflite", "-o", work / "out")


def measure(command: list[object]) -> Cost:
    start = time.perf_counter()
    line = list(map(str, command))
    child = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    wall = time.perf_counter() - start
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, line)
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def compare(work: Path, rounds: int) -> None:
    capture, out = min((work / "data").glob("*/*.pcap")), work / "out"
    peer = Path(__file__).with_name("startup_peer.py")
    commands: dict[str, list[object]] = {
        "csiread + NumPy + LiteRT": [sys.executable, peer, out / "model.tflite", capture],
        "csi-predict model.csi": [COMMANDS / "csi-predict", out / "model.csi", capture],
        "csi-predict model.tflite": [COMMANDS / "csi-predict", out / "model.tflite", capture],
        "Python with NumPy alone": [sys.executable, "-c", "import numpy"],
    }
    # An installed package has its bytecode compiled, even where a checkout may write none.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(work / "bytecode")
    # Interleaved, after one round that fills the page cache and writes the bytecode.
    costs = [[measure(command) for command in commands.values()] for _ in range(1 + rounds)][1:]
    medians = [
        Cost(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*costs, strict=True)
    ]
    rows = [
        (name, f"{wall:.3f}", f"{cpu:.3f}", f"{peak:.1f}", f"{wall / medians[0].wall_s:.2f}")
        for name, (wall, cpu, peak) in zip(commands, medians, strict=True)
    ]
    print_table((f"median of {rounds}", "wall s", "CPU s", "peak MB", "wall / peer"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, help="keep the data and the models here")
    parser.add_argument("--rounds", type=int, default=30)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = args.work or Path(temporary)
        if not (work / "out" / "model.tflite").exists():
            prepare(work)
        compare(work, args.rounds)


if __name__ == "__main__":
    main()
