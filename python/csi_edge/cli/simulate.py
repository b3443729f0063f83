"""csi-simulate: a data set or a work shift of a simulated arm."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from csi_edge.cli.output import print_json, printable
from csi_edge.errors import InputError

if TYPE_CHECKING:
    from csi_edge.datasets.simulator import Setup, Shift

EXAMPLE = "csi-simulate data --task digits --per-class 30 --seed 0"
_SHIFT_OPTIONS = (
    "placement",
    "idle",
    "no_rests",
    "in_order",
    "faults",
    "fault_kinds",
    "loss",
    "walkers",
    "drift",
    "speed",
    "wait",
    "pallet",
    "neighbour",
    "wild",
    "bursts",
)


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
    add(
        "--echo",
        type=float,
        default=0.0,
        metavar="DB",
        help="the arm's echo, such as -12 (default: 0)",
    )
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
    add("--no-rests", action="store_true", help="each motion starts as the last one ends")
    add("--in-order", action="store_true", help="one program: the motions in turn, at one speed")
    add("--faults", type=float, metavar="SHARE", help="of the cycles go wrong, such as 0.1")
    add("--fault-kinds", metavar="A,B", help="of slow,fast,stalled,aborted,off_path (default: all)")
    add("--loss", type=float, metavar="SHARE", help="of the packets are lost, such as 0.2")
    add("--walkers", type=float, metavar="N", help="people who walk past in an hour")
    add("--drift", type=float, metavar="RADIANS", help="the room drifts over hours, such as 0.2")
    add("--speed", type=float, metavar="M/S", help="of the tool (default: 0.145; a real arm: 0.35)")
    add("--wait", type=float, metavar="SECONDS", help="each motion waits for up to this long")
    add("--pallet", type=int, metavar="PLACES", help="each motion's end bends out to these in turn")
    add("--neighbour", type=float, metavar="METRES", help="to a second arm, from 1.5 to 2.5")
    add("--wild", type=float, metavar="SHARE", help="of the packets are garbled, such as 0.01")
    add("--bursts", action="store_true", help="the packets come at uneven times")


def run(args: argparse.Namespace) -> int:
    from csi_edge.datasets.simulator import Setup

    classes = _names(args.classes) if args.classes else None
    setup = Setup(
        args.task,
        args.receivers,
        args.rate,
        args.bandwidth,
        args.room,
        classes,
        args.idle_class,
        args.echo,
    )
    facts, text = (_simulate_takes if args.shift is None else _simulate_shift)(args, setup)
    if args.json:
        print_json({"simulated": True, "output": str(args.output), **facts})
    else:
        print(f"{printable(args.output)}: {text}")
    return 0


def _simulate_takes(args: argparse.Namespace, setup: "Setup") -> tuple[dict[str, Any], str]:
    """Writes a data set, and describes it as JSON and in words."""
    from csi_edge.datasets.simulator import write_dataset

    for name in _SHIFT_OPTIONS:
        if getattr(args, name) is not None and getattr(args, name) is not False:
            raise InputError(f"--{name.replace('_', '-')} describes a shift; add --shift SECONDS")
    per_class = 30 if args.per_class is None else args.per_class
    placements = {} if args.placements is None else {"placements": args.placements}
    write_dataset(args.output, setup, per_class, args.seed, overwrite=args.overwrite, **placements)
    count, shape = per_class * len(setup.labels), " x ".join(map(str, setup.shape))
    facts = {"recordings": count, "labels": setup.labels, "shape": setup.shape}
    text = f"{count} simulated recordings of {len(setup.labels)} classes, each {shape}"
    return facts, text


def _simulate_shift(args: argparse.Namespace, setup: "Setup") -> tuple[dict[str, Any], str]:
    """Writes one long recording, and describes it as JSON and in words."""
    from csi_edge.datasets.simulator import write_shift

    if args.per_class is not None or args.placements is not None or args.idle_class:
        raise InputError("--per-class, --placements and --idle-class do not go with --shift")
    if args.fault_kinds is not None and not args.faults:
        raise InputError("--fault-kinds needs --faults SHARE")
    shift = _shift(args, setup)
    write_shift(args.output, shift, args.overwrite)
    faulty = [fault is not None for _, fault in shift.cycles()]
    count = len(faulty)
    facts = {"seconds": shift.seconds, "events": count, "faults": sum(faulty)}
    text = f"a simulated shift of {shift.seconds:g} s with {count} motion{'s' * (count != 1)}"
    text += f", {sum(faulty)} faulty" if shift.faults else ""
    return facts, text


def _shift(args: argparse.Namespace, setup: "Setup") -> "Shift":
    from csi_edge.datasets.simulator import Shift
    from csi_edge.datasets.simulator.faults import FAULT_KINDS

    return Shift(
        setup,
        args.shift,
        args.seed,
        args.placement or 0,
        args.idle,
        rests=not args.no_rests,
        in_order=args.in_order,
        faults=args.faults or 0.0,
        fault_kinds=FAULT_KINDS if args.fault_kinds is None else _names(args.fault_kinds),
        loss=args.loss or 0.0,
        walkers_per_hour=args.walkers or 0.0,
        drift_rad=args.drift or 0.0,
        speed_m_s=Shift.speed_m_s if args.speed is None else args.speed,
        wait_s=args.wait or 0.0,
        places=args.pallet or 0,
        neighbour_m=args.neighbour or 0.0,
        wild=args.wild or 0.0,
        bursts=args.bursts,
    )


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))
