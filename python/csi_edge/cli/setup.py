"""csi-setup: put a Pi's radio into CSI capture, or undo that."""

import argparse
import re
import signal
import sys
from contextlib import suppress
from time import sleep
from typing import TYPE_CHECKING

from csi_edge.cli.options.service import (
    add_service_option,
    service_unit,
    tell_started,
    until_stopped,
)
from csi_edge.cli.options.source import DEFAULT_INTERFACE
from csi_edge.errors import InputError

if TYPE_CHECKING:
    from csi_edge.firmware_tools.pi.parameters import Parameters
    from csi_edge.firmware_tools.pi.radio import Radio

EXAMPLE = "sudo csi-setup --channel 36/80 --transmitter 02:11:22:33:44:55 --service install"
WATCH_S = 10.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--channel", metavar="N/MHZ", help="the transmitter's channel and width, such as 36/80")
    add("--transmitter", metavar="MAC", action="append", help="only its frames; up to 4 times")
    add("--frame-type", metavar="TYPE", help="only qos-data, data, beacon, block-ack, or 0xNN")
    add("--interface", metavar="NAME", default=DEFAULT_INTERFACE, help="default: %(default)s")
    add("--dry-run", action="store_true", help="print the steps and change nothing")
    add("--force", action="store_true", help="go on even if the interface is your connection")
    add(
        "--watch",
        action="store_true",
        help="restart the chip when it crashes, as a service does",
    )
    add("--undo", action="store_true", help="give the radio back to Wi-Fi, and remove the unit")
    add_service_option(parser)


def run(args: argparse.Namespace) -> int:
    from csi_edge.firmware_tools.pi.radio import Radio, RadioError
    from csi_edge.firmware_tools.pi.system import System

    if not re.fullmatch(r"\w[\w.-]{0,14}", args.interface):
        raise InputError(f"{args.interface!r} is not the name of an interface")
    radio = Radio(System.from_environment(), args.interface)
    # Losing the SSH session halfway must not leave the radio neither here nor there.
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        if args.undo or args.service == "remove":
            _undo(args, radio)
        else:
            _set_up(args, radio, _parameters(args))
    except RadioError as error:
        print(f"csi-setup: {' '.join(str(error).splitlines())}; {error.fix}", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGHUP, before)
    return 0


def _parameters(args: argparse.Namespace) -> "Parameters":
    from csi_edge.firmware_tools.pi import parameters

    if args.channel is None:
        raise InputError("name the transmitter's channel, such as --channel 36/80")
    macs = [mac for listed in args.transmitter or () for mac in listed.split(",")]
    return parameters.Parameters(
        parameters.parse_channel(args.channel),
        tuple(map(parameters.parse_mac, macs)),
        None if args.frame_type is None else parameters.parse_frame_type(args.frame_type),
    )


def _set_up(args: argparse.Namespace, radio: "Radio", parameters: "Parameters") -> None:
    from csi_edge.firmware_tools.pi import setup
    from csi_edge.firmware_tools.pi.units import Unit

    if args.service and not args.watch:
        args.arguments.append("--watch")  # nobody is there to notice a crash of the chip
    unit = service_unit(args, "setup", as_root=True) if args.service else None
    if unit and args.service == "print":
        print(unit.text(), end="")
        return
    if args.dry_run:
        print(*setup.capture_steps(radio, parameters), sep="\n")
        if unit:
            print(f"# then install {unit.name}; --service print shows it")
        return
    setup.check_ready(radio)
    if not args.force:
        setup.check_not_only_connection(radio)
    if unit:
        unit.check_installable(radio.system, args.overwrite)
    if Unit("setup").stop_other(radio.system) and not unit:
        _say("# stopped csi-setup.service until the next boot, as it would restore its settings")
    setup.start_capture(radio, parameters, _say)
    _say(f"{radio.interface} collects CSI on {args.channel}; `sudo csi-doctor` shows what arrives")
    if unit:
        _say(f"installed {unit.install(radio.system, args.overwrite)}")
    elif args.watch:
        _watch(radio, parameters)


def _watch(radio: "Radio", parameters: "Parameters") -> None:
    from csi_edge.firmware_tools.pi import setup
    from csi_edge.firmware_tools.pi.radio import RadioError

    with until_stopped():
        tell_started()
        while True:
            sleep(WATCH_S)
            try:
                setup.verify(radio, parameters)
            except RadioError as error:
                _say(f"# {error}")
                setup.start_capture(radio, parameters, _say)


def _undo(args: argparse.Namespace, radio: "Radio") -> None:
    from csi_edge.firmware_tools.pi import setup
    from csi_edge.firmware_tools.pi.radio import FIRMWARE_MARK, nexmon_make
    from csi_edge.firmware_tools.pi.units import Unit

    unit = Unit("setup")
    steps = setup.undo_steps(radio) if args.undo else []
    removes_unit = not args.undo or unit.is_installed(radio.system)
    if args.dry_run:
        print(*[f"# remove {unit.name}"] * removes_unit, *steps, sep="\n")
        return
    if not radio.system.is_privileged:
        raise InputError("this needs root; use sudo, or --dry-run to see the steps")
    if removes_unit:
        _say(f"removed {unit.remove(radio.system)}")
    if not args.undo:
        return
    # The chip runs what it loaded, even after its file has been replaced.
    if radio.is_firmware_installed or FIRMWARE_MARK in (radio.running_firmware() or ""):
        setup.run_steps(radio, steps, _say)
    elif not removes_unit:
        radio.check_firmware_installed()
    _say(f"{radio.interface} no longer collects CSI")
    if radio.is_firmware_installed:
        _say(f"for the stock firmware, {nexmon_make('restore-wifi')}")


def _say(line: object) -> None:
    with suppress(OSError):  # the terminal may have gone with the connection
        print(line, flush=True)
