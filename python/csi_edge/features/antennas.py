"""The ratio between two antennas of one radio, and finding which channels are such antennas."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge import _engine
from csi_edge.features.samples import as_batch, as_complex
from csi_edge.features.spec import InputSpec

# The steadiness of the phase between two channels is 0.8 or more over a window if they are antennas
# of one radio. For separate radios it is about 1 / sqrt(packets).
LEAST_COHERENCE = 0.6


def antenna_ratios(
    samples: NDArray[Any], columns: Sequence[int], partners: Sequence[int]
) -> NDArray[np.float32]:
    """(..., R, T, S) complex -> (..., 2 R, T, columns): the balances, and then the turns."""
    windows, leading = as_batch(samples)
    ratios = _engine.antenna_ratios(windows, columns, partners)
    return ratios.reshape(leading[:-1] + ratios.shape[1:])


def find_partners(windows: NDArray[Any], columns: Sequence[int]) -> tuple[int, ...]:
    """For each channel of raw windows (N, R, T, S), the next one of the same radio, going round.
    Empty unless all have one.

    The signal decides, since many files do not tell: one oscillator keeps the phase between two
    channels steady, where separate radios draw it anew for each packet.
    """
    count = windows.shape[1]
    if count < 2:
        return ()
    csi = as_complex(windows[:, :, :, list(columns[:: max(1, len(columns) // 8)])])
    phasors = csi / (np.abs(csi) + 1e-30)
    # A real radio gives each packet a random phase. If the phase is steady by itself, it was
    # removed or never measured, and cannot show which channels share an oscillator.
    chance = np.median(np.abs(phasors.mean(2)))
    steadiness = np.abs(np.einsum("natc,nbtc->nabc", phasors, phasors.conj())) / csi.shape[2]
    shared = np.median(steadiness, (0, 3)) > max(LEAST_COHERENCE, chance + 0.1)
    partners = [
        next(
            (other % count for other in range(own + 1, own + count) if shared[own, other % count]),
            -1,
        )
        for own in range(count)
    ]
    return () if -1 in partners else tuple(partners)


def radios_of(spec: InputSpec) -> list[list[bool]]:
    """For each radio, which planes of the features are lost if that radio fails. The list is empty
    if there is only one radio."""
    radio_of = [name.partition("/")[0] for name in spec.receivers]
    for own, partner in enumerate(spec.features.partners):
        radio_of = [radio_of[own] if each == radio_of[partner] else each for each in radio_of]
    planes, radios = radio_of * spec.features.channels_per_receiver, dict.fromkeys(radio_of)
    return [[each == radio for each in planes] for radio in radios if len(radios) > 1]


def with_dead_radios(windows: NDArray[Any], radios: Sequence[Sequence[bool]]) -> NDArray[Any]:
    """A copy of raw windows, each with one radio's samples held constant as if it had died. The
    radios take turns from window to window."""
    windows = windows.copy()
    for window, radio in zip(windows, cycle(radios), strict=False):
        dead = np.flatnonzero(radio[: len(window)])
        window[dead] = window[dead, :1]
    return windows
