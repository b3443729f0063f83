"""How well events are found: on simulated shifts, and on two real labelled streams.

    python -m benchmarks.live.events [--hours 1] [--data $CSI_EDGE_DATA] [--work DIR]

An event is right if it has the label of a true one and overlaps it by half of their union.
`--tasks ""` leaves out the simulated shifts, and `--data ""` the real streams.
"""

import argparse
import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.live.models import add_work_option, simulated, trained, work_folder
from csi_edge import CsiWarning, load
from csi_edge.cli.output import print_table
from csi_edge.datasets.dataset import Dataset
from csi_edge.datasets.loading import load_dataset
from csi_edge.datasets.simulator import Setup, Shift, block_packets
from csi_edge.live import Drift, Event, Message, Prediction, Recognizer, Unknown
from csi_edge.live.timeline import find_events
from csi_edge.runtime import Model
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.streams.timing import SECOND
from examples.scoring import EventScores, Interval, match_events

MOST_OF_A_PART = 0.6  # of a motion


def recognise(model: Model, shift: Shift) -> Iterator[tuple[float, Message]]:
    """Each message, with the time of the packet that brought it, on the packets' clock."""
    recognizer = Recognizer(model)
    for block in shift.blocks():
        for packet in block_packets(shift.setup, block):
            for message in recognizer.feed([packet]):
                yield packet[1] / 1e9, message


def score_shift(model: Model, shift: Shift) -> list[object]:
    true, found, arrivals = [Interval(*each) for each in shift.timed_events()], [], []
    window_s, counts = model.spec.packets / shift.setup.rate_hz, Counter[object]()
    for now, message in recognise(model, shift):
        counts[type(message)] += 1
        if isinstance(message, Event):
            found.append(Interval(message.label, message.start, message.end))
            arrivals.append(now)
        elif isinstance(message, Prediction) and message.state == "done":
            recent = {each.label for each in true if now - window_s <= each.end <= now}
            counts["wrong"] += message.label not in {*recent, UNKNOWN}
    matched = match_events(true, found)
    scores = EventScores(len(true), len(found), len(matched))
    delays = [arrivals[j] - true[i].end for i, j in matched.items()]
    return [
        scores.true,
        scores.right,
        scores.found - scores.right,
        counts[Unknown],
        f"{scores.f1:.3f}" if true else "",
        "{:.2f} / {:.2f}".format(*np.percentile(delays, [50, 99])) if delays else "",
        f"{counts['wrong'] / counts[Prediction]:.2%}",
        counts[Drift],
    ]


