"""Wavelet denoising, computed by the C++ core."""

import json
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csi_edge import _engine
from csi_edge.errors import InputError
from csi_edge.features.settings import ThresholdRule

RULES = get_args(ThresholdRule)


@cache
def low_pass_filters() -> dict[str, list[float]]:
    """Each wavelet's decomposition filter, kept here so that a Pi needs no wavelet library."""
    filters: dict[str, list[float]] = json.loads(
        Path(__file__).with_name("wavelet_filters.json").read_bytes()
    )
    return filters


def low_pass_filter(wavelet: str) -> list[float]:
    if (taps := low_pass_filters().get(wavelet.lower())) is None:
        raise InputError(
            f"no wavelet {wavelet!r}; choose from haar, db1-db38, sym2-sym20 and coif1-coif17"
        )
    return taps


def dwt_denoise(
    amplitude: ArrayLike, wavelet: str = "db4", level: int = 10, rule: ThresholdRule = "soft"
) -> NDArray[np.float32]:
    """Shrink the detail bands of a 2-D wavelet transform over the last two axes.

    The threshold is sigma * sqrt(2 ln n) for a matrix of n values, with sigma the median magnitude
    of the finest diagonal band divided by 0.6745. Edges are mirrored as in PyWavelets' "symmetric"
    mode, which defines every level up to 32 for any size.
    """
    matrices = np.asarray(amplitude)
    if matrices.dtype.kind not in "iuf" or matrices.ndim < 2 or 0 in matrices.shape[-2:]:
        raise InputError(
            f"dwt_denoise takes real matrices, not {matrices.dtype} of shape {matrices.shape}"
        )
    taps = low_pass_filter(wavelet)
    if rule not in RULES:
        raise InputError(f"no threshold rule {rule!r}; choose from {', '.join(RULES)}")
    stack = matrices.reshape(-1, *matrices.shape[-2:])
    denoised = _engine.wavelet_denoise(stack, taps, level, RULES.index(rule))
    if not np.isfinite(denoised).all():
        raise InputError("the amplitudes hold NaN or infinity")
    return denoised.reshape(matrices.shape)
