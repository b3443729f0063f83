"""What a training step minimises. Each loss also returns the logits, for the learning curve."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from csi_edge.models.motionnet import Committee

NO_CLASS = -1  # the target of a window that shows no whole class: all are to be equally likely
BACKWARDS_SHARE = 0.3
LEVEL_JITTER = 1.5  # in MotionFrames' units: up to 20 times the energy, or a twentieth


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
    """Each tower must answer alone, and must also tell the windows that are played backwards.

    A session's level and noise are the same in both directions, so that second task can only be
    learnt from how the motion unfolds.
    """
    backwards = (torch.rand(len(bands), 1) < BACKWARDS_SHARE).to(bands.device)
    frames = committee.frames(torch.where(backwards[..., None, None], bands.flip(2), bands))
    # How strongly a motion shows depends on the fading at the spot. One tower learns not to care.
    views = [_jitter_levels(frames, committee.frames.first_contrast)]
    views += [frames] * (len(committee.towers) - 1)
    votes = torch.stack([tower(view) for tower, view in zip(committee.towers, views, strict=True)])
    shares = _shares(targets, committee.classes)
    shares = torch.cat([shares * ~backwards, shares * backwards], 1).repeat(len(votes), 1)
    loss = functional.cross_entropy(votes.flatten(0, 1), shares, label_smoothing=smoothing)
    played_forwards, played_backwards = votes.mean(0).chunk(2, 1)
    return loss, torch.where(backwards, played_backwards, played_forwards)


def _jitter_levels(frames: Tensor, levels: int) -> Tensor:
    offsets = torch.empty(len(frames), 1, 1, 1).uniform_(-LEVEL_JITTER, LEVEL_JITTER)
    jittered = frames.clone()
    jittered[:, :levels] += offsets.to(frames.device)
    return jittered


def _shares(targets: Tensor, classes: int) -> Tensor:
    certain = functional.one_hot(targets.clamp(min=0), classes).float()
    return torch.where(targets[:, None] == NO_CLASS, 1 / classes, certain)
