"""How a raw window becomes the network's input."""

from dataclasses import dataclass, field
from typing import Literal

from csi_edge.errors import InputError

# A phase step is 2 Im(b conj(a) conj(u)) / (|a|^2 + |b|^2), where b is the sample 8 tones above a,
# and u is the direction of the packet's sum of such products. It is about the angle from a to b
# less the packet's usual one, so the radio's random phase and timing cancel. It is 0 without a b.
# Antenna ratios need no such care, as one radio's antennas share its phase and gain. With a and b
# the samples of an antenna and its partner, each scaled to a mean power of 1 over the window, the
# balance is (|a|^2 - |b|^2) / (|a|^2 + |b|^2), and the turn 2 Im(a conj(b v)) / (|a|^2 + |b|^2),
# where v is the direction of the subcarrier's sum of a conj(b). Together they move as log(a / b).
Signal = Literal[
    "amplitude",
    "amplitude_phase_steps",
    "amplitude_antenna_ratios",
    "sanitized_phase",
    "amplitude_unwrapped_phase",
    "amplitude_sanitized_phase",
]
# standardized: log amplitude with zero mean and unit deviation per subcarrier (equations 4-5).
# centered: log amplitude with zero mean per subcarrier, which keeps how much moved.
# log, linear: the log amplitude and the amplitude as they are.
Scaling = Literal["standardized", "centered", "log", "linear"]
ThresholdRule = Literal["soft", "hard", "none"]


@dataclass(frozen=True)
class Denoising:
    wavelet: str = "db4"
    level: int = 10
    rule: ThresholdRule = "soft"


@dataclass(frozen=True)
class FeatureSettings:
    """`columns` are the wire-order subcarriers to keep, in the order that the network sees them.

    `remove_gain` divides each packet by its RMS over those columns, and lifts amplitudes to at
    least 1% of it so that a zero sample is no outlier. Denoising follows it, and then the scaling.
    """

    columns: tuple[int, ...] = field(repr=False)
    remove_gain: bool = False
    scaling: Scaling = "standardized"
    signal: Signal = "amplitude"
    denoising: Denoising | None = None
    partners: tuple[int, ...] = ()  # for antenna ratios: each receiver's, by its place

    def __post_init__(self) -> None:
        if not self.columns or min(self.columns) < 0:
            raise InputError("the subcarrier mask must keep at least one column, counted from 0")

    @property
    def has_phase_steps(self) -> bool:
        return self.signal == "amplitude_phase_steps"

    @property
    def has_antenna_ratios(self) -> bool:
        return self.signal == "amplitude_antenna_ratios"

    @property
    def needs_phase(self) -> bool:
        return self.signal != "amplitude"

    @property
    def channels_per_receiver(self) -> int:
        if self.has_antenna_ratios:
            return 3
        return 2 if self.signal.startswith("amplitude_") else 1
