"""Models times splits: planning the folds, and gathering their results."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache as remembered
from itertools import zip_longest
from pathlib import Path
from typing import Any

from csi_edge.atomic import holding
from csi_edge.datasets.dataset import Dataset
from csi_edge.datasets.entries import field_name
from csi_edge.datasets.fitting import fit_spec
from csi_edge.datasets.loading import as_dataset
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import CsiWarning, InputError, blaming, needs_extra
from csi_edge.training.cautions import find_cautions
from csi_edge.training.configuration import named_changes
from csi_edge.training.evaluation.results import summarize
from csi_edge.training.evaluation.studies import Candidate, list_candidates
from csi_edge.training.metrics import chance_level
from csi_edge.training.splits import Split, Splitter, field_values, given_parts

with needs_extra("train"):
    from csi_edge.training.checkpoint import code_digest, data_digest, fingerprint
    from csi_edge.training.evaluation import report
    from csi_edge.training.evaluation.fold import Fold
    from csi_edge.training.evaluation.report import Evaluation
    from csi_edge.training.evaluation.runner import FoldRunner

FOLDS = 5


@dataclass(frozen=True)
class TestPlan:
    """`field` alone leaves each of its values out in turn; with `values`, those are the test.

    With neither folds nor a field, the data set's own test set is used.
    """

    folds: int | None
    field: str | None
    values: Sequence[str]
    repeats: int  # with the following seeds

    def splits(self, splitter: Splitter) -> list[Split]:
        if self.field is None:
            return (
                [splitter.held_out()] if self.folds is None else list(splitter.k_fold(self.folds))
            )
        if self.values:
            return [splitter.held_out_values(self.field, self.values)]
        return list(splitter.leave_one_out(self.field))

    def __str__(self) -> str:
        if self.values:
            text = f"tested on {self.field}={','.join(self.values)}"
        elif self.field:
            text = f"leave one {self.field} out"
        elif self.folds:
            text = f"stratified {self.folds}-fold by recording"
        else:
            text = "tested on the data set's own split"
        return text if self.repeats == 1 else f"{text}, {self.repeats} seeds"


def evaluate(
    data: Dataset | str | Path,
    models: object = (),
    *,
    folds: int | None = None,
    leave_out: str | None = None,
    test_on: str | None = None,
    repeats: int = 1,
    study: str | None = None,
    recipe: str = "default",
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    settings: Mapping[str, object] | None = None,
    options: DataOptions | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    cache: str | Path | None = None,
    fresh: bool = False,
    progress: bool = True,
    **data_options: Any,
) -> Evaluation:
    """Train and test each model on the same splits, as csi-eval does.

    `models` is a list, or a dict that gives them names. A model is one of our names, your own
    nn.Module class, built as Class(shape, classes), or a scikit-learn classifier. Give one of
    `folds`, `leave_out="FIELD"` and `test_on="FIELD=VALUE"`; the default is the data set's test
    folder, or else 5 folds. `out` is an .html file or a folder, as in `Evaluation.save`.
    """
    changes = named_changes(
        settings, epochs=epochs, batch_size=batch_size, learning_rate=learning_rate
    )
    candidates = list_candidates(models, study, recipe, changes, seed)
    if sum(each is not None for each in (folds, leave_out, test_on)) > 1:
        raise InputError("give only one of folds, leave_out and test_on")
    if min(repeats, jobs) < 1:
        raise InputError("repeats and jobs must be 1 or more")
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    kept_in = Path(cache or user_cache / "csi-edge" / "folds")
    runner = FoldRunner(kept_in, jobs, scheduler, device, threads, fresh, progress)
    with ExitStack() as stack:
        if out is not None:  # checked now, and not after hours of training
            if not report.is_page(Path(out)):
                stack.enter_context(holding(Path(out)))
            report.check_free(Path(out), overwrite)
        dataset = as_dataset(data, (options or DataOptions()).with_keywords(data_options))
        with blaming(dataset.path):
            field, values = (leave_out, []) if test_on is None else field_values(test_on)
            if field is not None:
                field = field_name(field, dataset.field_names)
            elif folds is None and not given_parts(dataset):
                folds = FOLDS
        evaluation = compare(dataset, candidates, TestPlan(folds, field, values, repeats), runner)
        for caution in evaluation.cautions:
            warnings.warn(caution, CsiWarning, stacklevel=2)
        if out is not None:
            report.write_report(evaluation, Path(out), overwrite)
    return evaluation


def compare(
    dataset: Dataset, candidates: Sequence[Candidate], plan: TestPlan, runner: FoldRunner
) -> Evaluation:
    @remembered
    def splits(validation_share: float, seed: int) -> list[Split]:
        with blaming(dataset.path):
            return plan.splits(Splitter(dataset, validation_share, seed))

    digests = data_digest(dataset), code_digest()
    planned: list[list[Fold]] = [[] for _ in candidates]
    for candidate, folds in zip(candidates, planned, strict=True):
        for repeat in range(plan.repeats):
            seeded = replace(candidate.configuration, seed=candidate.configuration.seed + repeat)
            for split in splits(seeded.recipe.schedule.validation_share, seeded.seed):
                told_apart = (candidate.name,) if seeded.own is not None else ()
                key = fingerprint(split, seeded, *digests, *told_apart)
                folds.append(Fold(key, candidate.name, split, seeded))

    # The models take turns, so a broken one fails early, and the pace tells the time left.
    finished = runner.run(
        dataset, [fold for turn in zip_longest(*planned) for fold in turn if fold]
    )
    results = [
        summarize(candidate, [finished[fold.key] for fold in folds])
        for candidate, folds in zip(candidates, planned, strict=True)
    ]
    first = candidates[0].configuration
    return Evaluation(
        data=str(dataset.path),
        simulated=dataset.simulated,
        windows=len(dataset),
        window=fit_spec(dataset).window,
        labels=list(dataset.labels),
        protocol=str(plan),
        field=plan.field,
        chance=chance_level(results[0].confusion),
        cautions=find_cautions(splits(first.recipe.schedule.validation_share, first.seed), dataset),
        results=results,
    )
