"""Runs in the guest in place of Nexmon's firmware: plays a pcap's frames into wlan0, at their pace.

It starts once a program captures there, so that the program misses nothing.
"""

import socket
import struct
import sys
import time
from pathlib import Path

_FILE_HEADER, _RECORD = struct.Struct("<I20x"), struct.Struct("<III4x")
_TICKS_PER_S = {0xA1B2C3D4: 1e6, 0xA1B23C4D: 1e9}


def frames(path):
    with path.open("rb") as file:
        (magic,) = _FILE_HEADER.unpack(file.read(_FILE_HEADER.size))
        while record := file.read(_RECORD.size):
            seconds, ticks, length = _RECORD.unpack(record)
            yield seconds + ticks / _TICKS_PER_S[magic], file.read(length)


def is_heard():
    sockets = [line.split() for line in Path("/proc/net/packet").read_text().splitlines()]
    return any(each[4] == str(socket.if_nametoindex("wlan0")) for each in sockets)


def main(path):
    while not is_heard():
        time.sleep(0.1)
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as chip:
        chip.bind(("chip", 0))
        offset = None
        for at, frame in frames(path):
            offset = offset or time.monotonic() - at
            time.sleep(max(0, at + offset - time.monotonic()))
            chip.send(frame)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
