"""The phase inputs of MSPoolNet's table 9, standardised per subcarrier as the amplitude is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import InputError

_EPSILON = 1e-6


def phase_features(
    csi: NDArray[Any], columns: Sequence[int], sanitize: bool
) -> NDArray[np.float32]:
    """Phase unwrapped over time; `sanitize` then removes each packet's line over the tones."""
    kept = csi[..., list(columns)]
    if not np.isfinite(kept).all():
        raise InputError("the window holds NaN or infinity")
    phase = np.unwrap(np.angle(kept).astype(np.float64), axis=-2)
    if sanitize:
        width = csi.shape[-1]
        tones = (np.array(columns) + width // 2) % width
        line = np.stack([np.ones(len(tones)), tones], axis=1)
        phase -= phase @ np.linalg.pinv(line).T @ line.T
    phase -= phase.mean(-2, keepdims=True)
    phase /= phase.std(-2, keepdims=True) + _EPSILON
    return phase.astype(np.float32)
