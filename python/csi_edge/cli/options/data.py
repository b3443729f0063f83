"""The options that every command which reads recordings shares."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.cli.options.read import add_read_options

if TYPE_CHECKING:
    from csi_edge.datasets.options import DataOptions

_OPTIONS = (
    *("pattern", "manifest", "where", "window", "rate", "receivers", "transmitter", "frame_type"),
    *("chip", "packet_rate", "axes", "variable", "values", "columns", "antennas"),
)


def add_data_options(parser: argparse.ArgumentParser, labelled: bool = True) -> None:
    """With `labelled` false, only the options that apply to recordings without labels."""
    group = parser.add_argument_group("data")
    if labelled:
        group.add_argument(
            "--pattern",
            help="read the label and group fields from the end of each path, such as "
            "'{label}_user{person}_{take}.pcap'; {receiver} joins the files of one recording",
        )
        group.add_argument(
            "--manifest",
            metavar="CSV",
            help="a table of file, label, group fields and, for segments, start and stop",
        )
        group.add_argument(
            "--where",
            action="append",
            metavar="FIELD=VALUE",
            help="keep only these recordings; takes A,B and !=, and may be repeated",
        )
        group.add_argument(
            "--window",
            metavar="LENGTH",
            help="in packets (300) or time (12s); longer recordings give several windows "
            "(default: a whole take, or 10 s of a lasting activity)",
        )
        group.add_argument(
            "--rate",
            type=float,
            metavar="HZ",
            help="resample to this many packets a second (default: the median rate)",
        )
    add_stream_options(group)
    add_read_options(parser)


def add_stream_options(group: "argparse._ArgumentGroup") -> None:
    group.add_argument(
        "--receivers",
        metavar="A,B",
        type=lambda text: tuple(name.strip() for name in text.split(",")),
        help="the receivers to use, by name or by place from 1 (default: all)",
    )
    group.add_argument(
        "--transmitter", metavar="MAC", help="use its frames (default: the busiest transmitter)"
    )
    group.add_argument(
        "--frame-type",
        metavar="BYTE",
        type=byte,
        help="use frames with this first byte, such as 0x88 (default: the commonest)",
    )


def byte(text: str) -> int:
    return int(text, 0)


def data_options(
    args: argparse.Namespace, remembered: "DataOptions | None" = None
) -> "DataOptions":
    """What the user typed, over the way that a model's training data was named and read."""
    from csi_edge.datasets.options import DataOptions

    known = remembered.remembered() if remembered else DataOptions()
    typed = {name: getattr(args, name, None) for name in _OPTIONS}
    if manifest := typed["manifest"]:
        known = replace(known, pattern=None)
        typed["manifest"] = Path(manifest).absolute() if Path(manifest).exists() else manifest
    return known.with_keywords(typed)
