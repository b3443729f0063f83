"""csi-train --weights: networks that were trained elsewhere."""

import json
from typing import ClassVar

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import csi_edge
from csi_edge import InputError
from csi_edge.datasets.fitting import fit_spec
from csi_edge.datasets.simulator import SMALL, write_dataset
from csi_edge.training.imported import Imported
from csi_edge.training.run import load_run

OWN = "--model", f"{__name__}:Net"


class Net(nn.Module):
    """It does its own preprocessing."""

    def __init__(self, shape, classes):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv1d(shape[0] * shape[2], 8, 3), nn.BatchNorm1d(8), nn.ReLU()
        )
        self.head = nn.Linear(8, classes)

    def forward(self, x):
        return self.head(self.body(torch.log1p(x).transpose(2, 3).flatten(1, 2)).mean(2))


class RunsCode:
    calls: ClassVar = []

    def __reduce__(self):
        return _note, ()


def _note():
    RunsCode.calls.append("loaded")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported") / "data"
    write_dataset(folder, SMALL, per_class=5, seed=0)
    return folder


@pytest.fixture(scope="module")
def elsewhere(data):
    """A network with batch norm statistics of its own, and the data's labels backwards."""
    dataset = csi_edge.load_dataset(data)
    spec = fit_spec(dataset)
    torch.manual_seed(1)
    network = Net(spec.input_shape, len(spec.labels))
    network(500 * torch.rand(4, *spec.input_shape))
    return network.eval(), spec.labels[::-1]


def same(found, wanted):
    return all(torch.equal(found[name], tensor) for name, tensor in wanted.items())


def test_no_epochs_change_no_weight_and_the_export_answers_as_the_network(
    cli, data, elsewhere, tmp_path
):
    (network, labels), run = elsewhere, tmp_path / "run"
    torch.save(network.state_dict(), tmp_path / "net.pt")
    given = "--weights", tmp_path / "net.pt", "--labels", ", ".join(labels).upper(), "--raw"
    status, out, err = cli("train", data, *OWN, *given, "--epochs", 0, "-o", run)
    assert (status, "no weight was changed" in out, "trained elsewhere" in err) == (0, True, True)
    assert same(load_run(run, Net).load_network().module.state_dict(), network.state_dict())
    assert json.loads(cli("info", run, "--json").out)
    assert cli("info", run).status == 0
    exporting = "--quantize", "none", "--min-accuracy", 0
    assert cli("export", run, *OWN, *exporting, "-o", tmp_path / "out").status == 0
    model = csi_edge.load(tmp_path / "out/model.csi")
    amplitudes = np.random.default_rng(0).uniform(0, 900, (2, *model.input_shape)).astype("f4")
    assert model.labels == labels
    np.testing.assert_allclose(
        model.logits(amplitudes), network(torch.tensor(amplitudes)).detach(), atol=1e-4
    )


@pytest.mark.filterwarnings("ignore::csi_edge.errors.CsiWarning")
def test_epochs_go_on_from_the_weights(data, elsewhere, tmp_path):
    network, path = elsewhere[0], tmp_path / "net.safetensors"
    safetensors.torch.save_file(network.state_dict(), path)
    run = csi_edge.train(
        data, Net, tmp_path / "run", weights=path, raw=True, epochs=1, progress=False
    )
    change = (run.load_network().module.head.weight - network.head.weight).abs().max()
    assert 0 < change < 0.01


@pytest.mark.filterwarnings("ignore::csi_edge.errors.CsiWarning")
@pytest.mark.parametrize("model", ["cnn", "motionnet"])
def test_one_of_our_models_takes_the_weights_of_its_own_run(data, tmp_path, model):
    first = csi_edge.train(data, model, tmp_path / "a", epochs=1, progress=False)
    weights = first.folder / "weights.safetensors"
    second = csi_edge.train(data, model, tmp_path / "b", weights=weights, epochs=0, progress=False)
    assert same(second.load_network().state_dict(), first.load_network().state_dict())
    assert second.accuracy == first.accuracy


def prefixed(state, prefix):
    return {prefix + name: tensor for name, tensor in state.items()}


def load(content, path):
    torch.save(content, path)
    Imported(path).load_into(network := Net((1, 5, 4), 3))
    return network.state_dict()


@pytest.mark.parametrize(
    "saved",
    [
        lambda state: prefixed(state, "module._orig_mod."),
        lambda state: {"epoch": 3, "net": state, "optimizer": {"state": {0: {"m": torch.ones(1)}}}},
        lambda state: {"state_dict": prefixed(state, "model.") | {"loss.weight": torch.ones(3)}},
        lambda state: {name: each.double() for name, each in state.items() if each.ndim},
    ],
)
def test_weights_are_found_however_they_were_saved(saved, tmp_path):
    state = Net((1, 5, 4), 3).state_dict()
    assert same(load(saved(state), tmp_path / "net.ckpt"), state)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (lambda state: {"net": state, "notes": RunsCode()}, "could run code"),
        (lambda _: Net((1, 5, 4), 3), "could run code"),
        (lambda state: list(state.values()), "holds no state dict"),
        (lambda state: {"a": state, "b": Net((1, 5, 4), 3).state_dict()}, "2 sets of weights"),
        (lambda _: Net((1, 5, 4), 6).state_dict(), r"head.weight has the shape \(6, 8\).*--labels"),
        (lambda state: state | {"extra": torch.ones(1)}, "has extra, which the network lacks"),
        (lambda state: dict([*state.items()][:-1]), "has no head.bias"),
        (lambda state: state | {"head.bias": torch.full((3,), torch.nan)}, "holds NaN"),
    ],
)
def test_weights_that_do_not_fit_are_refused_with_the_cause(saved, cause, tmp_path):
    with pytest.raises(InputError, match=rf"net\.pt: .*{cause}"):
        load(saved(Net((1, 5, 4), 3).state_dict()), tmp_path / "net.pt")
    assert not RunsCode.calls


def test_bad_options_get_one_line(cli, data, elsewhere, tmp_path):
    (tmp_path / "text.pt").write_text("not weights")
    for options, cause in [
        (["--epochs", 0], "0 is for csi-train --weights"),
        (["--weights", tmp_path / "none.pt"], "no such file"),
        (["--weights", tmp_path / "text.pt"], "cannot be read as a state dict"),
        (["--labels", elsewhere[1][0]], "leaves out the data's"),
        (["--labels", ",".join(elsewhere[1] * 2)], "each class once"),
    ]:
        status, _, err = cli("train", data, *OWN, *options, "-o", tmp_path / "run")
        assert (status, cause in err.splitlines()[-1]) == (2, True), err
