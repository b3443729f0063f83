"""Candidates times splits: planning the folds, and gathering their results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from csi_edge.datasets.dataset import Dataset
from csi_edge.errors import blaming
from csi_edge.training.cautions import find_cautions
from csi_edge.training.evaluation.fold import Fold
from csi_edge.training.evaluation.results import FoldResult, summarize
from csi_edge.training.evaluation.runner import Runner
from csi_edge.training.evaluation.studies import Candidate
from csi_edge.training.fingerprint import code_digest, data_digest, fingerprint
from csi_edge.training.splits import Split, Splitter


@dataclass(frozen=True)
class Protocol:
    """`field` alone leaves each of its values out in turn; with `values`, those are the test."""

    folds: int = 5
    field: str | None = None
    values: Sequence[str] = ()
    repeats: int = 1  # with the following seeds

    def splits(self, splitter: Splitter) -> list[Split]:
        if self.field is None:
            return list(splitter.k_fold(self.folds))
        if self.values:
            return [splitter.held_out_values(self.field, self.values)]
        return list(splitter.leave_one_out(self.field))

    def __str__(self) -> str:
        if self.field is None:
            text = f"stratified {self.folds}-fold by recording"
        elif self.values:
            text = f"tested on {self.field}={','.join(self.values)}"
        else:
            text = f"leave one {self.field} out"
        return text if self.repeats == 1 else f"{text}, {self.repeats} seeds"


@dataclass(frozen=True)
class Comparison:
    document: dict[str, Any]  # what --json prints
    folds: dict[str, list[FoldResult]]  # by the candidate's name


def compare(
    dataset: Dataset, candidates: Sequence[Candidate], protocol: Protocol, runner: Runner
) -> Comparison:
    @cache
    def splits(validation_share: float, seed: int) -> list[Split]:
        with blaming(dataset.path):
            return protocol.splits(Splitter(dataset, validation_share, seed))

    digests = data_digest(dataset), code_digest()
    planned: dict[str, list[Fold]] = {candidate.name: [] for candidate in candidates}
    for candidate in candidates:
        for repeat in range(protocol.repeats):
            seeded = replace(candidate.configuration, seed=candidate.configuration.seed + repeat)
            for split in splits(seeded.recipe.schedule.validation_share, seeded.seed):
                planned[candidate.name].append(
                    Fold(fingerprint(split, seeded, *digests), split, seeded)
                )

    results = runner.run(dataset, [fold for folds in planned.values() for fold in folds])
    finished = {name: [results[fold.key] for fold in folds] for name, folds in planned.items()}
    first = candidates[0].configuration
    document = {
        "data": str(dataset.path),
        "simulated": dataset.simulated,
        "windows": len(dataset.examples),
        "labels": list(dataset.labels),
        "protocol": str(protocol),
        "cautions": find_cautions(
            splits(first.recipe.schedule.validation_share, first.seed), dataset.field_names
        ),
        "results": [summarize(candidate, finished[candidate.name]) for candidate in candidates],
    }
    return Comparison(document, finished)
