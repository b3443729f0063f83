"""csi-traffic: send paced datagrams, so that there are frames to measure."""

import argparse
import math

from csi_edge.cli.options.service import (
    add_service_option,
    destination,
    handle_service,
    tell_started,
    until_stopped,
)
from csi_edge.cli.output import report_sent
from csi_edge.errors import InputError

EXAMPLE = "csi-traffic --to 192.0.2.7:9 --rate 30"
MAX_RATE_HZ = 5000
MAX_BYTES = 1400  # more would be split over two frames


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--to", metavar="HOST:PORT", help="across the Wi-Fi link, such as the Pi's port 9")
    add("--rate", type=float, default=30.0, metavar="HZ", help="datagrams a second (default: 30)")
    add("--size", type=int, default=64, metavar="BYTES", help="of each datagram (default: 64)")
    add("--seconds", type=float, default=math.inf, help="default: until stopped")
    add("--json", action="store_true", help="print the summary as JSON")
    add_service_option(parser)


def run(args: argparse.Namespace) -> int:
    from csi_edge.firmware_tools.sending import Outlet, ticks

    if args.service == "remove":
        return handle_service(args, "traffic")
    address = destination(args)
    if not 0.1 <= args.rate <= MAX_RATE_HZ:
        raise InputError(f"--rate must be from 0.1 to {MAX_RATE_HZ}, not {args.rate}")
    if not 0 <= args.size <= MAX_BYTES:
        raise InputError(f"--size must be from 0 to {MAX_BYTES}, not {args.size}")
    if not args.seconds > 0:
        raise InputError(f"--seconds must be above 0, not {args.seconds}")
    if args.service:
        return handle_service(args, "traffic")
    filler, due = bytes(args.size), 0
    with Outlet(address) as outlet, until_stopped():
        tell_started()
        for tick in ticks(args.rate, args.seconds):
            outlet.put(filler)
            if tick > due:
                outlet.dropped["this machine woke up too late"] += tick - due
            due = tick + 1
    return report_sent(outlet, as_json=args.json)
