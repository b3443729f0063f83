"""Amplitude features, computed by the C++ core."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csi_edge import _engine
from csi_edge.features.samples import as_batch, as_samples
from csi_edge.features.settings import Scaling

# In the order of the core's enumeration. "given" is for values that are features already.
SCALING_CODES = {name: code for code, name in enumerate((*get_args(Scaling), "given"))}


def preprocess(csi: ArrayLike) -> NDArray[np.float32]:
    """Log amplitude, standardised per subcarrier over time (MSPoolNet equations 3-5).

    `csi` is (..., packets, subcarriers), complex or amplitudes, or int16 with a last axis of
    (real, imaginary). A constant subcarrier gives exactly 0.
    """
    return amplitude_features(csi, "standardized")


def amplitude_features(
    csi: ArrayLike,
    scaling: Scaling,
    columns: Sequence[int] | None = None,
    remove_gain: bool = False,
    phase_steps: bool = False,
) -> NDArray[np.float32]:
    """With `phase_steps`, each receiver's steps follow all the receivers' amplitudes."""
    windows, leading = as_batch(as_samples(csi))
    code = SCALING_CODES[scaling]
    features = _engine.amplitude_features(windows, columns, remove_gain, code, phase_steps)
    if phase_steps:
        leading = *leading[:-1], features.shape[1]
    return features.reshape(leading + features.shape[2:])
