"""From a split of a data set to a trained network: the one path of `csi-train` and `csi-eval`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.datasets.fitting import fit_spec
from csi_edge.errors import InputError
from csi_edge.events.fitting import fit_profile
from csi_edge.features.extract import extract
from csi_edge.features.spec import InputSpec
from csi_edge.models.network import NO_CLASS, Network
from csi_edge.models.registry import build_network, count_parameters
from csi_edge.runtime.confidence import Confidence
from csi_edge.training.adaptation import adapt_spec
from csi_edge.training.calibration import fit_confidence
from csi_edge.training.checkpoint import Checkpoint
from csi_edge.training.configuration import Configuration
from csi_edge.training.fragments import fragment_features
from csi_edge.training.metrics import Epoch, Scores, recall_and_luck, score
from csi_edge.training.overlap import overlapped
from csi_edge.training.predictions import ScoredWindow, scored_windows
from csi_edge.training.progress import Progress
from csi_edge.training.run import Run
from csi_edge.training.splits import Split
from csi_edge.training.trainer import INFERENCE_BATCH, TensorSet, Trainer, classify, infer

WINDOWS_PER_FRAGMENT = 5
FRAGMENT_BATCH = 60
ENOUGH_TO_CONDEMN = 20  # validation windows


@dataclass(frozen=True)
class Learnt:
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
) -> Learnt:
    """Nothing here sees `split.test`, and the input description comes from `split.train` alone.

    With `origin`, training goes on from that run's weights.
    """
    network, spec = _starting_point(dataset, split.train, configuration, origin)
    spec = replace(spec, scene=fit_profile(dataset, split.train, spec))
    schedule, seed = configuration.recipe.schedule, configuration.seed
    examples = overlapped(dataset, split.train, spec) if schedule.overlap else split.train
    train = _prepared(dataset, examples, spec, network)
    validation = _prepared(dataset, split.validation, spec, network)
    if origin:
        train = _with_rehearsal(train, origin, network)
    has_weights = count_parameters(network) > 0
    if schedule.fragments and has_weights:
        count = len(train.targets) // WINDOWS_PER_FRAGMENT
        fragments = _fragments(dataset, split.train, spec, count, seed)
        train = _joined([train, *(_of_no_class(network.front_end(each)) for each in fragments)])
    history: list[Epoch] = []
    try:
        if has_weights:
            trainer = Trainer(network, configuration.recipe, train, validation, seed, device)
            history = trainer.fit(checkpoint, progress)
        else:
            network.fit_without_gradients(*train)
    except torch.OutOfMemoryError as error:
        raise InputError(f"the {device} device is out of memory; lower --batch-size") from error
    confidence = origin.description.confidence if origin else Confidence()
    if split.validation and configuration.recipe_name != "paper":
        logits = classify(network, validation.inputs)
        confidence = _confidence(logits.numpy(), validation.targets.numpy())
    return Learnt(network.eval(), spec, history, confidence)


def _confidence(logits: NDArray[np.float32], targets: NDArray[np.int64]) -> Confidence:
    """A model that only guesses answers unknown, always."""
    recall, luck = recall_and_luck(targets, logits.argmax(1))
    if recall < luck and len(targets) >= ENOUGH_TO_CONDEMN:
        return Confidence(temperature=100, threshold=1)
    return fit_confidence(logits, targets)


def _starting_point(
    dataset: Dataset, examples: Sequence[Example], configuration: Configuration, origin: Run | None
) -> tuple[Network, InputSpec]:
    if origin:
        return origin.load_network(), adapt_spec(origin, dataset, examples)
    recipe = configuration.recipe
    spec = fit_spec(dataset, examples, paper=recipe.paper)
    columns = spec.features.columns
    edge = min(recipe.trimmed_edge, len(columns) // 16)
    columns = columns[edge : len(columns) - edge]
    features = replace(recipe.features, columns=columns)
    if features.has_phase_steps and not dataset.has_phase:
        features = replace(features, signal="amplitude")
    spec = replace(spec, features=features)
    torch.manual_seed(configuration.seed)
    network = build_network(configuration.model, spec, configuration.settings, configuration.own)
    network.load_starting_weights()
    return network, spec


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


def _with_rehearsal(new: TensorSet, origin: Run, network: Network) -> TensorSet:
    """Add the training windows that the run kept, and repeat the new ones to weigh as much."""
    windows, labels = origin.samples("calibration")
    old = network.front_end(torch.from_numpy(extract(windows, origin.description.spec.features)))
    repeats = math.ceil(len(old) / len(new.targets))
    return _joined([TensorSet(old, torch.from_numpy(labels)), *[new] * repeats])


def _fragments(
    dataset: Dataset, examples: Sequence[Example], spec: InputSpec, count: int, seed: int
) -> Iterator[Tensor]:
    for first in range(0, count, FRAGMENT_BATCH):
        size = min(FRAGMENT_BATCH, count - first)
        yield torch.from_numpy(fragment_features(dataset, examples, spec, size, seed + first))


def _of_no_class(features: Tensor) -> TensorSet:
    return TensorSet(features, torch.full([len(features)], NO_CLASS))


def _joined(parts: Sequence[TensorSet]) -> TensorSet:
    return TensorSet(*map(torch.cat, zip(*parts, strict=True)))
