"""ESP32 boards on serial ports."""

import errno
import os
import select
import termios
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from csi_edge.errors import InputError, warn_again
from csi_edge.firmware_tools.packet import Packet, now_ns, numbered_receiver
from csi_edge.firmware_tools.sources.base import PacketSource
from csi_edge.firmware_tools.sources.board_output import BoardOutput

if TYPE_CHECKING:
    from serial import Serial

DEFAULT_BAUD = 921_600  # esp-csi's
BAUD_RANGE = range(1200, 12_000_001)
BITS_PER_BYTE = 10  # with the start and stop bits
REOPEN_S = 0.25
BY_SOCKET = Path("/dev/serial/by-path")
_MAX_READ_BYTES = 1 << 18
_ESPRESSIF_USB = 0x303A
_FACTORY_SERIAL_NUMBER = "0001"  # of every CP2102 bridge that its maker did not number
_PORT_ERRORS = OSError, ValueError, termios.error  # pyserial lets the last through as it is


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
        # ttyUSB numbers go to whichever board returns first, so we wait at the same USB socket.
        self._paths = [name.path]
        if (socket := _usb_socket(name.path)) and not Path(name.path).is_symlink():
            self._paths = [socket, name.path] if is_alone else [socket]
        try:
            self._open(name.path)
        except _PORT_ERRORS as error:
            raise InputError(f"{name.path}: {_cannot_open(error)}") from error

    @property
    def has_baud_rate(self) -> bool:
        """False for a chip's own USB port, though the firmware may still wait for its UART."""
        from serial.tools.list_ports import comports

        device = str(Path(self.name.path).resolve())
        return not any(port.device == device and port.vid == _ESPRESSIF_USB for port in comports())

    def _open(self, path: str) -> None:
        from serial import Serial

        # DTR and RTS stay asserted together, which does not reset a development board.
        self.port = Serial(path, self.name.baud, timeout=0, exclusive=True)
        self._is_joining, self.output.board = True, identify_board(path)

    def reopen(self) -> None:
        if time.monotonic() - self._tried_at < REOPEN_S:
            return
        self._tried_at = time.monotonic()
        for path in self._paths:
            with suppress(*_PORT_ERRORS):
                self._open(path)
                warn_again(f"{self.name.path}: plugged in again")
                return

    def read(self) -> list[Packet]:
        """Reads everything that is waiting, so that the last row is a fresh one to set the clock
        by."""
        assert self.port is not None
        received = b""
        try:
            while len(received) < _MAX_READ_BYTES and (more := self.port.read(_MAX_READ_BYTES)):
                received += more
        except _PORT_ERRORS:
            # If rows were received, they are delivered first, and the next read reports the loss.
            if not received:
                self.output.end()
                self.close()  # if it stayed open, the board would come back as another device
                self.output.interrupt()
                warn_again(f"{self.name.path}: unplugged; waiting for it")
        return self.output.feed(self._from_first_row(received), now_ns())

    def _from_first_row(self, received: bytes) -> bytes:
        """Drops the rest of the row that the board was printing when the port opened, so that it is
        not counted as a damaged one."""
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


def _usb_socket(path: str) -> str | None:
    device = Path(path).resolve()
    return next((str(s) for s in sorted(BY_SOCKET.glob("*")) if s.resolve() == device), None)


def identify_board(path: str) -> str:
    """The port's serial number if it has one of its own, or else its USB socket or its path."""
    from serial.tools.list_ports import comports

    ports = {port.device: port for port in comports()}
    if own := ports.pop(str(Path(path).resolve()), None):
        shared = None, _FACTORY_SERIAL_NUMBER, *(port.serial_number for port in ports.values())
        if own.serial_number not in shared:
            return str(own.serial_number)
        if own.location:
            return f"USB {own.location}"
    return str(Path(path).absolute())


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
