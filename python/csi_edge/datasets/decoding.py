"""Decoding a data set's files, and settling on the streams and receivers that most of them have."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median

from tqdm import tqdm

from csi_edge.datasets.entries import Entry
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.recordings import Files, asked_receivers, assemble
from csi_edge.datasets.set_reader import SetReader
from csi_edge.errors import CsiWarning, InputError, brief
from csi_edge.features.spec import InputSpec
from csi_edge.formats.matrices.annotations import forget_stack
from csi_edge.formats.subcarriers import knows_tones
from csi_edge.streams.checks import FROZEN
from csi_edge.streams.recording import Recording
from csi_edge.streams.selection import StreamChoice, choose_streams, device_of, frame_source
from csi_edge.streams.store import StoredStream

_NEARLY_ALL = 0.9
_FEWEST_FROZEN = 3  # packets
_NO_PHASE = "holds amplitudes only, where the others have phase too"

Streams = dict[Files, list[StoredStream]]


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
        streams = streams if spec else self._without_frozen(streams)
        choice = self.options.stream_choice(spec) if spec else self._consensus(streams)
        first_misfit = len(self.left_out)
        chosen, names = {}, Counter[tuple[str, ...]]()
        choose = _chooser(choice)
        for files, found in streams.items():
            try:
                names[asked_receivers(picked := choose(found), self.options)] += 1
                chosen[files] = picked
            except InputError as error:
                self._leave_out(files, error)
        self._check_enough(chosen, len(streams) / 2, first_misfit)
        receivers = spec.receivers if spec else _usual_receivers(names, self.options)
        recordings = {}
        for files, picked in chosen.items():
            try:
                recordings[files] = assemble(picked, self.options, receivers)
            except InputError as error:
                self._leave_out(files, error)
        self._check_enough(recordings, len(streams) / 2, first_misfit)
        return receivers, recordings if spec else self._sparing_the_phase(recordings, entries)

    def _read(self, entries: Sequence[Entry]) -> Streams:
        # A damaged file is left out with a warning. It is an error if a manifest lists it, or if it
        # is a stack, whose other examples would be lost too.
        promised = {e.files: bool(e.listed_at or e.files[0].example) for e in entries}
        reader = SetReader(self.options, len(promised))
        streams, small = {}, reader.small_captures(promised)
        progress = tqdm(promised, "decoding", unit="file", delay=1, leave=False, disable=None)
        try:
            for files, found in zip(progress, small, strict=True):
                if found:
                    streams[files] = found
                    continue
                with self._leaving_out(files, unless=promised[files]):
                    streams[files] = reader.read(files)
                reader.check_doubts()
        finally:
            small.close()
            forget_stack()
        for files in reader.outliers():
            del streams[files]
            with self._leaving_out(files, unless=promised[files]):
                streams[files] = reader.read_as_the_others(files)
        for counts in reader.skipped.values():
            self.skipped.update(counts)
        self._check_enough(streams, 1, 0)
        kinds = {stream.info for found in streams.values() for stream in found}
        radio = {len(info.tones) for info in kinds if knows_tones(info)}
        for files, found in list(streams.items()) if radio else ():
            if found and found[0].subcarriers not in radio and not promised[files]:
                self.left_out.append(f"{found[0].file}: is a table of numbers, not a capture")
                del streams[files]
        return {files: streams[files] for files in promised if files in streams}

    def _without_frozen(self, streams: Streams) -> Streams:
        """Drops the streams whose packets never change. If all are so, they are kept for csi-info
        to show, and training refuses them later."""
        if all(each.frozen_ns is None for found in streams.values() for each in found):
            return streams
        live = {
            files: [each for each in found if not each.is_frozen or len(each) < _FEWEST_FROZEN]
            for files, found in streams.items()
        }
        has_signal = any(live.values())
        for files, found in streams.items():
            if dead := {t.receiver for t in found} - {t.receiver for t in live[files]}:
                cause = f"{found[0].file}: receiver {brief(sorted(dead))} is frozen, and {FROZEN}"
                if live[files] or not has_signal:
                    warnings.warn(cause + "; it is not used" * has_signal, CsiWarning, stacklevel=2)
                else:
                    self.left_out.append(cause)
                    del live[files]
        return live if has_signal else streams

    def _consensus(self, streams: Streams) -> StreamChoice:
        """Prefer the sources that lead in most recordings, so that a busy neighbour loses."""
        choice = self.options.stream_choice()
        accepts = cache(choice.accepts)
        accepted = ([t for t in found if accepts(t.info)] for found in streams.values())
        leaders = [max(found, key=lambda t: t.time_ns.size) for found in accepted if found]
        if not leaders:
            return choice
        widths = Counter(stream.subcarriers for stream in leaders)
        width = max(widths, key=lambda width: (widths[width], width))
        rates = [stream.rate_hz for stream in leaders if stream.rate_hz]
        sources = Counter(map(cache(frame_source), (stream.info for stream in leaders)))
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
        """Leaves out a few recordings without phase, so that a model can use the others'."""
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
    def _leaving_out(self, files: Files, unless: bool) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if unless:
                raise
            self._leave_out(files, error)

    def _leave_out(self, files: Files, error: InputError) -> None:
        named = str(error).startswith(tuple(str(file.path) for file in files))
        self.left_out.append(str(error) if named else f"{files[0].path}: {error}")

    def _check_enough(self, kept: Sized, needed: float, first_cause: int) -> None:
        if len(kept) < needed:
            cause, *others = self.left_out[first_cause:]
            raise InputError(cause + (f" ({len(others)} more cannot be used)" if others else ""))


def _chooser(choice: StreamChoice) -> Callable[[list[StoredStream]], dict[str, StoredStream]]:
    """`choose_streams` for many files. Among streams that heard the same packets only their kinds
    decide, so that choice is made once for all files with those kinds."""
    places: dict[tuple[object, ...], list[tuple[str, int]]] = {}

    def choose(found: list[StoredStream]) -> dict[str, StoredStream]:
        if any(each.time_ns is not found[0].time_ns for each in found):
            return choose_streams(found, choice)
        if (kinds := tuple((each.receiver, each.info) for each in found)) not in places:
            chosen = choose_streams(found, choice)
            places[kinds] = [(name, found.index(each)) for name, each in chosen.items()]
        return {name: found[place] for name, place in places[kinds]}

    return choose


def _usual_receivers(counts: Counter[tuple[str, ...]], options: DataOptions) -> tuple[str, ...]:
    """The receivers of most recordings, without antenna pairs that only some have."""
    usual = max(counts, key=lambda names: (counts[names], len(names)))
    if options.receivers:
        return usual
    devices = set(map(device_of, usual))
    whole = (names for names in counts.elements() if devices <= set(map(device_of, names)))
    having = Counter(name for names in whole for name in names)
    most = {device_of(name): having[name] for name in sorted(usual, key=having.__getitem__)}
    return tuple(name for name in usual if having[name] >= _NEARLY_ALL * most[device_of(name)])
