"""A recording's receivers on one clock, and the windows that are cut from it."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from csi_edge._streams import Grid
from csi_edge.errors import CsiWarning, InputError
from csi_edge.features.spec import InputSpec
from csi_edge.streams.checks import (
    FROZEN,
    can_spare,
    differences,
    doubt,
    misfit,
    rate_difference,
    refusal,
    withheld,
)
from csi_edge.streams.gaps import MOTION_MISSED, misses_motion
from csi_edge.streams.store import StoredStream, of_one_type
from csi_edge.streams.timing import (
    ASSUMED_RATE_HZ,
    MIN_COVERAGE,
    SECOND,
    Rows,
    Times,
    clock_offset,
    longest_gap,
    longest_silence,
)

MIN_SHARE_OF_WINDOW = 0.25  # a shorter recording gets no answer
_SHARE_WORTH_A_WARNING = 0.75
_TILING_SLACK = 0.05  # windows: a span just short of a whole number of them still gives that many

Span = tuple[int, int]  # start and stop; the stop is not part of it


class Recording:
    """One stream for each receiver. Its times are nanoseconds, or row numbers if not `timed`."""

    def __init__(self, streams: tuple[StoredStream, ...]) -> None:
        self.streams = streams
        self.timed, self.rate_hz = streams[0].timed, streams[0].rate_hz
        self.start: int = min(stream.time_ns.item(0) for stream in streams)
        self.period = round(SECOND / self.rate_hz) if self.rate_hz else 1  # of one packet

    @classmethod
    def aligned(cls, streams: Sequence[StoredStream]) -> "Recording":
        if len({stream.timed for stream in streams}) > 1:
            raise InputError(
                "only some of its receivers have packet times; give the others --packet-rate"
            )
        first, *others = streams
        if all(each.time_ns is first.time_ns for each in others):
            return cls(tuple(streams))
        offsets = (clock_offset(first.arrivals, s.arrivals, s.file == first.file) for s in others)
        moved = (
            replace(each, time_ns=each.time_ns + offset) if offset else each
            for each, offset in zip(others, offsets, strict=True)
        )
        return cls((first, *moved))

    @property
    def name(self) -> str:
        return ", ".join(dict.fromkeys(stream.file for stream in self.streams))

    @cached_property
    def content_hash(self) -> str:
        """Of the first receiver's samples, so that a copy in another container has the same."""
        import hashlib  # it loads OpenSSL, which a prediction does without

        digest = hashlib.sha256()
        for block in self.streams[0].blocks:
            digest.update(block[:].data)
        return digest.hexdigest()[:16]

    def differences(self, spec: InputSpec) -> list[str]:
        rate = rate_difference(self.rate_hz, spec)
        return differences(self.streams, spec) + ([rate] if rate else [])

    def check_signal(self, spec: InputSpec) -> None:
        for each in self.streams:
            if reason := misfit(each.info, spec):
                raise InputError(reason)

    @cached_property
    def runs(self) -> list[Span]:
        """The spans between outages, at the receiver whose recording is shortest."""
        return self._runs(min(self.streams, key=lambda stream: stream.span_ns).time_ns)

    @property
    def runs_of_any(self) -> list[Span]:
        return self._runs(np.sort(np.concatenate([each.time_ns for each in self.streams])))

    @cached_property
    def unfrozen(self) -> Span:
        """The span without a start or an end in which every receiver is frozen. Such an end is no
        gap, since a short take is padded with repeated packets in the same way."""
        changes = [each.changes_ns for each in self.streams if len(each.changes_ns) > 1]
        start = min((int(times[1]) - self.period for times in changes), default=self.start)
        stop = max((int(times[-1]) + self.period for times in changes), default=start)
        return start, stop

    def silences(self, stream: StoredStream, limit: int) -> list[tuple[int | None, int | None]]:
        """The times when a stream was silent or frozen while another was heard for `limit`.

        Each is a pair: its last new packet before and its first after, or None at a recording's
        end.
        """
        if stream.is_frozen:
            return [(None, None)]
        # Without times, a receiver that has fewer packets may have lost them anywhere.
        end = max(each.time_ns[-1] for each in (self.streams if self.timed else [stream]))
        times = stream.changes_ns
        edges = np.concatenate([[self.start], times, [end]]) - self.start
        if not len(gaps := np.flatnonzero(np.diff(edges) >= limit)):
            return []
        longest = np.zeros(len(gaps))
        for other in self.streams:
            steps = np.diff(other.changes_ns, prepend=other.changes_ns[0])
            clock = other.changes_ns - self.start, np.cumsum(steps * (steps < limit))
            heard = np.interp(edges[gaps + 1], *clock) - np.interp(edges[gaps], *clock)
            longest = np.maximum(longest, heard)
        return [
            (int(times[n - 1]) if n else None, int(times[n]) if n < len(times) else None)
            for n in gaps[longest >= limit]
        ]

    def _runs(self, times: Times) -> list[Span]:
        start, last, limit = times.item(0), times.item(-1), longest_gap(self.rate_hz)
        if last - start <= limit:
            return [(start, last + self.period)]
        (breaks,) = (times[1:] - times[:-1] > limit).nonzero()
        lasts = [*breaks.tolist(), len(times) - 1]
        return [(int(times[a + 1]), int(times[b]) + self.period) for a, b in pairwise([-1, *lasts])]


