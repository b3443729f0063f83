"""csi-replay: play captures to a host as a relay would."""

import argparse
from pathlib import Path

from csi_edge.cli.options.read import add_read_options, read_options
from csi_edge.cli.output import report_sent
from csi_edge.errors import InputError

EXAMPLE = "csi-replay shift/shift.pcap --to 127.0.0.1:5500 --speed 10"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", type=Path, nargs="+", help="captures, played in turn")
    add("--to", required=True, metavar="HOST:PORT", help="where csi-live or csi-record listens")
    add(
        "--speed", type=float, default=1.0, metavar="X", help="times the recorded pace (default: 1)"
    )
    add("--raw", action="store_true", help="send bare datagrams, without receiver and time")
    add("--receiver", action="append", metavar="NAME", help="only this one; may be repeated")
    add("--json", action="store_true", help="print the summary as JSON")
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from csi_edge.firmware_tools.address import Address
    from csi_edge.firmware_tools.sending import Sender
    from csi_edge.firmware_tools.sources import FileSource

    with (
        Sender(Address.parse(args.to), recorded=True, raw=args.raw) as sender,
        FileSource(args.files, args.speed, read_options(args)) as source,
        tqdm(desc="replaying", unit=" packets", leave=False, disable=None) as progress,
    ):
        for batch in source:
            sender.send(p for p in batch if not args.receiver or p.receiver in args.receiver)
            progress.update(len(batch))
    if args.receiver and not sender.sent and not sender.dropped:
        raise InputError(f"{source.name}: no packet is from {args.receiver[0]}; see csi-info")
    return report_sent(sender, source.dropped, args.json)
