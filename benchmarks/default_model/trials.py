"""Training runs that are kept between calls, and their answers on test windows."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.export.native import NativeGraph
from csi_edge.export.pipeline import describe
from csi_edge.features.extract import extract
from csi_edge.runtime import Model, load
from csi_edge.training.configuration import Configuration
from csi_edge.training.new_run import train_run
from csi_edge.training.run import DESCRIPTION, Run, load_run
from csi_edge.training.splits import Split

Figures = Mapping[str, float]
_SECONDS = "cpu_seconds.txt"


@dataclass(frozen=True)
class Trial:
    run: Run
    windows: NDArray[Any]  # raw
    truth: NDArray[np.int64]  # -1 for a class that the run does not know

    @staticmethod
    def of(run: Run, dataset: Dataset, examples: Sequence[Example]) -> "Trial":
        spec = run.description.spec
        places = {label: place for place, label in enumerate(spec.labels)}
        truth = np.array([places.get(example.label, -1) for example in examples])
        return Trial(run, dataset.windows(examples, spec), truth)

    @cached_property
    def probabilities(self) -> NDArray[np.float32]:
        return self.model("float32").unchecked_probabilities(self.windows)

    @property
    def answers(self) -> NDArray[np.intp]:
        return np.asarray(self.probabilities.argmax(1))

    @property
    def right(self) -> NDArray[np.bool_]:
        return np.asarray(self.answers == self.truth)

    @property
    def confidence(self) -> NDArray[np.float32]:
        return np.asarray(self.probabilities.max(1))

    @property
    def rejected(self) -> NDArray[np.bool_]:
        return self.confidence < self.run.description.confidence.threshold

    @property
    def answered_right(self) -> NDArray[np.bool_]:
        """What a user gets, for whom `unknown` is no right answer."""
        return self.right & ~self.rejected

    @property
    def right_in_int8(self) -> NDArray[np.bool_]:
        return np.asarray(self.model("int8").logits(self.windows).argmax(1) == self.truth)

    def model(self, precision: str) -> Model:
        """In the native engine."""
        about, path = describe(self.run), self.run.folder / f"{precision}.csi"
        if not path.exists():
            calibration = None
            if precision == "int8":
                calibration = extract(self.run.samples("calibration").windows, about.spec.features)
            graph = NativeGraph(self.run.load_network(), about.spec.feature_shape)
            path.write_bytes(graph.to_file(about, calibration))
        return load(path)

    @property
    def training_seconds(self) -> float:
        return float((self.run.folder / _SECONDS).read_text())


def train(
    work: Path,
    dataset: Dataset,
    split: Split,
    configuration: Configuration,
    origin: Run | None = None,
) -> Run:
    """As csi-train does. A run that `work` already holds is not trained again."""
    name = f"{configuration.model} {split.name} seed {configuration.seed}"
    folder = work / re.sub(r"\W+", "_", name)
    if not (folder / DESCRIPTION).exists():
        started = time.process_time()
        train_run(folder, dataset, split, configuration, torch.device("cpu"), origin=origin)
        (folder / _SECONDS).write_text(str(time.process_time() - started))
    return load_run(folder)


def pooled(trials: Sequence[Trial], measure: str) -> NDArray[Any]:
    return np.concatenate([getattr(trial, measure) for trial in trials])


def calibration_error(confidence: NDArray[np.float32], right: NDArray[np.bool_]) -> float:
    """The mean gap between confidence and accuracy, in ten bins of equal width."""
    bins = np.minimum(10 * confidence, 9).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))
