"""A data set's windows a batch at a time: as features, as kept for training, and as answered."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from csi_edge.closed_form.kernel_ridge import NO_CLASS
from csi_edge.closed_form.novelty import Observed, fair_sample
from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.errors import InputError
from csi_edge.features.antennas import with_dead_radios
from csi_edge.features.extract import extract
from csi_edge.features.noise import USUAL, noise_levels
from csi_edge.features.spec import InputSpec
from csi_edge.models.network import (
    Network,
    TrainingWindows,
    logits_and_embedding,
    training_windows,
)
from csi_edge.training.devices import to_device
from csi_edge.training.fragments import fragment_features
from csi_edge.training.run import RawWindows
from csi_edge.training.trainer import INFERENCE_BATCH

FRAGMENT_BATCH = 60

Item = TypeVar("Item")


def feature_batches(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec
) -> Iterator[Tensor]:
    return (torch.from_numpy(dataset.features(batch, spec)) for batch in _batched(examples))


def raw_batches(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec
) -> Iterator[RawWindows]:
    for batch in _batched(examples):
        yield RawWindows(dataset.windows(batch, spec), dataset.targets(batch, spec))


def labelled(
    network: Network, dataset: Dataset, examples: Sequence[Example], spec: InputSpec
) -> Iterator[TrainingWindows]:
    take_of = {e.number: at.take for e, at in zip(dataset.examples, dataset.extents, strict=True)}
    for batch in _batched(examples):
        features, targets = dataset.features(batch, spec), dataset.targets(batch, spec)
        takes = np.array([take_of[example.number] for example in batch])
        yield training_windows(network, *map(torch.from_numpy, (features, targets, takes)))


def rehearsed(network: Network, samples: RawWindows, spec: InputSpec) -> Iterator[TrainingWindows]:
    """The windows that an earlier run kept, as training windows. Their recordings are not known, so
    each counts as a take of its own."""
    for rows in map(np.array, _batched(range(len(samples.labels)))):
        features = extract(samples.windows[rows], spec.features)
        arrays = features, samples.labels[rows], ~rows
        yield training_windows(network, *map(torch.from_numpy, arrays))


def fragments(
    network: Network,
    dataset: Dataset,
    examples: Sequence[Example],
    spec: InputSpec,
    count: int,
    seed: int,
) -> Iterator[TrainingWindows]:
    for first in range(0, count, FRAGMENT_BATCH):
        size = min(FRAGMENT_BATCH, count - first)
        features = torch.from_numpy(fragment_features(dataset, examples, spec, size, seed + first))
        if len(features):
            nothing = torch.full([len(features)], NO_CLASS)
            yield training_windows(network, features, nothing, nothing)


def gathered(batches: Iterable[TrainingWindows], most: int) -> TrainingWindows:
    """As torch.cat would, without holding every window twice. There is at least one batch."""
    whole: list[Tensor] = []
    filled = 0
    for batch in batches:
        whole = whole or [part.new_empty(most, *part.shape[1:]) for part in batch]
        for into, part in zip(whole, batch, strict=True):
            into[filled : filled + len(part)] = part
        filled += len(batch.targets)
    return TrainingWindows(*(each[:filled] for each in whole))


def known_windows(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec, kept: RawWindows | None
) -> Iterator[RawWindows]:
    """The training windows that later input is compared with. An earlier run `kept` some."""
    chosen = fair_sample(dataset.targets(examples, spec))
    yield from raw_batches(dataset, [examples[row] for row in chosen], spec)
    if kept:
        chosen = fair_sample(kept.labels)
        for rows in np.array_split(chosen, math.ceil(len(chosen) / INFERENCE_BATCH)):
            yield RawWindows(kept.windows[rows], kept.labels[rows])


def also_degraded(
    batches: Iterable[RawWindows], radios: Sequence[Sequence[bool]]
) -> Iterator[RawWindows]:
    """Each batch, and then a copy with one radio dead in each window. The novelty check must know
    such windows, or it would reject all live input while a radio is dead."""
    for batch in batches:
        yield batch
        if radios:
            yield RawWindows(with_dead_radios(batch.windows, radios), batch.labels)


@torch.no_grad()
def observe(
    network: Network, spec: InputSpec, batches: Iterable[RawWindows], noise_quantile: float = USUAL
) -> Observed:
    parts = []
    for windows, labels in batches:
        features = torch.from_numpy(extract(windows, spec.features))
        if not features.isfinite().all():
            raise InputError("a recording has values too large to be CSI")
        outputs = logits_and_embedding(network, to_device(features, network))
        noise = noise_levels(windows, spec.features.columns, noise_quantile)
        parts.append((*(each.cpu().numpy() for each in outputs), noise, labels))
    return Observed(*map(np.concatenate, zip(*parts, strict=True)))


def _batched(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[at : at + INFERENCE_BATCH] for at in range(0, len(items), INFERENCE_BATCH))
