"""The checks of a model's input, for files, arrays and live packets alike.

Input that is refused gets no answer. On another radio channel, or from another transmitter, the
answer is `unknown`. Any other difference or doubt is told, and the answer is given.
"""

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from csi_edge._streams import FAINT, LIVE, column_kinds
from csi_edge.errors import CsiWarning, brief
from csi_edge.features.samples import NO_PHASE
from csi_edge.features.spec import FrameSource, InputSpec
from csi_edge.formats.capture import StreamInfo
from csi_edge.formats.subcarriers import knows_tones
from csi_edge.streams.selection import SHARE_OF_RATE, HeardStream, frame_source, names_by_board
from csi_edge.streams.timing import Rows

FROZEN = "has no signal: every packet is the same"
MOST_REPEATS = 10  # ticks that each packet may fill
_SHARE_OF_DISTINCT_TICKS = 1 / 3
_STRAY_SHARE, _STRAY_PACKETS = 0.02, 4  # no more than either, on a channel, is no change of channel
_MOSTLY = 0.4
_MISPLACED, _LEAST_MISPLACED = 0.025, 3  # of the model's columns: a share, and a number


def misfit(info: StreamInfo, spec: InputSpec) -> str | None:
    """Why the model could not even be run on this stream."""
    if len(info.tones) != spec.subcarriers:
        return f"has {len(info.tones)} subcarriers, but {spec.subcarriers} are needed"
    return NO_PHASE if spec.features.signal != "amplitude" and not info.has_phase else None


def refusal(stream: HeardStream, sample: Rows, spec: InputSpec) -> str | None:
    """Why the stream would only get a made-up label. `sample` is some of its packets."""
    rate_hz, needed = stream.rate_hz, spec.needed_rate_hz
    if rate_hz and needed and rate_hz * MOST_REPEATS < needed:
        return f"has {rate_hz:.2g} packets a second, but the model was trained on {needed:g}"
    if stream.is_frozen:
        return FROZEN
    return misfit(stream.info, spec) or _other_order(stream.info, sample, spec)


def doubt(sample: Rows, spec: InputSpec) -> str | None:
    if not spec.features.remove_gain:  # then its columns were not chosen for being live
        return None
    if (faint := np.mean(column_kinds(sample)[list(spec.features.columns)] == FAINT)) <= _MOSTLY:
        return None
    return (
        f"{faint:.0%} of the model's subcarriers hold only noise, so the answer means little; "
        "are its frames narrower than in training?"
    )


def can_spare(dead: int, receivers: int, spec: InputSpec) -> bool:
    """Whether the model still answers with this many of its receivers silent or frozen."""
    return receivers - dead >= (spec.min_receivers or receivers)


def channels_in_use(packets: Mapping[str, float]) -> tuple[str, ...]:
    """From a stream's packets on each radio channel, the channels without those of a few strays."""
    most = max(packets.values(), default=0)
    strays = max(_STRAY_SHARE * most, _STRAY_PACKETS)
    return tuple(name for name, count in packets.items() if count > strays or count == most)


def differences(streams: Sequence[HeardStream], spec: InputSpec) -> list[str]:
    """How the origins of the streams, one for each of the model's receivers, differ."""
    heard = [(each.receiver, each.info.board) for each in streams]
    found, names = [], tuple(names_by_board(heard, spec.receiver_of_board))
    if len(names) == len(spec.receivers) > 1 and names != spec.receivers:
        found.append(f"receivers {brief(names)} stand in for {brief(spec.receivers)}")
    for stream in streams:
        if (board := stream.info.board) and len(spec.boards) > 1 and board not in spec.boards:
            found.append(f"the board {board}, but the model was trained on {brief(spec.boards)}")
        source = frame_source(stream.info)
        if source.transmitter and spec.sources and not any(_alike(source, s) for s in spec.sources):
            found.append(f"{source}, but the model was trained on {brief(spec.sources)}")
        found += _other_channels(stream.channels, spec)
    return list(dict.fromkeys(found))


def withheld(
    streams: Collection[HeardStream], spec: InputSpec, channels: Iterable[str] | None = None
) -> str | None:
    """Why these streams get no label. `channels` are those of a part of them.

    Other frequencies fade differently, and so do the paths from another transmitter. The model
    would be as sure as ever, and wrong.
    """
    if not spec.is_channel_bound:
        return None
    known = dict.fromkeys(source.transmitter for source in spec.sources)
    for each in streams:
        transmitter = each.info.transmitter
        if known and transmitter and transmitter not in known and not each.is_asked_for:
            return (
                f"transmitter {transmitter}, but the model was trained on {brief(known)} "
                "(name it with --transmitter if it stands in the same place)"
            )
    if channels is None:
        channels = [channel for each in streams for channel in each.channels]
    return next(iter(_other_channels(channels, spec)), None)


def warn_of_unknown(reason: str) -> None:
    warnings.warn(f"{reason}; the answer is unknown", CsiWarning, stacklevel=3)


def _other_channels(channels: Iterable[str], spec: InputSpec) -> list[str]:
    return [
        f"channel {channel}, but the model was trained on {brief(spec.radio_channels)}"
        for channel in channels
        if spec.radio_channels and channel not in spec.radio_channels
    ]


def rate_difference(
    rate_hz: float | None, spec: InputSpec, distinct_hz: float | None = None
) -> str | None:
    """`distinct_hz` is how many different packets a second the ticks take."""
    if not (rate_hz and (needed := spec.needed_rate_hz)):
        return None
    # Resampling copes with too many packets, but a model without it does not.
    too_fast = spec.rate_hz is None and rate_hz > needed / SHARE_OF_RATE
    if rate_hz < SHARE_OF_RATE * needed or too_fast:
        return f"{rate_hz:.0f} packets a second, but the model was trained on {needed:g}"
    if distinct_hz is not None and distinct_hz < _SHARE_OF_DISTINCT_TICKS * needed:
        return (
            f"the packets come in bunches, which leaves {distinct_hz:.0f} a second, but the model "
            f"was trained on {needed:g}"
        )
    return None


def _alike(a: FrameSource, b: FrameSource) -> bool:
    """Equal in all that both of them tell."""
    pairs = (a.transmitter, b.transmitter), (a.frame_type, b.frame_type)
    return all(None in pair or pair[0] == pair[1] for pair in pairs)


def least_misplaced(spec: InputSpec) -> float:
    """Fewer null tones than this among the model's columns are no sign of another order."""
    return max(_MISPLACED * len(spec.features.columns), _LEAST_MISPLACED)


def _other_order(info: StreamInfo, sample: Rows, spec: InputSpec) -> str | None:
    """Some tools save matrices in wire order, and others with DC in the middle.

    The null tones tell: they then lie among the model's columns, and would not once rotated back.
    """
    if not spec.features.remove_gain or (knows_tones(info) and spec.radio_channels):
        return None
    null = column_kinds(sample) != LIVE
    wanted = np.bincount(spec.features.columns, minlength=len(null)).astype(float)
    nulls_by_rotation = np.correlate(np.tile(null, 2)[:-1].astype(float), wanted)
    spared = nulls_by_rotation[0] - nulls_by_rotation
    if spared.max() < max(least_misplaced(spec), nulls_by_rotation.min()):
        return None
    if spared[len(spared) // 2] == spared.max():
        return (
            "has the two halves of its subcarriers the other way round from the training data; "
            "swap them with numpy.fft.fftshift"
        )
    return f"has its subcarriers about {spared.argmax()} columns further on than the training data"
