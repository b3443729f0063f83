"""MotionNet's front end, which has no weights: subcarriers to bands, and bands to frames."""

import math
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
import torch
from numpy.polynomial.legendre import legvander
from torch import Tensor, nn
from torch.nn import functional

from csi_edge._engine import PHASE_STEP_LAG, Engine
from csi_edge.features.amplitude import SCALING_CODES
from csi_edge.runtime.native_file import Stage

KINDS = ("persistence", "direction", "level", "contrast", "shape")
FEWEST_SCALES = 6
UNDIRECTED_SCALES = 2  # the slowest ones
FEWEST_ORDERS, TONES_AN_ORDER = 3, 16
NOISE_FLOOR = 1e-6  # of a band's squared change in log amplitude; under any real radio's noise
LEAST_SPREAD = 0.15  # of the level, so that a still window's noise is not blown up
# These bring each kind of channel to a spread of about 1, so that all fit one int8 range.
USUAL_LOG_ENERGY = -8.0
ENERGY_GAIN = 0.5
TURN_GAIN = 6.0
SHAPE_GAIN = 10.0


class Bands(nn.Module):
    """(B, C, T, subcarriers) -> (B, C, T, count): means of `width` neighbours, from `first` on."""

    def __init__(self, subcarriers: int, about: int) -> None:
        super().__init__()
        self.width = max(1, round(subcarriers / about))
        self.count = subcarriers // self.width
        self.first = subcarriers % self.width // 2

    def forward(self, x: Tensor) -> Tensor:
        kept = x[..., self.first : self.first + self.count * self.width]
        return functional.avg_pool2d(kept, (1, self.width))


