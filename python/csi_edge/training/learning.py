"""From a split of a data set to a trained network: the one path of `csi-train` and `csi-eval`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, cycle

import numpy as np
import torch
from torch import Tensor

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.datasets.fitting import fit_spec
from csi_edge.errors import InputError, blaming
from csi_edge.events.fitting import fit_profile, fit_sequence, refit_profile
from csi_edge.features.antennas import find_partners
from csi_edge.features.extract import extract
from csi_edge.features.noise import noise_levels
from csi_edge.features.spec import InputSpec
from csi_edge.models.network import NO_CLASS, Network, TrainingWindows, logits_and_embedding
from csi_edge.models.registry import build_network, count_parameters
from csi_edge.runtime.confidence import Confidence
from csi_edge.training.adaptation import (
    adapt_spec,
    balance,
    covers_all,
    inherited_confidence,
    windows_to_rehearse,
)
from csi_edge.training.calibration import Observed, calibrate, fair_sample
from csi_edge.training.checkpoint import Checkpoint
from csi_edge.training.configuration import Configuration
from csi_edge.training.devices import to_device
from csi_edge.training.fragments import fragment_features
from csi_edge.training.metrics import Epoch, Scores, score
from csi_edge.training.overlap import as_met_live, overlapped
from csi_edge.training.predictions import ScoredWindow, scored_windows
from csi_edge.training.progress import Progress
from csi_edge.training.run import RawWindows, Run
from csi_edge.training.splits import Split
from csi_edge.training.trainer import INFERENCE_BATCH, TensorSet, Trainer, infer

WINDOWS_PER_FRAGMENT = 5
FRAGMENT_BATCH = 60
WINDOWS_FOR_PARTNERS = 12


@dataclass(frozen=True)
class FittedModel:
    network: Network
    spec: InputSpec
    history: list[Epoch]
    confidence: Confidence

    def batches(self, dataset: Dataset, examples: Sequence[Example]) -> Iterator[Tensor]:
        return _batches(dataset, examples, self.spec)

    def score(self, dataset: Dataset, examples: Sequence[Example]) -> Scores:
        predicted = infer(self.network, self.batches(dataset, examples)).argmax(1).numpy()
        return score(dataset.targets(examples, self.spec), predicted, self.spec.labels)

    def test(
        self, dataset: Dataset, split: Split, seed: int
    ) -> tuple[Scores, tuple[ScoredWindow, ...]]:
        logits = infer(self.network, self.batches(dataset, split.test)).numpy()
        truth, labels = dataset.targets(split.test, self.spec), self.spec.labels
        probabilities = self.confidence.probabilities(logits)
        windows = scored_windows(dataset, split, seed, labels, truth, probabilities)
        return score(truth, probabilities.argmax(1), labels), windows


def learn(
    dataset: Dataset,
    split: Split,
    configuration: Configuration,
    device: torch.device,
    checkpoint: Checkpoint | None = None,
    progress: Progress | None = None,
    origin: Run | None = None,
) -> FittedModel:
    """Nothing here sees `split.test`, and the input description comes from `split.train` alone.

    With `origin`, training goes on from that run's weights.
    """
    network, spec = _starting_point(dataset, split.train, configuration, origin)
    if origin:
        scene = refit_profile(dataset, split.train, spec, origin.description.spec.labels)
    else:
        scene = fit_profile(dataset, split.train, spec)
    sequence = fit_sequence(dataset, split.train, spec)
    min_receivers = 1 if network.spare_radios else None
    spec = replace(spec, scene=scene, sequence=sequence, min_receivers=min_receivers)
    schedule, seed = configuration.recipe.schedule, configuration.seed
    examples = overlapped(dataset, split.train, spec) if schedule.overlap else split.train
    has_weights = count_parameters(network) > 0
    rehearsed, repeats, rehearsals = None, 1, 0
    if origin:
        rehearsed = windows_to_rehearse(origin, targets := dataset.targets(examples, spec))
        repeats, rehearsals = balance(targets, rehearsed.labels)
    count = len(examples) * repeats + (len(rehearsed.labels) * rehearsals if rehearsed else 0)
    fragments = count // WINDOWS_PER_FRAGMENT if schedule.fragments and has_weights else 0

    def others() -> Iterator[TrainingWindows]:
        for batch in _rehearsal(rehearsed, spec) if rehearsed else ():
            yield from [batch] * rehearsals
        yield from _fragments(dataset, split.train, spec, fragments, seed)

    history: list[Epoch] = []
    try:
        if has_weights:
            train = _joined(
                [
                    *[_prepared(dataset, examples, spec, network)] * repeats,
                    *(TensorSet(network.front_end(x), targets) for x, targets, _ in others()),
                ]
            )
            validation = _prepared(dataset, split.validation, spec, network)
            trainer = Trainer(network, configuration.recipe, train, validation, seed, device)
            history = trainer.fit(checkpoint, progress)
        new = (batch for batch in _labelled(dataset, examples, spec) for _ in range(repeats))
        network.eval().fit_without_gradients(chain(new, others()))
    except torch.OutOfMemoryError as error:
        raise InputError(f"the {device} device is out of memory; lower --batch-size") from error
    usual = _known_windows(dataset, examples, spec, rehearsed)
    known = _observed(network, spec, _also_degraded(usual, network.spare_radios))
    held_out = None
    if covers_all(dataset, split.validation, spec) if origin else split.validation:
        windows = as_met_live(dataset, split.validation, spec)
        held_out = _observed(network, spec, _raw_batches(dataset, windows, spec))
    inherited = Confidence()
    if origin:
        inherited = inherited_confidence(origin, known.logits, dataset.targets(split.train, spec))
    confidence = calibrate(known, held_out, inherited, configuration.recipe_name != "paper")
    return FittedModel(network, spec, history, confidence)


def _starting_point(
    dataset: Dataset, examples: Sequence[Example], configuration: Configuration, origin: Run | None
) -> tuple[Network, InputSpec]:
    if origin:
        spec = adapt_spec(origin, dataset, examples)
        return _grown(origin, spec, configuration), spec
    recipe = configuration.recipe
    spec = fit_spec(dataset, examples, paper=recipe.paper)
    columns = spec.features.columns
    edge = min(recipe.trimmed_edge, len(columns) // 16)
    columns = columns[edge : len(columns) - edge]
    features = replace(recipe.features, columns=columns)
    if features.has_phase_steps and not dataset.has_phase:
        features = replace(features, signal="amplitude")
    elif features.has_phase_steps or features.has_antenna_ratios:
        some = examples[:: math.ceil(len(examples) / WINDOWS_FOR_PARTNERS)]
        if partners := find_partners(dataset.windows(some, spec), columns):
            features = replace(features, signal="amplitude_antenna_ratios", partners=partners)
        elif features.has_antenna_ratios:
            raise InputError(f"{dataset.path}: antenna ratios need two antennas on each radio")
    spec = replace(spec, features=features)
    torch.manual_seed(configuration.seed)
    network = build_network(configuration.model, spec, configuration.settings, configuration.own)
    network.load_starting_weights()
    return network, spec


def _grown(origin: Run, spec: InputSpec, configuration: Configuration) -> Network:
    """The run's network for `spec`, which may have more classes."""
    old = origin.load_network()
    if spec.labels == origin.description.spec.labels:
        return old
    torch.manual_seed(configuration.seed)
    network = build_network(configuration.model, spec, configuration.settings, configuration.own)
    with blaming(origin.folder):
        network.inherit(old)
    return network


