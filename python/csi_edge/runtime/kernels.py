"""Two of the engine's kernels as functions. Contiguous float32 arrays are read in place."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csi_edge import _engine
from csi_edge.errors import InputError


def temporal_gate(
    features: ArrayLike, w1: ArrayLike, b1: ArrayLike, w2: ArrayLike, b2: ArrayLike
) -> NDArray[np.float32]:
    """Weight each time row of `features` (..., channels, T, F): MSPoolNet equations 7-9.

    The weights are sigmoid(w2 @ gelu(w1 @ e + b1) + b2), where e is each row's mean over channels
    and frequency. `w1` is (B, T) and `w2` is (T, B), as in `torch.nn.Linear`.
    """
    maps = _maps(features, "features")
    gated = _engine.temporal_gate(maps.reshape(-1, *maps.shape[-3:]), w1, b1, w2, b2)
    return gated.reshape(maps.shape)


def pool_mixer(
    tokens: ArrayLike, kernel: int = 3, *, channels_last: bool = False
) -> NDArray[np.float32]:
    """Average each token with its neighbours, padding not counted: MSPoolNet equation 11.

    `tokens` is (..., channels, H, W), or (..., H, W, channels) with `channels_last`, which is the
    engine's own layout and the faster one.
    """
    maps = _maps(tokens, "tokens")
    if kernel < 1 or kernel % 2 == 0:
        raise InputError(f"the kernel must be odd and positive, not {kernel}")
    radius = min(kernel // 2, max(maps.shape))
    if channels_last:
        return _engine.average_pool(maps.reshape(-1, *maps.shape[-3:]), radius).reshape(maps.shape)
    planes = maps.reshape(prod(maps.shape[:-2]), *maps.shape[-2:], 1)
    return _engine.average_pool(planes, radius).reshape(maps.shape)


def _maps(values: ArrayLike, name: str) -> NDArray[Any]:
    maps = np.asarray(values)
    if maps.dtype.kind not in "iuf" or maps.ndim < 3 or 0 in maps.shape[-3:]:
        raise InputError(
            f"{name} must be real with three or more axes, not {maps.dtype} of shape {maps.shape}"
        )
    return maps
