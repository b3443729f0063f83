"""Whether real numbers are amplitudes, decibels or I/Q. Where two fit, the file is refused."""

import numpy as np

from csi_edge.errors import InputError
from csi_edge.formats.matrices.axes import find_axes
from csi_edge.formats.matrices.variables import Array
from csi_edge.formats.values import MAX_NEGATIVE_SHARE, DecibelsError

ESP32_LENGTHS = (128, 256, 384)  # of a packet's I/Q bytes

_SAMPLE_PACKETS = 256
_MOST_OTHER_COLUMNS = 30  # before an ESP32's samples
_FAINTEST_DB, _LOUDEST_DB = 10, 120  # of a file's largest value
_SENSEFI_UT_HAR = (250, 90)  # cut from that set's columns of decibels


def has_pairs(values: Array) -> bool:
    """Whether a last axis of two holds real and imaginary parts."""
    if values.ndim < 3 or values.shape[-1] != 2 or values.dtype.kind == "c":
        return False
    if values.dtype.kind == "f":
        first, second = np.moveaxis(_sample(values), -1, 0)
        if first.min() >= 0 and (_are_phases(second) or (second.min() >= 0 and (first % 1).any())):
            axes = find_axes(values.shape, True, set())
            remedy = (
                f"--axes {axes} --values amplitude-phase"
                if _are_phases(second)
                else f"--axes {axes[:-1]}r for the amplitudes of two antennas"
            )
            raise InputError(
                f"its last axis does not look like I/Q; give {remedy}, or --axes {axes} if it is"
            )
    return True


def find_values(packets: Array, first_column: int) -> str:
    """Of real (antennas, packets, subcarriers): one of `options.VALUES`."""
    values = _sample(packets.swapaxes(0, 1))
    rows, negative = values.reshape(-1, values.shape[-1]), _negative_share(values)
    refuse_phases(rows)
    # A filter's overshoot is rare, or slight.
    is_slight = rows.max() > _LOUDEST_DB or -rows.min() < rows.max() / 10
    is_positive = negative < 0.005 or (negative < MAX_NEGATIVE_SHARE and is_slight)
    if packets.shape[1:] == _SENSEFI_UT_HAR and 0 < negative < MAX_NEGATIVE_SHARE:
        return "db"
    middle, last = first_column + rows.shape[1] // 2, first_column + rows.shape[1] - 1
    left, right = f"{first_column}-{middle - 1}", f"{middle}-{last}"
    polar = _polar_options(rows, left, right)
    if is_positive and not polar:
        if _are_unsigned_bytes(rows):
            return "imag-real"
        if _may_be_decibels(values):
            raise DecibelsError(
                "its values look like decibels; give --values db if they are, or "
                "--values amplitude for linear amplitudes"
            )
        return "amplitude"
    extra = min((rows.shape[1] - n for n in ESP32_LENGTHS if n <= rows.shape[1]), default=0)
    extra *= extra <= _MOST_OTHER_COLUMNS and _are_bytes(rows[:, extra:])
    if not polar and not extra and _are_iq(rows):
        return "imag-real" if _are_bytes(rows) else "real-imag"
    others = [
        "--values real-imag for interleaved I/Q",
        f"--columns real={left},imag={right} if all real parts come first",
        "--values db for decibels",
    ]
    if extra and not polar:
        others.insert(0, f"--columns csi={first_column + extra}-{last} for an ESP32's I/Q")
    options = polar or (others[-1:] if negative > 0.85 else others)
    raise InputError(
        f"{negative:.0%} of its values are negative, so they are not amplitudes; give "
        f"{', or '.join(options)}. Centred values cannot be read"
    )


def refuse_phases(values: Array) -> None:
    if _are_phases(_sample(values.reshape(-1, values.shape[-1]))):
        raise InputError("holds phases alone, or centred values; export amplitudes or complex CSI")


def _polar_options(rows: Array, left: str, right: str) -> list[str]:
    if rows.shape[1] % 2 or rows.min() >= 0:
        return []
    if _negative_share(rows[:, ::2]) < 0.02 and _are_phases(rows[:, 1::2]):
        return ["--values amplitude-phase for amplitudes and phases in turn"]
    first, second = np.hsplit(rows, 2)
    if _negative_share(first) < 0.02 and (_are_phases(second) or _negative_share(second) > 0.3):
        return [f"--columns csi={left},phase={right} (and --values db for decibels)"]
    return []