def _batches(dataset: Dataset, examples: Sequence[Example], spec: InputSpec) -> Iterator[Tensor]:
    for first in range(0, len(examples), INFERENCE_BATCH):
        yield torch.from_numpy(dataset.features(examples[first : first + INFERENCE_BATCH], spec))


def _prepared(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec, network: Network
) -> TensorSet:
    shape = network.front_end(torch.empty(1, *spec.feature_shape)).shape[1:]
    features = torch.empty(len(examples), *shape)
    for rows, batch in zip(
        torch.split(features, INFERENCE_BATCH), _batches(dataset, examples, spec), strict=False
    ):
        rows.copy_(network.front_end(batch))
    return TensorSet(features, torch.from_numpy(dataset.targets(examples, spec)))


def _labelled(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec
) -> Iterator[TrainingWindows]:
    targets = torch.from_numpy(dataset.targets(examples, spec)).split(INFERENCE_BATCH)  # type: ignore[no-untyped-call]
    takes = torch.tensor([example.number for example in examples]).split(INFERENCE_BATCH)  # type: ignore[no-untyped-call]
    return map(TrainingWindows, _batches(dataset, examples, spec), targets, takes)


def _rehearsal(samples: RawWindows, spec: InputSpec) -> Iterator[TrainingWindows]:
    """Their recordings are not known, so each counts as a take of its own."""
    for first in range(0, len(samples.labels), INFERENCE_BATCH):
        windows, labels = (each[first : first + INFERENCE_BATCH] for each in samples)
        features = torch.from_numpy(extract(windows, spec.features))
        yield TrainingWindows(features, torch.tensor(labels), ~(first + torch.arange(len(labels))))


