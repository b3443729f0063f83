"""Which axis of an array is time, and which the subcarriers."""

from collections.abc import Collection

from csi_edge.errors import InputError
from csi_edge.formats.advice import AxesError, DoubtError, Reading
from csi_edge.formats.matrices.variables import Shape

USUAL_WIDTHS = {30, 48, 52, 56, 64, 90, 108, 114, 128, 180, 192, 232, 234, 242, 256}
USUAL_WIDTHS |= {270, 342, 384, 484, 996, 1992}
ROW_WIDTHS = USUAL_WIDTHS | {2 * width for width in USUAL_WIDTHS}  # with two values for each tone
MOST_ANTENNAS = 9  # 3 x 3; a longer axis may as well count examples

_CARD_WIDTHS = {30, 56, 114}  # of the cards that have several antennas
_WIDEST_USUAL = 256  # few radios are wider


class LongAxes:
    """An array's two longest axes, of `rows` and `columns`. Its others count antennas."""

    def __init__(
        self,
        shape: Shape,
        has_pairs: bool,
        packets: Collection[int] = (),
        by_packet: bool = False,
        example: int | None = None,
    ) -> None:
        """`packets` holds the lengths of the file's time arrays. `example` is a stack's axis."""
        self.shape, self.packets, self.by_packet, self.example = shape, packets, by_packet, example
        letters = ["e" if axis == example else "r" for axis in range(len(shape))]
        self.has_pairs = has_pairs and letters.count("r") > 2 and letters[-1] == "r"
        if self.has_pairs:
            letters[-1] = "c"
        free = [axis for axis, letter in enumerate(letters) if letter == "r"]
        if len(free) < 2:
            raise InputError(f"holds an array of shape {shape}, not packets by subcarriers")
        *short, one, other = sorted(free, key=lambda axis: (by_packet and not axis, shape[axis]))
        self.rows, self.columns = shape[min(one, other)], shape[max(one, other)]
        self.third = max((shape[axis] for axis in short), default=0)
        letters[one] = letters[other] = "{}"
        self.usual, self.transposed = (("".join(letters)).format(*each) for each in ("ts", "st"))

    def doubt(self) -> AxesError:
        return AxesError(
            f"holds an array of shape {self.shape}",
            Reading(f"for {self.columns} packets of {self.rows} subcarriers", axes=self.transposed),
            Reading(f"for {self.rows} packets of {self.columns}", axes=self.usual),
        )


def by_rows(axes: LongAxes) -> str | None:
    return axes.usual if axes.by_packet else None


def by_times(axes: LongAxes) -> str | None:
    if axes.rows in axes.packets:
        return axes.usual
    return axes.transposed if axes.columns in axes.packets else None


def refuse_stack(axes: LongAxes) -> None:
    if axes.example is None and axes.third > MOST_ANTENNAS:
        stack = LongAxes(axes.shape, axes.has_pairs, example=0)
        orders = [stack.usual, stack.transposed][: 1 + _may_be_transposed(stack)]
        raise DoubtError(
            f"holds an array of shape {axes.shape}",
            *(Reading(f"for {axes.shape[0]} examples", axes=order) for order in orders),
            Reading(f"if {axes.third} counts antennas", axes=axes.usual),
        )


def refuse_width_first(axes: LongAxes) -> None:
    if _may_be_transposed(axes):
        raise axes.doubt()


def _may_be_transposed(axes: LongAxes) -> bool:
    """Whether the first long axis is likelier than the second to count subcarriers."""
    has_antennas = axes.third > 1
    is_odd = axes.columns not in ROW_WIDTHS and (axes.columns >= min(USUAL_WIDTHS) or has_antennas)
    is_a_card = has_antennas and axes.rows in _CARD_WIDTHS
    return is_a_card or (axes.rows in USUAL_WIDTHS and (axes.columns > axes.rows or is_odd))


def refuse_long_last(axes: LongAxes) -> None:
    """Refuses a last axis too long for subcarriers. With two axes of antennas the array comes from
    a radio's own tool, so any width that no radio has is suspect."""
    has_two_short_axes = axes.usual.count("r") > 1
    widest = axes.rows if has_two_short_axes else max(axes.rows, _WIDEST_USUAL)
    if axes.columns not in USUAL_WIDTHS and axes.columns > widest:
        raise axes.doubt()


def time_first(axes: LongAxes) -> str:
    return axes.usual


def example_axis(shape: Shape, examples: int) -> int | None:
    """The axis that is as long as a stack's labels: NumPy's first, or MATLAB's last."""
    for axis in (0, len(shape) - 1):
        rest = shape[:axis] + shape[axis + 1 :]
        if shape[axis] == examples and sum(size > MOST_ANTENNAS for size in rest) == 2:
            return axis
    return None
