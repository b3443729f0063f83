"""Peak memory of cutting a 1 GB capture into windows, and of training on a set of RoboMNIST's size.

python -m benchmarks.dataset_memory [--only capture|training] [--json]

The samples are random. It needs Linux, and 4 GB of temporary disk space.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.read import write_pcap
from csi_edge.cli.output import print_json, print_table

CAPTURE_PACKETS = 1_000_000  # of 1,100 bytes each, at 100 Hz
RECORDINGS, DISTINCT_RECORDINGS = 2158, 60
MAX_CAPTURE_MB, MAX_TRAINING_MB = 300, 8000

_UNLABELLED = """
from csi_edge.datasets.unlabelled import read_recordings
from csi_edge.features.settings import FeatureSettings
from csi_edge.features.spec import InputSpec
spec = InputSpec(("a", "b"), ("10.10.10.10",), 450, 256, 100.0, FeatureSettings((6, 7)))
((_, timeline),) = read_recordings(sys.argv[1:], spec)
windows = sum(1 for _ in timeline.windows(spec))
"""
_LABELLED = """
from csi_edge.datasets.fitting import fit_spec
from csi_edge.datasets.loading import load_dataset
from csi_edge.datasets.options import DataOptions
dataset = load_dataset(sys.argv[1], DataOptions(window="450"))
spec = fit_spec(dataset)
windows = sum(len(dataset.features([example], spec)) for example in dataset.examples)
"""
_TRAINING = f"""
from csi_edge.cli.commands import train
arguments = "--model mspoolnet --epochs 1 --threads 1 --device cpu".split()
assert train([sys.argv[1], "-o", sys.argv[2], *arguments]) == 0
windows = {RECORDINGS}
"""
# The peak that getrusage reports would include the parent's, from before the exec.
_REPORT = """
peak_kb = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(windows, peak_kb, time.process_time())
"""


def measure(job: str, limit_mb: int, code: str, *paths: Path) -> dict[str, Any]:
    command = [sys.executable, "-c", f"import sys, time\n{code}{_REPORT}", *map(str, paths)]
    windows, peak_kb, seconds = subprocess.check_output(command).split()[-3:]
    return {
        "job": job,
        "windows": int(windows),
        "cpu_s": round(float(seconds), 1),
        "peak_mb": round(int(peak_kb) * 1024 / 1e6),
        "limit_mb": limit_mb,
    }


def measure_capture(folder: Path) -> list[dict[str, Any]]:
    capture = folder / "long/shift/capture.pcap"
    capture.parent.mkdir(parents=True)
    write_pcap(capture, CAPTURE_PACKETS)
    return [
        measure("1.1 GB capture, for a model", MAX_CAPTURE_MB, _UNLABELLED, capture),
        measure("1.1 GB capture, as a data set", MAX_CAPTURE_MB, _LABELLED, folder / "long"),
    ]


def write_robomnist_tree(folder: Path) -> None:
    """Most files are hard links, to save 10 GB of disk. Each is still decoded and kept."""
    samples = np.random.default_rng(0).integers(-2000, 2000, (450, 256, 2)) @ [1, 1j]
    rows = [list(map(str, row)) for row in samples.tolist()]
    times = list(range(0, 450 * 33_333_333, 33_333_333))
    paths: list[Path] = []
    for number in range(RECORDINGS):
        repetition, condition = divmod(number, DISTINCT_RECORDINGS)
        arm, speed = condition // 30 + 1, ("high", "med", "low")[condition // 10 % 3]
        name = f"Rp{repetition:02}_Ac{condition % 10}_V{speed}_Ar{arm}_UNC100_Rxall_csi.json"
        paths.append(folder / f"{condition:02}_Ar{arm}_V{speed}_Ac{condition % 10}" / name)
        if repetition:
            paths[-1].hardlink_to(paths[condition])
            continue
        module = {"time_stamp_ns": times, "complex_csi": rows[condition:] + rows[:condition]}
        paths[-1].parent.mkdir(parents=True)
        paths[-1].write_text(json.dumps([module | {"module_number": n} for n in (1, 2, 3)]))


def measure_training(folder: Path) -> list[dict[str, Any]]:
    write_robomnist_tree(folder / "tree")
    job = f"csi-train, 1 epoch, {RECORDINGS:,} x 3 x 450 x 256 JSON"
    return [measure(job, MAX_TRAINING_MB, _TRAINING, folder / "tree", folder / "run")]


def main() -> int:
    parts = {"capture": measure_capture, "training": measure_training}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    rows = []
    for name in [args.only] if args.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            rows += parts[name](Path(folder))
    if args.json:
        print_json({"results": rows})
    else:
        print_table(list(rows[0]), [list(row.values()) for row in rows])
    return int(any(row["peak_mb"] > row["limit_mb"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
