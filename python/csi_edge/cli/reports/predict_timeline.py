"""csi-predict --timeline"""

import argparse
from collections.abc import Iterable, Iterator
from typing import Any

from csi_edge.cli.options.event import live_settings
from csi_edge.cli.output import print_json, print_table, printable
from csi_edge.datasets.unlabelled import Refusal, refusing
from csi_edge.errors import blaming
from csi_edge.live.timeline import describe
from csi_edge.runtime import Model
from csi_edge.streams.recording import Timeline


def print_timelines(
    args: argparse.Namespace,
    model: Model,
    recordings: Iterable[tuple[tuple[str, ...], Timeline]],
    refuse: Refusal,
) -> None:
    settings, found = live_settings(args), []
    for files, timeline in recordings:
        with refusing(refuse), blaming(files[0]):
            timeline.windows(model.spec)  # refuses a recording that is too short for an answer
            found.append({"file": files[0], **describe(model, timeline.recording, settings)})
            if not args.json:
                _print_timeline(found[-1], len(found) == 1, model.has_programs)
    if args.json and found:
        print_json({"timelines": found})


def _print_timeline(found: dict[str, Any], is_first: bool, judged: bool) -> None:
    events, unit = found["events"], found["unit"]
    count = "1 event" if len(events) == 1 else f"{len(events)} events"
    print("\n" * (not is_first) + f"{printable(found['file'])}: {count}")
    _print_events(found)
    rows = [
        [each["label"], each["count"], _spell(each["duration"]["median"], unit)]
        + [_spell((each["cycle"] or {}).get(figure), unit) for figure in ("median", "min", "max")]
        for each in found["classes"]
    ]
    if rows:
        print()
        print_table(["class", "count", f"duration ({unit})", f"cycle ({unit})", "min", "max"], rows)
    if events or found["deviations"] or found["totals"]["unknowns"]:
        print("\n" + printable("; ".join(_totals(found["totals"], unit, judged))))
    for each in found["notices"]:
        if each["type"] == "drift":
            differences = "; ".join(each["differences"]) or "as in training again"
            print(f"\nfrom {_spell(each['time'], unit)} {unit}: {printable(differences)}")


def _print_events(found: dict[str, Any]) -> None:
    """With the stops and notices between them."""
    events, unit = found["events"], found["unit"]
    deviations = {each["start"]: each for each in found["deviations"]}
    unfinished = [deviations[start] for start in deviations.keys() - {e["start"] for e in events}]
    stops = [each | {"type": "stop"} for each in found["stops"]]
    notices = [each for each in found["notices"] if each["type"] != "drift"]
    rows = [
        [
            each["label"] if "label" in each and "start" in each else f"({_notice(each)})",
            _spell(_start(each), unit),
            _spell(each.get("end"), unit),
            f"{each['confidence']:.3f}" if "confidence" in each else "",
            *[deviations.get(each.get("start"), {}).get("description", "")] * bool(deviations),
        ]
        for each in sorted(events + unfinished + stops + notices, key=_start)
    ]
    if rows:
        print()
        header = ["event", f"start ({unit})", f"end ({unit})", "confidence"]
        print_table(header + ["deviation"] * bool(deviations), rows)


def _start(message: dict[str, Any]) -> float:
    return float(message["start"] if "start" in message else message["time"])


def _spell(figure: float | None, unit: str) -> str:
    return "" if figure is None else f"{figure:.{1 if unit == 's' else 0}f}"


def _totals(totals: dict[str, Any], unit: str, judged: bool) -> Iterator[str]:
    def counted(name: str, count: int) -> str:
        return f"{count} {name}{'s' * (count != 1)}"

    def lasting(figure: float) -> str:
        return f"{_spell(figure, unit)} {unit}"

    kinds = ", ".join(f"{count} {kind}" for kind, count in totals["deviations_by_kind"].items())
    # Only a taught model judges cycles, and "0 deviations" would vouch for them.
    deviations = [counted("deviation", totals["deviations"]) + f" ({kinds})" * bool(kinds)] * judged
    if judged:
        yield f"{counted('part', totals['parts'])}, {totals['good_parts']} good"
    cycles, unknowns = counted("cycle", totals["cycles"]), counted("unknown", totals["unknowns"])
    yield ", ".join([cycles, *deviations, unknowns])
    share = f" ({totals['running_s'] / totals['recorded']:.0%})" if totals["recorded"] else ""
    yield f"running for {lasting(totals['running_s'])}{share}"
    if totals["stop_count"]:
        yield f"{counted('stop', totals['stop_count'])}, {lasting(totals['downtime_s'])} in all"
    if totals["cycle"]:
        yield f"a cycle every {lasting(totals['cycle']['median'])}"
    if (program := totals["program"]) and len(program["labels"]) > 1:
        yield f"{', '.join(program['labels'])} every {lasting(program['cycle']['median'])}"


def _notice(message: dict[str, Any]) -> str:
    kind = str(message["type"]).replace("_", " ")
    cause = message.get("reason") or message.get("description")
    return f"{kind}: {cause}" if cause else kind
