"""Recordings that a model is asked about, or is taught from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.recordings import (
    File,
    Files,
    asked_receivers,
    assemble,
    of_receiver,
    read_streams,
)
from csi_edge.errors import InputError, blaming
from csi_edge.features.spec import InputSpec
from csi_edge.streams.recording import Timeline, median_rate
from csi_edge.streams.selection import choose_streams
from csi_edge.streams.store import Store, StoredStream

Refusal = Callable[[InputError], None]

_TABLES = (".csv", ".tsv", ".txt", ".xlsx")


def recordings_in(
    paths: Sequence[Path], options: DataOptions, refuse: Refusal | None = None
) -> list[Files]:
    """The recordings at these paths. A folder or a manifest stands for all that it lists."""
    found: list[Files] = []
    for path in paths:
        with refusing(refuse):
            # A capture needs no inventory, whose imports take as long as a prediction.
            if path.is_dir() or (path.suffix.lower() in _TABLES and path.is_file()):
                found += _listed(path, options)
            else:
                found.append((File(path),))
    return found


def _listed(path: Path, options: DataOptions) -> list[Files]:
    from csi_edge.datasets.inventory import is_data_set, take_inventory

    if not (path.is_dir() or is_data_set(path, options)):
        return [(File(path),)]
    if not (found := take_inventory(path, options, with_labels=False).recordings):
        raise InputError(f"{path}: holds no recordings")
    return found


def read_recordings(
    recordings: Sequence[str | Path | Files],
    spec: InputSpec | None,
    options: DataOptions | None = None,
    refuse: Refusal | None = None,
) -> Iterator[tuple[tuple[str, ...], Timeline]]:
    """Each recording's files, and the timeline whose `windows(spec)` the model takes.

    A file with fewer receivers than the model needs is joined with others, and comes last.
    Without a model's `spec`, each is a recording of all its receivers, at its own rate.
    With `refuse`, an error goes to it, and the other recordings still come.
    """
    options, shared = options or DataOptions(), Store()
    parts: dict[Path, list[StoredStream]] = {}
    for each in recordings:
        files = each if isinstance(each, tuple) else (File(Path(each)),)
        with refusing(refuse):
            # Parts wait for each other, so they share one allowance of memory.
            streams = read_streams(files, options, shared if parts else Store())
            with blaming(files[0].path):
                chosen = choose_streams(streams, options.stream_choice(spec))
            if spec and len(chosen) < len(spec.receivers) and recordings[1:] and not files[1:]:
                parts[files[0].path] = list(chosen.values())
            else:
                yield tuple(str(file.path) for file in files), _timeline(chosen, spec, options)
    if not (spec and parts):
        return
    from csi_edge.datasets.inventory import join_for_model

    for files in join_for_model(parts, spec, options):
        with refusing(refuse):
            chosen = {
                stream.receiver: stream
                for path, receiver, _ in files
                for stream in (of_receiver(parts[path], receiver) if receiver else parts[path])
            }
            yield tuple(str(file.path) for file in files), _timeline(chosen, spec, options)


@contextmanager
def refusing(refuse: Refusal | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if refuse is None:
            raise
        refuse(error)


def _timeline(
    chosen: dict[str, StoredStream], spec: InputSpec | None, options: DataOptions
) -> Timeline:
    with blaming(", ".join(dict.fromkeys(stream.file for stream in chosen.values()))):
        if spec is None:
            recording = assemble(chosen, options, asked_receivers(chosen, options))
            return Timeline(recording, options.rate_hz or median_rate([recording]))
        recording = assemble(chosen, options, spec.receivers)
        recording.check_signal(spec)
    return Timeline(recording, spec.rate_hz)
