"""What the files of known programs imply. The user's options come before any of it."""

import re
from pathlib import PurePath

from csi_edge.errors import InputError
from csi_edge.formats.matrices.variables import Shape, Variables, plain_name, role_of
from csi_edge.formats.options import ReadOptions

_CSIKIT = re.compile(r"sub_(\d{1,4})_rxtx_(\d)/(\d)")
_WIRELESS_EYE = {"timestamp", "mac", "rssi", "frame_control"}
_UT_HAR = ReadOptions(columns="time_s=1,csi=2-91", values="db", antennas=3)
_UT_HAR_FILE = re.compile(r"input_.*\.csv|.*\.dat\.csv")
_UT_HAR_COLUMNS = list(map(str, range(181)))


def of_table(file: str, names: list[str], options: ReadOptions) -> tuple[list[str], ReadOptions]:
    """Its columns under names that tell their roles, and its signature."""
    if _WIRELESS_EYE.issubset(names):  # it adds one hour to UTC, wherever it runs
        return ["timestamp_utc+1" if name == "timestamp" else name for name in names], ReadOptions()
    if "local_timestamp" in names:  # an ESP32's own clock, which the reader of its logs takes too
        others = ["skip" if role_of(name) == "time" else name for name in names]
        others[names.index("local_timestamp")] = "time_us"
        return others, ReadOptions()
    if pairs := {match.group(2, 3) for match in map(_CSIKIT.fullmatch, names) if match}:
        by_antenna = [_CSIKIT.sub(r"csi_\2_\3_\1", name) for name in names]
        return by_antenna, ReadOptions(values="db", antennas=len(pairs))
    if names != _UT_HAR_COLUMNS or options.columns:
        return names, ReadOptions()
    if not _UT_HAR_FILE.fullmatch(PurePath(file).name):
        raise InputError(
            "has 181 unnamed columns, as UT-HAR has; for a time, 3 x 30 amplitudes in dB and their "
            f"phases give --columns {_UT_HAR.columns} --values db --antennas 3 (leave out the "
            "second option for linear amplitudes), and for 180 subcarriers --columns "
            "time=1,csi=2-181"
        )
    return names, _UT_HAR


def of_variable(name: str, shape: Shape) -> ReadOptions | None:
    if name == "CSIamp" and len(shape) == 2 and shape[0] == 3 * 114:  # NTU-Fi
        return ReadOptions(axes="st", values="db", antennas=3)
    if name.lower().endswith("hex"):  # RuView: the bytes as an ESP32 gives them
        return ReadOptions(values="imag-real")
    return ReadOptions(values="db") if "db" in plain_name(name).split("_") else None


def counts_microseconds(name: str, variables: Variables) -> bool:
    """The clocks of an Intel 5300, an ESP32 and an Atheros card."""
    if plain_name(name) == "timestamp":
        return "num_tones" in map(plain_name, variables.shapes)
    return plain_name(name) in ("timestamp_low", "local_timestamp")
