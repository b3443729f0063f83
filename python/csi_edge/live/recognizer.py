"""Packets in, messages out."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from csi_edge.datasets.options import DataOptions
from csi_edge.errors import InputError
from csi_edge.events.messages import Message
from csi_edge.events.settings import LiveSettings
from csi_edge.features.samples import as_complex, as_samples, require_phase, sample_shape
from csi_edge.formats.capture import Stream
from csi_edge.formats.nexmon import PacketDecoder
from csi_edge.live.reception.lobby import SILENCE
from csi_edge.live.reception.pieces import Piece, device
from csi_edge.live.reception.tracker import Tracker
from csi_edge.runtime import Model
from csi_edge.streams.timing import SECOND, Times

MAX_PENDING = 256  # packets
_LOOKS_PER_S = 8  # while the signal is sought
_ROW_NS = SECOND // 50  # how long a packet is taken to last where nothing tells
_MAX_TIME_S = 4e9


class Recognizer:
    """Feed it packets in their order of arrival, and it returns what they show.

    Packets are only collected until one of them makes a prediction due. Which one that is depends
    on the packets alone, so how they are divided among the calls changes no answer.
    """

    def __init__(
        self,
        model: Model,
        settings: LiveSettings | None = None,
        options: DataOptions | None = None,
        predictions: bool = True,
    ) -> None:
        """`options` choose receivers, transmitter and frame type. Without `predictions`, only
        events and notices are returned, which takes much less work."""
        self.model, self.settings = model, settings or LiveSettings()
        self._options, self._predictions = options or DataOptions(), predictions
        self.settings.idle_labels(model.spec)
        self.reset()

    def reset(self) -> None:
        """Forget all packets and counts."""
        self.tracker = Tracker(self.model, self.settings, self._options, self._predictions)
        self._decoder = PacketDecoder(self._options.chip)
        self._pieces: list[Piece] = []
        self._rows = 0  # that came without times
        self._heard: dict[object, tuple[int, float]] = {}  # packets, and when that last changed
        self._sought_since: float | None = None
        self._plan()

    @property
    def dropped(self) -> Counter[str]:
        """Packets that were not used, by reason."""
        return self.tracker.dropped

    def feed(self, packets: Iterable[tuple[str, int, bytes]]) -> list[Message]:
        """Nexmon datagrams as sources give them: (receiver, time in ns, UDP payload)."""
        found, add = [], self._decoder.add_payload
        for receiver, time_ns, payload in packets:
            if add(payload, time_ns, receiver) and self._makes_due(receiver, time_ns):
                found += self._process()
        return found

    def feed_csi(self, csi: ArrayLike, time_s: ArrayLike | None = None) -> list[Message]:
        """Samples of any radio: (receivers, packets, subcarriers), or without the first axis.

        Without times the packets are taken to come at the model's rate. If it has none either,
        the times in messages count packets.
        """
        spec, rows = self.model.spec, as_samples(csi)
        if len(sample_shape(rows)) == 2:
            rows = rows[None]
        shape = sample_shape(rows)
        if len(shape) != 3 or shape[::2] != spec.input_shape[::2]:
            wanted = f"({len(spec.receivers)}, packets, {spec.subcarriers})"
            raise InputError(f"the model takes samples of shape {wanted}, not {np.shape(csi)}")
        if not np.isfinite(rows).all():
            raise InputError("the samples hold NaN or infinity")
        if spec.features.signal != "amplitude":
            require_phase(rows, spec.features.columns[0])
        time_ns = self.row_times(shape[1]) if time_s is None else _nanoseconds(time_s, shape[1])
        about = Stream(
            csi=as_complex(rows[0, :0]), tones=np.arange(spec.subcarriers, dtype=np.int16)
        )
        pieces = zip(spec.receivers, rows.copy(), strict=True)
        return self.feed_pieces([Piece(name, about, time_ns, each) for name, each in pieces])

    def row_times(self, count: int) -> Times:
        """Times for the next packets of input that has none."""
        rate_hz, first = self.tracker.rate_hz, self._rows
        self._rows += count
        if rate_hz is None:
            self.tracker.unit_ns = _ROW_NS
        period_ns = SECOND / rate_hz if rate_hz else _ROW_NS
        return np.asarray(np.rint(np.arange(first, self._rows) * period_ns), np.int64)

    def feed_pieces(self, pieces: Sequence[Piece]) -> list[Message]:
        """Several receivers' packets of one stretch of time, as if they arrived by their times."""
        owners = np.repeat(np.arange(len(pieces)), [piece.size for piece in pieces])
        time_ns = np.concatenate([piece.time_ns for piece in pieces])
        arrival = np.concatenate([np.maximum.accumulate(piece.time_ns) for piece in pieces])
        places = np.concatenate([np.arange(piece.size) for piece in pieces])
        order = np.lexsort((places, arrival))
        devices, found = [device(piece.receiver) for piece in pieces], []
        firsts, stops = [0] * len(pieces), [0] * len(pieces)

        def hand_over() -> None:
            parts = zip(pieces, firsts, stops, strict=True)
            self._pieces += [piece.part(slice(a, b)) for piece, a, b in parts if a < b]
            firsts[:] = stops

        for owner, packet_ns in zip(owners[order].tolist(), time_ns[order].tolist(), strict=True):
            stops[owner] += 1
            if self._makes_due(devices[owner], packet_ns):
                hand_over()
                found += self._process()
        hand_over()
        return found

    def poll(self, now: float | None = None) -> list[Message]:
        """Call this a few times a second on a live source: packets cannot tell that none come.

        `now` is in seconds on any steady clock.
        """
        now, tracker = time.monotonic() if now is None else now, self.tracker
        if tracker.signal is None:
            self._sought_since = now if self._sought_since is None else self._sought_since
            if now - self._sought_since <= tracker.timeout_s:
                return []
            self._sought_since, found = now, self._process()
            if tracker.signal is None:
                found += tracker.complain(time.time_ns())
            return found
        self._sought_since = None
        if not self._stalled(now, tracker.timeout_s):
            return []
        found = self._process()
        if gone := self._stalled(now, tracker.patience_s):
            found += tracker.lose(gone, SILENCE)
            self._plan()
        elif tracker.signal and (stalled := self._stalled(now, tracker.timeout_s)):
            found += tracker.interrupt(stalled, tracker.signal.reached_ns)
        return found

    def finish(self) -> list[Message]:
        """The packets have ended: report the motion that was under way."""
        found = self._process() + self.tracker.finish()
        self._plan()
        return found

    def _stalled(self, now: float, seconds: float) -> list[str]:
        receivers = self.tracker.signal.receivers if self.tracker.signal else []
        before, self._heard = self._heard, {}
        for each in receivers:
            packets, since = before.get(each, (-1, now))
            self._heard[each] = each.packets, since if each.packets == packets else now
        silences = {each.name: now - self._heard[each][1] for each in receivers}
        if max(silences.values(), default=0) <= seconds:
            return []
        # Receivers that stop together are not last heard at quite the same time.
        return [name for name, silence in silences.items() if silence > seconds / 2]

    def _makes_due(self, device: str, time_ns: int) -> bool:
        self._room -= 1
        deadline = self._deadlines.get(device)
        if deadline is None or deadline.early <= time_ns < deadline.due:
            return self._room <= 0
        self._awaited.discard(device)
        in_line = deadline.early <= time_ns <= deadline.overdue
        return not (in_line and self._awaited and self._room > 0)

    def _process(self) -> list[Message]:
        capture, pieces, self._pieces = self._decoder.take(), self._pieces, []
        self.dropped.update(capture.skipped)
        pieces += [Piece.of(s, s.time_ns) for s in capture.streams if s.time_ns is not None]
        found = self.tracker.process(pieces)
        self._plan()
        return found

    def _plan(self) -> None:
        self._deadlines, self._awaited = self.tracker.deadlines()
        per_look = len(self.model.spec.receivers) * (self.tracker.rate_hz or 0) / _LOOKS_PER_S
        self._room = MAX_PENDING if self._deadlines else min(max(8, round(per_look)), MAX_PENDING)


def _nanoseconds(time_s: ArrayLike, count: int) -> Times:
    seconds = np.asarray(time_s, np.float64)
    if seconds.shape != (count,) or not (np.abs(seconds) < _MAX_TIME_S).all():
        raise InputError(f"time_s must hold a time in seconds for each of the {count} packets")
    return np.rint(seconds * SECOND).astype(np.int64)
