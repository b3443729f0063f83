"""MotionNet, the default model: an ensemble of small temporal networks on fixed motion features,
which carry to another site, and a vote on what holds at this site only."""

from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from csi_edge.features.antennas import radios_of
from csi_edge.features.spec import InputSpec
from csi_edge.models.layers import conv_norm_relu
from csi_edge.models.motion_frames import KINDS, Bands, MotionFrames, doppler_mixing
from csi_edge.models.network import Network, TrainingWindows, class_shares, spec_of_shape
from csi_edge.models.settings import MotionNetSettings
from csi_edge.models.site_vote import SiteVote

# Each tower's first and last kind of channel. Towers that see different things err differently, and
# one that sees the shape leans on what holds at one site only, so every other tower goes without.
VIEWS = (
    ("persistence", "contrast"),
    ("persistence", "shape"),
    ("direction", "level"),
    ("direction", "shape"),
    ("persistence", "level"),
    ("persistence", "shape"),
)
CHANNEL_DROPOUT = 0.15
LEVEL_JITTER = 1.5  # in MotionFrames' units: up to 20 times the energy, or a twentieth
DEAD_RADIO_SHARE = 0.15  # of the windows, where there are several radios
LARGEST_MIXUP = 0.5  # the share of another window
FITTING_BATCH = 64

PRETRAINED_TOWERS = Path(__file__).with_name("motionnet_towers.safetensors")
PRETRAINED_SHAPE = 2, 496, 48  # of the features that they learnt from
FIRST_LAYER = "0.0.weight"
# Batch norm undoes the size of a convolution's weights, but Adam's steps do not grow with it. So
# weights that start this much larger change this much more slowly, and keep what they have learnt.
FIRMNESS = 4


class Tower(nn.Module):
    """Frames (B, channels, 1, frames) -> logits and the embedding, from the channels in `view`."""

    def __init__(self, view: range, classes: int, settings: MotionNetSettings) -> None:
        super().__init__()
        self.view = view
        width, kernel = settings.width, (1, settings.kernel)
        self.layers = nn.Sequential(
            conv_norm_relu(len(view), width, kernel, stride=(1, 1)),
            *(conv_norm_relu(width, width, kernel, (1, 2)) for _ in range(settings.depth - 1)),
        )
        self.dropout = nn.Dropout(settings.dropout)
        self.head = nn.Linear(2 * width, classes)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        x = self.layers(frames[:, self.view.start : self.view.stop])
        embedding = torch.cat([x.mean((2, 3)), x.amax((2, 3))], 1)
        return self.head(self.dropout(embedding)), embedding


class Ensemble(nn.Module):
    """What `frames` gives -> the mean of its towers' logits, and (B, towers, embedding)."""

    def __init__(self, frames: MotionFrames, classes: int, settings: MotionNetSettings) -> None:
        super().__init__()
        self.frames, kinds = frames, frames.kinds
        self.towers = nn.ModuleList(
            Tower(range(kinds[first].start, kinds[last].stop), classes, settings)
            for first, last in islice(cycle(VIEWS), settings.towers)
        )

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        logits, embeddings = zip(*(tower(frames) for tower in self.towers), strict=True)
        return torch.stack(logits).mean(0), torch.stack(embeddings, 1)


