import numpy as np
import pytest
import pywt

from csi_edge import InputError, dwt_denoise
from csi_edge._engine import available_isas
from csi_edge.features.wavelet import low_pass_filters

pytestmark = pytest.mark.filterwarnings("ignore:Level value")
WAVELETS = [name for family in ("haar", "db", "sym", "coif") for name in pywt.wavelist(family)]


def with_pywavelets(matrix, wavelet, level, rule="soft"):
    smooth, *details = pywt.wavedec2(matrix.astype(np.float64), wavelet, "symmetric", level)
    threshold = np.median(np.abs(details[-1][2])) / 0.6745 * np.sqrt(2 * np.log(matrix.size))
    details = [tuple(pywt.threshold(band, threshold, rule) for band in d) for d in details]
    return pywt.waverec2([smooth, *details], wavelet)[: matrix.shape[0], : matrix.shape[1]]


def noisy(shape, seed=0):
    rows, columns = np.indices(shape)
    noise = np.random.default_rng(seed).normal(size=shape)
    return (20 + 10 * np.sin(rows / 5) * np.cos(columns / 7) + noise).astype(np.float32)


def test_the_filters_are_those_of_pywavelets():
    assert list(low_pass_filters()) == WAVELETS
    for name, taps in low_pass_filters().items():
        np.testing.assert_allclose(taps, pywt.Wavelet(name).dec_lo, rtol=1e-8)


@pytest.mark.parametrize("shape", [(33, 46), (24, 17), (2, 5)])
def test_every_wavelet_equals_pywavelets(shape):
    matrix = noisy(shape)
    for name in WAVELETS:
        wanted = with_pywavelets(matrix, name, 2)
        np.testing.assert_allclose(dwt_denoise(matrix, name, 2), wanted, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("isa", available_isas())
@pytest.mark.parametrize("rule", ["soft", "hard"])
@pytest.mark.parametrize("shape", [(234, 300), (235, 301), (50, 56)])
def test_ten_levels_equal_pywavelets(shape, rule, isa, monkeypatch):
    monkeypatch.setenv("CSI_EDGE_ISA", isa)
    matrix = noisy(shape)
    wanted = with_pywavelets(matrix, "db4", 10, rule)
    np.testing.assert_allclose(dwt_denoise(matrix, rule=rule), wanted, atol=1e-4)


def test_each_matrix_of_a_stack_has_its_own_threshold():
    stack = np.stack([noisy((30, 40)), 9 * noisy((30, 40), seed=1)])
    np.testing.assert_array_equal(dwt_denoise(stack), [dwt_denoise(matrix) for matrix in stack])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.ones((4, 4)), "bior1.1"), "no wavelet"),
        ((np.ones((4, 4)), "db4", 0), "level"),
        ((np.ones((4, 4)), "db4", 1, "firm"), "rule"),
        ((np.ones(4),), "matrices"),
        ((np.ones((4, 4), complex),), "matrices"),
        ((np.full((40, 40), np.nan),), "NaN"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        dwt_denoise(*arguments)
