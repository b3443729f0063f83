"""From a split of a data set to a trained network: the one path of `csi-train` and `csi-eval`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.datasets.fitting import fit_spec
from csi_edge.errors import InputError
from csi_edge.features.spec import InputSpec
from csi_edge.models.registry import build_network
from csi_edge.training.checkpoint import Checkpoint
from csi_edge.training.configuration import Configuration
from csi_edge.training.history import Epoch
from csi_edge.training.metrics import Scores, score
from csi_edge.training.splits import Split
from csi_edge.training.trainer import INFERENCE_BATCH, Labelled, Progress, Trainer, infer


@dataclass(frozen=True)
class Learnt:
    network: nn.Module
    spec: InputSpec
    history: list[Epoch]

    def batches(self, dataset: Dataset, examples: Sequence[Example]) -> Iterator[Tensor]:
        for first in range(0, len(examples), INFERENCE_BATCH):
            yield torch.from_numpy(
                dataset.features(examples[first : first + INFERENCE_BATCH], self.spec)
            )

    def score(self, dataset: Dataset, examples: Sequence[Example]) -> Scores:
        predicted = infer(self.network, self.batches(dataset, examples)).argmax(1).numpy()
        return score(dataset.targets(examples, self.spec), predicted, self.spec.labels)


def learn(
    dataset: Dataset,
    split: Split,
    configuration: Configuration,
    device: torch.device,
    checkpoint: Checkpoint | None = None,
    progress: Progress = "none",
) -> Learnt:
    """Nothing here sees `split.test`, and the input description comes from `split.train` alone."""
    recipe = configuration.recipe
    spec = fit_spec(dataset, split.train, paper=recipe.paper)
    spec = replace(spec, features=replace(recipe.features, columns=spec.features.columns))
    torch.manual_seed(configuration.seed)
    network = build_network(
        configuration.model, spec.feature_shape, len(spec.labels), configuration.settings
    )
    train, validation = (
        Labelled(
            torch.from_numpy(dataset.features(part, spec)),
            torch.from_numpy(dataset.targets(part, spec)),
        )
        for part in (split.train, split.validation)
    )
    trainer = Trainer(network, recipe, train, validation, configuration.seed, device)
    try:
        return Learnt(network, spec, trainer.fit(checkpoint, progress))
    except torch.OutOfMemoryError as error:
        raise InputError(f"the {device} device is out of memory; lower --batch-size") from error
