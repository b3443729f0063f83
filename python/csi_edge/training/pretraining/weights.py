"""The stored starting weights, fitted to a MotionNet of any input shape."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from csi_edge.models.motion_frames import KINDS
from csi_edge.models.motionnet import VIEWS, Committee, MotionNet, Tower
from csi_edge.models.settings import MotionNetSettings
from csi_edge.training.pretraining.reflectors import BAND_WIDTH, BANDS, PACKETS

PATH = Path(__file__).with_name("towers.safetensors")
FIRST_LAYER = "0.0.weight"
# Batch norm undoes the size of a convolution's weights, but Adam's steps do not grow with it. So
# weights that start this much larger change this much more slowly, and keep what they have learnt.
FIRMNESS = 4
SETTINGS = MotionNetSettings()


def source_committee(classes: int) -> Committee:
    """The network that the stored weights are of."""
    shape = 2, PACKETS, BANDS * BAND_WIDTH
    return MotionNet(shape, classes, SETTINGS, phase_steps=True).committee


@torch.no_grad()
def start_pretrained(committee: Committee, settings: MotionNetSettings) -> None:
    """Only with phase, and in towers of the default size. The heads stay random."""
    sizes = {(each.width, each.depth, each.kernel) for each in (settings, SETTINGS)}
    if not settings.pretrained or committee.frames.mixing is None or len(sizes) > 1:
        return
    stored, source = load_file(PATH), source_committee(1)
    for number, tower in enumerate(committee.towers):
        twin = source.towers[number % len(VIEWS)]
        assert isinstance(tower, Tower)
        assert isinstance(twin, Tower)
        for name, parameter in tower.layers.named_parameters():
            weights = stored[f"{number % len(VIEWS)}.{name}"].float()
            weights *= FIRMNESS if weights.ndim > 1 else 1
            if name == FIRST_LAYER:
                _spread(weights, _places(source, twin), parameter, _places(committee, tower))
            else:
                parameter.copy_(weights)


def _places(committee: Committee, tower: Tower) -> dict[str, Tensor]:
    """For each kind of channel that a tower sees, its inputs by (receiver, scale)."""
    frames = committee.frames
    return {
        kind: torch.tensor(frames.kinds[kind]).view(frames.receivers, -1) - tower.view.start
        for kind in KINDS
        if kind != "shape" and frames.kinds[kind].start in tower.view
    }


def _spread(
    weights: Tensor, sources: dict[str, Tensor], parameter: Tensor, targets: dict[str, Tensor]
) -> None:
    """The receivers share each scale's weight. Scales beyond the stored ones stay random."""
    for kind, places in targets.items():
        for source, target in zip(sources[kind].T, places.T, strict=False):
            parameter[:, target] = weights[:, source] / len(target)
