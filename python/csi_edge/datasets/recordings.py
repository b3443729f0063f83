"""From the files of one recording to its receivers' tracks, labelled or not."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from csi_edge.datasets.options import DataOptions
from csi_edge.errors import InputError
from csi_edge.features.selection import match_receivers, select_receivers
from csi_edge.features.store import Store
from csi_edge.features.timeline import Recording
from csi_edge.features.tracks import Track, gather_tracks, receiver_name
from csi_edge.formats import read_chunks


class File(NamedTuple):
    path: Path
    receiver: str | None = None  # where a file holds just one of a recording's receivers


Files = tuple[File, ...]  # of one recording


def read_tracks(files: Sequence[File], options: DataOptions, store: Store) -> list[Track]:
    tracks = []
    for path, receiver in files:
        found = gather_tracks(read_chunks(path, options.reading), store)
        if not found:
            raise InputError(f"{path}: holds no CSI")
        if receiver is not None:
            # The antennas of one device can come as several receivers of its file.
            several = len({track.stream.receiver for track in found}) > 1
            names = [f"{receiver}/{t.stream.receiver}" if several else receiver for t in found]
            found = [
                replace(track, receiver=receiver_name(track.stream, name))
                for track, name in zip(found, names, strict=True)
            ]
        tracks += found
    return tracks


def asked_receivers(chosen: dict[str, Track], options: DataOptions) -> tuple[str, ...]:
    return tuple(select_receivers(list(chosen), options.receivers) if options.receivers else chosen)


def assemble(chosen: dict[str, Track], options: DataOptions, wanted: Sequence[str]) -> Recording:
    """The recording whose tracks stand for the `wanted` receivers, in that order."""
    names = match_receivers(asked_receivers(chosen, options), wanted)
    return Recording.aligned([chosen[name] for name in names])
