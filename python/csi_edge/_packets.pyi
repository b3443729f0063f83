"""The C++ parsers of csrc/formats."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Bytes: TypeAlias = bytes | bytearray | memoryview | NDArray[np.uint8]
_Columns: TypeAlias = tuple[
    NDArray[np.complex64],  # csi
    NDArray[np.int64],  # time_ns
    NDArray[np.float32] | None,  # rssi
    NDArray[np.uint16] | None,  # sequence
    str,  # receiver
    bytes,  # transmitter
    int | None,  # frame type
    int,  # core
    int,  # spatial stream
    str,  # chip
    str,  # header
    int | None,  # chanspec
    int,  # suspect packets
]
_Decoded: TypeAlias = tuple[str, bytes, bytes, NDArray[np.int64]]  # for `decoded.to_stream`

class DatagramDecoder:
    def __init__(self, chip: str | None) -> None: ...
    def add_payload(self, payload: _Bytes, time_ns: int, receiver: str = "") -> bool:
        """Decode a bare UDP payload, and say whether it was CSI."""

    def add_frame(self, frame: _Bytes, time_ns: int, link_type: int = 1) -> bool:
        """Decode a link-layer frame, and say whether it was CSI. Its source is the receiver."""

    def add_payloads(
        self, packets: dict[object, object], receiver: str, most_bytes: int
    ) -> tuple[int, int]:
        """Decode {time in ns: payload} until `most_bytes` is passed.

        Returns the count of items of another form, and the size of the payloads.
        """

    def take_columns(self) -> tuple[list[_Columns], list[_Decoded], dict[str, int]]:
        """Nexmon's streams, other radios', and the skipped by reason, since the last call."""

class Esp32Rows:
    """See csrc/formats/esp32_rows.h."""

    def feed(self, text: str, other: Callable[[str], None]) -> None: ...
    def add(
        self, stream: int, samples: bytes, rssi: float, time_us: int | None, note: str | None
    ) -> None: ...
    def learn(
        self,
        line: str,
        stream: int,
        separator: str,
        data: int,
        rssi: int,
        time: int,
        describing: tuple[int, ...],
        noted: int,
    ) -> None: ...
    def forget(self) -> None: ...
    def take(
        self,
    ) -> list[
        tuple[int, NDArray[np.complex64], NDArray[np.int64] | None, NDArray[np.float32], bytes]
    ]:
        """Each stream's number, samples, times in microseconds, RSSI and notes."""

    @property
    def reboots(self) -> int: ...

def row_traits(samples: bytes) -> int:
    """The RowTrait flags of int16 values; see csrc/formats/esp32_rows.h."""

_CardLink: TypeAlias = tuple[
    bytes,  # transmitter, or empty
    int | None,  # frame type
    str,  # chip
    tuple[int, int, int, bool, int, bytes],  # tones, streams, MHz, is HE, offset, listed tones
    tuple[int, int, int],  # the channel's primary frequency, centre and width in MHz
    list[  # connector, spatial stream, csi, time_ns, rssi, sequence
        tuple[
            int,
            int,
            NDArray[np.complex64],
            NDArray[np.int64],
            NDArray[np.float32],
            NDArray[np.uint16] | None,
        ]
    ],
]

class CardLogDecoder:
    """See csrc/formats/cards/log_decoder.h. `head` only tells the format; feed it as well."""

    def __init__(self, head: _Bytes) -> None: ...
    def feed(self, chunk: _Bytes) -> None: ...
    def end(self) -> None: ...
    def take(self) -> tuple[list[_CardLink], dict[str, int]]: ...
    @property
    def offset(self) -> int: ...
    @property
    def lost_bytes(self) -> int: ...
    @property
    def damage_offset(self) -> int: ...
    @property
    def is_cut(self) -> bool: ...

def card_log_format(head: _Bytes, damaged: bool = False) -> str | None:
    """The format of a Wi-Fi card's log. With `damaged`, its records may start anywhere."""

class ContainerWalker:
    def __init__(self, resumes: bool = False) -> None: ...
    def split(self, chunk: _Bytes) -> list[tuple[int, int, bytes]]:
        """Time, link type and frame of each timed record that `chunk` completes."""

    def decode(self, chunk: _Bytes, decoder: DatagramDecoder) -> None:
        """Hand those records to `decoder` instead. Releases the GIL."""

    @property
    def damage(self) -> str | None: ...
    @property
    def damage_offset(self) -> int: ...
    @property
    def lost_bytes(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def inside_record(self) -> bool: ...

def udp_payload(frame: _Bytes, link_type: int = 1) -> tuple[str, bytes] | None:
    """Source address and payload, if the frame holds a whole CSI datagram."""

def pickled_packets(content: _Bytes, at: int) -> tuple[list[int | bytes], int]:
    """The times and payloads, in turn, that a pickle has from `at` on, and where they end."""

def parse_integers(text: str) -> bytes | None:
    """The int16 values of a list set apart by commas or spaces; None if it holds anything else."""

def split_rows(
    text: str, separator: str, most_rows: int
) -> list[tuple[int, tuple[str, ...], str, bool]]:
    """Of each row that is not empty: line, cells, their kinds, and whether a quote stays open."""

def parse_table(
    text: str,
    separator: str,
    decimal_mark: str,
    uses: bytes,
    fewest_cells: int,
    is_complex: bool,
    is_last: bool,
) -> (
    tuple[
        int,
        NDArray[np.float32],
        NDArray[np.float64],
        list[str],
        list[tuple[NDArray[np.float32], NDArray[np.int64]]],
        int,
        int,
        str,
    ]
    | None
):
    """Rows, samples, numbers, texts, lists, damaged rows, wordy rows, and the text left unread.

    None where the samples are complex although `is_complex` is false.
    """

def parse_complex_rows(json: _Bytes) -> tuple[NDArray[np.complex64], int] | None:
    """The table of plainly spelt complex strings at the start, and its length in bytes."""
