import pytest

import csi_edge
from csi_edge.cli.commands import COMMANDS
from csi_edge.datasets.simulator import Shift, write_dataset, write_shift
from tests.live.shifts import NAMES, SETUP, SHIFT, packets_of


def train_and_export(data, folder, *options):
    training = [data, "-o", folder / "run", "--threads", 1, *options]
    assert COMMANDS["train"](list(map(str, training))) == 0
    COMMANDS["export"]([str(folder / "run"), "-o", str(folder), "--format", "native"])
    return folder / "model.csi"


@pytest.fixture(scope="session")
def takes(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("takes"), SETUP, per_class=18, seed=0)


@pytest.fixture(scope="session")
def model_path(takes, tmp_path_factory):
    """The default model, for three motions and no idle class."""
    return train_and_export(takes, tmp_path_factory.mktemp("model"), "--epochs", 120)


@pytest.fixture(scope="session")
def gated_model_path(takes, tmp_path_factory):
    """A barely trained MSPoolNet by the paper's recipe: it has a gate, and no rate of its own."""
    options = "--model", "mspoolnet", "--recipe", "paper", "--epochs", 1
    return train_and_export(takes, tmp_path_factory.mktemp("gated"), *options)


@pytest.fixture(scope="session")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    shift = write_shift(folder / "shift", Shift(SETUP, 600, seed=1))
    arguments = shift, "-o", folder / "cell.csi", "--names", ",".join(NAMES)
    assert COMMANDS["teach"](list(map(str, arguments))) == 0
    return folder / "cell.csi"


@pytest.fixture(scope="session")
def model(model_path):
    return csi_edge.load(model_path)


@pytest.fixture(scope="session")
def packets():
    return packets_of(SHIFT)


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    return write_shift(tmp_path_factory.mktemp("shift"), SHIFT)
