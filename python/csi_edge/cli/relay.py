"""csi-relay: forward a Pi's or an ESP32's CSI packets to another host."""

import argparse
import sys

from csi_edge.cli.options.service import (
    add_service_option,
    destination,
    handle_service,
    tell_started,
    until_stopped,
)
from csi_edge.cli.options.source import add_source_options, open_source, uses_interface
from csi_edge.cli.output import report_sent

EXAMPLE = "sudo csi-relay --to 192.0.2.1:5500 --id 1 --service install"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--to", metavar="HOST:PORT", help="where csi-live or csi-record listens")
    add(
        "--id",
        metavar="N",
        help="this receiver in recordings and models: N for 10.10.10.N, or any IPv4 address; "
        "further receivers count up from it (default: one made from this machine's serial number, "
        "or a file's own)",
    )
    add("--json", action="store_true", help="print the summary as JSON")
    add_source_options(parser, reading=True)
    add_service_option(parser)


def run(args: argparse.Namespace) -> int:
    from csi_edge.firmware_tools.pi.system import System
    from csi_edge.firmware_tools.relay import board_identity, following, parse_identity, relay
    from csi_edge.firmware_tools.sending import Sender

    if args.service == "remove":
        return handle_service(args, "relay")
    address = destination(args)
    system = System.from_environment()
    identity = None if args.id is None else parse_identity(args.id)
    if identity is None and not args.file:
        identity = board_identity(system)
    if args.service:
        return handle_service(args, "relay", uses_interface(args))
    with (
        Sender(address, recorded=bool(args.file)) as sender,
        open_source(args, speed=1.0) as source,
        until_stopped(),
    ):
        count = max(len(source.receivers), 1)
        names = ", ".join(following(identity, n) for n in range(count)) if identity else "recorded"
        print(f"relaying {source.name} to {address} as {names}", file=sys.stderr, flush=True)
        tell_started()
        relay(source, sender, identity)
    return report_sent(sender, source.dropped, args.json)
