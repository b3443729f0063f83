"""Dividing a data set into training, validation and test examples, never within a recording."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.errors import CsiWarning, InputError, needs_extra


@dataclass(frozen=True)
class Split:
    name: str
    train: tuple[Example, ...]
    validation: tuple[Example, ...]
    test: tuple[Example, ...]


class Splitter:
    """Works on positions in `dataset.examples`. The same seed gives every model the same splits."""

    def __init__(self, dataset: Dataset, validation_share: float, seed: int) -> None:
        if len(dataset.labels) < 2:
            raise InputError(
                f"every recording is labelled {dataset.labels[0]!r}; a classifier needs two classes"
            )
        self._dataset = dataset
        self._labels = [example.label for example in dataset.examples]
        self._everything = range(len(self._labels))
        self._validation_share = validation_share
        self._seed = seed

    def held_out(self, share: float) -> Split:
        groups = self._dataset.split_groups(at_least=3)
        test = self._draw(self._everything, groups, share, must_stay=2) if share else []
        return self._around("random", test, groups)

    def held_out_values(self, field: str, values: Sequence[str]) -> Split:
        test = self._having(field, values)
        return self._around(
            f"{field}={','.join(values)}", test, self._dataset.split_groups(at_least=3)
        )

    def k_fold(self, folds: int) -> Iterator[Split]:
        with needs_extra("train"):
            from sklearn.model_selection import StratifiedGroupKFold
        groups = self._dataset.split_groups(at_least=3)
        most = max(
            Counter(label for label, _ in set(zip(self._labels, groups, strict=True))).values()
        )
        if not 2 <= folds <= most:
            raise InputError(
                f"the number of folds must be from 2 to {most}, the most recordings that a class "
                f"has, not {folds}"
            )
        # Shuffled here: before version 1.8, scikit-learn's own shuffle lost the stratification.
        names, numbers = np.unique(groups, return_inverse=True)
        numbers = np.random.default_rng(self._seed).permutation(len(names))[numbers]
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # rare classes
            parts = list(StratifiedGroupKFold(folds).split(numbers, self._labels, numbers))
        for number, test in enumerate((test for _, test in parts if len(test)), start=1):
            yield self._around(f"fold {number}", test.tolist(), groups)

    def leave_one_out(self, field: str) -> Iterator[Split]:
        values = sorted(set(self._dataset.field(field)))
        if len(values) < 2:
            raise InputError(f"{field} is {values[0]!r} everywhere, so none can be left out")
        groups = self._dataset.split_groups(at_least=3)
        for value in values:
            yield self._around(f"{field}={value}", self._having(field, [value]), groups)

    def _having(self, field: str, values: Sequence[str]) -> list[int]:
        column = self._dataset.field(field)
        known = sorted(set(column))
        wanted = set()
        for value in values:
            matches = [v for v in known if v == value] or [
                v for v in known if v.casefold() == value.casefold()
            ]
            if not matches:
                raise InputError(f"no recording has {field}={value}; it is {', '.join(known):.200}")
            wanted.update(matches)
        return [i for i, value in enumerate(column) if value in wanted]

    def _around(
        self,
        name: str,
        test: Sequence[int],
        groups: Sequence[str],
    ) -> Split:
        """Train and validate on what shares no recording with `test`."""
        tested = {groups[i] for i in test}
        rest = [i for i in self._everything if groups[i] not in tested]
        known = {self._labels[i] for i in rest}
        if len(known) < 2:
            raise InputError(
                f"once the recordings with {name} are set aside, fewer than two classes are left"
            )
        if unknown := {self._labels[i] for i in test} - known:
            message = f"{name}: no training recording is labelled {', '.join(sorted(unknown))}"
            warnings.warn(
                f"{message}, so the model cannot get those right", CsiWarning, stacklevel=1
            )
        validation = self._draw(rest, groups, self._validation_share, must_stay=1)
        if not validation:
            raise InputError(
                "too few recordings: one class at least needs a second one, to validate on"
            )
        train = sorted(set(rest) - set(validation))
        examples = self._dataset.examples
        return Split(
            name, *(tuple(examples[i] for i in part) for part in (train, validation, test))
        )

    def _draw(
        self, pool: Sequence[int], groups: Sequence[str], share: float, must_stay: int
    ) -> list[int]:
        """Random groups: `share` of each class's and at least one, where `must_stay` are left."""
        labels_of = defaultdict(set)
        for i in pool:
            labels_of[groups[i]].add(self._labels[i])
        total = Counter(label for labels in labels_of.values() for label in labels)
        taken: Counter[str] = Counter()
        drawn = set()
        for group in np.random.default_rng(self._seed).permutation(sorted(labels_of)):
            labels = labels_of[group]
            spare = all(total[label] - taken[label] > must_stay for label in labels)
            first = any(not taken[label] for label in labels)
            if spare and (
                first or all(taken[label] < round(share * total[label]) for label in labels)
            ):
                drawn.add(group)
                taken.update(labels)
        return [i for i in pool if groups[i] in drawn]
