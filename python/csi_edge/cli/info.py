"""csi-info: what a capture, a data set, a run, a model or a history holds."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.cli.commands import BAD_INPUT
from csi_edge.cli.options.data import add_data_options, data_options
from csi_edge.cli.options.history import add_summary_options
from csi_edge.cli.output import print_json, printable
from csi_edge.errors import InputError

if TYPE_CHECKING:
    from csi_edge.cli.reports.info_facts import Panel
    from csi_edge.datasets.options import DataOptions

EXAMPLE = "csi-info walk.pcap --plot walk.png"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a capture (- for stdin), a data set's folder or manifest, a run folder, a model, "
        "or a history of csi-live",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument(
        "--plot", type=Path, metavar="F.png", help="draw changes, spectrogram and packet timing"
    )
    parser.add_argument("--start", type=float, metavar="S", help="draw from this second on")
    parser.add_argument("--end", type=float, metavar="S", help="draw up to this second")
    parser.add_argument(
        "--write-manifest",
        type=Path,
        metavar="CSV",
        help="list a data set's files, receivers and labels, to correct and give as --manifest",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an existing picture or CSV"
    )
    add_summary_options(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> int:
    from csi_edge.cli.reports import info_history

    if info_history.is_asked(args):  # before NumPy is imported, which a history does without
        return info_history.report(args)

    return (_write_manifest if args.write_manifest else _describe)(args, data_options(args))


def _describe(args: argparse.Namespace, options: "DataOptions") -> int:
    from csi_edge.cli.reports import info_history
    from csi_edge.cli.reports.info_facts import examine
    from csi_edge.cli.reports.info_text import print_facts
    from csi_edge.history.schema import is_database

    if args.plot:
        from csi_edge.cli.reports import info_plot

        info_plot.check_target(args.plot, args.overwrite)
    elif args.start is not None or args.end is not None:
        raise InputError("--start and --end choose what --plot draws; give --plot too")

    items, panels, status = list[object](), list["Panel"](), 0
    for path in args.paths:
        try:
            if is_database(Path(path)):
                items.append(info_history.describe(path, args, separate=bool(items)))
                continue
            for report in examine(path, options, drawn=bool(args.plot)):
                items.append(report.facts)
                if args.plot and len(panels) <= info_plot.MAX_PANELS:
                    panels += report.panels
                if not args.json:
                    print_facts(report.facts, separate=len(items) > 1)
        except InputError as error:
            # One bad file among many should not hide the others.
            print("csi-info:", printable(error), file=sys.stderr)
            status = BAD_INPUT
    if args.json and items:
        print_json({"items": items})
    if args.plot and items:
        if args.start is not None or args.end is not None:
            panels = [panel._replace(start=args.start or 0, end=args.end) for panel in panels]
        info_plot.draw(panels, args.plot)
    return status


def _write_manifest(args: argparse.Namespace, options: "DataOptions") -> int:
    from csi_edge.datasets.inventory import inventory_to_correct
    from csi_edge.datasets.manifest_writer import write_manifest

    target: Path = args.write_manifest
    if args.paths[1:] or args.plot:
        raise InputError("--write-manifest takes one data set, and no --plot")
    if target.exists() and not args.overwrite:
        raise InputError(f"{target}: exists; pass --overwrite to replace it")
    inventory = inventory_to_correct(Path(args.paths[0]), options)
    rows = write_manifest(inventory, options, target)
    if args.json:
        print_json({"manifest": str(target), "rows": rows, "labelled_by": inventory.layout})
    else:
        task = "correct it where it is wrong" if inventory.layout else "fill in its labels"
        print(printable(f"{target}: {rows} rows; {task}, and give it with --manifest"))
    return 0
