"""One fold: train, then measure everything that a report can show."""

import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.errors import CsiWarning, blaming
from csi_edge.models.mspoolnet import TemporalGate
from csi_edge.models.registry import count_parameters
from csi_edge.training.checkpoint import Checkpoint
from csi_edge.training.configuration import Configuration
from csi_edge.training.devices import choose_device
from csi_edge.training.evaluation.degradation import DEGRADATIONS
from csi_edge.training.evaluation.results import Degraded, FoldResult, GateView
from csi_edge.training.learning import Learnt, learn
from csi_edge.training.metrics import score
from csi_edge.training.splits import Split
from csi_edge.training.trainer import Progress, infer

LATENCY_RUNS = 15
GATE_VIEWS = 4
VIEW_SIZE = (40, 120)  # frequency, time

# PyTorch's generator belongs to the process, so a Dask worker's threads must take turns.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Fold:
    key: str
    split: Split
    configuration: Configuration


def run_fold(
    dataset: Dataset,
    fold: Fold,
    device: str,
    threads: int | None,
    checkpoint: Checkpoint | None = None,
    progress: Progress = "none",
) -> tuple[str, FoldResult]:
    """The result comes with the fold's key, since folds finish in any order."""
    test, seed = fold.split.test, fold.configuration.seed
    with _ONE_AT_A_TIME, warnings.catch_warnings(record=True) as caught:
        if threads:
            torch.set_num_threads(threads)
        warnings.simplefilter("always", CsiWarning)
        with blaming(f"{fold.configuration.model}, {fold.split.name}"):
            learnt = learn(
                dataset, fold.split, fold.configuration, choose_device(device), checkpoint, progress
            )
        truth = dataset.targets(test, learnt.spec)
        predicted, degraded = _predict(learnt, dataset, test, seed)
        degraded_scores = {key: score(truth, p, learnt.spec.labels) for key, p in degraded.items()}
        return fold.key, FoldResult(
            name=fold.split.name,
            seed=seed,
            parameters=count_parameters(learnt.network),
            latency_ms=_latency_ms(learnt, next(learnt.batches(dataset, test[:1]))),
            scores=score(truth, predicted, learnt.spec.labels),
            accuracy_by=_accuracy_by_field(dataset, test, (truth == predicted).tolist()),
            degraded=[Degraded(*key, s.accuracy, s.macro_f1) for key, s in degraded_scores.items()],
            history=learnt.history,
            gates=_gate_views(learnt, dataset, test),
            warnings=sorted({str(w.message) for w in caught if w.category is CsiWarning}),
        )


def _predict(
    learnt: Learnt, dataset: Dataset, test: Sequence[Example], seed: int
) -> tuple[NDArray[np.int64], dict[tuple[str, float], NDArray[np.int64]]]:
    """The classes predicted for the clean windows, and under each (degradation, level)."""
    generator = torch.Generator().manual_seed(seed)
    clean, degraded = [], defaultdict(list)
    for batch in learnt.batches(dataset, test):
        clean.append(infer(learnt.network, [batch]).argmax(1))
        for kind, degradation in DEGRADATIONS.items():
            for level in degradation.levels:
                damaged = degradation.apply(batch, level, generator)
                degraded[kind, level].append(infer(learnt.network, [damaged]).argmax(1))
    return torch.cat(clean).numpy(), {key: torch.cat(p).numpy() for key, p in degraded.items()}


def _latency_ms(learnt: Learnt, window: torch.Tensor) -> float:
    """As in the paper: one window through the network in PyTorch, without preprocessing."""
    times = []
    for _ in range(LATENCY_RUNS):
        start = time.perf_counter()
        infer(learnt.network, [window])
        times.append(time.perf_counter() - start)
    return 1e3 * median(times)


def _accuracy_by_field(
    dataset: Dataset, test: Sequence[Example], hits: list[bool]
) -> dict[str, dict[str, float]]:
    outcomes: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for example, hit in zip(test, hits, strict=True):
        for field in dataset.field_names:
            outcomes[field][example.fields.get(field, "")].append(hit)
    return {
        field: {value: fmean(found) for value, found in sorted(values.items())}
        for field, values in outcomes.items()
    }


def _gate_views(learnt: Learnt, dataset: Dataset, test: Sequence[Example]) -> list[GateView]:
    gate = next((m for m in learnt.network.modules() if isinstance(m, TemporalGate)), None)
    if gate is None:
        return []
    shown = list({example.label: example for example in test}.values())[:GATE_VIEWS]
    batch = next(learnt.batches(dataset, shown))
    outputs = []
    with gate.register_forward_hook(lambda _, __, output: outputs.append(output)):
        infer(learnt.network, [batch])
    _, _, packets, subcarriers = batch.shape
    size = min(VIEW_SIZE[0], subcarriers), min(VIEW_SIZE[1], packets)
    pictures = functional.adaptive_avg_pool2d(batch[:, 0].transpose(1, 2), size)
    return [
        GateView(
            example.label,
            packets,
            subcarriers,
            picture.double().round(decimals=3).tolist(),
            weights.tolist(),
        )
        for example, picture, weights in zip(shown, pictures, outputs[0], strict=True)
    ]
