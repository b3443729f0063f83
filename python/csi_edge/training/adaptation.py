"""`csi-train --from`: what a finished run hands on to its training at a new site, or
with more classes."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from csi_edge.closed_form.novelty import LEAST_LIMIT, usual_margin
from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.datasets.entries import folded
from csi_edge.errors import InputError, brief
from csi_edge.features.spec import InputSpec
from csi_edge.models.recipes import Recipe
from csi_edge.runtime.confidence import Confidence
from csi_edge.streams.store import of_one_type
from csi_edge.training.configuration import Configuration
from csi_edge.training.run import RawWindows, Run

STEPS = 200
RATE_SHARE = 0.5  # of the first training's learning rate
ENOUGH_TO_HOLD_OUT = 10  # windows of the smallest class
_ROOM_FOR_ONE = 0.7  # of the novelty, where a class has one new window
# A run keeps its training windows up to CALIBRATION_BYTES. Large ones may take more: up to
# REHEARSAL_BYTES for the usual number of each class, and whatever the least number takes.
CALIBRATION_BYTES, REHEARSAL_BYTES = 48 << 20, 256 << 20
LEAST_KEPT, USUALLY_KEPT = 3, 8


def configure_adaptation(origin: Run, changes: Mapping[str, object], seed: int) -> Configuration:
    """The run's network and features, on a shorter and gentler schedule."""
    about = origin.description
    schedule = replace(
        about.schedule,
        epochs=10,
        least_steps=STEPS,
        learning_rate=about.schedule.learning_rate * (1 if about.adapted_from else RATE_SHARE),
        patience=None,
        keep="last",
        overlap=about.recipe == "default",
        fragments=about.recipe == "default",
    )
    recipe = Recipe(about.spec.features, schedule, about.augmentations)
    changed = Configuration(about.model, origin.settings, about.recipe, recipe, seed).changed(
        changes
    )
    if (changed.settings, changed.recipe.features) != (origin.settings, recipe.features):
        raise InputError(
            "--from keeps the run's network and features; only the schedule can change"
        )
    return changed


def can_hold_out(dataset: Dataset) -> bool:
    """Whether there are enough recordings to spare some for scoring. Of a handful, each is worth
    more in training than as a test."""
    counts = Counter(example.label for example in dataset.examples)
    return len(counts) > 1 and min(counts.values()) >= ENOUGH_TO_HOLD_OUT


def windows_to_rehearse(origin: Run, targets: NDArray[np.int64]) -> RawWindows:
    """Refuses new data, of these `targets`, that would leave a class without any window."""
    about, kept = origin.description, origin.samples("calibration")
    taught = {folded(member.label) for member in about.split.train}
    present = {*targets.tolist(), *kept.labels.tolist()}
    labels = enumerate(about.spec.labels)
    if lost := [label for n, label in labels if n not in present and folded(label) in taught]:
        raise InputError(
            f"{origin.folder}: kept no window of {brief(lost)}, so adapting would forget them; "
            "add a recording of each to the new data"
        )
    return kept


def covers_all(dataset: Dataset, examples: Sequence[Example], spec: InputSpec) -> bool:
    """Whether the examples hold every class. Limits that were set on only some classes would be too
    tight for the others."""
    return len(np.unique(dataset.targets(examples, spec))) == len(spec.labels)


def inherited_confidence(
    origin: Run, logits: NDArray[np.float32], new: NDArray[np.int64]
) -> Confidence:
    """Each added class takes a share of the probability. The temperature falls until the usual
    margin of these training `logits` gives the confidence that it gave before.

    A fresh window lies farther from the nearest of a few examples than of many, so the novelty
    limit leaves more room the fewer windows a class has among the `new` targets.
    """
    about = origin.description
    old, rivals = about.confidence, (logits.shape[1] - 1) / (len(about.spec.labels) - 1)
    if old.novelty and old.novelty.limit is not None:
        least = round(LEAST_LIMIT + _ROOM_FOR_ONE / min(Counter(new.tolist()).values()) ** 0.5, 4)
        old = replace(old, novelty=replace(old.novelty, limit=max(old.novelty.limit, least)))
    if rivals == 1 or about.recipe == "paper":
        return old
    margin = usual_margin(logits)
    temperature = margin / (margin / old.temperature + math.log(rivals))
    return replace(old, temperature=max(round(temperature, 3), 0.001))


def balance(new: NDArray[np.int64], old: NDArray[np.int64]) -> tuple[int, int]:
    """How often the new and the rehearsed windows, of these targets, come in an epoch, so that a
    class of either weighs about the same."""
    ratio = (len(old) / len(np.unique(old))) / (len(new) / len(np.unique(new)))
    return math.ceil(ratio), max(1, round(1 / ratio))


def windows_to_keep(window_bytes: int, classes: int) -> int:
    """How many training windows a run keeps, for int8 calibration and for a later adaptation to
    rehearse."""
    each = min(max(REHEARSAL_BYTES // (window_bytes * classes), LEAST_KEPT), USUALLY_KEPT)
    return max(CALIBRATION_BYTES // window_bytes, each * classes)


def kept_of_both(new: RawWindows, old: RawWindows, classes: int) -> RawWindows:
    """The classes take turns, and within each class so do its new and its old windows."""
    turns = [
        (np.count_nonzero(part.labels[:row] == label), source, row, label)
        for source, part in enumerate((new, old))
        for row, label in enumerate(part.labels.tolist())
    ]
    seen, ranked = Counter[int](), []
    for _, source, row, label in sorted(turns):
        seen[label] += 1
        ranked.append((seen[label], source, row, label))
    parts = of_one_type([new.windows, old.windows])
    chosen = sorted(ranked)[: windows_to_keep(parts[0][0].nbytes, classes)]
    windows = np.stack([parts[source][row] for _, source, row, _ in chosen])
    return RawWindows(windows, np.array([label for *_, label in chosen], np.int64))
