"""csi-live: recognise motions as the packets arrive."""

import argparse
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.cli.options.data import add_stream_options, data_options
from csi_edge.cli.options.event import add_event_options, live_settings
from csi_edge.cli.options.history import add_history_options, budgets, calendar
from csi_edge.cli.options.model import model_data_options, starting_up
from csi_edge.cli.options.mqtt import (
    add_discovery_option,
    add_mqtt_options,
    broker,
    discovery_prefix,
)
from csi_edge.cli.options.service import (
    add_service_option,
    handle_service,
    tell_started,
    until_stopped,
)
from csi_edge.cli.options.source import add_source_options, open_source, uses_interface
from csi_edge.errors import InputError

if TYPE_CHECKING:
    from csi_edge.datasets.options import DataOptions
    from csi_edge.firmware_tools.address import Address
    from csi_edge.history.writer import HistoryWriter
    from csi_edge.live import Recognizer
    from csi_edge.live.outputs.base import Output
    from csi_edge.live.session import Session
    from csi_edge.runtime import Model

EXAMPLE = "csi-live out/model.csi --listen 127.0.0.1:5500 --web"
WEB_HOST, WEB_PORT = "127.0.0.1", 8080
BROKER_WAIT_S = 3.0
KEEP_S = 60.0  # of the signal, for clips and the page
SERVICE_HISTORY = "history.db"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        type=Path,
        nargs="?",
        metavar="MODEL",
        help="a .csi, .onnx or .tflite file; with none, --web shows the signal",
    )
    add("--threads", type=int, default=1, metavar="N", help="for the model (default: 1)")
    add_source_options(parser, reading=True)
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
        help=f"serve the operator's page and /metrics (default: {WEB_HOST}:{WEB_PORT})",
    )
    add(
        "--web-name",
        action="append",
        default=[],
        metavar="NAME",
        help="a further host name that the page answers to, such as pi.lan; may be repeated",
    )
    add("--json", action="store_true", help=argparse.SUPPRESS)  # the output is JSON as it is
    add("--alarm", type=float, metavar="SECONDS", help="tell when no event has come for this long")
    add_history_options(parser)
    add_mqtt_options(parser)
    add_discovery_option(parser)
    add_event_options(parser)
    add_stream_options(parser.add_argument_group("streams"))
    add_service_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.service == "remove":
        return handle_service(args, "live")
    _check_options(args)
    with starting_up():
        from csi_edge.live.alarm import NoCycleAlarm
        from csi_edge.live.model_file import ModelFileWatch, stamp_of
        from csi_edge.live.outputs.lines import JsonLines, stderr_that_never_waits
        from csi_edge.live.session import Session

        stamp = args.model and stamp_of(args.model)
        recognizer = _recognizer(args)
    alarm = None if args.alarm is None else NoCycleAlarm(args.alarm)
    if args.service:
        return _handle_service(args)
    reading = _data_options(args, recognizer.model).reading
    with open_source(args, None, reading, recognizer.untimed_rate) as source:
        session = Session(recognizer, source, alarm)
        if args.model:
            session.model_file = ModelFileWatch(args.model, stamp, partial(_recognizer, args))
        if shifts := calendar(args):
            session.follow_calendar(shifts)
        lines = JsonLines(not args.events_only, not source.is_live, on_failure=session.stop)
        with until_stopped(session.stop), stderr_that_never_waits(), ExitStack() as stack:
            session.outputs.append(stack.enter_context(lines))
            for output in _other_outputs(args, session, stack):
                session.outputs.append(stack.enter_context(output))
            if source.is_live:
                print(f"listening on {source.name}", file=sys.stderr)
            tell_started()
            session.run(args.status)
    if lines.failure:
        raise lines.failure
    return 0


def _recognizer(args: argparse.Namespace) -> "Recognizer":
    from csi_edge.live.recognizer import Recognizer, for_events_alone
    from csi_edge.runtime import load

    model, settings = load(args.model, args.threads) if args.model else None, live_settings(args)
    # Predictions take most of the CPU time, and only stdout, the page and MQTT show them.
    predicts = bool(not args.events_only or args.web or broker(args))
    is_unpaced_file = args.file and args.speed is None and args.predictions is None
    if model and is_unpaced_file and not predicts:
        settings = for_events_alone(model, settings)
    keep_s = KEEP_S if args.history or args.web else 0.0
    return Recognizer(model, settings, _data_options(args, model), predicts, keep_s, activity=True)


