"""csi-record: record labelled takes, or one long capture, as pcap files."""

import argparse
import json
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.cli.options.mqtt import add_mqtt_options, broker
from csi_edge.cli.options.service import until_stopped
from csi_edge.cli.options.source import add_source_options, open_source
from csi_edge.cli.output import print_json, printable
from csi_edge.errors import InputError

if TYPE_CHECKING:
    from csi_edge.firmware_tools.links import LinkStatistics
    from csi_edge.firmware_tools.recording.folder import TakeFolder
    from csi_edge.firmware_tools.recording.recorder import RecordedTake, Recorder
    from csi_edge.firmware_tools.recording.sessions import TakeSession

EXAMPLE = "csi-record data --classes pick,place,idle --takes 20 --seconds 8 --listen 0.0.0.0:5500"
PROMPTED_S = 10.0
LONGEST_CONTROLLED_S = 600.0
BROKER_WAIT_S = 5.0
MAX_TAKES = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", metavar="OUT", type=Path, help="a folder of takes, or FILE.pcap for one capture")
    add(
        "--seconds",
        type=float,
        help="of a prompted take (default: 10), at most of a controller's (600), or of a capture",
    )
    add("--overwrite", action="store_true", help="replace FILE.pcap; takes are only ever added")
    add("--json", action="store_true", help="print the takes as JSON at the end")
    add = parser.add_argument_group("prompted takes").add_argument
    add("--classes", metavar="A,B", help="prompt for these classes, interleaved")
    add("--takes", type=int, default=20, metavar="N", help="wanted of each in OUT (default: 20)")
    add("--pause", type=float, metavar="SECONDS", help="start after this long, not at Enter")
    add("--seed", type=int, default=0, help="of the order (default: 0)")
    add = parser.add_argument_group("takes by a controller").add_argument
    add(
        "--control",
        choices=("stdin", "mqtt"),
        help="obey `start LABEL`, `stop`, `label LABEL`, `discard` and `quit`; "
        "--mqtt takes them from TOPIC/record/command",
    )
    add_mqtt_options(parser)
    add_source_options(parser, reading=True)


def run(args: argparse.Namespace) -> int:
    from csi_edge.firmware_tools.recording.folder import parse_classes
    from csi_edge.firmware_tools.recording.recorder import Recorder

    args.classes = None if args.classes is None else parse_classes(args.classes)
    args.control = args.control or ("mqtt" if args.mqtt else None)
    _check(args)
    takes: list[RecordedTake] = []
    with ExitStack() as stack:
        folder = _open_folder(args, stack) if args.classes or args.control else None
        source = stack.enter_context(open_source(args, speed=1.0 if folder else None))
        recorder = Recorder(source, _show_status, args.chip)
        session = folder and _session(args, recorder, folder)
        _tell(f"listening on {source.name}")
        with until_stopped():
            for take in _takes(args, session, stack) if session else _capture(args, recorder):
                takes.append(take)
                _report(take, args.json)
        if recorder.file:
            _tell(f"stopped within a take, which stays in {recorder.stop().file}")
    if args.json:
        print_json({"takes": [asdict(take) for take in takes], "dropped": recorder.dropped})
    else:
        for reason, count in recorder.dropped.items():
            _tell(f"dropped {count:,} packets: {reason}")
    if not session:
        return 0 if takes and takes[0].links else 1
    return 1 if session.refused_labels or (takes and takes[-1].problems) else 0


def _check(args: argparse.Namespace) -> None:
    is_file = args.output.suffix.lower() == ".pcap"
    if [is_file, bool(args.classes), bool(args.control)].count(True) != 1:
        raise InputError(
            "name either a folder with --classes A,B, a folder with --control or --mqtt, "
            "or a FILE.pcap with none of them"
        )
    if (args.control == "mqtt") != (broker(args) is not None):
        raise InputError("--control mqtt and --mqtt URL go together")
    if args.stdin and (args.control == "stdin" or (args.classes and args.pause is None)):
        raise InputError("stdin cannot carry both packets and commands; use --pause or --mqtt")
    if args.seconds is not None and not args.seconds > 0:
        raise InputError(f"--seconds must be above 0, not {args.seconds}")
    if args.pause is not None and not 0 <= args.pause <= 3600:
        raise InputError(f"--pause must be from 0 to 3600, not {args.pause}")
    if not 1 <= args.takes <= MAX_TAKES:
        raise InputError(f"--takes must be from 1 to {MAX_TAKES:,}, not {args.takes}")
    if is_file and args.output.exists():
        if any(path.exists() and path.samefile(args.output) for path in args.file or ()):
            raise InputError(f"{args.output}: is also the source; name another file")
        if not args.overwrite:
            raise InputError(f"{args.output}: exists already; --overwrite replaces it")


