"""Which of a file's arrays, or of a table's series of columns, holds the CSI."""

import math
import re
from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple, NoReturn

from csi_edge.errors import InputError
from csi_edge.formats.advice import DoubtError, Reading
from csi_edge.formats.matrices.axes import MOST_ANTENNAS
from csi_edge.formats.matrices.variables import Variables, is_label_name, plain_name

_CSI_NAMES = [  # the likeliest first
    re.compile(r"iq|complex|raw|^csi$"),
    re.compile(r"amp|mag|abs"),
    re.compile(r"csi|^h$|^x(_|$)|^data"),
]
_PHASE_NAME = re.compile(
    r"phase|angle|(^|_)(p|ph|pha|phi|theta|arg|ang|deg|rad)s?(_(deg|rad|unwrap)\w*)?$"
)
_PART_NAMES = [("real", "imag"), ("real", "imaginary"), ("re", "im"), ("i", "q")]
_MOST_TRIED, _FEWEST_TONES = 20, 12


class CsiNames(NamedTuple):
    """The names of the variables that hold the CSI."""

    main: str
    imaginary: str | None = None
    phase: str | None = None


class Candidates:
    """The variables that may hold the CSI. Rules narrow them down until one is left."""

    def __init__(self, variables: Variables, wanted: str | None) -> None:
        self.variables, self.shapes = variables, variables.shapes
        self.numeric = [name for name in variables.shapes if name not in variables.texts]
        if not self.numeric:
            raise InputError("holds no array of numbers (pickled objects and records are not read)")
        self.wanted = wanted if self.numeric != [""] else None
        self.names = variables.matrices() or ([] if variables.by_packet else self.numeric)
        self._phases = [name for name in self.names if _is_phase(name)]

    def keep(self, test: Callable[[str], object]) -> CsiNames | None:
        self.names = list(filter(test, self.names)) or self.names
        if len(self.names) != 1:
            return None
        (main,) = self.names
        if not self.wanted and "phase" in plain_name(main) and "amp" not in plain_name(main):
            raise InputError(f"holds phases alone, in {main}; export the amplitudes too")
        beside = (p for p in self._phases if p != main and self.shapes[p] == self.shapes[main])
        return CsiNames(main, phase=next(beside, None))

    def listing(self) -> str:
        return ", ".join(f"{name} {self.shapes[name]}" for name in self.numeric[:10])


def asked_for(found: Candidates) -> CsiNames | None:
    """Keeps what --variable names: an array, a struct's fields, or the columns with that prefix."""
    if (wanted := found.wanted) is None:
        return None
    if wanted in found.numeric:
        found.names = [wanted]
    elif found.variables.first_column:
        found.names = [n for n in found.names if _letters(n).startswith(_letters(wanted))]
    else:
        found.names = [name for name in found.names if name.startswith(f"{wanted}.")]
    if not found.names:
        raise InputError(f"has no numeric variable {wanted!r}, only {found.listing()}")
    return found.keep(bool)


def the_only_one(found: Candidates) -> CsiNames | None:
    return found.keep(bool)


def not_labels(found: Candidates) -> CsiNames | None:
    return found.keep(lambda name: not is_label_name(name))


def not_one_packet(found: Candidates) -> CsiNames | None:
    """A saved workspace holds the last packet of a loop too, often under the name csi."""
    return found.keep(lambda name: sum(size > MOST_ANTENNAS for size in found.shapes[name]) > 1)


def two_parts(found: Candidates) -> CsiNames | None:
    for real, imaginary in permutations(found.names[:_MOST_TRIED], 2):
        if found.shapes[real] == found.shapes[imaginary] and _are_parts(real, imaginary):
            return CsiNames(real, imaginary)
    return None


def not_phases(found: Candidates) -> CsiNames | None:
    return found.keep(lambda name: not _is_phase(name))


def the_widest(found: Candidates) -> CsiNames | None:
    """Keeps a table's widest series. Those named as CSI come first: a wider may be features."""
    if not found.variables.first_column:
        return None
    widths = {name: found.shapes[name][-1] for name in found.names}
    named = [n for n in widths if widths[n] >= _FEWEST_TONES and _is_csi(n)]
    widest = max(map(widths.__getitem__, named or widths), default=0)
    return found.keep(lambda name: widths[name] == widest)


def named_as_csi(found: Candidates) -> CsiNames | None:
    """Keeps the likeliest name, unless a rival has more axes: amp may be one antenna's only."""
    ranked = [
        name for likely in _CSI_NAMES for name in found.names if likely.search(plain_name(name))
    ]
    axes = {name: sum(size > 2 for size in found.shapes[name]) for name in ranked}
    if not ranked or axes[ranked[0]] < max(axes.values()):
        return None
    likeliest = next(likely for likely in _CSI_NAMES if likely.search(plain_name(ranked[0])))
    return found.keep(lambda name: likeliest.search(plain_name(name)))


def refuse(found: Candidates) -> NoReturn:
    if not found.names:
        raise InputError(f"holds no CSI, only {found.listing()}")
    largest_first = sorted(found.names, key=lambda name: -math.prod(found.shapes[name]))
    raise DoubtError(
        f"holds {found.listing()}, of which several could be the CSI",
        *(Reading(variable=name) for name in largest_first[:3]),
    )


def refuse_unpaired_phases(variables: Variables, main: str, packets: int, stated: str) -> None:
    """Refuses phases of another shape than the amplitudes, which --columns calls `stated`."""
    for name in (name for name in variables.matrices() if name != main and _is_phase(name)):
        shape = variables.shapes[name]
        if packets in shape and math.prod(shape) >= _FEWEST_TONES * packets:
            raise DoubtError(
                f"holds {main} {variables.shapes[main]}, but phases of the shape {shape}",
                Reading("for the amplitudes alone", columns=f"skip={stated or name}"),
            )


def _letters(name: str) -> str:
    return re.sub(r"[\W\d_]", "", name.lower())


def _is_csi(name: str) -> bool:
    return any(likely.search(plain_name(name)) for likely in _CSI_NAMES)


def _is_phase(name: str) -> bool:
    return bool(_PHASE_NAME.search(plain_name(name)))


def _are_parts(real: str, imaginary: str) -> bool:
    real, imaginary = plain_name(real), plain_name(imaginary)
    return any(
        imaginary in (real.replace(one, other, 1), real.removesuffix(one) + other)
        for one, other in _PART_NAMES
        if one in real
    )
