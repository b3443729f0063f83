"""What csi-teach prints, and the manifest that it writes."""

import os
from pathlib import Path
from typing import Any

from csi_edge.atomic import replacing
from csi_edge.cli.output import print_table, printable
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.spreadsheet import ENCODING, write_csv
from csi_edge.teaching.editing import unused_names
from csi_edge.teaching.teach import SeenCycle, TeachingResult

_COLUMNS, _LINES = 60, 5  # of the drawing in the terminal
_COLUMN_SECONDS = (0.25, 0.5, 1, 2, 5, 10, 30)
_MOST_DEVIATIONS = 5


def facts(result: TeachingResult, previous: Path | None) -> dict[str, Any]:
    model = result.model
    return {
        "model": str(model.path),
        "simulated": model.description.simulated,
        "renewed": result.renewed,
        "tolerance": model.cell.tolerance,
        "previous": previous and str(previous),
        "programs": model.programs(),
        "other_repeats": [
            {"cycle_time_s": round(each.cycle_s, 2), "other_machine": not each.rounds}
            for each in result.others
        ],
        "motions": [each | {"new": n in result.new} for n, each in enumerate(model.summary())],
        "cycles": [
            {"file": files[0], "label": label, "start": start, "end": end, "deviation": deviation}
            for files, start, end, label, deviation in result.cycles
        ],
    }


def print_result(result: TeachingResult, previous: Path | None) -> None:
    model, motions, cycles = result.model, result.model.summary(), result.cycles
    said = _counted(len(motions), "motion")
    if result.renewed:
        said += ", renewed since a receiver has moved"
    elif 0 < len(result.new) < len(motions):
        said += f", {len(result.new)} of them new"
    print(f"{printable(model.path)}: {said}{' (simulated)' * model.description.simulated}\n")
    _print_programs(result)
    firsts = {each.label: each for each in reversed(cycles)}
    several = len({each.files for each in cycles}) > 1
    rows = []
    for each in motions:
        first = firsts.get(each["label"])
        where = first and clock(first.start) + f" in {Path(first.files[0]).name}" * several
        good = f"{each['fast_below_s']:.1f} to {each['slow_above_s']:.1f}"
        label = each["label"] + " (endless)" * each["endless"]
        seconds, likeness = f"{each['duration_s']:.1f}", f"{each['likeness']:.2f}"
        rows.append([label, each["count"], seconds, good, likeness, where or ""])
    print_table(["motion", "cycles", "duration (s)", "allowed (s)", "likeness", "first at"], rows)
    if blind := [each["label"] for each in motions if not each["sees_off_path"]]:
        print(f"\nToo unlike from cycle to cycle to tell off_path: {printable(', '.join(blind))}")
    if cycles:
        _draw(result, cycles)
        _print_leftovers(cycles)
    if previous:
        print(f"\nThe model as it was is kept in {printable(previous)}")


def _print_programs(result: TeachingResult) -> None:
    rows = []
    for each in result.model.programs():
        waits = [f"{e['usual_s']:.1f} (up to {e['longest_s']:.1f})" for e in each["waits"]]
        rows.append(
            [each["program"], each["count"], f"{each['cycle_time_s']:.1f}", ", ".join(waits)]
        )
    print_table(["program", "parts", "cycle time (s)", "waits (s)"], rows)
    for other in result.others:
        what = "The work also repeats" if other.rounds else "Another machine keeps its own time,"
        seconds = f"{other.cycle_s:.1f}"
        print(f"{what} every {seconds} s; --cycle-time {seconds} counts that instead.")
    print()


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _draw(result: TeachingResult, cycles: list[SeenCycle]) -> None:
    """The start of the first recording, with a letter for each motion."""
    labels = result.model.labels
    spare = unused_names([label for label in labels if len(label) == 1])
    letters = {label: label if len(label) == 1 else next(spare) for label in labels}
    shortest = min(each["duration_s"] for each in result.model.summary())
    step = max(each for each in _COLUMN_SECONDS if each <= max(shortest / 4, _COLUMN_SECONDS[0]))
    shown = [each for each in cycles if each.files == cycles[0].files]
    line_s = step * _COLUMNS
    origin = shown[0].start // line_s * line_s
    text = ["."] * min(round((shown[-1].end - origin) / step), _COLUMNS * _LINES)
    for each in shown:
        first, stop = (round((time - origin) / step) for time in (each.start, each.end))
        mark = letters.get(each.label, "?") + "-" * (stop - first)
        text[first:stop] = mark[: len(text[first:stop])]
    key = "".join(f", {letter} {label}" for label, letter in letters.items() if letter != label)
    print("\n" + printable(f"{shown[0].files[0]}, {step:g} s a column (. rest, ? unknown{key})"))
    for line, first in enumerate(range(0, len(text), _COLUMNS)):
        print(f"{clock(origin + line * line_s):>7}  {printable(''.join(text[first:][:_COLUMNS]))}")
    if len(shown) < len(cycles) or shown[-1].start > origin + _LINES * line_s:
        print("This is the beginning; --plot draws all.")


def _print_leftovers(cycles: list[SeenCycle]) -> None:
    faulty = [each for each in cycles if each.deviation]
    unknown = sum(each.label == UNKNOWN for each in cycles)
    if faulty or unknown:
        counts = _counted(len(faulty), "faulty cycle"), _counted(unknown, "unknown movement")
        print(f"\nNot learned from: {', '.join(counts)}")
    for each in faulty[:_MOST_DEVIATIONS]:
        print(f"{clock(each.start):>7}  {printable(each.label)}, {each.deviation}")


def write_manifest(path: Path, result: TeachingResult) -> None:
    """The good cycles, as segments that csi-train reads."""
    receivers, cycles = result.model.spec.receivers, result.cycles
    apart = any(len(each.files) > 1 for each in cycles)
    rows: list[list[object]] = [["file", "label", "start", "stop", *["receiver"] * apart]]
    for files, start, end, label, deviation in cycles:
        for file, receiver in zip(files, receivers, strict=False):
            name = os.path.relpath(Path(file).resolve(), path.resolve().parent)
            name = name if name[0].isalnum() or name[0] == "." else f"./{name}"
            if label != UNKNOWN and not deviation:
                rows.append([name, label, start, end, *[receiver] * apart])
    with replacing(path) as partial, partial.open("w", encoding=ENCODING, newline="") as table:
        write_csv(table, rows)
