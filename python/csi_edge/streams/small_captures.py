"""Storing many small captures at once, on several cores. See csrc/streams/small_captures.h."""

import math
import os
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csi_edge._streams import read_small_captures
from csi_edge.errors import InputError
from csi_edge.formats import ReadOptions
from csi_edge.formats.capture import StreamInfo
from csi_edge.formats.reading import HARMLESS, reader_of
from csi_edge.formats.source import open_source
from csi_edge.streams.selection import receiver_name, stream_key
from csi_edge.streams.store import SpilledRows, SpillFile, StoredStream

_FILES_IN_A_TASK = 128
_MOST_THREADS = 4
_INT16, _COMPLEX = np.dtype(np.int16), np.dtype(np.complex64)


class StoredCapture(NamedTuple):
    streams: list[StoredStream]
    skipped: dict[str, int]


class _Kind(NamedTuple):
    """What the streams of many files have in common."""

    receiver: str
    info: StreamInfo
    channels: tuple[str, ...]


def store_small_captures(
    paths: Sequence[Path], options: ReadOptions, spill: SpillFile
) -> Generator[StoredCapture | None, None, None]:
    """Stores each small, sound capture. Yields None for a file that needs `read`."""
    names, kinds = list(map(str, paths)), _Kinds(options)
    tasks = [names[at : at + _FILES_IN_A_TASK] for at in range(0, len(names), _FILES_IN_A_TASK)]
    threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    try:
        results = threads.map(
            lambda task: read_small_captures([*map(os.fsencode, task)], options.chip, spill.append),
            tasks,
        )
        for task, captures in zip(tasks, results, strict=True):
            for name, (keys, found, skipped) in zip(task, captures, strict=True):
                is_sound = keys and HARMLESS.issuperset(skipped)
                if not (is_sound and (own := kinds.of(name, keys))):
                    yield None
                    continue
                streams = []
                for (receiver, info, channels), columns in zip(own, found, strict=True):
                    offset, width, is_int16, time_ns, rssi, sequence = columns
                    shape = (len(time_ns), width, 2) if is_int16 else (len(time_ns), width)
                    rows = SpilledRows(spill, offset, shape, _INT16 if is_int16 else _COMPLEX)
                    streams.append(
                        StoredStream(
                            name, receiver, info, (rows,), time_ns, True, rssi, sequence, channels
                        )
                    )
                yield StoredCapture(streams, skipped)
    finally:
        threads.shutdown(cancel_futures=True)


class _Kinds:
    """The general reader describes each kind of stream, from the first file that has it."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._of_stream: dict[bytes, _Kind] = {}
        self._of_file: dict[tuple[bytes, ...], list[_Kind]] = {}

    def of(self, name: str, keys: tuple[bytes, ...]) -> list[_Kind]:
        """The kinds of a file's streams. Empty if a stream changes channel, and must be merged."""
        if keys not in self._of_file:
            if not self._of_stream.keys() >= set(keys):
                self._describe(name, keys)
            found = [self._of_stream[key] for key in keys if key in self._of_stream]
            are_apart = len({stream_key(kind.info) for kind in found}) == len(keys)
            self._of_file[keys] = found if are_apart else []
        return self._of_file[keys]

    def _describe(self, name: str, keys: tuple[bytes, ...]) -> None:
        with suppress(InputError), open_source(name) as source:
            _, read = reader_of(source)
            streams = next(read(source, self._options, math.inf)).streams
            if len(streams) != len(keys):  # the file has changed since it was decoded
                return
            for key, stream in zip(keys, streams, strict=True):
                channels = (stream.channel,) if stream.channel else ()
                self._of_stream.setdefault(key, _Kind(receiver_name(stream), stream.info, channels))
