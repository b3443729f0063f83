"""Amplitude features, computed by the C++ core."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csi_edge import _engine
from csi_edge.features.samples import as_batch, as_samples, checked_samples
from csi_edge.features.settings import Scaling

# In the order of the core's enumeration. "given" is for values that are features already.
SCALING_CODES = {name: code for code, name in enumerate((*get_args(Scaling), "given"))}
_READABLE = frozenset(map(np.dtype, ("c8", "c16", "f2", "f4", "f8")))
# Samples that the core cannot read in place are copied in pieces that stay in the caches.
_PIECE_SAMPLES = 2**17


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
    windows, leading = as_batch(checked_samples(csi))
    count, receivers, packets, subcarriers = windows.shape[:4]
    kept = subcarriers if columns is None else len(columns)
    if phase_steps:
        receivers *= 2
        leading = *leading[:-1], receivers
    size = count * receivers * packets * kept
    room = np.empty(size + _engine.WIDEST_VECTOR, np.float32)
    code = SCALING_CODES[scaling]
    if not phase_steps and _is_readable(windows):
        _engine.amplitude_features(windows, columns, remove_gain, code, False, room)
    else:
        for first, piece in _pieces(windows, phase_steps):
            rest = room[first * packets * kept :]
            _engine.amplitude_features(piece, columns, remove_gain, code, phase_steps, rest)
    return room[:size].reshape((*leading, packets, kept))


def _is_readable(windows: NDArray[Any]) -> bool:
    """Whether the core can read the array in place. Either a packet's samples or a subcarrier's
    must be contiguous."""
    strides = windows.strides
    if len(strides) == 5:
        sample = 4 if strides[4] == 2 else None
    else:
        sample = windows.itemsize if windows.dtype in _READABLE else None
    return strides[3] == sample or (
        strides[2] == sample and strides[3] != 0 and windows.shape[2] >= _engine.TRANSPOSED_ROWS
    )


def _pieces(windows: NDArray[Any], phase_steps: bool) -> Iterator[tuple[int, NDArray[Any]]]:
    """Copies that the core can read, a few windows at a time. Each comes with the number of the
    first output plane that it fills."""
    if windows.size <= _PIECE_SAMPLES:
        yield 0, _converted(windows, phase_steps)
        return
    if len(windows) == 1 and not phase_steps:
        windows = windows.swapaxes(0, 1)
    step = max(_PIECE_SAMPLES * len(windows) // windows.size, 1)
    planes = windows.shape[1] * (1 + phase_steps)
    for first in range(0, len(windows), step):
        yield first * planes, _converted(windows[first : first + step], phase_steps)


def _converted(windows: NDArray[Any], phase_steps: bool) -> NDArray[Any]:
    if windows.ndim == 4 and windows.dtype not in _READABLE:
        windows = windows.astype(np.complex64 if windows.dtype.kind == "c" else np.float32)
    return windows if not phase_steps and _is_readable(windows) else as_samples(windows)
