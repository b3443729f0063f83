"""A clock that never steps, and the offset of another host's clock from it."""

import time
from collections import deque

SECOND = 10**9

# A Pi has no battery clock, so its wall clock may leap by days when NTP first answers.
_WALL_AT_BOOT_NS = time.time_ns() - time.monotonic_ns()


def now_ns() -> int:
    """Unix time as it was when the program started, plus the time that has passed since."""
    return _WALL_AT_BOOT_NS + time.monotonic_ns()


class ClockOffset:
    """What to add to a sender's times to get ours, estimated from one-way messages.

    Arrival minus sending time is the offset plus the network's delay. Queues only ever add
    delay, so the smallest recent value is the best estimate; it is too large by the least delay.
    """

    MEMORY_S = 16  # crystals drift apart by about a millisecond in that time
    JUMP_NS = SECOND // 2  # a delay above this that lasts as long is a clock set back

    def __init__(self) -> None:
        self.offset_ns = 0
        self._minima: deque[tuple[int, int]] = deque()  # (second of arrival, least difference)
        self._late_since_ns: int | None = None

    def update(self, sent_ns: int, arrived_ns: int) -> int:
        difference, second = arrived_ns - sent_ns, arrived_ns // SECOND
        minima = self._minima
        if difference - self.offset_ns < self.JUMP_NS:
            self._late_since_ns = None
        elif self._late_since_ns is None:
            self._late_since_ns = arrived_ns
        elif arrived_ns - self._late_since_ns > self.JUMP_NS:
            minima.clear()

        if minima and second <= minima[-1][0]:
            if difference < minima[-1][1]:
                minima[-1] = minima[-1][0], difference
                self.offset_ns = min(self.offset_ns, difference)
        else:
            minima.append((second, difference))
            while minima[0][0] <= second - self.MEMORY_S:
                minima.popleft()
            self.offset_ns = min(least for _, least in minima)
        return self.offset_ns
