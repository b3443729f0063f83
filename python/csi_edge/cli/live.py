"""csi-live: recognise motions as the packets arrive."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.cli.options.data import add_stream_options
from csi_edge.cli.options.event import add_event_options, live_settings
from csi_edge.cli.options.model import model_data_options, starting_up
from csi_edge.cli.options.mqtt import add_mqtt_options, broker
from csi_edge.cli.options.service import add_service_option, handle_service, until_stopped
from csi_edge.cli.options.source import add_source_options, open_source, uses_interface
from csi_edge.errors import InputError

if TYPE_CHECKING:
    from csi_edge.firmware_tools.address import Address
    from csi_edge.live.session import Session

EXAMPLE = "csi-live out/model.csi --listen 127.0.0.1:5500 --web"
WEB_HOST, WEB_PORT = "127.0.0.1", 8080
BROKER_WAIT_S = 3.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, nargs="?", metavar="MODEL", help="a .csi, .onnx or .tflite file")
    add("--threads", type=int, default=1, metavar="N", help="for the model (default: 1)")
    add_source_options(parser)
    add = parser.add_argument_group("output").add_argument
    add("--predictions", type=float, metavar="HZ", help="how many to make a second (default: 10)")
    add("--events-only", action="store_true", help="print no predictions, as a service does")
    add(
        "--status",
        type=float,
        default=60.0,
        metavar="SECONDS",
        help="print the links' health this often; 0 for only at the end (default: 60)",
    )
    add(
        "--web",
        nargs="?",
        const=str(WEB_PORT),
        metavar="[HOST:]PORT",
        help=f"serve a live page (default: {WEB_HOST}:{WEB_PORT})",
    )
    add("--json", action="store_true", help=argparse.SUPPRESS)  # the output is JSON as it is
    add_mqtt_options(parser)
    add_event_options(parser)
    streams = parser.add_argument_group("streams")
    add_stream_options(streams)
    streams.add_argument("--chip", help="Nexmon chip, if packets do not tell")
    parser.set_defaults(packet_rate=None, axes=None, variable=None)
    add_service_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.service == "remove":
        return handle_service(args, "live")
    if args.model is None:
        raise InputError("name a model file (see csi-live --help)")
    if not args.status >= 0:
        raise InputError(f"--status takes seconds from 0 up, not {args.status}")
    with starting_up():
        from csi_edge.live import Recognizer
        from csi_edge.live.session import Session
        from csi_edge.runtime import load

        model = load(args.model, args.threads)
    recognizer = Recognizer(model, live_settings(args), model_data_options(args, model))
    if args.service:
        return _handle_service(args)
    with open_source(args) as source, ExitStack() as outputs:
        session = Session(recognizer, source)
        _add_outputs(args, session, outputs)
        with until_stopped(session.stop):
            if source.is_live:
                print(f"listening on {source.name}", file=sys.stderr, flush=True)
            session.run(args.status)
    return 0


def _handle_service(args: argparse.Namespace) -> int:
    """A unit that could never start is refused here, where the user sees why."""
    broker(args)
    _web_address(args)
    if not args.events_only:
        args.arguments.append("--events-only")  # ten lines a second would wear out an SD card
    return handle_service(args, "live", uses_interface(args))


def _web_address(args: argparse.Namespace) -> "Address | None":
    from csi_edge.firmware_tools.address import Address

    if args.web is None:
        return None
    port = args.web.removeprefix(":")
    return Address.parse(f"{WEB_HOST}:{port}" if port.isdecimal() else args.web)


def _add_outputs(args: argparse.Namespace, session: "Session", stack: ExitStack) -> None:
    from csi_edge.live.outputs import JsonLines, Publisher

    session.outputs.append(JsonLines(predictions=not args.events_only))
    if mqtt := broker(args):
        from csi_edge.firmware_tools.mqtt import Connection

        connection = stack.enter_context(Connection(mqtt, status_topic="status"))
        if not session.source.is_live:
            connection.wait_connected(BROKER_WAIT_S)  # a file may be over before it has answered
        session.outputs.append(Publisher(connection))
    if address := _web_address(args):
        from csi_edge.live.web.dashboard import Dashboard

        dashboard = stack.enter_context(Dashboard(session, address))
        print(f"serving http://{dashboard.server.address}/", file=sys.stderr, flush=True)
        session.outputs.append(dashboard)
