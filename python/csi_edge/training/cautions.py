"""Reasons to expect less of a model in use than its test score says."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.errors import brief
from csi_edge.training.metrics import wilson_interval
from csi_edge.training.splits import Split

# Fields that number the repeats of a condition, and so tie no recordings together.
COUNTERS = frozenset(
    {"take", "repetition", "repeat", "rep", "trial", "execution", "index", "number", "n", "k", "id"}
)


def find_cautions(splits: Sequence[Split], dataset: Dataset) -> list[str]:
    if not splits[0].test + splits[0].validation:
        return [
            "too few recordings to hold any out, so nothing was scored; csi-bench --data scores "
            "the model on later recordings"
        ]
    sides = [
        (s.train + s.validation, s.test) if s.test else (s.train, s.validation) for s in splits
    ]
    cautions = []
    scored = {example.label for _, tested in sides for example in tested}
    if untested := [label for label in dataset.labels if label not in scored]:
        cautions.append(f"no test recording is labelled {brief(untested)}, so the score omits them")
    takes = {e: extent.take for e, extent in zip(dataset.examples, dataset.extents, strict=True)}
    if any({*map(takes.get, seen)} & {*map(takes.get, tested)} for seen, tested in sides):
        cautions.append(
            "some recordings were split by time, so the test windows share a recording with "
            "training ones, though no packets; three recordings of each class give a fairer score"
        )
    if (accuracy := _clock_accuracy(sides)) is not None:
        cautions.append(
            f"labels coincide with recording time: copying the label of the training recording "
            f"nearest in time scores {accuracy:.0%}, so the model may have learnt when a class was "
            f"recorded; interleave the classes when recording, or test on another session"
        )
    cautions += _shared_field_cautions(dataset.field_names, sides)
    if not splits[0].test:
        cautions.append(
            "nothing was kept for testing, and the model was fitted to the validation windows too"
        )
    return cautions


Sides = Sequence[tuple[tuple[Example, ...], tuple[Example, ...]]]  # (seen, tested) of each split


def _shared_field_cautions(fields: Sequence[str], sides: Sides) -> list[str]:
    cautions = []
    shared = [f for f in fields if f.casefold() not in COUNTERS and _is_shared(f, sides)]
    examples = sides[0][0] + sides[0][1]
    if telling := [field for field in shared if _gives_label_away(field, examples)]:
        cautions.append(
            f"each value of {' and '.join(telling)} has one label only, so the score cannot tell "
            f"recognising the motion from recognising the {telling[0]}"
        )
    if ignored := [field for field in shared if field not in telling]:
        cautions.append(
            f"the test recordings share their {', '.join(ignored)} with training ones, so the "
            f"score may not hold for a new {ignored[0]}; csi-eval --leave-out {ignored[0]} "
            f"measures that"
        )
    return cautions


def _clock_accuracy(sides: Sides) -> float | None:
    """The score of a classifier that sees only the time, where that is far better than chance."""
    truth, guesses = [], []
    for seen, tested in sides:
        timed = [example for example in seen if example.start_ns is not None]
        starts = np.array([example.start_ns for example in timed])
        for example in tested:
            if timed and example.start_ns is not None:
                truth.append(example.label)
                guesses.append(timed[np.abs(starts - example.start_ns).argmin()].label)
    if not truth:
        return None
    accuracy = float(np.mean(np.array(truth) == np.array(guesses)))
    chance = max(Counter(truth).values()) / len(truth)
    beyond_luck = wilson_interval(accuracy, len(truth))[0] > chance
    return accuracy if beyond_luck and accuracy > (1 + chance) / 2 else None


def _is_shared(field: str, sides: Sides) -> bool:
    """Whether the field varies, and most tested examples have a value that was trained on."""
    shared: list[bool] = []
    values: set[str | None] = set()
    for seen, tested in sides:
        known = {example.fields.get(field) for example in seen}
        values |= known
        shared += [example.fields.get(field) in known for example in tested]
    return len(values) > 1 and 2 * sum(shared) > len(shared)


def _gives_label_away(field: str, examples: Sequence[Example]) -> bool:
    labels = defaultdict(set)
    for example in examples:
        labels[example.fields.get(field)].add(example.label)
    return all(len(found) == 1 for found in labels.values())
