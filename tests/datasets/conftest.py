import pytest


@pytest.fixture
def load():
    from csi_edge.datasets.loading import load_dataset
    from csi_edge.datasets.options import DataOptions

    return lambda path, spec=None, **options: load_dataset(path, DataOptions(**options), spec)
