"""The general stages, on every path of this CPU, against their plain twins."""

import numpy as np
import pytest

from csi_edge import InputError
from csi_edge._engine import Engine
from tests.engine import general_reference as twins
from tests.engine.random_general_stages import GRID, SHAPE, SIZE, random_general_stages
from tests.engine.random_stages import ISAS, outputs, random_csi
from tests.engine.reference import on_grid

# (largest, mean), relative to 1 or more. A recurrent state may be rounded the other way.
INT8_TOLERANCE = {"attention": (0.3, 0.03), "recurrent": (0.05, 0.004)}


@pytest.mark.parametrize("int8", [False, True], ids=["float", "int8"])
@pytest.mark.parametrize("seed", range(20))
def test_general_stages_match_their_twins(seed, int8):
    rng = np.random.default_rng(seed)
    stages, window = random_general_stages(rng, int8)[0], random_csi(rng, SHAPE)
    for isa in ISAS:
        found = outputs(stages, window, isa)
        memory = twins.first_memory(stages[1], found[0], GRID)
        for stage, [actual] in zip(stages[2:-1], found[2:-1], strict=True):
            wanted = twins.finish(stage, memory, getattr(twins, stage.type)(stage, memory))
            largest, mean = (INT8_TOLERANCE if int8 else {}).get(stage.type, (1e-4, 1e-5))
            if "target0.scale" in stage.numbers:  # a value on the edge of a step may go either way
                largest, mean = largest + GRID["scale"], mean + 1e-3
            error = abs(actual - on_grid(stage, "target0", wanted)) / np.maximum(abs(wanted), 1)
            assert error.max() < largest, (isa, stage.type, stage.numbers)
            assert error.mean() < mean, (isa, stage.type, stage.numbers)
            twins.write(stage, memory, actual.astype(np.float64))


@pytest.mark.parametrize("seed", range(6))
def test_threads_change_no_bit_of_a_general_stage(seed):
    rng = np.random.default_rng(seed)
    stages, window = random_general_stages(rng, seed % 2)[0], random_csi(rng, SHAPE)
    for isa in ISAS:
        alone, shared = (outputs(stages, window, isa, threads) for threads in (1, 3))
        for one, other in zip(alone, shared, strict=True):
            np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("isa", ISAS)
def test_attention_does_not_overflow_on_the_largest_activations(isa):
    """Two activations have no bound on their sums, as weights do."""
    stages = random_general_stages(np.random.default_rng(0), int8=True)[0]
    stages[0].numbers["scaling"] = 3  # linear
    at = [stage.type for stage in stages].index("attention")
    for name in ("addend", "gate", "bypass"):
        stages[at].numbers.pop(f"{name}.buffer", None)
    stages[at].numbers["target0.zero_point"] = 0
    stages[at].numbers.update(activation=0, lowest=-1e6, highest=1e6)
    found = outputs(stages, np.full(SHAPE, 3, np.float32), isa)[at]
    np.testing.assert_allclose(found, 3, rtol=1e-5)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("channels", [9, 64, 65, 200])
@pytest.mark.parametrize("unit", [2**-11, 2**-15])  # the second is too fine for 16-bit arithmetic
def test_int16_features_are_rounded_to_int8(isa, channels, unit):
    rng = np.random.default_rng(0)
    stages = random_general_stages(rng, int8=True)[0][:3]
    stages[0].numbers["unit"], stages[2].numbers["channels"] = unit, channels
    features, _, rounded = outputs(stages, random_csi(rng, SHAPE), isa)
    wanted = on_grid(stages[2], "target0", features.ravel()[:channels])
    assert np.abs(rounded.ravel() - wanted).max() < 1.01 * GRID["scale"]
    assert np.abs(rounded.ravel() - wanted).mean() < 0.1 * GRID["scale"]


def test_every_offset_is_held_to_its_buffer():
    stages = random_general_stages(np.random.default_rng(1), int8=True)[0]
    lists = [array for stage in stages for key, array in stage.arrays.items() if ".rows" in key]
    assert len(lists) > 30
    for rows in lists:
        for shift in (100 * SIZE, -100 * SIZE):
            rows[-1] += shift
            with pytest.raises(InputError, match=r"past its buffer|out of range"):
                Engine(stages, 1, "")
            rows[-1] -= shift
