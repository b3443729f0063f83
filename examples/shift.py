"""Replay a simulated work shift into csi-live, and print its events beside the true ones.

    python examples/shift.py MODEL DATA

DATA is the folder that csi-simulate wrote and MODEL was trained on. The shift takes place in the
same simulated room, with motions that the model has not seen.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scoring import EventScores, Interval, match_events, overlap

from csi_edge.cli.output import print_table
from csi_edge.datasets.simulator import Setup, Shift, write_shift
from csi_edge.schema import from_json

CSI = [sys.executable, "-m", "csi_edge"]


def replay_into_live(model: Path, capture: Path, speed: float) -> list[dict]:
    """Returns what csi-live printed. It picks a free port, and names it on stderr."""
    options = "--listen", "127.0.0.1:0", "--events-only", "--predictions", "2"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*CSI, "live", model, *options], **pipes) as live:
        try:
            if not (greeting := live.stderr.readline()).startswith("listening on "):
                raise SystemExit(greeting.strip())
            replay = "replay", capture, "--to", greeting.split()[-1], "--speed", str(speed)
            subprocess.run([*CSI, *replay], check=True, stdout=subprocess.DEVNULL)
            time.sleep(1)  # for the last packets to be read
        finally:
            live.terminate()
        return [json.loads(line) for line in live.communicate()[0].splitlines()]


def print_side_by_side(true: list[Interval], found: list[Interval], origin: float) -> None:
    def cells(event: Interval | None) -> list[str]:
        if event is None:
            return ["-", ""]
        return [event.label, f"{event.start - origin:.1f}-{event.end - origin:.1f}"]

    left = dict(enumerate(found))
    pairs = []
    for event in true:
        beside = next((n for n, each in left.items() if overlap(event, each) > 0), None)
        pairs.append((event, left.pop(beside, None)))
    pairs += [(None, each) for each in left.values()]
    rows = [
        [*cells(a), *cells(b), "ok" if a and b and match_events([a], [b]) else "WRONG"]
        for a, b in sorted(pairs, key=lambda pair: (pair[0] or pair[1]).start)
    ]
    print_table(["true", "seconds", "found", "seconds", ""], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=float, default=300, help="of the shift")
    parser.add_argument("--speed", type=float, default=30, help="times real time")
    parser.add_argument("--seed", type=int, default=7)
    args = parser.parse_args()

    about = json.loads((args.data / "simulation.json").read_text())
    shift = Shift(from_json(Setup, about["setup"], "setup"), args.seconds, args.seed)
    print(f"Replaying a simulated shift of {args.seconds:g} s into csi-live", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        messages = replay_into_live(args.model, write_shift(folder, shift), args.speed)

    true = [Interval(*each) for each in shift.timed_events()]
    seen = [
        Interval(m.get("label", "unknown"), m["start"], m["end"]) for m in messages if "start" in m
    ]
    print_side_by_side(true, seen, shift.start_time)
    events = [Interval(m["label"], m["start"], m["end"]) for m in messages if m["type"] == "event"]
    scores = EventScores(len(true), len(events), len(match_events(true, events)))
    print(
        f"{scores.right} of {scores.true} simulated motions recognised, "
        f"{scores.found - scores.right} false events: F1 {scores.f1:.2f}"
    )


if __name__ == "__main__":
    main()
