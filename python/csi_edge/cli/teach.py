"""csi-teach: find the programs that repeat in unlabelled recordings, and make a model of them."""

import argparse
from pathlib import Path

from csi_edge.cli.options.data import add_data_options, data_options
from csi_edge.cli.options.model import starting_up
from csi_edge.cli.output import print_json
from csi_edge.errors import InputError

EXAMPLE = "csi-teach shift.pcap -o cell.csi --plot cell.svg"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", type=Path, nargs="*", metavar="FILE", help="recordings, or a folder of them")
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="the .csi file to write")
    add(
        "--from",
        dest="start_from",
        type=Path,
        metavar="MODEL",
        help="add motions to this model; without recordings, only rename or forget some, or "
        "change its tolerance. A trained network's .csi file is adapted to labelled takes",
    )
    add(
        "--moved",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="with --from: a receiver was moved, so learn afresh and give the names back",
    )
    add("--cycle-time", type=float, metavar="SECONDS", help="says which repeat is the part")
    add("--forget", action="append", default=[], metavar="NAME", help="a motion or a program")
    add("--names", metavar="A,B", help="for the new motions, in order of their first appearance")
    add("--tolerance", type=float, metavar="FACTOR", help="widens all limits (default: 1)")
    add("--plot", type=Path, metavar="FILE.svg", help="draw the motions on the recordings")
    add("--write-manifest", type=Path, metavar="FILE.csv", help="list the cycles, for csi-train")
    add("--overwrite", action="store_true", help="replace files that exist")
    add("--json", action="store_true", help="print one JSON document, with every cycle")
    add_data_options(parser)


def run(args: argparse.Namespace) -> int:
    with starting_up():
        from csi_edge.cli.reports import teach_adaptation, teach_report
        from csi_edge.runtime import load
        from csi_edge.runtime.taught import TaughtModel
        from csi_edge.teaching.networks import adapt_network
        from csi_edge.teaching.teach import (
            Wishes,
            check_output,
            remembered_options,
            run_teaching,
            save_keeping_previous,
        )

    if args.window:
        raise InputError("--window is for csi-train; the motions, or a network, set the length")
    if args.plot and args.plot.suffix.lower() != ".svg":
        raise InputError(f"{args.plot}: the picture is an SVG file, so end its name in .svg")
    extras = [path for path in (args.plot, args.write_manifest) if path]
    if extras and not args.files:
        raise InputError("--plot and --write-manifest need recordings")
    written, read = ({e.resolve() for e in paths} for paths in ([args.output, *extras], args.files))
    if len(written - read) < 1 + len(extras):
        raise InputError("each file that is written needs a name of its own, and no recording's")
    earlier = load(args.start_from) if args.start_from else None
    check_output(args.output, earlier, args.overwrite)
    for path in extras:
        check_output(path, None, args.overwrite)

    options = data_options(args, remembered_options(earlier))
    wishes = Wishes(args.names, args.tolerance, args.moved, args.cycle_time, args.forget)
    if earlier is not None and not isinstance(earlier, TaughtModel):
        adaptation = adapt_network(earlier, args.files, options, wishes.are_made or bool(extras))
        previous = save_keeping_previous(adaptation.model, args.output, earlier)
        if args.json:
            print_json(teach_adaptation.facts(adaptation, previous))
        else:
            teach_adaptation.print_adaptation(adaptation, previous)
        return 0
    result = run_teaching(args.files, options, earlier, wishes)
    previous = save_keeping_previous(result.model, args.output, earlier)
    if args.write_manifest:
        teach_report.write_manifest(args.write_manifest, result)
    if args.plot:
        from csi_edge.cli.reports.teach_picture import write_picture

        write_picture(args.plot, result)
    if args.json:
        print_json(teach_report.facts(result, previous))
    else:
        teach_report.print_result(result, previous)
    return 0
