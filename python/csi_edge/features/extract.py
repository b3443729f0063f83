"""Raw windows to network input."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.features.settings import FeatureSettings


def extract(windows: NDArray[Any], settings: FeatureSettings) -> NDArray[np.float32]:
    """(..., R, T, S) complex or amplitude, or int16 (..., R, T, S, 2) -> (..., C, T, columns)."""
    if windows.dtype == np.int16:
        windows = windows.astype(np.float32).view(np.complex64)[..., 0]
    x = np.abs(windows[..., list(settings.columns)]).astype(np.float32)
    if settings.remove_gain:
        x = np.maximum(x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-30), 0.01)
    if settings.scaling == "linear":
        return x
    x = np.log(x + 1e-6)
    if settings.scaling == "log":
        return x
    x -= x[..., :1, :].copy()
    x -= x.mean(-2, keepdims=True)
    return x if settings.scaling == "centered" else x / (x.std(-2, keepdims=True) + 1e-6)
