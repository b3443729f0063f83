"""Everything that csi-bench finds out about a model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from csi_edge.bench import layers
from csi_edge.bench.check_set import find_check_set
from csi_edge.bench.latency import Timing
from csi_edge.bench.layers import LayerLoss, layer_losses
from csi_edge.bench.parity import Logits, Parity, score
from csi_edge.datasets.dataset import Dataset
from csi_edge.datasets.leakage import overlapping
from csi_edge.datasets.loading import load_dataset
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import InputError, blaming
from csi_edge.features.spec import InputSpec
from csi_edge.runtime import Model, NetworkModel, load
from csi_edge.runtime.container import SUFFIXES, Format, float_twin
from csi_edge.runtime.description import ModelDescription

_BATCH = 8


@dataclass(frozen=True)
class Quality:
    """`scores` holds, where there are such windows and the most telling first:

    unseen, seen: recordings of a data set, by whether the model was trained on them.
    held_out: the check set that csi-export left beside the model.
    """

    scores: dict[str, Parity] = field(default_factory=dict)
    layers: list[LayerLoss] = field(default_factory=list)


@dataclass(frozen=True)
class ModelReport:
    path: Path
    format: Format
    description: ModelDescription
    size_bytes: int
    timing: Timing
    quality: Quality
    failures: list[str]


class DatasetCache:
    """Decodes a data set once for a row of models that take the same input."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._last: tuple[DataOptions, InputSpec, Dataset] | None = None

    def load(self, options: DataOptions, spec: InputSpec) -> Dataset:
        if self._last is None or self._last[:2] != (options, spec):
            self._last = options, spec, load_dataset(self.path, options, spec)
        return self._last[2]


def model_paths(arguments: Sequence[Path]) -> Iterator[Path]:
    """An export folder stands for the models in it."""
    for path in arguments:
        if not path.is_dir():
            yield path
            continue
        found = [
            file
            for suffix in SUFFIXES.values()
            for file in sorted(path.glob(f"[!.]*{suffix}"), key=lambda file: file.stem)
        ]
        if not found:
            raise InputError(f"{path}: holds no model file; csi-export writes them")
        yield from found


def check_set_quality(model: Model) -> Quality:
    if (checks := find_check_set(model)) is None:
        return Quality()
    scores = score(model.class_scores(checks.windows), checks.labels, checks.logits)
    return Quality({"held_out": scores}, _layers(model, find_twin(model), checks.windows))


def data_quality(model: Model, data: DatasetCache, options: DataOptions) -> Quality:
    dataset, twin = data.load(options, model.spec), find_twin(model)
    hashes, positions = set(model.description.training_hashes), range(len(dataset))
    trained_on = (i for i, example in enumerate(dataset.examples) if example.recording in hashes)
    seen = overlapping(dataset.extents, positions, trained_on)  # also clips and other views of them
    parts = {
        "unseen": [dataset.examples[i] for i in positions if i not in seen],
        "seen": [dataset.examples[i] for i in positions if i in seen],
    }
    scores = {}
    for name, examples in parts.items():
        if examples:
            with blaming(data.path):
                labels = dataset.targets(examples, model.spec)
            logits = _in_batches(dataset.windows, examples, model)
            reference = _in_batches(dataset.windows, examples, twin) if twin else None
            scores[name] = score(logits, labels, reference)
    examples = parts["unseen"] or parts["seen"]
    windows = dataset.windows(examples[:: -(-len(examples) // layers.WINDOWS)], model.spec)
    return Quality(scores, _layers(model, twin, windows))


def find_twin(model: Model) -> Model | None:
    """An int8 model's float twin, unless the file of that name came from other weights."""
    path = float_twin(model.path)
    if model.description.precision == "float32" or not path.is_file():
        return None
    twin = load(path)
    return twin if twin.description.weights_hash == model.description.weights_hash else None


def _layers(model: Model, twin: Model | None, windows: NDArray[Any]) -> list[LayerLoss]:
    if isinstance(model, NetworkModel) and isinstance(twin, NetworkModel):
        return layer_losses(model, twin, windows)
    return []


def _in_batches(
    read: Callable[..., NDArray[Any]], examples: Sequence[object], model: Model
) -> Logits:
    starts = tqdm(range(0, len(examples), _BATCH), model.path.name, leave=False, disable=None)
    return np.concatenate(
        [model.class_scores(read(examples[start : start + _BATCH], model.spec)) for start in starts]
    )
