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
        help="a letter per matrix axis: t time, s subcarrier, r receiver, e example, c real and "
        "imaginary part (default: ts, or rts; use st where each row is a subcarrier)",
    )
    group.add_argument(
        "--variable", metavar="NAME", help="the array of an npz or mat file, or a CSV column prefix"
    )
    group.add_argument(
        "--values",
        metavar="KIND",
        help="what the numbers are: amplitude, db, or pairs: real-imag, imag-real, "
        "amplitude-phase, amplitude-degrees",
    )
    group.add_argument(
        "--columns",
        metavar="ROLE=COLUMN",
        help="what a table's columns hold, by name or by number from 1, such as time=1,csi=2-91; "
        "the other roles are phase, phase_deg, rssi, transmitter, receiver, subcarrier, label "
        "and skip",
    )
    group.add_argument(
        "--antennas", type=int, metavar="N", help="how many antennas follow each other in a packet"
    )


def read_options(args: argparse.Namespace) -> "ReadOptions":
    from csi_edge.formats import ReadOptions

    described = args.axes, args.variable, args.values, args.columns, args.antennas
    return ReadOptions(args.chip, args.packet_rate, *described)
