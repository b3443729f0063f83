"""The first stage of the default model, with masks and every sample type."""

import numpy as np
import pytest

from csi_edge.features.amplitude import SCALING_CODES
from csi_edge.runtime.native_file import Stage
from tests.engine import reference
from tests.engine.random_stages import ISAS, outputs, random_csi


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("subcarriers", [1, 3, 7, 8, 9, 16, 17, 30, 64, 250])
def test_bands_at_every_vector_edge_and_of_every_sample_type(subcarriers, isa):
    rng = np.random.default_rng(subcarriers)
    packets, by_tone = int(rng.integers(1, 40)), np.fft.fftshift(np.arange(subcarriers))
    columns = by_tone[(rng.random(subcarriers) < 0.8) | (by_tone == 0)]
    width = int(rng.integers(1, len(columns) + 1))
    numbers = {"receivers": 2, "packets": packets, "subcarriers": subcarriers, "remove_gain": 1}
    numbers |= {"first": len(columns) % width, "width": width, "count": len(columns) // width}
    numbers["scaling"] = SCALING_CODES["log"]
    csi = random_csi(rng, (2, packets, subcarriers))
    csi[0, 0, columns[1:]] = 0  # a product of so many floors would underflow
    pairs = csi.view(np.float32).reshape(*csi.shape, 2).astype(np.int16)
    csi[..., np.setdiff1d(by_tone, columns)] = np.nan
    logs = reference.amplitude_features(csi[..., columns], "log", remove_gain=True)
    both = np.concatenate([logs, reference.phase_steps(csi, columns)])
    for form in pairs, csi, csi.astype(complex), abs(csi), abs(csi).astype(float):
        for steps, planes in enumerate([logs] if form.dtype.kind == "f" else [logs, both]):
            arrays = {"columns": columns.astype(np.float32)}
            stage = Stage("band_features", numbers | {"phase_steps": steps}, arrays)
            wanted = reference.band_means(stage, planes).swapaxes(1, 2)
            np.testing.assert_allclose(outputs([stage], form, isa)[0], wanted, atol=1e-5)
