"""One fold: train, then measure everything that a report can show."""

import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

import torch
from torch.nn import functional

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.errors import CsiWarning, blaming
from csi_edge.models.mspoolnet import TemporalGate
from csi_edge.models.registry import count_parameters
from csi_edge.training.checkpoint import Checkpoint
from csi_edge.training.configuration import Configuration
from csi_edge.training.devices import choose_device, to_device, using_threads
from csi_edge.training.evaluation.degradation import DEGRADATIONS
from csi_edge.training.evaluation.results import DegradedScore, FoldResult, GateView
from csi_edge.training.learning import FittedModel, learn
from csi_edge.training.metrics import score
from csi_edge.training.predictions import ScoredWindow
from csi_edge.training.progress import Progress
from csi_edge.training.splits import Split
from csi_edge.training.trainer import infer

LATENCY_RUNS = 15
GATE_VIEWS = 4
VIEW_SIZE = (40, 120)  # frequency, time

# PyTorch's generator belongs to the process, so a Dask worker's threads must take turns.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Fold:
    key: str
    model: str  # as the results name it
    split: Split
    configuration: Configuration


def run_fold(
    dataset: Dataset,
    fold: Fold,
    device: str,
    threads: int | None,
    checkpoint: Checkpoint | None = None,
    progress: Progress | None = None,
) -> tuple[str, FoldResult]:
    """The result comes with the fold's key, since folds finish in any order."""
    test, seed = fold.split.test, fold.configuration.seed
    with _ONE_AT_A_TIME, using_threads(threads), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CsiWarning)
        with blaming(f"{fold.model}, {fold.split.name}"):
            fitted = learn(
                dataset, fold.split, fold.configuration, choose_device(device), checkpoint, progress
            )
        scores, predictions = fitted.test(dataset, fold.split, seed)
        return fold.key, FoldResult(
            name=fold.split.name,
            seed=seed,
            parameters=count_parameters(fitted.network),
            latency_ms=_latency_ms(fitted, next(fitted.batches(dataset, test[:1]))),
            scores=scores,
            accuracy_by=_accuracy_by_field(predictions, dataset.field_names),
            degraded=_degraded(fitted, dataset, test, seed),
            history=fitted.history,
            gates=_gate_views(fitted, dataset, test),
            predictions=predictions,
            warnings=sorted({str(w.message) for w in caught if w.category is CsiWarning}),
        )


def _degraded(
    fitted: FittedModel, dataset: Dataset, test: Sequence[Example], seed: int
) -> list[DegradedScore]:
    generator, answers = torch.Generator().manual_seed(seed), defaultdict(list)
    for batch in fitted.batches(dataset, test):
        for kind, degradation in DEGRADATIONS.items():
            for level in degradation.levels:
                damaged = degradation.apply(batch, level, generator)
                answers[kind, level].append(infer(fitted.network, [damaged]).argmax(1))
    truth, labels = dataset.targets(test, fitted.spec), fitted.spec.labels
    found = {key: score(truth, torch.cat(each).numpy(), labels) for key, each in answers.items()}
    return [DegradedScore(*key, each.accuracy, each.macro_f1) for key, each in found.items()]


@torch.no_grad()
def _latency_ms(fitted: FittedModel, window: torch.Tensor) -> float:
    """As in the paper: the forward pass alone, without preprocessing or copies to the device."""
    network, times = fitted.network, []
    window = to_device(window, network)
    for _ in range(LATENCY_RUNS):
        start = time.perf_counter()
        network(window)
        if network.device.type != "cpu":
            torch.accelerator.synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * median(times)


def _accuracy_by_field(
    predictions: Sequence[ScoredWindow], fields: Sequence[str]
) -> dict[str, dict[str, float]]:
    outcomes: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for window in predictions:
        for field in fields:
            outcomes[field][window.fields.get(field, "")].append(window.right)
    return {
        field: {value: fmean(found) for value, found in sorted(values.items())}
        for field, values in outcomes.items()
    }


def _gate_views(fitted: FittedModel, dataset: Dataset, test: Sequence[Example]) -> list[GateView]:
    gate = next((m for m in fitted.network.modules() if isinstance(m, TemporalGate)), None)
    if gate is None:
        return []
    shown = list({example.label: example for example in test}.values())[:GATE_VIEWS]
    batch = next(fitted.batches(dataset, shown))
    outputs = []
    with gate.register_forward_hook(lambda _, __, output: outputs.append(output)):
        infer(fitted.network, [batch])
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
