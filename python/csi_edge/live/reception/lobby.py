"""Streams that are heard but not in use, and the choice among them when the signal is sought."""

from collections import Counter, deque
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from csi_edge.datasets.options import DataOptions
from csi_edge.errors import InputError
from csi_edge.features.spec import FrameSource, InputSpec
from csi_edge.live.reception.pieces import Key, Piece
from csi_edge.streams.selection import (
    in_natural_order,
    match_receivers,
    select_receivers,
)
from csi_edge.streams.timing import SECOND

MAX_STREAMS, MAX_BYTES = 256, 32 << 20
PROBATION_NS, PROBATION_PACKETS = SECOND, 5  # before a stream counts as steady
_SHARE_OF_STEADY, _SHARE_OF_RATE = 0.25, 0.5
_SIGHTINGS_OF_A_BYSTANDER = 3

OTHER_STREAM = "of another stream"
WRONG_TIME = "with a time far off"
NO_SIGNAL = "heard while the signal was lost"
SILENCE = "no packets"


class Candidate:
    """The last few seconds of one stream. `first_turn` and `last_turn` tell when they arrived."""

    def __init__(self, piece: Piece, turn: int) -> None:
        self.key, self.receiver, self.stream = piece.key, piece.receiver, piece.stream
        self.packets, self.last_turn = 0, turn
        self.latest_ns = int(piece.time_ns[0])
        self._row_bytes = piece.rows[:1].nbytes
        self._held: deque[tuple[int, Piece]] = deque()

    def add(self, piece: Piece, turn: int, patience_ns: int) -> None:
        jumps = np.flatnonzero(np.abs(np.diff(piece.time_ns, prepend=self.latest_ns)) > patience_ns)
        if len(jumps):
            piece, self.packets = piece.part(slice(jumps[-1], None)), 0
            self._held.clear()
        self._held.append((turn, piece))
        self.packets += piece.size
        self.last_turn, self.latest_ns = turn, int(piece.time_ns[-1])
        kept_ns = max(patience_ns, PROBATION_NS) + PROBATION_NS
        while self.latest_ns - self._held[0][1].time_ns[-1] > kept_ns:
            self.packets -= self._held.popleft()[1].size

    @property
    def pieces(self) -> list[Piece]:
        return [piece for _, piece in self._held]

    @property
    def first_turn(self) -> int:
        return self._held[0][0]

    @property
    def first_ns(self) -> int:
        return int(self._held[0][1].time_ns[0])

    @property
    def seconds(self) -> float:
        return (self.latest_ns - self.first_ns) / SECOND

    @property
    def size_bytes(self) -> int:
        return self.packets * self._row_bytes

    @property
    def is_steady(self) -> bool:
        return self.packets >= PROBATION_PACKETS and self.latest_ns - self.first_ns >= PROBATION_NS


class Faults(NamedTuple):
    """How a stream falls short of those in training, the gravest first."""

    other_receiver: bool
    too_slow: bool
    other_source: bool


