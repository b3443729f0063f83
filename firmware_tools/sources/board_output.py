"""The rows of text that an ESP32 prints, as packets on our clock."""

from collections import Counter
from dataclasses import replace

import numpy as np

from csi_edge.firmware_tools import packet
from csi_edge.firmware_tools.packet import SECOND, Packet, now_ns
from csi_edge.formats import decoded
from csi_edge.formats.esp32.log import RowDecoder
from csi_edge.streams.timing import SAME_CLOCK

TORN = "torn rows"


class BoardClock:
    """Moves a board's times onto our clock.

    USB delivers rows in bunches, so the board's own intervals are kept. The offset is taken when
    rows begin or resume, and then creeps towards the least delay, faster than a crystal drifts.
    A damaged time may have set it, so it is taken again when rows keep pace with our clock, but at
    another offset. A log that is played faster than it was made never does that.
    """

    EARLIER, LATER = 1e-3, 2e-4  # the most that the offset changes in a second of the board's
    PAUSE_NS = SECOND
    ASTRAY_NS = 2 * SECOND  # for which rows must keep to another offset

    def __init__(self) -> None:
        self._offset_ns: int | None = None
        self._board_ns = self._arrived_ns = 0
        self._is_following = False
        self._astray: tuple[int, int] | None = None  # that other offset, and since when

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
        elif abs(seen - offset) < SAME_CLOCK:
            passed = min(max(board_ns - self._board_ns, 0), arrived_ns - self._arrived_ns + SECOND)
            offset += round(min(max(seen - offset, -self.EARLIER * passed), self.LATER * passed))
            self._astray = None
        elif self._astray is None or abs(seen - self._astray[0]) > SAME_CLOCK / 2:
            self._astray = seen, arrived_ns
        elif arrived_ns - self._astray[1] > self.ASTRAY_NS:
            offset = min(seen, self._astray[0])
        self._offset_ns, self._board_ns, self._arrived_ns = offset, board_ns, arrived_ns
        self._is_following = True
        return offset


class BoardOutput:
    """What one board prints. `dropped` and `interrupted` are its source's."""

    def __init__(self, receiver: str, dropped: Counter[str], interrupted: list[str]) -> None:
        self.receiver, self.clock = receiver, BoardClock()
        self.board: str | None = None  # see `identify_board`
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
            payloads = decoded.payloads(replace(stream, board=self.board))
            both = zip(times.tolist(), payloads, strict=True)
            packets += (Packet(self.receiver, time_ns, payload) for time_ns, payload in both)
        if packets:
            self.rows, self._fed_ns = self.rows + len(packets), arrived_ns
        return sorted(packets, key=lambda each: each.time_ns)
