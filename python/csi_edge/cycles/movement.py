"""Whether anything moves, beyond the noise and the other machines that are there all the time."""

from collections import deque

import numpy as np

from csi_edge.cycles.frames import (
    Doubles,
    Flags,
    Frames,
    Numbers,
    around,
    pieces,
    spans_of,
    squares,
)
from csi_edge.cycles.program import REST_S, Cell

MOVEMENT_REACH = 6  # frames on each side, over which an energy is smoothed
LEAST_MOVEMENT_S = 0.8
RECENT_CYCLES = 9
_RECENT_FRAMES = 4 * MOVEMENT_REACH
_NOISE_RISE = 1.02  # the most by which the estimate of the noise grows in a second
_FADING_FRAMES, _OTHER_FADING = 180, 0.33  # log energy; real laps stay under that
_PEAKS = 3  # times its mean energy: what another machine stays under


def movements_in(moving: Flags, rate_hz: float) -> list[tuple[int, int]]:
    """The spans between rests. Noise that flickers about the limit makes none."""
    found: list[tuple[int, int]] = []
    for start, stop in spans_of(moving):
        # Smoothing has widened each.
        first, last = start + MOVEMENT_REACH // 2, stop - MOVEMENT_REACH
        if found and first < min(last, found[-1][1] + REST_S * rate_hz):
            found[-1] = found[-1][0], last
        elif stop - start > max(LEAST_MOVEMENT_S * rate_hz, 3 * MOVEMENT_REACH):
            found.append((first, last))
    return found


class Surroundings:
    """Keeps track of what the frames hold besides the robot."""

    def __init__(self, cell: Cell) -> None:
        self._cell, self._encoding = cell, cell.encoding
        self._recent: Frames | None = None
        self._noise = np.inf  # over the taught one
        self._others: deque[float] = deque(maxlen=RECENT_CYCLES)
        self._other = self._fading = 0.0
        self._fading_frames = _FADING_FRAMES // 4
        self._radio_is_on_robot = all(step.motion.is_loose for step in cell.steps)
        self.moves = False  # in the latest frames

    @property
    def noise(self) -> float:
        """Over the taught one; 1 while it is not known."""
        return self._noise if self._noise < np.inf else 1

    @property
    def is_elsewhere(self) -> bool:
        """Of a radio that the robot carries: whether its fading stays deeper or shallower than
        in teaching. The path alone would not tell, since the room's echoes are the same whatever
        blocks the direct one."""
        return abs(self._fading) > _OTHER_FADING

    def note_frames(self, frames: Frames) -> None:
        # The fading needs every frame. For the noise, half of them will do.
        for part in pieces(len(frames), _RECENT_FRAMES * (1 if self._radio_is_on_robot else 4)):
            self._note(frames[part][-2 * _RECENT_FRAMES :], part.stop - part.start)

    def _note(self, frames: Frames, passed: int) -> None:
        recent = Frames.joined([self._recent, frames]) if self._recent else frames
        self._recent = recent = recent[-2 * _RECENT_FRAMES :]
        heard = recent.heard[2:] & recent.heard[1:-1] & recent.heard[:-2]
        if heard.sum() >= _RECENT_FRAMES // 2:
            # Second differences hold six times the power of white noise, and little of any motion.
            rough = squares(np.diff(recent.values, 2, axis=0).reshape(*heard.shape, -1)) / 6
            noise = (
                rough[heard].sum()
                / (heard @ self._encoding.noise).sum()
                / (1 - self._encoding.forgetting / 2)
            )
            rise = _NOISE_RISE ** (passed / self._encoding.rate_hz)
            self._noise = min(self._noise * rise, float(noise))
        if self._radio_is_on_robot and (is_heard := recent.heard[-passed:].all(axis=1)).any():
            energies = squares(recent.change[-passed:][is_heard]) / self._encoding.usual.sum()
            self._fading_frames = min(self._fading_frames + len(energies), _FADING_FRAMES)
            self._fading += np.sum(np.log(energies + 1 / 8) - self._fading) / self._fading_frames
        latest = slice(-MOVEMENT_REACH, None)
        energy = squares(recent.change[latest]).sum()
        self.moves = bool(energy > self._limits(recent.heard[latest]).sum())

    def note_cycle(self, excess: float) -> None:
        """Echoes add: what a cycle's template leaves, beyond the usual, is not the robot."""
        self._others.append(excess)
        self._other = float(np.median(self._others))

    def exceeds(self, energies: Numbers, heard: Flags) -> Flags:
        """Around each frame, whether these energies are those of a movement."""
        return np.asarray(around(energies - self._limits(heard), MOVEMENT_REACH) > 0)

    def movements(self, frames: Frames) -> list[tuple[int, int]]:
        moving = self.exceeds(squares(frames.change), frames.heard)
        return movements_in(moving, self._encoding.rate_hz)

    def _limits(self, heard: Flags) -> Doubles:
        quiet = self._encoding.quiet
        others = (self._cell.background + _PEAKS * self._other) / quiet.sum()
        return np.asarray(heard @ quiet * max(self.noise, others, 1), float)
