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


def broker(args: argparse.Namespace) -> "Broker | None":
    if args.mqtt is None:
        if args.mqtt_ca:
            raise InputError("--mqtt-ca needs --mqtt mqtts://HOST")
        return None
    from csi_edge.firmware_tools.mqtt import Broker

    return Broker.parse(args.mqtt, args.mqtt_ca)
