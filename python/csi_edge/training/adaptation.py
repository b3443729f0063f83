"""`csi-train --from`: what a finished run hands on to its training at a new site."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.datasets.fitting import fit_spec
from csi_edge.errors import InputError
from csi_edge.features.spec import InputSpec
from csi_edge.models.recipes import Recipe
from csi_edge.streams.selection import match_receivers
from csi_edge.training.configuration import Configuration
from csi_edge.training.run import Run

STEPS = 200
RATE_SHARE = 0.5  # of the first training's learning rate
ENOUGH_TO_HOLD_OUT = 10  # windows of the smallest class
_LEAST_LIVE_SHARE = 0.8


def configure_adaptation(origin: Run, changes: Mapping[str, object], seed: int) -> Configuration:
    """The run's network and features, on a shorter and gentler schedule."""
    about = origin.description
    schedule = replace(
        about.schedule,
        epochs=10,
        least_steps=STEPS,
        learning_rate=about.schedule.learning_rate * (1 if about.adapted_from else RATE_SHARE),
        patience=None,
        keep="last",
        overlap=about.recipe == "default",
        fragments=about.recipe == "default",
    )
    recipe = Recipe(about.spec.features, schedule, about.augmentations)
    changed = Configuration(about.model, origin.settings, about.recipe, recipe, seed).changed(
        changes
    )
    if (changed.settings, changed.recipe.features) != (origin.settings, recipe.features):
        raise InputError(
            "--from keeps the run's network and features; only the schedule can change"
        )
    return changed


def can_hold_out(dataset: Dataset) -> bool:
    """Of a handful of recordings, each teaches more than it could measure."""
    return (
        min(Counter(example.label for example in dataset.examples).values()) >= ENOUGH_TO_HOLD_OUT
    )


def adapt_spec(origin: Run, dataset: Dataset, examples: Sequence[Example]) -> InputSpec:
    """The run's input, with the new site's receivers, transmitter and signal as the usual ones."""
    old, new = origin.description.spec, fit_spec(dataset, examples)
    live = set(old.features.columns) & set(new.features.columns)
    fewer = min(len(spec.features.columns) for spec in (old, new))
    if len(live) < _LEAST_LIVE_SHARE * fewer:
        raise InputError(
            f"{dataset.path}: only {len(live)} of the {len(old.features.columns)} subcarriers that "
            f"{origin.folder} reads carry a signal here; record on its channel, or train anew"
        )
    receivers = tuple(match_receivers(new.receivers, old.receivers))
    strengths = dict(zip(new.receivers, new.rssi_dbm, strict=False))
    return replace(
        old,
        receivers=receivers,
        sources=new.sources,
        radio_channels=new.radio_channels,
        packet_rate_hz=new.packet_rate_hz,
        rssi_dbm=tuple(strengths[name] for name in receivers if strengths),
        file_per_receiver=new.file_per_receiver,
    )
