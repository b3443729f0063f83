"""An inventory as a manifest that gives the same data set back, and that a user can correct."""

import io
import os
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

from csi_edge.atomic import write_atomically
from csi_edge.datasets.decoding import Decoder
from csi_edge.datasets.entries import Entry
from csi_edge.datasets.inventory import Inventory
from csi_edge.datasets.manifest import spelt_example
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.set_reader import with_settled_axes
from csi_edge.datasets.spans import cut_into_windows, place_entries
from csi_edge.errors import CsiWarning
from csi_edge.formats.times import SECOND
from csi_edge.spreadsheet import ENCODING, write_csv

Cells = dict[str, object]


def write_manifest(inventory: Inventory, options: DataOptions, path: Path) -> int:
    """Returns the number of rows. Their paths count from the manifest's own folder."""
    numbers = {files: number for number, files in enumerate(inventory.recordings, 1)}
    rows: list[Cells] = []
    for entry, bounds in _with_bounds(inventory, options):
        why = "; ".join(f"{topic}: {reason}" for topic, reason in inventory.why_of(entry).items())
        for file in entry.files:
            name = os.path.relpath(
                file.path.parent.resolve() / file.path.name, path.parent.resolve()
            )
            row: Cells = {"file": name + spelt_example(file.example), "label": entry.label}
            if file.receiver or entry.files[1:]:
                receiver = file.receiver or str(entry.files.index(file) + 1)
                row |= {"receiver": receiver, "recording": numbers[entry.files]}
            rows.append(row | bounds | entry.fields | {"why": why})
    header = [*dict.fromkeys(name for row in rows for name in row if name != "why"), "why"]
    write_csv(text := io.StringIO(), [header, *([row.get(n, "") for n in header] for row in rows)])
    write_atomically(path, text.getvalue().encode(ENCODING, "surrogateescape"))
    return len(rows)


def _with_bounds(inventory: Inventory, options: DataOptions) -> list[tuple[Entry, Cells]]:
    """A segment is written as it was placed: in seconds from the first packet, or in packets."""
    found: list[tuple[Entry, Cells]] = [(e, {}) for e in inventory.entries if not e.segment]
    if not (entries := [entry for entry in inventory.entries if entry.segment]):
        return found
    decoder = Decoder(inventory.path, with_settled_axes(options, entries), [], Counter())
    _, recordings = decoder.decode(entries, None)
    placed = place_entries(
        [entry for entry in entries if entry.files in recordings], recordings, []
    )
    # A run of rows may be too short to use. Once it is in a manifest, its length counts as meant.
    with warnings.catch_warnings(action="ignore", category=CsiWarning):
        usable = {id(each.entry) for each in cut_into_windows(placed, options, None, [])}
    for entry, recording, span in placed:
        bounds: Cells = {"start_packet": span[0], "stop_packet": span[1]}
        if recording.timed:
            start, stop = ((time - recording.start) / SECOND for time in span)
            bounds = {"start_s": start, "stop_s": stop}
        found.append((entry if id(entry) in usable else replace(entry, label=""), bounds))
    return found
