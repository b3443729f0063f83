"""Loading a data set: each file is decoded once, and its labelled spans become examples."""

import os
import shlex
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.datasets.decoding import Decoder
from csi_edge.datasets.entries import Entry, folded
from csi_edge.datasets.inventory import Inventory, take_inventory
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.recordings import Files
from csi_edge.datasets.set_reader import with_settled_axes
from csi_edge.datasets.spans import cut_into_windows, place_entries
from csi_edge.datasets.window import Labelled
from csi_edge.errors import CsiWarning, InputError, blaming
from csi_edge.features.spec import InputSpec
from csi_edge.formats.times import SECOND, YEAR_2000
from csi_edge.streams.recording import Recording

_WARNINGS_SHOWN = 5


def load_dataset(
    path: str | Path,
    options: DataOptions | None = None,
    spec: InputSpec | None = None,
    **keywords: Any,
) -> Dataset:
    """Labelled recordings, cut into windows. `keywords` are the commands' data options, such as
    pattern="{label}_{take}.pcap", window="12s" or where="speed=low".

    With `spec`, streams are chosen and long recordings cut as that model needs them.
    """
    options = (options or DataOptions()).with_keywords(keywords)
    return load_inventory(_inventory_for(Path(path), options, spec), options, spec)


def as_dataset(
    data: Dataset | str | Path, options: DataOptions, spec: InputSpec | None = None
) -> Dataset:
    """For calls that take a path or a loaded data set. A subset has only its own classes then,
    since a model cannot learn the others."""
    if not isinstance(data, Dataset):
        return load_dataset(data, options, spec)
    loaded, unset = asdict(data.options), asdict(DataOptions())
    for name, value in asdict(options).items():
        if value not in (unset[name], loaded[name]):
            raise InputError(
                f"{data.path} is already loaded, so {name.removesuffix('_hz')}={value!r} comes too "
                "late; give it to load_dataset, or give the path here"
            )
    return replace(data, whole=()) if data.whole else data


def load_inventory(
    inventory: Inventory, options: DataOptions, spec: InputSpec | None = None
) -> Dataset:
    if inventory.layout is None:
        raise InputError(inventory.why_no_labels)
    path, entries = inventory.path, inventory.entries
    options = with_settled_axes(options, entries)
    left_out: list[str] = []
    skipped: Counter[str] = Counter()
    # What is wrong with one file is often wrong with thousands.
    with warnings.catch_warnings(record=True, action="always", category=CsiWarning) as caught:
        receivers, recordings = Decoder(path, options, left_out, skipped).decode(entries, spec)
    _warn_of([str(warning.message) for warning in caught], "warnings about files")
    labelled = place_entries([e for e in entries if e.files in recordings], recordings, left_out)
    with blaming(path):
        windows = cut_into_windows(labelled, options, spec, left_out)
    _refuse_heavy_losses(path, entries, windows, left_out)
    left_out[:0] = inventory.left_out
    used = {item.entry.files: item.recording for item in windows}
    by_recording = defaultdict(list)
    for item in labelled:
        by_recording[item.entry.files].append((item.entry.label, item.span))
    dataset = Dataset(
        path,
        inventory.layout,
        options,
        receivers,
        _examples(windows, used, inventory.root),
        tuple(used.values()),
        tuple(tuple(sorted(by_recording[files], key=lambda pair: pair[1])) for files in used),
        file_per_receiver=any(len(files) > 1 for files in used),
        left_out=tuple(left_out),
        skipped=dict(skipped.most_common()),
    )
    _warn_of([f"{line}; left out" for line in left_out], "left out")
    _warn_of(_copies(dataset), "copies")
    if spec:
        _warn_of(_differences(dataset, spec), "differences from the training data")
    return dataset


def _inventory_for(path: Path, options: DataOptions, spec: InputSpec | None) -> Inventory:
    """New data need not be named by the pattern that a model remembers."""
    try:
        return take_inventory(path, options)
    except InputError:
        if spec and options.pattern:
            with suppress(InputError):
                found = take_inventory(path, replace(options, pattern=None))
                if {folded(e.label) for e in found.entries} <= set(map(folded, spec.labels)):
                    return found
        raise


