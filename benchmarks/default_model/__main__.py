"""The default model's accuracy, robustness, confidence and adaptation, as the mean of seeds.

    CSI_EDGE_DATA=DIR python -m benchmarks.default_model [STUDY...] [--work DIR]

The studies named digits use simulated data. The others need the real sets in CSI_EDGE_DATA, and
`peers` needs the bench extra. The exit status is 1 if a target is missed.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import fmean

import torch

from benchmarks.default_model.studies import DAMAGES, Studies
from benchmarks.default_model.tasks import TASKS
from csi_edge.cli.output import print_table

SIMULATED = ("digits", "digits_paper", "digits_unknown")
REAL = (
    "tasks",
    "peers",
    "window",
    "unknown",
    "noise",
    "recording",
    "person",
    "room",
    "esp32",
    "esp32_paper",
    "adaptation",
    "takes",
    "takes_cost",
    "takes_unknown",
)
LARGEST_DEFICIT = 0.05  # on any task, against the better peer
AT_LEAST = {
    ("tasks", "same site"): 0.87,
    ("tasks", "robot"): 0.97,
    ("tasks", "elsewhere"): 0.73,
    ("recording", "accuracy"): 0.93,
    ("person", "accuracy"): 0.82,
    ("room", "accuracy"): 0.59,
    ("esp32", "accuracy"): 0.70,
    ("unknown", "left-out class rejected"): 0.7,
    ("takes", "1: right"): 0.78,
    ("takes", "3: right"): 0.85,
    **{("takes", f"{count}: least gain"): 0 for count in (1, 3)},
    ("takes_unknown", "left-out class rejected"): 0.5,
}
AT_MOST = {
    ("takes_cost", "CPU seconds"): 2,
    ("takes_cost", "peak MB"): 150,
    ("tasks", "fition, CPU seconds"): 60,
    **{
        (study, "lost in int8"): 0.01
        for study in ("tasks", "recording", "person", "room", "esp32", "digits")
    },
    **{(study, "right answers lost"): 0.05 for study in ("unknown", "takes_unknown")},
    **{("takes", f"{count}: most that an old site loses"): 0.02 for count in (1, 3)},
    **{("noise", figure): 0.02 for figure in ("20 dB down", "alone")},
    **{("digits", f"lost to {kind}"): 0.01 for kind in DAMAGES},
}

Results = dict[tuple[str, str], list[float]]  # (study, figure) -> a value for each seed


def report(results: Results) -> bool:
    """Whether every target was met. On the digits, the paper's model sets them."""
    at_least = AT_LEAST | {
        ("digits", figure): fmean(results["digits_paper", figure])
        for figure in ("accuracy", "unseen speed")
        if ("digits_paper", figure) in results
    }
    for (study, figure), values in results.items():
        if study == "peers" and (task := figure.partition(": ")[2]) in TASKS:
            least = fmean(values) - LARGEST_DEFICIT
            at_least["tasks", task] = max(least, at_least.get(("tasks", task), 0))
    rows = []
    for key, values in results.items():
        mean, target, met = fmean(values), "", True
        if key in at_least:
            target, met = f"at least {at_least[key]:.3g}", mean >= at_least[key]
        elif key in AT_MOST:
            target, met = f"at most {AT_MOST[key]:.3g}", mean <= AT_MOST[key]
        seeds = " ".join(f"{value:.3f}" for value in values)
        rows.append([*key, f"{mean:.3f}", seeds, target, "" if met else "MISSED"])
    print_table(["study", "figure", "mean", "seeds", "target", ""], rows)
    return not any(row[-1] for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=", ".join(REAL + SIMULATED))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--work", type=Path, help="keeps the runs, and reuses those that it holds")
    args = parser.parse_args()
    real_data = os.environ.get("CSI_EDGE_DATA", "")
    possible = (REAL if real_data else ()) + SIMULATED
    if impossible := set(args.studies) - set(possible):
        parser.error(f"{min(impossible)} is no study, or needs CSI_EDGE_DATA")
    torch.set_num_threads(1)
    results: Results = {}
    with tempfile.TemporaryDirectory() as temporary:
        studies = Studies(Path(real_data), (args.work or Path(temporary)).absolute())
        studies.work.mkdir(parents=True, exist_ok=True)
        for name in args.studies or possible:
            for seed in range(args.seeds):
                print(f"{name}, seed {seed}", file=sys.stderr)
                for figure, value in getattr(studies, name)(seed).items():
                    results.setdefault((name, figure), []).append(float(value))
    return int(not report(results))


if __name__ == "__main__":
    sys.exit(main())
