"""What the files of known programs imply. The user's options come before any of it."""

import re
from pathlib import PurePath
from typing import NamedTuple

from csi_edge.formats.advice import DoubtError, Reading
from csi_edge.formats.matrices.columns import by_antenna
from csi_edge.formats.matrices.variables import Shape, plain_name
from csi_edge.formats.options import ReadOptions

_CSIKIT = re.compile(r"sub_\d+_rxtx_\d/\d")
_WIRELESS_EYE = {"timestamp", "mac", "rssi", "frame_control"}
_UT_HAR = ReadOptions(columns="time_s=1,csi=2-91", values="db", antennas=3)
_UT_HAR_FILE = re.compile(r"input_.*\.csv|.*\.dat\.csv")
_UT_HAR_COLUMNS = list(map(str, range(181)))


class Header(NamedTuple):
    file: str
    names: list[str]
    options: ReadOptions


class Known(NamedTuple):
    names: list[str]  # of the columns, changed so that they tell their roles
    implied: ReadOptions = ReadOptions()


class NamedArray(NamedTuple):
    name: str
    shape: Shape


def wireless_eye(header: Header) -> Known | None:
    if not _WIRELESS_EYE.issubset(header.names):
        return None
    return Known(["timestamp_utc+1" if name == "timestamp" else name for name in header.names])


def csikit(header: Header) -> Known | None:
    if not any(map(_CSIKIT.fullmatch, header.names)):
        return None
    names, antennas = by_antenna(header.names)
    return Known(names, ReadOptions(values="db", antennas=antennas))


def numbered_antennas(header: Header) -> Known | None:
    if header.options.antennas or header.options.columns:
        return None
    names, antennas = by_antenna(header.names)
    return Known(names, ReadOptions(antennas=antennas)) if antennas else None


def ut_har(header: Header) -> Known | None:
    if header.names != _UT_HAR_COLUMNS or header.options.columns:
        return None
    if _UT_HAR_FILE.fullmatch(PurePath(header.file).name):
        return Known(header.names, _UT_HAR)
    raise DoubtError(
        "has 181 unnamed columns, as UT-HAR has",
        Reading("for its time and 3 x 30 decibels", **vars(_UT_HAR)),
        Reading("for linear ones", columns=_UT_HAR.columns, values="amplitude", antennas=3),
        Reading("for 180 subcarriers", columns="time=1,csi=2-181"),
    )


def ntu_fi(array: NamedArray) -> ReadOptions | None:
    is_theirs = array.name == "CSIamp" and array.shape[:-1] == (3 * 114,)
    return ReadOptions(axes="st", values="db", antennas=3) if is_theirs else None


def hex_bytes(array: NamedArray) -> ReadOptions | None:
    return ReadOptions(values="imag-real") if array.name.lower().endswith("hex") else None


def named_decibels(array: NamedArray) -> ReadOptions | None:
    return ReadOptions(values="db") if "db" in plain_name(array.name).split("_") else None