def _fragments(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec, count: int, seed: int
) -> Iterator[TrainingWindows]:
    for first in range(0, count, FRAGMENT_BATCH):
        size = min(FRAGMENT_BATCH, count - first)
        features = torch.from_numpy(fragment_features(dataset, examples, spec, size, seed + first))
        if len(features):
            nothing = torch.full([len(features)], NO_CLASS)
            yield TrainingWindows(features, nothing, nothing)


def _raw_batches(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec
) -> Iterator[RawWindows]:
    for first in range(0, len(examples), INFERENCE_BATCH):
        batch = examples[first : first + INFERENCE_BATCH]
        yield RawWindows(dataset.windows(batch, spec), dataset.targets(batch, spec))


def _known_windows(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec, rehearsed: RawWindows | None
) -> Iterator[RawWindows]:
    """The training windows that later input is compared with."""
    chosen = fair_sample(dataset.targets(examples, spec))
    yield from _raw_batches(dataset, [examples[row] for row in chosen], spec)
    if rehearsed:
        chosen = fair_sample(rehearsed.labels)
        for rows in np.array_split(chosen, math.ceil(len(chosen) / INFERENCE_BATCH)):
            yield RawWindows(rehearsed.windows[rows], rehearsed.labels[rows])


def _also_degraded(
    batches: Iterable[RawWindows], radios: Sequence[Sequence[bool]]
) -> Iterator[RawWindows]:
    """Each window again with one of the radios dead, or that alone would make it novel."""
    turns = cycle(radios)
    for batch in batches:
        yield batch
        if radios:
            windows = batch.windows.copy()
            for window, radio in zip(windows, turns, strict=False):
                dead = np.flatnonzero(radio[: len(window)])
                window[dead] = window[dead, :1]
            yield RawWindows(windows, batch.labels)


@torch.no_grad()
def _observed(network: Network, spec: InputSpec, batches: Iterable[RawWindows]) -> Observed:
    parts = []
    for windows, labels in batches:
        features = to_device(torch.from_numpy(extract(windows, spec.features)), network)
        outputs = (each.cpu().numpy() for each in logits_and_embedding(network, features))
        parts.append((*outputs, noise_levels(windows, spec.features.columns), labels))
    return Observed(*map(np.concatenate, zip(*parts, strict=True)))


def _joined(parts: Sequence[TensorSet]) -> TensorSet:
    return TensorSet(*map(torch.cat, zip(*parts, strict=True)))
