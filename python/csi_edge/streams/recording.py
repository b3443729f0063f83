"""A recording's receivers on one clock, and the windows that are cut from it."""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from csi_edge._streams import Grid
from csi_edge.errors import CsiWarning, InputError, brief
from csi_edge.features.spec import InputSpec
from csi_edge.streams.checks import (
    FROZEN,
    differences,
    doubt,
    misfit,
    rate_difference,
    refusal,
    withheld,
)
from csi_edge.streams.store import StoredStream, of_one_type
from csi_edge.streams.timing import MIN_COVERAGE, SECOND, Rows, Times, clock_offset, longest_silence

MIN_SHARE_OF_WINDOW = 0.25  # a shorter recording gets no answer
_SHARE_WORTH_A_WARNING = 0.75
_OUTAGE = 10 * SECOND
_TILING_SLACK = 0.05  # windows: a span just short of a whole number of them still gives that many

Span = tuple[int, int]  # start and stop; the stop is not part of it


class Recording:
    """One stream for each receiver. Its times are nanoseconds, or row numbers if not `timed`."""

    def __init__(self, streams: tuple[StoredStream, ...]) -> None:
        self.streams = streams

    @classmethod
    def aligned(cls, streams: Sequence[StoredStream]) -> "Recording":
        if len({stream.timed for stream in streams}) > 1:
            raise InputError(
                "only some of its receivers have packet times; give the others --packet-rate"
            )
        first, *others = streams
        offsets = (clock_offset(first.arrivals, s.arrivals, s.file == first.file) for s in others)
        moved = (
            replace(each, time_ns=each.time_ns + offset) if offset else each
            for each, offset in zip(others, offsets, strict=True)
        )
        return cls((first, *moved))

    @property
    def name(self) -> str:
        return ", ".join(dict.fromkeys(stream.file for stream in self.streams))

    @property
    def timed(self) -> bool:
        return self.streams[0].timed

    @property
    def rate_hz(self) -> float | None:
        return self.streams[0].rate_hz

    @property
    def start(self) -> int:
        return min(int(stream.time_ns[0]) for stream in self.streams)

    @property
    def period(self) -> int:
        """How long a packet lasts."""
        return round(SECOND / self.rate_hz) if self.rate_hz else 1

    def differences(self, spec: InputSpec) -> list[str]:
        rate = rate_difference(self.rate_hz, spec)
        return differences(self.streams, spec) + ([rate] if rate else [])

    def withheld(self, spec: InputSpec) -> str | None:
        return withheld((channel for each in self.streams for channel in each.channels), spec)

    def check_signal(self, spec: InputSpec) -> None:
        for each in self.streams:
            if reason := misfit(each.info, spec):
                raise InputError(reason)

    @cached_property
    def runs(self) -> list[Span]:
        """What the receiver with the shortest recording heard, divided at its outages."""
        return self._runs(min(self.streams, key=lambda stream: stream.span_ns).time_ns)

    @property
    def runs_of_any(self) -> list[Span]:
        return self._runs(np.sort(np.concatenate([each.time_ns for each in self.streams])))

    def silences(self, stream: StoredStream, limit: int) -> list[tuple[int | None, int | None]]:
        """When it was dead, which is unheard while another was heard for `limit`: the times of its
        packets before and after, or None at the recording's ends."""
        times, end = stream.time_ns, max(each.time_ns[-1] for each in self.streams)
        edges = np.concatenate([[self.start], times, [end]]) - self.start
        if not len(gaps := np.flatnonzero(np.diff(edges) >= limit)):
            return []
        longest = np.zeros(len(gaps))
        for other in self.streams:
            steps = np.diff(other.time_ns, prepend=other.time_ns[0])
            clock = other.time_ns - self.start, np.cumsum(steps * (steps < limit))
            heard = np.interp(edges[gaps + 1], *clock) - np.interp(edges[gaps], *clock)
            longest = np.maximum(longest, heard)
        return [
            (int(times[n - 1]) if n else None, int(times[n]) if n < len(times) else None)
            for n in gaps[longest >= limit]
        ]

    def _runs(self, times: Times) -> list[Span]:
        breaks = np.flatnonzero(np.diff(times) > max(_OUTAGE, 20 * self.period))
        starts, stops = times[np.r_[0, breaks + 1]], times[np.r_[breaks, -1]] + self.period
        return list(zip(starts.tolist(), stops.tolist(), strict=True))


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
            stream.take(self._packets(stream, first, packets)[0])
            for stream in self.recording.streams
        ]
        return np.stack(of_one_type(rows))

    def window(self, first: int, spec: InputSpec) -> Rows:
        """As `cut`, but a receiver that is dead at any time in it is constant, as in live use:
        it holds its last packet or, if it has had none, the recording's first."""
        rows = self.cut(first, spec.packets)
        begins = [int(each.time_ns[0]) for each in self.recording.streams]
        for place, last in self._dead(first, spec.packets, spec).items():
            rows, held = of_one_type([rows, self.cut(0 if last is None else min(first, last), 1)])
            rows[place] = held[begins.index(min(begins)) if last is None else place]
        return rows

    def coverage(self, first: int, packets: int, spec: InputSpec | None = None) -> float:
        """The share of the ticks that have a packet near them, at the worst receiver of those
        that the model cannot do without."""
        needed = np.delete(self.measured(first, packets), list(self._dead(first, packets, spec)), 0)
        return int(needed.sum(1).min()) / packets

    @cached_property
    def _silences(self) -> list[list[tuple[int | None, int | None]]]:
        """Of each receiver, as ticks."""
        recording, limit = self.recording, longest_silence(self.rate_hz)
        return [
            [
                (None if a is None else self.tick(a), None if b is None else self.tick(b))
                for a, b in recording.silences(stream, limit)
            ]
            for stream in recording.streams
        ]

    def _dead(self, first: int, packets: int, spec: InputSpec | None) -> dict[int, int | None]:
        """The receivers that the model does without in a window, and each one's last tick."""
        if not (spec and spec.min_receivers and self._grid):
            return {}
        dead = {
            place: last
            for place, silences in enumerate(self._silences)
            for last, back in reversed(silences)
            if (last is None or last + 1 < first + packets) and (back is None or first < back)
        }
        return dead if len(self._silences) - len(dead) >= spec.min_receivers else {}

    def measured(self, first: int, packets: int) -> NDArray[np.bool_]:
        """(receivers, ticks): whether a packet was near."""
        return np.array([self._packets(each, first, packets)[1] for each in self.recording.streams])

    def _packets(
        self, stream: StoredStream, first: int, count: int
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        if self._grid:
            return self._grid.nearest(stream.time_ns, first, count)
        ticks = np.arange(first, first + count)
        if first > 0 and stream is not self.recording.streams[0]:
            # Receivers lose different packets, so their row numbers drift apart.
            ticks += _row_at(stream, self.time(first) - self.recording.period // 2) - first
        rows = ticks.clip(0, len(stream) - 1)
        return rows, rows == ticks

    def tile(self, span: Span, packets: int, spec: InputSpec | None = None) -> list[Span]:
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
        covered = [(a, b) for a, b in tiles if self.coverage(a, b - a, spec) >= MIN_COVERAGE]
        return [(self.time(a), self.time(b)) if count > 1 else span for a, b in covered]

    def windows(self, spec: InputSpec) -> Iterator[Rows]:
        """The raw windows that stand for the whole recording, cut as in training."""
        recording, runs = self.recording, self.recording.runs
        if spec.min_receivers and self._grid and any(self._silences):
            runs = recording.runs_of_any
            names = [
                s.receiver
                for s, dead in zip(recording.streams, self._silences, strict=True)
                if dead
            ]
            text = f"{brief(names)} was silent for a time, so the answer is less sure"
            warnings.warn(f"{recording.name}: {text}", CsiWarning, stacklevel=2)
        spans = [self.ticks(span) for run in runs for span in self.tile(run, spec.packets, spec)]
        longest = max((stop - first for first, stop in spans), default=0)
        self._check_length(longest, spec)
        self.check(spec)
        return (
            self.window(centred(span, spec.packets), spec)
            for span in spans
            if span[1] - span[0] >= MIN_SHARE_OF_WINDOW * longest
        )

    def check(self, spec: InputSpec) -> None:
        """Refuses what would only get a made-up label, and warns of what may."""
        recording = self.recording
        notes = [f"{recording.name}: {text}" for text in recording.differences(spec)]
        frozen = [each for each in recording.streams if each.is_frozen]
        can_spare = len(recording.streams) - len(frozen) >= (spec.min_receivers or math.inf)
        for each in recording.streams:
            name = each.file + f": receiver {each.receiver}" * (len(spec.receivers) > 1)
            if can_spare and each in frozen:
                notes.append(f"{name}: {FROZEN}, so the answer is less sure")
            elif reason := refusal(each, sample := each.sample(), spec):
                raise InputError(f"{name}: {reason}")
            elif text := doubt(sample, spec):
                notes.append(f"{name}: {text}")
        if self._grid and not rate_difference(recording.rate_hz, spec):
            start, stop = max(self.runs, key=lambda run: run[1] - run[0])
            rows, near = self._packets(recording.streams[0], start, min(stop - start, 1 << 16))
            distinct_hz = self._grid.rate_hz * np.mean(np.diff(rows[near], prepend=-1) > 0)
            if text := rate_difference(recording.rate_hz, spec, float(distinct_hz)):
                notes.append(f"{recording.name}: {text}")
        for note in notes:
            warnings.warn(note, CsiWarning, stacklevel=2)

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

    def _spell(self, ticks: int) -> str:
        return f"{ticks / self._grid.rate_hz:.3g} s" if self._grid else f"{ticks} packets"


def centred(ticks: Span, packets: int) -> int:
    """The first tick of the window that has the same middle as a span."""
    return (ticks[0] + ticks[1] - packets + 1) // 2


def _row_at(stream: StoredStream, time: int) -> int:
    return int(np.searchsorted(stream.time_ns, time))


def median_rate(recordings: Iterable[Recording]) -> float | None:
    """Rounded, so that 30 Hz with jitter is 30 Hz."""
    rates = [recording.rate_hz for recording in recordings if recording.rate_hz]
    if not rates:
        return None
    rate_hz = float(np.median(rates))
    return float(round(rate_hz) if rate_hz >= 10 else f"{rate_hz:.2g}")