class Lobby:
    """Holds a bounded number of streams and packets, however many senders there are."""

    def __init__(
        self, spec: InputSpec, options: DataOptions, patience_ns: int, dropped: Counter[str]
    ) -> None:
        self.missing, self.problem = spec.receivers, SILENCE  # why the last choice failed
        self._spec, self._asked, self._choice = spec, options.receivers, options.stream_choice(spec)
        self._patience_ns, self._dropped = patience_ns, dropped
        self._candidates: dict[Key, Candidate] = {}
        self._turn = self._bytes = 0
        # A stream that was heard beside a working signal is no substitute for it: the Pi next
        # door, or the access point's beacons, would give confident and wrong answers.
        self._sightings: Counter[Key] = Counter()

    def add(self, piece: Piece) -> None:
        key = piece.key
        if not self._choice.accepts(piece.stream):
            self._refuse(piece)
            return
        if self._sightings[key] >= _SIGHTINGS_OF_A_BYSTANDER:
            self._dropped[OTHER_STREAM] += piece.size
            return
        self._turn += 1
        if key not in self._candidates:
            self._candidates[key] = Candidate(piece, self._turn)
        candidate = self._candidates[key]
        packets, size_bytes = candidate.packets, candidate.size_bytes
        candidate.add(piece, self._turn, self._patience_ns)
        if trimmed := packets + piece.size - candidate.packets:
            self._dropped[NO_SIGNAL] += trimmed
        self._bytes += candidate.size_bytes - size_bytes
        if len(self._candidates) > MAX_STREAMS or self._bytes > MAX_BYTES:
            self._make_room()

    def steady(self) -> list[Candidate]:
        return [each for each in self._candidates.values() if each.is_steady]

    def faults(self, candidate: Candidate) -> Faults:
        spec, stream = self._spec, candidate.stream
        needed = _SHARE_OF_RATE * (spec.rate_hz or spec.packet_rate_hz or 0) * candidate.seconds
        return Faults(
            not self._asked and candidate.receiver not in spec.receivers,
            candidate.packets < needed,
            bool(spec.sources)
            and FrameSource(stream.transmitter, stream.frame_type) not in spec.sources,
        )

    def is_better(self, candidate: Candidate, in_use: dict[Key, Faults]) -> bool:
        faults = self.faults(candidate)
        for key, theirs in in_use.items():
            if key[0] == candidate.receiver:
                return key != candidate.key and faults < theirs
        return faults.other_receiver < max(in_use.values()).other_receiver

    def dismiss(self, in_use: dict[Key, Faults]) -> None:
        """The signal works. Forget all streams but those that may turn out better than it."""
        for each in list(self._candidates.values()):
            if each.key in in_use:
                self._remove(each, WRONG_TIME)
            elif not self.is_better(each, in_use):
                self._remove(each, OTHER_STREAM)
                faults = self.faults(each)
                self._sightings[each.key] += faults.other_receiver or faults.other_source
        if len(self._sightings) > 2 * MAX_STREAMS:
            self._sightings = Counter(dict(self._sightings.most_common(MAX_STREAMS)))

    def choose(self, at_end: bool = False) -> list[Candidate] | None:
        """Take out a stream for each of the model's receivers, if all are heard at once.

        `at_end` says that no more packets will come, so that none is on probation.
        """
        proven = list(self._candidates.values()) if at_end else self.steady()
        if not proven:
            return None
        newest = max(proven, key=lambda each: each.last_turn)
        picked = self._pick(
            [c for c in self._candidates.values() if c.last_turn >= newest.first_turn]
        )
        least = _SHARE_OF_STEADY * max((each.packets for each in picked.values()), default=0)
        heard = [n for n, c in picked.items() if c.packets >= least or n in self._spec.receivers]
        try:
            chosen = [picked[name] for name in self._match(heard)]
        except InputError as error:
            self.missing = tuple(name for name in self._spec.receivers if name not in heard)
            only_own = not self._asked and set(heard) <= set(self._spec.receivers)
            self.problem = SILENCE if only_own else str(error)
            return None
        if not all(each in proven for each in chosen):
            return None
        for each in chosen:
            self._remove(each)
        self.complaint()
        return chosen

    def complaint(self) -> tuple[tuple[str, ...], str]:
        """The receivers that are missing and why, going by what was heard since the last call."""
        found = self.missing, self.problem
        self.missing, self.problem = self._spec.receivers, SILENCE
        return found

    def clear(self) -> None:
        for each in list(self._candidates.values()):
            self._remove(each, NO_SIGNAL)

    def _pick(self, candidates: Sequence[Candidate]) -> dict[str, Candidate]:
        """Each receiver's stream, by the rule that files go by."""
        by_receiver: dict[str, list[Candidate]] = {}
        for each in candidates:
            by_receiver.setdefault(each.receiver, []).append(each)
        picked = {}
        for receiver, found in by_receiver.items():
            heard = [(each.stream, each.packets) for each in found]
            picked[receiver] = found[self._choice.pick(heard, max(c.seconds for c in found)) or 0]
        return picked

    def _match(self, heard: Collection[str]) -> list[str]:
        """Others stand in for the model's receivers only if none of those is heard, or if asked."""
        wanted = self._spec.receivers
        try:
            if self._asked:
                heard = select_receivers(in_natural_order(heard), self._asked)
            elif any(name in heard for name in wanted):
                heard = [name for name in wanted if name in heard]
            return match_receivers(heard, wanted)
        except InputError as error:
            raise InputError(f"the signal {error}") from error

    def _refuse(self, piece: Piece) -> None:
        self._dropped[OTHER_STREAM] += piece.size
        if self.problem == SILENCE:
            width, needed = piece.rows.shape[1], self._spec.subcarriers
            asked = FrameSource(self._choice.transmitter, self._choice.frame_type)
            self.problem = f"the packets have {width} subcarriers, but {needed} are needed"
            if width == needed:
                self.problem = f"there are packets, but no {asked}"

    def _make_room(self) -> None:
        """Keep half as much: the model's own receivers first, and then the busiest."""
        room, places = MAX_BYTES // 2, MAX_STREAMS // 2
        own = self._spec.receivers
        for each in sorted(
            self._candidates.values(), key=lambda c: (c.receiver not in own, -c.packets)
        ):
            if places and each.size_bytes <= room:
                room, places = room - each.size_bytes, places - 1
            else:
                self._remove(each, OTHER_STREAM)

    def _remove(self, candidate: Candidate, reason: str | None = None) -> None:
        del self._candidates[candidate.key]
        self._bytes -= candidate.size_bytes
        if reason:
            self._dropped[reason] += candidate.packets