class MotionNet(Network):
    """`bands` has no weights, `ensemble` learns by gradients, and `site` is fitted after it."""

    def __init__(self, spec: InputSpec, settings: MotionNetSettings) -> None:
        super().__init__()
        planes, packets, subcarriers = spec.feature_shape
        self.settings = settings
        self.bands = Bands(subcarriers, settings.bands)
        mixing = doppler_mixing(self.bands) if spec.features.has_phase_steps else None
        frames = MotionFrames(
            (planes, packets, self.bands.count),
            settings.frames,
            mixing,
            spec.features.has_antenna_ratios,
        )
        self.committee = Ensemble(frames, len(spec.labels), settings)  # as stored weights name it
        self.site = None
        if settings.exemplars:
            self.site = SiteVote(
                frames, spec, settings.exemplars, settings.towers, 2 * settings.width
            )
            self.measure_widths = self.site.widths
        self.fits_without_gradients = self.site is not None
        self.spare_radios = radios_of(spec)

    @property
    def ensemble(self) -> Ensemble:
        return self.committee

    def forward(self, x: Tensor) -> Tensor:
        frames = self.ensemble.frames(bands := self.bands(x))
        answers: tuple[Tensor, Tensor] = self.ensemble(frames)
        if self.site is None:
            return answers[0]
        logits: Tensor = self.site(*answers, self.site.describe(x, bands, frames))
        return logits

    def heads(self) -> list[nn.Module]:
        if self.site is not None:
            return [self.site.measures]
        return [tower.get_submodule("head") for tower in self.ensemble.towers]

    @torch.no_grad()
    def load_starting_weights(self) -> None:
        """Only with phase, and in towers of the default size. The heads stay random."""
        frames, both = self.ensemble.frames, (self.settings, MotionNetSettings())
        sizes = {(each.width, each.depth, each.kernel) for each in both}
        has_phase = frames.mixing is not None or frames.antenna_ratios
        if not (self.settings.pretrained and has_phase) or len(sizes) > 1:
            return
        stored, source = load_file(PRETRAINED_TOWERS), pretrained_ensemble(1)
        for number, tower in enumerate(self.ensemble.towers):
            twin = source.towers[number % len(VIEWS)]
            assert isinstance(tower, Tower)
            assert isinstance(twin, Tower)
            for name, parameter in tower.layers.named_parameters():
                weights = stored[f"{number % len(VIEWS)}.{name}"].float()
                weights *= FIRMNESS if weights.ndim > 1 else 1
                if name == FIRST_LAYER:
                    sources, targets = _places(source.frames, twin), _places(frames, tower)
                    _spread(weights, sources, parameter, targets)
                else:
                    parameter.copy_(weights)

    def front_end(self, features: Tensor) -> Tensor:
        bands: Tensor = self.bands(features)
        return bands

    def summarise(self, features: Tensor, inputs: Tensor) -> Tensor:
        if self.site is None:
            return super().summarise(features, inputs)
        bands = inputs.to(self.device)
        frames = self.ensemble.frames.natively(bands)
        return self.site.describe(features.to(self.device), bands, frames).cpu()

    def classify(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.ensemble(self.ensemble.frames(inputs))[0]
        return logits

    def loss(self, inputs: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        """Each tower must answer alone, from a copy of the frames that is spoilt in its own way."""
        frames = self.ensemble.frames.natively(_lose_a_radio(inputs, self.spare_radios))
        kinds = self.ensemble.frames.kinds
        votes, wanted = [], []
        for tower in self.ensemble.towers:
            assert isinstance(tower, Tower)
            seen, shares = frames, class_shares(targets, tower.head.out_features)
            if kinds["shape"].start not in tower.view:  # it is to hold at any site
                seen, shares = _mixup(_jitter_levels(frames, kinds["level"]), shares)
            votes.append(tower(drop_channels(seen))[0])
            wanted.append(shares)
        loss = functional.cross_entropy(
            torch.cat(votes), torch.cat(wanted), label_smoothing=smoothing
        )
        return loss, torch.stack(votes).mean(0)

    @torch.no_grad()
    def fit_without_gradients(self, windows: TrainingWindows) -> None:
        if self.site is None:
            return
        batches = (bands.to(self.device) for bands in torch.split(windows.inputs, FITTING_BATCH))
        embeddings = [self.ensemble(self.ensemble.frames.natively(b))[1].cpu() for b in batches]
        self.site.fit(torch.cat(embeddings), windows.summaries, windows.targets, windows.takes)


def _lose_a_radio(bands: Tensor, radios: Sequence[Sequence[bool]]) -> Tensor:
    """Freezes one radio in some of the windows, as live use does when a receiver dies."""
    if not radios:
        return bands
    dead = torch.tensor(radios)[torch.randint(len(radios), [len(bands)])]
    dead &= torch.rand(len(bands), 1) < DEAD_RADIO_SHARE
    return torch.where(dead[..., None, None].to(bands.device), bands[:, :, :1], bands)


def drop_channels(frames: Tensor) -> Tensor:
    kept = torch.rand(*frames.shape[:2], 1, 1) > CHANNEL_DROPOUT
    return frames * (kept / (1 - CHANNEL_DROPOUT)).to(frames.device)


def _jitter_levels(frames: Tensor, levels: range) -> Tensor:
    """Shifts each window's levels at random, since the strength of a motion depends on the fading
    at the spot."""
    offsets = torch.empty(len(frames), 1, 1, 1).uniform_(-LEVEL_JITTER, LEVEL_JITTER)
    jittered = frames.clone()
    jittered[:, levels.start : levels.stop] += offsets.to(frames.device)
    return jittered


def _mixup(frames: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """Blends each window with another, and their targets in the same proportion."""
    others = torch.randperm(len(frames)).to(frames.device)
    parts = (LARGEST_MIXUP * torch.rand(len(frames), 1)).to(frames.device)
    return frames.lerp(frames[others], parts[..., None, None]), shares.lerp(shares[others], parts)


def pretrained_ensemble(classes: int) -> Ensemble:
    """An untrained ensemble of the shape that the stored towers belong to."""
    spec = spec_of_shape(PRETRAINED_SHAPE, classes, phase=True)
    return MotionNet(spec, MotionNetSettings()).ensemble


def _places(frames: MotionFrames, tower: Tower) -> dict[str, Tensor]:
    """For each kind of channel that a tower sees, its inputs by (receiver, scale)."""
    return {
        kind: torch.tensor(frames.kinds[kind]).view(frames.receivers, -1) - tower.view.start
        for kind in KINDS
        if kind != "shape" and frames.kinds[kind].start in tower.view
    }


def _spread(
    weights: Tensor, sources: dict[str, Tensor], parameter: Tensor, targets: dict[str, Tensor]
) -> None:
    """Copies the pretrained first layer's weights, dividing each scale's among the receivers.
    Scales beyond the stored ones stay random."""
    for kind, places in targets.items():
        for source, target in zip(sources[kind].T, places.T, strict=False):
            parameter[:, target] = weights[:, source] / len(target)
