"""python -m benchmarks.teaching.robots: real robot cars, with $CSI_EDGE_DATA.

Each of the 24 recordings is followed by a model that was taught from the two others of its program.
"""

import csv
import os
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import csi_edge
from csi_edge.cli.output import print_table
from csi_edge.events.settings import LiveSettings
from csi_edge.formats.capture import Stream
from csi_edge.runtime import Model

SETTLING_S = 10
Truth = tuple[np.ndarray, np.ndarray]  # Unix time, and laps


def read_truth(path: Path) -> dict[str, Truth]:
    rows = defaultdict(list)
    with path.open() as table:
        for row in csv.DictReader(table):
            rows[row["file"]].append((int(row["time_ns"]) / 1e9, float(row["laps"])))
    return {name: tuple(np.array(values).T) for name, values in rows.items()}


def follow(model: Model, stream: Stream, per_s: float) -> tuple[np.ndarray, np.ndarray, int]:
    """The times of the predictions, their progress or NaN, and the number of deviations."""
    recognizer = csi_edge.Recognizer(model, LiveSettings(predictions_per_s=per_s))
    messages = recognizer.feed_csi(stream.csi, stream.time_ns / 1e9) + recognizer.finish()
    found = [(each.time, each.progress) for each in messages if each.type == "prediction"]
    times, progress = np.array(found, float).T
    return times, progress, sum(each.type == "deviation" for each in messages)


def errors(times: np.ndarray, progress: np.ndarray, truth: Truth) -> tuple[float, float]:
    """Of the lap time, from the slope of the progress; and of the progress, at p95."""
    followed = ~np.isnan(progress)
    if followed.sum() < 10:
        return np.inf, np.inf
    times, laps = times[followed] - times[0], np.interp(times[followed], *truth)
    offset = np.angle(np.exp(2j * np.pi * (progress[followed] - laps)).mean()) / (2 * np.pi)
    error = (progress[followed] - laps - offset + 0.5) % 1 - 0.5
    true_rate = np.polyfit(truth[0] - truth[0][0], truth[1], 1)[0]
    lap_error = true_rate / np.polyfit(times, laps + error, 1)[0] - 1
    return float(lap_error), float(np.quantile(np.abs(error), 0.95))


def main() -> int:
    if not (data := os.environ.get("CSI_EDGE_DATA")):
        print("skipped: CSI_EDGE_DATA does not name a folder of real recordings")
        return 0
    truth = read_truth(Path(data, "suite/robot_laps.csv"))
    programs = {e.name: sorted(e.glob("*.dat")) for e in sorted(Path(data).glob("mobile_csi/*/*"))}
    streams = {f: max(csi_edge.read(f).streams, key=len) for e in programs.values() for f in e}
    paths = {name: tuple(name.split()[-1].split("_")[::2]) for name in programs}  # radius and box
    rows, passed = [], np.zeros(4, int)
    for name, files in programs.items():
        for take, file in enumerate(files):
            model = csi_edge.teach([each for each in files if each != file])
            times, progress, deviations = follow(model, streams[file], 5)
            lap, place = errors(times, progress, truth[file.name])
            own = np.mean(~np.isnan(progress[times > times[0] + SETTLING_S]))
            others = [
                np.mean(~np.isnan(follow(model, streams[each[take]], 1)[1]))
                for other, each in programs.items()
                if paths[other] != paths[name]
            ]
            passed += [abs(lap) <= 0.01, place <= 0.02, own >= 0.95, max(others) < 0.1]
            shares = (f"{each:.0%}" for each in (own, max(others), np.mean(others)))
            rows.append([name, take, f"{lap:+.1%}", f"{place:.1%}", *shares, deviations])
    header = ["program", "take", "lap time", "progress p95", "own", "worst other", "mean other"]
    print_table([*header, "deviations"], rows)
    goals = "lap time within 1%", "progress within 2%", "own 95%", "all six others under 10%"
    for goal, count in zip(goals, passed, strict=True):
        print(f"{goal}: {count} of {len(rows)}")
    return int(passed.min() < len(rows))


if __name__ == "__main__":
    sys.exit(main())
