"""What an array's axes and numbers mean, where neither the user nor a signature has said.

Each function answers only where one reading fits. Else it refuses, and prints the option to give.
"""

from contextlib import suppress

import numpy as np

from csi_edge.errors import InputError
from csi_edge.formats.matrices.variables import Array, Shape

USUAL_WIDTHS = {30, 48, 52, 56, 64, 90, 108, 114, 128, 180, 192, 232, 234, 242, 256}
USUAL_WIDTHS |= {270, 342, 384, 484, 996, 1992}
ESP32_LENGTHS = {128, 256, 384}  # of a list of parts

_MOST_ANTENNAS = 9  # 3 x 3; a longer axis may as well count examples
_CARD_WIDTHS = {30, 56, 114}  # of the cards that have three antennas
_SAMPLE_PACKETS = 512
_FIRST_PACKETS = 8
_MOST_OTHER_COLUMNS = 30  # before an ESP32's samples
_LOUDEST_DB = 120
_SENSEFI_UT_HAR = (250, 90)  # cut from that set's columns of decibels


class AmbiguousAxesError(InputError):
    """Other files of the same data set may settle it."""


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
    letters = ["r"] * len(shape)
    if example is not None:
        letters[example] = "e"
    if has_pairs and letters.count("r") > 2 and letters[-1] == "r":
        letters[-1] = "c"
    free = [axis for axis, letter in enumerate(letters) if letter == "r"]
    if len(free) < 2:
        raise InputError(f"holds an array of shape {shape}, not packets by subcarriers")
    *small, first, second = sorted(free, key=lambda axis: (by_packet and not axis, shape[axis]))
    first, second = sorted((first, second))
    rows, columns = shape[first], shape[second]

    def axes(pair: str) -> str:
        letters[first], letters[second] = pair[0], pair[1]
        return "".join(letters)

    if by_packet or rows in packets or columns in packets:
        return axes("ts" if by_packet or rows in packets else "st")
    if example is None and any(shape[axis] > _MOST_ANTENNAS for axis in small):
        stack = "".join(["e", *find_axes(shape[1:], has_pairs, {shape[free[-2]]})])
        raise InputError(
            f"holds an array of shape {shape}; give --axes {stack} if it is a stack of "
            f"{shape[0]} examples, or --axes {axes('ts')} if {shape[small[-1]]} counts antennas "
            "(e example, r receiver or antenna, t time, s subcarrier, c real and imaginary part)"
        )
    is_card = 3 in (shape[axis] for axis in small) and rows in _CARD_WIDTHS
    if columns in USUAL_WIDTHS:
        in_doubt = is_card and columns not in _CARD_WIDTHS
    elif columns > rows:
        in_doubt = rows in USUAL_WIDTHS or columns > 256
    else:
        in_doubt = is_card or (rows in USUAL_WIDTHS and any(axis > first for axis in small))
    if in_doubt:
        raise AmbiguousAxesError(
            f"holds an array of shape {shape}; give --axes {axes('st')} for {columns} packets of "
            f"{rows} subcarriers, or --axes {axes('ts')} for {rows} packets of {columns}"
        )
    return axes("ts")


def axes_of_set(shapes: list[Shape]) -> str | None:
    """Where files differ along one axis alone, that is time. None where each file alone says so."""
    if len({len(shape) for shape in shapes}) != 1:
        return None
    lengths = [set(sizes) for sizes in zip(*shapes, strict=True)]
    varying = [sizes for sizes in lengths if len(sizes) > 1]
    # A few captures of another bandwidth differ too.
    if len(varying) != 1 or varying[0] <= USUAL_WIDTHS:
        return None
    with suppress(InputError):
        shape = max(shapes)
        axes = find_axes(shape, shape[-1] == 2, {max(varying[0])})
        if axes.index("t") > axes.index("s"):
            is_sure = len(varying[0]) > 2 or shape[axes.index("s")] in USUAL_WIDTHS
            return axes if is_sure and min(varying[0]) > _MOST_ANTENNAS else None
        try:
            for each in shapes:
                find_axes(each, shape[-1] == 2, set())
        except AmbiguousAxesError:
            return axes
    return None


def has_pairs(values: Array) -> bool:
    """Whether a last axis of two holds real and imaginary parts."""
    if values.ndim < 3 or values.shape[-1] != 2 or values.dtype.kind == "c":
        return False
    if values.dtype.kind != "f":
        return True
    first, second = np.moveaxis(_finite(_sample(values)), -1, 0)
    if first.min() >= 0 and (_are_phases(second) or (second.min() >= 0 and (first % 1).any())):
        axes = find_axes(values.shape, True, set())
        raise InputError(
            f"its last axis holds no real and imaginary parts; give --axes {axes} --values "
            "amplitude-phase"
            if _are_phases(second)
            else f"its last axis holds no negative numbers; give --axes {axes[:-1]}r for the "
            f"amplitudes of two antennas, or --axes {axes} for real and imaginary parts"
        )
    return True


