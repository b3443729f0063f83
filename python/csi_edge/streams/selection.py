"""Which of a capture's streams make the input: one source and one width for each receiver."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from csi_edge.errors import InputError, brief
from csi_edge.features.spec import FrameSource
from csi_edge.formats.capture import StreamInfo, receiver_order
from csi_edge.formats.subcarriers import knows_tones
from csi_edge.streams.timing import SECOND

SHARE_OF_RATE = 0.5  # of training's; a stream with less is too slow
_SHARE_OF_BUSIEST = 0.25
_STRAY_SHARE = 0.05


class HeardStream(Protocol):
    """What has been heard of a stream: all of a file, or the last seconds of a live one."""

    @property
    def receiver(self) -> str: ...
    @property
    def info(self) -> StreamInfo: ...
    @property
    def channels(self) -> tuple[str, ...]: ...
    @property
    def span_ns(self) -> int: ...
    @property
    def rate_hz(self) -> float | None: ...
    @property
    def is_frozen(self) -> bool: ...
    @property
    def is_asked_for(self) -> bool:
        """Whether the user has named its transmitter."""

    def __len__(self) -> int: ...


Heard = TypeVar("Heard", bound=HeardStream)


def receiver_name(info: StreamInfo, given: str | None = None) -> str:
    """Each core and spatial stream is an input channel, and so counts as a receiver of its own."""
    name = given or info.receiver or "0"
    return f"{name}/{info.core}.{info.spatial_stream}" if info.core or info.spatial_stream else name


def frame_source(info: StreamInfo) -> FrameSource:
    return FrameSource(info.transmitter, info.frame_type)


def stream_key(info: StreamInfo) -> Hashable:
    """Equal for the packets of one stream. A change of channel is drift, not another stream."""
    receiver = receiver_name(info), info.board
    return *receiver, info.transmitter, info.frame_type, len(info.tones), info.layout


def names_by_board(
    heard: Sequence[tuple[str, str | None]], receiver_of_board: Mapping[str, str]
) -> list[str]:
    """From each stream's receiver and board, the receiver that it stands for.

    ESP32 boards are numbered in the order in which their ports were named. A known board gets the
    name that it had before, and an unknown one that had this name gets the name that it left.
    """
    names = {(receiver, board): receiver for receiver, board in heard}
    for known in names:
        if (wanted := receiver_of_board.get(known[1] or "")) is not None:
            names |= {other: names[known] for other, name in names.items() if name == wanted}
            names[known] = wanted
    return [names[each] for each in heard]


class StreamChoice(NamedTuple):
    """What a stream must be, and which of the streams that qualify is preferred."""

    transmitter: str | None = None
    frame_type: int | None = None
    subcarriers: int | None = None
    preferred: tuple[FrameSource, ...] = ()
    rate_hz: float | None = None  # at which the preferred sources send
    receiver_of_board: Mapping[str, str] = {}

    def accepts(self, stream: StreamInfo) -> bool:
        return (
            self.transmitter in (None, stream.transmitter)
            and self.frame_type in (None, stream.frame_type)
            and self.subcarriers in (None, len(stream.tones))
        )

    def pick(self, heard: Sequence[Heard]) -> Heard | None:
        """Picks one receiver's stream: the most preferred that sends steadily, or the busiest."""
        if not (accepted := [each for each in heard if self.accepts(each.info)]):
            return None
        if len(accepted) == 1:
            return accepted[0]
        steady = _SHARE_OF_BUSIEST * max(map(len, accepted))
        if self.rate_hz and (seconds := max(each.span_ns for each in heard) / SECOND):
            steady = min(steady, SHARE_OF_RATE * self.rate_hz * seconds)
        return min((each for each in accepted if len(each) >= steady), key=self._rank)

    def _rank(self, stream: HeardStream) -> tuple[int, int, str]:
        source = frame_source(stream.info)
        rank = self.preferred.index(source) if source in self.preferred else len(self.preferred)
        return rank, -len(stream), str(source)


