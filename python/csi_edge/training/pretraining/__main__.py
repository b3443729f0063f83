"""Makes MotionNet's pretrained towers again: `python -m csi_edge.training.pretraining`."""

import torch
from joblib import Parallel, delayed
from safetensors.torch import save
from torch import Tensor

from csi_edge.atomic import write_atomically
from csi_edge.models.motionnet import (
    PRETRAINED_TOWERS,
    VIEWS,
    Tower,
    drop_channels,
    pretrained_ensemble,
)
from csi_edge.models.recipes import MOTIONNET
from csi_edge.training.pretraining.reflectors import Motions, observe

CLASSES, WINDOWS, STEPS, BATCH = 300, 48_000, 28_000, 64
LEARNING_RATE = 6e-3


def pretrain(number: int, windows: int = WINDOWS, steps: int = STEPS) -> dict[str, Tensor]:
    """Each tower gets motions of its own, so that the towers differ."""
    torch.manual_seed(number)
    ensemble, motions = pretrained_ensemble(CLASSES), Motions(CLASSES)
    tower, schedule = ensemble.towers[number], MOTIONNET.schedule
    assert isinstance(tower, Tower)
    targets = torch.randint(CLASSES, [windows])
    frames = torch.cat(
        [ensemble.frames(observe(motions.perform(some))) for some in torch.split(targets, BATCH)]
    )
    frames[:, ensemble.frames.kinds["shape"].start :] = 0  # it says nothing in a random room
    optimizer = torch.optim.AdamW(
        tower.parameters(), weight_decay=schedule.weight_decay, fused=True
    )
    rates = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, steps, pct_start=0.15, cycle_momentum=False
    )
    for rows in torch.randint(windows, (steps, BATCH)):
        loss = torch.nn.functional.cross_entropy(
            tower(drop_channels(frames[rows]))[0],
            targets[rows],
            label_smoothing=schedule.label_smoothing,
        )
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        rates.step()
    return {
        f"{number}.{name}": weights.detach().half().contiguous()
        for name, weights in tower.layers.named_parameters()
    }


if __name__ == "__main__":
    towers = Parallel(-1, verbose=10)(delayed(pretrain)(number) for number in range(len(VIEWS)))
    write_atomically(
        PRETRAINED_TOWERS, save({name: each for tower in towers for name, each in tower.items()})
    )