def fragment_answers(model: Model, shift: Shift) -> Iterator[tuple[int, bool]]:
    """For windows without a whole motion: how many they hold parts of, and whether the network,
    with no detector before it, names any motion."""
    samples = np.concatenate([block.samples for block in shift.blocks()], axis=1)
    packets, rate_hz, events = model.spec.packets, shift.setup.rate_hz, list(shift.events())
    for first in range(0, samples.shape[1] - packets, packets // 30):
        start, stop = first / rate_hz, (first + packets) / rate_hz
        shares = [
            (min(stop, e.stop_s) - max(start, e.start_s)) / (e.stop_s - e.start_s)
            for e in events
            if e.start_s < stop and start < e.stop_s
        ]
        if all(share <= MOST_OF_A_PART for share in shares):
            label = model.predict(samples[:, first : first + packets]).label
            yield len(shares), label not in (UNKNOWN, "Silence")


def fragment_row(model: Model, setup: Setup, seed: int) -> list[object]:
    wrong = defaultdict(list)
    for part in range(4):
        shift = Shift(setup, 300, seed + part, part % 2, idle=part == 0)
        for motions, is_wrong in fragment_answers(model, shift):
            wrong[motions].append(is_wrong)
    return [f"{sum(wrong[n])} of {len(wrong[n])}" for n in range(3)]


def simulated_tables(work: Path, args: argparse.Namespace) -> None:
    rows, fragments = [], []
    for task in args.tasks.split(","):
        setup = Setup(task)
        model = load(simulated(work / task, setup, args.per_class))
        for name, placement, idle in ("work", 0, False), ("work", 1, False), ("idle", 0, True):
            shift = Shift(setup, 3600 * args.hours, args.seed + len(rows), placement, idle)
            rows.append([f"{task}, {name}, placement {placement}", *score_shift(model, shift)])
        fragments.append([task, *fragment_row(model, setup, args.seed + 100)])
    print(f"Simulated shifts of {args.hours:g} h each")
    header = "true", "right", "false", "unknown", "F1", "delay p50 / p99 s", "wrong predictions"
    print_table(["shift", *header, "drift notices"], rows)
    print("\nWindows without a whole motion for which model.predict names one")
    print_table(["task", "only rest", "part of one motion", "parts of two"], fragments)


def score_recordings(model: Model, dataset: Dataset) -> tuple[EventScores, list[float]]:
    """With the delays of the right events, in windows. An event that lies mostly in unlabelled
    time is not scored."""
    totals, delays = np.zeros(3, int), []
    for recording, labelled in zip(dataset.recordings, dataset.labelled, strict=True):
        unit = SECOND if recording.timed else 1
        true = [Interval(label, start / unit, stop / unit) for label, (start, stop) in labelled]
        events = [
            m
            for m in find_events(model, recording)
            if isinstance(m, Event) and labelled_share(m, true) >= 0.5
        ]
        matched = match_events(true, [Interval(m.label, m.start, m.end) for m in events])
        totals += len(true), len(events), len(matched)
        window = model.spec.packets / (model.spec.rate_hz or 1)
        delays += [(events[j].time - true[i].end) / window for i, j in matched.items()]
    return EventScores(*totals), delays


def labelled_share(event: Event, true: Sequence[Interval]) -> float:
    shared = (min(event.end, each.end) - max(event.start, each.start) for each in true)
    return sum(max(each, 0) for each in shared) / (event.end - event.start)


def esp32_trial(work: Path, data: Path, seed: int) -> tuple[Model, Dataset]:
    path, options = data / "esp32_stability", ("--axes", "st", "--where", "session=D1")
    model = load(trained(work / f"esp32-{seed}", path, *options, "--seed", seed))
    return model, load_dataset(path, spec=model.spec, axes="st", where="session!=D1")


def ialr_trial(work: Path, data: Path, seed: int) -> tuple[Model, Dataset]:
    """Each seed is tested on another third of the sessions."""
    path, scored = data / "cases/trees/ialr", "settling=0"
    sessions = sorted(set(load_dataset(path, where=scored).field("session_id")))
    tested = "session_id=" + ",".join(sessions[seed % 3 :: 3])
    options = "--where", scored, "--test-on", tested, "--seed", seed
    model = load(trained(work / f"ialr-{seed}", path, *options))
    return model, load_dataset(path, spec=model.spec, where=[scored, tested])


def real_table(work: Path, data: Path, seeds: int) -> None:
    rows = []
    for name, trial in ("esp32_stability D2-D4", esp32_trial), ("ialr by session", ialr_trial):
        f1 = []
        for seed in range(seeds):
            scores, delays = score_recordings(*trial(work, data, seed))
            f1.append(scores.f1)
            delay = "{:.1f} / {:.1f}".format(*np.percentile(delays, [50, 95])) if delays else ""
            rows.append([name, seed, *scores, f"{scores.f1:.3f}", delay])
        rows.append([name, "mean", "", "", "", f"{np.mean(f1):.3f}", ""])
    print("\nReal streams")
    print_table(
        ["stream", "seed", "true", "found", "right", "F1", "delay p50 / p95, windows"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=1.0, help="of each shift")
    parser.add_argument("--per-class", type=int, default=30, help="training recordings")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3, help="models for each real stream")
    parser.add_argument("--tasks", default="digits,motions")
    parser.add_argument("--data", default=os.environ.get("CSI_EDGE_DATA"))
    add_work_option(parser)
    args = parser.parse_args()
    warnings.simplefilter("ignore", CsiWarning)
    with work_folder(args) as work:
        if args.tasks:
            simulated_tables(work, args)
        if args.data:
            real_table(work, Path(args.data), args.seeds)


if __name__ == "__main__":
    main()