class Timeline:
    """A recording as numbered ticks: at `rate_hz`, or else one for each packet as it came."""

    def __init__(self, recording: Recording, rate_hz: float | None) -> None:
        self.recording, self.rate_hz = recording, rate_hz
        self._grid = Grid(recording.start, rate_hz) if rate_hz and recording.timed else None
        self._pace_hz = rate_hz or recording.rate_hz or ASSUMED_RATE_HZ
        self._unit_ns = 1 if recording.timed else SECOND / self._pace_hz  # of the recording's times

    @property
    def _near(self) -> int:
        return round(Grid(0, self._pace_hz).near_ns / self._unit_ns)

    @property
    def _longest_silence(self) -> int:
        return round(longest_silence(self._pace_hz) / self._unit_ns)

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
        """Cuts a raw window in which a receiver that dies is constant, as in live use. It holds its
        last packet or, if it has had none, the recording's first."""
        rows = self.cut(first, spec.packets)
        begins = [int(each.time_ns[0]) for each in self.recording.streams]
        for place, last in self.dead(first, spec.packets, spec).items():
            rows, held = of_one_type([rows, self.cut(0 if last is None else min(first, last), 1)])
            rows[place] = held[begins.index(min(begins)) if last is None else place]
        return rows

    def coverage(self, first: int, packets: int, spec: InputSpec | None = None) -> float:
        """The share of the ticks that were measured, at the worst receiver of those that the
        model cannot do without."""
        streams = self.recording.streams
        if spec or any(each.frozen_ns is not None for each in streams):
            return int(min(map(np.count_nonzero, self._needed(first, packets, spec)))) / packets
        # A radio's antennas share one array of times.
        clocks = {id(each.time_ns): each for each in streams}.values()
        return min(np.count_nonzero(self._packets(s, first, packets)[1]) for s in clocks) / packets

    def _needed(self, first: int, packets: int, spec: InputSpec | None) -> NDArray[np.bool_]:
        measured, dead = self.measured(first, packets), self.dead(first, packets, spec)
        return np.delete(measured, list(dead), 0) if dead else measured

    @cached_property
    def _silences(self) -> list[list[tuple[int | None, int | None]]]:
        """Each receiver's silences, in ticks."""
        recording, limit = self.recording, self._longest_silence
        return [
            [
                (None if a is None else self.tick(a), None if b is None else self.tick(b))
                for a, b in recording.silences(stream, limit)
            ]
            for stream in recording.streams
        ]

    def dead(self, first: int, packets: int, spec: InputSpec | None) -> dict[int, int | None]:
        """The receivers that the model does without in a window, and each one's last tick."""
        if not (spec and spec.min_receivers):
            return {}
        dead = {
            place: last
            for place, silences in enumerate(self._silences)
            for last, back in reversed(silences)
            if (last is None or last + 1 < first + packets) and (back is None or first < back)
        }
        return dead if can_spare(len(dead), len(self._silences), spec) else {}

    def measured(self, first: int, packets: int) -> NDArray[np.bool_]:
        """(receivers, ticks): whether a packet was near, and not frozen."""
        found = np.empty((len(self.recording.streams), packets), np.bool_)
        for flags, stream in zip(found, self.recording.streams, strict=True):
            rows, flags[:] = self._packets(stream, first, packets)
            if stream.frozen_ns is not None:
                flags &= (stream.frozen_ns[rows] <= self._near) & (not stream.is_frozen)
        return found

    def _packets(
        self, stream: StoredStream, first: int, count: int
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        if self._grid:
            return self._grid.nearest(stream.time_ns, first, count)
        ticks = np.arange(first, first + count)
        if first > 0 and stream is not self.recording.streams[0]:
            # Receivers lose different packets, so their row numbers drift apart.
            ticks += _row_at(stream, self.time(first) - self.recording.period // 2) - first
        rows = np.minimum(np.maximum(ticks, 0), len(stream) - 1)  # `clip` takes longer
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
        covered = [(a, b) for a, b in tiles if self._is_covered((a, b), spec)]
        return [(self.time(a), self.time(b)) if count > 1 else span for a, b in covered]

    def _unfrozen(self, ticks: Span) -> Span:
        if all(each.frozen_ns is None for each in self.recording.streams):
            return ticks
        first, stop = self.ticks(self.recording.unfrozen)
        return max(ticks[0], first), min(ticks[1], stop)

    def _is_covered(self, ticks: Span, spec: InputSpec | None) -> bool:
        first, stop = self._unfrozen(ticks)
        least = MIN_SHARE_OF_WINDOW * (ticks[1] - ticks[0])
        if stop - first < (min(least, ample_length(spec)) if spec else least):
            return False
        return self.coverage(first, stop - first, spec) >= MIN_COVERAGE

    def windows(self, spec: InputSpec) -> Iterator[Rows]:
        """The raw windows that stand for the whole recording, cut as in training."""
        spans = self._spans(spec)
        if not spans and any(each.is_frozen for each in self.recording.streams):
            self.check(spec)  # which names the receiver
        whole = [span for span in spans if not self._misses_motion(span, spec)] or spans
        longest = max((stop - first for first, stop in map(self._unfrozen, whole)), default=0)
        self._check_length(longest, spec)
        self.check(spec)
        self._warn_of_outages(whole, spec)
        return (
            self.window(centred(span, spec.packets), spec)
            for span in whole
            if span[1] - span[0] >= MIN_SHARE_OF_WINDOW * longest
        )

    def withheld(self, spec: InputSpec) -> str | None:
        """Why the answer is `unknown`, whatever the model makes of the windows."""
        cause = withheld(self.recording.streams, spec)
        if cause or not (spec.scene and spec.scene.motions):
            return cause
        misses = [self._misses_motion(span, spec) for span in self._spans(spec)]
        return MOTION_MISSED if misses and all(misses) else None

    def _spans(self, spec: InputSpec) -> list[Span]:
        """The ticks that each give one window."""
        is_degraded = spec.min_receivers and self._grid and any(self._silences)
        runs = self.recording.runs_of_any if is_degraded else self.recording.runs
        return [self.ticks(span) for run in runs for span in self.tile(run, spec.packets, spec)]

    def _misses_motion(self, ticks: Span, spec: InputSpec) -> bool:
        if not (spec.scene and spec.scene.motions):
            return False
        first, stop = self._unfrozen(ticks)
        measured = np.asarray(self._needed(first, stop - first, spec).all(axis=0))
        if measured.all():
            return False
        rows = self.cut(first, stop - first)
        return misses_motion(rows, measured, spec.scene.meter, spec.scene.motions)

    def _warn_of_outages(self, spans: list[Span], spec: InputSpec) -> None:
        """Warns of the outages that live use would report as `signal_lost` or `degraded`."""
        recording = self.recording
        starts, stops = np.array([[*map(self.time, self._unfrozen(span))] for span in spans]).T
        for each, silences in zip(recording.streams, self._silences, strict=True):
            times = each.changes_ns
            gaps = np.flatnonzero(np.diff(times) > self._longest_silence)
            is_hit = any(
                ((times[n] + self._near < stops) & (starts < times[n + 1] - self._near)).any()
                for n in gaps
            )
            if (is_hit or (silences and spec.min_receivers)) and not each.is_frozen:
                text = "was silent or frozen for a time, so the answer is less sure"
                warnings.warn(f"{recording.name}: {each.receiver} {text}", CsiWarning, stacklevel=2)

    def check(self, spec: InputSpec) -> None:
        """Refuses what would only get a made-up label, and warns of what may."""
        recording = self.recording
        notes = [f"{recording.name}: {text}" for text in recording.differences(spec)]
        frozen = [each for each in recording.streams if each.is_frozen]
        for each in recording.streams:
            name = each.file + f": receiver {each.receiver}" * (len(spec.receivers) > 1)
            if each in frozen and can_spare(len(frozen), len(recording.streams), spec):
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
        name = self.recording.name
        lasts = (
            f"lasts {self._spell(length)}, but the model's window is {self._spell(spec.packets)}"
        )
        if not length:
            raise InputError(
                f"{name}: has too few packets for a window; it is mostly gaps or frozen"
            )
        if length < min(MIN_SHARE_OF_WINDOW * spec.packets, ample_length(spec)):
            raise InputError(f"{name}: {lasts}")
        if length < ample_length(spec):
            warnings.warn(f"{name}: {lasts}; the answer is less sure", CsiWarning, stacklevel=2)

    def _spell(self, ticks: int) -> str:
        return f"{ticks / self._grid.rate_hz:.3g} s" if self._grid else f"{ticks} packets"


def ample_length(spec: InputSpec) -> float:
    """Ticks. A recording that is shorter gets a warning."""
    return _SHARE_WORTH_A_WARNING * min(spec.packets, spec.shortest or spec.packets)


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
