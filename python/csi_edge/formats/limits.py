"""The sizes past which a file is refused. Containers and ESP32 logs may be of any length."""

import math

from csi_edge.errors import InputError

MAX_FILE_BYTES = 1 << 30  # of a format that is read in one piece, once decompressed
MAX_VALUES = 1 << 27  # in one matrix: 1 GiB as complex64
MAX_SUBCARRIERS = 4096
MAX_RECEIVERS = 64
MAX_LINE_CHARACTERS = 1 << 22
MAX_PICKLE_OPCODES = 1 << 21
MAX_JSON_BYTES = 256 << 20
MAX_VARIABLES = 10_000  # of an npz or mat file; fields of JSON records
MAX_NESTED_ITEMS = 1 << 23  # cells and fields of a mat file
MAX_EXPANSION = 100  # of gzipped text past its first 16 MiB; real samples shrink 3 to 20 times
MAX_STREAMS = 1 << 14  # of one table
MAX_TABLE_COLUMNS = 1 << 20
MAX_TABLE_BYTES = 64 << 20  # of a manifest


def check_values(shape: tuple[int, ...]) -> None:
    if min(shape, default=0) < 0 or math.prod(max(size, 1) for size in shape) > MAX_VALUES:
        raise InputError(
            f"an array of shape {shape!s:.80} is past the limit of {MAX_VALUES} values"
        )
