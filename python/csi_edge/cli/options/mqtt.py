"""Options that name an MQTT broker."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.errors import InputError

if TYPE_CHECKING:
    from csi_edge.firmware_tools.mqtt import Broker


def add_mqtt_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("MQTT")
    group.add_argument(
        "--mqtt",
        metavar="URL",
        help="mqtt[s]://[user@]host[:port][/topic]; the password is in CSI_EDGE_MQTT_PASSWORD "
        "or after `user:` (default topic: csi-edge)",
    )
    group.add_argument("--mqtt-ca", type=Path, metavar="FILE", help="trust this CA certificate")


def add_discovery_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument_group("Home Assistant").add_argument(
        "--home-assistant",
        nargs="?",
        const="homeassistant",
        metavar="PREFIX",
        help="announce the cell over --mqtt (default discovery prefix: homeassistant)",
    )


def discovery_prefix(args: argparse.Namespace) -> str | None:
    if args.home_assistant is None:
        return None
    if args.mqtt is None:
        raise InputError("--home-assistant needs --mqtt mqtt://HOST")
    prefix: str = args.home_assistant.strip("/")
    if not (prefix and prefix.isprintable()) or "+" in prefix or "#" in prefix:
        raise InputError(f"the discovery prefix {prefix!r} is no MQTT topic")
    return prefix


def broker(args: argparse.Namespace) -> "Broker | None":
    if args.mqtt is None:
        if args.mqtt_ca:
            raise InputError("--mqtt-ca needs --mqtt mqtts://HOST")
        return None
    from csi_edge.firmware_tools.mqtt import Broker

    return Broker.parse(args.mqtt, args.mqtt_ca)
