"""csi-info on a cell's history: tables for a terminal, JSON and CSV."""

import argparse
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

from csi_edge.atomic import replacing
from csi_edge.cli.options.history import SINGLE_ROWS, calendar
from csi_edge.cli.options.model import starting_up
from csi_edge.cli.output import print_long_json, print_table, printable
from csi_edge.errors import InputError
from csi_edge.history.schema import is_database
from csi_edge.history.shift import BETWEEN_SHIFTS
from csi_edge.history.summary import Selection, history_table, summarise_history
from csi_edge.spreadsheet import ENCODING, write_csv

Facts = dict[str, Any]

_LABEL_COLUMNS = "label", "events", "deviations", "moving", "duration s", "min", "max", "cycle s"
_PERIOD_COLUMNS = (
    "parts",
    "good",
    "cycle s",
    "stops",
    "running",
    "downtime",
    "no signal",
    "not watched",
    "avail.",
    "perf.",
)
_SHARES = "availability", "performance", "quality"
_LISTED_STOPS = 20


def is_asked(args: argparse.Namespace) -> bool:
    """Whether the command is about histories alone."""
    if args.by or args.csv or args.since or args.until or args.shifts:
        return True
    return len(args.paths) == 1 and is_database(Path(args.paths[0]))


def report(args: argparse.Namespace) -> int:
    for path in map(Path, args.paths):
        path.stat()  # a mistyped name gets the usual message
        if not is_database(path):
            raise InputError(
                f"{path}: is not a history, which options such as --by and --csv are for"
            )
    if args.plot:
        raise InputError("--plot draws captures, such as the clips; the page draws a history")
    if args.csv:
        with starting_up():
            _write_table(args)
        return 0
    if args.by in SINGLE_ROWS:
        raise InputError(f"--by {args.by} needs --csv")
    items = [describe(path, args, separate=place > 0) for place, path in enumerate(args.paths)]
    if args.json:
        print_long_json({"items": items}, levels=4)  # a line for each stop and period
    return 0


def describe(path: str, args: argparse.Namespace, separate: bool) -> Facts:
    with starting_up():  # the rows hold no cycles for the collector to find
        facts = summarise_history(Path(path), _selection(args))
    if not args.json:
        print(end="\n" * separate)
        _print_history(facts)
    return facts


def _selection(args: argparse.Namespace) -> Selection:
    return Selection(args.by, args.since, args.until, calendar(args))


def _write_table(args: argparse.Namespace) -> None:
    if len(args.paths) > 1 or args.json:
        raise InputError("--csv takes one history, and no --json")
    rows, target = history_table(Path(args.paths[0]), _selection(args)), Path(args.csv)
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
    for name, text in (_production(facts) | _storage(facts)).items():
        if text:
            print(f"  {name:<15}{text}")
    if facts["labels"]:
        print()
        print_table(_LABEL_COLUMNS, [_label_row(each) for each in facts["labels"]])
    if stops := facts["stops"]:
        print()
        longest = sorted(
            sorted(stops, key=lambda each: -each["seconds"])[:_LISTED_STOPS], key=_start
        )
        rows = [[_time(e["start"]), _time(e["end"]), _clock(e["seconds"])] for e in longest]
        print_table(["stop", "until", "lasted"], rows)
        if len(stops) > len(longest):
            print(f"These are the longest of {len(stops):,}; --by stop --csv lists all.")
    if facts["periods"]:
        print()
        rows = [_period_row(each) for each in facts["periods"]]
        print_table([facts["by"], *_PERIOD_COLUMNS], rows)


def _production(facts: Facts) -> dict[str, str | None]:
    kinds = ", ".join(f"{count:,} {printable(kind)}" for kind, count in facts["deviations"].items())
    cycle, outside_s = facts["part_cycle"], facts["stopped_s"] - facts["downtime_s"]
    stopped = f"{_clock(facts['downtime_s'])} in {facts['stop_count']:,} stop"
    stopped += "s" * (facts["stop_count"] != 1)
    shares = [f"{name} {_percent(facts[name])}" for name in _SHARES if facts[name] is not None]
    return {
        "time": facts["since"] and f"{_time(facts['since'])} to {_time(facts['until'])}",
        "shifts": facts["shifts"] and printable(facts["shifts"]),
        "time zone": facts["time_zone"],
        "parts": f"{facts['parts']:,}, of which {facts['good_parts']:,} good",
        "cycle time": cycle and "{median:.1f} s (median), {min:.1f} to {max:.1f} s".format(**cycle),
        "running": _clock(facts["running_s"]),
        "stopped": stopped + f", and {_clock(outside_s)} outside working time" * (outside_s >= 1),
        "no signal": _clock(facts["lost_s"]),
        "not watched": _clock(facts["not_watched_s"]),
        "OEE": shares and f"{_percent(facts['oee'])}: {', '.join(shares)}".removeprefix("-: "),
        "events": f"{facts['events']:,}",
        "deviations": kinds or "none",
        "unknowns": f"{facts['unknowns']:,}",
        "signal losses": f"{facts['signal_losses']:,}",
    }


def _storage(facts: Facts) -> dict[str, str | None]:
    return {
        "oldest event": facts["oldest_event"] and _time(facts["oldest_event"]),
        "size": _share(facts["bytes"], facts["budget_bytes"]),
        "clips": f"{facts['clips']:,}, {_share(facts['clip_bytes'], facts['clip_budget_bytes'])}",
    }


def _label_row(sums: Facts) -> list[str]:
    counts = sums["events"], sum(sums["deviations"].values())
    return [
        sums["label"],
        *(f"{each:,}" for each in counts),
        _clock(sums["running_s"]),
        *(_figure(sums["duration"], name) for name in ("median", "min", "max")),
        _figure(sums["cycle"], "median"),
    ]


def _period_row(period: Facts) -> list[str]:
    shift = period.get("shift", "")
    return [
        f"{_time(period['start'])[:16]} {BETWEEN_SHIFTS if shift is None else shift}".strip(),
        *(f"{period[name]:,}" for name in ("parts", "good_parts")),
        _figure(period["part_cycle"], "median"),
        f"{period['stop_count']:,}",
        *(_clock(period[name]) for name in ("running_s", "downtime_s", "lost_s", "not_watched_s")),
        *(_percent(period[name]) for name in _SHARES[:2]),
    ]


def _start(stop: Facts) -> datetime:
    return datetime.fromisoformat(stop["start"])


def _time(spelt: str) -> str:
    return spelt[: len("2000-01-01T00:00:00")].replace("T", " ")


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _figure(spread: dict[str, float] | None, name: str) -> str:
    return f"{spread[name]:.1f}" if spread else "-"


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def _share(size: int, budget: int) -> str:
    return f"{size / 1e6:.1f} of {budget / 1e6:g} MB"
