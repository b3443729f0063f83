"""How noisy each receiver is in a raw window. A model answers `unknown` for a window that is
noisier than those it was trained on."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csi_edge import _engine
from csi_edge.features.samples import as_samples

# Quantiles over a window. A fast motion also raises the level while it lasts. So the limit is set
# by the usual level in training, and a window fails only if even its quiet moments are above that.
USUAL, QUIET = 0.5, 0.25


def noise_levels(
    windows: NDArray[Any], columns: ArrayLike, quantile: float = USUAL
) -> NDArray[np.float32]:
    """(N, R, T, S) -> (N, R). csrc/features/noise.h says how it is measured."""
    return _engine.noise_levels(as_samples(windows), columns, quantile)
