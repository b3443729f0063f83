"""The block that tells the Nexmon firmware what to listen to."""

import base64
import re
import struct
from dataclasses import dataclass

from csi_edge.errors import InputError

FRAME_TYPES = {"data": 0x08, "qos-data": 0x88, "beacon": 0x80, "block-ack": 0x94}
MAX_TRANSMITTERS = 4
_BLOCK = struct.Struct("<HBBBBH24sH")
_ONE_CORE_ONE_STREAM = 0x11
_WIDTH_CODES = {20: 2, 40: 3, 80: 4}
# Blocks of adjacent 5 GHz channels. Wide channels tile each block from its lowest one.
_BLOCKS_5_GHZ = (range(36, 65, 4), range(100, 145, 4), range(149, 166, 4))


def parse_channel(text: str) -> int:
    """`primary/width` -> chanspec; the width is 20 MHz where left out."""
    if not (
        match := re.fullmatch(r"(\d{1,3})(?:/(20|40|80)(?:mhz)?)?", text.lower().replace(" ", ""))
    ):
        raise InputError(f"{text!r} is not a channel and a width of 20, 40 or 80, such as 36/80")
    primary, width = int(match[1]), int(match[2] or 20)
    if 1 <= primary <= 13:
        if width != 20:
            raise InputError(f"{text}: channels in the 2.4 GHz band are captured at 20 MHz")
        return _WIDTH_CODES[20] << 11 | primary
    count = width // 20
    for block in _BLOCKS_5_GHZ:
        if primary in block:
            index = block.index(primary) % count
            lowest = primary - 4 * index
            if lowest + 4 * (count - 1) in block:
                centre = lowest + 2 * (count - 1)
                return 3 << 14 | _WIDTH_CODES[width] << 11 | index << 8 | centre
    raise InputError(f"{text}: there is no channel {primary} of {width} MHz")


def parse_mac(text: str) -> bytes:
    digits = re.sub(r"[:.\s-]", "", text)
    if not re.fullmatch(r"[0-9a-fA-F]{12}", digits):
        raise InputError(f"{text!r} is not a MAC address, such as 02:11:22:33:44:55")
    return bytes.fromhex(digits)


def parse_frame_type(text: str) -> int:
    if (name := text.strip().lower().replace("_", "-")) in FRAME_TYPES:
        return FRAME_TYPES[name]
    if not re.fullmatch(r"0x[0-9a-f]{1,2}", name):
        raise InputError(f"the frame type is {', '.join(FRAME_TYPES)} or a byte such as 0x88")
    return int(name, 16)


@dataclass(frozen=True)
class Parameters:
    chanspec: int
    transmitters: tuple[bytes, ...] = ()  # none: all
    frame_type: int | None = None

    def __post_init__(self) -> None:
        if len(self.transmitters) > MAX_TRANSMITTERS:
            raise InputError(f"the firmware filters for at most {MAX_TRANSMITTERS} transmitters")

    def encode(self) -> str:
        block = _BLOCK.pack(
            self.chanspec,
            True,  # collect
            _ONE_CORE_ONE_STREAM,
            self.frame_type is not None,
            self.frame_type or 0,
            len(self.transmitters),
            b"".join(self.transmitters),
            0,  # a delay that only chips with many cores need
        )
        return base64.b64encode(block).decode()
