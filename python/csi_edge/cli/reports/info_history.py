"""csi-info on a cell's history: tables for a terminal, JSON and CSV."""

import argparse
import sys
from pathlib import Path
from typing import Any

from csi_edge.atomic import replacing
from csi_edge.cli.options.model import starting_up
from csi_edge.cli.output import print_json, print_table, printable
from csi_edge.errors import InputError
from csi_edge.history.schema import is_database
from csi_edge.history.summary import history_table, summarise_history
from csi_edge.spreadsheet import ENCODING, write_csv

Facts = dict[str, Any]

_LABEL_COLUMNS = "label", "events", "deviations", "running", "duration s", "min", "max", "cycle s"
_PERIOD_COLUMNS = "events", "deviations", "running", "cycle s", "unknowns", "no signal"


def is_asked(args: argparse.Namespace) -> bool:
    """Whether the command is about histories alone."""
    if args.by or args.csv or args.since is not None:
        return True
    return len(args.paths) == 1 and is_database(Path(args.paths[0]))


def report(args: argparse.Namespace) -> int:
    for path in map(Path, args.paths):
        path.stat()  # a mistyped name gets the usual message
        if not is_database(path):
            raise InputError(f"{path}: is not a history, which --by, --since and --csv are for")
    if args.plot:
        raise InputError("--plot draws captures, such as the clips; the page draws a history")
    if args.csv:
        with starting_up():
            _write_table(args)
        return 0
    if args.by == "event":
        raise InputError("--by event needs --csv")
    items = [describe(path, args, separate=place > 0) for place, path in enumerate(args.paths)]
    if args.json:
        print_json({"items": items})
    return 0


def describe(path: str, args: argparse.Namespace, separate: bool) -> Facts:
    with starting_up():  # the rows hold no cycles for the collector to find
        facts = summarise_history(Path(path), args.by, args.since or 0)
    if not args.json:
        print(end="\n" * separate)
        _print_history(facts)
    return facts


def _write_table(args: argparse.Namespace) -> None:
    if len(args.paths) > 1 or args.json:
        raise InputError("--csv takes one history, and no --json")
    rows, target = history_table(Path(args.paths[0]), args.by, args.since or 0), Path(args.csv)
    if args.csv == "-":
        write_csv(sys.stdout, rows)
        return
    if is_database(target):
        raise InputError(f"{target}: is a database; name another file for the CSV")
    if target.exists() and not args.overwrite:
        raise InputError(f"{target}: exists; --overwrite replaces it")
    with replacing(target) as partial, partial.open("w", encoding=ENCODING, newline="") as file:
        write_csv(file, rows)


def _print_history(facts: Facts) -> None:
    print(f"{printable(facts['path'])}: history")
    kinds = ", ".join(f"{count:,} {printable(kind)}" for kind, count in facts["deviations"].items())
    cycle = facts["cycle"]
    lines = {
        "events": f"{facts['events']:,}",
        "cycle time": cycle and "{median:.1f} s (median), {min:.1f} to {max:.1f} s".format(**cycle),
        "running time": _clock(facts["running_s"]),
        "deviations": kinds or "none",
        "unknowns": f"{facts['unknowns']:,}",
        "signal losses": f"{facts['signal_losses']:,}, {_clock(facts['lost_s'])} in all",
        "oldest event": facts["oldest_event"],
        "size": _share(facts["bytes"], facts["budget_bytes"]),
        "clips": f"{facts['clips']:,}, {_share(facts['clip_bytes'], facts['clip_budget_bytes'])}",
    }
    for name, text in lines.items():
        if text:
            print(f"  {name:<15}{text}")
    if facts["labels"]:
        print()
        rows = [
            [
                each["label"],
                *_counts(each),
                *(_figure(each["duration"], name) for name in ("median", "min", "max")),
                _figure(each["cycle"], "median"),
            ]
            for each in facts["labels"]
        ]
        print_table(_LABEL_COLUMNS, rows)
    if facts["periods"]:
        print()
        rows = [
            [
                each["start"][:16].replace("T", " "),
                *_counts(each),
                _figure(each["cycle"], "median"),
                f"{each['unknowns']:,}",
                _clock(each["lost_s"]),
            ]
            for each in facts["periods"]
        ]
        print_table([facts["by"], *_PERIOD_COLUMNS], rows)


def _counts(sums: Facts) -> list[str]:
    deviations = sum(sums["deviations"].values())
    return [f"{sums['events']:,}", f"{deviations:,}", _clock(sums["running_s"])]


def _figure(spread: dict[str, float] | None, name: str) -> str:
    return f"{spread[name]:.1f}" if spread else "-"


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def _share(size: int, budget: int) -> str:
    return f"{size / 1e6:.1f} of {budget / 1e6:g} MB"
