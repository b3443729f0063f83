import numpy as np
import pytest

PATTERN = "{label}_{person}_{take}.npy"
PERIODS = {"fast": 6, "slow": 24}  # packets


def write_recordings(folder, periods=PERIODS, people=("ann", "bo"), takes=5, dtype=np.complex64):
    """48 packets x 16 subcarriers, each class a ripple of its own period."""
    rng = np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    for label, period in periods.items():
        for person in people:
            for take in range(takes):
                ripple = np.sin(2 * np.pi * (np.arange(48)[:, None] / period + rng.random()))
                amplitude = 100 + 20 * ripple * np.cos(np.arange(16) / 2.5) + rng.random((48, 16))
                if dtype == np.complex64:
                    amplitude = amplitude * np.exp(
                        1j * rng.random((48, 16))[:, :1]
                    )  # a packet's own
                np.save(folder / f"{label}_{person}_{take}.npy", amplitude.astype(dtype))
    return folder


@pytest.fixture
def make_data(tmp_path):
    """Returns a command's data arguments, the folder first."""
    return lambda **options: [write_recordings(tmp_path / "data", **options), "--pattern", PATTERN]


@pytest.fixture
def data(make_data):
    return make_data()


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
