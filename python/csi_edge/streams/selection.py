"""Which of a capture's streams make the input: one source and one width for each receiver."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from csi_edge.errors import InputError
from csi_edge.features.spec import FrameSource, InputSpec
from csi_edge.formats.capture import StreamInfo, receiver_order
from csi_edge.streams.store import StoredStream
from csi_edge.streams.timing import SECOND

_SHARE_OF_BUSIEST = 0.25
_SHARE_OF_RATE = 0.5
_STRAY_SHARE = 0.05


class StreamChoice(NamedTuple):
    """What a stream must be, and which of the streams that qualify is preferred."""

    transmitter: str | None = None
    frame_type: int | None = None
    subcarriers: int | None = None
    preferred: tuple[FrameSource, ...] = ()
    rate_hz: float | None = None  # at which the preferred sources send

    def accepts(self, stream: StreamInfo) -> bool:
        return (
            self.transmitter in (None, stream.transmitter)
            and self.frame_type in (None, stream.frame_type)
            and self.subcarriers in (None, len(stream.tones))
        )

    def pick(self, heard: Sequence[tuple[StreamInfo, int]], seconds: float) -> int | None:
        """The place in `heard`, one receiver's streams and packet counts, of the one to use.

        It is the most preferred that sends steadily, or else the busiest; None if none qualifies.
        """
        places = [place for place, (stream, _) in enumerate(heard) if self.accepts(stream)]
        if not places:
            return None
        steady = _SHARE_OF_BUSIEST * max(heard[place][1] for place in places)
        if self.rate_hz and seconds:
            steady = min(steady, _SHARE_OF_RATE * self.rate_hz * seconds)
        places = [place for place in places if heard[place][1] >= steady]
        return min(places, key=lambda place: self._rank(*heard[place]))

    def _rank(self, stream: StreamInfo, packets: int) -> tuple[int, int, str]:
        source = FrameSource(stream.transmitter, stream.frame_type)
        rank = self.preferred.index(source) if source in self.preferred else len(self.preferred)
        return rank, -packets, str(source)


def choose_streams(tracks: Sequence[StoredStream], choice: StreamChoice) -> dict[str, StoredStream]:
    """One track for each receiver that has one, in the order of the receivers' names."""
    chosen = {}
    for receiver in in_natural_order({track.receiver for track in tracks}):
        heard = [track for track in tracks if track.receiver == receiver]
        seconds = max(track.span_ns for track in heard) / SECOND
        place = choice.pick([(track.info, len(track)) for track in heard], seconds)
        if place is not None:
            chosen[receiver] = heard[place]
    # A few stray packets make no receiver, and no capture of another width usable.
    any_width = choice._replace(subcarriers=None)
    busiest = max((t for t in tracks if any_width.accepts(t.info)), key=len, default=None)
    if busiest is None:
        held = dict.fromkeys(str(track.source) for track in sorted(tracks, key=len, reverse=True))
        wanted = FrameSource(choice.transmitter, choice.frame_type)
        raise InputError(f"holds no {wanted}; it has {_listed(held)}")
    most = max(map(len, chosen.values()), default=0)
    if most <= _STRAY_SHARE * len(busiest) and not choice.accepts(busiest.info):
        transposed = busiest.info.chip is None and len(busiest) == choice.subcarriers
        raise InputError(
            f"has {busiest.subcarriers} subcarriers, but {choice.subcarriers} are needed"
            + ("; if its rows are subcarriers, give --axes st" if transposed else "")
        )
    return {name: track for name, track in chosen.items() if len(track) > _STRAY_SHARE * most}


def match_receivers(found: Collection[str], wanted: Sequence[str]) -> list[str]:
    """The names in `found` that stand for `wanted`, in that order.

    Receivers are matched by identity. Strangers take the places left, in the order of their
    names, when there are just as many of them: addresses change between recordings.
    """
    missing = [name for name in wanted if name not in found]
    strangers = in_natural_order(name for name in found if name not in wanted)
    if missing and len(missing) != len(strangers):
        raise InputError(
            f"has {_counted(found)} ({_listed(found)}), but {_counted(wanted)} "
            f"({_listed(wanted)}) {'is' if len(wanted) == 1 else 'are'} needed"
        )
    stand_ins = dict(zip(in_natural_order(missing), strangers, strict=False))
    return [stand_ins.get(name, name) for name in wanted]


def select_receivers(found: Sequence[str], asked: Sequence[str]) -> list[str]:
    """The receivers that `--receivers` names: by identity, or else by place, counted from 1."""
    named = [
        [name for name in found if item.casefold() in (name.casefold(), device_of(name).casefold())]
        for item in asked
    ]
    if not all(named) and all(re.fullmatch("[1-9][0-9]?", item) for item in asked):
        named = [list(found[int(item) - 1 : int(item)]) for item in asked]
    for item, names in zip(asked, named, strict=True):
        if not names:
            raise InputError(f"has no receiver {item!r}; it has {_listed(found)}")
    return list(dict.fromkeys(name for names in named for name in names))


def device_of(receiver: str) -> str:
    return receiver.partition("/")[0]


def differences(
    spec: InputSpec, receivers: Sequence[str], streams: Sequence[StreamInfo], rate_hz: float | None
) -> list[str]:
    """How the chosen streams, one for each of the model's receivers, differ from training."""
    found = []
    if len(receivers) > 1 and tuple(receivers) != spec.receivers:
        found.append(f"receivers {_listed(receivers)} stand in for {_listed(spec.receivers)}")
    for stream in streams:
        source = FrameSource(stream.transmitter, stream.frame_type)
        if stream.transmitter and spec.sources and not any(_alike(source, s) for s in spec.sources):
            found.append(f"{source}, but the model was trained on {_listed(spec.sources)}")
        if stream.channel and spec.radio_channels and stream.channel not in spec.radio_channels:
            trained = _listed(spec.radio_channels)
            found.append(f"channel {stream.channel}, but the model was trained on {trained}")
    if rate_hz and (needed := spec.needed_rate_hz):
        # Resampling copes with too many packets, but a model without it does not.
        too_fast = spec.rate_hz is None and rate_hz > needed / _SHARE_OF_RATE
        if rate_hz < _SHARE_OF_RATE * needed or too_fast:
            found.append(f"{rate_hz:.0f} packets a second, but the model was trained on {needed:g}")
    return list(dict.fromkeys(found))


def _alike(a: FrameSource, b: FrameSource) -> bool:
    """Equal in all that both of them tell."""
    pairs = (a.transmitter, b.transmitter), (a.frame_type, b.frame_type)
    return all(None in pair or pair[0] == pair[1] for pair in pairs)


def in_natural_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=receiver_order)


def _counted(receivers: Collection[str]) -> str:
    return "1 receiver" if len(receivers) == 1 else f"{len(receivers)} receivers"


def _listed(items: Iterable[object], most: int = 6) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
