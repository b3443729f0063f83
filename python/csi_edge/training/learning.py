"""From a split of a data set to a trained network: the one path of `csi-train` and `csi-eval`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import torch
from torch import Tensor

from csi_edge.closed_form.calibration import calibrate
from csi_edge.closed_form.new_site import for_new_site
from csi_edge.closed_form.novelty import Observed
from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.datasets.fitting import fit_spec
from csi_edge.errors import InputError, blaming
from csi_edge.events.fitting import fit_profile, fit_sequence, refit_profile
from csi_edge.features.antennas import find_partners
from csi_edge.features.noise import QUIET
from csi_edge.features.spec import InputSpec
from csi_edge.models.network import Network, TrainingWindows
from csi_edge.models.recipes import Recipe
from csi_edge.models.registry import build_network, count_parameters
from csi_edge.runtime.confidence import Confidence
from csi_edge.training import batches
from csi_edge.training.adaptation import (
    balance,
    covers_all,
    inherited_confidence,
    windows_to_rehearse,
)
from csi_edge.training.checkpoint import Checkpoint
from csi_edge.training.configuration import Configuration
from csi_edge.training.imported import Imported
from csi_edge.training.metrics import Epoch, Scores, score
from csi_edge.training.overlap import as_met_live, overlapped
from csi_edge.training.predictions import ScoredWindow, scored_windows
from csi_edge.training.progress import Progress
from csi_edge.training.run import RawWindows, Run
from csi_edge.training.speeds import differ_in_speed
from csi_edge.training.splits import Split
from csi_edge.training.trainer import TensorSet, Trainer

WINDOWS_PER_FRAGMENT = 5
WINDOWS_FOR_PARTNERS = 12


@dataclass(frozen=True)
class FittedModel:
    network: Network
    spec: InputSpec
    history: list[Epoch]
    confidence: Confidence
    validation: Scores | None  # from before the network saw those windows
    augmentations: tuple[str, ...] = ()  # that it was trained with

    def batches(self, dataset: Dataset, examples: Sequence[Example]) -> Iterator[Tensor]:
        return batches.feature_batches(dataset, examples, self.spec)

    def test(
        self, dataset: Dataset, split: Split, seed: int
    ) -> tuple[Scores, tuple[ScoredWindow, ...]]:
        """Confidences are those of the exported model. The scores take the likeliest class."""
        with blaming(dataset.path):
            raw = batches.raw_batches(dataset, split.test, self.spec)
            seen = batches.observe(self.network, self.spec, raw, QUIET)
        labels, answers = self.spec.labels, seen.logits.argmax(1)
        checked = self.confidence.checked_probabilities
        confidences = checked(seen.logits, seen.embeddings, seen.noise_levels).max(1)
        windows = scored_windows(dataset, split, seed, labels, seen.targets, answers, confidences)
        return score(seen.targets, answers, labels), windows


def learn(
    dataset: Dataset,
    split: Split,
    configuration: Configuration,
    device: torch.device,
    checkpoint: Checkpoint | None = None,
    progress: Progress | None = None,
    origin: Run | None = None,
    imported: Imported | None = None,
) -> FittedModel:
    """Nothing here sees `split.test`, and the input description comes from `split.train` alone.

    What is fitted without gradients also learns from the validation windows, once they have been
    scored and have set the confidence. With `origin`, training goes on from that run's weights.
    """
    imported = imported or Imported()
    if not configuration.recipe.schedule.epochs and imported.weights is None:
        raise InputError("epochs must be from 1 to 100000; 0 is for csi-train --weights")
    network, spec = _starting_point(dataset, split.train, configuration, origin, imported)
    spec = _with_events(spec, dataset, split.train, network, origin)
    schedule, seed = configuration.recipe.schedule, configuration.seed
    examples = overlapped(dataset, split.train, spec) if schedule.overlap else split.train
    if not schedule.epochs:
        return _calibrated(network.eval(), spec, dataset, split, examples, configuration)
    kept, repeats, rehearsals = None, 1, 0
    if origin:
        kept = windows_to_rehearse(origin, targets := dataset.targets(examples, spec))
        repeats, rehearsals = balance(targets, kept.labels)
    # Without a test, the validation windows are the export's only check, and must stay unseen.
    later: Sequence[Example] = ()
    if network.fits_without_gradients and split.validation and split.test:
        later = split.validation
        later = overlapped(dataset, later, spec, len(split.train)) if schedule.overlap else later
    count = len(examples) * repeats + (len(kept.labels) * rehearsals if kept else 0)
    has_weights = count_parameters(network) > 0
    fragments = count // WINDOWS_PER_FRAGMENT if schedule.fragments and has_weights else 0
    every = batches.gathered(
        chain(
            _repeated(batches.labelled(network, dataset, examples, spec), repeats),
            _repeated(batches.rehearsed(network, kept, spec) if kept else (), rehearsals),
            batches.fragments(network, dataset, split.train, spec, fragments, seed),
            _repeated(batches.labelled(network, dataset, later, spec), repeats),
        ),
        count + fragments + len(later) * repeats,
    )
    train = TrainingWindows(*(part[: len(part) - len(later) * repeats] for part in every))

    history: list[Epoch] = []
    recipe = _suited(configuration.recipe, train)
    try:
        if has_weights:
            sets = (
                TensorSet(train.inputs, train.targets),
                _validation(network, dataset, split, spec),
            )
            trainer = Trainer(network, recipe, *sets, seed, device)
            history = trainer.fit(checkpoint, progress)
        network.eval().fit_without_gradients(train)
    except torch.OutOfMemoryError as error:
        raise InputError(f"the {device} device is out of memory; lower --batch-size") from error
    fitted = _calibrated(network, spec, dataset, split, examples, configuration, origin, kept)
    if later:
        network.fit_without_gradients(every)
    return replace(fitted, history=history, augmentations=recipe.augmentations)


def _suited(recipe: Recipe, train: TrainingWindows) -> Recipe:
    if not (recipe.keeps_speeds_apart and differ_in_speed(train.inputs, train.targets)):
        return recipe
    names = tuple("shift" if name == "warp" else name for name in recipe.augmentations)
    return replace(recipe, augmentations=names)


def _calibrated(
    network: Network,
    spec: InputSpec,
    dataset: Dataset,
    split: Split,
    examples: Sequence[Example],
    configuration: Configuration,
    origin: Run | None = None,
    kept: RawWindows | None = None,
) -> FittedModel:
    """Fits the confidence, and scores the validation windows. The network does not change."""
    usual = batches.known_windows(dataset, examples, spec, kept)
    known = batches.observe(network, spec, batches.also_degraded(usual, network.spare_radios))
    held_out = validation = None
    if split.validation:
        held_out = _observe(network, dataset, split.validation, spec)
        validation = score(held_out.targets, held_out.logits.argmax(1), spec.labels)
        if origin and not covers_all(dataset, split.validation, spec):
            held_out = None
        elif (live := as_met_live(dataset, split.validation, spec)) is not split.validation:
            held_out = _observe(network, dataset, live, spec)
    inherited = Confidence()
    if origin:
        inherited = inherited_confidence(origin, known.logits, dataset.targets(split.train, spec))
    scaled = configuration.recipe_name != "paper"
    confidence = calibrate(known, held_out, inherited, scaled, network.measure_widths)
    return FittedModel(network, spec, [], confidence, validation)


def _with_events(
    spec: InputSpec,
    dataset: Dataset,
    examples: Sequence[Example],
    network: Network,
    origin: Run | None,
) -> InputSpec:
    """The spec, with the signal profile and the label sequence by which live use finds events."""
    if origin:
        scene = refit_profile(dataset, examples, spec, origin.description.spec.labels)
    else:
        scene = fit_profile(dataset, examples, spec)
    sequence = fit_sequence(dataset, examples, spec)
    min_receivers = 1 if network.spare_radios else None
    return replace(spec, scene=scene, sequence=sequence, min_receivers=min_receivers)


def _repeated(windows: Iterable[TrainingWindows], times: int) -> Iterator[TrainingWindows]:
    return (batch for batch in windows for _ in range(times))


def _validation(network: Network, dataset: Dataset, split: Split, spec: InputSpec) -> TensorSet:
    if not split.validation:
        return TensorSet(torch.empty(0), torch.empty(0))
    windows = batches.labelled(network, dataset, split.validation, spec)
    whole = batches.gathered(windows, len(split.validation))
    return TensorSet(whole.inputs, whole.targets)


def _observe(
    network: Network, dataset: Dataset, examples: Sequence[Example], spec: InputSpec
) -> Observed:
    with blaming(dataset.path):
        return batches.observe(network, spec, batches.raw_batches(dataset, examples, spec))


def _starting_point(
    dataset: Dataset,
    examples: Sequence[Example],
    configuration: Configuration,
    origin: Run | None,
    imported: Imported,
) -> tuple[Network, InputSpec]:
    if origin:
        spec = for_new_site(origin.description.spec, dataset, examples)
        return _grown(origin, spec, configuration), spec
    recipe = configuration.recipe
    spec = fit_spec(dataset, examples, paper=recipe.paper)
    columns = spec.features.columns
    edge = min(recipe.trimmed_edge, len(columns) // 16)
    columns = columns[edge : len(columns) - edge]
    features = replace(recipe.features, columns=columns)
    if features.has_phase_steps and not dataset.has_phase:
        features = replace(features, signal="amplitude")
    elif features.has_phase_steps or features.has_antenna_ratios:
        some = examples[:: math.ceil(len(examples) / WINDOWS_FOR_PARTNERS)]
        if partners := find_partners(dataset.windows(some, spec), columns):
            features = replace(features, signal="amplitude_antenna_ratios", partners=partners)
        elif features.has_antenna_ratios:
            raise InputError(f"{dataset.path}: antenna ratios need two antennas on each radio")
    spec = imported.fit(replace(spec, features=features))
    torch.manual_seed(configuration.seed)
    network = build_network(configuration.model, spec, configuration.settings, configuration.own)
    if imported.weights is None:
        network.load_starting_weights()
    else:
        imported.load_into(network)
    return network, spec


def _grown(origin: Run, spec: InputSpec, configuration: Configuration) -> Network:
    """The run's network for `spec`, which may have more classes."""
    old = origin.load_network()
    if spec.labels == origin.description.spec.labels:
        return old
    torch.manual_seed(configuration.seed)
    network = build_network(configuration.model, spec, configuration.settings, configuration.own)
    with blaming(origin.folder):
        network.inherit(old)
    return network