def _data_options(args: argparse.Namespace, model: "Model | None") -> "DataOptions":
    return model_data_options(args, model) if model else data_options(args)


def _check_options(args: argparse.Namespace) -> None:
    """Refuses options that cannot work. It also runs before a service is installed, so that the
    user sees the error at once and not in the journal."""
    if args.model is None and args.web is None:
        raise InputError("name a model file, or give --web to see the signal without one")
    if args.model is None and (args.history or args.mqtt or args.alarm is not None):
        raise InputError("name a model file: --history, --mqtt and --alarm need its events")
    if not args.status >= 0:
        raise InputError(f"--status takes seconds from 0 up, not {args.status}")
    budgets(args)
    calendar(args)
    broker(args)
    discovery_prefix(args)
    _web_address(args)


def _handle_service(args: argparse.Namespace) -> int:
    from csi_edge.firmware_tools.pi.units import STATE_FOLDER

    if args.history:
        from csi_edge.history.schema import check_can_be_history

        check_can_be_history(args.history)
    if not args.events_only:
        args.arguments.append("--events-only")  # ten lines a second would wear out an SD card
    if keeps_state := args.model and not (args.history or args.no_history):
        args.arguments += ["--history", str(STATE_FOLDER / SERVICE_HISTORY)]
    return handle_service(args, "live", uses_interface(args), bool(keeps_state))


def _web_address(args: argparse.Namespace) -> "Address | None":
    from csi_edge.firmware_tools.address import Address

    for name in args.web_name:
        if args.web is None or not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise InputError(f"--web-name takes a host name without a port, and --web: {name!r}")
    if args.web is None:
        return None
    port = args.web.removeprefix(":")
    return Address.parse(f"{WEB_HOST}:{port}" if port.isdecimal() else args.web)


def _other_outputs(
    args: argparse.Namespace, session: "Session", stack: ExitStack
) -> Iterator["Output"]:
    """Each is imported only if it is asked for."""
    address, kept = _web_address(args), None
    if args.history or address:
        from csi_edge.history.shift import last_event
        from csi_edge.history.writer import HistoryWriter
        from csi_edge.live.outputs.base import STUCK_S
        from csi_edge.live.outputs.clips import ClipCutter
        from csi_edge.live.outputs.history import HistoryOutput

        # Without a file it is in memory, for the page.
        writer = HistoryWriter(args.history, budgets(args), calendar(args))
        kept = writer if args.history else None
        yield HistoryOutput(writer, session.source.is_live)
        yield ClipCutter(session.recognizer, writer)
        if writer.calendar:
            session.follow_calendar(writer.calendar)
        last = writer.read(last_event, STUCK_S)
        if session.alarm and session.source.is_live and last and last.end:
            session.alarm.resume(last.end)
    yield from _mqtt_outputs(args, session, stack, kept)
    if address:
        from csi_edge.live.outputs.metrics import Metrics
        from csi_edge.live.web.dashboard import Dashboard

        yield (metrics := Metrics(session.recognizer.model, session.outputs, kept, session.now))
        yield (dashboard := Dashboard(session, address, writer, metrics, args.web_name))
        print(f"serving http://{dashboard.server.address}/", file=sys.stderr)


def _mqtt_outputs(
    args: argparse.Namespace, session: "Session", stack: ExitStack, history: "HistoryWriter | None"
) -> Iterator["Output"]:
    if not ((mqtt := broker(args)) and (model := session.recognizer.model)):
        return
    from csi_edge.firmware_tools.mqtt import Connection
    from csi_edge.live.outputs.home_assistant import HomeAssistant
    from csi_edge.live.outputs.mqtt import Publisher, ShiftPublisher

    connection = stack.enter_context(Connection(mqtt, status_topic="status"))
    if not session.source.is_live:
        connection.wait_connected(BROKER_WAIT_S)  # a file may be over before it has answered
    yield Publisher(connection, args.alarm)
    if history:
        yield ShiftPublisher(connection, history, session.now)
    if prefix := discovery_prefix(args):
        has_alarm = bool(session.alarm)
        yield HomeAssistant(connection, mqtt.prefix, prefix, model.labels, has_alarm, history)
