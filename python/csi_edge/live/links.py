"""The streams that are being heard, and which of them a model should use."""

from collections import Counter, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np

from csi_edge._streams import PacketQueue, Resampler, RowFormat
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import InputError, brief
from csi_edge.features.spec import InputSpec
from csi_edge.formats.capture import StreamInfo
from csi_edge.streams.checks import channels_in_use
from csi_edge.streams.selection import (
    SHARE_OF_RATE,
    choose_streams,
    frame_source,
    match_receivers,
    named_receivers,
    names_by_board,
    receiver_name,
    select_receivers,
    stream_key,
)
from csi_edge.streams.timing import SAME_CLOCK, SECOND, Arrivals, Rows, middle, packet_rate

MAX_STREAMS, MAX_BYTES = 256, 32 << 20
STEADY_NS, _STEADY_PACKETS = SECOND, 5  # before a stream counts as steady
_MEASURED_NS = 5 * SECOND
_SPANS_REMEMBERED = 1024
_MOST_SURVEYED = 16  # receivers, without a model

OTHER_STREAM, NO_SIGNAL = "of another stream", "heard while the signal was lost"


class ChannelSpan(NamedTuple):
    """Consecutive packets of a stream on one radio channel."""

    info: StreamInfo
    after_ns: int  # the time of the packet before them
    last_ns: int
    packets: int


@dataclass(eq=False)
class LiveStream:
    """A `HeardStream` whose packets are still coming. Its queue holds the last few seconds."""

    receiver: str
    info: StreamInfo
    queue: PacketQueue
    is_asked_for: bool
    steady_turn: int | None = None  # when it was first found steady beside a working signal
    # The spans that have ended, the oldest first.
    channel_spans: deque[ChannelSpan] = field(
        default_factory=lambda: deque(maxlen=_SPANS_REMEMBERED)
    )
    received_before: int = 0  # packets, before those on its present channel

    def __len__(self) -> int:
        return len(self.queue)

    @property
    def span_ns(self) -> int:
        return self.queue.latest_ns - self.queue.first_ns

    @property
    def latest_ns(self) -> int:
        """On the common clock."""
        return self.queue.latest_ns + self.queue.offset_ns

    @property
    def is_steady(self) -> bool:
        return len(self.queue) >= _STEADY_PACKETS and self.span_ns >= STEADY_NS

    @property
    def is_frozen(self) -> bool:
        """Whether an unused stream has repeated one packet for a second. A stream in use is judged
        by the timeout instead."""
        return not self.queue.in_use and self.queue.frozen_ns >= STEADY_NS

    def sample(self) -> Rows:
        return self.queue.rows()[-64:]

    @property
    def channels(self) -> tuple[str, ...]:
        return self.channels_during(self.latest_ns - _MEASURED_NS, self.latest_ns)

    @property
    def usual_info(self) -> StreamInfo:
        """`info`, unless the last packet was a stray one on another channel."""
        newest_first = (self.info, *(span.info for span in reversed(self.channel_spans)))
        channels = self.channels
        return next((info for info in newest_first if info.channel in channels), self.info)

    def describe(self, info: StreamInfo) -> None:
        """Notes the header of the packets that follow, and so any change of radio channel."""
        if info.chanspec != self.info.chanspec:
            self.channel_spans.append(self._present_span())
            self.received_before = self.queue.received
        self.info = info

    def channels_during(self, start_ns: int, end_ns: int) -> tuple[str, ...]:
        """The radio channels in use during this time, ignoring a few stray packets. The times are
        on the common clock."""
        start_ns, end_ns = start_ns - self.queue.offset_ns, end_ns - self.queue.offset_ns
        if not self.channel_spans or self.channel_spans[-1].last_ns < start_ns:
            return (self.info.channel,) if self.info.channel else ()
        packets: dict[str, float] = {}
        for span in chain([self._present_span()], reversed(self.channel_spans)):
            if span.last_ns < start_ns:
                break
            if (within_ns := min(span.last_ns, end_ns) - max(span.after_ns, start_ns)) > 0:
                channel, share = span.info.channel or "", within_ns / (span.last_ns - span.after_ns)
                packets[channel] = packets.get(channel, 0) + share * span.packets
        return tuple(filter(None, channels_in_use(packets)))

    def _present_span(self) -> ChannelSpan:
        queue = self.queue
        after_ns = self.channel_spans[-1].last_ns if self.channel_spans else queue.began_ns - 1
        return ChannelSpan(
            self.info, after_ns, queue.latest_ns, queue.received - self.received_before
        )

    @property
    def arrivals(self) -> Arrivals:
        time_ns, _, sequence = self.queue.arrivals()
        return Arrivals(time_ns, sequence)

    @property
    def rate_hz(self) -> float | None:
        time_ns = self.arrivals.time_ns
        return packet_rate(time_ns[time_ns >= self.queue.latest_ns - _MEASURED_NS])

    @property
    def rssi_dbm(self) -> float | None:
        time_ns, rssi, _ = self.queue.arrivals()
        known = rssi[(time_ns >= self.queue.latest_ns - _MEASURED_NS) & np.isfinite(rssi)]
        return middle(known) if len(known) else None


class Mismatch(NamedTuple):
    """How a stream differs from those in training. Tuples compare in order, so the gravest
    difference comes first."""

    other_receiver: bool = False
    too_slow: bool = False
    other_source: bool = False


