"""What the training recordings looked like over time, which live recognition needs to know."""

from dataclasses import dataclass

from csi_edge.errors import InputError

SHAPE_BANDS = 16
_MAX_STEPS = 100


@dataclass(frozen=True)
class MeterSettings:
    """Of the motion level; see `features.motion`."""

    columns: tuple[int, ...]  # the live subcarriers, in tone order
    step: int  # ticks from one level to the next
    lag: int  # steps between the packets that are compared
    smoothing: int  # steps; odd

    def __post_init__(self) -> None:
        in_range = 2 <= self.lag <= _MAX_STEPS and 1 <= self.smoothing <= _MAX_STEPS
        if not (in_range and self.step >= 1 and min(self.columns, default=-1) >= 0):
            raise InputError("the motion detector's settings are out of range")

    @property
    def delay(self) -> int:
        """Ticks by which a level trails the moment that it describes."""
        return self.step * ((self.lag + self.smoothing) // 2)


@dataclass(frozen=True)
class Motions:
    """Of data in which each example is one motion between rests, or rest. Lengths are in ticks."""

    threshold: float  # the motion level above which something moves
    pause: int  # a rest this long ends a motion
    lengths: dict[str, tuple[int, int]]  # label -> shortest, longest; classes of rest are absent
    lead: tuple[float, float]  # a window starts lead[0] + lead[1] * length before its motion

    def __post_init__(self) -> None:
        ordered = all(0 < least <= most for least, most in self.lengths.values())
        if not (self.lengths and ordered and self.pause > 0):
            raise InputError("the motions' lengths are out of range")


@dataclass(frozen=True)
class Scene:
    meter: MeterSettings
    # A window whose level stays below this is stiller than any in training. None if some are still.
    least_peak: float | None
    shapes: tuple[tuple[float, ...], ...]  # typical values of `features.motion.channel_shape`
    shape_tolerance_db: float
    motions: Motions | None  # None: the examples run into each other, or the level cannot tell

    def check_fits(self, receivers: int, packets: int, subcarriers: int) -> None:
        """The lengths size buffers, so a model file must not be able to make them absurd."""
        lengths: list[float] = [self.meter.step]
        if motions := self.motions:
            lengths += [motions.pause, *(most for _, most in motions.lengths.values())]
            lengths += [abs(motions.lead[0]), abs(motions.lead[1]) * packets]
        bands = receivers * min(SHAPE_BANDS, len(self.meter.columns))
        fits = max(self.meter.columns) < subcarriers and set(map(len, self.shapes)) == {bands}
        if not fits or max(lengths) > 4 * packets:
            raise InputError("the motion detector does not fit the model's window")
