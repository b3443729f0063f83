"""`csi-teach --from NETWORK.csi`: the default model, adapted to labelled takes in closed form."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csi_edge.closed_form.adaptation_stage import ADAPTATION, fit_stage, stored_takes
from csi_edge.closed_form.kernel_ridge import Array
from csi_edge.closed_form.new_site import for_both_sites
from csi_edge.closed_form.novelty import Observed
from csi_edge.closed_form.old_site import OldSite, Windows
from csi_edge.closed_form.site_confidence import Fold, fit_site_confidence
from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.errors import InputError, blaming
from csi_edge.features.antennas import radios_of, with_dead_radios
from csi_edge.features.noise import QUIET, USUAL, noise_levels
from csi_edge.features.spec import InputSpec
from csi_edge.runtime import Model, NetworkModel
from csi_edge.runtime.confidence import Confidence
from csi_edge.runtime.description import FORMAT_VERSION
from csi_edge.runtime.native import NativeBackend
from csi_edge.runtime.native_file import NativeFile, Stage
from csi_edge.streams.timing import Rows

# A model keeps at most this many windows of its takes, counting the copies with a dead radio.
MOST_WINDOWS = 256
# With fewer takes of a class, its expected accuracy is too uncertain to rely on.
ENOUGH_TAKES = 3
_MOST_FOLDS = 5
_WINDOWS_AT_ONCE = 8


class ClassOutlook(NamedTuple):
    """The shares are of right answers, with `unknown` counted as wrong."""

    label: str
    takes: int
    is_added: bool
    before: float | None  # of the model as it was, on these takes
    expected: float | None  # on takes that were left out of the fit, which needs two


class Adaptation(NamedTuple):
    model: Model
    classes: list[ClassOutlook]


def adapt(model: Model, dataset: Dataset, examples: Sequence[Example] | None = None) -> Adaptation:
    """`dataset` was loaded with the model's `spec`. By default all its examples are the takes."""
    about, examples = model.description, dataset.examples if examples is None else examples
    with blaming(model.path):
        network, earlier = _Network.of(model)
    spec = for_both_sites(model.spec, dataset, examples)
    takes = _Takes(dataset, examples, model.spec, spec)
    new, noise = takes.measure(network)
    kept = new if earlier is None else _newest(new, earlier)
    stage = fit_stage(network.site, kept, len(spec.labels))

    folds = list(takes.folds(network, kept))
    confidence, left_out = fit_site_confidence(
        network.site, kept, len(spec.labels), noise, folds, about.confidence
    )
    digest = hashlib.sha256(about.weights_hash.encode() + stage.arrays["weights"].tobytes())
    about = replace(
        about,
        spec=spec,
        confidence=confidence,
        training_hashes=tuple(sorted({*about.training_hashes, *(e.recording for e in examples)})),
        weights_hash=digest.hexdigest(),
        simulated=about.simulated or dataset.simulated,
        version=FORMAT_VERSION,
    )
    file = network.followed_by(stage)._replace(description=about.to_json())
    return Adaptation(NetworkModel.unsaved(file, model.path), takes.outlook(model, folds, left_out))


class _Network(NamedTuple):
    """A model as it was trained, without any adaptation."""

    file: NativeFile
    spec: InputSpec
    site: OldSite

    @staticmethod
    def of(model: Model) -> tuple["_Network", Windows | None]:
        """The model's network, and the takes that it has been adapted to so far, if any."""
        if (file := model.native_file) is None:
            raise InputError("only a .csi file can be adapted; export the run with --format native")
        count = len(file.stages) - (file.stages[-1].type == ADAPTATION)
        *_, vote = stages = file.stages[:count]
        if vote.type != "site_vote":
            raise InputError(
                "only the default model, with its site vote, can be adapted here; "
                "csi-train --from adapts any run"
            )
        trained = file._replace(stages=stages, layers=file.layers[:count])
        earlier = stored_takes(file.stages[-1]) if count < len(file.stages) else None
        return _Network(trained, model.spec, OldSite.of(vote)), earlier

    def followed_by(self, stage: Stage) -> NativeFile:
        layers = (*self.file.layers, "") if self.file.layers else ()
        return self.file._replace(stages=[*self.file.stages, stage], layers=layers)

    def spec_with(self, classes: int) -> InputSpec:
        return replace(self.spec, labels=tuple(map(str, range(classes))))

    def adapted(self, takes: Windows, classes: int) -> NativeBackend:
        file = self.followed_by(fit_stage(self.site, takes, classes))
        return NativeBackend(file, self.spec_with(classes))


