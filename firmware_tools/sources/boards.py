"""ESP32 boards: their rows of text, from serial ports or a pipe, as packets on our clock."""

import errno
import os
import select
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from csi_edge.errors import InputError, warn_again
from csi_edge.firmware_tools import packet
from csi_edge.firmware_tools.packet import SECOND, Packet, now_ns, numbered_receiver
from csi_edge.firmware_tools.sources.base import PacketSource
from csi_edge.formats import decoded
from csi_edge.formats.esp32.log import RowDecoder

if TYPE_CHECKING:
    from serial import Serial

DEFAULT_BAUD = 921_600  # esp-csi's
BAUD_RANGE = range(1200, 12_000_001)
BITS_PER_BYTE = 10  # with the start and stop bits
TORN = "torn rows"
REOPEN_S = 0.25
BY_SOCKET = Path("/dev/serial/by-path")
_MAX_READ_BYTES = 1 << 18
_ESPRESSIF_USB = 0x303A


class BoardClock:
    """Moves a board's times onto our clock.

    USB delivers rows in bunches, so the board's own intervals are kept. The offset is taken when
    rows begin or resume, and then creeps towards the least delay, faster than a crystal drifts.
    """

    EARLIER, LATER = 1e-3, 2e-4  # the most that the offset changes in a second of the board's
    PAUSE_NS = SECOND

    def __init__(self) -> None:
        self._offset_ns: int | None = None
        self._board_ns = self._arrived_ns = 0
        self._is_following = False

    def restart(self) -> None:
        self._is_following = False

    def notice_silence(self, at_ns: int) -> None:
        """A board may have restarted in a pause without its clock showing it."""
        if at_ns - self._arrived_ns > self.PAUSE_NS:
            self.restart()

    def offset_ns(self, board_ns: int, arrived_ns: int) -> int:
        """`board_ns` is the time of the newest row that has arrived."""
        seen = arrived_ns - board_ns
        offset = seen if self._offset_ns is None else self._offset_ns
        if not self._is_following:
            offset = max(offset, seen)  # times never step back
        elif abs(seen - offset) < SECOND:  # else it is a log, played faster than it was made
            passed = max(board_ns - self._board_ns, 0)
            offset += round(min(max(seen - offset, -self.EARLIER * passed), self.LATER * passed))
        self._offset_ns, self._board_ns, self._arrived_ns = offset, board_ns, arrived_ns
        self._is_following = True
        return offset


class BoardOutput:
    """What one board prints. `dropped` and `interrupted` are its source's."""

    def __init__(self, receiver: str, dropped: Counter[str], interrupted: list[str]) -> None:
        self.receiver, self.clock = receiver, BoardClock()
        self.rows = self.torn_rows = self.bytes = self.noise_bytes = 0
        self._dropped, self._interrupted = dropped, interrupted
        self._decoder, self._reboots = RowDecoder(), 0
        self._fed_ns, self._clock_origin_ns = now_ns(), packet.WALL_AT_BOOT_NS

    def feed(self, received: bytes, arrived_ns: int) -> list[Packet]:
        self.bytes += len(received)
        if not self.rows:
            self.noise_bytes += sum(byte == 0 or byte > 127 for byte in received)
        self._decoder.feed(received.replace(b"\r\n", b"\n"))  # an empty line costs as a row does
        return self._take(arrived_ns) if b"\n" in received or b"\r" in received else []

    def end(self) -> list[Packet]:
        self._decoder.end()
        return self._take(now_ns())

    def interrupt(self) -> None:
        self.clock.restart()
        if self.receiver not in self._interrupted:
            self._interrupted.append(self.receiver)

    def _take(self, arrived_ns: int) -> list[Packet]:
        if self._clock_origin_ns != packet.WALL_AT_BOOT_NS:  # our own clock has been set
            self._clock_origin_ns, self._fed_ns = packet.WALL_AT_BOOT_NS, arrived_ns
            self.clock = BoardClock()
        capture = self._decoder.take()
        for reason, count in capture.skipped.items():
            if reason == "damaged rows":
                self.torn_rows += count
                self._dropped[TORN] += count
            elif reason != "log lines":
                self._dropped[reason] += count
        if self._decoder.reboots != self._reboots:
            self._reboots = self._decoder.reboots
            self.interrupt()
        newest = [int(s.time_ns[-1]) for s in capture.streams if s.time_ns is not None]
        offset = self.clock.offset_ns(max(newest), arrived_ns) if newest else 0
        packets: list[Packet] = []
        for stream in capture.streams:
            if stream.time_ns is None:  # spread over the time in which they came
                span = min(arrived_ns - self._fed_ns, SECOND)
                later = np.arange(len(stream), dtype=np.int64)[::-1]
                times = arrived_ns - span * later // len(stream)
            else:
                times = stream.time_ns + offset
            both = zip(times.tolist(), decoded.payloads(stream), strict=True)
            packets += (Packet(self.receiver, time_ns, payload) for time_ns, payload in both)
        if packets:
            self.rows, self._fed_ns = self.rows + len(packets), arrived_ns
        return sorted(packets, key=lambda each: each.time_ns)


