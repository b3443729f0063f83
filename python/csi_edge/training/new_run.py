"""Training into a run folder, or continuing the unfinished training that it holds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.errors import InputError
from csi_edge.features.spec import InputSpec
from csi_edge.models.registry import count_parameters
from csi_edge.streams.store import of_one_type
from csi_edge.training import run
from csi_edge.training.cautions import find_cautions
from csi_edge.training.checkpoint import Checkpoint
from csi_edge.training.configuration import Configuration
from csi_edge.training.fingerprint import data_digest, fingerprint
from csi_edge.training.learning import Learnt, learn
from csi_edge.training.splits import Split
from csi_edge.training.trainer import Progress

CALIBRATION_BYTES = 48 << 20
HELD_OUT_BYTES = 128 << 20


def train_run(
    folder: Path,
    dataset: Dataset,
    split: Split,
    configuration: Configuration,
    device: torch.device,
    overwrite: bool = False,
    progress: Progress = "none",
    origin: run.Run | None = None,
) -> run.Run:
    """With `overwrite`, the folder's old run stays whole until the new one has been trained."""
    inherited = origin.description.checksums.values() if origin else ()
    key = fingerprint(split, configuration, data_digest(dataset), *inherited)
    checkpoint = Checkpoint(folder / run.CHECKPOINT, key)
    if checkpoint.is_foreign() and not overwrite:
        raise InputError(
            f"{folder}: holds an unfinished training with other data or settings; "
            f"repeat its command to resume it, or pass --overwrite"
        )
    learnt = learn(dataset, split, configuration, device, checkpoint, progress, origin)
    if not overwrite:
        run.check_free(folder)  # another training may have finished there meanwhile
    parts = {"validation": split.validation, "test": split.test}
    description = run.RunDescription(
        version=run.VERSION,
        model=configuration.model,
        settings=asdict(configuration.settings),
        parameters=count_parameters(learnt.network),
        recipe=configuration.recipe_name,
        schedule=configuration.recipe.schedule,
        augmentations=configuration.recipe.augmentations,
        seed=configuration.seed,
        data_path=str(dataset.path.absolute()),
        data=asdict(dataset.options),
        simulated=dataset.simulated,
        metrics={name: learnt.score(dataset, part) for name, part in parts.items() if part},
        cautions=_cautions(dataset, split, origin),
        spec=learnt.spec,
        history=tuple(learnt.history),
        split=run.Members(_members(split.train), _members(split.validation), _members(split.test)),
        checksums=_write_files(folder, dataset, split, learnt, origin),
        confidence=learnt.confidence,
        adapted_from=str(origin.folder.absolute()) if origin else None,
        inherited_hashes=tuple(sorted(origin.seen_hashes)) if origin else (),
    )
    finished = run.write_description(folder, description)
    for leftover in (checkpoint.path, *folder.glob(".partial-*")):
        leftover.unlink(missing_ok=True)
    return finished


def _cautions(dataset: Dataset, split: Split, origin: run.Run | None) -> tuple[str, ...]:
    scored = split.test or split.validation
    if not scored:
        return (
            "too few recordings to hold any out, so nothing was scored and the confidence is still "
            "calibrated for the old site; csi-bench --data scores the model on later recordings",
        )
    cautions = find_cautions([split], dataset.field_names)
    if origin and (seen := origin.seen_hashes & {example.recording for example in scored}):
        cautions.append(f"{origin.folder} had already seen {len(seen)} of the scored recordings")
    return tuple(cautions)


def _members(examples: Sequence[Example]) -> tuple[run.Member, ...]:
    return tuple(run.Member(example.key, example.label, example.recording) for example in examples)


def _write_files(
    folder: Path, dataset: Dataset, split: Split, learnt: Learnt, origin: run.Run | None
) -> dict[str, str]:
    held_out = _interleaved(split.test) + _interleaved(split.validation)
    calibration = _sample(dataset, _interleaved(split.train), learnt.spec, CALIBRATION_BYTES)
    samples = {
        "calibration": _topped_up(calibration, origin) if origin else calibration,
        "held_out": origin.samples("held_out")
        if origin and not held_out
        else _sample(dataset, held_out, learnt.spec, HELD_OUT_BYTES),
    }
    checksums = {
        name: run.write_samples(folder / name, samples[kind]) for kind, name in run.SAMPLES.items()
    }
    weights = {name: tensor.cpu().numpy() for name, tensor in learnt.network.state_dict().items()}
    return checksums | {run.WEIGHTS: run.write_arrays(folder / run.WEIGHTS, weights)}


def _topped_up(new: run.Samples, origin: run.Run) -> run.Samples:
    """The old site's training windows fill what is left of the budget."""
    old = origin.samples("calibration")
    windows = np.concatenate(of_one_type([new.windows, old.windows]))
    count = max(len(new.labels), CALIBRATION_BYTES // windows[0].nbytes)
    return run.Samples(windows[:count], np.concatenate([new.labels, old.labels])[:count])


def _interleaved(examples: Sequence[Example]) -> list[Example]:
    """Shuffled, with the classes taking turns, so that any leading part is a fair sample."""
    seen: Counter[str] = Counter()
    turns = []
    for position in np.random.default_rng(0).permutation(len(examples)):
        seen[examples[position].label] += 1
        turns.append((seen[examples[position].label], position))
    return [examples[position] for _, position in sorted(turns)]


def _sample(dataset: Dataset, examples: list[Example], spec: InputSpec, budget: int) -> run.Samples:
    chosen = examples[: max(1, budget // dataset.windows(examples[:1], spec).nbytes)]
    return run.Samples(dataset.windows(chosen, spec), dataset.targets(chosen, spec))
