"""The source that reads what another program prints: a pcap stream, or an ESP32's rows."""

import os
import select
import stat

from csi_edge.errors import InputError, blaming
from csi_edge.firmware_tools.packet import Packet, now_ns, numbered_receiver
from csi_edge.firmware_tools.sources.base import PacketSource
from csi_edge.firmware_tools.sources.board_output import BoardOutput
from csi_edge.firmware_tools.sources.files import csi_packets
from csi_edge.formats.container import RecordSplitter
from csi_edge.formats.signatures import recognise

_MAGIC_BYTES = 4
_EXPECTED = "`tcpdump -U -w - udp port 5500` or an ESP32's CSI_DATA rows"


class PipeSource(PacketSource):
    """A pcap keeps its times. A board's rows go onto our clock, as the receiver 10.10.10.1."""

    silence_advice = "check the program that feeds it"

    def __init__(self, descriptor: int = 0) -> None:
        super().__init__("stdin")
        if os.isatty(descriptor):
            raise InputError(f"stdin is a terminal; pipe {_EXPECTED} into it")
        self.is_live = not stat.S_ISREG(os.fstat(descriptor).st_mode)
        self._descriptor, self._head = descriptor, b""
        self._splitter: RecordSplitter | None = None
        self._board: BoardOutput | None = None

    def _read(self, timeout_s: float) -> list[Packet] | None:
        if not select.select([self._descriptor], [], [], timeout_s)[0]:
            if self._board:
                self._board.clock.notice_silence(now_ns())
            return []
        if not (chunk := os.read(self._descriptor, 1 << 16)):
            return self._end()
        if not (self._splitter or self._board):
            chunk = self._head = self._head + chunk
            if len(chunk) >= _MAGIC_BYTES:
                self._choose_format(chunk)
        if self._board:
            return self._board.feed(chunk, now_ns())
        with blaming(self.name):
            records = self._splitter.feed(chunk) if self._splitter else []
        return list(csi_packets(records, self.dropped))

    def _choose_format(self, head: bytes) -> None:
        if recognise(head[:_MAGIC_BYTES]) in ("pcap", "pcapng"):
            self._splitter, self.has_wall_clock = RecordSplitter(), True
        else:
            self._board = BoardOutput(numbered_receiver(1), self.dropped, self._interrupted)

    def _end(self) -> list[Packet] | None:
        last = self._board.end() if self._board else []
        if self._board and not self._board.rows:
            raise InputError(f"stdin: is not {_EXPECTED}; give other formats with --file")
        return last or None
