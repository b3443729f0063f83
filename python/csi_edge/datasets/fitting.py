"""The input description that a set of training examples calls for."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from csi_edge.datasets.examples import Example, Examples
from csi_edge.datasets.spans import length_in_packets
from csi_edge.errors import InputError, blaming
from csi_edge.features.settings import Denoising, FeatureSettings
from csi_edge.features.spec import InputSpec
from csi_edge.streams.mask import live_columns, standard_data_columns
from csi_edge.streams.recording import Recording, median_rate
from csi_edge.streams.store import StoredStream

Paper = Literal["mspoolnet", "vit_dwt"]

# The wire columns that RoboFiSense's authors remove, leaving the 232 of MSPoolNet's tables.
_ROBOFISENSE_DROPS = frozenset([*range(5), *range(115, 121), *range(122, 132), *range(253, 256)])
_RECORDINGS_FOR_THE_MASK = 100


def fit_spec(
    dataset: Examples, examples: Sequence[Example] | None = None, paper: Paper | None = None
) -> InputSpec:
    """Everything but the labels and receivers comes from `examples`, by default all of them.

    With `paper`, packets are taken as they came and get that paper's preprocessing alone.
    """
    examples = dataset.examples if examples is None else examples
    if not examples:
        raise InputError(f"{dataset.path}: there are no examples to train on")
    recordings = [dataset.recordings[n] for n in sorted({example.number for example in examples})]
    usual_rate = dataset.options.rate_hz or median_rate(recordings)
    rate_hz = None if paper else usual_rate
    lengths = [length_in_packets(dataset.recordings[e.number], e.span, rate_hz) for e in examples]
    with blaming(dataset.path):
        features = _papers_features(dataset, recordings[0].streams[0], paper) if paper else None
        return replace(
            spec_of_recordings(recordings, dataset.receivers, rate_hz, features),
            labels=dataset.labels,
            packets=dataset.options.window_packets(usual_rate) or statistics.median_high(lengths),
            shortest=min(lengths),
            file_per_receiver=dataset.file_per_receiver,
        )


def spec_of_recordings(
    recordings: list[Recording],
    receivers: tuple[str, ...],
    rate_hz: float | None,
    features: FeatureSettings | None = None,
) -> InputSpec:
    """The input description as far as the signal gives it: no labels, and no window."""
    streams = [stream for recording in recordings for stream in recording.streams]
    channels = Counter(channel for stream in streams for channel in stream.channels)
    sources = Counter(stream.source for stream in streams if stream.source.transmitter)
    if features is None:
        columns = live_columns([(stream.info, stream.sample()) for stream in _spread(recordings)])
        # Dividing a packet by its own level would leave nothing of one or two columns.
        features = FeatureSettings(columns, remove_gain=len(columns) > 2)
    return InputSpec(
        labels=(),
        receivers=receivers,
        packets=1,
        subcarriers=streams[0].subcarriers,
        rate_hz=rate_hz,
        features=features,
        sources=tuple(source for source, _ in sources.most_common()),
        radio_channels=tuple(channel for channel, _ in channels.most_common()),
        is_channel_bound=True,
        packet_rate_hz=median_rate(recordings),
        rssi_dbm=_signal_strengths(recordings),
        boards=_usual_boards(recordings),
    )


def _papers_features(dataset: Examples, first: StoredStream, paper: Paper) -> FeatureSettings:
    if paper == "mspoolnet":
        drops = _ROBOFISENSE_DROPS if dataset.layout == "RoboFiSense" else frozenset()
        return FeatureSettings(tuple(c for c in range(first.subcarriers) if c not in drops))
    columns = standard_data_columns(first.info)
    return FeatureSettings(columns, scaling="linear", denoising=Denoising())


def _spread(recordings: list[Recording]) -> list[StoredStream]:
    count = min(len(recordings), _RECORDINGS_FOR_THE_MASK)
    places = np.linspace(0, len(recordings) - 1, count).round().astype(int)
    return [stream for place in places for stream in recordings[place].streams]


def _usual_boards(recordings: list[Recording]) -> tuple[str, ...]:
    found = (tuple(each.info.board or "" for each in recording.streams) for recording in recordings)
    return next(iter(statistics.multimode(filter(all, found))), ())


def _signal_strengths(recordings: list[Recording]) -> tuple[float, ...]:
    by_receiver = zip(*(recording.streams for recording in recordings), strict=True)
    known = [[t.rssi_dbm for t in streams if t.rssi_dbm is not None] for streams in by_receiver]
    return tuple(map(statistics.median, known)) if all(known) else ()
