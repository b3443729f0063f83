"""A file's content as named arrays, whether it is a table, JSON or NumPy's or MATLAB's."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import permutations
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import InputError
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.tables import LABEL_NAMES

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

_DEVICE = "(_?(mac|addr|address|mac_address|ip|id|node|node_id|name))?"
_ROLES = {
    "time": r"(\w+_)?(t|ts|(date_?)?times?(_?stamps?)?|date|unix|epoch)(_\w+|[num]?s)?"
    r"|seconds|millis|micros",
    "rssi": r"rssi?(_dbm?)?",
    "transmitter": f"mac(_addr|_address)?|bssid|addr2|(src|source|sender|transmitter|tx){_DEVICE}",
    "receiver": f"(receiver|rx|node|device|sniffer){_DEVICE}|antenna",
    "frame_type": "frame_control|frame_type|fctl",
    "core": "core",
    "spatial_stream": "spatial_stream|spatial",
    "subcarrier": "(sub_?carrier|tone|sc)(_(index|idx|id|number))?",
    # A column called motion tends to hold a detector's score.
    "label": "|".join(name for name in LABEL_NAMES if name != "motion"),
}
_ROLE = re.compile("|".join(f"(?P<{role}>{names})" for role, names in _ROLES.items()))
LABEL_WORDS = {"y", "label", "labels", "target", "targets", "annotation", "annotations", "lbl"}
_CSI_NAMES = [  # the likeliest first
    re.compile(r"iq|complex|raw|^csi$"),
    re.compile(r"amp|mag|abs"),
    re.compile(r"csi|^h$|^x(_|$)|^data"),
]
_PHASE_NAME = re.compile(r"phase|angle|(^|_)(p|ph|pha|arg)s?$")
_PART_NAMES = [("real", "imag"), ("real", "imaginary"), ("re", "im"), ("i", "q")]


class Ragged:
    """Packets or examples that differ in shape, in one block for each shape."""

    def __init__(self, blocks: list[tuple[NDArray[np.intp], Array]], count: int) -> None:
        self.blocks = sorted(blocks, key=lambda block: -len(block[0]))  # (item numbers, values)
        self.shape: Shape = (count, *self.blocks[0][1].shape[1:])

    @classmethod
    def of_items(cls, items: Sequence[Array]) -> "Array | Ragged":
        numbers = defaultdict(list)
        for number, item in enumerate(items):
            numbers[item.shape].append(number)
        blocks = [(np.array(each), np.array([items[n] for n in each])) for each in numbers.values()]
        return cls(blocks, len(items)) if len(blocks) > 1 else blocks[0][1]

    @classmethod
    def of_lengths(cls, values: Array, lengths: NDArray[np.int64]) -> "Array | Ragged":
        """`values` holds the items one after the other."""
        if lengths.min() == lengths.max():
            return values.reshape(len(lengths), -1)
        starts, blocks = np.cumsum(lengths) - lengths, []
        for numbers in groups_of(lengths):
            windows = np.lib.stride_tricks.sliding_window_view(values, int(lengths[numbers[0]]))
            blocks.append((numbers, windows[starts[numbers]]))
        return cls(blocks, len(lengths))

    def item(self, number: int) -> Array:
        for numbers, values in self.blocks:
            if number in numbers[(at := int(np.searchsorted(numbers, number))) : at + 1]:
                return np.asarray(values[at])
        raise IndexError(number)


def groups_of(codes: Array) -> list[NDArray[np.intp]]:
    """The places of each value, in rising order."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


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
    """The last part of data.timeStamp (ms), as timestamp_ms."""
    return "_".join(re.findall(r"[a-z0-9+]+", name.rpartition(".")[2].lower().replace("µ", "u")))


@lru_cache(maxsize=4096)
def role_of(name: str) -> str | None:
    if name.isdigit():  # a row for each subcarrier has thousands of these
        return None
    match = _ROLE.fullmatch(plain_name(name).replace("+", "_"))
    return next(role for role in _ROLES if match[role]) if match else None


