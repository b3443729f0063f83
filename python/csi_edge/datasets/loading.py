"""Loading a data set: each file is decoded once, and its labelled spans become examples."""

import hashlib
import os
import statistics
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.datasets.entries import Entry
from csi_edge.datasets.layouts import find_entries
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.recordings import File, asked_receivers, assemble, read_tracks
from csi_edge.datasets.spans import Labelled, cut_into_windows, place_entries
from csi_edge.errors import CsiWarning, InputError, blaming
from csi_edge.features.selection import StreamChoice, choose_tracks
from csi_edge.features.spec import InputSpec
from csi_edge.features.store import Store
from csi_edge.features.timeline import Recording
from csi_edge.features.timing import SECOND
from csi_edge.features.tracks import Track

Files = tuple[File, ...]

_WARNINGS_SHOWN = 5
_YEAR_2000 = 946_684_800 * SECOND


def load_dataset(
    path: str | Path, options: DataOptions | None = None, spec: InputSpec | None = None
) -> Dataset:
    """With `spec`, streams are chosen and long recordings cut as that model needs them."""
    path, options = Path(path), options or DataOptions()
    root, layout, entries = find_entries(path, options)
    decoder = _Decoder(path, entries, options)
    receivers, recordings = decoder.recordings(spec)
    left_out = decoder.left_out
    labelled = place_entries([e for e in entries if e.files in recordings], recordings, left_out)
    with blaming(path):
        windows = cut_into_windows(labelled, options, spec, left_out)
    _refuse_to_lose_a_class(path, entries, windows, left_out)
    used = {item.entry.files: item.recording for item in windows}
    by_recording = defaultdict(list)
    for item in labelled:
        by_recording[item.entry.files].append((item.entry.label, item.span))
    dataset = Dataset(
        path,
        layout,
        options,
        receivers,
        _examples(windows, used, root),
        tuple(used.values()),
        tuple(tuple(sorted(by_recording[files], key=lambda pair: pair[1])) for files in used),
        file_per_receiver=any(len(files) > 1 for files in used),
        left_out=tuple(left_out),
    )
    _warn_of([f"{line}; left out" for line in left_out], "left out")
    _warn_of(_copies(dataset), "copies")
    if spec:
        _warn_of(_differences(dataset, spec), "differences from the training data")
    return dataset


class _Decoder:
    """Decodes the files, and settles on the streams and receivers that most recordings have."""

    def __init__(self, path: Path, entries: Sequence[Entry], options: DataOptions) -> None:
        self._path, self._options = path, options
        self._listed = {entry.files: entry.listed_at is not None for entry in entries}
        self.left_out: list[str] = []

    def recordings(self, spec: InputSpec | None) -> tuple[tuple[str, ...], dict[Files, Recording]]:
        tracks = self._decode()
        choice = self._options.stream_choice(spec) if spec else self._consensus(tracks)
        chosen, names = {}, Counter[tuple[str, ...]]()
        for files, found in tracks.items():
            with self._leaving_out(files):
                picked = choose_tracks(found, choice)
                names[asked_receivers(picked, self._options)] += 1
                chosen[files] = picked
        self._check_enough(chosen)
        receivers = spec.receivers if spec else max(names, key=lambda n: (names[n], len(n)))
        recordings = {}
        for files, picked in chosen.items():
            with self._leaving_out(files):
                recordings[files] = assemble(picked, self._options, receivers)
        self._check_enough(recordings)
        return receivers, recordings

    def _decode(self) -> dict[Files, list[Track]]:
        tracks, store = {}, Store(memory_bytes=0)
        progress = tqdm(self._listed, "decoding", unit="file", delay=1, leave=False, disable=None)
        for files in progress:
            # A file that was merely found may be anything, but a manifest promises a recording.
            with self._leaving_out(files, unless=self._listed[files]):
                tracks[files] = read_tracks(files, self._options, store)
        self._check_enough(tracks, share=0)
        return tracks

    def _consensus(self, tracks: dict[Files, list[Track]]) -> StreamChoice:
        """Prefer the sources that lead in most recordings, so that a busy neighbour loses."""
        choice = self._options.stream_choice()
        accepted = ([t for t in found if choice.accepts(t.stream)] for found in tracks.values())
        leaders = [max(found, key=len) for found in accepted if found]
        if not leaders:
            return choice
        widths = Counter(track.subcarriers for track in leaders)
        if len(widths) > 1 and len(set(map(len, leaders))) == 1 and not leaders[0].stream.chip:
            raise InputError(
                f"{self._path}: its matrices all have {len(leaders[0])} rows but differ in their "
                "columns; if the rows are subcarriers, give --axes st"
            )
        rates = [track.rate_hz for track in leaders if track.rate_hz]
        sources = Counter(track.source for track in leaders)
        return replace(
            choice,
            subcarriers=widths.most_common(1)[0][0],
            preferred=tuple(source for source, _ in sources.most_common()),
            rate_hz=statistics.median(rates) if rates else None,
        )

    @contextmanager
    def _leaving_out(self, files: Files, unless: bool = False) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            named = any(str(error).startswith(str(file.path)) for file in files)
            line = str(error) if named else f"{files[0].path}: {error}"
            if unless:
                raise InputError(line) from error
            self.left_out.append(line)

    def _check_enough(self, kept: Sized, share: float = 0.5) -> None:
        if not kept or len(kept) < share * len(self._listed):
            more = len(self.left_out) - 1
            raise InputError(self.left_out[0] + (f" ({more} more cannot be used)" if more else ""))


