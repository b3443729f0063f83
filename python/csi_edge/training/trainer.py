"""The training loop: AdamW, warm-up and decay, clipping, early stopping and checkpoints."""

import math
import time
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from csi_edge.errors import InputError
from csi_edge.models.network import Network
from csi_edge.models.recipes import Recipe
from csi_edge.training.augmentation import find_augmentations
from csi_edge.training.checkpoint import Checkpoint, State
from csi_edge.training.devices import place, repeatable, to_device
from csi_edge.training.metrics import Epoch, epochs_without_gain, kept_epoch
from csi_edge.training.progress import Progress

INFERENCE_BATCH = 16
CHECKPOINT_SECONDS = 2.0  # quicker epochs are not all saved: repeating them costs less
BATCH_NORM_MOMENTUM = 0.1
USUAL_LINES = 20  # small data has hundreds of short epochs, and not each is worth a line


class TensorSet(NamedTuple):
    inputs: Tensor  # the front end's output, on the CPU
    targets: Tensor  # (N,)


@torch.no_grad()
def infer(network: Network, batches: Iterable[Tensor]) -> Tensor:
    """The logits for batches of features, on the CPU."""
    network.eval()
    return torch.cat([network(to_device(batch, network)).cpu() for batch in batches])


@torch.no_grad()
def classify(network: Network, inputs: Tensor) -> Tensor:
    """The logits for windows that have passed the front end, on the CPU."""
    network.eval()
    batches = torch.split(inputs, INFERENCE_BATCH)
    return torch.cat([network.classify(to_device(batch, network)).cpu() for batch in batches])


