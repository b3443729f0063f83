"""Every stage, on every path of this CPU, against the plain reference."""

import numpy as np
import pytest

from csi_edge._engine import WEIGHT_SUM_BOUND, available_isas
from tests.engine import reference
from tests.engine.random_stages import Layout, outputs, random_csi, random_layout, random_stages

ISAS = available_isas()


def expected_outputs(stages, layout, window, found):
    """Each stage's reference, fed with what the engine's stage before it gave."""
    features = reference.amplitude_features(window)
    features = np.pad(features, ((0, 0), (0, 0), (0, layout.padding)))
    yield reference.on_grid(stages[0], "output", features)
    maps, gate = found[0].astype(np.float64), None
    for stage, output in zip(stages[1:], found[1:], strict=True):
        extra = (gate, layout.stem is not None) if stage.type == "patch_embedding" else ()
        yield getattr(reference, stage.type)(stage, maps, *extra)
        if stage.type == "temporal_gate":
            gate = output
        else:
            maps = output.astype(np.float64)


# (largest, mean) error. In int8, a value near a rounding boundary may fall on either side.
INT8_TOLERANCE = {
    "features": (0.0626, 0.01),
    "stem": (0.081, 0.012),
    "patch_embedding": (0.006, 0.002),
    "channel_mlp": (0.1, 0.01),
}


@pytest.mark.parametrize("int8", [False, True], ids=["float", "int8"])
@pytest.mark.parametrize("seed", range(30))
def test_stages_match_the_reference(seed, int8):
    rng = np.random.default_rng(seed)
    layout = random_layout(rng)
    stages, window = random_stages(layout, rng, int8), random_csi(rng, layout.window_shape)
    for isa in ISAS:
        found = outputs(stages, window, isa)
        expected = expected_outputs(stages, layout, window, found)
        for stage, actual, wanted in zip(stages, found, expected, strict=True):
            largest, mean = (INT8_TOLERANCE if int8 else {}).get(stage.type, (1e-3, 2e-5))
            assert actual.shape == wanted.shape
            error = np.abs(actual - wanted)
            assert error.max() < largest, (isa, stage.type, layout)
            assert error.mean() < mean, (isa, stage.type, layout)


@pytest.mark.parametrize("seed", range(20))
def test_integer_stages_are_identical_on_every_path_and_thread_count(seed):
    rng = np.random.default_rng(seed)
    layout = random_layout(rng)
    stages = random_stages(layout, rng, int8=True, scaling="given")
    features = (rng.integers(-70, 70, layout.window_shape) / 16).astype(np.float32)
    integer_stages = 2 if layout.stem else 1
    plain = outputs(stages, features, "portable")
    for isa in ISAS:
        found = outputs(stages, features, isa, threads=1 + seed % 3)
        for actual, wanted in zip(found[:integer_stages], plain, strict=False):
            np.testing.assert_array_equal(actual, wanted, err_msg=f"{isa} {layout}")


@pytest.mark.parametrize("int8", [False, True], ids=["float", "int8"])
@pytest.mark.parametrize("row_stride", [1, 2, 3, 4])
def test_a_stem_of_many_bands_matches_the_reference(row_stride, int8):
    rng = np.random.default_rng(row_stride)
    layout = Layout(1, 83, 256, stem=(16, 4), strides=(2, 2, row_stride, 4))
    stages, window = random_stages(layout, rng, int8), random_csi(rng, layout.window_shape)
    for threads in (1, 2):
        features, stem, *_ = outputs(stages, window, threads=threads)
        wanted = reference.stem(stages[1], features.astype(np.float64))
        assert np.abs(stem - wanted).max() < (0.081 if int8 else 1e-4)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("sign", [1, -1])
def test_long_sums_at_the_weight_bound_are_exact(isa, sign):
    layout = Layout(4, 2, 1024, stem=None, gate=False, patch=(1, 1024), width=16)
    stages = random_stages(layout, np.random.default_rng(0), int8=True, scaling="given")
    stages[0].numbers.update({"output.scale": 1, "output.zero_point": 0})
    group = np.zeros(16, np.int8)
    group[[0, 1, 12, 2, 7, 15]] = sign * np.array([127, 127, WEIGHT_SUM_BOUND - 254] * 2)
    embedding = stages[1].arrays
    embedding["row0.weight"][:] = np.tile(group, 64)
    embedding["row0.weight_scale"][:] = 1
    embedding["row0.bias"][:] = embedding["position"][:] = 0
    tokens = outputs(stages, np.full(layout.window_shape, 500, np.float32), isa)[1]
    assert (tokens == sign * 127 * 2 * WEIGHT_SUM_BOUND * 64 * 4).all()


@pytest.mark.parametrize("isa", ISAS)
def test_fixed_point_gelu_is_within_a_step_and_saturates(isa):
    layout = Layout(1, 1, 128, stem=(1, 1), strides=(1, 1, 1, 1), gate=False)
    stages = random_stages(layout, np.random.default_rng(0), int8=True, scaling="given")
    features = ((np.arange(128, dtype=np.float32) - 61) / 16).reshape(1, 1, 128)
    arrays = stages[1].arrays
    for gain in (0.2, 1, 8):
        for name, centre in (("first", (0, 0, 5)), ("second", (0, 1, 16))):
            arrays[f"{name}.weight"][:] = arrays[f"{name}.bias"][:] = 0
            arrays[f"{name}.weight"][centre] = 100
            arrays[f"{name}.weight_scale"][:] = (gain if name == "first" else 1) / 100
        found = outputs(stages, features, isa)[1]
        assert np.abs(found - reference.stem(stages[1], features)).max() < 0.061
    assert found.max() == pytest.approx((127 - 9) * 0.02)
