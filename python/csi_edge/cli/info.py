"""csi-info: what a capture, a data set, a run or a model holds."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.cli.commands import BAD_INPUT
from csi_edge.cli.options.data import add_data_options, data_options
from csi_edge.cli.output import print_json, printable
from csi_edge.errors import InputError

if TYPE_CHECKING:
    from csi_edge.cli.reports.info_facts import Report

EXAMPLE = "csi-info walk.pcap --plot walk.png"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a capture (- for stdin), a data set's folder or manifest, a run folder or a model",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument(
        "--plot", type=Path, metavar="F.png", help="draw the amplitudes and the packet timing"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an existing picture")
    add_data_options(parser)


def run(args: argparse.Namespace) -> int:
    from csi_edge.cli.reports.info_facts import examine
    from csi_edge.cli.reports.info_text import print_facts

    options = data_options(args)
    if args.plot:
        from csi_edge.cli.reports import info_plot

        info_plot.check_target(args.plot, args.overwrite)

    items, drawn, status = [], list["Report"](), 0
    for path in args.paths:
        try:
            for report in examine(path, options):
                items.append(report.facts)
                if args.plot and len(drawn) < info_plot.MAX_PANELS and report.panels:
                    drawn.append(report)
                if not args.json:
                    print_facts(report.facts, separate=len(items) > 1)
        except InputError as error:
            # One bad file among many should not hide the others.
            print("csi-info:", printable(error), file=sys.stderr)
            status = BAD_INPUT
    if args.json and items:
        print_json({"items": items})
    if args.plot and items:
        info_plot.draw([panel for report in drawn for panel in report.panels], args.plot)
    return status
