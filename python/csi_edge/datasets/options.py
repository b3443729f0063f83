"""How data is labelled, selected and read. Runs and models remember these options."""

import math
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from csi_edge.errors import InputError
from csi_edge.features.spec import MAX_WINDOW_SAMPLES, InputSpec, check_rate
from csi_edge.formats import ReadOptions
from csi_edge.formats.values import mac_address
from csi_edge.schema import from_json
from csi_edge.streams.selection import StreamChoice

_MIN_WINDOW_PACKETS = 2
# A model keeps these. The other options select training data, or are part of its input description.
_REMEMBERED = (
    "pattern",
    "chip",
    "packet_rate_hz",
    "axes",
    "variable",
    "values",
    "columns",
    "antennas",
)
_NUMBERS: dict[str, Callable[[str], float]] = {
    "frame_type": lambda text: int(text, 0),
    "antennas": int,
    "rate_hz": float,
    "packet_rate_hz": float,
}
FOR_DATA_SETS = ("manifest", "where", "window", "rate_hz")  # a model's recordings take none of them


@dataclass(frozen=True)
class DataOptions:
    pattern: str | None = None
    manifest: str | None = None
    where: tuple[str, ...] = ()  # FIELD=VALUE[,VALUE] or FIELD!=VALUE[,VALUE]
    receivers: tuple[str, ...] = ()
    transmitter: str | None = None
    frame_type: int | None = None
    rate_hz: float | None = None  # of the windows
    window: str | None = None  # packets ("300") or a duration ("12s", "500ms")
    chip: str | None = None
    packet_rate_hz: float | None = None  # of files without times; by default `rate_hz`
    axes: str | None = None
    variable: str | None = None
    values: str | None = None
    columns: str | None = None
    antennas: int | None = None

    def __post_init__(self) -> None:
        check_rate(self.rate_hz)
        if self.window is not None:
            _parse_window(self.window)
        if self.frame_type is not None and not 0 <= self.frame_type <= 0xFF:
            raise InputError(f"a frame type is one byte, such as 0x88, not {self.frame_type}")
        if self.transmitter is not None:
            object.__setattr__(self, "transmitter", _mac_address(self.transmitter))

    @cached_property
    def reading(self) -> ReadOptions:
        described = self.axes, self.variable, self.values, self.columns, self.antennas
        return ReadOptions(self.chip, self.packet_rate_hz or self.rate_hz, *described)

    def remembered(self) -> "DataOptions":
        """What holds for a model's other data too: how the files are named and read."""
        return DataOptions(**{name: getattr(self, name) for name in _REMEMBERED})

    def with_keywords(
        self, keywords: Mapping[str, Any], but: tuple[str, ...] = ()
    ) -> "DataOptions":
        """The one way in for commands and calls. Keywords are the commands' options, with _ for -,
        and take what those take. None changes nothing, and the fields in `but` are refused."""
        values = asdict(self)
        for keyword, value in keywords.items():
            name = f"{keyword}_hz" if f"{keyword}_hz" in values else keyword
            if name not in values or name in but:
                known = ", ".join(each.removesuffix("_hz") for each in values if each not in but)
                raise InputError(f"there is no data option {keyword!r}; there are {known}")
            if value is not None:
                values[name] = _as_stored(name, value)
        return from_json(DataOptions, values, "options")

    def stream_choice(self, spec: InputSpec | None = None) -> StreamChoice:
        if spec is None:
            return StreamChoice(self.transmitter, self.frame_type)
        trained = spec.subcarriers, spec.sources, spec.rate_hz, spec.receiver_of_board
        return StreamChoice(self.transmitter, self.frame_type, *trained)

    def window_packets(self, rate_hz: float | None) -> int | None:
        """The window that was asked for, if any, in packets at this rate."""
        if self.window is None:
            return None
        amount, in_seconds = _parse_window(self.window)
        if in_seconds:
            if rate_hz is None:
                raise InputError(
                    f"--window {self.window} needs packet times, and the recordings have none; "
                    "give --packet-rate, or the window in packets"
                )
            amount *= rate_hz
        if not _MIN_WINDOW_PACKETS <= round(amount) <= MAX_WINDOW_SAMPLES:
            raise InputError(
                f"--window {self.window} is {round(amount):,} packets; a window holds at least "
                f"{_MIN_WINDOW_PACKETS} packets and at most {MAX_WINDOW_SAMPLES:,} samples"
            )
        return round(amount)


def _as_stored(name: str, value: Any) -> object:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if name == "where":
        return [value] if isinstance(value, str) else value
    if name == "receivers":
        items = value.split(",") if isinstance(value, str) else np.ravel(value)
        return [str(item).strip() for item in items]
    if name in _NUMBERS and isinstance(value, str):
        with suppress(ValueError):
            return _NUMBERS[name](value)
    is_spelt = name in ("window", "chip", "transmitter") or isinstance(value, os.PathLike)
    return str(value) if is_spelt else value


def _parse_window(text: str) -> tuple[float, bool]:
    """The amount, and whether it is seconds rather than packets."""
    if match := re.fullmatch(r"([0-9]{1,12})|([0-9]{0,12}\.?[0-9]{1,9}) ?(m?s)", text.strip()):
        packets, number, unit = match.groups()
        amount = float(packets or number) / (1000 if unit == "ms" else 1)
        if 0 < amount < math.inf:
            return amount, packets is None
    raise InputError(f"--window takes packets (300) or a duration (12s, 500ms), not {text!r}")


def _mac_address(text: str) -> str:
    """Or a node's number, by which some tables name their senders."""
    if not (address := mac_address(text)) and not re.fullmatch("[0-9]{1,5}", text):
        raise InputError(f"a transmitter is a MAC address, such as 02:1a:2b:3c:4d:5e, not {text!r}")
    return address or text
