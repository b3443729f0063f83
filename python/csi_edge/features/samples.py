"""The arrays that the C++ core reads in place.

Samples are complex or real (amplitudes), in single or double precision, or int16 with a last axis
of (real, imaginary) pairs. Only a packet's own samples need to be contiguous.
"""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csi_edge.errors import InputError

NO_PHASE = (
    "holds amplitudes only, but the model needs the phase; give it complex samples, "
    "or train with --set signal=amplitude"
)
_IN_PLACE = frozenset(map(np.dtype, (np.complex64, np.complex128, np.float32, np.float64)))


def is_pairs(samples: NDArray[Any]) -> bool:
    return bool(samples.dtype == np.int16 and samples.ndim > 2 and samples.shape[-1] == 2)


def sample_shape(samples: NDArray[Any]) -> tuple[int, ...]:
    """The shape without the last axis of int16 pairs."""
    return samples.shape[:-1] if is_pairs(samples) else samples.shape


def checked_samples(values: ArrayLike) -> NDArray[Any]:
    samples = np.asarray(values)
    if samples.dtype.kind not in "iufc" or samples.ndim < 2:
        raise InputError(
            f"CSI is numbers of shape (..., packets, subcarriers), not {samples.dtype} of shape "
            f"{samples.shape}"
        )
    return samples


def as_samples(values: ArrayLike) -> NDArray[Any]:
    """Copies only what the core cannot read as it is."""
    samples = checked_samples(values)
    if is_pairs(samples):
        if samples.strides[-2:] == (4, 2):
            return samples
        if samples.strides[-1] == 2:  # NumPy moves whole pairs several times as fast as halves
            return np.ascontiguousarray(samples.view(np.int32)).view(np.int16)
        return np.ascontiguousarray(samples)
    if samples.dtype in _IN_PLACE and samples.strides[-1] == samples.itemsize:
        return samples
    return samples.astype(np.complex64 if samples.dtype.kind == "c" else np.float32, order="C")


def as_batch(samples: NDArray[Any]) -> tuple[NDArray[Any], tuple[int, ...]]:
    """As (windows, receivers, packets, subcarriers), and the axes that came before the packets."""
    split = samples.ndim - 2 - is_pairs(samples)
    leading = samples.shape[:split]
    receivers = leading[-1] if leading else 1
    return samples.reshape(prod(leading[:-1]), receivers, *samples.shape[split:]), leading


def as_complex(samples: NDArray[Any]) -> NDArray[np.complex64]:
    if is_pairs(samples):
        return samples.astype(np.float32).view(np.complex64)[..., 0]
    return samples.astype(np.complex64, copy=False)


def require_phase(samples: NDArray[Any], column: int) -> None:
    """Files of amplitudes are read as complex values too, but with no imaginary part."""
    if is_pairs(samples) or not samples.size or samples[..., column].flat[0].imag:
        return
    if samples.dtype.kind != "c" or (not samples.imag.any() and samples.any()):
        raise InputError(f"the window {NO_PHASE}")
