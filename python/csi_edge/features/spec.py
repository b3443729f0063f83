"""The input description: everything that shapes what a model sees, and what it may answer."""

from dataclasses import dataclass

from csi_edge.errors import InputError
from csi_edge.features.scene import Scene
from csi_edge.features.settings import FeatureSettings

MAX_WINDOW_SAMPLES = 1 << 24  # receivers x packets x subcarriers
MIN_RATE_HZ, MAX_RATE_HZ = 0.01, 100_000.0


@dataclass(frozen=True)
class Source:
    """Whose frames were measured, and of what type. None where the format does not tell."""

    transmitter: str | None = None
    frame_type: int | None = None

    def __str__(self) -> str:
        frames = "frames" if self.frame_type is None else f"frames of type {self.frame_type:#04x}"
        return f"{frames} from {self.transmitter}" if self.transmitter else frames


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
    sources: tuple[Source, ...] = ()  # the commonest first
    radio_channels: tuple[str, ...] = ()  # such as "36/80"
    packet_rate_hz: float | None = None  # known even where `rate_hz` is None, if they had times
    rssi_dbm: tuple[float, ...] = ()  # each receiver's median
    shortest: int | None = None  # packets in the shortest example
    file_per_receiver: bool = False
    scene: Scene | None = None  # for live recognition; see datasets.scene_fitting

    def __post_init__(self) -> None:
        if max(self.features.columns) >= self.subcarriers:
            raise InputError(f"the subcarrier mask reaches past {self.subcarriers} subcarriers")
        if not 0 < len(self.receivers) * self.packets * self.subcarriers <= MAX_WINDOW_SAMPLES:
            shape = " x ".join(map(str, self.input_shape))
            raise InputError(f"a window must hold 1 to {MAX_WINDOW_SAMPLES:,} samples, not {shape}")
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
    def needed_rate_hz(self) -> float | None:
        """How many different packets a second the model saw in training."""
        return min(filter(None, (self.rate_hz, self.packet_rate_hz)), default=None)


def check_rate(rate_hz: float | None) -> None:
    if rate_hz is not None and not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise InputError(
            f"the packet rate must be {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g} Hz, not {rate_hz:g}"
        )
