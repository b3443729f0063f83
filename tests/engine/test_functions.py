"""preprocess, temporal_gate and pool_mixer, on every path of this CPU."""

import tracemalloc
from itertools import product

import numpy as np
import pytest

import csi_edge
from csi_edge import InputError
from csi_edge.features.amplitude import amplitude_features
from csi_edge.features.samples import as_samples
from tests.engine import reference
from tests.engine.random_stages import EMULATED_ISA, ISAS, random_csi


@pytest.fixture(params=ISAS, autouse=True)
def isa(request, monkeypatch):
    monkeypatch.setenv("CSI_EDGE_ISA", request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_preprocess_at_every_vector_edge(rng):
    for columns in (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65):
        for rows in (1, 3, 4, 5, 255, 257):
            csi = random_csi(rng, (2, rows, columns))
            found = csi_edge.preprocess(csi)
            assert found.dtype == np.float32
            np.testing.assert_allclose(found, reference.amplitude_features(csi), atol=2e-4)


def test_preprocess_takes_any_sample_type_and_strides(rng):
    csi = random_csi(rng, (2, 3, 21, 37))
    pairs = csi.view(np.float32).reshape(*csi.shape, 2).astype(np.int16)
    spaced = np.zeros((2, 3, 42, 80), np.complex64)
    spaced[:, :, ::2, 5:42] = csi
    forms = [
        pairs,
        np.asfortranarray(pairs),
        csi.astype(np.complex128),
        csi.astype(">c8"),
        np.abs(csi),
        np.abs(csi).astype(np.float64),
        np.asfortranarray(csi),
        spaced[:, :, ::2, 5:42],
        csi[:, :, ::-1].copy()[:, :, ::-1],
        csi.tolist(),
    ]
    for form in forms:
        np.testing.assert_allclose(
            csi_edge.preprocess(form), reference.amplitude_features(csi), atol=1e-4
        )


def transposed(csi):
    """The same values, with each subcarrier's series contiguous."""
    return np.moveaxis(np.moveaxis(csi, 2, 1).copy(), 1, 2)


def test_transposed_samples_give_the_same_bits_at_every_tile_edge(rng):
    for rows, width in product((15, 16, 17, 31, 33, 259), (1, 3, 8, 17, 70)):
        csi = random_csi(rng, (2, rows, width))
        pairs = csi.view(np.float32).reshape(*csi.shape, 2).astype(np.int16)
        columns = [*range(width // 2, width), *range(1, width // 2)]
        amplitudes = (abs(csi).astype(kind) for kind in ("f2", "f4", "f8", "u2"))
        for form in (csi, csi / 1e4, pairs, csi.astype(complex), *amplitudes):
            for settings in (("standardized",), ("log", columns, True), ("linear", columns)):
                wanted = amplitude_features(form, *settings)
                found = amplitude_features(transposed(form), *settings)
                np.testing.assert_array_equal(found, wanted)


def test_transposed_pairs_are_copied_whole(rng):
    pairs = rng.integers(-(2**15), 2**15, (2, 5, 3, 2), np.int16)
    copied = as_samples(transposed(pairs))
    assert copied.flags.c_contiguous
    np.testing.assert_array_equal(copied, pairs, strict=True)


def test_every_half_precision_value_is_read_or_refused():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).reshape(-1, 31)
    np.testing.assert_allclose(amplitude_features(halves, "linear"), halves, rtol=1e-6)
    for bad in (np.nan, np.inf, -1, -1e-7):
        with pytest.raises(InputError, match="NaN"):
            csi_edge.preprocess(np.array([[1, bad]], np.float16))


@pytest.mark.parametrize("shape", [(7, 2, 300, 101), (9, 300, 101), (0, 2, 5, 5)])
def test_a_batch_that_is_converted_in_pieces_is_whole(rng, shape):
    csi = random_csi(rng, shape)
    for steps in (False, True):
        found, wanted = (
            amplitude_features(form, "log", None, True, steps) for form in (csi.astype(">c8"), csi)
        )
        np.testing.assert_array_equal(found, wanted)


def test_a_late_tiny_amplitude_brings_epsilon_in(rng):
    amplitude = rng.uniform(1, 2, (300, 9)).astype(np.float32)
    amplitude[-1, -1] = 1e-6
    wanted = reference.amplitude_features(amplitude, "log")
    np.testing.assert_allclose(amplitude_features(amplitude, "log"), wanted, atol=1e-5)


@pytest.mark.parametrize("remove_gain", [False, True])
@pytest.mark.parametrize("scaling", ["standardized", "centered", "log", "linear"])
def test_masks_gain_and_scalings(rng, scaling, remove_gain):
    csi = random_csi(rng, (2, 30, 64)) * rng.uniform(0.5, 2, (2, 30, 1)).astype(np.float32)
    csi[0, 4, 40] = csi[1, 7] = 0
    csi[..., 30] = np.nan  # masked, so harmless
    columns = [*range(38, 43), *range(44, 64), *range(1, 27), 63, 28]
    found = amplitude_features(csi, scaling, columns, remove_gain)
    wanted = reference.amplitude_features(csi[..., columns], scaling, remove_gain)
    np.testing.assert_allclose(found, wanted, atol=1e-4, rtol=1e-5)


def phase_steps(csi, columns):
    return amplitude_features(csi, "log", columns, True, phase_steps=True)[len(csi) :]


def test_phase_steps_at_every_vector_edge_and_of_every_sample_type(rng):
    for width in (1, 2, 7, 8, 9, 15, 16, 17, 23, 24, 25, 33, 64):
        csi = random_csi(rng, (2, 5, width))
        pairs = csi.view(np.float32).reshape(*csi.shape, 2).astype(np.int16)
        for form in (csi, pairs, csi.astype(np.complex128)):
            wanted = reference.phase_steps(csi, range(width))
            np.testing.assert_allclose(phase_steps(form, None), wanted, atol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_phase_steps_skip_masked_partners_and_wrap_around_dc_only(seed):
    rng = np.random.default_rng(seed)
    csi, by_tone = random_csi(rng, (1, 6, 64)), np.fft.fftshift(np.arange(64))
    columns = by_tone[rng.random(64) < 0.8].tolist()
    csi[..., np.setdiff1d(by_tone, columns)] = np.nan
    csi[0, 3] = 0
    found = phase_steps(csi, columns)
    np.testing.assert_allclose(found, reference.phase_steps(csi, columns), atol=1e-5)
    tones = np.fft.fftfreq(64, 1 / 64)[columns]
    np.testing.assert_array_equal(found.any((0, 1)), np.isin(tones + 8, tones))


@pytest.mark.parametrize("size", [1e-8, 1e-5, 1e-3, 1e12])
def test_epsilon_counts_for_tiny_amplitudes(rng, size):
    csi = random_csi(rng, (50, 20)) * np.float32(size / 200)
    np.testing.assert_allclose(
        csi_edge.preprocess(csi), reference.amplitude_features(csi), atol=1e-3
    )


def test_a_constant_column_gives_exactly_zero(rng):
    csi = np.tile(random_csi(rng, (1, 40)), (450, 1))
    csi[:, 3] = 0
    csi[:, 5] = 731 * np.exp(1j * rng.uniform(0, 6, 450))
    assert not csi_edge.preprocess(csi).any()


def test_a_long_recording_keeps_its_precision(rng):
    amplitude = rng.normal(1000, 20, (100_000, 5)).astype(np.float32)
    np.testing.assert_allclose(
        csi_edge.preprocess(amplitude), reference.amplitude_features(amplitude), atol=2e-4
    )


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, -1, 1e30])
def test_impossible_amplitudes_are_refused_wherever_they_lie(bad):
    for row, column in np.ndindex(6, 19):
        amplitude = np.ones((6, 19), np.float32)
        amplitude[row, column] = bad
        for scaling, remove_gain in (("standardized", False), ("log", True), ("linear", False)):
            with pytest.raises(InputError, match="NaN"):
                amplitude_features(amplitude, scaling, None, remove_gain)


@pytest.mark.parametrize("bad", [np.ones(5), np.ones((0, 5)), np.ones((5, 0)), [["a"]], None])
def test_preprocess_refuses_what_is_no_matrix(bad):
    with pytest.raises(InputError):
        csi_edge.preprocess(bad)


def test_temporal_gate(rng):
    for shape in ((1, 1, 1), (3, 9, 7), (9, 133, 32), (4, 2, 4100), (2, 17, 65)):
        rows = shape[1]
        maps = rng.normal(size=(2, *shape)).astype(np.float32)
        weights = [rng.normal(size=size) for size in ((5, rows), 5, (rows, 5), rows)]
        wanted = [one * reference.gate_weights(one, *weights)[:, None] for one in maps]
        np.testing.assert_allclose(csi_edge.temporal_gate(maps, *weights), wanted, atol=2e-5)
    with pytest.raises(InputError, match="T = 16"):
        csi_edge.temporal_gate(maps[:, :, 1:], *weights)


def test_temporal_gate_on_a_batch_that_no_cache_holds(rng):
    maps = rng.normal(size=(3, 301, 67)).astype(np.float32)
    weights = [rng.normal(size=size) for size in ((5, 301), 5, (301, 5), 301)]
    batch = np.broadcast_to(maps, (2 if EMULATED_ISA else 200, *maps.shape))  # only x86 streams
    assert (csi_edge.temporal_gate(batch, *weights) == csi_edge.temporal_gate(maps, *weights)).all()


@pytest.mark.parametrize("bad", [np.ones((4, 4)), np.ones((2, 0, 2)), [[[1j]]], [[["a"]]], None])
def test_the_layers_refuse_what_is_no_real_map(bad):
    with pytest.raises(InputError, match="tokens must be real with three or more axes, not"):
        csi_edge.pool_mixer(bad)
    with pytest.raises(InputError, match="features must be real"):
        csi_edge.temporal_gate(bad, [[1]], [1], [[1]], [1])


@pytest.mark.parametrize("kernel", [1, 3, 5, 99])
def test_pool_mixer(rng, kernel):
    for shape in (
        (1, 1, 1),
        (80, 32, 2),
        (17, 3, 9),
        (3, 7, 33),
        (21, 5, 3),
        (9, 2, 4),
        (2, 3, 50),
    ):
        maps = rng.normal(size=shape).astype(np.float32)
        wanted = reference.average_pool(maps, kernel // 2)
        np.testing.assert_allclose(csi_edge.pool_mixer(maps, kernel), wanted, atol=1e-6)
        last = csi_edge.pool_mixer(maps.transpose(1, 2, 0), kernel, channels_last=True)
        np.testing.assert_allclose(last.transpose(2, 0, 1), wanted, atol=1e-6)
    with pytest.raises(InputError, match="odd"):
        csi_edge.pool_mixer(maps, kernel + 1)


def test_the_functions_allocate_only_their_result(rng):
    maps = rng.uniform(1, 2, (8, 100, 128)).astype(np.float32)
    weights = [np.ones(size, np.float32) for size in ((4, 100), 4, (100, 4), 100)]
    for function in (
        csi_edge.preprocess,
        csi_edge.pool_mixer,
        lambda maps: csi_edge.temporal_gate(maps, *weights),
    ):
        function(maps)
        tracemalloc.start()
        function(maps)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert maps.nbytes <= peak < 1.2 * maps.nbytes


def test_the_wavelet_transform_reconstructs_its_input(rng):
    for shape in ((1, 1), (3, 4), (9, 17), (40, 129)):
        matrix = rng.normal(size=shape)
        restored = csi_edge.dwt_denoise(matrix, "sym5", 3, "none")
        np.testing.assert_allclose(restored, matrix, atol=2e-5)
