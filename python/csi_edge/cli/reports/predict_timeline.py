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
from csi_edge.runtime.container import TAUGHT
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
                _print_timeline(found[-1], len(found) == 1, model.description.model == TAUGHT)
    if args.json and found:
        print_json({"timelines": found})


def _print_timeline(found: dict[str, Any], is_first: bool, judged: bool) -> None:
    events, unit = found["events"], found["unit"]
    digits = 1 if unit == "s" else 0

    def spell(figure: float | None) -> str:
        return "" if figure is None else f"{figure:.{digits}f}"

    count = "1 event" if len(events) == 1 else f"{len(events)} events"
    print("\n" * (not is_first) + f"{printable(found['file'])}: {count}")
    deviations = {each["start"]: each for each in found["deviations"]}
    unfinished = [deviations[start] for start in deviations.keys() - {e["start"] for e in events}]
    messages = events + unfinished + found["notices"]
    messages.sort(key=lambda each: each.get("start", each["time"]))
    rows = [
        [
            each["label"] if "label" in each and "start" in each else f"({_notice(each)})",
            spell(each.get("start", each["time"])),
            spell(each.get("end")),
            f"{each['confidence']:.3f}" if "confidence" in each else "",
            *[deviations.get(each.get("start"), {}).get("description", "")] * bool(deviations),
        ]
        for each in messages
        if each["type"] != "drift"
    ]
    if rows:
        print()
        header = ["event", f"start ({unit})", f"end ({unit})", "confidence"]
        print_table(header + ["deviation"] * bool(deviations), rows)
    rows = [
        [each["label"], each["count"], spell(each["duration"]["median"])]
        + [spell((each["cycle"] or {}).get(figure)) for figure in ("median", "min", "max")]
        for each in found["classes"]
    ]
    if rows:
        print()
        print_table(["class", "count", f"duration ({unit})", f"cycle ({unit})", "min", "max"], rows)
    if events or deviations or found["totals"]["unknowns"]:
        print("\n" + printable("; ".join(_totals(found["totals"], unit, digits, judged))))
    for each in messages:
        if each["type"] == "drift":
            differences = "; ".join(each["differences"]) or "as in training again"
            print(f"\nfrom {spell(each['time'])} {unit}: {printable(differences)}")


def _totals(totals: dict[str, Any], unit: str, digits: int, judged: bool) -> Iterator[str]:
    def counted(name: str) -> str:
        return f"{totals[name]} {name if totals[name] != 1 else name[:-1]}"

    kinds = ", ".join(f"{count} {kind}" for kind, count in totals["deviations_by_kind"].items())
    # Only a taught model judges cycles, and "0 deviations" would vouch for them.
    deviations = [counted("deviations") + f" ({kinds})" * bool(kinds)] * judged
    if judged:
        yield f"{counted('parts')}, {totals['good_parts']} good"
    yield ", ".join([counted("cycles"), *deviations, counted("unknowns")])
    share = f" ({totals['running'] / totals['recorded']:.0%})" if totals["recorded"] else ""
    yield f"running for {totals['running']:.{digits}f} {unit}{share}"
    if totals["cycle"]:
        yield f"a cycle every {totals['cycle']['median']:.{digits}f} {unit}"
    if (program := totals["program"]) and len(program["labels"]) > 1:
        yield f"{', '.join(program['labels'])} every {program['cycle']['median']:.{digits}f} {unit}"


def _notice(message: dict[str, Any]) -> str:
    kind = str(message["type"]).replace("_", " ")
    cause = message.get("reason") or message.get("description")
    return f"{kind}: {cause}" if cause else kind
