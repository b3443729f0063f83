"""A cell's history, laid out for a terminal."""

from typing import Any

from csi_edge.cli.output import print_table, printable

Facts = dict[str, Any]

_LABEL_COLUMNS = "label", "events", "deviations", "running", "duration s", "min", "max", "cycle s"
_PERIOD_COLUMNS = "events", "deviations", "running", "cycle s", "unknowns", "no signal"


def print_history(facts: Facts) -> None:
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
