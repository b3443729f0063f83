import math
from dataclasses import replace

import pytest
import torch

from csi_edge.errors import InputError
from csi_edge.models.network import spec_of_shape
from csi_edge.models.registry import build_network
from csi_edge.training import trainer as trainer_module
from csi_edge.training.augmentation import shift_in_time
from csi_edge.training.checkpoint import Checkpoint
from csi_edge.training.configuration import configure
from csi_edge.training.metrics import Epoch, best_epoch
from csi_edge.training.trainer import TensorSet, Trainer, infer


def noise(windows, seed, level=0.0):
    targets = torch.arange(windows) % 2
    features = torch.randn(windows, 2, 28, 16, generator=torch.Generator().manual_seed(seed))
    return TensorSet(features + level * (1 + targets[:, None, None, None]), targets)


def make_trainer(model="mspoolnet", recipe="default", level=0.0, windows=12, **changes):
    torch.manual_seed(0)
    network = build_network(model, spec_of_shape((2, 28, 16), 2))
    chosen = configure(model, recipe, changes).recipe
    return Trainer(
        network, chosen, noise(windows, 1, level), noise(8, 2, level), 0, torch.device("cpu")
    )


def test_the_rate_warms_up_linearly_and_then_follows_a_cosine():
    trainer = make_trainer(recipe="paper", batch_size=6)
    rates = [trainer.learning_rate(step) for step in range(300)]
    assert rates[:6] == pytest.approx([1e-3 * step / 6 for step in range(1, 7)])
    assert rates[6:] == pytest.approx(
        [5e-4 * (1 + math.cos(math.pi * i / 294)) for i in range(294)]
    )


def test_training_stops_after_the_patience_and_keeps_the_best_weights():
    trainer = make_trainer(recipe="paper", patience=3)
    history = trainer.fit()
    accuracies = [epoch.validation_accuracy for epoch in history]
    assert len(history) == accuracies.index(max(accuracies)) + 1 + 3
    features, targets = trainer.validation
    loss = torch.nn.functional.cross_entropy(infer(trainer.network, [features]), targets)
    assert loss.item() == pytest.approx(best_epoch(history).validation_loss)


def test_small_data_gets_its_least_steps_despite_epochs_and_patience():
    assert len(make_trainer(epochs=2, patience=1, least_steps=6).fit()) == 6


def test_batch_norm_keeps_up_with_one_step_an_epoch():
    history = make_trainer("cnn", "paper", level=30.0, epochs=4).fit()
    assert history[-1].validation_accuracy == 1


def test_a_tie_in_accuracy_goes_to_the_lower_loss():
    history = [Epoch(n, 0, 0, 0, loss, 0.5) for n, loss in enumerate([0.9, 0.4, 0.6], start=1)]
    assert best_epoch(history).number == 2


@pytest.mark.parametrize("model", ["mspoolnet", "cnn-lstm"])
def test_an_interrupted_training_resumes_to_the_same_weights(model, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer_module, "CHECKPOINT_SECONDS", 0)
    checkpoint = Checkpoint(tmp_path / "checkpoint", "key")
    whole, broken, resumed = (
        make_trainer(model, epochs=4, batch_size=4, level=0.1) for _ in range(3)
    )
    whole.fit()

    def interrupt(batch):
        if len(broken.history) == 2:
            raise KeyboardInterrupt
        return batch

    broken.augmentations.append(interrupt)
    with pytest.raises(KeyboardInterrupt):
        broken.fit(checkpoint)
    assert len(checkpoint.load()[1]) == 2
    assert replace(checkpoint, key="other").load() is None
    assert resumed.fit(checkpoint) == whole.history
    torch.testing.assert_close(
        resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0
    )


def test_a_nan_ends_the_training_with_a_message():
    trainer = make_trainer(epochs=2, augmentations=None)
    trainer.train.inputs[0, 0, 5, 5] = math.nan
    with pytest.raises(InputError, match="diverged in epoch 1"):
        trainer.fit()


def test_a_shift_holds_the_edge_packet():
    batch = torch.arange(5.0).expand(2, 1, 3, 5).transpose(2, 3)
    shifted = shift_in_time(batch, torch.tensor([2, -1]))
    assert shifted[:, 0, :, 0].tolist() == [[0, 0, 0, 1, 2], [1, 2, 3, 4, 4]]
