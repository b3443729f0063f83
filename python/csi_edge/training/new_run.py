"""Training into a run folder, or continuing the unfinished training that it holds."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from csi_edge.atomic import holding
from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.datasets.leakage import split_groups
from csi_edge.datasets.loading import as_dataset
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import CsiWarning, InputError, blaming, needs_extra
from csi_edge.features.spec import InputSpec
from csi_edge.models.registry import count_parameters, default_model, is_classifier
from csi_edge.runtime.confidence import Confidence
from csi_edge.schema import from_json
from csi_edge.training import run
from csi_edge.training.adaptation import (
    can_hold_out,
    configure_adaptation,
    covers_all,
    kept_of_both,
    windows_to_keep,
)
from csi_edge.training.cautions import find_cautions
from csi_edge.training.configuration import Configuration, configure, named_changes
from csi_edge.training.overlap import as_met_live
from csi_edge.training.predictions import ScoredWindow
from csi_edge.training.progress import Progress
from csi_edge.training.splits import TAKES_FOR_TEST, Split, Splitter, field_values, given_parts

with needs_extra("train"):
    import torch

    from csi_edge.training.checkpoint import Checkpoint, data_digest, fingerprint
    from csi_edge.training.devices import choose_device, using_threads
    from csi_edge.training.imported import Imported
    from csi_edge.training.learning import learn

HELD_OUT_BYTES = 128 << 20
ENOUGH_TO_CONDEMN = 20  # validation windows
IMPORTED_CAUTION = (
    "the weights were trained elsewhere; if that was on these recordings, the scores flatter them"
)
ALWAYS_UNKNOWN = Confidence(temperature=100, threshold=1)


def train(
    data: Dataset | str | Path,
    model: object = None,
    out: str | Path = "run",
    *,
    recipe: str = "default",
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    settings: Mapping[str, object] | None = None,
    test_share: float | None = None,
    test_on: str | None = None,
    adapt_from: run.Run | str | Path | None = None,
    weights: str | Path | None = None,
    labels: str | Sequence[str] | None = None,
    raw: bool = False,
    options: DataOptions | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **data_options: Any,
) -> run.Run:
    """Train one model, score it, and write the run folder `out`, as csi-train does.

    `model` is a name, or your own nn.Module class, built as Class(shape, classes). `settings` are
    those of --set, `test_on` is "FIELD=VALUE", and the other keywords, or `options`, load
    `data` if it is a path.
    `weights` is a file to start from, which `epochs=0` leaves as it is. `labels` gives the order of
    the network's outputs, and `raw` feeds it the plain amplitudes of all subcarriers.
    """
    folder = Path(out)
    changes = named_changes(
        settings, epochs=epochs, batch_size=batch_size, learning_rate=learning_rate
    )
    imported = _imported(weights, labels, raw)
    if adapt_from is not None and imported != Imported():
        raise InputError(
            "--from keeps the run's weights, labels and input; leave those options out"
        )
    origin = None if adapt_from is None else run.load_run(adapt_from, model)
    if origin and not (options or isinstance(data, Dataset)):
        options = remembered_options(origin)
    options = (options or DataOptions()).with_keywords(data_options)
    if origin is None:
        configuration = configure(
            default_model(recipe) if model is None else model, recipe, changes, seed
        )
    elif recipe != "default" or options.window or options.rate_hz:
        raise InputError("--from keeps the run's recipe, window and rate; leave those options out")
    else:
        configuration = replace(configure_adaptation(origin, changes, seed), own=origin.own)
    if is_classifier(configuration.own):
        raise InputError(
            f"{configuration.model}: a run stores only networks; evaluate or csi-eval takes it"
        )
    if test_on and test_share is not None:
        raise InputError("give either test_on or test_share")
    with holding(folder), using_threads(threads):
        if not overwrite:
            run.check_free(folder)
        dataset = as_dataset(data, options, origin.description.spec if origin else None)
        with blaming(dataset.path):
            split = _split(dataset, configuration, test_on, test_share, origin)
        with Progress(shown=progress) as bar:
            finished = train_run(
                folder,
                dataset,
                split,
                configuration,
                choose_device(device),
                overwrite,
                bar,
                origin,
                imported,
            )
    for caution in finished.cautions:
        warnings.warn(caution, CsiWarning, stacklevel=2)
    return finished


def _imported(
    weights: str | Path | None, labels: str | Sequence[str] | None, raw: bool
) -> Imported:
    if weights is not None and not Path(weights).is_file():
        raise InputError(f"{weights}: no such file")
    listed = labels.split(",") if isinstance(labels, str) else labels
    return Imported(
        None if weights is None else Path(weights), None if listed is None else tuple(listed), raw
    )


def remembered_options(origin: run.Run) -> DataOptions:
    with blaming(origin.folder):
        return from_json(DataOptions, origin.description.data, "data").remembered()


def _split(
    dataset: Dataset,
    configuration: Configuration,
    test_on: str | None,
    test_share: float | None,
    origin: run.Run | None,
) -> Split:
    if origin and not (test_on or test_share or given_parts(dataset) or can_hold_out(dataset)):
        return Split("everything", dataset.examples, (), ())
    share, seen = (
        configuration.recipe.schedule.validation_share,
        origin.seen_hashes if origin else (),
    )
    splitter = Splitter(dataset, share, configuration.seed, seen)
    if test_on:
        return splitter.held_out_values(*field_values(test_on))
    return splitter.held_out(test_share)


def train_run(
    folder: Path,
    dataset: Dataset,
    split: Split,
    configuration: Configuration,
    device: torch.device,
    overwrite: bool = False,
    progress: Progress | None = None,
    origin: run.Run | None = None,
    imported: Imported | None = None,
) -> run.Run:
    """With `overwrite`, the folder's old run stays whole until the new one has been written."""
    inherited = [*origin.description.checksums.values()] if origin else []
    if imported and imported != Imported():
        inherited.append(imported.digest)
    key = fingerprint(split, configuration, data_digest(dataset), *inherited)
    checkpoint = Checkpoint(folder / run.CHECKPOINT, key)
    if checkpoint.is_foreign() and not overwrite:
        raise InputError(
            f"{folder}: holds an unfinished training with other data or settings; "
            f"repeat its command to resume it, or pass --overwrite"
        )
    fitted = learn(dataset, split, configuration, device, checkpoint, progress, origin, imported)
    metrics = {"validation": fitted.validation} if fitted.validation else {}
    predictions: tuple[ScoredWindow, ...] = ()
    if split.test:
        metrics["test"], predictions = fitted.test(dataset, split, configuration.seed)
    cautions = find_cautions([split], dataset)
    if origin and not covers_all(dataset, split.validation, fitted.spec):
        cautions.append("the confidence is still calibrated for the old site")
    if imported and imported.weights:
        cautions.append(IMPORTED_CAUTION)
    only_guesses = (
        configuration.recipe_name != "paper"
        and len(split.validation) >= ENOUGH_TO_CONDEMN
        and not metrics["validation"].beats_guessing
    )
    description = run.RunDescription(
        version=run.VERSION,
        model=configuration.model,
        settings=asdict(configuration.settings),
        parameters=count_parameters(fitted.network),
        recipe=configuration.recipe_name,
        schedule=configuration.recipe.schedule,
        augmentations=fitted.augmentations
        if fitted.history
        else configuration.recipe.augmentations,
        seed=configuration.seed,
        data_path=str(dataset.path.absolute()),
        data=asdict(dataset.options),
        simulated=dataset.simulated,
        metrics=metrics,
        cautions=tuple(cautions),
        spec=fitted.spec,
        history=tuple(fitted.history),
        split=_members(dataset, split),
        checksums={},
        confidence=ALWAYS_UNKNOWN if only_guesses else fitted.confidence,
        adapted_from=str(origin.folder.absolute()) if origin else None,
        inherited_hashes=tuple(sorted(origin.seen_hashes)) if origin else (),
        predictions=predictions,
        unused_windows=len(dataset) - len(split.train + split.validation + split.test),
    )
    weights = {name: tensor.cpu().numpy() for name, tensor in fitted.network.state_dict().items()}
    samples = _samples(dataset, split, fitted.spec, origin)
    saved = run.save_run(folder, description, weights, samples, configuration.own)
    return run.Run(folder, saved, configuration.own)


