"""How noisy each receiver is in a raw window. A model withholds its label above what it knows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csi_edge import _engine
from csi_edge.features.samples import as_samples


def noise_levels(windows: NDArray[Any], columns: ArrayLike) -> NDArray[np.float32]:
    """(N, R, T, S) -> (N, R). csrc/features/noise.h says how it is measured."""
    return _engine.noise_levels(as_samples(windows), columns)
