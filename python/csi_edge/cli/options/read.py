"""The options that tell a reader what a file does not."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from csi_edge.formats import ReadOptions


def add_read_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for files that do not tell")
    group.add_argument("--chip", help="Nexmon chip: 4339, 43455c0, 4358 or 4366c0")
    group.add_argument(
        "--packet-rate", type=float, metavar="HZ", help="packets a second of a matrix without times"
    )
    group.add_argument(
        "--axes",
        help="a letter per matrix axis: t time, s subcarrier, r receiver, c real and imaginary "
        "part (default: ts, or rts; use st where each row is a subcarrier)",
    )
    group.add_argument(
        "--variable", metavar="NAME", help="the array of an npz or mat file, or a CSV column prefix"
    )


def read_options(args: argparse.Namespace) -> "ReadOptions":
    from csi_edge.formats import ReadOptions

    return ReadOptions(args.chip, args.packet_rate, args.axes, args.variable)