def find_values(packets: Array, first_column: int) -> str:
    """Of real (antennas, packets, subcarriers): one of `options.VALUES`."""
    if packets.dtype.kind == "u" or packets.min() >= 0:
        first = _finite(packets[0, :_FIRST_PACKETS])
        return (
            "db"
            if _are_decibels(first)
            else "imag-real"
            if _are_unsigned_parts(first)
            else "amplitude"
        )
    sample = _sample(np.moveaxis(packets, -2, 0)).reshape(-1, packets.shape[-1])
    values = _finite(sample)
    lowest, highest, negative = values.min(), values.max(), _negative_share(values)
    half, is_odd = divmod(values.shape[1], 2)
    halves = [f"{first_column + at}-{first_column + at + half - 1}" for at in (0, half)]
    refuse_phases(values)
    if not is_odd:
        _refuse_polar_values(values, halves)
    has_silence = np.isneginf(sample).all(axis=0).any()  # the logarithm of a null tone
    is_ut_har = packets.shape[1:] == _SENSEFI_UT_HAR and negative < 0.2
    if highest < _LOUDEST_DB and (has_silence or is_ut_har):
        return "db"
    # A filter's overshoot is rare, or slight.
    if negative < 0.005 or (negative < 0.2 and (highest > _LOUDEST_DB or -lowest < highest / 10)):
        return "amplitude"
    cause = f"{negative:.0%} of its values are negative, so they are not amplitudes"
    width, end = values.shape[1], first_column + values.shape[1] - 1
    for length in ESP32_LENGTHS if width / 2 not in USUAL_WIDTHS else ():
        tail = values[:, -length:]
        if (
            0 < width - length <= _MOST_OTHER_COLUMNS
            and _are_bytes(tail)
            and _are_parts_in_turn(tail)
        ):
            raise InputError(
                f"its last {length} columns look like an ESP32's samples, and the {width - length} "
                f"before them do not; give --columns csi={end - length + 1}-{end}"
            )
    if is_odd or not 0.15 < negative < 0.85:
        if 0.4 < negative < 0.6 and not _keep_their_signs(values):
            raise InputError(
                f"{cause}, and {width} are no pairs of parts; if some columns are no CSI, name the "
                "others with --columns csi=FIRST-LAST. Centred values cannot be read"
            )
        raise InputError(f"{cause}; give --values db if they are decibels")
    if _are_parts_in_turn(values):
        return "imag-real" if _are_bytes(values) else "real-imag"
    remedies = [
        "--values real-imag if each subcarrier's two parts follow each other",
        f"--columns real={halves[0]},imag={halves[1]} if all real parts come first",
        "--values db for decibels",
    ]
    if _keep_their_signs(values):  # the likeliest comes first
        remedies.reverse()
    elif _roughness(values, 1) < 0.7 * _roughness(values, 2):
        remedies.insert(0, remedies.pop(1))
    raise InputError(f"{cause}; give {', or '.join(remedies)}. Centred values cannot be read")


def refuse_phases(values: Array) -> None:
    if _are_phases(_finite(_sample(values.reshape(-1, values.shape[-1])))):
        raise InputError("holds phases alone, from -pi to pi; export amplitudes or complex values")


def _refuse_polar_values(values: Array, halves: list[str]) -> None:
    left, right = np.hsplit(values, 2)
    if _negative_share(values[:, ::2]) < 0.02 and _are_phases(values[:, 1::2]):
        raise InputError(
            "it looks like amplitudes and phases in turn; give --values amplitude-phase"
        )
    if _negative_share(left) < 0.02 and (_are_phases(right) or _negative_share(right) > 0.3):
        raise InputError(
            f"the second half of its columns looks like phases; give --columns csi={halves[0]},"
            f"phase={halves[1]}, and --values db if the first half is in decibels"
        )


def _are_parts_in_turn(values: Array) -> bool:
    """Neighbouring subcarriers are alike, and in a list of parts they are two places apart."""
    if values.shape[1] < 4 or min(_negative_share(values[:, at::2]) for at in (0, 1)) < 0.02:
        return False
    is_esp32 = _are_bytes(values) and values.shape[1] in ESP32_LENGTHS
    return _roughness(values, 2) < (1.1 if is_esp32 else 0.85) * _roughness(values, 1)


def _roughness(values: Array, lag: int) -> float:
    """Of the usual column: firmware leaves huge numbers in a few, and zeros in the null tones."""
    steps = np.abs(values[:, lag:] - values[:, :-lag]).mean(axis=0) if values.shape[1] > lag else []
    return float(np.median([step for step in steps if step] or [0]))


def _keep_their_signs(values: Array) -> bool:
    """A level does so from packet to packet, and a real or imaginary part does not."""
    return bool(np.median(np.abs(np.sign(values).mean(axis=0))) > 0.7)


def _are_decibels(values: Array) -> bool:
    """Radios give whole numbers, so the powers that decibels stand for are whole too."""
    levels = (
        np.unique(values[(values > 3) & (values < 43)])
        if values.max() < _LOUDEST_DB
        else values[0, :0]
    )
    # Above 43 dB, a float32 is too coarse to tell.
    powers = 10 ** (levels / 10)
    return len(levels) >= 16 and bool(np.mean(np.abs(powers - powers.round()) < 0.02) > 0.9)


def _are_unsigned_parts(values: Array) -> bool:
    """Small signed bytes, stored without their sign, lie near 0 and near 255."""
    if values.shape[1] not in ESP32_LENGTHS or not 240 < values.max() < 256 or (values % 1).any():
        return False
    return bool(np.mean(values > 192) > 0.15 and np.mean(np.abs(values - 128) < 32) < 0.02)


def _are_bytes(values: Array) -> bool:
    return bool(not (values % 1).any() and values.min() >= -128 and values.max() < 128)


def _negative_share(values: Array) -> float:
    return int(np.count_nonzero(values < 0)) / max(int(np.count_nonzero(values)), 1)


def _are_phases(values: Array) -> bool:
    return bool(values.min() < 0 and np.abs(values).max() < 3.15 and (values % 1).any())


def _sample(values: Array) -> Array:
    return values[:: len(values) // _SAMPLE_PACKETS + 1]


def _finite(values: Array) -> Array:
    return np.asarray(np.where(np.abs(values.astype(float)) < 1e15, values.astype(float), 0))