def choose_streams(streams: Sequence[Heard], choice: StreamChoice) -> dict[str, Heard]:
    """One stream for each receiver that has one, in the order of the receivers' names."""
    # Frames of another layout have another spatial mapping, so a device's antennas share one.
    layouts: dict[Hashable, str | None] = {}
    by_receiver: dict[str, list[Heard]] = {}
    busiest_first = sorted(streams, key=len, reverse=True)
    heard = [(each.receiver, each.info.board) for each in busiest_first]
    names = names_by_board(heard, choice.receiver_of_board)
    for name, each in zip(names, busiest_first, strict=True):
        link = device_of(name), frame_source(each.info), len(each.info.tones)
        if layouts.setdefault(link, each.info.layout) == each.info.layout:
            by_receiver.setdefault(name, []).append(each)
    picks = {name: choice.pick(by_receiver[name]) for name in in_natural_order(by_receiver)}
    chosen = {name: each for name, each in picks.items() if each is not None}
    # A few stray packets make no receiver, and no capture of another width usable.
    any_width = choice._replace(subcarriers=None)
    busiest = max((each for each in streams if any_width.accepts(each.info)), key=len, default=None)
    if busiest is None:
        held = dict.fromkeys(frame_source(s.info) for s in busiest_first)
        wanted = FrameSource(choice.transmitter, choice.frame_type)
        raise InputError(f"holds no {wanted}; it has {brief(held)}")
    most = max(map(len, chosen.values()), default=0)
    if most <= _STRAY_SHARE * len(busiest) and not choice.accepts(busiest.info):
        transposed = not knows_tones(busiest.info) and len(busiest) == choice.subcarriers
        raise InputError(
            f"has {len(busiest.info.tones)} subcarriers, but {choice.subcarriers} are needed"
            + ("; if its rows are subcarriers, give --axes st" if transposed else "")
        )
    return {name: each for name, each in chosen.items() if len(each) > _STRAY_SHARE * most}


def match_receivers(found: Collection[str], wanted: Sequence[str]) -> list[str]:
    """The names in `found` that stand for `wanted`, in that order.

    Receivers are matched by identity. Strangers take the places left, in the order of their
    names, when there are just as many of them: addresses change between recordings.
    """
    if not (missing := [name for name in wanted if name not in found]):
        return list(wanted)
    strangers = in_natural_order(name for name in found if name not in wanted)
    if len(missing) != len(strangers):
        raise InputError(
            f"has {_counted(found)} ({brief(found)}), but {_counted(wanted)} "
            f"({brief(wanted)}) {'is' if len(wanted) == 1 else 'are'} needed"
        )
    stand_ins = dict(zip(in_natural_order(missing), strangers, strict=False))
    return [stand_ins.get(name, name) for name in wanted]


def named_receivers(found: Sequence[str], asked: Sequence[str]) -> list[list[str]]:
    """For each item of `--receivers`, the receivers of that name or device."""
    return [
        [name for name in found if item.casefold() in (name.casefold(), device_of(name).casefold())]
        for item in asked
    ]


def select_receivers(found: Sequence[str], asked: Sequence[str]) -> list[str]:
    """The receivers that `--receivers` names: by identity, or else by place, counted from 1."""
    named = named_receivers(found, asked)
    if not all(named) and all(re.fullmatch("[1-9][0-9]?", item) for item in asked):
        named = [list(found[int(item) - 1 : int(item)]) for item in asked]
    for item, names in zip(asked, named, strict=True):
        if not names:
            raise InputError(f"has no receiver {item!r}; it has {brief(found)}")
    return list(dict.fromkeys(name for names in named for name in names))


def device_of(receiver: str) -> str:
    return receiver.partition("/")[0]


def in_natural_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=receiver_order)


def _counted(receivers: Collection[str]) -> str:
    return "1 receiver" if len(receivers) == 1 else f"{len(receivers)} receivers"
