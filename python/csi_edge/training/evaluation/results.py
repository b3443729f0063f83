"""What one fold yields, and the means and deviations over a candidate's folds."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, stdev
from typing import Any

import numpy as np

from csi_edge.training.evaluation.studies import Candidate
from csi_edge.training.history import Epoch, kept_epoch
from csi_edge.training.metrics import Scores

HEADLINE = ("accuracy", "macro_precision", "macro_recall", "macro_f1")


@dataclass(frozen=True)
class Degraded:
    kind: str
    level: float
    accuracy: float
    macro_f1: float


@dataclass(frozen=True)
class GateView:
    """A test window's first channel, coarsened, and the gate's weight along it."""

    label: str
    packets: int
    subcarriers: int
    features: list[list[float]]  # [frequency][time]
    weights: list[float]


@dataclass(frozen=True)
class FoldResult:
    name: str
    seed: int
    parameters: int
    latency_ms: float
    scores: Scores
    accuracy_by: dict[str, dict[str, float]]  # group field -> value -> accuracy
    degraded: list[Degraded]
    history: list[Epoch]
    gates: list[GateView]
    warnings: list[str]


def summarize(candidate: Candidate, folds: Sequence[FoldResult]) -> dict[str, Any]:
    """One entry of the JSON's `results`. Beside each mean NAME stands NAME_std, if folds > 1."""
    configuration = candidate.configuration
    summary: dict[str, Any] = {
        "model": configuration.model,
        "variant": candidate.variant,
        "name": candidate.name,
        "recipe": configuration.recipe_name,
        "parameters": round(fmean(fold.parameters for fold in folds)),  # folds may differ in mask
    }
    summary |= _spreads([fold.scores for fold in folds], HEADLINE)
    summary |= _spreads(folds, ["latency_ms"])
    labels = sorted({label for fold in folds for label in fold.scores.per_class})
    summary["per_class"] = {
        label: _spreads(
            [fold.scores.per_class[label] for fold in folds if label in fold.scores.per_class],
            ["precision", "recall", "f1"],
        )
        for label in labels
    }
    summary["confusion"] = np.sum([fold.scores.confusion for fold in folds], axis=0).tolist()
    summary["degradations"] = [
        {"kind": same[0].kind, "level": same[0].level, **_spreads(same, ["accuracy", "macro_f1"])}
        for same in zip(*(fold.degraded for fold in folds), strict=True)
    ]
    summary["settings"] = asdict(configuration.settings)
    summary["schedule"] = asdict(configuration.recipe.schedule)
    summary["folds"] = [
        {
            "name": fold.name,
            "seed": fold.seed,
            **asdict(fold.scores),
            "accuracy_by": fold.accuracy_by,
            "epochs": len(fold.history),
            "best_epoch": kept_epoch(fold.history, candidate.configuration.recipe.schedule).number,
        }
        for fold in folds
    ]
    return summary


def _spreads(items: Sequence[object], names: Iterable[str]) -> dict[str, float | None]:
    spreads: dict[str, float | None] = {}
    for name in names:
        values = [getattr(item, name) for item in items]
        spreads[name] = fmean(values)
        spreads[f"{name}_std"] = stdev(values) if len(values) > 1 else None
    return spreads