class StreamTable:
    """Holds a bounded number of streams and packets, however many senders there are."""

    def __init__(
        self,
        spec: InputSpec | None,
        options: DataOptions,
        resampler: Resampler,
        longest_pause_ns: int,
    ) -> None:
        self.allows_stand_ins = True
        self.dropped: Counter[str] = Counter()
        self._spec, self._asked, self._choice = spec, options.receivers, options.stream_choice(spec)
        self._own = spec.receivers if spec else ()
        self._resampler, self._longest_pause_ns = resampler, longest_pause_ns
        self._streams: dict[Hashable, LiveStream] = {}

    def find(self, info: StreamInfo, format: RowFormat) -> LiveStream:
        key = stream_key(info), format.type
        if (stream := self._streams.get(key)) is None:
            if len(self._streams) >= MAX_STREAMS:
                self._make_room()
            keeps_late = bool(self._spec and self._spec.rate_hz is None)
            queue = PacketQueue(format, self._longest_pause_ns, keeps_late)
            is_asked_for = self._choice.transmitter is not None  # then no other is ever used
            stream = self._streams[key] = LiveStream(receiver_name(info), info, queue, is_asked_for)
            self._follow_boards()
        return stream

    def _follow_boards(self) -> None:
        """Gives each ESP32 board the name that it had in training."""
        boards = [each for each in self._streams.values() if each.info.board]
        heard = [(receiver_name(each.info), each.info.board) for each in boards]
        names = names_by_board(heard, self._choice.receiver_of_board)
        for each, name in zip(boards, names, strict=True):
            if not each.queue.in_use:
                each.receiver = name

    def unused(self) -> list[LiveStream]:
        """The streams that hold packets and are not in use. If they take too much memory, some are
        dropped first."""
        found = [each for each in self._streams.values() if each and not each.queue.in_use]
        if sum(len(each) * each.queue.format.bytes for each in found) <= MAX_BYTES:
            return found
        self._make_room()
        return [each for each in found if each]

    def rivals(self) -> list[LiveStream]:
        """The unused streams that could be used."""
        return [s for s in self.unused() if s.is_steady and self._choice.accepts(s.info)]

    def choose(self, heard: Sequence[LiveStream]) -> dict[str, LiveStream | None]:
        """A stream for each receiver of the model, in order; None for one that is not heard.

        Raises where the streams do not fit the model.
        """
        choice = self._choice
        if self._spec is None:  # the busiest stream sets the width
            choice = choice._replace(subcarriers=len(max(heard, key=len).info.tones))
        picked = choose_streams(heard, choice)
        own = [name for name in self._own if name in picked]
        named = named_receivers(list(picked), self._asked)
        names = list(picked) if self._spec else list(picked)[:_MOST_SURVEYED]
        if self._asked and (self.allows_stand_ins or any(named) or not self._own):
            names = select_receivers(names, self._asked)
        elif own:
            return {name: picked.get(name) for name in self._own}
        elif self._own and not self.allows_stand_ins:
            raise InputError(
                f"comes from {brief(names)}, but the model's receivers are "
                f"{', '.join(self._own)}; to use others, name them with --receivers"
            )
        return {name: picked[name] for name in match_receivers(names, self._own or names)}

    def would_use(self, stream: LiveStream, others: Sequence[LiveStream]) -> bool:
        """Without a model: whether a new receiver can be shown beside the others."""
        is_asked = not self._asked or any(named_receivers([stream.receiver], self._asked))
        fits = len(stream.info.tones) == len(others[0].info.tones) and not stream.is_frozen
        as_busy = (stream.rate_hz or 0) >= SHARE_OF_RATE * (others[0].rate_hz or 0)
        return is_asked and fits and as_busy and len(others) < _MOST_SURVEYED

    def heard_together(self, at_end: bool) -> list[LiveStream]:
        """The streams that are heard now, once one is steady. `at_end`, all count as steady."""
        streams = self.unused()
        if at_end:
            return streams
        if not (steady := [each.queue for each in streams if each.is_steady]):
            return []
        since = max(steady, key=lambda queue: queue.turn).turn_before(SAME_CLOCK)
        return [
            each
            for each in streams
            if each.queue.turn >= since
            and (len(each) >= _STEADY_PACKETS or each.receiver in self._own)
        ]

    def mismatch(self, stream: LiveStream) -> Mismatch:
        if (spec := self._spec) is None:
            return Mismatch()
        return Mismatch(
            not self._asked and stream.receiver not in spec.receivers,
            (stream.rate_hz or 0) < SHARE_OF_RATE * (spec.needed_rate_hz or 0),
            bool(spec.sources) and frame_source(stream.info) not in spec.sources,
        )

    def empty(self, streams: Iterable[LiveStream], reason: str) -> None:
        for each in streams:
            self.dropped[reason] += len(each)
            each.queue.clear()

    def _make_room(self) -> None:
        """Drops unused streams until half of the limits is left. It keeps first the model's own
        receivers, then streams that are marked as ignored, so that the mark is not forgotten."""
        room, places = MAX_BYTES // 2, MAX_STREAMS // 2
        ranked = sorted(
            ((key, each) for key, each in self._streams.items() if not each.queue.in_use),
            key=lambda pair: (
                pair[1].receiver not in self._own,
                not pair[1].queue.ignored,
                -len(pair[1]),
            ),
        )
        for rank, (key, each) in enumerate(ranked):
            size = len(each) * each.queue.format.bytes
            if places and (size <= room or rank < len(self._own)):
                room, places = room - size, places - 1
            else:
                self.empty([each], OTHER_STREAM)
                self._resampler.unroute(self._streams.pop(key).queue)
