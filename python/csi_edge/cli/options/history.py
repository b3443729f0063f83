"""Options for keeping a cell's history, and for reading it."""

import argparse
from datetime import datetime
from pathlib import Path

from csi_edge.errors import InputError


def add_history_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("history")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--history",
        type=Path,
        metavar="FILE.db",
        help="keep events, deviations and signal losses in SQLite, and clips of the signal in "
        "FILE.db.clips (default for a service: /var/lib/csi-edge/history.db)",
    )
    add("--no-history", action="store_true", help="keep none, also as a service")
    for option, what in (("--history-size", "the file"), ("--clips-size", "the clips")):
        text = f"the most for {what}; the file remembers it (default: 200)"
        group.add_argument(option, type=float, metavar="MB", help=text)


def budgets(args: argparse.Namespace) -> dict[str, int]:
    """Those that the user has set, in bytes."""
    found = {}
    for name, option, megabytes, least in (
        ("history_bytes", "--history-size", args.history_size, 4),
        ("clip_bytes", "--clips-size", args.clips_size, 0),
    ):
        if megabytes is None:
            continue
        if args.no_history or not (args.history or args.service):
            raise InputError(f"{option} needs --history FILE.db")
        if not least <= megabytes <= 1e6:
            raise InputError(f"{option} takes {least} to 1,000,000 megabytes, not {megabytes}")
        found[name] = round(megabytes * 1e6)
    return found


def add_summary_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a history of csi-live").add_argument
    add(
        "--by",
        choices=("hour", "day", "event"),
        type=str.lower,
        help="a row for each, in local time; event needs --csv (default: hour, up to two days)",
    )
    add("--since", type=_moment, metavar="DATE", help="such as 2026-03-31 or '2026-03-31 06:00'")
    add("--csv", nargs="?", const="-", metavar="FILE", help="write the rows as CSV, or print them")


def _moment(text: str) -> float:
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"{text!r} is not YEAR-MONTH-DAY [HOUR:MINUTE]") from None
