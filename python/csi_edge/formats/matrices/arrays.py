"""Plain matrices of amplitudes or complex values, whichever kind of file held them."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import InputError
from csi_edge.formats.capture import Capture
from csi_edge.formats.limits import MAX_RECEIVERS, MAX_SUBCARRIERS
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.values import CaptureBuilder, nanoseconds, rssi_column

TIME_NAME = re.compile(
    r"(t|ts|(\w+_)?(date_?)?times?(_?stamps?)?)(_?[(\[]?(?P<unit>[num]?s)[)\]]?)?"
)
RSSI_NAME = re.compile(r"rssi?(_?\(?dbm\)?)?")

_UNITS_NS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_USUAL_WIDTHS = {30, 48, 52, 56, 64, 90, 108, 114, 128, 192, 232, 234, 242, 256}
_UNIX_TIMES = (1e9, 4e9)  # seconds, 2001 to 2096


def from_matrix(
    source: str,
    values: NDArray[Any],
    options: ReadOptions,
    beside: dict[str, NDArray[Any]] | None = None,
) -> Capture:
    """`beside` holds the file's other columns or variables by name: times and RSSI are used."""
    builder = CaptureBuilder(source)
    arranged = _arrange(values, options.axes)
    receivers, count, width = arranged.shape
    if width > MAX_SUBCARRIERS or (
        not options.axes and count in _USUAL_WIDTHS and width > 2 * max(_USUAL_WIDTHS)
    ):
        doubt = f"reads as {count} packets of {width} subcarriers; if it is the other way round, "
        if width > MAX_SUBCARRIERS:
            raise InputError(f"{doubt}pass --axes st (the limit is {MAX_SUBCARRIERS} subcarriers)")
        builder.problems.append(f"{doubt}pass --axes st")

    columns = {name: column for name, column in (beside or {}).items() if column.size == count}
    columns = {name: column.reshape(-1).real for name, column in columns.items()}
    timed = next((np.isfinite(columns[n]) for n in columns if TIME_NAME.fullmatch(n)), None)
    if timed is not None and 0 < np.sum(~timed) < count / 2:
        builder.skipped["without a time"] = receivers * int(np.sum(~timed))
        arranged, columns = arranged[:, timed], {n: column[timed] for n, column in columns.items()}
    time_ns = _times(columns, builder.problems, options.rate_hz, arranged.shape[1])
    rssi = next((rssi_column(columns[name]) for name in columns if RSSI_NAME.fullmatch(name)), None)
    for index, matrix in enumerate(arranged):
        builder.add(matrix, time_ns, rssi, receiver=str(index) if receivers > 1 else "")
    return builder.build()


def _arrange(values: NDArray[Any], axes: str | None) -> NDArray[Any]:
    """To (receivers, packets, subcarriers)."""
    if not values.size:
        raise InputError(f"holds an empty array of shape {values.shape}")
    if axes is None:
        values = values.squeeze() if values.ndim > 3 else values
        axes = _default_axes(values)
    if len(axes) != values.ndim or ("c" in axes and not _has_pairs(values, axes.index("c"))):
        raise InputError(f"holds a {values.dtype} array of shape {values.shape}, not axes {axes}")
    values = values.transpose(sorted(range(len(axes)), key=lambda axis: "rtsc".index(axes[axis])))
    if "c" in axes:
        with np.errstate(all="ignore"):
            values = np.array(values, np.float32, order="C").view(np.complex64)[..., 0]
    values = values.reshape(-1, *values.shape[-2:])
    if len(values) > MAX_RECEIVERS:
        raise InputError(f"has {len(values)} receivers; the limit is {MAX_RECEIVERS}. Check --axes")
    return values


def _default_axes(values: NDArray[Any]) -> str:
    pairs = values.ndim > 2 and _has_pairs(values, -1)
    shape = values.shape[:-1] if pairs else values.shape
    if len(shape) < 2:
        raise InputError(f"holds an array of shape {values.shape}, not packets by subcarriers")
    if len(shape) > 2 and (len(shape) > 3 or shape[0] > min(shape[1:])):
        raise InputError(
            f"holds an array of shape {values.shape}; name its axes with --axes, such as tsr "
            "(t time, s subcarrier, r receiver or antenna, c real and imaginary part)"
        )
    return "rts"[-len(shape) :] + "c" * pairs


def _has_pairs(values: NDArray[Any], axis: int) -> bool:
    return values.shape[axis] == 2 and values.dtype.kind != "c"


def _times(
    columns: dict[str, NDArray[Any]], problems: list[str], rate_hz: float | None, count: int
) -> NDArray[np.int64] | None:
    for name, column in columns.items():
        if match := TIME_NAME.fullmatch(name):
            if unit_ns := _UNITS_NS.get(match["unit"]) or _unit_ns(column):
                return nanoseconds(column, unit_ns)
            if rate_hz is None:
                problems.append(
                    f"the unit of {name!r} is unclear, so it is not used; name it time_s, "
                    "time_ms, time_us or time_ns, or pass --packet-rate"
                )
    return None if rate_hz is None else nanoseconds(np.arange(count) * (1e9 / rate_hz))


def _unit_ns(times: NDArray[Any]) -> int | None:
    """Unix time shows its unit by its size, and steps of less than 1 can only be seconds."""
    for unit_ns in _UNITS_NS.values():
        if _UNIX_TIMES[0] <= float(times[0]) * unit_ns / 1e9 <= _UNIX_TIMES[1]:
            # A device's count of microseconds is as large as Unix seconds, but takes large steps.
            return unit_ns if _step(times) * unit_ns < 1e9 else None
    return _UNITS_NS["s"] if _step(times) < 1 else None


def _step(times: NDArray[Any]) -> float:
    """NaN where the times stand still for most packets, and so cannot time them."""
    with np.errstate(all="ignore"):
        step = float(np.median(np.diff(times.astype(float)))) if len(times) > 1 else 0
    return step if step > 0 else np.nan
