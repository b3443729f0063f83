"""The input description: everything that shapes what a model sees, and what it may answer."""

from dataclasses import dataclass

from csi_edge.errors import InputError
from csi_edge.features.settings import FeatureSettings


@dataclass(frozen=True)
class InputSpec:
    """Saved with the run and inside every exported model, and versioned with them."""

    labels: tuple[str, ...]
    receivers: tuple[str, ...]  # identities, in channel order
    packets: int  # per window
    subcarriers: int  # on the wire
    rate_hz: float | None  # None: the rows have no times and are taken as they come
    features: FeatureSettings

    def __post_init__(self) -> None:
        if max(self.features.columns) >= self.subcarriers:
            raise InputError(f"the subcarrier mask reaches past {self.subcarriers} subcarriers")

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """Of a raw window: (receivers, packets, subcarriers on the wire)."""
        return len(self.receivers), self.packets, self.subcarriers

    @property
    def feature_shape(self) -> tuple[int, int, int]:
        """Of the network's input: (channels, packets, kept subcarriers)."""
        channels = len(self.receivers) * self.features.channels_per_receiver
        return channels, self.packets, len(self.features.columns)
