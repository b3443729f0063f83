"""Building a stream from numbers that others have processed, which may hold anything.

The rule: a value that is not finite, is absurdly large or is a negative amplitude takes the value
of the same subcarrier in the last packet that had a good one. A packet with more bad values than
good is skipped. Both are counted.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import InputError
from csi_edge.formats.capture import Capture, Stream
from csi_edge.formats.limits import MAX_SUBCARRIERS

LARGEST_VALUE = 1e15  # sums of squares stay within float32
MAX_NEGATIVE_SHARE = 0.2  # a filter's overshoot stays well below; dB or centred values do not


@dataclass
class CaptureBuilder:
    source: str
    streams: list[Stream] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    repaired: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)

    def add(
        self,
        values: NDArray[Any],
        time_ns: NDArray[np.int64] | None = None,
        rssi: NDArray[np.float32] | None = None,
        **fields: Any,
    ) -> NDArray[np.bool_] | slice:
        """`values` is (packets, subcarriers), complex or amplitudes. Returns the packets kept."""
        count, width = values.shape
        if not 0 < width <= MAX_SUBCARRIERS:
            raise InputError(f"has {width} subcarriers; the limit is {MAX_SUBCARRIERS}")
        for name, column in (("times", time_ns), ("RSSI values", rssi)):
            if column is not None and column.shape != (count,):
                raise InputError(f"has {column.size} {name} for {count} packets")
        has_phase = values.dtype.kind == "c"
        with np.errstate(all="ignore"):
            csi = np.require(values, np.complex64, ["C", "W", "A"])
        parts = csi.view(np.float32)
        lowest = -LARGEST_VALUE if has_phase else 0
        kept: NDArray[np.bool_] | slice = slice(None)
        if count and not lowest <= parts.min() <= parts.max() <= LARGEST_VALUE:
            csi, kept = self._repair(csi, has_phase)
            time_ns = None if time_ns is None else time_ns[kept]
            rssi = None if rssi is None else rssi[kept]
        if len(csi):
            fields.setdefault("tones", np.arange(width, dtype=np.int16))
            stream = Stream(csi=csi, time_ns=time_ns, rssi=rssi, has_phase=has_phase, **fields)
            self.streams.append(stream)
        return kept

    def build(self) -> Capture:
        """The capture so far. Its format is left empty, for `reading` to fill in."""
        counts = dict(+self.skipped), dict(+self.repaired)
        return Capture(self.source, "", tuple(self.streams), *counts, tuple(self.problems))

    def _repair(
        self, csi: NDArray[np.complex64], has_phase: bool
    ) -> tuple[NDArray[np.complex64], NDArray[np.bool_]]:
        impossible = ~((np.abs(csi.real) <= LARGEST_VALUE) & (np.abs(csi.imag) <= LARGEST_VALUE))
        negative = (csi.real < 0) & ~impossible & (not has_phase)
        if negative.mean() > MAX_NEGATIVE_SHARE:
            raise InputError(
                f"{negative.mean():.0%} of its values are negative, so they are not amplitudes; "
                "save linear amplitudes or complex values, not dB, phases or centred values"
            )
        bad = impossible | negative
        empty = bad.all(axis=0)  # some tools blank the null subcarriers
        kept = np.asarray(2 * bad.sum(axis=1, where=~empty) <= np.sum(~empty)) & ~empty.all()
        self.skipped["with mostly missing or impossible values"] += int(np.sum(~kept))
        self.repaired["not finite"] += int(impossible[kept].sum())
        self.repaired["negative"] += int(negative[kept].sum())

        csi, bad = csi[kept], bad[kept]
        for column in np.flatnonzero(bad.any(axis=0)):
            good, holes = np.flatnonzero(~bad[:, column]), np.flatnonzero(bad[:, column])
            before = np.maximum(np.searchsorted(good, holes) - 1, 0)  # at the start: the first
            csi[holes, column] = csi[good[before], column] if len(good) else 0
        return csi, kept


def numeric(name: str, values: object) -> NDArray[Any]:
    """`values`, which a file supplied, as an array of numbers."""
    try:
        array = np.asarray(values)
    except (ValueError, OverflowError):
        raise InputError(f"{name} is not a rectangular table of numbers") from None
    if array.dtype.kind not in "iufc":
        raise InputError(f"{name} holds something other than numbers")
    return array


def nanoseconds(times: NDArray[Any], unit_ns: int = 1) -> NDArray[np.int64]:
    times = times.reshape(-1)
    if times.dtype.kind == "c" or not np.all(np.abs(times.astype(float)) < 2**62 / unit_ns):
        raise InputError("its times are missing or impossible")
    whole = times.astype(np.int64)
    rest = np.rint((times - whole) * unit_ns).astype(np.int64) if times.dtype.kind == "f" else 0
    return whole * unit_ns + rest


def mac_address(text: str) -> str | None:
    """As 02:1a:2b:3c:4d:5e, from any usual spelling. WirelessEye leaves out leading zeros."""
    parts = re.split("[-:]", text.strip().lower())
    digits = (
        "".join(part.zfill(2) for part in parts) if len(parts) == 6 else re.sub("[-:. ]", "", text)
    )
    return bytes.fromhex(digits).hex(":") if re.fullmatch("[0-9a-fA-F]{12}", digits) else None


def rssi_column(values: NDArray[Any]) -> NDArray[np.float32]:
    """The RSSI in dBm, with NaN for impossible values and for 0, which is Nexmon's "none"."""
    dbm = values.real.reshape(-1)
    return np.where((dbm != 0) & (dbm > -200) & (dbm < 200), dbm, np.nan).astype(np.float32)
