"""Reading a data set's files so that one description holds for all its tables and arrays."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from statistics import mode

from csi_edge.datasets.entries import Entry
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.recordings import Files, of_receiver, read_streams
from csi_edge.errors import InputError
from csi_edge.formats import Capture
from csi_edge.formats.advice import AxesError, ValuesError
from csi_edge.formats.matrices.annotations import matrix_shape
from csi_edge.formats.matrices.describe import axes_of_set, axes_of_width
from csi_edge.formats.subcarriers import knows_tones
from csi_edge.streams.small_captures import store_small_captures
from csi_edge.streams.store import Store, StoredStream

_MOST_IN_DOUBT = 0.2  # of a set's files; a few linear ones look like decibels by chance
_SHAPES_SEEN = 16


def with_settled_axes(options: DataOptions, entries: Sequence[Entry]) -> DataOptions:
    """Adds the axes that the files' shapes show: takes differ in length, never in width."""
    if options.axes:
        return options
    paths = list(dict.fromkeys(e.files[0].path for e in entries if not e.files[0].example))
    some = (
        matrix_shape(path, options.reading) for path in paths[:: len(paths) // _SHAPES_SEEN + 1]
    )
    return replace(options, axes=axes_of_set([shape for shape in takewhile(bool, some) if shape]))


class SetReader:
    """Each file is first read by itself. The few that differ are then read as the others were."""

    def __init__(self, options: DataOptions, total: int) -> None:
        self._options, self._total, self._store = options, total, Store(memory_bytes=0)
        self.skipped: dict[Files, Counter[str]] = defaultdict(Counter)
        self._guessed: dict[Files, str] = {}
        self._doubts: dict[Files, InputError] = {}
        self._widths: Counter[int] = Counter()
        self._has_captures = False  # then its tables may be a robot's logs

    def small_captures(
        self, recordings: Iterable[Files]
    ) -> Generator[list[StoredStream] | None, None, None]:
        """Each recording's streams, if its files are small and sound. It reads ahead."""
        recordings = list(recordings)
        paths = [file.path for files in recordings if not files[0].example for file in files]
        captures = store_small_captures(paths, self._options.reading, self._store.file)
        with closing(captures):
            for files in recordings:
                found = [] if files[0].example else [next(captures) for _ in files]
                if not found or None in found:
                    yield None
                    continue
                streams = []
                for file, (own, skipped) in zip(files, filter(None, found), strict=True):
                    streams += own if file.receiver is None else of_receiver(own, file.receiver)
                    if skipped:
                        self.skipped[files].update(skipped)
                self._widths[streams[0].subcarriers] += 1
                self._has_captures = True
                yield streams

    def read(self, files: Files) -> list[StoredStream]:
        """A recording's streams. One whose axes or values are in doubt gives none for now."""
        try:
            streams = self._read(files, self._options)
        except (AxesError, ValuesError) as error:
            if files[0].example:
                raise
            self._doubts[files] = error
            return []
        for stream in streams[:1]:
            self._widths[stream.subcarriers] += 1
            self._has_captures |= knows_tones(stream.info)
        return streams

    def check_doubts(self) -> None:
        if len(self._doubts) > _MOST_IN_DOUBT * self._total and not self._has_captures:
            raise next(iter(self._doubts.values()))

    def outliers(self) -> list[Files]:
        """The files to read again: those in doubt, and those whose I/Q order is unusual."""
        orders = {"real-imag", "imag-real"}
        swapped = (files for files, kind in self._guessed.items() if {kind, self._usual} == orders)
        return list(dict.fromkeys([*self._doubts, *swapped]))

    def read_as_the_others(self, files: Files) -> list[StoredStream]:
        self.skipped.pop(files, None)
        if isinstance(self._doubts.get(files), AxesError):
            shape = matrix_shape(files[0].path, self._options.reading)
            axes = shape and self._widths and axes_of_width(shape, mode(self._widths.elements()))
            if axes:
                return self._read(files, replace(self._options, axes=str(axes)))
        elif self._usual:
            return self._read(files, replace(self._options, values=self._usual))
        raise self._doubts[files]

    @cached_property
    def _usual(self) -> str | None:
        return mode(self._guessed.values()) if self._guessed else None

    def _read(self, files: Files, options: DataOptions) -> list[StoredStream]:
        def note(chunk: Capture) -> None:
            if chunk.skipped:
                self.skipped[files].update(chunk.skipped)
            if chunk.guessed_values:
                self._guessed[files] = chunk.guessed_values

        return read_streams(files, options, self._store, note)
