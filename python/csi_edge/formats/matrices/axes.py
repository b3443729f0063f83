"""Which axis of an array is time, and which the subcarriers. Where two fit, it is refused."""

from contextlib import suppress

from csi_edge.errors import InputError
from csi_edge.formats.matrices.variables import Shape

USUAL_WIDTHS = {30, 48, 52, 56, 64, 90, 108, 114, 128, 180, 192, 232, 234, 242, 256}
USUAL_WIDTHS |= {270, 342, 384, 484, 996, 1992}

_MOST_ANTENNAS = 9  # 3 x 3; a longer axis may as well count examples
_CARD_WIDTHS = {30, 56, 114}  # of the cards that have three antennas


def example_axis(shape: Shape, examples: int) -> int | None:
    """Of a stack with this many labels: NumPy's first axis, or MATLAB's last."""
    for axis in (0, len(shape) - 1):
        rest = shape[:axis] + shape[axis + 1 :]
        if shape[axis] == examples and sum(size > _MOST_ANTENNAS for size in rest) == 2:
            return axis
    return None


def find_axes(
    shape: Shape,
    has_pairs: bool,
    packets: set[int],
    by_packet: bool = False,
    example: int | None = None,
) -> str:
    """`packets` holds the lengths of the file's times, and `example` is the axis of examples."""
    letters = ["e" if axis == example else "r" for axis in range(len(shape))]
    if has_pairs and letters.count("r") > 2 and letters[-1] == "r":
        letters[-1] = "c"
    free = [axis for axis, letter in enumerate(letters) if letter == "r"]
    if len(free) < 2:
        raise InputError(f"holds an array of shape {shape}, not packets by subcarriers")
    *small, first, second = sorted(free, key=lambda axis: (by_packet and not axis, shape[axis]))
    first, second = sorted((first, second))
    rows, columns, antennas = shape[first], shape[second], [shape[axis] for axis in small]
    letters[first] = letters[second] = "{}"
    usual, transposed = "".join(letters).format(*"ts"), "".join(letters).format(*"st")

    if by_packet or {rows, columns} & packets:
        return usual if by_packet or rows in packets else transposed
    if example is None and max(antennas, default=0) > _MOST_ANTENNAS:
        stack = "e" + find_axes(shape[1:], has_pairs, {shape[free[-2]]})
        raise InputError(
            f"holds an array of shape {shape}; give --axes {stack} if it is a stack of "
            f"{shape[0]} examples, or --axes {usual} if {max(antennas)} counts antennas "
            "(e example, r receiver or antenna, t time, s subcarrier, c real and imaginary part)"
        )
    is_odd = columns not in USUAL_WIDTHS
    fits_a_card = 3 in antennas and rows in _CARD_WIDTHS and (is_odd or columns > rows)
    fits_a_radio = rows in USUAL_WIDTHS and columns > rows and (is_odd or example is not None)
    if fits_a_card or fits_a_radio or (is_odd and columns > max(rows, 256)):
        raise InputError(
            f"holds an array of shape {shape}; give --axes {transposed} for {columns} packets of "
            f"{rows} subcarriers, or --axes {usual} for {rows} packets of {columns}"
        )
    return usual


def axes_of_set(shapes: list[Shape]) -> str | None:
    """Where files differ along one axis alone, that is time. None where each file alone says so."""
    if len(set(map(len, shapes))) != 1:
        return None
    varying = [set(sizes) for sizes in zip(*shapes, strict=True) if len(set(sizes)) > 1]
    # A few captures of another bandwidth differ too.
    if len(varying) != 1 or varying[0] <= USUAL_WIDTHS or min(varying[0]) <= _MOST_ANTENNAS:
        return None
    shape, axes = max(shapes), None
    with suppress(InputError):
        axes = find_axes(shape, shape[-1] == 2, {max(varying[0])})
        if all(find_axes(each, shape[-1] == 2, set()) == axes for each in shapes):
            return None
    is_sure = axes and (len(varying[0]) > 2 or shape[axes.index("s")] in USUAL_WIDTHS)
    return axes if is_sure else None
