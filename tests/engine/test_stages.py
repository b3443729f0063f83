"""Every stage, on every path of this CPU, against the plain reference."""

import numpy as np
import pytest

from csi_edge import InputError
from csi_edge._engine import WEIGHT_SUM_BOUND
from tests.engine import reference
from tests.engine.random_stages import (
    ISAS,
    Layout,
    engine_of,
    outputs,
    random_adaptation,
    random_csi,
    random_layout,
    random_motion_stages,
    random_stages,
)


def expected_outputs(stages, layout, window, found):
    """Each stage's reference, fed with what the engine's stage before it gave."""
    features = reference.amplitude_features(window)
    yield np.pad(features, ((0, 0), (0, 0), (0, layout.padding)))
    maps, gate = found[0].astype(np.float64), None
    for stage, output in zip(stages[1:], found[1:], strict=True):
        extra = (gate, layout.stem is not None) if stage.type == "patch_embedding" else ()
        yield getattr(reference, stage.type)(stage, maps, *extra)
        if stage.type == "temporal_gate":
            gate = output
        else:
            maps = output.astype(np.float64)


# (largest, mean) error, in values of about unit size. The stem's holds three roundings to 7 bits.
INT8_TOLERANCE = {
    "features": (0.02, 0.001),
    "quantize_rows": (0.05, 0.02),
    "stem": (0.1, 0.02),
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


@pytest.mark.parametrize("int8", [False, True], ids=["float", "int8"])
@pytest.mark.parametrize("seed", range(20))
def test_motion_stages_match_the_reference(seed, int8):
    rng = np.random.default_rng(seed)
    stages, shape = random_motion_stages(rng, int8)
    window = random_csi(rng, shape)
    window[0, 0, 1:] = 0
    for isa in ISAS:
        found = outputs(stages, window, isa, threads=1 + seed % 2)
        given = [window, *(output.astype(np.float64) for output in found)]
        for stage, source, actual in zip(stages[:-1], given, found, strict=False):
            wanted = getattr(reference, stage.type)(stage, source)
            tolerance = 0.02 if int8 and stage.type == "towers" else 5e-4
            np.testing.assert_allclose(actual, wanted, atol=tolerance, err_msg=f"{isa} {shape}")
        [embedding], [measures] = (
            engine_of(some, 1, isa).logits_and_embeddings(window[None])[1]
            for some in (stages[:-1], stages)
        )
        earlier = given[-2], embedding, *given[1:3], stages[0], window
        logits, wanted = reference.site_vote(stages[-1], *earlier)
        np.testing.assert_allclose(found[-1], logits, atol=5e-4, err_msg=f"{isa} {shape}")
        np.testing.assert_allclose(measures, wanted, atol=5e-4, err_msg=f"{isa} {shape}")


@pytest.mark.parametrize("seed", range(10))
def test_the_adaptation_matches_the_reference(seed):
    rng = np.random.default_rng(seed)
    stages, shape = random_motion_stages(rng, int8=False)
    stage, window = random_adaptation(stages, rng), random_csi(rng, (1, *shape))
    motion = shape[0] * len(stages[-1].arrays["motion.0.origin"])
    for isa in ISAS:
        [embedding] = engine_of(stages[:-1], 1, isa).logits_and_embeddings(window)[1]
        [before], [of_vote] = engine_of(stages, 1, isa).logits_and_embeddings(window)
        [logits], [measures] = engine_of([*stages, stage], 1, isa).logits_and_embeddings(window)
        np.testing.assert_array_equal(measures[:-1], of_vote)
        edges = len(embedding), len(embedding) + motion
        wanted, gate = reference.adaptation(stage, before, of_vote[:-1].astype(float), edges)
        np.testing.assert_allclose([*logits, measures[-1]], [*wanted, gate], atol=5e-4)


@pytest.mark.parametrize("seed", range(20))
def test_integer_stages_are_identical_on_every_path_and_thread_count(seed):
    rng = np.random.default_rng(seed)
    layout = random_layout(rng)
    stages = random_stages(layout, rng, int8=True, scaling="given")
    features = (rng.integers(-70, 70, layout.window_shape) / 16).astype(np.float32)
    plain = outputs(stages, features, "portable")
    for isa in ISAS:
        found = outputs(stages, features, isa, threads=1 + seed % 3)
        for actual, wanted in zip(found[:2], plain, strict=False):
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
        assert np.abs(stem - wanted).max() < (0.12 if int8 else 1e-4)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("sign", [1, -1])
def test_long_sums_at_the_weight_bound_are_exact(isa, sign):
    layout = Layout(4, 2, 1024, stem=None, gate=False, patch=(1, 1024), width=16)
    stages = random_stages(layout, np.random.default_rng(0), int8=True, scaling="given")
    stages[0].numbers["unit"] = 1 / 64
    group = np.zeros(16, np.int8)
    group[[0, 1, 12, 2, 7, 15]] = sign * np.array([127, 127, WEIGHT_SUM_BOUND - 254] * 2)
    embedding = stages[2].arrays
    embedding["row0.weight"][:] = np.tile(group, 64)
    embedding["row0.weight_scale"][:] = 1
    embedding["position"][:] = 0
    tokens = outputs(stages, np.full(layout.window_shape, 63, np.float32), isa)[2]
    assert (tokens == sign * 63 * 2 * WEIGHT_SUM_BOUND * 64 * 4).all()


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("scaling", ["standardized", "centered", "log", "linear"])
@pytest.mark.parametrize("unit", [2**-14, 2**-9])
def test_int16_features_saturate_and_do_not_wrap(isa, scaling, unit):
    rng, layout = np.random.default_rng(0), Layout(2, 50, 37)
    stages, window = random_stages(layout, rng, True, scaling), random_csi(rng, layout.window_shape)
    stages[0].numbers["unit"] = unit
    window[0, 7, 5], window[1, 0, 36] = 1e9, 0
    wanted = reference.amplitude_features(window, scaling).clip(-(2**15) * unit, 2**15 * unit)
    np.testing.assert_allclose(outputs(stages, window, isa)[0], wanted, atol=0.01)


@pytest.mark.parametrize("isa", ISAS)
def test_int16_features_have_no_offset_in_any_column(isa):
    rng, layout = np.random.default_rng(0), Layout(1, 400, 37)
    stages, window = random_stages(layout, rng, int8=True), random_csi(rng, layout.window_shape)
    assert np.abs(outputs(stages, window, isa)[0].mean(1)).max() < 0.1 * stages[0].numbers["unit"]


def test_a_weight_on_the_padding_of_a_window_is_refused():
    rng, layout = np.random.default_rng(0), Layout()
    stages = random_stages(layout, rng, int8=True)
    weights = stages[1].arrays["first.weight"]
    weights[-1, -1], weights[-1, -1, -1] = 0, 1
    with pytest.raises(InputError, match="padding"):
        outputs(stages, random_csi(rng, layout.window_shape))


@pytest.mark.parametrize("isa", ISAS)
def test_an_outlier_costs_precision_only_near_itself(isa):
    rng = np.random.default_rng(0)
    layout = Layout(2, 100, 64)
    stages = random_stages(layout, rng, int8=True, scaling="given")
    window = rng.normal(0, 0.1, layout.window_shape).astype(np.float32)
    window[0, 90] = -25
    features, stem, *_ = outputs(stages, window, isa)
    wanted = reference.stem(stages[1], features.astype(np.float64))
    error = np.abs(stem - wanted)
    assert error[:, :36].max() < 0.035
    assert wanted.max() > 5
    assert error.max() < 0.04 * wanted.max()


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("gain", [0.01, 0.2, 1, 30])
def test_fixed_point_gelu_follows_the_exact_one_at_any_size(isa, gain):
    layout = Layout(1, 1, 127, stem=(1, 1), strides=(1, 1, 1, 1), gate=False)
    stages = random_stages(layout, np.random.default_rng(0), int8=True, scaling="given")
    features = np.linspace(-3.9, 3.9, 127, dtype=np.float32).reshape(1, 1, -1)
    arrays = stages[1].arrays
    for name, centre in (("first", (0, 0, 5)), ("second", (0, 1, 16))):
        arrays[f"{name}.weight"][:] = arrays[f"{name}.bias"][:] = 0
        arrays[f"{name}.weight"][centre] = 127
        arrays[f"{name}.weight_scale"][:] = (gain if name == "first" else 1) / 127
    error = outputs(stages, features, isa)[1] - reference.stem(stages[1], features)
    assert np.abs(error).max() < 0.025 + 0.08 * gain
