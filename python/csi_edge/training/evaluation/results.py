"""What one fold yields, and the means and deviations over each model's folds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, stdev
from typing import Any

import numpy as np

from csi_edge.training.evaluation.studies import Candidate
from csi_edge.training.metrics import ClassScores, Epoch, Scores, kept_epoch
from csi_edge.training.predictions import ScoredWindow

HEADLINE = ("accuracy", "macro_precision", "macro_recall", "macro_f1")


@dataclass(frozen=True)
class DegradedScore:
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
    degraded: list[DegradedScore]
    history: list[Epoch]
    gates: list[GateView]
    predictions: tuple[ScoredWindow, ...]
    warnings: list[str]


@dataclass(frozen=True, repr=False)
class ModelResult:
    """One model's means over its folds, from 0 to 1. A NAME_std is None for a single fold."""

    model: str
    variant: str
    name: str
    recipe: str
    parameters: int  # 0 for a scikit-learn classifier
    accuracy: float
    accuracy_std: float | None
    macro_precision: float
    macro_precision_std: float | None
    macro_recall: float
    macro_recall_std: float | None
    macro_f1: float
    macro_f1_std: float | None
    latency_ms: float
    latency_ms_std: float | None
    per_class: dict[str, dict[str, Any]]
    confusion: list[list[int]]  # [true][predicted], summed over the folds
    degradations: list[dict[str, Any]]
    settings: dict[str, Any]
    schedule: dict[str, Any]
    folds: list[dict[str, Any]]
    predictions: list[ScoredWindow]
    histories: list[list[Epoch]]  # of each fold
    gates: list[GateView]  # of the first fold

    @property
    def wrong(self) -> list[ScoredWindow]:
        """The surest mistakes first, which is where wrong labels show."""
        mistakes = (window for window in self.predictions if not window.right)
        return sorted(mistakes, key=lambda window: -window.confidence)

    def to_json(self) -> dict[str, Any]:
        entries = {k: each for k, each in vars(self).items() if k not in ("histories", "gates")}
        return entries | {"predictions": list(map(asdict, self.predictions))}

    def __repr__(self) -> str:
        spread = "" if self.accuracy_std is None else f" ± {self.accuracy_std:.3f}"
        return f"<{self.name}: accuracy {self.accuracy:.3f}{spread}, F1 {self.macro_f1:.3f}>"


@dataclass(frozen=True, repr=False)
class Findings:
    """All models' results on one data set, and how they were obtained."""

    data: str
    simulated: bool
    windows: int
    window: str  # its length, in words
    labels: list[str]
    protocol: str
    field: str | None  # whose values were the test sets
    chance: float  # the accuracy of always answering the commonest class
    cautions: list[str]
    results: list[ModelResult]  # in the order of the models

    def to_json(self) -> dict[str, Any]:
        """What csi-eval --json prints."""
        return vars(self) | {"results": [result.to_json() for result in self.results]}


def summarize(candidate: Candidate, folds: Sequence[FoldResult]) -> ModelResult:
    configuration = candidate.configuration
    schedule = configuration.recipe.schedule
    by_class = defaultdict(list)
    for fold in folds:
        for label, scores in fold.scores.per_class.items():
            by_class[label].append(scores)
    return ModelResult(
        model=configuration.model,
        variant=candidate.variant,
        name=candidate.name,
        recipe=configuration.recipe_name,
        parameters=round(fmean(fold.parameters for fold in folds)),  # folds may differ in mask
        **_spreads([fold.scores for fold in folds], HEADLINE),
        **_spreads(folds, ["latency_ms"]),
        per_class={label: _of_class(scores) for label, scores in sorted(by_class.items())},
        confusion=np.sum([fold.scores.confusion for fold in folds], axis=0).tolist(),
        degradations=[
            {"kind": same[0].kind, "level": same[0].level}
            | _spreads(same, ["accuracy", "macro_f1"])
            for same in zip(*(fold.degraded for fold in folds), strict=True)
        ],
        settings=asdict(configuration.settings),
        schedule=asdict(schedule),
        folds=[
            {
                "name": fold.name,
                "seed": fold.seed,
                **asdict(fold.scores),
                "accuracy_by": fold.accuracy_by,
                "epochs": len(fold.history),
                "best_epoch": kept_epoch(fold.history, schedule).number if fold.history else None,
            }
            for fold in folds
        ],
        predictions=[window for fold in folds for window in fold.predictions],
        histories=[fold.history for fold in folds],
        gates=folds[0].gates,
    )


def _of_class(folds: Sequence[ClassScores]) -> dict[str, Any]:
    """One class's scores over the folds. Its recall comes only from folds that test that class."""
    holding_it = [scores for scores in folds if scores.windows] or folds
    spreads = _spreads(folds, ["precision", "f1"]) | _spreads(holding_it, ["recall"])
    return spreads | {"windows": sum(scores.windows for scores in folds)}


def _spreads(items: Sequence[object], names: Iterable[str]) -> dict[str, Any]:
    spreads: dict[str, Any] = {}
    for name in names:
        values = [getattr(item, name) for item in items]
        spreads[name] = fmean(values)
        spreads[f"{name}_std"] = stdev(values) if len(values) > 1 else None
    return spreads