class Trainer:
    """An epoch's randomness comes from (seed, epoch), so a resumed run equals an unbroken one."""

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        train: TensorSet,
        validation: TensorSet,
        seed: int,
        device: torch.device,
    ) -> None:
        self.network = place(network, device)
        self.schedule = schedule = recipe.schedule
        self.augmentations = find_augmentations(recipe.augmentations)
        self.train, self.validation = train, validation
        self.seed, self.device = seed, device
        # Batches are of equal size, since a last one of a window or two upsets batch norm.
        windows = len(train.targets)
        self.steps_per_epoch = max(1, min(math.ceil(windows / schedule.batch_size), windows // 2))
        self.least_epochs = math.ceil(schedule.least_steps / self.steps_per_epoch)
        self.epochs = max(schedule.epochs, self.least_epochs)
        self.optimizer = torch.optim.AdamW(
            network.parameters(),
            schedule.learning_rate,
            weight_decay=schedule.weight_decay,
            fused=True,
        )
        self.history: list[Epoch] = []
        self.best_weights: dict[str, Tensor] = {}

    def fit(
        self, checkpoint: Checkpoint | None = None, progress: Progress | None = None
    ) -> list[Epoch]:
        """Train, and leave the kept epoch's weights in the network."""
        progress = progress or Progress(shown=False)
        if checkpoint and (saved := checkpoint.load()):
            try:
                self._restore(*saved)
            except (KeyError, RuntimeError) as error:
                raise checkpoint.damaged() from error
            progress.say(f"resuming after epoch {len(self.history)}")
        saved_at = -math.inf
        epochs_a_line = math.ceil(self.epochs / USUAL_LINES)
        while not self._finished():
            with repeatable(self.device):
                epoch = self._run_epoch(progress)
            self.history.append(epoch)
            if kept_epoch(self.history, self.schedule) is epoch:
                self.best_weights = {k: v.clone() for k, v in self.network.state_dict().items()}
            if checkpoint and time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                checkpoint.save(self._state(), self.history)
                saved_at = time.monotonic()
            progress.note(self._describe(epoch), (epoch.number - 1) % epochs_a_line == 0)
        self.network.load_state_dict(self.best_weights)
        self.network.eval()
        return self.history

    def learning_rate(self, step: int) -> float:
        total = self.epochs * self.steps_per_epoch
        # A short budget is not spent on warming up.
        warmup = min(self.schedule.warmup_epochs * self.steps_per_epoch, total // 4)
        if step < warmup:
            return self.schedule.learning_rate * (step + 1) / warmup
        if self.schedule.decay == "none":
            return self.schedule.learning_rate
        done = (step - warmup) / (total - warmup)
        return self.schedule.learning_rate * (1 + math.cos(math.pi * done)) / 2

    def _finished(self) -> bool:
        patience = self.schedule.patience if len(self.validation.targets) else None
        if len(self.history) >= self.epochs:
            return True
        if patience is None or len(self.history) < max(1, self.least_epochs):
            return False
        return epochs_without_gain(self.history) >= patience

    def _run_epoch(self, progress: Progress) -> Epoch:
        done = len(self.history)
        torch.manual_seed(int(np.random.SeedSequence([self.seed, done]).generate_state(1)[0]))
        batches = torch.randperm(len(self.train.targets)).tensor_split(self.steps_per_epoch)
        self.network.train()
        loss_and_hits = torch.zeros(2, device=self.device)
        for step, rows in enumerate(batches):
            rate = self.learning_rate(done * self.steps_per_epoch + step)
            # Running statistics start afresh each epoch. With few steps an epoch they would
            # otherwise describe weights of long ago, and validation would stay at chance.
            self._set_momentum(max(BATCH_NORM_MOMENTUM, 1 / (step + 1)))
            loss_and_hits += self._step(rows, rate)
            progress.advance((done + (step + 1) / len(batches)) / self.epochs)
        train_loss, train_accuracy = (loss_and_hits / len(self.train.targets)).tolist()
        loss, accuracy = self._validate()
        if not math.isfinite(train_loss + (loss or 0)):
            raise InputError(f"training diverged in epoch {done + 1}; lower the learning rate")
        return Epoch(done + 1, rate, train_loss, train_accuracy, loss, accuracy)

    def _validate(self) -> tuple[float, float] | tuple[None, None]:
        """Loss and accuracy."""
        inputs, targets = self.validation
        if not len(targets):
            return None, None
        logits = classify(self.network, inputs)
        hits = int((logits.argmax(1) == targets).sum())
        return functional.cross_entropy(logits, targets).item(), hits / len(targets)

    def _step(self, rows: Tensor, rate: float) -> Tensor:
        """One update. Returns the batch's summed loss and its count of right answers."""
        batch = to_device(self.train.inputs[rows], self.network)
        targets = self.train.targets[rows].to(self.device)
        for augment in self.augmentations:
            batch = augment(batch)
        loss, logits = self.network.loss(batch, targets, self.schedule.label_smoothing)
        self.optimizer.zero_grad()
        torch.autograd.backward(loss)
        if self.schedule.clip_norm is not None:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.schedule.clip_norm)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        return torch.stack([loss.detach() * len(rows), (logits.argmax(1) == targets).sum()])

    def _set_momentum(self, momentum: float) -> None:
        for module in self.network.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.momentum = momentum

    def _describe(self, epoch: Epoch) -> str:
        trained = f"epoch {epoch.number}/{self.epochs}: loss {epoch.train_loss:.3f}"
        if epoch.validation_accuracy is None:
            return trained
        return f"{trained}, validation accuracy {epoch.validation_accuracy:.3f}"

    def _state(self) -> State:
        moments = {
            f"optimizer:{name}": self.optimizer.state[parameter]
            for name, parameter in self.network.named_parameters()
        }
        return {"network": self.network.state_dict(), "best": self.best_weights, **moments}

    def _restore(self, state: State, history: list[Epoch]) -> None:
        self.history, self.best_weights = history, state["best"]
        self.network.load_state_dict(state["network"])
        for name, parameter in self.network.named_parameters():
            # The fused optimiser walks raw memory, so a moment must be laid out as its parameter.
            self.optimizer.state[parameter] = {
                kind: saved.to(self.device)
                if kind == "step"
                else torch.empty_like(parameter).copy_(saved)
                for kind, saved in state.get(f"optimizer:{name}", {}).items()
            }