def _refuse_heavy_losses(
    path: Path, entries: Sequence[Entry], windows: Sequence[Labelled], left_out: list[str]
) -> None:
    """What remains when a class or most recordings are lost is not the user's data set."""
    if not windows:
        raise InputError(left_out[0])
    kept = {item.entry.label for item in windows}
    for entry in entries:
        if entry.label not in kept:
            places = entry.listed_at or str(entry.files[0].path), str(entry.files[0].path)
            cause = next((line for line in left_out if line.startswith(places)), "it is left out")
            raise InputError(
                f"{path}: nothing labelled {entry.label!r} can be used: {cause}; to go on without "
                f"it, give --where {shlex.quote(f'label!={entry.label}')}"
            )
    # A robot's logs may lie beside the captures, in a format that looks like a matrix.
    lost = [line for line in left_out if not line.endswith("not a capture")]
    wanted = {entry.files for entry in entries if not (entry.segment and entry.segment.by_clock)}
    wanted_count = len(wanted) - (len(left_out) - len(lost))
    used = len(wanted & {item.entry.files for item in windows})
    if 2 * used < wanted_count:
        raise InputError(
            f"{path}: only {used} of its {wanted_count} recordings can be used; {lost[0]}"
        )


def _examples(
    windows: Sequence[Labelled], recordings: dict[Files, Recording], root: Path
) -> tuple[Example, ...]:
    numbers = {files: number for number, files in enumerate(recordings)}
    totals, counts = Counter(item.entry.files for item in windows), Counter[Files]()
    examples, inside = [], f"{root}/"
    for entry, recording, span in windows:
        path = str(entry.files[0].path)
        file = (
            os.path.normpath(path.removeprefix(inside))
            if path.startswith(inside)
            else os.path.relpath(path, root)
        )
        example = entry.files[0].example
        name = f"{file}[{example.variable or ''}{example.number}]" if example else file
        counts[entry.files] += 1
        examples.append(
            Example(
                key=f"{name}#{counts[entry.files]}" if totals[entry.files] > 1 else name,
                label=entry.label,
                fields=entry.fields,
                file=file,
                start_ns=_unix_time(span[0], recording, file),
                number=numbers[entry.files],
                span=span,
                source=recording,
            )
        )
    return tuple(examples)


def _unix_time(time: int, recording: Recording, file: str) -> int | None:
    if not recording.timed:
        return None
    if time > YEAR_2000:
        return time
    # RoboFiSense counts each recording from 0, and has the clock in the file's name.
    if not file.endswith(".cmplx"):
        return None
    with suppress(ValueError, OverflowError):
        named = datetime.strptime(Path(file).name, "%d_%m_%Y_%H_%M_%S_csi.cmplx")
        return int(named.timestamp()) * SECOND + time
    return None


def _copies(dataset: Dataset) -> list[str]:
    """Only recordings that end with the same packet are compared as a whole."""
    alike = defaultdict(list)
    for example in {each.number: each for each in reversed(dataset.examples)}.values():
        alike[example.source.streams[0].blocks[-1][-1:].tobytes()].append(example)
    lines = {}
    for examples in (each for each in alike.values() if each[1:]):
        first: dict[str, Example] = {}
        for example in reversed(examples):
            if (original := first.setdefault(example.recording, example)) is not example:
                clash = "" if original.label == example.label else ", under another label"
                lines[example.number] = (
                    f"{dataset.path}: {example.file} is a copy of {original.file}{clash}; "
                    "splits keep them together"
                )
    return [lines[number] for number in sorted(lines)]


def _differences(dataset: Dataset, spec: InputSpec) -> list[str]:
    found = Counter(text for each in dataset.recordings for text in each.differences(spec))
    total = len(dataset.recordings)
    return [f"{dataset.path}: in {n} of {total} recordings: {text}" for text, n in found.items()]


def _warn_of(lines: Sequence[str], what: str) -> None:
    more = [f"and {len(lines) - _WARNINGS_SHOWN} more {what}"] if lines[_WARNINGS_SHOWN:] else []
    for line in [*lines[:_WARNINGS_SHOWN], *more]:
        warnings.warn(line, CsiWarning, stacklevel=3)