def is_label_name(name: str) -> bool:
    """Of a variable or a file, such as y_train or label_lab."""
    return role_of(name) == "label" or bool(LABEL_WORDS & set(plain_name(name).split("_")))


class CsiNames(NamedTuple):
    """The names of the variables that hold the CSI."""

    main: str
    imaginary: str | None = None
    phase: str | None = None


@dataclass
class Variables:
    shapes: dict[str, Shape]
    load: Callable[[str], "Array | Ragged"]
    texts: set[str] = field(default_factory=set)  # the names of those that hold no numbers
    signature: ReadOptions = field(default_factory=ReadOptions)  # what the writing program implies
    by_packet: bool = False  # whether the first axis is known to count packets
    first_column: int | None = None  # in a table, the number of the samples' first column, from 1
    pickled: list[str] = field(default_factory=list)  # the names of those that are not read
    skipped: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, arrays: dict[str, "Array | Ragged"], **known: Any) -> "Variables":
        texts = {
            n for n, a in arrays.items() if isinstance(a, np.ndarray) and a.dtype.kind in "OUS"
        }
        shapes = {name: array.shape for name, array in arrays.items()}
        return cls(shapes, arrays.__getitem__, texts, **known)

    def matrices(self) -> list[str]:
        first = 1 if self.by_packet or self.first_column else 0  # there one packet is enough
        return [
            name
            for name, shape in self.shapes.items()
            if name not in self.texts and sum(n > 1 for n in shape[first:]) > 1 - first
        ]

    def vectors(self, length: int) -> list[str]:
        """Those with one value for each of `length` packets or examples."""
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

    def samples(self, wanted: str | None) -> CsiNames:
        """By `--variable`; or the only matrix, or the only one with a name for CSI."""
        numeric = [name for name in self.shapes if name not in self.texts]
        if not numeric:
            raise InputError("holds no array of numbers (pickled objects are not read)")
        listing = ", ".join(f"{name} {self.shapes[name]}" for name in numeric[:10])
        names = self.matrices() or ([] if self.by_packet else numeric)
        if wanted is not None and numeric != [""]:
            prefix = re.sub(r"[\W\d_]", "", wanted.lower())
            alike = [n for n in names if re.sub(r"[\W\d_]", "", n.lower()).startswith(prefix)]
            inside = [name for name in names if name.startswith(f"{wanted}.")]
            names = [wanted] if wanted in numeric else alike if self.first_column else inside
            if not names:
                raise InputError(f"has no numeric variable {wanted!r}, only {listing}")
        elif len(names) > 1:
            names = [name for name in names if not is_label_name(name)] or names
        for real, imaginary in permutations(names[:20], 2):
            if _are_parts(real, imaginary) and self.shapes[real] == self.shapes[imaginary]:
                return CsiNames(real, imaginary)
        phases = [name for name in names if _PHASE_NAME.search(plain_name(name))]
        names = [name for name in names if name not in phases] or names
        if self.first_column and names:
            widest = max(self.shapes[name][1:] for name in names)
            names = [name for name in names if self.shapes[name][1:] == widest]
        for likely in _CSI_NAMES if len(names) > 1 else ():
            if found := [name for name in names if likely.search(plain_name(name))]:
                names = found
                break
        if len(names) != 1:
            option = f"--variable {names[0]}" if names else "--columns csi=FIRST-LAST"
            raise InputError(f"holds {listing}; name the CSI among them, as with {option}")
        beside = (p for p in phases if p != names[0] and self.shapes[p] == self.shapes[names[0]])
        return CsiNames(names[0], phase=next(beside, None))


def _are_parts(real: str, imaginary: str) -> bool:
    real, imaginary = plain_name(real), plain_name(imaginary)
    return any(
        imaginary in (real.replace(one, other, 1), real.removesuffix(one) + other)
        for one, other in _PART_NAMES
        if one in real
    )
