"""Decoding a data set's files, and settling on the streams and receivers that most of them have."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from tqdm import tqdm

from csi_edge.datasets.entries import Entry
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.recordings import Files, asked_receivers, assemble, read_streams
from csi_edge.errors import CsiWarning, InputError
from csi_edge.features.spec import InputSpec
from csi_edge.formats.subcarriers import knows_tones
from csi_edge.formats.values import DecibelsError
from csi_edge.streams.recording import Recording
from csi_edge.streams.selection import StreamChoice, choose_streams, device_of
from csi_edge.streams.store import Store, StoredStream

_NEARLY_ALL = 0.9
_MOST_LIKE_DECIBELS = 0.2  # of a set's files; a few linear ones look so by chance
_NO_PHASE = "holds amplitudes only, where the others have phase too"


@dataclass(frozen=True)
class Decoder:
    path: Path
    options: DataOptions
    left_out: list[str]  # gains a line for each recording that cannot be used
    skipped: Counter[str]  # gains the packets that the readers skip, by reason

    def decode(
        self, entries: Sequence[Entry], spec: InputSpec | None
    ) -> tuple[tuple[str, ...], dict[Files, Recording]]:
        """The receivers, and the recordings that have them."""
        streams = self._read(entries)
        choice = self.options.stream_choice(spec) if spec else self._consensus(streams)
        first_misfit = len(self.left_out)
        chosen, names = {}, Counter[tuple[str, ...]]()
        for files, found in streams.items():
            with self._leaving_out(files):
                picked = choose_streams(found, choice)
                names[asked_receivers(picked, self.options)] += 1
                chosen[files] = picked
        self._check_enough(chosen, len(streams) / 2, first_misfit)
        receivers = spec.receivers if spec else _usual_receivers(names, self.options)
        recordings = {}
        for files, picked in chosen.items():
            with self._leaving_out(files):
                recordings[files] = assemble(picked, self.options, receivers)
        self._check_enough(recordings, len(streams) / 2, first_misfit)
        return receivers, recordings if spec else self._sparing_the_phase(recordings, entries)

    def _read(self, entries: Sequence[Entry]) -> dict[Files, list[StoredStream]]:
        # A file that was merely found may be anything, but a manifest promises a recording.
        listed = {entry.files: entry.listed_at is not None for entry in entries}
        streams, store, doubted = {}, Store(memory_bytes=0), []
        for files in tqdm(listed, "decoding", unit="file", delay=1, leave=False, disable=None):
            is_stacked = bool(files[0].example)  # what is wrong with it is wrong with its file
            with self._leaving_out(files, unless=listed[files] or is_stacked):
                try:
                    streams[files] = read_streams(files, self.options, store, self.skipped)
                except DecibelsError as error:
                    if is_stacked:
                        raise
                    doubted.append(error)
                    linear = replace(self.options, values="amplitude")
                    streams[files] = read_streams(files, linear, store, self.skipped)
            if len(doubted) > _MOST_LIKE_DECIBELS * len(listed):
                raise doubted[0]
        self._check_enough(streams, 1, 0)
        radio = {t.subcarriers for found in streams.values() for t in found if knows_tones(t.info)}
        for files, found in list(streams.items()) if radio else ():
            if found and found[0].subcarriers not in radio and not listed[files]:
                self.left_out.append(f"{found[0].file}: is a table of numbers, not a capture")
                del streams[files]
        return streams

    def _consensus(self, streams: dict[Files, list[StoredStream]]) -> StreamChoice:
        """Prefer the sources that lead in most recordings, so that a busy neighbour loses."""
        choice = self.options.stream_choice()
        accepted = ([t for t in found if choice.accepts(t.info)] for found in streams.values())
        leaders = [max(found, key=len) for found in accepted if found]
        if not leaders:
            return choice
        widths = Counter(stream.subcarriers for stream in leaders)
        width = max(widths, key=lambda width: (widths[width], width))
        rates = [stream.rate_hz for stream in leaders if stream.rate_hz]
        sources = Counter(stream.source for stream in leaders)
        # Boards may have been named in another order on another day.
        orders = Counter(
            frozenset((t.info.board, t.receiver) for t in found if t.info.board)
            for found in streams.values()
        )
        return choice._replace(
            receiver_of_board=dict(max(filter(None, orders), key=orders.__getitem__, default=())),
            subcarriers=width,
            preferred=tuple(source for source, _ in sources.most_common()),
            rate_hz=median(rates) if rates else None,
        )

    def _sparing_the_phase(
        self, recordings: dict[Files, Recording], entries: Sequence[Entry]
    ) -> dict[Files, Recording]:
        """A model reads phase only if every recording has it. That is worth a few of them."""
        kept = {
            files: recording
            for files, recording in recordings.items()
            if all(stream.info.has_phase for stream in recording.streams)
        }
        if not kept or len(kept) == len(recordings):
            return recordings
        lacking = [recording.name for files, recording in recordings.items() if files not in kept]
        before, after = (
            {e.label for e in entries if e.files in each} for each in (recordings, kept)
        )
        if len(kept) >= _NEARLY_ALL * len(recordings) and before == after:
            self.left_out.extend(f"{name}: {_NO_PHASE}" for name in lacking)
            return kept
        warnings.warn(
            f"{self.path}: {len(lacking)} of {len(recordings)} recordings hold amplitudes only, "
            f"such as {lacking[0]}, so the phase of the others is not used",
            CsiWarning,
            stacklevel=2,
        )
        return recordings

    @contextmanager
    def _leaving_out(self, files: Files, unless: bool = False) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if unless:
                raise
            named = str(error).startswith(tuple(str(file.path) for file in files))
            self.left_out.append(str(error) if named else f"{files[0].path}: {error}")

    def _check_enough(self, kept: Sized, needed: float, first_cause: int) -> None:
        if len(kept) < needed:
            cause, *others = self.left_out[first_cause:]
            raise InputError(cause + (f" ({len(others)} more cannot be used)" if others else ""))


def _usual_receivers(counts: Counter[tuple[str, ...]], options: DataOptions) -> tuple[str, ...]:
    """Those of most recordings, less the antenna pairs that come and go with the sender's rate."""
    usual = max(counts, key=lambda names: (counts[names], len(names)))
    if options.receivers:
        return usual
    devices = set(map(device_of, usual))
    whole = (names for names in counts.elements() if devices <= set(map(device_of, names)))
    having = Counter(name for names in whole for name in names)
    most = {device_of(name): having[name] for name in sorted(usual, key=having.__getitem__)}
    return tuple(name for name in usual if having[name] >= _NEARLY_ALL * most[device_of(name)])
