"""python -m benchmarks.teaching.simulated: a simulated arm, taught from 20 unlabelled minutes.

The method was developed in rooms 0 to 2, with seeds below 10. The defaults are others.
"""

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.teaching.shifts import messages_of, score, taught_from
from csi_edge.cli.output import print_table
from csi_edge.datasets.simulator import Setup, Shift
from csi_edge.datasets.simulator.faults import FAULT_KINDS

Figure = tuple[str, str, bool | None]  # what, the value, and whether it meets its target, if any


def figures(base: Shift, parts: list[str], scale: float) -> Iterator[Figure]:
    model, names = taught_from(base)
    wanted = {event.label for event in base.events()}
    counts = f"{len(set(names.values()))} of {len(wanted)}, as {len(model.labels)}"
    yield (
        "motions found",
        counts,
        set(names.values()) == wanted and len(model.labels) == len(wanted),
    )

    def tried(seed: int, seconds: float, per_s: float = 0, dead: tuple = (), **changes: object):
        shift = replace(
            base, seconds=seconds * scale, seed=base.seed + seed, **{"rests": True, **changes}
        )
        return score(shift, messages_of(model, shift, per_s, dead), names)

    if "events" in parts:
        for seed, rests in enumerate((True, False), 1):
            found, kind = (
                tried(seed, 1200 if rests else 700, 5, rests=rests),
                "with" + "out" * (not rests),
            )
            yield (
                f"event F1, {kind} rests",
                f"{found.events.f1:.3f} of {found.events.true}",
                found.events.f1 >= 0.99,
            )
            yield (
                f"likely at 75%, {kind} rests",
                f"{np.mean(found.likely):.1%}",
                np.mean(found.likely) >= 0.98,
            )
        found = tried(3, 600, dead=base.setup.addresses[:1])
        yield "event F1, one receiver dead", f"{found.events.f1:.3f} of {found.events.true}", None
    if "faults" in parts:
        runs = tried(4, 1500, faults=1.0), tried(5, 1500, faults=0.8, rests=False)
        for kind in FAULT_KINDS:
            told = sum((each.kinds[kind] for each in runs), Counter())
            wrong = ", ".join(f"{n} {other}" for other, n in told.items() if other != kind)
            yield (
                f"right kind: {kind}",
                f"{told[kind]} of {told.total()} {wrong}",
                told[kind] >= 0.95 * told.total(),
            )
    if "alarms" in parts:
        for name, seconds, changes in (
            ("drift and 20% loss", 4000, {"drift_rad": 0.2, "loss": 0.2, "rests": False}),
            ("60 passers-by an hour", 1200, {"walkers_per_hour": 60}),
        ):
            found = tried(6, seconds, **changes)
            told = found.kinds["none"]
            alarms = told.total() - told["none"]
            value = f"{alarms} in {found.events.true}, F1 {found.events.f1:.3f}"
            yield (
                f"false alarms, {name}",
                value,
                500 * alarms < found.events.true if "loss" in changes else None,
            )
    if "renewal" in parts:
        right = wrong = performed = 0
        for seed in range(7, 7 + round(4 * scale)):
            moved = replace(base, seconds=300, seed=base.seed + seed, placement=1)
            with warnings.catch_warnings(action="ignore"):
                _, renewed = taught_from(moved, start_from=model, moved=True)
            right += sum(names.get(label) == true for label, true in renewed.items())
            wrong += sum(names.get(label, true) != true for label, true in renewed.items())
            performed += sum(n > 1 for n in Counter(e.label for e in moved.events()).values())
        value = f"{right} of {performed} that repeat, and {wrong} wrong"
        yield "names back after a 12 cm move", value, not wrong


def main() -> int:
    parser, parts = (
        argparse.ArgumentParser(description=__doc__),
        ["events", "faults", "alarms", "renewal"],
    )
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--task", default="motions")
    parser.add_argument("--room", type=int, default=11)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--echo", type=float, default=0.0, help="in dB")
    parser.add_argument("--no-rests", action="store_true", help="in the shift that is taught from")
    parser.add_argument("--scale", type=float, default=1.0, help="of the shifts that are followed")
    args = parser.parse_args()
    setup = Setup(args.task, room=args.room, echo_db=args.echo)
    found = list(
        figures(Shift(setup, 1200, args.seed, rests=not args.no_rests), args.parts, args.scale)
    )
    verdicts = {True: "met", False: "MISSED", None: ""}
    print_table(["simulated", "measured", "target"], [[*e[:2], verdicts[e[2]]] for e in found])
    return int(any(met is not None and not met for *_, met in found))


if __name__ == "__main__":
    sys.exit(main())