def _members(dataset: Dataset, split: Split) -> run.Members:
    names = split_groups(dataset.extents, dataset.field("label"), TAKES_FOR_TEST)
    groups = dict(zip(dataset.examples, names, strict=True))
    return run.Members(
        *(
            tuple(run.Member(e.key, e.label, e.recording, groups[e]) for e in part)
            for part in (split.train, split.validation, split.test)
        )
    )


def _samples(
    dataset: Dataset, split: Split, spec: InputSpec, origin: run.Run | None
) -> dict[str, run.RawWindows]:
    window_bytes, classes = dataset.windows(split.train[:1], spec).nbytes, len(spec.labels)
    trained = _interleaved(as_met_live(dataset, split.train, spec))
    kept = _sample(dataset, trained[: windows_to_keep(window_bytes, classes)], spec)
    held_out = _interleaved(split.test) + _interleaved(split.validation)
    checked = (held_out or trained)[: max(1, HELD_OUT_BYTES // window_bytes)]
    if not held_out:
        del checked[len(kept.labels) :]
    return {
        "calibration": kept_of_both(kept, origin.samples("calibration"), classes)
        if origin
        else kept,
        "held_out": _sample(dataset, checked, spec),
    }


def _interleaved(examples: Sequence[Example]) -> list[Example]:
    """Shuffled, with the classes taking turns, so that any leading part is a fair sample."""
    seen: Counter[str] = Counter()
    turns = []
    for position in np.random.default_rng(0).permutation(len(examples)):
        seen[examples[position].label] += 1
        turns.append((seen[examples[position].label], position))
    return [examples[position] for _, position in sorted(turns)]


def _sample(dataset: Dataset, examples: list[Example], spec: InputSpec) -> run.RawWindows:
    return run.RawWindows(dataset.windows(examples, spec), dataset.targets(examples, spec))
