"""A model's input description, moved to the site where some new takes were recorded."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import mode

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.datasets.entries import folded
from csi_edge.datasets.fitting import fit_spec
from csi_edge.errors import InputError
from csi_edge.events.fitting import extend_profile, fit_sequence
from csi_edge.features.spec import InputSpec
from csi_edge.streams.selection import match_receivers

_LEAST_LIVE_SHARE = 0.8


def for_new_site(old: InputSpec, dataset: Dataset, examples: Sequence[Example]) -> InputSpec:
    """With the new site's receivers, transmitter and signal as the usual ones.

    New classes come after the old ones, which keep their numbers.
    """
    new = fit_spec(dataset, examples)
    live = set(old.features.columns) & set(new.features.columns)
    fewer = min(len(spec.features.columns) for spec in (old, new))
    if len(live) < _LEAST_LIVE_SHARE * fewer:
        raise InputError(
            f"{dataset.path}: only {len(live)} of the {len(old.features.columns)} subcarriers that "
            "the model reads carry a signal here; record on its channel, or train anew"
        )
    receivers = tuple(match_receivers(new.receivers, old.receivers))
    strengths = dict(zip(new.receivers, new.rssi_dbm, strict=False))
    known = set(map(folded, old.labels))
    return replace(
        old,
        labels=(*old.labels, *(label for label in new.labels if folded(label) not in known)),
        receivers=receivers,
        sources=new.sources,
        radio_channels=new.radio_channels,
        is_channel_bound=True,
        packet_rate_hz=new.packet_rate_hz,
        rssi_dbm=tuple(strengths[name] for name in receivers if strengths),
        boards=tuple(new.boards[new.receivers.index(name)] for name in receivers if new.boards),
        file_per_receiver=new.file_per_receiver,
    )


def for_both_sites(old: InputSpec, dataset: Dataset, examples: Sequence[Example]) -> InputSpec:
    """As `for_new_site`, but the old site's transmitters, channels and events stay known."""
    new = for_new_site(old, dataset, examples)
    # A data set that was loaded for a model calls its receivers by the model's names.
    heard = (dataset.timeline(each, old).recording.streams for each in examples)
    return replace(
        new,
        receivers=mode(tuple(stream.receiver for stream in streams) for streams in heard),
        sources=tuple(dict.fromkeys(new.sources + old.sources)),
        radio_channels=tuple(dict.fromkeys(new.radio_channels + old.radio_channels)),
        scene=extend_profile(dataset, examples, new, old.labels),
        sequence=fit_sequence(dataset, examples, new),
    )
