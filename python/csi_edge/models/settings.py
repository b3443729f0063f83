"""The architectures' settings, as stored in a run. Pairs are (time, frequency)."""

from dataclasses import dataclass, fields
from typing import Literal

from csi_edge.errors import InputError

LARGEST_SIZE = 2048


@dataclass(frozen=True)
class Settings:
    """Every whole number in a subclass is a size, and every float a rate."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            for number in value if isinstance(value, tuple) else (value,):
                if type(number) is int and not 1 <= number <= LARGEST_SIZE:
                    raise InputError(f"{field.name} must be from 1 to {LARGEST_SIZE}, not {number}")
                if type(number) is float and not 0 <= number < 1:
                    raise InputError(f"{field.name} must be from 0 to below 1, not {number}")


def _check_heads(width: int, heads: int) -> None:
    if width % heads:
        raise InputError(f"a width of {width} cannot be shared among {heads} attention heads")


@dataclass(frozen=True)
class MotionNetSettings(Settings):
    bands: int = 12  # about this many, of equal width
    frames: int = 62  # about this many, of two packets or more
    towers: int = 6
    width: int = 32
    depth: int = 4
    kernel: int = 5
    dropout: float = 0.2
    pretrained: bool = True  # with phase, and where width, depth and kernel are as above
    exemplars: int | None = None  # training windows that the site vote keeps; None: it has none

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kernel % 2 == 0:
            raise InputError(f"kernel must be odd, not {self.kernel}")


@dataclass(frozen=True)
class MSPoolNetSettings(Settings):
    stem: bool = True  # without it, patches grow by the strides and are cut from the input
    stem_channels: tuple[int, int] = (16, 32)
    first_stride: tuple[int, int] = (2, 2)
    second_stride: tuple[int, int] = (1, 4)
    gate: bool = True
    gate_bottleneck: int = 32
    patch: tuple[int, int] = (7, 16)  # at most: a smaller input gets a smaller patch
    width: int = 80
    depth: int = 2
    mixer: Literal["pool", "attention"] = "pool"
    mixer_kernel: int = 3
    heads: int = 4  # of the attention mixer
    expansion: int = 2
    drop_path: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mixer_kernel % 2 == 0:
            raise InputError(f"mixer_kernel must be odd, not {self.mixer_kernel}")
        if self.mixer == "attention":
            _check_heads(self.width, self.heads)


@dataclass(frozen=True)
class TransformerSettings(Settings):
    patch_packets: int = 24
    patch_subcarriers: int | None = 24  # None: all of them, so that a token is a stretch of time
    width: int = 192
    depth: int = 4
    heads: int = 4
    expansion: int = 2
    dropout: float = 0.1
    activation: Literal["gelu", "relu"] = "gelu"
    branches: bool = False  # an encoder for each input channel, joined before the head
    head_width: int | None = None  # None: the head is one linear layer
    scale_input: bool = False  # learn each channel's level, for amplitudes that come unscaled
    wide_heads: bool = False  # each attention head has the whole width, and not its share
    norm: Literal["before", "after"] = "before"  # each branch

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.wide_heads:
            _check_heads(self.width, self.heads)


@dataclass(frozen=True)
class CnnSettings(Settings):
    channels: tuple[int, ...] = (32, 64, 128, 232)
    lstm_layers: int | None = None  # over the last feature map's rows; None: average them
    lstm_width: int = 128
    dropout: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.channels:
            raise InputError("channels must name at least one layer")


@dataclass(frozen=True)
class LstmSettings(Settings):
    width: int = 141
    bidirectional: bool = False


@dataclass(frozen=True)
class ConvLstmSettings(Settings):
    stem_channels: tuple[int, int] = (32, 64)
    stride: tuple[int, int] = (3, 4)  # of each of the two stem layers
    frame_rows: int = 5  # of the stem's output in one recurrent step
    width: int = 71


@dataclass(frozen=True)
class RoboDstanSettings(Settings):
    channels: tuple[int, int, int] = (64, 96, 96)
    heads: int = 4
    head_width: int = 160
    dropout: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_heads(self.channels[-1], self.heads)
