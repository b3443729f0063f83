import pytest

import csi_edge
from csi_edge.datasets.simulator import write_shift
from tests.teaching.cell import TAUGHT_SHIFT


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    return write_shift(tmp_path_factory.mktemp("taught") / "shift", TAUGHT_SHIFT)


@pytest.fixture(scope="session")
def model(capture):
    """Its motions bear their true names, which teaching gives them in order of appearance."""
    names = list(dict.fromkeys(event.label for event in TAUGHT_SHIFT.events()))
    csi_edge.teach(capture, capture.parent.parent / "cell.csi", names=names)
    return csi_edge.load(capture.parent.parent / "cell.csi")