class PortName(NamedTuple):
    path: str
    baud: int = DEFAULT_BAUD

    @classmethod
    def parse(cls, text: str) -> Self:
        """`PORT[:BAUD]`. The names under /dev/serial/by-path have colons of their own."""
        path, _, baud = text.rpartition(":")
        if not path or os.path.lexists(text) or not (baud.isdecimal() or os.path.lexists(path)):
            return cls(text)
        if not baud.isdecimal() or int(baud) not in BAUD_RANGE:
            raise InputError(f"{text}: the baud rate is a number such as 115200 or 921600")
        return cls(path, int(baud))


class Board:
    """A board on a serial port, which is opened again when it comes back."""

    def __init__(self, name: PortName, output: BoardOutput, is_alone: bool) -> None:
        self.name, self.output = name, output
        self.port: Serial | None = None
        self._tried_at = 0.0
        self._is_joining = self._is_within_row = False
        device = Path(name.path).resolve()
        # ttyUSB numbers go to whichever board returns first, so we wait at the same USB socket.
        sockets = [str(link) for link in sorted(BY_SOCKET.glob("*")) if link.resolve() == device]
        is_numbered = bool(sockets) and Path(name.path).absolute() == device
        self._paths = [*sockets[:1], *[name.path] * is_alone] if is_numbered else [name.path]
        try:
            self._open(name.path)
        except (OSError, ValueError) as error:
            raise InputError(f"{name.path}: {_cannot_open(error)}") from error

    @property
    def has_baud_rate(self) -> bool:
        """A chip's own USB port runs at USB's speed, whatever rate is set."""
        from serial.tools.list_ports import comports

        device = str(Path(self.name.path).resolve())
        return not any(port.device == device and port.vid == _ESPRESSIF_USB for port in comports())

    def _open(self, path: str) -> None:
        from serial import Serial

        # DTR and RTS stay asserted together, which does not reset a development board.
        self.port = Serial(path, self.name.baud, timeout=0, exclusive=True)
        self._is_joining = True

    def reopen(self) -> None:
        if time.monotonic() - self._tried_at < REOPEN_S:
            return
        self._tried_at = time.monotonic()
        for path in self._paths:
            with suppress(OSError, ValueError):
                self._open(path)
                warn_again(f"{self.name.path}: plugged in again")
                return

    def read(self) -> list[Packet]:
        """All that waits, so that the last row is a fresh one to set the clock by."""
        assert self.port is not None
        received = b""
        try:
            while len(received) < _MAX_READ_BYTES and (more := self.port.read(_MAX_READ_BYTES)):
                received += more
        except OSError:
            if not received:  # else the next read fails too, so that its rows come before the news
                self.output.end()
                self.close()  # or the board returns under another number
                self.output.interrupt()
                warn_again(f"{self.name.path}: unplugged; waiting for it")
        return self.output.feed(self._from_first_row(received), now_ns())

    def _from_first_row(self, received: bytes) -> bytes:
        """The row that was under way when the port opened is not a torn one."""
        if self._is_joining and received:
            self._is_joining = False
            self._is_within_row = received[:1] in b'-0123456789, ]"'
        if self._is_within_row:
            before, newline, received = received.partition(b"\n")
            self._is_within_row = not newline and before.isascii()
        return received

    def close(self) -> None:
        port, self.port = self.port, None
        if port:
            port.close()


def _cannot_open(error: Exception) -> str:
    from serial.tools.list_ports import comports

    number = getattr(error, "errno", None)
    if number == errno.ENOENT:
        found = ", ".join(sorted(port.device for port in comports() if port.vid is not None))
        return f"no such serial port; {f'there are {found}' if found else 'none is plugged in'}"
    if number == errno.EACCES:
        return "not permitted; run `sudo usermod -aG dialout $USER`, and log in again"
    if number in (errno.EAGAIN, errno.EBUSY):
        return "another program has this port open; close its monitor"
    return "cannot be opened as a serial port at that baud rate; a saved log goes to --file"


class SerialSource(PacketSource):
    """ESP32 boards, each as `PORT[:BAUD]`. The first is the receiver 10.10.10.1, and so on."""

    silence_advice = "check the sending board, and run csi-doctor with the same --serial"

    def __init__(self, ports: Sequence[str]) -> None:
        names = [PortName.parse(port) for port in ports]
        super().__init__(", ".join(name.path for name in names))
        if len({Path(name.path).resolve() for name in names}) < len(names):
            raise InputError(f"{self.name}: one port is named twice")
        self.receivers = tuple(numbered_receiver(n) for n in range(1, len(names) + 1))
        self.boards: list[Board] = []
        try:
            for name, receiver in zip(names, self.receivers, strict=True):
                output = BoardOutput(receiver, self.dropped, self._interrupted)
                self.boards.append(Board(name, output, is_alone=len(names) == 1))
        except InputError:
            self.close()
            raise

    def _read(self, timeout_s: float) -> list[Packet]:
        for board in self.boards:
            if board.port is None:
                board.reopen()
        ports = [board.port for board in self.boards if board.port]
        ready = select.select(ports, [], [], timeout_s)[0]
        packets = []
        for board in self.boards:
            if board.port in ready:
                packets += board.read()
            else:
                board.output.clock.notice_silence(now_ns())
        return packets

    def close(self) -> None:
        for board in self.boards:
            board.close()
