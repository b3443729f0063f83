"""Decoded packets: the payload in which radios other than Nexmon's are relayed and recorded.

Each one describes itself, so that it can stand wherever a Nexmon datagram does. Little-endian:

    0      4 bytes  "CSID"
    4      u16      length D of the description
    6      D bytes  the stream's description, as JSON with the fields of `_Description`
    6 + D  f32      RSSI in dBm, or NaN
           u16      802.11 sequence control field
           f32      real and imaginary part of each subcarrier

Recordings hold this layout, so it only ever gains versions.
"""

import json
from dataclasses import asdict, dataclass, fields, replace
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.formats.capture import Stream
from csi_edge.formats.limits import MAX_SUBCARRIERS
from csi_edge.formats.subcarriers import usable
from csi_edge.schema import from_json

MAGIC = b"CSID"
FORMAT_VERSION = 2
UNREADABLE = "damaged, or written by a newer csi-edge"
_DESCRIPTION_AT = 6


@dataclass(frozen=True)
class _Origin:
    """The fields of a `Stream` that travel as they are."""

    transmitter: str | None
    frame_type: int | None
    core: int
    spatial_stream: int
    chip: str | None
    header: str | None
    chanspec: int | None
    has_phase: bool
    layout: str | None
    board: str | None = None  # since version 2


@dataclass(frozen=True)
class _Description:
    format_version: int
    origin: _Origin
    tones: list[tuple[int, int]]  # runs of consecutive tones: the first, and how many
    has_sequence: bool


_origin_of = attrgetter(*(field.name for field in fields(_Origin)))


def payloads(stream: Stream) -> list[bytes]:
    """Encodes each packet. As with Nexmon, receiver and time are no part of a payload."""
    head = _head(
        _origin_of(stream), stream.tones.astype(np.int16).tobytes(), stream.sequence is not None
    )
    rows = np.empty(len(stream), _row_type(len(stream.tones)))
    rows["rssi"] = np.nan if stream.rssi is None else stream.rssi
    rows["sequence"] = 0 if stream.sequence is None else stream.sequence
    rows["csi"] = stream.csi
    content, size = rows.tobytes(), rows.itemsize
    return [head + content[at : at + size] for at in range(0, len(content), size)]


def to_stream(receiver: str, head: bytes, rows: bytes, time_ns: NDArray[np.int64]) -> Stream | None:
    """Decodes payloads that all start with `head`. `rows` is the rest of each, joined."""
    if (empty := _empty_stream(head)) is None:
        return None
    row_type = _row_type(len(empty.tones))
    if len(rows) != len(time_ns) * row_type.itemsize:
        return None
    table = np.frombuffer(rows, row_type)
    csi, rssi = table["csi"].copy(), table["rssi"].copy()
    if not np.isfinite(csi).all() or np.isinf(rssi).any():
        return None
    return replace(
        empty,
        csi=csi,
        time_ns=time_ns,
        rssi=None if np.isnan(rssi).all() else rssi,
        sequence=None if empty.sequence is None else table["sequence"].copy(),
        receiver=receiver,
    )


@lru_cache(maxsize=64)
def _row_type(width: int) -> np.dtype[np.void]:
    return np.dtype([("rssi", "<f4"), ("sequence", "<u2"), ("csi", "<c8", (width,))])


@lru_cache(maxsize=256)
def _head(origin: tuple[Any, ...], tone_bytes: bytes, has_sequence: bool) -> bytes:
    tones = np.frombuffer(tone_bytes, np.int16)
    runs = np.split(tones, np.flatnonzero(np.diff(tones) != 1) + 1)
    spans = [(int(run[0]), len(run)) for run in runs]
    description = asdict(_Description(FORMAT_VERSION, _Origin(*origin), spans, has_sequence))
    text = json.dumps(description, separators=(",", ":"), default=int).encode()
    return MAGIC + len(text).to_bytes(2, "little") + text


@lru_cache(maxsize=256)
def _empty_stream(head: bytes) -> Stream | None:
    try:
        about = from_json(_Description, json.loads(head[_DESCRIPTION_AT:]), "description")
        width = sum(abs(count) for _, count in about.tones)
        if not (0 < about.format_version <= FORMAT_VERSION and 0 < width <= MAX_SUBCARRIERS):
            return None
        tones = np.array(
            [first + n for first, count in about.tones for n in range(count)], np.int16
        )
        tones.flags.writeable = False  # shared by all the stream's chunks
        sequence = np.empty(0, np.uint16) if about.has_sequence else None
        csi = np.empty((0, width), np.complex64)
        stream = Stream(csi=csi, tones=tones, sequence=sequence, **asdict(about.origin))
        # A chip or a layout that does not fit the tones would fail later, inside the caller.
        return stream if len(usable(stream)) == len(tones) == width else None
    except (ValueError, LookupError, OverflowError, RecursionError):
        return None
