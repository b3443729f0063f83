"""The results as tables of text, for the terminal and the report alike. Scores are in percent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from csi_edge.training.evaluation.results import HEADLINE, Findings, ModelResult
from csi_edge.training.predictions import ScoredWindow


class TextTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def describe(evaluation: Findings) -> str:
    return (
        f"{evaluation.data}: {evaluation.windows} {'simulated ' * evaluation.simulated}windows "
        f"of {evaluation.window}, {len(evaluation.labels)} classes, {evaluation.protocol}; "
        f"in percent, where chance is {100 * evaluation.chance:.1f}"
    )


def overview(results: Sequence[ModelResult]) -> TextTable:
    rows = [
        [
            result.name,
            f"{result.parameters:,}" if result.parameters else "-",
            *(_spread(vars(result), name) for name in HEADLINE),
            _spread(vars(result), "latency_ms", scale=1, digits=2),
        ]
        for result in results
    ]
    return TextTable(
        ["model", "parameters", "accuracy", "precision", "recall", "F1", "PyTorch ms"], rows
    )


def per_class(result: ModelResult, labels: Sequence[str]) -> TextTable:
    rows = []
    for label in labels:
        scores = result.per_class.get(label)
        if scores and scores["windows"]:
            figures = (_spread(scores, name) for name in ("precision", "recall", "f1"))
            rows.append([label, str(scores["windows"]), *figures])
        else:
            rows.append([label, "0", "-", "no test", "-"])
    return TextTable([result.name, "tested", "precision", "recall", "F1"], rows)


def predictions(windows: Sequence[ScoredWindow]) -> TextTable:
    rows = [
        [
            w.recording,
            f"{round(w.start, 1):.10g} to {round(w.stop, 1):.10g}",
            w.truth,
            w.answer,
            f"{w.confidence:.2f}",
            w.fold,
        ]
        for w in windows
    ]
    return TextTable(["recording", "window", "truth", "answer", "confidence", "fold"], rows)


def recall_by_fold(results: Sequence[ModelResult], labels: Sequence[str]) -> TextTable:
    def recall(fold: dict[str, Any], label: str) -> str:
        scores = fold["per_class"].get(label)
        return f"{100 * scores['recall']:.1f}" if scores and scores["windows"] else "-"

    rows = [
        [
            f"{result.name}, {fold['name']}",
            *(recall(fold, label) for label in labels),
            f"{100 * fold['accuracy']:.1f}",
        ]
        for result in results
        for fold in result.folds
    ]
    return TextTable(["recall", *labels, "accuracy"], rows)


def accuracy_by(results: Sequence[ModelResult], field: str) -> TextTable:
    values = list(results[0].folds[0]["accuracy_by"][field])
    rows = []
    for result in results:
        folds = [fold["accuracy_by"][field] for fold in result.folds]
        means = (sum(fold[value] for fold in folds) / len(folds) for value in values)
        rows.append([result.name, *(f"{100 * mean:.1f}" for mean in means)])
    return TextTable([f"accuracy by {field}", *values], rows)


def degradations(result: ModelResult) -> TextTable:
    named = {"clean": vars(result)} | {
        f"{entry['kind'].replace('_', ' ')} {entry['level']:g}": entry
        for entry in result.degradations
    }
    rows = [
        [
            name,
            _spread(entry, "accuracy"),
            _spread(entry, "macro_f1"),
            f"{100 * (entry['accuracy'] - result.accuracy):+.1f}",
        ]
        for name, entry in named.items()
    ]
    return TextTable([result.name, "accuracy", "F1", "change"], rows)


def _spread(scores: dict[str, Any], name: str, scale: float = 100, digits: int = 1) -> str:
    figures = scores[name], scores[f"{name}_std"]
    return " ± ".join(f"{scale * figure:.{digits}f}" for figure in figures if figure is not None)
