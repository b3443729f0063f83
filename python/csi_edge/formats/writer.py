"""Writing Nexmon packets and pcap files, as the firmware and tcpdump would."""

import struct
from functools import lru_cache
from ipaddress import IPv4Address
from typing import IO, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

_PORT = 5500
_CHIP_43455C0 = 101
_CHANNEL_36 = {64: 0xD024, 128: 0xD826, 256: 0xE02A}
_NANOSECOND_PCAP = 0xA1B23C4D
_SNAPSHOT_BYTES = 256 << 10


def encode_payloads(
    samples: NDArray[np.int16],
    *,
    transmitter: str = "02:00:00:00:00:01",
    rssi: ArrayLike = -50,
    frame_type: int = 0x88,
    sequence: ArrayLike | None = None,
    chanspec: int | None = None,
    core: int = 0,
    spatial_stream: int = 0,
    header: Literal["rssi18", "magic4"] = "rssi18",
) -> NDArray[np.uint8]:
    """A Pi's UDP payloads, one a row, from (packets, subcarriers, real and imaginary)."""
    count, width, _ = samples.shape
    layout = [("magic", "<u2"), ("rssi", "i1"), ("frame_type", "u1"), ("transmitter", "u1", 6)]
    layout += [(name, "<u2") for name in ("sequence", "antennas", "chanspec", "chip")]
    packets = np.empty(count, [*layout, ("samples", "<i2", (width, 2))])
    old = header == "magic4"
    packets["magic"] = 0x1111
    packets["rssi"] = 0x11 if old else rssi
    packets["frame_type"] = 0x11 if old else frame_type
    packets["transmitter"] = list(bytes.fromhex(transmitter.replace(":", "")))
    packets["sequence"] = np.arange(count) % 4096 << 4 if sequence is None else sequence
    packets["antennas"] = core | spatial_stream << 3
    packets["chanspec"] = _CHANNEL_36[width] if chanspec is None else chanspec
    packets["chip"] = _CHIP_43455C0
    packets["samples"] = samples[..., ::-1] if old else samples
    return packets.view(np.uint8).reshape(count, packets.itemsize)


def encode_frames(payloads: NDArray[np.uint8], source: str = "10.10.10.10") -> NDArray[np.uint8]:
    """Ethernet frames, one a row."""
    count, length = payloads.shape
    headers = np.frombuffer(_frame_headers(source, length), np.uint8)
    return np.hstack([np.broadcast_to(headers, (count, len(headers))), payloads])


def wrap_payload(payload: bytes, source: str = "10.10.10.10") -> bytes:
    return _frame_headers(source, len(payload)) + payload


class PcapWriter:
    """Nanosecond pcap into a file that the caller owns. A file opened with "ab" is continued."""

    def __init__(self, file: IO[bytes], link_type: int = 1) -> None:
        self._file = file
        if not (file.seekable() and file.tell()):
            file.write(struct.pack("<I2H8x2I", _NANOSECOND_PCAP, 2, 4, _SNAPSHOT_BYTES, link_type))

    def write(self, frame: bytes, time_ns: int) -> None:
        header = struct.pack("<4I", *divmod(time_ns, 10**9), len(frame), len(frame))
        self._file.write(header + frame)

    def write_many(self, frames: NDArray[np.uint8], times_ns: ArrayLike) -> None:
        headers = np.full((len(frames), 4), frames.shape[1], "<u4")
        headers[:, 0], headers[:, 1] = np.divmod(np.asarray(times_ns, np.int64), 10**9)
        self._file.write(np.hstack([headers.view(np.uint8), frames]).data)

    def flush(self) -> None:
        self._file.flush()


@lru_cache(maxsize=256)
def _frame_headers(source: str, payload_bytes: int) -> bytes:
    udp = struct.pack(">4H", _PORT, _PORT, 8 + payload_bytes, 0)
    before = struct.pack(">2B3H2B", 0x45, 0, 28 + payload_bytes, 1, 0, 1, 17)  # TTL 1, UDP
    addresses = IPv4Address(source).packed + b"\xff" * 4
    checksum = -sum(struct.unpack(">9H", before + addresses)) % 0xFFFF
    return b"\xff" * 6 + b"NEXMON\x08\x00" + before + checksum.to_bytes(2) + addresses + udp
