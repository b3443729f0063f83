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
            *(_percent(result, name) for name in HEADLINE),
            f"{result['latency_ms']:.2f} ± {result['latency_ms_std']:.2f}",
        ]
        for result in results
    ]
    return Table(
        ["model", "parameters", "accuracy", "precision", "recall", "F1", "latency, ms"], rows
    )


def per_class(result: Result) -> Table:
    rows = [
        [label, *(_percent(scores, name) for name in ("precision", "recall", "f1"))]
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
            _percent(entry, "accuracy"),
            _percent(entry, "macro_f1"),
            f"{100 * (entry['accuracy'] - result['accuracy']):+.1f}",
        ]
        for name, entry in named.items()
    ]
    return Table([result["name"], "accuracy", "F1", "change"], rows)


def _percent(scores: Result, name: str) -> str:
    return f"{100 * scores[name]:.1f} ± {100 * scores[f'{name}_std']:.1f}"
