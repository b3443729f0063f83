"""Two of the engine's kernels as functions. Contiguous float32 arrays are read in place."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csi_edge import _engine
from csi_edge.errors import InputError

_WIDEST_RADIUS = 2**29  # the core's sums of it must fit int32


def temporal_gate(
    features: ArrayLike, w1: ArrayLike, b1: ArrayLike, w2: ArrayLike, b2: ArrayLike
) -> NDArray[np.float32]:
    """Weight each time row of `features` (..., channels, T, F): MSPoolNet equations 7-9.

    The weights are sigmoid(w2 @ gelu(w1 @ e + b1) + b2), where e is each row's mean over channels
    and frequency. `w1` is (B, T) and `w2` is (T, B), as in `torch.nn.Linear`.
    """
    return _engine.temporal_gate(features, w1, b1, w2, b2)


def pool_mixer(
    tokens: ArrayLike, kernel: int = 3, *, channels_last: bool = False
) -> NDArray[np.float32]:
    """Average each token with its neighbours, padding not counted: MSPoolNet equation 11.

    `tokens` is (..., channels, H, W), or (..., H, W, channels) with `channels_last`, which is the
    engine's own layout and the faster one.
    """
    if kernel < 1 or kernel % 2 == 0:
        raise InputError(f"the kernel must be odd and positive, not {kernel}")
    return _engine.average_pool(tokens, min(kernel // 2, _WIDEST_RADIUS), bool(channels_last))
