"""Options for keeping a cell's history, and for reading it."""

import argparse
import re
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.errors import InputError, blaming

if TYPE_CHECKING:
    from csi_edge.history.calendar import Calendar

SINGLE_ROWS = "stop", "part", "event"


def add_history_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("history")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--history",
        type=Path,
        metavar="FILE.db",
        help="keep parts, events and the cell's state in SQLite, and clips of the signal in "
        "FILE.db.clips (default for a service: /var/lib/csi-edge/history.db)",
    )
    add("--no-history", action="store_true", help="keep none, also as a service")
    for option, what in (("--history-size", "the file"), ("--clips-size", "the clips")):
        text = f"the most for {what}; the file remembers it (default: 200)"
        group.add_argument(option, type=float, metavar="MB", help=text)
    group.add_argument(
        "--shifts",
        action="append",
        metavar="CALENDAR",
        help="when the cell should work, such as 'early=Mon-Fri 6:00-14:00 break 9:00-9:30; "
        "late=Mon-Fri 14:00-22:00', or none; the history remembers it",
    )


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


def calendar(args: argparse.Namespace) -> "Calendar | None":
    """None unless the user has given one."""
    if args.shifts is None:
        return None
    from csi_edge.history.calendar_text import parse_calendar

    with blaming("--shifts"):
        return parse_calendar("\n".join(args.shifts))


def add_summary_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a history of csi-live").add_argument
    add(
        "--by",
        choices=("hour", "day", "shift", *SINGLE_ROWS),
        type=str.lower,
        help="a row for each; stop, part and event need --csv (default: hour, up to two days)",
    )
    add("--since", type=_moment, metavar="TIME", help="such as '2026-03-31 06:00' or yesterday")
    add("--until", type=_moment, metavar="TIME", help="likewise; a date alone is its 00:00")
    add("--shifts", action="append", metavar="CALENDAR", help="in place of the history's own")
    add("--csv", nargs="?", const="-", metavar="FILE", help="write the rows as CSV, or print them")


def _moment(text: str) -> datetime:
    spelt = re.sub(r"(?<=[ T])(\d:)", r"0\1", " ".join(text.upper().split()))
    for days_back, word in enumerate(("TODAY", "YESTERDAY")):
        spelt = spelt.replace(word, str(date.today() - timedelta(days_back)))
    try:
        return datetime.fromisoformat(spelt)
    except ValueError:
        wanted = "YEAR-MONTH-DAY [HOUR:MINUTE[:SECOND]]"
        raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}") from None
