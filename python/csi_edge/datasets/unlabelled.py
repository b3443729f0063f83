"""Recordings that a model is asked about."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.recordings import File, asked_receivers, assemble, of_receiver, read_streams
from csi_edge.errors import InputError, blaming
from csi_edge.features.spec import InputSpec
from csi_edge.formats import sniff
from csi_edge.streams.recording import Timeline, median_rate
from csi_edge.streams.selection import choose_streams
from csi_edge.streams.store import Store, StoredStream

Refusal = Callable[[InputError], None]


def recordings_in(paths: Sequence[Path], refuse: Refusal | None = None) -> list[Path]:
    """Each folder gives way to the captures below it. Its other files are passed over."""
    found = []
    for path in paths:
        if not path.is_dir():
            found.append(path)
            continue
        from csi_edge.datasets.layouts import list_files

        with refusing(refuse):
            if not (captures := [each for each in list_files(path) if sniff(each)]):
                raise InputError(f"{path}: holds no recordings")
            found += captures
    return found


def read_recordings(
    paths: Sequence[str | Path],
    spec: InputSpec | None,
    options: DataOptions | None = None,
    refuse: Refusal | None = None,
) -> Iterator[tuple[tuple[str, ...], Timeline]]:
    """Each recording's files, and the timeline whose `windows(spec)` the model takes.

    A file with fewer receivers than the model needs is joined with others, and comes last.
    Without a model's `spec`, each file is a recording of all its receivers, at its own rate.
    With `refuse`, an error goes to it, and the other recordings still come.
    """
    options, shared = options or DataOptions(), Store()
    parts: dict[Path, list[StoredStream]] = {}
    for path in map(Path, paths):
        with refusing(refuse):
            # Parts wait for each other, so they share one allowance of memory.
            streams = read_streams([File(path)], options, shared if parts else Store())
            with blaming(path):
                chosen = choose_streams(streams, options.stream_choice(spec))
            if spec and len(chosen) < len(spec.receivers) and len(paths) > 1:
                parts[path] = list(chosen.values())
            else:
                yield (str(path),), _timeline(chosen, spec, options)
    if not (spec and parts):
        return
    from csi_edge.datasets.grouping import group_parts

    for files in group_parts(parts, spec, options):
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
