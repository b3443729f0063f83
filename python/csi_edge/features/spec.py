"""The input description: everything that shapes what a model sees, and what it may answer."""

from dataclasses import dataclass, field
from itertools import chain

from csi_edge.errors import InputError
from csi_edge.features.settings import FeatureSettings

MAX_WINDOW_SAMPLES = 1 << 24  # receivers x packets x subcarriers
MIN_RATE_HZ, MAX_RATE_HZ = 0.01, 100_000.0
SHAPE_BANDS = 16
_MAX_STEPS = 100


@dataclass(frozen=True)
class FrameSource:
    """Whose frames were measured, and of what type. None where the format does not tell."""

    transmitter: str | None = None
    frame_type: int | None = None

    def __str__(self) -> str:
        frames = "frames" if self.frame_type is None else f"frames of type {self.frame_type:#04x}"
        return f"{frames} from {self.transmitter}" if self.transmitter else frames


@dataclass(frozen=True)
class MeterSettings:
    """How the motion level is measured; see `events.motion`."""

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
class Segmentation:
    """How to find a motion's start and end, where each training example was one motion between
    rests, or only rest. Lengths are in ticks."""

    threshold: float  # the motion level above which something moves
    pause: int  # a rest this long ends a motion
    lengths: dict[str, tuple[int, int]]  # label -> shortest, longest; classes of rest are absent
    lead: tuple[float, float]  # a window starts lead[0] + lead[1] * length before its motion

    def __post_init__(self) -> None:
        ordered = all(0 < least <= most for least, most in self.lengths.values())
        if not (self.lengths and ordered and self.pause > 0):
            raise InputError("the motions' lengths are out of range")


@dataclass(frozen=True)
class SignalProfile:
    """What the training recordings looked like over time; see `events.fitting`."""

    meter: MeterSettings
    # If a window's motion level stays below this, it is stiller than any training window. None if
    # some training windows were still.
    least_peak: float | None
    shapes: tuple[tuple[float, ...], ...]  # typical values of `events.motion.channel_shape`
    shape_tolerance_db: float
    motions: Segmentation | None  # None: the examples run into each other, or the level cannot tell
    moving: tuple[str, ...] = ()  # the classes in which something clearly moves

    def check_fits(self, receivers: int, packets: int, subcarriers: int) -> None:
        """Refuses lengths that do not suit the window. Buffers are sized by them, so a damaged
        model file could otherwise ask for any amount of memory."""
        lengths: list[float] = [self.meter.step]
        if motions := self.motions:
            lengths += [motions.pause, *(most for _, most in motions.lengths.values())]
            lengths += [abs(motions.lead[0]), abs(motions.lead[1]) * packets]
        bands = receivers * min(SHAPE_BANDS, len(self.meter.columns))
        fits = max(self.meter.columns) < subcarriers and set(map(len, self.shapes)) == {bands}
        if not fits or max(lengths) > 4 * packets:
            raise InputError("the motion detector does not fit the model's window")


@dataclass(frozen=True)
class LabelSequence:
    """How the classes followed each other in training; see `events.decoder`. Recordings of one
    label each leave it empty."""

    # label -> the usual length in ticks, and the deviation of its logarithm
    durations: dict[str, tuple[float, float]] = field(default_factory=dict)
    successors: dict[str, dict[str, int]] = field(default_factory=dict)  # label -> next -> count

    def __post_init__(self) -> None:
        numbers = [*chain(*self.durations.values(), *map(dict.values, self.successors.values()))]
        if not all(1e-3 <= number <= 1e15 for number in numbers):
            raise InputError("the classes' durations or successors are out of range")


@dataclass(frozen=True)
class InputSpec:
    """Saved with the run and inside every exported model, and versioned with them."""

    labels: tuple[str, ...]
    receivers: tuple[str, ...]  # identities, in channel order
    packets: int  # per window
    subcarriers: int  # on the wire
    rate_hz: float | None  # None: the rows are taken as they come
    features: FeatureSettings
    # What the training recordings were like, so that other input can be compared with them.
    sources: tuple[FrameSource, ...] = ()  # the commonest first
    radio_channels: tuple[str, ...] = ()  # such as "36/80"
    packet_rate_hz: float | None = None  # known even where `rate_hz` is None, if they had times
    rssi_dbm: tuple[float, ...] = ()  # each receiver's median
    shortest: int | None = None  # packets in the shortest example
    file_per_receiver: bool = False
    scene: SignalProfile | None = field(default=None, repr=False)  # for live recognition
    # The model needs this many receivers alive, and the others are held constant. None: all.
    min_receivers: int | None = None
    # None in version 1, where an event is a stretch of windows with the same label.
    sequence: LabelSequence | None = field(default=None, repr=False)
    # Whether the model answers `unknown` on another radio channel, or for another transmitter.
    # False in version 1.
    is_channel_bound: bool = False
    boards: tuple[str, ...] = ()  # each receiver's `StreamInfo.board`; since version 3

    def __post_init__(self) -> None:
        if max(self.features.columns) >= self.subcarriers:
            raise InputError(f"the subcarrier mask reaches past {self.subcarriers} subcarriers")
        if not 0 < len(self.receivers) * self.packets * self.subcarriers <= MAX_WINDOW_SAMPLES:
            shape = " x ".join(map(str, self.input_shape))
            raise InputError(f"a window must hold 1 to {MAX_WINDOW_SAMPLES:,} samples, not {shape}")
        if self.min_receivers is not None and self.min_receivers < 1:
            raise InputError("a model needs at least one receiver")
        check_rate(self.rate_hz)
        check_rate(self.packet_rate_hz)
        if self.scene:
            self.scene.check_fits(*self.input_shape)

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """Of a raw window: (receivers, packets, subcarriers on the wire)."""
        return len(self.receivers), self.packets, self.subcarriers

    @property
    def feature_shape(self) -> tuple[int, int, int]:
        """Of the network's input: (channels, packets, kept subcarriers)."""
        channels = len(self.receivers) * self.features.channels_per_receiver
        return channels, self.packets, len(self.features.columns)

    @property
    def receiver_of_board(self) -> dict[str, str]:
        return dict(zip(self.boards, self.receivers, strict=False))

    @property
    def needed_rate_hz(self) -> float | None:
        """How many different packets a second the model saw in training."""
        return min(filter(None, (self.rate_hz, self.packet_rate_hz)), default=None)

    def spell(self, packets: float) -> str:
        """A length in seconds, if the packets have a pace."""
        rate_hz = self.rate_hz or self.packet_rate_hz
        return f"{round(packets / rate_hz, 2):g} s" if rate_hz else f"{packets:,.0f} packets"

    @property
    def window(self) -> str:
        """The window's length as text for a message."""
        timed = self.rate_hz or self.packet_rate_hz
        return self.spell(self.packets) + (f" ({self.packets:,} packets)" if timed else "")


def check_rate(rate_hz: float | None) -> None:
    if rate_hz is not None and not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise InputError(
            f"the packet rate must be {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g} Hz, not {rate_hz:g}"
        )
