"""The option that turns a command line into a systemd service, and stopping as one should."""

import argparse
import os
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from csi_edge.errors import InputError

if TYPE_CHECKING:
    from csi_edge.firmware_tools.address import Address
    from csi_edge.firmware_tools.pi.system import System
    from csi_edge.firmware_tools.pi.units import Unit


def add_service_option(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("service")
    group.add_argument(
        "--service",
        choices=("install", "remove", "print"),
        help="run this command line from boot on and restart it, as a systemd unit",
    )
    group.add_argument("--overwrite", action="store_true", help="replace an installed unit")


def service_unit(args: argparse.Namespace, verb: str, **kind: bool) -> "Unit":
    """The unit for this command line, less the options that are about the unit."""
    from csi_edge.firmware_tools.pi.units import Unit

    own_options = argparse.ArgumentParser(add_help=False)
    add_service_option(own_options)
    return Unit(verb, tuple(own_options.parse_known_args(args.arguments)[1]), **kind)


def handle_service(
    args: argparse.Namespace,
    verb: str,
    needs_packet_socket: bool = False,
    keeps_state: bool = False,
) -> int:
    from csi_edge.firmware_tools.pi.system import System

    unit = service_unit(
        args, verb, needs_packet_socket=needs_packet_socket, keeps_state=keeps_state
    )
    if args.service == "remove":
        print(f"removed {unit.remove(System.from_environment())}")
        return 0
    _check_command(args)
    if args.service == "print":
        print(unit.text(), end="")
    else:
        _check_password(args, system := System.from_environment())
        path = unit.install(system, args.overwrite)
        print(f"installed and started {path}; follow it with: journalctl -fu {unit.name}")
    return 0


def destination(args: argparse.Namespace) -> "Address":
    """`--to`, which argparse cannot require, since `--service remove` goes without it."""
    from csi_edge.firmware_tools.address import Address

    if args.to is None:
        raise InputError("name the address to send to with --to HOST:PORT; there is no default")
    return Address.parse(args.to)


def _check_command(args: argparse.Namespace) -> None:
    """Refuses a command that could not run as a service, before a unit is written or a running
    service is stopped for it."""
    from csi_edge.cli.options.mqtt import broker
    from csi_edge.firmware_tools.mqtt import PASSWORD_VARIABLE
    from csi_edge.firmware_tools.pi.units import ENVIRONMENT_FILE

    if getattr(args, "stdin", False):
        raise InputError("a service has no stdin; use --interface, --serial or --listen")
    if re.search(r":.*@", (getattr(args, "mqtt", None) or "").split("://", 1)[-1]):
        raise InputError(
            "every user can read a unit, so take the password out of the MQTT address and put "
            f"{PASSWORD_VARIABLE}=... into {ENVIRONMENT_FILE}, with mode 600"
        )
    if "mqtt" in args and (mqtt := broker(args)):
        mqtt.check_usable()
    for path in getattr(args, "file", None) or ():
        path.stat()


def _check_password(args: argparse.Namespace, system: "System") -> None:
    """Refuses an MQTT password that only this shell has. The service would start all the same, and
    then fail to log in without the user noticing."""
    from csi_edge.firmware_tools.mqtt import PASSWORD_VARIABLE
    from csi_edge.firmware_tools.pi.units import ENVIRONMENT_FILE

    is_needed = "@" in (getattr(args, "mqtt", None) or "") and os.environ.get(PASSWORD_VARIABLE)
    if is_needed and PASSWORD_VARIABLE not in system.read(ENVIRONMENT_FILE):
        raise InputError(
            f"a service does not see this shell's {PASSWORD_VARIABLE}; put it into "
            f"{ENVIRONMENT_FILE}, with mode 600"
        )


def tell_started() -> None:
    """Tell systemd, if it runs this command, that all is open. `--service install` waits for it."""
    if address := os.environ.pop("NOTIFY_SOCKET", None):
        import socket

        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
            manager.sendto(b"READY=1", re.sub("^@", "\0", address))  # @ is an abstract name


@contextmanager
def until_stopped(stop: Callable[[], None] | None = None) -> Iterator[None]:
    """For commands that run until told otherwise: a signal to stop ends the block quietly.

    With `stop`, the first Ctrl-C, SIGTERM or SIGHUP only calls that, so that the block can finish
    its work.
    """
    gentle = [stop] if stop else []

    def handle(number: int, _frame: object) -> None:
        if number == signal.SIGHUP:  # a closing terminal and its shell send one each
            signal.signal(number, signal.SIG_IGN)
        if not gentle:
            raise KeyboardInterrupt
        gentle.pop()()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
