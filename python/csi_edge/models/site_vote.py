"""MotionNet's second half: what holds at one site only, and how far to trust it.

At a fixed site, the static channel and the fine shape across subcarriers tell a robot's motions
apart better than any measure of motion. Anywhere else they mislead. So each receiver has two kernel
ridge classifiers, whose votes fade as its static channel leaves those that training saw.
Each tower's embedding has one too, which votes anywhere.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from csi_edge.closed_form.kernel_ridge import (
    OF_EMBEDDINGS,
    OF_MEASURES,
    SOFTENING,
    Array,
    Smoothing,
    distance_between_takes,
    fit_classifier,
)
from csi_edge.features.spec import InputSpec
from csi_edge.models.motion_frames import NOISE_FLOOR, Bands, MotionFrames

PROFILE_BANDS = 36
PROFILE_PACKETS = 128  # at most, evenly spaced
LEAST_SWING = 1e-3  # of log amplitude, so that a frozen signal has a logarithm
# From scores, which reach about 1, to logits.
EMBEDDING_WEIGHT, STATIC_WEIGHT, MOTION_WEIGHT = 6.0, 6.0, 10.0
# The logits are divided by 1 plus this where the site votes, so that margins are as large there as
# where only the towers do.
VOTES_OF_SITE = 1.5
REACH = 1.5  # the votes are whole up to this many times the usual distance between takes
EXEMPLARS_A_CLASS = 16  # at least


class KernelRidge(nn.Module):
    """(B, inputs) -> scores (B, classes), and the distance to the nearest exemplar (B,).

    Inputs are whitened within classes, and scaled so that the median distance is 1. The products
    are written as sums, which no converter takes for layers to quantise.
    """

    origin: Tensor
    whitening: Tensor
    exemplars: Tensor
    weights: Tensor

    def __init__(self, inputs: int, exemplars: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("origin", torch.zeros(inputs))
        self.register_buffer("whitening", torch.zeros(inputs, inputs))
        self.register_buffer("exemplars", torch.zeros(exemplars, inputs))
        self.register_buffer("weights", torch.zeros(classes, exemplars))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        offsets = ((x - self.origin)[:, None] * self.whitening).sum(2)[:, None] - self.exemplars
        distances = ((offsets * offsets).sum(2) + SOFTENING).sqrt()
        return (_likeness(distances)[:, None] * self.weights).sum(2), -(-distances).amax(1)

    def fit(self, x: Tensor, targets: Array, chosen: Array, smoothing: Smoothing) -> Array:
        """The rows `chosen` become the exemplars. Returns each row's distances to them."""
        fitted, distances = fit_classifier(x.numpy(), targets, len(self.weights), chosen, smoothing)
        origin, whitening, exemplars, weights = map(torch.from_numpy, fitted)
        self.origin.copy_(origin)
        self.whitening.copy_(whitening)
        # Places that are left over repeat the exemplars, with no weight.
        self.exemplars.copy_(exemplars[torch.arange(len(self.exemplars)) % len(chosen)])
        self.weights.zero_()[:, : len(chosen)] = weights
        return distances


