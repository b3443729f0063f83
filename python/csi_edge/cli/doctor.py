"""csi-doctor: find out why a Pi or an ESP32 captures no CSI."""

import argparse
from collections.abc import Sequence

from csi_edge.cli.options.source import (
    DEFAULT_INTERFACE,
    add_source_options,
    open_source,
    uses_interface,
)
from csi_edge.cli.output import print_json, print_table, printable
from csi_edge.errors import InputError

EXAMPLE = "sudo csi-doctor --channel 36/80"
CHECKS = ("board", "kernel", "firmware", "nexutil", "rfkill", "channel", "rp_filter", "traffic")
SERIAL_CHECKS = ("serial", "baud")
LINKS_SHOWN = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--channel", metavar="N/MHZ", help="the channel that the radio should be on")
    every = CHECKS + SERIAL_CHECKS
    add("--only", choices=every, action="append", metavar="CHECK", help=", ".join(every))
    add("--seconds", type=float, default=3.0, help="how long to listen (default: 3)")
    add("--json", action="store_true", help="print the findings as JSON")
    add_source_options(parser, reading=True)


def run(args: argparse.Namespace) -> int:
    from csi_edge.firmware_tools.pi.doctor import Doctor
    from csi_edge.firmware_tools.pi.parameters import parse_channel
    from csi_edge.firmware_tools.pi.radio import Radio
    from csi_edge.firmware_tools.pi.system import System

    if not 0 < args.seconds <= 3600:
        raise InputError(f"--seconds must be above 0 and at most 3600, not {args.seconds}")
    doctor = Doctor(
        Radio(System.from_environment(), args.interface or DEFAULT_INTERFACE),
        lambda: open_source(args),
        args.seconds,
        None if args.channel is None else parse_channel(args.channel),
        uses_udp=args.listen is not None,
        chip=args.chip,
    )
    findings = []
    for finding in doctor.examine(_checks(args, doctor.radio.is_on_a_pi)):
        findings.append(finding)
        if not args.json:
            print(f"{finding.status:<8}{finding.check:<10} {printable(finding.detail)}", flush=True)
            if finding.fix:
                print(f"{'':<8}{'fix:':<10} {printable(finding.fix)}")
    passed = findings[-1].status != "failed"
    links = [link.summary() for link in doctor.links]
    if args.json:
        print_json({"ok": passed, "checks": [f._asdict() for f in findings], "links": links})
    elif links:
        print()
        busiest = sorted(doctor.links, key=lambda link: -link.packets)[:LINKS_SHOWN]
        rows = [
            link.summary()
            | {"frame_type": None if link.frame_type is None else hex(link.frame_type)}
            for link in busiest
        ]
        print_table(list(links[0]), [["-" if v is None else v for v in r.values()] for r in rows])
    return 0 if passed else 1


def _checks(args: argparse.Namespace, is_on_a_pi: bool) -> Sequence[str]:
    if not args.serial and set(args.only or ()) & set(SERIAL_CHECKS):
        raise InputError("the checks serial and baud need --serial PORT")
    if args.only:
        return list(args.only)
    if args.serial:
        return *SERIAL_CHECKS, "traffic"
    return CHECKS if is_on_a_pi or uses_interface(args) else ["traffic"]
