"""Options that choose where packets come from."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.cli.options.read import add_read_options, read_options
from csi_edge.errors import InputError

if TYPE_CHECKING:
    from csi_edge.firmware_tools.sources import PacketSource
    from csi_edge.formats import ReadOptions

DEFAULT_INTERFACE = "wlan0"


def add_source_options(parser: argparse.ArgumentParser, reading: bool = False) -> None:
    """`reading` adds the options for files that do not tell all."""
    group = parser.add_argument_group("packet source")
    add = group.add_mutually_exclusive_group().add_argument
    add("--interface", metavar="NAME", help="capture on this Pi (the default, with wlan0)")
    add(
        "--serial",
        action="append",
        metavar="PORT[:BAUD]",
        help="read an ESP32 board (default: 921600 baud); repeat it for several",
    )
    add("--listen", metavar="HOST:PORT", help="take relayed or bare datagrams on this address")
    add("--stdin", action="store_true", help="read `tcpdump -U -w -`, or an ESP32's rows")
    add("--file", type=Path, nargs="+", metavar="FILE", help="read captures back to back")
    group.add_argument("--speed", type=float, metavar="X", help="play --file at X times its pace")
    if reading:
        add_read_options(parser)


def uses_interface(args: argparse.Namespace) -> bool:
    return args.listen is None and not (args.serial or args.stdin or args.file)


def open_source(
    args: argparse.Namespace,
    speed: float | None = None,
    reading: "ReadOptions | None" = None,
    untimed_rate: Callable[[], float] | None = None,
) -> "PacketSource":
    """`speed` paces files when the user names none. The others are `FileSource`'s."""
    from csi_edge.firmware_tools import sources
    from csi_edge.firmware_tools.address import Address

    if args.file:
        speed = speed if args.speed is None else args.speed
        return sources.FileSource(args.file, speed, reading or read_options(args), untimed_rate)
    if args.speed is not None:
        raise InputError("--speed only applies to --file")
    if args.listen is not None:
        return sources.UdpSource(Address.parse(args.listen))
    if args.serial:
        return sources.SerialSource(args.serial)
    if args.stdin:
        return sources.PipeSource()
    return sources.InterfaceSource(args.interface or DEFAULT_INTERFACE)
