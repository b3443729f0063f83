"""Dividing a data set into training, validation and test examples that share no packet."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.datasets.entries import field_name, folded, split_name, values_meant
from csi_edge.datasets.leakage import overlapping, split_groups
from csi_edge.errors import CsiWarning, InputError, needs_extra

TEST_SHARE = 0.15
FEWEST_TO_TRAIN = 4  # windows of a class; none is held out of so few
# A share of the windows that are meant for training. It leaves slack, since whole takes rarely add
# up to just the share that was asked for.
LEAST_KEPT = 0.7
# A class with fewer takes has them divided in time. The test must be honest, whereas validation
# only steers the training, and is not worth a third of the data.
TAKES_FOR_TEST, TAKES_FOR_VALIDATION = 3, 4
SPLIT_FIELDS = ("split", "set", "subset", "partition")


@dataclass(frozen=True)
class Split:
    name: str
    train: tuple[Example, ...]
    validation: tuple[Example, ...]
    test: tuple[Example, ...]


def field_values(test_on: str) -> tuple[str, list[str]]:
    field, equals, values = test_on.partition("=")
    if not equals:
        raise InputError(f"--test-on takes FIELD=VALUE, not {test_on!r}")
    return field.strip(), values.removeprefix("=").split(",")


def given_parts(dataset: Dataset) -> dict[str, list[int]]:
    """The positions that the data set itself sets aside as "validation" and as "test"."""
    parts = defaultdict(list)
    for position, example in enumerate(dataset.examples):
        said = [example.fields[name] for name in SPLIT_FIELDS if name in example.fields]
        words = set(re.findall("[a-z]+", folded(example.label)))
        # A folder may be named for a class such as test_cycle.
        folders = () if any(map(split_name, words)) else PurePosixPath(example.file).parts[:-1]
        parts[next(filter(None, map(split_name, [*said, *folders])), "train")].append(position)
    return {name: each for name, each in parts.items() if name != "train" and "train" in parts}


class Splitter:
    """Works on positions in `dataset.examples`. The same seed gives every model the same splits.

    Recordings whose hash is in `seen` are never held out.
    """

    def __init__(
        self, dataset: Dataset, validation_share: float, seed: int, seen: Collection[str] = ()
    ) -> None:
        if len(dataset.labels) < 2:
            raise InputError(
                f"every recording is labelled {dataset.labels[0]!r}; a classifier needs two classes"
            )
        self._dataset = dataset
        self._labels = [example.label for example in dataset.examples]
        self._everything = range(len(self._labels))
        self._validation_share = validation_share
        self._seed = seed
        known = (i for i, example in enumerate(dataset.examples) if example.recording in seen)
        self._seen = overlapping(dataset.extents, self._everything, known)

    def held_out(self, share: float | None = None) -> Split:
        """Without a share: the data set's own split, if it has one. Where that has no test set,
        its validation set is the test."""
        if share is None and (parts := given_parts(self._dataset)):
            test = parts.pop("test", None) or parts.pop("validation")
            return self._around("given split", test, parts.get("validation"))
        share = TEST_SHARE if share is None else share
        if not 0 <= share <= 0.9:
            raise InputError(f"--test-share must be from 0 to 0.9, not {share}")
        return self._around("random", self._draw(self._everything, share, TAKES_FOR_TEST))

    def held_out_values(self, field: str, values: Sequence[str]) -> Split:
        field = field_name(field, ["label", *self._dataset.field_names])
        column = self._dataset.field(field)
        wanted = values_meant(field, values, column)
        test = [i for i, value in enumerate(column) if value in wanted]
        parts = given_parts(self._dataset) if field in SPLIT_FIELDS else {}
        return self._around(f"{field}={','.join(sorted(wanted))}", test, parts.get("validation"))

    def k_fold(self, folds: int) -> Iterator[Split]:
        with needs_extra("train"):
            from sklearn.model_selection import StratifiedGroupKFold
        groups = split_groups(self._dataset.extents, self._labels, TAKES_FOR_TEST)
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
            yield self._around(f"fold {number}", test.tolist())

    def leave_one_out(self, field: str) -> Iterator[Split]:
        values = sorted(set(self._dataset.field(field)))
        if len(values) < 2:
            raise InputError(f"{field} is {values[0]!r} everywhere, so none can be left out")
        return (self.held_out_values(field, [value]) for value in values)

    def _around(
        self, name: str, test: Sequence[int], validation: Sequence[int] | None = None
    ) -> Split:
        """Train and validate on what shares no packet with `test`."""
        if test and not (test := [i for i in test if i not in self._seen]):
            raise InputError(f"the run has already seen every recording of {name}")
        rest = self._apart(self._everything, test)
        validation = self._apart(validation or (), [*test, *self._seen]) or self._draw(
            rest, self._validation_share, TAKES_FOR_VALIDATION
        )
        train = self._apart(rest, validation)
        known = {self._labels[i] for i in train}
        if len(known) < 2:
            raise InputError(
                f"fewer than two classes are left to train on, once {name} is set aside with all "
                "that shows the same moments"
            )
        if unknown := {self._labels[i] for i in test} - known:
            message = f"{name}: no training recording is labelled {', '.join(sorted(unknown))}"
            warnings.warn(
                f"{message}, so the model cannot get those right", CsiWarning, stacklevel=1
            )
        examples = self._dataset.examples
        return Split(
            name, *(tuple(examples[i] for i in part) for part in (train, validation, test))
        )

    def _apart(self, pool: Sequence[int], held: Sequence[int]) -> list[int]:
        touched = overlapping(self._dataset.extents, pool, held)
        return [i for i in pool if i not in touched]

    def _draw(self, pool: Sequence[int], share: float, takes: int) -> list[int]:
        """Random groups with about `share` of each class's windows, as far as it can spare any."""
        total, taken = Counter(self._labels[i] for i in pool), Counter[str]()
        least = {
            label: max(min(FEWEST_TO_TRAIN, count), LEAST_KEPT * (1 - share) * count)
            for label, count in total.items()
        }
        groups = self._unseen_groups(pool, takes) if share else []
        drawn = []
        for place in np.random.default_rng(self._seed).permutation(len(groups)):
            sizes = Counter(self._labels[i] for i in groups[place])
            spare = all(total[c] - taken[c] - size >= least[c] for c, size in sizes.items())
            wanted = sum(
                size * (share * total[c] - taken[c] - size / 2) for c, size in sizes.items()
            )
            if spare and (wanted >= 0 or not all(taken[label] for label in sizes)):
                drawn.append(groups[place])
                taken += sizes
        return self._without_needed(drawn, pool, least)

    def _unseen_groups(self, pool: Sequence[int], takes: int) -> list[list[int]]:
        """Groups of windows that must stay together on one side of a split. Groups that an adapted
        run was already trained on are left out."""
        labels, extents = [self._labels[i] for i in pool], [self._dataset.extents[i] for i in pool]
        members = defaultdict(list)
        for i, group in zip(pool, split_groups(extents, labels, takes), strict=True):
            members[group].append(i)
        return [group for group in members.values() if self._seen.isdisjoint(group)]

    def _without_needed(
        self, drawn: Sequence[Sequence[int]], pool: Sequence[int], least: Mapping[str, float]
    ) -> list[int]:
        """The windows of the drawn groups, less those groups that training cannot spare.

        Holding a window out also takes the windows that overlap it out of training. A group is not
        held out if a class would then keep under half of its `least` windows.
        """
        left = Counter(self._labels[i] for i in self._apart(pool, [i for g in drawn for i in g]))
        short = (i for i in pool if left[self._labels[i]] < least[self._labels[i]] / 2)
        needed = overlapping(self._dataset.extents, pool, short)
        return sorted(i for group in drawn if needed.isdisjoint(group) for i in group)
