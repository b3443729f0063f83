"""What the trainer asks of every network. A plain one only builds its layers and has `forward`."""

from collections.abc import Sequence
from contextlib import ExitStack
from copy import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from csi_edge.closed_form.kernel_ridge import NO_CLASS
from csi_edge.errors import InputError
from csi_edge.features.settings import FeatureSettings, Signal
from csi_edge.features.spec import InputSpec

WIDEST_EMBEDDING = 2048


class TrainingWindows(NamedTuple):
    """What training keeps of some windows, on the CPU."""

    inputs: Tensor  # the front end's output
    summaries: Tensor
    targets: Tensor  # some may be NO_CLASS
    takes: Tensor  # equal for windows of one recording


class Network(nn.Module):
    """Features (B, *spec.feature_shape) -> logits (B, classes), built as Class(spec, settings).

    Training calls the methods in the order in which they stand here. Until the last of them,
    `forward` must equal `classify` after `front_end`.
    """

    channels_last = True  # whether a CPU may lay out its input and weights so
    fits_without_gradients = False
    # If training teaches the network to do without any one radio: for each radio, the channels of
    # the features that are lost with it.
    spare_radios: Sequence[Sequence[bool]] = ()
    # With a site vote, what `heads` are given starts with an embedding and with measures of motion,
    # of these widths, and ends with the site's familiarity.
    measure_widths: tuple[int, int] | None = None

    @property
    def device(self) -> torch.device:
        return next(self.parameters(), torch.empty(0)).device

    def load_starting_weights(self) -> None:
        """Before the first training only: not when a run is loaded, adapted or resumed."""

    def inherit(self, smaller: "Network") -> None:
        """Start from a trained network with fewer classes, whose tensors lead those of this one."""
        tensors = self.state_dict()
        for name, learnt in smaller.state_dict().items():
            leading, grown = tuple(map(slice, learnt.shape)), tensors.get(name)
            if grown is None or grown.ndim != learnt.ndim or grown[leading].shape != learnt.shape:
                raise InputError(f"its weights {name} cannot grow to more classes; train anew")
            grown[leading] = learnt

    def front_end(self, features: Tensor) -> Tensor:
        """The part without weights. It runs once, on the CPU, and the epochs see its output."""
        return features

    def summarise(self, features: Tensor, inputs: Tensor) -> Tensor:
        """What else `fit_without_gradients` needs of each window, given the front end's output."""
        return features.new_empty(len(features), 0)

    def classify(self, inputs: Tensor) -> Tensor:
        """The logits for the front end's output."""
        logits: Tensor = self(inputs)
        return logits

    def loss(self, inputs: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        """What a step minimises, and the logits for the learning curve."""
        logits = self.classify(inputs)
        shares = class_shares(targets, logits.shape[1])
        return functional.cross_entropy(logits, shares, label_smoothing=smoothing), logits

    def fit_without_gradients(self, windows: TrainingWindows) -> None:
        """After the last epoch, and maybe once more with the validation windows added."""

    def heads(self) -> list[nn.Module]:
        """The layers whose inputs are the embedding; by default the last linear one to run."""
        return []


@torch.no_grad()
def training_windows(
    network: Network, features: Tensor, targets: Tensor, takes: Tensor
) -> TrainingWindows:
    inputs = network.front_end(features)
    return TrainingWindows(inputs, network.summarise(features, inputs), targets, takes)


def logits_and_embedding(network: Network, features: Tensor) -> tuple[Tensor, Tensor]:
    """The embedding is what the network's heads are given. If it names none, that is its last
    linear layer, unless the input of that is wider than WIDEST_EMBEDDING. The logits then serve."""
    heads, inputs = network.heads(), []
    with ExitStack() as hooks:
        for layer in heads or [each for each in network.modules() if isinstance(each, nn.Linear)]:
            hook = layer.register_forward_pre_hook(lambda _, given: inputs.extend(given[:1]))
            hooks.enter_context(hook)
        logits = type(network).forward(network, features)
    parts = [each.flatten(1) for each in (inputs if heads else inputs[-1:]) if each.ndim > 1]
    fits = heads or 0 < sum(part.shape[1] for part in parts) <= WIDEST_EMBEDDING
    return logits, torch.cat(parts, 1) if fits and len(parts[0]) == len(logits) else logits + 0


def with_embedding(network: Network) -> nn.Module:
    """A module that returns the logits and the embedding. It shares the network's layers, and their
    names."""
    twin = copy(network)
    twin.forward = lambda features: logits_and_embedding(twin, features)
    return twin


def class_shares(targets: Tensor, classes: int) -> Tensor:
    """(B,) -> (B, classes), the probabilities that a network should give."""
    certain = functional.one_hot(targets.clamp(min=0), classes).float()
    return torch.where(targets[:, None] == NO_CLASS, 1 / classes, certain)


def spec_of_shape(shape: tuple[int, int, int], classes: int, phase: bool = False) -> InputSpec:
    """A description for features that come from no recording. With `phase`, the second half of the
    channels are phase steps."""
    channels, packets, subcarriers = shape
    signal: Signal = "amplitude_phase_steps" if phase else "amplitude"
    features = FeatureSettings(tuple(range(subcarriers)), signal=signal)
    labels, receivers = range(classes), range(channels // features.channels_per_receiver)
    return InputSpec(
        tuple(map(str, labels)), tuple(map(str, receivers)), packets, subcarriers, None, features
    )