def _may_be_decibels(values: Array) -> bool:
    """Of (packets, antennas, subcarriers). Noise is no larger on a weak subcarrier than on a
    strong one, but in decibels it is."""
    values = values[..., np.ptp(values, axis=0).all(axis=0)]
    if min(values.shape[::2]) < 16 or not _FAINTEST_DB < values.max() < _LOUDEST_DB:
        return False
    if _are_whole(values[:8] ** 2):
        return False
    faint = values[:8][(values[:8] > _FAINTEST_DB) & (values[:8] < 43)]  # within float32's digits
    if len(np.unique(faint)) >= 16 and _are_whole(10 ** (faint / 10)):
        return True
    order = np.argsort(values[2:, :, 2:] + values[1:-1, :, 1:-1] + values[:-2, :, :-2], axis=2)
    third = order.shape[2] // 3

    def weak_over_strong(levels: Array) -> Array:
        # Second differences leave out the gain, the channel's shape and slow motion.
        noise = np.take_along_axis(np.abs(np.diff(np.diff(levels, 2, axis=0), 2)), order, 2)
        return np.asarray(noise[..., :third].sum(2) / (noise[..., -third:].sum(2) + 1e-9))

    ratios = weak_over_strong(values)
    is_no_chance = np.mean(ratios > 1) > 0.5 + 2 / np.sqrt(ratios.size)
    if not (is_no_chance and np.median(ratios) > 1.15):
        return False
    # Turned into amplitudes, they must lose most of that, and not overshoot by far.
    return bool(0.3 < np.median(weak_over_strong(10 ** (values / 20))) < np.median(ratios) ** 0.5)


def _are_whole(powers: Array) -> bool:
    """A radio gives whole numbers, so the power of each sample is whole too."""
    return bool(np.mean(np.abs(powers - powers.round()) < 0.02) > 0.9)


def _are_iq(rows: Array) -> bool:
    """Neighbouring subcarriers are alike, and in interleaved I/Q they are two places apart."""
    if rows.shape[1] % 2 or rows.shape[1] < 4 or not 0.15 < _negative_share(rows) < 0.85:
        return False
    is_esp32 = _are_bytes(rows) and rows.shape[1] in ESP32_LENGTHS
    is_signed = min(_negative_share(rows[:, at::2]) for at in (0, 1)) >= 0.02
    return is_signed and _roughness(rows, 2) < (1.1 if is_esp32 else 0.85) * _roughness(rows, 1)


def _roughness(rows: Array, lag: int) -> float:
    """Of the usual column: firmware leaves huge numbers in a few, and zeros in the null tones."""
    steps = np.abs(rows[:, lag:] - rows[:, :-lag]).mean(axis=0) if rows.shape[1] > lag else []
    return float(np.median([step for step in steps if step] or [0]))


def _are_unsigned_bytes(rows: Array) -> bool:
    """Small signed bytes, stored without their sign, lie near 0 and near 255."""
    if rows.shape[1] not in ESP32_LENGTHS or not 240 < rows.max() < 256 or (rows % 1).any():
        return False
    return bool(np.mean(rows > 192) > 0.15 and np.mean(np.abs(rows - 128) < 32) < 0.02)


def _are_bytes(rows: Array) -> bool:
    return bool(not (rows % 1).any() and rows.min() >= -128 and rows.max() < 128)


def _are_phases(values: Array) -> bool:
    return bool(values.min() < 0 and np.abs(values).max() < 3.15 and (values % 1).any())


def _negative_share(values: Array) -> float:
    return int(np.count_nonzero(values < 0)) / max(int(np.count_nonzero(values)), 1)


def _sample(values: Array) -> Array:
    """Packets from all over the file, with 0 for what is not finite."""
    sample = values[:: len(values) // _SAMPLE_PACKETS + 1].astype(float)
    return np.asarray(np.where(np.abs(sample) < 1e15, sample, 0))