def _refuse_to_lose_a_class(
    path: Path, entries: Sequence[Entry], windows: Sequence[Labelled], left_out: list[str]
) -> None:
    if not windows:
        raise InputError(left_out[0])
    kept = {item.entry.label for item in windows}
    for entry in entries:
        if entry.label not in kept and entry.listed_at:
            raise InputError(f"{path}: nothing labelled {entry.label!r} can be used: {left_out[0]}")


def _examples(
    windows: Sequence[Labelled], recordings: dict[Files, Recording], root: Path
) -> tuple[Example, ...]:
    numbers = {files: number for number, files in enumerate(recordings)}
    hashes = [content_hash(recording) for recording in recordings.values()]
    totals, counts = Counter(item.entry.files for item in windows), Counter[Files]()
    examples = []
    for entry, recording, span in windows:
        file = Path(os.path.relpath(entry.files[0].path, root)).as_posix()
        counts[entry.files] += 1
        examples.append(
            Example(
                key=f"{file}#{counts[entry.files]}" if totals[entry.files] > 1 else file,
                label=entry.label,
                fields=entry.fields,
                file=file,
                recording=hashes[numbers[entry.files]],
                start_ns=span[0] if recording.timed and span[0] > _YEAR_2000 else None,
                is_segment=entry.segment is not None,
                number=numbers[entry.files],
                span=span,
            )
        )
    return tuple(examples)


def content_hash(recording: Recording) -> str:
    """Of the first receiver's samples, so that a copy in another container has the same hash."""
    digest = hashlib.sha256()
    for block in recording.tracks[0].blocks:
        digest.update(block[:].data)
    return digest.hexdigest()[:16]


def _copies(dataset: Dataset) -> list[str]:
    first: dict[str, Example] = {}
    lines = {}
    for example in dataset.examples:
        original = first.setdefault(example.recording, example)
        if original.number != example.number and example.number not in lines:
            clash = "" if original.label == example.label else ", under another label"
            lines[example.number] = (
                f"{dataset.path}: {example.file} is a copy of {original.file}{clash}; "
                "splits keep them together"
            )
    return list(lines.values())


def _differences(dataset: Dataset, spec: InputSpec) -> list[str]:
    found = Counter(text for each in dataset.recordings for text in each.differences(spec))
    total = len(dataset.recordings)
    return [f"{dataset.path}: in {n} of {total} recordings: {text}" for text, n in found.items()]


def _warn_of(lines: Sequence[str], what: str) -> None:
    more = [f"and {len(lines) - _WARNINGS_SHOWN} more {what}"] if lines[_WARNINGS_SHOWN:] else []
    for line in [*lines[:_WARNINGS_SHOWN], *more]:
        warnings.warn(line, CsiWarning, stacklevel=3)
