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
MAX_EXPANSION, FREE_BYTES = 100, 16 << 20  # past that many bytes; real samples shrink 3 to 20 times
MAX_STREAMS = 1 << 14  # of one table
MAX_TABLE_COLUMNS = 1 << 20
MAX_TABLE_BYTES = 64 << 20  # of a manifest


def check_expansion(unpacked_bytes: int, stored_bytes: int) -> None:
    if unpacked_bytes > FREE_BYTES + MAX_EXPANSION * stored_bytes:
        raise InputError(
            f"unpacks to over {MAX_EXPANSION} times its size, which no measurements do; "
            "to read it anyway, save it without compression"
        )


def check_values(shape: tuple[int, ...]) -> None:
    if min(shape, default=0) < 0 or math.prod(max(size, 1) for size in shape) > MAX_VALUES:
        raise InputError(
            f"an array of shape {shape!s:.80} is past the limit of {MAX_VALUES} values"
        )