def _capture(args: argparse.Namespace, recorder: "Recorder") -> Iterator["RecordedTake"]:
    from csi_edge.firmware_tools.recording.folder import GrowingPcap

    recorder.start(GrowingPcap(args.output, args.overwrite))
    with until_stopped():
        recorder.run_for(args.seconds or math.inf)
    yield recorder.stop()


def _open_folder(args: argparse.Namespace, stack: ExitStack) -> "TakeFolder":
    """Locks the output folder, and checks that training will read each take's class from it."""
    from csi_edge.atomic import holding
    from csi_edge.datasets.inventory import check_classes, check_new_root
    from csi_edge.firmware_tools.recording.folder import TakeFolder

    stack.enter_context(holding(args.output))
    check_new_root(args.output)
    folder = stack.enter_context(closing(TakeFolder(args.output, check_classes)))
    if args.classes:
        args.classes = folder.admit(args.classes)
    return folder


def _session(args: argparse.Namespace, recorder: "Recorder", folder: "TakeFolder") -> "TakeSession":
    from csi_edge.firmware_tools.recording.control import Inbox
    from csi_edge.firmware_tools.recording.sessions import TakeSession

    seconds = args.seconds or (PROMPTED_S if args.classes else LONGEST_CONTROLLED_S)
    return TakeSession(recorder, folder, Inbox(), _tell, seconds)


def _takes(
    args: argparse.Namespace, session: "TakeSession", stack: ExitStack
) -> Iterator["RecordedTake"]:
    from csi_edge.firmware_tools.mqtt import Connection
    from csi_edge.firmware_tools.recording.sessions import interleaved

    folder, inbox = session.folder, session.inbox
    if unfinished := folder.unfinished():
        _tell(f"{len(unfinished)} earlier takes were cut short; they are in {unfinished[0].parent}")
    if address := broker(args):
        orders = "record/command", inbox.offer
        mqtt = stack.enter_context(Connection(address, "record/status", orders))
        if not mqtt.wait_connected(BROKER_WAIT_S) and mqtt.is_refused:
            raise InputError(f"{address}: no command can reach the recorder")
        for take in session.controlled():
            mqtt.publish("record/take", json.dumps(asdict(take)))
            yield take
    elif args.control:
        inbox.follow(0)
        yield from session.controlled()
    elif order := interleaved({c: folder.count(c) for c in args.classes}, args.takes, args.seed):
        if args.pause is None:
            inbox.follow(0)
        yield from session.prompted(order, args.pause)
    else:
        _tell(f"{args.output} has {args.takes} takes of each class already; raise --takes for more")


def _report(take: "RecordedTake", as_json: bool) -> None:
    links = (f"{s['receiver']} {s['rate_hz']} Hz {s['rssi_dbm'] or '?'} dBm" for s in take.links)
    details = "; ".join(take.problems or links)
    line = f"{'BAD' if take.problems else 'ok':<4}{take.file}  {take.seconds:.1f} s  {details}"
    if as_json:
        _tell(line)
    else:
        _clear_status()
        print(printable(line), flush=True)


def _tell(line: str) -> None:
    _clear_status()
    print(printable(line), file=sys.stderr, flush=True)


def _show_status(links: list["LinkStatistics"]) -> None:
    if sys.stderr.isatty():
        _clear_status()
        print(" | ".join(map(str, links[:3])) or "no CSI", end="\r", file=sys.stderr, flush=True)


def _clear_status() -> None:
    if sys.stderr.isatty():
        print("\x1b[K", end="", file=sys.stderr, flush=True)
