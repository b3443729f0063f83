"""A recording's receivers on one clock, and the windows that are cut from it."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import CsiWarning, InputError
from csi_edge.features.samples import NO_PHASE
from csi_edge.features.spec import InputSpec
from csi_edge.streams.checks import check_samples
from csi_edge.streams.selection import differences
from csi_edge.streams.store import StoredStream, of_one_type
from csi_edge.streams.timing import MIN_COVERAGE, SECOND, Grid, Rows

MIN_SHARE_OF_WINDOW = 0.25  # a shorter recording gets no answer
MOST_REPEATS = 10  # nor does one whose packets would each fill more ticks
_SHARE_WORTH_A_WARNING = 0.75
_SAME_CLOCK = SECOND // 2
_MIN_SHARED_FRAMES = 10
_OUTAGE = 10 * SECOND
_TILING_SLACK = 0.05  # windows: a span just short of a whole number of them still gives that many

Span = tuple[int, int]  # start and stop; the stop is not part of it


class Recording:
    """One track for each receiver. Its times are nanoseconds, or row numbers if not `timed`."""

    def __init__(self, streams: tuple[StoredStream, ...]) -> None:
        self.streams = streams

    @classmethod
    def aligned(cls, tracks: Sequence[StoredStream]) -> "Recording":
        if len({track.timed for track in tracks}) > 1:
            raise InputError(
                "only some of its receivers have packet times; give the others --packet-rate"
            )
        return cls(tuple(_on_clock_of(tracks[0], track) for track in tracks))

    @property
    def name(self) -> str:
        return ", ".join(dict.fromkeys(track.file for track in self.streams))

    @property
    def timed(self) -> bool:
        return self.streams[0].timed

    @property
    def rate_hz(self) -> float | None:
        return self.streams[0].rate_hz

    @property
    def start(self) -> int:
        return min(int(track.time_ns[0]) for track in self.streams)

    @property
    def period(self) -> int:
        """How long a packet lasts."""
        return round(SECOND / self.rate_hz) if self.rate_hz else 1

    def differences(self, spec: InputSpec) -> list[str]:
        receivers, streams = zip(*((t.receiver, t.info) for t in self.streams), strict=True)
        return differences(spec, receivers, streams, self.rate_hz)

    def check_signal(self, spec: InputSpec) -> None:
        for track in self.streams:
            if track.subcarriers != spec.subcarriers:
                raise InputError(
                    f"has {track.subcarriers} subcarriers, but {spec.subcarriers} are needed"
                )
            if spec.features.signal != "amplitude" and not track.info.has_phase:
                raise InputError(NO_PHASE)

    @cached_property
    def runs(self) -> list[Span]:
        """What the receiver with the shortest recording heard, divided at its outages."""
        times = min(self.streams, key=lambda track: track.span_ns).time_ns
        breaks = np.flatnonzero(np.diff(times) > max(_OUTAGE, 20 * self.period))
        starts, stops = times[np.r_[0, breaks + 1]], times[np.r_[breaks, -1]] + self.period
        return list(zip(starts.tolist(), stops.tolist(), strict=True))


def _on_clock_of(reference: StoredStream, track: StoredStream) -> StoredStream:
    """Receivers record the same stretch of time, so one's span should contain the other's.

    Where it does not, their clocks differ, and the track is moved by as little as makes it so.
    Spans that do not even overlap say nothing about each other, and are given the same start.
    """
    ours, theirs = track.time_ns, reference.time_ns
    at_start, at_end = int(theirs[0] - ours[0]), int(theirs[-1] - ours[-1])
    if ours[0] > theirs[-1] or theirs[0] > ours[-1]:
        offset = at_start
    else:
        offset = min(at_start, at_end, key=abs) if at_start * at_end > 0 else 0
    if abs(offset) <= _SAME_CLOCK:
        return track
    # The receivers may instead share a clock and have been started one after the other.
    measured = _offset_by_shared_frames(reference, track)
    return replace(track, time_ns=ours + (offset if measured is None else measured))


def _offset_by_shared_frames(reference: StoredStream, track: StoredStream) -> int | None:
    """The clocks' difference, where sequence numbers show which frames both receivers heard."""
    _, theirs, ours = np.intersect1d(reference.sequence, track.sequence, return_indices=True)
    if len(ours) < max(_MIN_SHARED_FRAMES, min(len(reference.sequence), len(track.sequence)) / 3):
        return None
    offsets = np.sort(reference.time_ns[theirs] - track.time_ns[ours])
    usual = int(offsets[len(offsets) // 2])
    return usual if np.mean(np.abs(offsets - usual) < _SAME_CLOCK / 10) > 0.8 else None


class Timeline:
    """A recording as numbered ticks: at `rate_hz`, or else one for each packet as it came."""

    def __init__(self, recording: Recording, rate_hz: float | None) -> None:
        self.recording, self.rate_hz = recording, rate_hz
        self._grid = Grid(recording.start, rate_hz) if rate_hz and recording.timed else None

    @property
    def length(self) -> int:
        return self.tick(self.recording.runs[-1][1])

    @property
    def runs(self) -> list[Span]:
        """The ticks between outages."""
        return [self.ticks(run) for run in self.recording.runs]

    def tick(self, time: int) -> int:
        if self._grid:
            return self._grid.tick(time)
        return _row_at(self.recording.streams[0], time - self.recording.period // 2)

    def time(self, tick: int) -> int:
        if self._grid:
            return self._grid.time(tick)
        times = self.recording.streams[0].time_ns
        inside = min(max(tick, 0), len(times) - 1)
        return int(times[inside]) + (tick - inside) * self.recording.period

    def ticks(self, span: Span) -> Span:
        return self.tick(span[0]), self.tick(span[1])

    def cut(self, first: int, packets: int) -> Rows:
        """A raw window. Before the start, in a gap and past the end the nearest packet is held."""
        rows = [
            track.take(self._packets(track, first, packets)[0]) for track in self.recording.streams
        ]
        return np.stack(of_one_type(rows))

    def coverage(self, first: int, packets: int) -> float:
        """The share of the ticks that have a packet near them, at the worst receiver."""
        near = (self._packets(track, first, packets)[1] for track in self.recording.streams)
        return min(map(np.count_nonzero, near)) / packets

    def measured(self, first: int, packets: int) -> NDArray[np.bool_]:
        """(receivers, ticks): whether a packet was near."""
        return np.array([self._packets(each, first, packets)[1] for each in self.recording.streams])

    def _packets(
        self, track: StoredStream, first: int, count: int
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        ticks = np.arange(first, first + count)
        if self._grid:
            return self._grid.nearest(track.time_ns, ticks)
        if first > 0 and track is not self.recording.streams[0]:
            # Receivers lose different packets, so their row numbers drift apart.
            ticks += _row_at(track, self.time(first) - self.recording.period // 2) - first
        rows = ticks.clip(0, len(track) - 1)
        return rows, rows == ticks

    def tile(self, span: Span, packets: int) -> list[Span]:
        """Divide a span into windows, leaving out those that are mostly gap. All are times.

        A span under two windows long stays whole.
        """
        first, stop = self.ticks(span)
        count = int((stop - first) / packets + _TILING_SLACK)
        if count < 2:
            tiles = [(first, stop)] if stop > first else []
        else:
            edges = range(centred((first, stop), count * packets), stop, packets)[:count]
            tiles = [(edge, edge + packets) for edge in edges]
        covered = [(a, b) for a, b in tiles if self.coverage(a, b - a) >= MIN_COVERAGE]
        return [(self.time(a), self.time(b)) if count > 1 else span for a, b in covered]

    def windows(self, spec: InputSpec) -> Iterator[Rows]:
        """The raw windows that stand for the whole recording, cut as in training."""
        runs = self.recording.runs
        spans = [self.ticks(span) for run in runs for span in self.tile(run, spec.packets)]
        longest = max((stop - first for first, stop in spans), default=0)
        self._check_length(longest, spec)
        self.check(spec)
        return (
            self.cut(centred(span, spec.packets), spec.packets)
            for span in spans
            if span[1] - span[0] >= MIN_SHARE_OF_WINDOW * longest
        )

    def check(self, spec: InputSpec) -> None:
        """Refuses what would only get a made-up label, and warns of what may."""
        self._check_rate(spec)
        for track in self.recording.streams:
            check_samples(track, spec)
        for difference in self.recording.differences(spec):
            warnings.warn(f"{self.recording.name}: {difference}", CsiWarning, stacklevel=2)

    def _check_length(self, length: int, spec: InputSpec) -> None:
        name, usual = self.recording.name, min(spec.packets, spec.shortest or spec.packets)
        lasts = (
            f"lasts {self._spell(length)}, but the model's window is {self._spell(spec.packets)}"
        )
        if not length:
            raise InputError(f"{name}: has too few packets for a window; it is mostly gaps")
        if length < min(MIN_SHARE_OF_WINDOW * spec.packets, usual):
            raise InputError(f"{name}: {lasts}")
        if length < _SHARE_WORTH_A_WARNING * usual:
            warnings.warn(f"{name}: {lasts}; the answer is less sure", CsiWarning, stacklevel=2)

    def _check_rate(self, spec: InputSpec) -> None:
        rate_hz, needed = self.recording.rate_hz, spec.needed_rate_hz
        if rate_hz and needed and rate_hz * MOST_REPEATS < needed:
            raise InputError(
                f"{self.recording.name}: has {rate_hz:.2g} packets a second, but the model was "
                f"trained on {needed:g}"
            )

    def _spell(self, ticks: int) -> str:
        return f"{ticks / self._grid.rate_hz:.3g} s" if self._grid else f"{ticks} packets"


def centred(ticks: Span, packets: int) -> int:
    """The first tick of the window that has the same middle as a span."""
    return (ticks[0] + ticks[1] - packets + 1) // 2


def _row_at(track: StoredStream, time: int) -> int:
    return int(np.searchsorted(track.time_ns, time))
