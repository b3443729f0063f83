"""Packets in, messages out."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csi_edge._streams import NOTHING, UNROUTED, MergedRows, PacketBatch, RowFormat
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import InputError
from csi_edge.events.detector import Detector
from csi_edge.events.messages import Message
from csi_edge.events.separate import SeparateMotions
from csi_edge.events.settings import LiveSettings
from csi_edge.events.sliding import SlidingLabels
from csi_edge.features.samples import as_samples, is_pairs, require_phase, sample_shape
from csi_edge.features.spec import InputSpec
from csi_edge.firmware_tools.packet import ReceivedPackets
from csi_edge.formats.capture import Stream, StreamInfo
from csi_edge.formats.nexmon import PacketDecoder
from csi_edge.formats.values import LARGEST_VALUE
from csi_edge.live.links import LiveStream
from csi_edge.live.notices import SILENCE
from csi_edge.live.reception import Reception, State
from csi_edge.live.signal import Reports
from csi_edge.runtime import Model
from csi_edge.streams.ticks import TickBuffer
from csi_edge.streams.timing import ASSUMED_RATE_HZ, MIN_SHARE_OF_NEW_TIMES, SECOND, Rows, Times

Datagram = tuple[str, int, bytes]  # receiver, time in ns, UDP payload

_MAX_TIME_S = 4e9
_PACKETS_AT_ONCE = 4096
_RARE_PREDICTIONS_PER_S = 0.5
_TIMES_JUDGED = 100  # at once, however the packets are divided among the calls


class LinkHealth(NamedTuple):
    receiver: str
    transmitter: str | None = None
    channel: str | None = None
    rate_hz: float | None = None  # of the last few seconds, as is the RSSI
    rssi_dbm: float | None = None
    alive: bool = False


class PacketRows(NamedTuple):
    """Some consecutive packets of one stream, in the form that the engine reads."""

    info: StreamInfo
    time_ns: Times
    rows: Rows
    rssi: NDArray[np.float32] | None = None
    sequence: NDArray[np.uint16] | None = None
    order: Times | None = None  # of arrival, where the streams' own times do not tell it


def detector_for(model: Model, settings: LiveSettings) -> type[Detector]:
    if not model.has_programs:
        return SlidingLabels if settings.slides(model.spec) else SeparateMotions
    if settings.sliding:
        raise InputError("a taught model follows cycles, and has no sliding window")
    from csi_edge.events.following import CycleFollowing

    return CycleFollowing


def for_events_alone(model: Model, settings: LiveSettings) -> LiveSettings:
    """Settings that save work on a recording whose predictions nobody reads.

    The detector then runs only every 2 s. It finds the same events, and reports them up to 2 s
    later. A sliding window is left alone, since its events depend on how often it is labelled.
    """
    if detector_for(model, settings) is not SlidingLabels:
        return replace(settings, predictions_per_s=_RARE_PREDICTIONS_PER_S)
    return settings


class Recognizer:
    """Feed it packets in their order of arrival, and it returns what they show.

    How the packets are divided among the calls changes no answer.
    """

    def __init__(
        self,
        model: Model | None,
        settings: LiveSettings | None = None,
        options: DataOptions | None = None,
        predictions: bool = True,
        keep_s: float = 0.0,
        activity: bool = False,
    ) -> None:
        """`options` choose receivers, transmitter and frame type. Without `predictions`, only
        events and notices are returned, which takes much less work. Without a model there are
        only notices, `links` and `ticks`, which go back `keep_s` seconds if 8 MB hold them.
        `activity` adds the messages that a `CellMonitor` needs."""
        self.model, self.settings = model, settings or LiveSettings()
        self._options, self._reports = options or DataOptions(), Reports(predictions, activity)
        self._keep_s = keep_s
        self._detector_class = model and detector_for(model, self.settings)
        if model:
            self.settings.idle_labels(model.spec)
        self.reset()

    def reset(self) -> None:
        """Forget all packets and counts."""
        model, settings, detector = self.model, self.settings, self._detector_class
        self._reception = Reception(
            model.spec if model else None,
            settings,
            self._options,
            lambda rate_hz: detector(model, settings, rate_hz) if model and detector else None,
            self._reports,
            self._keep_s,
        )
        self._decoder = PacketDecoder(self._options.chip)
        self._skipped: Counter[str] = Counter()
        self._latest_times: Times = np.empty(0, np.int64)  # from `feed_csi`, and not yet judged
        self._untimed = 0  # packets that came without times

    @property
    def spec(self) -> InputSpec | None:
        """The model's; without one, a description of the signal once there is any."""
        return self._reception.spec

    @property
    def ticks(self) -> TickBuffer | None:
        return signal.ticks if (signal := self._reception.signal) else None

    @property
    def detector(self) -> Detector | None:
        return signal.detector if (signal := self._reception.signal) else None

    @property
    def is_receiving(self) -> bool:
        return self._reception.state is State.RECEIVING

    @property
    def awaited_ns(self) -> int | None:
        """The time of the packets that will complete the next prediction, if that is known."""
        awaited_ns = self._reception.resampler.awaited_ns
        return awaited_ns if awaited_ns < _MAX_TIME_S * SECOND else None

    @property
    def packets(self) -> int:
        return self._reception.resampler.turn + self._skipped.total()

    @property
    def dropped(self) -> Counter[str]:
        """Packets that were not used, by reason."""
        reception = self._reception
        return self._skipped + reception.table.dropped + Counter(reception.resampler.dropped)

    def links(self) -> list[LinkHealth]:
        """One for each receiver, whether it is heard or not."""
        return [_health(name, stream) for name, stream in self._reception.heard().items()]

    def require_signal(self) -> None:
        """Raises, with the reason, if no packets so far could be used."""
        if not self._reception.streams:
            missing, reason = self._reception.notices.problem
            whose = f" from {', '.join(missing)}" if missing and reason == SILENCE else ""
            raise InputError(reason + whose)

    def feed(self, packets: Iterable[Datagram] | Iterable[Stream]) -> list[Message]:
        """Datagrams as sources give them, or any radio's streams as `csi_edge.read` does.

        The streams of one call are merged by their times.
        """
        if type(packets) is ReceivedPackets:
            self._reception.table.allows_stand_ins = packets.is_local
            return self._feed_datagrams(packets.batch) + self._reception.drop_shared(
                packets.shared_ids
            )
        waiting, found = iter(packets), []
        while batch := list(islice(waiting, _PACKETS_AT_ONCE)):
            if isinstance(batch[0], Stream):
                return self.feed_rows(self._rows_of(cast(list[Stream], [*batch, *waiting])))
            found += self._feed_datagrams(cast(list[Datagram], batch))
        return found

    def feed_csi(self, csi: ArrayLike, time_s: ArrayLike | None = None) -> list[Message]:
        """Samples of any radio: (receivers, packets, subcarriers), or without the first axis.

        Without times the packets are taken to come at the model's rate. If it has none either,
        the times in messages count packets.
        """
        spec, rows = self.model and self.model.spec, as_samples(csi)
        if len(sample_shape(rows)) == 2:
            rows = rows[None]
        shape = sample_shape(rows)
        receivers = spec.receivers if spec else tuple(map(str, range(shape[0])))
        width = spec.subcarriers if spec else shape[-1]
        if len(shape) != 3 or shape[::2] != (len(receivers), width):
            wanted = f"({len(receivers)}, packets, {width})"
            raise InputError(f"the model takes samples of shape {wanted}, not {np.shape(csi)}")
        if not is_pairs(_check_values(rows)):
            rows = rows.astype(np.complex64 if rows.dtype.kind == "c" else np.float32, copy=False)
        if spec and spec.features.signal != "amplitude":
            require_phase(rows, spec.features.columns[0])
        time_ns = (
            self.row_times(shape[1]) if time_s is None else self._given_times(time_s, shape[1])
        )
        tones = np.arange(width, dtype=np.int16)
        return self.feed_rows(
            PacketRows(StreamInfo(tones=tones, receiver=name), time_ns, each)
            for name, each in zip(receivers, rows, strict=True)
        )

    def _given_times(self, time_s: ArrayLike, count: int) -> Times:
        seconds = np.asarray(time_s, np.float64)
        if seconds.shape != (count,) or not (np.abs(seconds) < _MAX_TIME_S).all():
            raise InputError(f"time_s must hold a time in seconds for each of the {count} packets")
        time_ns = np.rint(seconds * SECOND).astype(np.int64)
        self._latest_times = latest = np.concatenate([self._latest_times, time_ns])
        if len(latest) >= _TIMES_JUDGED:
            self._latest_times = latest[:0]
            if np.mean(np.diff(latest) > 0) < MIN_SHARE_OF_NEW_TIMES:
                raise InputError("most of time_s does not advance; leave it out to count packets")
        return time_ns

    def feed_rows(self, batch: Iterable[PacketRows]) -> list[Message]:
        """Several streams' packets of one stretch of time, as if they arrived by their times."""
        reception, merged, found = self._reception, MergedRows(), []
        described = []
        for info, time_ns, rows, rssi, sequence, order in batch:
            rows = np.ascontiguousarray(rows)
            stream = reception.table.find(info, RowFormat(rows))
            merged.add(stream.queue, time_ns, rows, rssi, sequence, order)
            described.append((stream, info))
        while (due := merged.feed(reception.resampler)) != NOTHING:
            if due == UNROUTED:
                stream, info = described[merged.announced]
                stream.describe(info)
            else:
                found += reception.attend(due)
        return found

    def untimed_rate(self) -> float:
        """The packet rate to assume for input without times. If neither the model nor the user
        gives one, the times in messages become packet numbers."""
        if self._reception.rate_hz is None:
            self._reception.notices.unit_ns = SECOND // ASSUMED_RATE_HZ
        return self._reception.rate_hz or ASSUMED_RATE_HZ

    def row_times(self, count: int) -> Times:
        """Times for the next packets of input that has none."""
        numbers = np.arange(self._untimed, self._untimed + count)
        self._untimed += count
        return np.asarray(np.rint(numbers * (SECOND / self.untimed_rate())), np.int64)

    def poll(self, now: float | None = None) -> list[Message]:
        """Call this a few times a second on a live source, so that silence is noticed.

        `now` is in seconds on any steady clock.
        """
        return self._reception.poll(time.monotonic() if now is None else now)

    def interrupt(self, device: str) -> list[Message]:
        """A radio has been unplugged or has restarted, however briefly."""
        return self._reception.drop([device], "the receiver was unplugged or restarted")

    def finish(self) -> list[Message]:
        """The packets have ended: report the motion that was under way."""
        return self._reception.finish()

    def _feed_datagrams(self, datagrams: list[Datagram] | PacketBatch) -> list[Message]:
        reception, at = self._reception, 0
        found: list[Message] = []
        while True:
            due, at = reception.resampler.feed(datagrams, at)
            if due == NOTHING:
                return found
            if due != UNROUTED:
                found += reception.attend(due)
            elif not self._route(datagrams[at]):
                at += 1

    def _route(self, datagram: Datagram) -> bool:
        """Find the stream of a datagram with a new header. False if it is no CSI."""
        receiver, _, payload = datagram
        self._decoder.add_payload(payload, 0, receiver)
        capture, resampler = self._decoder.take(), self._reception.resampler
        if capture.streams and (format := resampler.unrouted_format):
            stream = self._reception.table.find(info := capture.streams[0].info, format)
            stream.describe(info)
            resampler.route(stream.queue)
            return True
        self._skipped.update(capture.skipped or ["not CSI"])
        return False

    def _rows_of(self, streams: list[Stream]) -> list[PacketRows]:
        untimed = max((len(each) for each in streams if each.time_ns is None), default=0)
        row_times = self.row_times(untimed) if untimed else np.empty(0, np.int64)
        return [
            PacketRows(
                each.info,
                row_times[: len(each)] if each.time_ns is None else each.time_ns,
                _check_values(each.csi if each.has_phase else each.csi.real),
                each.rssi,
                each.sequence,
            )
            for each in streams
        ]


def _health(receiver: str, stream: LiveStream | None) -> LinkHealth:
    if stream is None:
        return LinkHealth(receiver)
    origin = stream.info.transmitter, stream.usual_info.channel
    return LinkHealth(receiver, *origin, stream.rate_hz, stream.rssi_dbm, alive=True)


def _check_values(rows: Rows) -> Rows:
    """Refuses values that the readers of files would refuse too."""
    if is_pairs(rows) or not rows.size:
        return rows
    parts = np.ascontiguousarray(rows).view(rows.real.dtype)
    least, most = parts.min(), parts.max()
    if not -LARGEST_VALUE <= least <= most <= LARGEST_VALUE:
        raise InputError(f"the samples hold NaN, infinity or a value above {LARGEST_VALUE:g}")
    if least < 0 and rows.dtype.kind != "c":
        raise InputError(
            "the samples hold negative values, so they are not amplitudes; give linear amplitudes "
            "or complex values, not dB, phases or centred values"
        )
    return rows