class SiteVote(nn.Module):
    """Until it is fitted, it leaves the towers' logits as they are."""

    reach: Tensor

    def __init__(
        self, frames: MotionFrames, spec: InputSpec, exemplars: int, towers: int, embedding: int
    ) -> None:
        super().__init__()
        (_, packets, subcarriers), classes = spec.feature_shape, len(spec.labels)
        self.bands = Bands(subcarriers, PROFILE_BANDS)
        self.stride = -(-packets // PROFILE_PACKETS)
        self.receivers = receivers = frames.receivers
        self.kinds = tuple(frames.kinds.values())
        # Each octave halves the packets, and the last still needs two.
        self.octaves = min(frames.scales, packets.bit_length() - 1)
        self.exemplars = max(exemplars, EXEMPLARS_A_CLASS * classes)
        measures = 2 * self.kinds[-1].stop + self.octaves * len(frames.kinds["shape"])
        self.static, self.motion = (
            nn.ModuleList(KernelRidge(size, self.exemplars, classes) for _ in range(receivers))
            for size in (self.bands.count, self.bands.count + measures // receivers)
        )
        self.embedding = nn.ModuleList(
            KernelRidge(embedding, self.exemplars, classes) for _ in range(towers)
        )
        # The widths of the first two parts of what passes through `measures`.
        self.widths = towers * embedding, receivers * self.bands.count + measures
        self.measures = nn.Identity()
        self.register_buffer("reach", torch.zeros(receivers))

    def by_receiver(self, channels: Tensor) -> Tensor:
        """(B, the frames' channels) -> (B, receivers, each one's own)."""
        parts = (channels[:, kind.start : kind.stop] for kind in self.kinds)
        return torch.cat([part.reshape(len(part), self.receivers, -1) for part in parts], 2)

    def describe(self, features: Tensor, bands: Tensor, frames: Tensor) -> Tensor:
        """(B, receivers, values): the static channel, and then what the motion's vote sees."""
        own = slice(self.receivers)
        static, swings = map(self.bands, _moments(features[:, own, :: self.stride], 2))
        moments = (self.by_receiver(each.flatten(1)) for each in _moments(frames, 3))
        profile = static[:, :, 0], (swings[:, :, 0] + LEAST_SWING).log()
        return torch.cat([*profile, *moments, *_spectra(bands[:, own], self.octaves)], 2)

    def forward(self, logits: Tensor, embeddings: Tensor, described: Tensor) -> Tensor:
        """A weighted mean, so that margins keep their size when the votes fade.

        What the novelty check needs passes through `measures`, in the order of the engine's stage:
        the embeddings, the motion, the static channel and the site's familiarity.
        """
        static, motion = described[..., : self.bands.count], described[..., self.bands.count :]
        for tower, of_embedding in enumerate(self.embedding):
            scores, _ = of_embedding(embeddings[:, tower])
            logits = logits + EMBEDDING_WEIGHT / len(self.embedding) * scores
        votes = torch.ones_like(logits[:, :1])
        familiarity = torch.zeros_like(votes)
        for receiver in range(self.receivers):
            static_scores, nearest = self.static[receiver](static[:, receiver])
            motion_scores, _ = self.motion[receiver](motion[:, receiver])
            familiar = (self.reach[receiver] / nearest[:, None]).clamp(max=1)
            familiarity = familiarity + familiar / self.receivers
            squared = familiar * familiar
            say = (squared * squared) * (squared * squared) / self.receivers
            logits = logits + say * (STATIC_WEIGHT * static_scores + MOTION_WEIGHT * motion_scores)
            votes = votes + VOTES_OF_SITE * say
        parts = (each.flatten(1) for each in (embeddings, motion, static, familiarity))
        self.measures(torch.cat(tuple(parts), 1))
        return logits / votes

    def fit(self, embeddings: Tensor, described: Tensor, targets: Tensor, takes: Tensor) -> None:
        """From what `describe` gives for all training windows, on the CPU."""
        static, motion = described[..., : self.bands.count], described[..., self.bands.count :]
        # Training at a new site repeats its few new windows, so duplicates are removed. They would
        # waste exemplars, and distort the usual distance between takes.
        firsts = np.unique(motion.flatten(1).numpy(), axis=0, return_index=True)[1]
        distinct = np.random.default_rng(0).permutation(firsts)
        chosen, classes = distinct[: self.exemplars], targets.numpy()
        for tower, of_embedding in enumerate(self.embedding):
            assert isinstance(of_embedding, KernelRidge)
            of_embedding.fit(embeddings[:, tower], classes, chosen, OF_EMBEDDINGS)
        for receiver, (of_static, of_motion) in enumerate(
            zip(self.static, self.motion, strict=True)
        ):
            assert isinstance(of_static, KernelRidge)
            assert isinstance(of_motion, KernelRidge)
            distances = of_static.fit(static[:, receiver], classes, chosen, OF_MEASURES)
            of_motion.fit(motion[:, receiver], classes, chosen, OF_MEASURES)
            usual = distance_between_takes(distances, classes, takes.numpy(), chosen, distinct)
            self.reach[receiver] = REACH * usual


def _likeness(distances: Tensor) -> Tensor:
    """`kernel_ridge.likeness`, in operations that every converter has."""
    base = (1 + distances * 0.25).reciprocal()
    return (base * base) * (base * base)


def _moments(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    mean = x.mean(axis, keepdim=True)
    offsets = x - mean
    return mean, (offsets * offsets).mean(axis, keepdim=True).sqrt()


def _spectra(bands: Tensor, octaves: int) -> Iterator[Tensor]:
    """For each octave, the log energy (B, receivers, bands) of the steps from packet to packet.
    Pairs of packets are then averaged."""
    for octave in range(octaves):
        bands = functional.avg_pool2d(bands, (2, 1)) if octave else bands
        steps = bands[:, :, 1:] - bands[:, :, :-1]
        yield ((steps * steps).mean(2) + NOISE_FLOOR).log()
