"""The results as tables of text, for the terminal and the report alike. Scores are in percent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from csi_edge.training.evaluation.results import HEADLINE

Result = dict[str, Any]


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def describe(document: dict[str, Any]) -> str:
    return (
        f"{document['data']}: {document['windows']} {'simulated ' * document['simulated']}windows, "
        f"{len(document['labels'])} classes, {document['protocol']}; mean ± deviation in percent"
    )


def overview(results: Sequence[Result]) -> Table:
    rows = [
        [
            result["name"],
            f"{result['parameters']:,}",
            *(_spread(result, name) for name in HEADLINE),
            _spread(result, "latency_ms", scale=1, digits=2),
        ]
        for result in results
    ]
    return Table(
        ["model", "parameters", "accuracy", "precision", "recall", "F1", "latency, ms"], rows
    )


def per_class(result: Result) -> Table:
    rows = [
        [label, *(_spread(scores, name) for name in ("precision", "recall", "f1"))]
        for label, scores in result["per_class"].items()
    ]
    return Table([result["name"], "precision", "recall", "F1"], rows)


def recall_by_fold(results: Sequence[Result], labels: Sequence[str]) -> Table:
    def recall(fold: Result, label: str) -> str:
        scores = fold["per_class"].get(label)
        return f"{100 * scores['recall']:.1f}" if scores and scores["windows"] else "-"

    rows = [
        [
            f"{result['name']}, {fold['name']}",
            *(recall(fold, label) for label in labels),
            f"{100 * fold['accuracy']:.1f}",
        ]
        for result in results
        for fold in result["folds"]
    ]
    return Table(["recall", *labels, "accuracy"], rows)


def accuracy_by(results: Sequence[Result], field: str) -> Table:
    values = list(results[0]["folds"][0]["accuracy_by"][field])
    rows = []
    for result in results:
        folds = [fold["accuracy_by"][field] for fold in result["folds"]]
        means = (sum(fold[value] for fold in folds) / len(folds) for value in values)
        rows.append([result["name"], *(f"{100 * mean:.1f}" for mean in means)])
    return Table([f"accuracy by {field}", *values], rows)


def degradations(result: Result) -> Table:
    named = {"clean": result} | {
        f"{entry['kind'].replace('_', ' ')} {entry['level']:g}": entry
        for entry in result["degradations"]
    }
    rows = [
        [
            name,
            _spread(entry, "accuracy"),
            _spread(entry, "macro_f1"),
            f"{100 * (entry['accuracy'] - result['accuracy']):+.1f}",
        ]
        for name, entry in named.items()
    ]
    return Table([result["name"], "accuracy", "F1", "change"], rows)


def _spread(scores: Result, name: str, scale: float = 100, digits: int = 1) -> str:
    figures = scores[name], scores[f"{name}_std"]
    return " ± ".join(f"{scale * figure:.{digits}f}" for figure in figures if figure is not None)