class _Takes:
    """The windows that stand for the new takes: as many as fit of each class, evenly spread."""

    def __init__(
        self, dataset: Dataset, examples: Sequence[Example], cut_by: InputSpec, spec: InputSpec
    ) -> None:
        self._dataset, self._cut_by, self._labels = dataset, cut_by, spec.labels
        self._radios = radios_of(cut_by) if cut_by.min_receivers else []
        targets = dataset.targets(examples, spec)
        room = MOST_WINDOWS // (1 + bool(self._radios)) // len(np.unique(targets))
        chosen = np.concatenate(
            [_spread(np.flatnonzero(targets == each), max(room, 1)) for each in np.unique(targets)]
        )
        take_of = dict(zip(dataset.examples, (e.take for e in dataset.extents), strict=True))
        self._examples, self._targets = [examples[row] for row in chosen], targets[chosen]
        self._takes = np.unique([take_of[e] for e in self._examples], return_inverse=True)[1]

    def _windows(self, rows: Array) -> Iterator[tuple[Array, Rows]]:
        for first in range(0, len(rows), _WINDOWS_AT_ONCE):
            some = rows[first : first + _WINDOWS_AT_ONCE]
            yield some, self._dataset.windows([self._examples[n] for n in some], self._cut_by)

    def measure(self, network: _Network) -> tuple[Windows, Array]:
        """The takes as the network sees them, and each receiver's highest noise level in them."""
        site = network.site
        engine = NativeBackend(network.file, network.spec_with(site.anchors.logits.shape[1]))
        found, noise = [], []
        for rows, windows in self._windows(np.arange(len(self._examples))):
            noise.append(noise_levels(windows, self._cut_by.features.columns, USUAL))
            # Live use goes on without a dead radio, which alone would make a window strange.
            for each in (windows, with_dead_radios(windows, self._radios))[
                : 1 + bool(self._radios)
            ]:
                logits, measures = engine.logits_and_embeddings(each)
                points = (measures[:, :-1] - site.origin) * site.scales
                found.append(Windows(points, logits, self._targets[rows], self._takes[rows]))
        return found[0].joined(*found[1:]), np.concatenate(noise).max(0)

    def folds(self, network: _Network, kept: Windows) -> Iterator[Fold]:
        """Fits that each leave out one take of every class that has several, with their answers for
        the takes left out."""
        fold_of = np.full(len(self._takes), -1)
        for target in np.unique(self._targets):
            own = self._targets == target
            if (turns := np.unique(self._takes[own], return_inverse=True)[1]).any():
                fold_of[own] = turns % _MOST_FOLDS
        for fold in range(fold_of.max() + 1):
            rows = np.flatnonzero(fold_of == fold)
            # A recording may hold several classes, and so be left out for one and kept for another.
            pairs = np.column_stack([kept.takes, kept.targets])[:, None]
            is_out = (pairs == np.column_stack([self._takes, self._targets])[rows]).all(2).any(1)
            engine = network.adapted(rest := kept.pick(~is_out), len(self._labels))
            parts = [
                (
                    *engine.logits_and_embeddings(windows),
                    noise_levels(windows, self._cut_by.features.columns, QUIET),
                    self._targets[some],
                )
                for some, windows in self._windows(rows)
            ]
            yield Fold(rest, Observed(*map(np.concatenate, zip(*parts, strict=True))))

    def outlook(
        self, before: Model, folds: Sequence[Fold], confidences: Sequence[Confidence]
    ) -> list[ClassOutlook]:
        every = self._windows(np.arange(len(self._examples)))
        probabilities = np.concatenate([before.unchecked_probabilities(w) for _, w in every])
        was_right = _answers(probabilities, before.description.confidence) == self._targets
        targets, is_right = np.empty(0, int), np.empty(0, bool)
        for (_, seen), confidence in zip(folds, confidences, strict=True):
            answers = _answers(confidence.checked_probabilities(*seen[:3]), confidence)
            targets, is_right = (
                np.r_[targets, seen.targets],
                np.r_[is_right, answers == seen.targets],
            )
        return [
            ClassOutlook(
                label,
                takes=len(np.unique(self._takes[self._targets == target])),
                is_added=target >= len(before.labels),
                before=_share(was_right[self._targets == target]),
                expected=_share(is_right[targets == target]),
            )
            for target, label in enumerate(self._labels)
        ]


def _answers(probabilities: Array, confidence: Confidence) -> Array:
    return np.where(probabilities.max(1) >= confidence.threshold, probabilities.argmax(1), -1)


def _share(flags: Array) -> float | None:
    return round(float(flags.mean()), 4) if len(flags) else None


def _spread(rows: Array, most: int) -> Array:
    return np.asarray(rows[np.linspace(0, len(rows), min(most, len(rows)), False).astype(int)])


def _newest(new: Windows, earlier: Windows) -> Windows:
    """Each class keeps its share of `MOST_WINDOWS`. A take that is given again counts once."""
    is_repeat = np.isin(earlier.points[:, -1], new.points[:, -1].astype(np.float32))
    earlier = earlier._replace(takes=earlier.takes + new.takes.max() + 1).pick(~is_repeat)
    both = new.joined(earlier)
    classes = np.unique(both.targets)
    room = max(MOST_WINDOWS // len(classes), 1)
    return both.pick(np.concatenate([np.flatnonzero(both.targets == c)[:room] for c in classes]))
