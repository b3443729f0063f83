"""Made-up motions of a few reflectors, each performed in a random room, as MotionNet's bands.

A class fixes only how the paths' lengths change. Fading, coupling, delays, a fan and the noise are
drawn anew for each window, so a network that tells the classes apart has learnt to see past them.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from csi_edge._engine import PHASE_STEP_LAG
from csi_edge.models.motionnet import PRETRAINED_SHAPE

BAND_WIDTH = 4
PACKETS, BANDS = PRETRAINED_SHAPE[1], PRETRAINED_SHAPE[2] // BAND_WIDTH
_REFLECTORS, _STROKES = 4, 4
_BAND_GHZ = torch.linspace(-0.007, 0.007, BANDS)
_STATIC_STRENGTHS = torch.tensor([1, 0.6, 0.3, 0.15])[:, None]
_STATIC_DELAYS_NS = torch.tensor([0, 15, 35, 60])[:, None]  # at most
_MOVING_DELAY_NS = 30


class Motions:
    """In each stroke, every reflector's speed follows a bell curve. Speeds are in wavelengths a
    packet, and times in packets from the window's middle."""

    def __init__(self, classes: int) -> None:
        shape = classes, _REFLECTORS, _STROKES
        own = 0.12 * torch.rand(classes, 1, 1) * torch.randn(shape) * (torch.rand(shape) < 0.7)
        self._peaks = own + 0.08 * torch.randn(classes, 1, _STROKES)
        self._widths = 8 + 60 * torch.rand(classes, 1, 1) * torch.rand(classes, 1, _STROKES)
        self._times = 130 * torch.rand(classes, 1, 1) * _uniform(classes, 1, _STROKES)
        self._sways = 0.01 * torch.rand(classes, 2, 1, 1)  # before and after the middle
        self._peaks *= _strength(classes, -0.5, 1)  # as other packet rates and wavelengths do

    def perform(self, classes: Tensor) -> Tensor:
        """Speeds (windows, reflectors, packets), with each window's own start, pace and vigour."""
        count = len(classes)
        clock = torch.arange(PACKETS) - PACKETS / 2 + 90 * _uniform(count, 1, 1)
        clock *= (0.25 * _uniform(count, 1, 1)).exp()
        peaks = self._peaks[classes] * (1 + 0.25 * torch.randn(count, _REFLECTORS, _STROKES))
        times = self._times[classes] + 8 * torch.randn(count, 1, _STROKES)
        distances = (clock[:, None] - times[..., None]) / self._widths[classes][..., None]
        strokes = (peaks[..., None] * (-distances.square()).exp()).sum(2)
        sway = functional.interpolate(torch.randn(count, _REFLECTORS, 20), PACKETS, mode="linear")
        before, after = self._sways[classes].unbind(1)
        return strokes + sway * torch.where(clock < 0, before, after)


def observe(speeds: Tensor) -> Tensor:
    """(windows, 2, packets, bands): log amplitudes without the gain, and phase steps."""
    count = len(speeds)
    static = _paths(count, len(_STATIC_STRENGTHS), _STATIC_DELAYS_NS) * _STATIC_STRENGTHS
    moving = _paths(count, _REFLECTORS, _MOVING_DELAY_NS) * _strength(count, -3.7, -0.7)
    channel = static.sum(1, keepdim=True) + _phasor(speeds.cumsum(2)).transpose(1, 2) @ moving
    blades = 0.5 * torch.rand(count, 1, 1) * torch.arange(PACKETS)[:, None]
    blades += 0.2 * torch.rand(count, 1, 1) * torch.randn(count, PACKETS, 1)
    fan = _phasor(blades - _MOVING_DELAY_NS * torch.rand(count, 1, 1) * _BAND_GHZ)
    channel += fan * _strength(count, -7.5, -1.5)
    channel += torch.randn_like(channel) * _strength(count, -6.5, -5)

    power, lag = channel.abs().square(), PHASE_STEP_LAG // BAND_WIDTH
    logs = (power / power.mean(2, keepdim=True)).clamp(min=1e-4).log() / 2
    products = channel[..., lag:] * channel[..., :-lag].conj()
    products /= power[..., lag:] + power[..., :-lag]
    steps = 2 * (products * products.sum(2, keepdim=True).sgn().conj()).imag
    return torch.stack([logs, functional.pad(steps, (0, lag))], 1)


def _paths(count: int, paths: int, longest_delay_ns: Tensor | float) -> Tensor:
    delays_ns = longest_delay_ns * torch.rand(count, paths, 1)
    return torch.randn(count, paths, 1, dtype=torch.complex64) * _phasor(-delays_ns * _BAND_GHZ)


def _strength(count: int, least_log: float, most_log: float) -> Tensor:
    return torch.empty(count, 1, 1).uniform_(least_log, most_log).exp()


def _phasor(turns: Tensor) -> Tensor:
    return torch.polar(torch.ones_like(turns), 2 * math.pi * turns)


def _uniform(*shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-1, 1)
