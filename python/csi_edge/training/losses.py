"""What a training step minimises. Each loss also returns the logits, for the learning curve."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from csi_edge.models.motionnet import Committee, Tower

NO_CLASS = -1  # the target of a window that shows no whole class: all are to be equally likely
CHANNEL_DROPOUT = 0.15
LEVEL_JITTER = 1.5  # in MotionFrames' units: up to 20 times the energy, or a twentieth
LARGEST_BLEND = 0.5  # the share of another window


def compute_loss(
    network: nn.Module, batch: Tensor, targets: Tensor, smoothing: float
) -> tuple[Tensor, Tensor]:
    if isinstance(network, Committee):
        return _committee_loss(network, batch, targets, smoothing)
    logits = network(batch)
    shares = _shares(targets, logits.shape[1])
    return functional.cross_entropy(logits, shares, label_smoothing=smoothing), logits


def _committee_loss(
    committee: Committee, bands: Tensor, targets: Tensor, smoothing: float
) -> tuple[Tensor, Tensor]:
    """Each tower must answer alone, from a copy of the frames that is spoilt in its own way."""
    frames, kinds = committee.frames(bands), committee.frames.kinds
    votes, wanted = [], []
    for tower in committee.towers:
        assert isinstance(tower, Tower)
        seen, shares = frames, _shares(targets, tower.head.out_features)
        if kinds["shape"].start not in tower.view:  # it is to hold at any site
            seen, shares = _blend(_jitter_levels(frames, kinds["level"]), shares)
        votes.append(tower(drop_channels(seen)))
        wanted.append(shares)
    loss = functional.cross_entropy(torch.cat(votes), torch.cat(wanted), label_smoothing=smoothing)
    return loss, torch.stack(votes).mean(0)


def _jitter_levels(frames: Tensor, levels: range) -> Tensor:
    """How strongly a motion shows depends on the fading at the spot."""
    offsets = torch.empty(len(frames), 1, 1, 1).uniform_(-LEVEL_JITTER, LEVEL_JITTER)
    jittered = frames.clone()
    jittered[:, levels.start : levels.stop] += offsets.to(frames.device)
    return jittered


def _blend(frames: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """Mixup: each window, and its target, moves part of the way to another."""
    others = torch.randperm(len(frames)).to(frames.device)
    parts = (LARGEST_BLEND * torch.rand(len(frames), 1)).to(frames.device)
    return frames.lerp(frames[others], parts[..., None, None]), shares.lerp(shares[others], parts)


def drop_channels(frames: Tensor) -> Tensor:
    kept = torch.rand(*frames.shape[:2], 1, 1) > CHANNEL_DROPOUT
    return frames * (kept / (1 - CHANNEL_DROPOUT)).to(frames.device)


def _shares(targets: Tensor, classes: int) -> Tensor:
    certain = functional.one_hot(targets.clamp(min=0), classes).float()
    return torch.where(targets[:, None] == NO_CLASS, 1 / classes, certain)
