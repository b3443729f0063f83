"""csi-simulate: a data set or a work shift of a simulated arm."""

import argparse
from pathlib import Path

from csi_edge.cli.output import print_json, printable
from csi_edge.errors import InputError

EXAMPLE = "csi-simulate data --task digits --per-class 30 --seed 0"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", metavar="OUT", type=Path, help="the folder to write")
    add("--task", choices=("digits", "motions"), default="digits", help="default: digits")
    add("--classes", metavar="A,B", help="keep only these classes of the task")
    add("--seed", type=int, default=0, help="varies motions and noise, not the room (default: 0)")
    add("--room", type=int, default=0, metavar="N", help="picks the room's layout (default: 0)")
    add("--receivers", type=int, default=2, metavar="N", help="default: 2")
    add("--rate", type=float, default=30.0, metavar="HZ", help="frames a second (default: 30)")
    add("--bandwidth", type=int, choices=(20, 40, 80), default=80, help="in MHz (default: 80)")
    add("--overwrite", action="store_true", help="replace an earlier simulation in OUT")
    add("--json", action="store_true", help="print the summary as JSON")
    add = parser.add_argument_group("a data set").add_argument
    add("--per-class", type=int, metavar="N", help="recordings of each class (default: 30)")
    add("--placements", type=int, metavar="N", help="of the receivers (default: 2)")
    add("--idle-class", action="store_true", help="add recordings of the resting arm")
    add = parser.add_argument_group("a work shift, instead").add_argument
    add("--shift", type=float, metavar="SECONDS", help="one long recording of new motions")
    add("--placement", type=int, metavar="N", help="which placement, from 0 (default: 0)")
    add("--idle", action="store_true", help="the arm rests throughout")


def run(args: argparse.Namespace) -> int:
    from csi_edge.datasets.simulator import Setup, Shift, write_dataset, write_shift

    classes = tuple(name.strip() for name in args.classes.split(",")) if args.classes else None
    setup = Setup(
        args.task, args.receivers, args.rate, args.bandwidth, args.room, classes, args.idle_class
    )
    summary: dict[str, object] = {"simulated": True, "output": str(args.output)}
    if args.shift is None:
        if args.idle or args.placement is not None:
            raise InputError("--idle and --placement describe a shift; add --shift SECONDS")
        per_class = 30 if args.per_class is None else args.per_class
        placements = {} if args.placements is None else {"placements": args.placements}
        write_dataset(
            args.output, setup, per_class, args.seed, overwrite=args.overwrite, **placements
        )
        count, shape = per_class * len(setup.labels), " x ".join(map(str, setup.shape))
        summary |= {"recordings": count, "labels": setup.labels, "shape": setup.shape}
        text = f"{count} simulated recordings of {len(setup.labels)} classes, each {shape}"
    else:
        if args.per_class is not None or args.placements is not None or args.idle_class:
            raise InputError("--per-class, --placements and --idle-class do not go with --shift")
        shift = Shift(setup, args.shift, args.seed, args.placement or 0, args.idle)
        write_shift(args.output, shift, args.overwrite)
        count = sum(1 for _ in shift.events())
        summary |= {"seconds": shift.seconds, "events": count}
        text = f"a simulated shift of {shift.seconds:g} s with {count} motion{'s' * (count != 1)}"
    if args.json:
        print_json(summary)
    else:
        print(f"{printable(args.output)}: {text}")
    return 0
