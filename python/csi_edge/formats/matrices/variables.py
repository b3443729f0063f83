"""A file's content as named arrays, whether it is a table, JSON or NumPy's or MATLAB's."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from csi_edge.formats.limits import check_values
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.source import reporting_damage
from csi_edge.formats.tables import LABEL_NAMES

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

_DEVICE = "(_?(mac|addr|address|mac_address|ip|id|node|node_id|name))?"
_ROLES = {
    "time": r"(\w+_)?(t|ts|(date_?)?times?(_?stamps?)?|date|unix|epoch)(_\w+|[num]?s)?"
    r"|(recv|rx|host|pc|sys|system|unix)time(stamp)?|elapsed(_\w+)?|seconds|millis|micros",
    "rssi": r"rssi?(_dbm?)?",
    "transmitter": f"mac(_addr|_address)?|bssid|addr2|(src|source|sender|transmitter|tx){_DEVICE}",
    "receiver": f"(receiver|rx|node|device|sniffer){_DEVICE}|antenna",
    "frame_type": "frame_control|frame_type|fctl",
    "core": "core",
    "spatial_stream": "spatial_stream|spatial",
    "subcarrier": "(sub_?carrier|tone|sc)(_(index|idx|id|number))?",
    # A column called motion tends to hold a detector's score.
    "label": "|".join(name for name in LABEL_NAMES if name != "motion")
    + r"|(\w+_)?(activity|action|gesture|class)_(labels?|name)",
}
_ROLE = re.compile("|".join(f"(?P<{role}>{names})" for role, names in _ROLES.items()))
LABEL_WORDS = {"y", "label", "labels", "target", "targets", "annotation", "annotations", "lbl"}


class Ragged(list[Array]):
    """Packets or examples that differ in shape. `shape` is as if all had the commonest."""

    dtype = np.dtype(float)

    @cached_property
    def shape(self) -> Shape:
        return len(self), *Counter(item.shape for item in self).most_common(1)[0][0]

    def usual(self) -> Array:
        """A sample of up to 256 items that have the commonest shape."""
        items = [item for item in self if item.shape == self.shape[1:]]
        return np.array(items[:: len(items) // 256 + 1])


def stacked(items: Sequence[Array]) -> Array | Ragged:
    return np.array(items) if len({item.shape for item in items}) == 1 else Ragged(items)


def divided(values: Array, lengths: Array) -> Array | Ragged:
    """Cuts a flat array into items of these lengths."""
    if lengths.min() == lengths.max():
        return values.reshape(len(lengths), -1)
    return Ragged(values[a:b] for a, b in pairwise([0, *np.cumsum(lengths).tolist()]))


def numbered(column: Array) -> NDArray[np.intp]:
    """A number for each different value, in the order in which they first come."""
    numbers: dict[object, int] = {}
    values = np.nan_to_num(column, nan=np.inf) if column.dtype.kind == "f" else column
    return np.array([numbers.setdefault(value, len(numbers)) for value in values.tolist()], np.intp)


def spelt(value: object) -> str:
    """A name or label as text: 2.0 is 2, and NaN is nothing."""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else f"{value:.15g}"
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text.strip())


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A name in lower case and without its struct: data.timeStamp (ms) is timestamp_ms."""
    return "_".join(re.findall(r"[a-z0-9+]+", name.rpartition(".")[2].lower().replace("µ", "u")))


@lru_cache(maxsize=4096)
def role_of(name: str) -> str | None:
    if name.isdigit():  # a row for each subcarrier has thousands of these
        return None
    match = _ROLE.fullmatch(plain_name(name).replace("+", "_"))
    return next(role for role in _ROLES if match[role]) if match else None


def is_label_name(name: str) -> bool:
    """Whether a variable or file is named as labels are, such as y_train or label_lab."""
    return role_of(name) == "label" or bool(LABEL_WORDS & set(plain_name(name).split("_")))


class Unloaded(NamedTuple):
    """An array that is read only if it is needed, and only while its file is open."""

    shape: Shape
    load: Callable[[], Array]
    dtype: np.dtype[Any] = np.dtype(float)  # tells only numbers from text


@dataclass
class Variables:
    arrays: dict[str, Array | Ragged | Unloaded]
    by_packet: bool = False  # whether the first axis is known to count packets
    skipped: Counter[str] = field(default_factory=Counter)
    first_column: int | None = None  # in a table, the number of the samples' first column, from 1
    signature: ReadOptions = field(default_factory=ReadOptions)  # what the writing program implies
    pickled: Sequence[str] = ()  # the names of those that are not read
    found_roles: str = ""  # of a table's unnamed columns, such as "time=1,rssi=2,"
    why: dict[str, str] = field(default_factory=dict)  # the reasons for the columns' names

    def __post_init__(self) -> None:
        self.shapes = {name: array.shape for name, array in self.arrays.items()}
        self.texts = {name for name, array in self.arrays.items() if array.dtype.kind in "OUS"}
        self._loaded = 0

    def load(self, name: str) -> Array | Ragged:
        if isinstance(array := self.arrays[name], Unloaded):
            check_values(array.shape)
            self._loaded += math.prod(array.shape)
            check_values((self._loaded // 2,))  # two matrices may be the parts of one
            with reporting_damage():
                array = array.load()
            if array.dtype.kind in "bM":  # truth values, or NumPy's dates, which count from 1970
                array = array.view(np.uint8 if array.dtype == bool else np.int64)
            self.arrays[name] = array
        return array

    def matrices(self) -> list[str]:
        first = 1 if self.by_packet or self.first_column else 0  # a table may have one packet
        return [
            name
            for name, shape in self.shapes.items()
            if name not in self.texts and sum(n > 1 for n in shape[first:]) > 1 - first
        ]

    def vectors(self, length: int) -> list[str]:
        """The variables with one value for each of `length` packets or examples."""
        return [
            name
            for name, shape in self.shapes.items()
            if max(shape, default=1) == length and sum(n != 1 for n in shape) <= 1
        ]

    def vector(self, name: str) -> Array:
        values = self.load(name)
        assert isinstance(values, np.ndarray)
        return values.reshape(-1).real if values.dtype.kind == "c" else values.reshape(-1)

    def with_role(self, role: str, length: int) -> list[str]:
        return [name for name in self.vectors(length) if role_of(name) == role]