class MotionFrames(nn.Module):
    """(B, C, T, bands) -> (B, channels, 1, frames), where a frame is the mean of `hop` packets.

    The channels, each kind ordered by receiver and then by scale or band:

    persistence: how far the changes at each time scale go on as they began, which tells speed.
    direction: which way they turn, which tells whether the reflected path grows or shrinks.
    level: the log energy of the changes at each time scale, over all bands.
    contrast: that level, standardised over the window.
    shape: each band's own course, compressed. It alone tells which subcarriers moved.

    With `mixing`, the second half of C holds phase steps, and the first two kinds are those of the
    Doppler curves. With `antenna_ratios`, the last two thirds of C hold those, and give all kinds
    but the shape. With neither, the direction is the bands' own, and its sign depends on the site.
    """

    mixing: Tensor | None

    def __init__(
        self,
        shape: tuple[int, int, int],
        about: int,
        mixing: Tensor | None = None,
        antenna_ratios: bool = False,
    ) -> None:
        super().__init__()
        planes, packets, bands = shape
        self.register_buffer("mixing", mixing, persistent=False)
        self.antenna_ratios = antenna_ratios
        self.receivers = receivers = planes // (3 if antenna_ratios else 1 if mixing is None else 2)
        self.hop = min(packets, max(2, round(packets / about)))
        # The slowest scale spans about an eighth of a long window.
        self.scales = max(FEWEST_SCALES, round(math.log2(packets)) - 2)
        self.directed_scales = self.scales - UNDIRECTED_SCALES
        sizes = self.directed_scales, self.directed_scales, self.scales, self.scales, bands
        edges = [0, *accumulate(receivers * size for size in sizes)]
        self.kinds = {kind: range(*span) for kind, span in zip(KINDS, pairwise(edges), strict=True)}

    def forward(self, x: Tensor) -> Tensor:
        amplitudes = _time_last(x[:, : self.receivers])
        courses, partner = amplitudes, 1
        if self.antenna_ratios:
            courses = _time_last(torch.cat(x[:, self.receivers :].chunk(2, 1), 3))
            partner = x.shape[3]
        changes = _haar_changes(courses, self.scales)
        if self.mixing is None:
            turning = changes[: self.directed_scales]
        else:
            curves = functional.linear(torch.cat(x.chunk(2, 1), 3), self.mixing)
            turning = _haar_changes(_time_last(curves), self.directed_scales)
            partner = len(self.mixing) // 2
        turns = [_turn(*each, max(1, 2**scale // 2), partner) for scale, each in enumerate(turning)]
        persistence, direction = (
            self._frames(torch.cat(kind, 2)) * TURN_GAIN for kind in zip(*turns, strict=True)
        )
        # The logarithm comes before the frame's mean, so that one bad packet counts little.
        logs = torch.cat([energy for _, energy in changes], 2).log()
        level = (self._frames(logs) - USUAL_LOG_ENERGY) * ENERGY_GAIN
        contrast = _centered(level)
        contrast = contrast / ((contrast * contrast).mean(3, keepdim=True).sqrt() + LEAST_SPREAD)
        shape = _centered(self._frames(amplitudes)) * SHAPE_GAIN
        kinds = persistence, direction, level, contrast, shape * (1 + shape.abs()).rsqrt()
        frames = torch.cat([kind.flatten(1, 2) for kind in kinds], 1)[:, :, None]
        return frames.contiguous(memory_format=torch.channels_last)

    def natively(self, x: Tensor) -> Tensor:
        """As `forward`, but on a CPU by the engine, in a tenth of the time and with no gradient."""
        if not x.is_cpu:
            return self.forward(x)
        engine, windows = _engine_for(self, x.shape[1:]), x.contiguous().numpy()
        frames = [engine.stage_outputs(window[None], [False, True])[0] for window in windows]
        return torch.from_numpy(np.stack(frames)).contiguous(memory_format=torch.channels_last)

    def stage(self) -> Stage:
        numbers = {
            "hop": self.hop,
            "scales": self.scales,
            "directed_scales": self.directed_scales,
            "noise_floor": NOISE_FLOOR,
            "usual_log_energy": USUAL_LOG_ENERGY,
            "energy_gain": ENERGY_GAIN,
            "least_spread": LEAST_SPREAD,
            "turn_gain": TURN_GAIN,
            "shape_gain": SHAPE_GAIN,
            "antenna_ratios": int(self.antenna_ratios),
        }
        arrays = {} if self.mixing is None else {"mixing": self.mixing.cpu().numpy()}
        return Stage("motion_frames", numbers, arrays)

    def _frames(self, x: Tensor) -> Tensor:
        return functional.avg_pool2d(x, (1, self.hop))


@lru_cache(maxsize=1)
def _engine_for(frames: MotionFrames, shape: tuple[int, int, int]) -> Engine:
    """Its first stage only brings given bands into the engine's layout."""
    numbers: dict[str, float] = dict(
        zip(("receivers", "packets", "subcarriers"), shape, strict=True)
    )
    numbers |= {"first": 0, "width": 1, "count": shape[2], "phase_steps": 0}
    numbers |= {"remove_gain": 0, "scaling": SCALING_CODES["given"]}
    given = Stage("band_features", numbers, {"columns": np.arange(shape[2], dtype=np.float32)})
    return Engine([given, frames.stage()], 1, "")


def doppler_mixing(bands: Bands) -> Tensor:
    """From a packet's amplitude bands and then its step bands, to the real and then the imaginary
    parts of a few complex curves, each of which turns at the Doppler frequency.

    The curves are the channel's logarithm on polynomials across the bands. Orders 0 and 1 have lost
    their phase to the radio's offsets. High orders are noise, except in a wide channel.
    """
    count = bands.count
    orders = max(FEWEST_ORDERS, count * bands.width // TONES_AN_ORDER)
    basis = np.linalg.qr(legvander(np.linspace(-1, 1, count), orders + 1))[0].T[2:]
    basis = basis if len(basis) else np.zeros((1, count))
    steps_to_phases = np.tri(count, k=-1) * bands.width / PHASE_STEP_LAG
    zeros = np.zeros_like(basis)
    return torch.tensor(np.block([[basis, zeros], [zeros, basis @ steps_to_phases]])).float()


def _haar_changes(smooth: Tensor, scales: int) -> list[tuple[Tensor, Tensor]]:
    """An undecimated Haar transform: each scale's changes, and their energy over all rows."""
    found = []
    for scale in range(scales):
        lag = 2**scale
        held = _hold(smooth, (lag + 1) // 2, lag // 2)
        earlier, later = held[..., :-lag], held[..., lag:]
        change, smooth = later - earlier, (later + earlier) * 0.5
        found.append((change, (change * change).mean(2, keepdim=True) + NOISE_FLOOR))
    return found


def _turn(change: Tensor, energy: Tensor, delay: int, partner: int) -> tuple[Tensor, Tensor]:
    """Against the change `delay` packets before: how alike it is, from -1/2 to 1/2, and how much
    more the row `partner` above follows a row than leads it, from -1 to 1."""
    before, energy_before = (_hold(x, delay, 0)[..., :-delay] for x in (change, energy))
    both = energy + energy_before
    persistence = (before * change).mean(2, keepdim=True) / both
    if change.shape[2] == 1:
        return persistence, torch.zeros_like(both)
    below, above = slice(None, -partner), slice(partner, None)
    travel = before[:, :, below] * change[:, :, above] - before[:, :, above] * change[:, :, below]
    return persistence, travel.mean(2, keepdim=True) / both


def _time_last(x: Tensor) -> Tensor:
    return x.transpose(2, 3).contiguous()


def _hold(x: Tensor, before: int, after: int) -> Tensor:
    """Lengthened in time by repeating the first and the last packet."""
    parts = x[..., :1].expand(-1, -1, -1, before), x, x[..., -1:].expand(-1, -1, -1, after)
    return torch.cat([part for part in parts if part.shape[3]], 3)


def _centered(x: Tensor) -> Tensor:
    return x - x.mean(3, keepdim=True)
