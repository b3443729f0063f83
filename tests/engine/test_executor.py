"""Batches, threads, and what the engine refuses."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from csi_edge import InputError
from csi_edge._engine import available_isas
from csi_edge.runtime.native_file import Stage
from tests.engine.random_general_stages import random_general_stages
from tests.engine.random_stages import (
    EMULATED_ISA,
    ISAS,
    Layout,
    engine_of,
    random_adaptation,
    random_csi,
    random_layout,
    random_motion_stages,
    random_stages,
)

LAYOUT = Layout()


@pytest.fixture
def stages():
    return random_stages(LAYOUT, np.random.default_rng(0), int8=True)


@pytest.fixture
def windows():
    return random_csi(np.random.default_rng(1), (7, *LAYOUT.window_shape))


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_batches_and_threads_change_no_bit(stages, windows, threads):
    one_by_one = np.concatenate([engine_of(stages, 1, "").logits(w[None]) for w in windows])
    engine = engine_of(stages, threads, "")
    assert len(np.unique(one_by_one[:, 0])) == len(windows)
    for count in (0, 1, 2, 7):
        np.testing.assert_array_equal(engine.logits(windows[:count]), one_by_one[:count])


@pytest.mark.parametrize("threads", [1, 2])
def test_one_engine_serves_several_python_threads(stages, windows, threads):
    engine = engine_of(stages, threads, "")
    wanted = engine.logits(windows)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda i: engine.logits(windows[: 1 + i % 7]), range(200)))
    for logits in found:
        np.testing.assert_array_equal(logits, wanted[: len(logits)])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_and_free_a_threaded_engine(stages, windows):
    engine = engine_of(stages, 2, "")
    wanted = engine.logits(windows[:1])
    if (child := os.fork()) == 0:
        same = (engine.logits(windows[:1]) == wanted).all()
        del engine
        os._exit(0 if same else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("int8", [False, True])
def test_a_bad_window_is_refused_and_leaves_no_trace(windows, int8):
    engine = engine_of(random_stages(LAYOUT, np.random.default_rng(0), int8), 2, "")
    wanted = engine.logits(windows)
    spoilt = windows.copy()
    spoilt[3, 1, 19, 39] = np.nan
    for batch in (spoilt, spoilt[3:4]):
        with pytest.raises(InputError, match="NaN"):
            engine.logits(batch)
    with pytest.raises(InputError, match="shape"):
        engine.logits(windows[:, :, 1:])
    np.testing.assert_array_equal(engine.logits(windows), wanted)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1])
def test_band_features_refuse_impossible_amplitudes(bad):
    stages, shape = random_motion_stages(np.random.default_rng(1), int8=True)
    amplitude = np.ones((1, *shape), np.float32)
    amplitude[0, -1, -1, -1] = bad
    for isa in ISAS:
        with pytest.raises(InputError, match="NaN"):
            engine_of(stages, 1, isa).logits(amplitude)


def test_a_path_is_forced_by_argument_or_environment(stages, monkeypatch):
    monkeypatch.delenv("CSI_EDGE_ISA", raising=False)
    assert engine_of(stages, 1, "").isa == available_isas()[0]
    monkeypatch.setenv("CSI_EDGE_ISA", "portable")
    assert engine_of(stages, 1, "").isa == "portable"
    with pytest.raises(InputError, match=r"no path 'mmx'.*portable"):
        engine_of(stages, 1, "mmx")


def test_the_cpu_gets_the_path_that_it_should():
    if not EMULATED_ISA:
        pytest.skip("set only where the CPU is emulated, and so known")
    assert available_isas()[0] == EMULATED_ISA


def test_weights_that_could_overflow_are_refused(stages):
    stages[1].arrays["second.weight"][0, 0, [0, 1, 4]] = 127
    with pytest.raises(InputError, match=r"stage 1 \(stem\).*overflow"):
        engine_of(stages, 1, "")


def test_a_huge_window_is_refused_before_allocating(stages):
    stages[0].numbers.update(packets=1 << 20, receivers=1 << 20)
    with pytest.raises(InputError, match="1 GiB"):
        engine_of(stages, 1, "")


def damage(stages, rng):
    stage = stages[rng.integers(len(stages))]
    fields = stage.numbers if rng.random() < 0.5 else stage.arrays
    kind = rng.integers(4)
    if kind == 0 or not fields:
        stages.insert(rng.integers(len(stages)), stage)
        del stages[rng.integers(len(stages))]
        return
    name = rng.choice(list(fields))
    old = fields.pop(name)
    if kind > 1 and fields is stage.numbers:
        fields[name] = rng.choice([0, -1, old + 1, old - 1, 2 * old, 1e-9, 1e9, 1e300, np.nan])
    elif kind > 1:
        extremes = {"int8": [127], "int32": [1, 2**31 - 1, -(2**31)]}.get(
            old.dtype.name, [1e30, 1e-30, 0]
        )
        extreme = np.full_like(old, rng.choice(extremes))
        variants = [
            old[1:],
            old[..., 1:],
            old.ravel(),
            old.astype(np.float32),
            -old,
            old + 1,
            extreme,
        ]
        fields[name] = np.ascontiguousarray(variants[rng.integers(len(variants))])


def random_model(rng):
    layout, int8 = random_layout(rng), rng.random() < 0.5
    if (draw := rng.random()) < 0.4:
        stages, shape = random_general_stages(rng, int8)
    elif draw < 0.65:
        stages, shape = random_motion_stages(rng, int8)
        stages += [random_adaptation(stages, rng)] * (draw < 0.55)
    else:
        stages, shape = random_stages(layout, rng, int8), layout.window_shape
    return stages, random_csi(rng, (1, *shape))


def test_damaged_stages_are_refused_or_run_to_finite_logits():
    rounds = int(os.environ.get("CSI_EDGE_FUZZ_ROUNDS", 600))
    rng, refused = np.random.default_rng(0), 0
    for seed in range(rounds):
        if seed % (1 + rounds // 2000) == 0:  # making a model takes longer than trying one
            whole, window = random_model(rng)
        stages = [Stage(kind, dict(numbers), dict(arrays)) for kind, numbers, arrays in whole]
        damage(stages, rng)
        try:
            logits = engine_of(stages, 1, "").logits(window)
        except InputError:
            refused += 1
        else:
            assert np.isfinite(logits).all(), seed
    assert rounds / 2 < refused < rounds
