"""From the files of one recording to its receivers' streams, labelled or not."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from csi_edge.datasets.options import DataOptions
from csi_edge.errors import InputError, blaming
from csi_edge.formats import Capture, ReadOptions, read_chunks
from csi_edge.formats.options import StackPlace
from csi_edge.streams.recording import Recording
from csi_edge.streams.selection import match_receivers, receiver_name, select_receivers
from csi_edge.streams.store import Store, StoredStream, store_streams


class File(NamedTuple):
    path: Path
    receiver: str | None = None  # where a file holds just one of a recording's receivers
    example: StackPlace | None = None  # where it holds a stack of recordings

    def chunks(self, options: ReadOptions) -> Iterator[Capture]:
        if self.example:
            from csi_edge.formats.matrices.annotations import read_example

            with blaming(self.path):
                yield read_example(self.path, options, self.example)
            return
        for chunk in read_chunks(self.path, options):
            if chunk.streams and chunk.streams[0].example is not None:
                raise InputError(
                    f"{self.path}: is a stack of examples, not one recording; give it to "
                    "csi-train, csi-eval or csi-bench --data"
                )
            yield chunk


Files = tuple[File, ...]  # of one recording


def read_streams(
    files: Sequence[File],
    options: DataOptions,
    store: Store,
    note: Callable[[Capture], None] = lambda chunk: None,
) -> list[StoredStream]:
    """Decodes a recording's files into the store. `note` is called with each chunk."""

    def noted(chunk: Capture) -> Capture:
        note(chunk)
        return chunk

    streams = []
    for file in files:
        found = store_streams(map(noted, file.chunks(options.reading)), store)
        streams += found if file.receiver is None else of_receiver(found, file.receiver)
    return streams


def of_receiver(streams: Sequence[StoredStream], name: str) -> list[StoredStream]:
    """One file's streams, named for the device that recorded it."""
    # Its antennas can come as several receivers of the file.
    several = len({stream.info.receiver for stream in streams}) > 1
    names = [f"{name}/{stream.info.receiver}" if several else name for stream in streams]
    return [
        replace(stream, receiver=receiver_name(stream.info, given))
        for stream, given in zip(streams, names, strict=True)
    ]


def asked_receivers(chosen: dict[str, StoredStream], options: DataOptions) -> tuple[str, ...]:
    return tuple(select_receivers(list(chosen), options.receivers) if options.receivers else chosen)


def assemble(
    chosen: dict[str, StoredStream], options: DataOptions, wanted: Sequence[str]
) -> Recording:
    """The recording whose streams stand for the `wanted` receivers, in that order."""
    names = match_receivers(asked_receivers(chosen, options), wanted)
    streams = [chosen[name] for name in names]
    if options.transmitter:
        streams = [replace(each, is_asked_for=True) for each in streams]
    return Recording.aligned(streams)
