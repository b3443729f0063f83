"""What csi-teach prints, and the manifest that it writes."""

import os
from pathlib import Path
from typing import Any

from csi_edge.atomic import replacing
from csi_edge.cli.output import print_table, printable
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.spreadsheet import ENCODING, write_csv
from csi_edge.teaching.learning import unused_names
from csi_edge.teaching.lesson import Lesson, SeenCycle

_COLUMNS, _LINES = 60, 5  # of the drawing in the terminal
_COLUMN_SECONDS = (0.25, 0.5, 1, 2, 5, 10, 30)
_MOST_DEVIATIONS = 5


def facts(lesson: Lesson, cycles: list[SeenCycle]) -> dict[str, Any]:
    model = lesson.model
    return {
        "model": str(model.path),
        "simulated": model.description.simulated,
        "renewed": lesson.renewed,
        "tolerance": model.repertoire.tolerance,
        "motions": [each | {"new": n in lesson.new} for n, each in enumerate(model.summary())],
        "cycles": [
            {"file": files[0], "label": label, "start": start, "end": end, "deviation": deviation}
            for files, start, end, label, deviation in cycles
        ],
    }


def print_lesson(lesson: Lesson, cycles: list[SeenCycle]) -> None:
    model, motions = lesson.model, lesson.model.summary()
    said = _counted(len(motions), "motion")
    if lesson.renewed:
        said += ", renewed since a receiver has moved"
    elif 0 < len(lesson.new) < len(motions):
        said += f", {len(lesson.new)} of them new"
    print(f"{printable(model.path)}: {said}{' (simulated)' * model.description.simulated}\n")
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
        _draw(lesson, cycles)
        _print_leftovers(cycles)


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _draw(lesson: Lesson, cycles: list[SeenCycle]) -> None:
    """The start of the first recording, with a letter for each motion."""
    labels = lesson.model.labels
    spare = unused_names([label for label in labels if len(label) == 1])
    letters = {label: label if len(label) == 1 else next(spare) for label in labels}
    shortest = min(each["duration_s"] for each in lesson.model.summary())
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


def write_manifest(path: Path, lesson: Lesson, cycles: list[SeenCycle]) -> None:
    """The good cycles, as segments that csi-train reads."""
    receivers = lesson.model.spec.receivers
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
