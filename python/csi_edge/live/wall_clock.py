"""Whether this computer's clock can be believed. A Pi has no battery, and may get no time."""

import ctypes
import sys
import time

from csi_edge.firmware_tools import packet
from csi_edge.firmware_tools.packet import SECOND

_NO_BOUND_US = 16_000_000  # the kernel's bound on its error, when no time server gives one
_NEAR_S = 60.0  # a message that is further from a clock was timed by another, as a replay's are


def is_synchronised() -> bool:
    """As `timedatectl` judges it. Where the kernel does not tell, the clock is believed."""
    if sys.platform != "linux":
        return True
    timex = (ctypes.c_long * 64)()  # modes (0 only reads), offset, freq, maxerror, and so on
    return bool(ctypes.CDLL(None).adjtimex(timex) < 0 or timex[3] < _NO_BOUND_US)


def _slept_s() -> float:
    """Seconds spent suspended since the boot. Waking up looks like a step of the clock, but the
    times from before it remain right."""
    if sys.platform != "linux":
        return 0.0
    return time.clock_gettime(time.CLOCK_BOOTTIME) - time.clock_gettime(time.CLOCK_MONOTONIC)


class UnsetClock:
    """The packets' clock of one run, from its start until it is first known to be right.

    `origin` is the Unix time that it gives to the boot, and so changes when it is set.
    """

    def __init__(self) -> None:
        self.origin = packet.WALL_AT_BOOT_NS / SECOND
        self._is_right = False
        self._slept_s = _slept_s()
        self._former, self._set_at = self.origin, -_NEAR_S
        self.check()

    def check(self) -> None:
        """Marks the clock as right once the kernel says that it is synchronised. The packets' clock
        first follows any step, so that earlier rows are still moved."""
        if not self._is_right and is_synchronised():
            packet.follow_wall_clock()
            self.follow()
            self._is_right = True

    def follow(self) -> None:
        if self._is_right or (origin := packet.WALL_AT_BOOT_NS / SECOND) == self.origin:
            return
        if _slept_s() - self._slept_s > 1:
            self._is_right = True  # a machine that sleeps has a clock of its own
        else:
            self._former, self.origin, self._set_at = self.origin, origin, time.monotonic()

    def origin_of(self, moment: float) -> float | None:
        """The origin of the clock that gave this recent time, or None if the time is final.

        It may be the former origin, because the last messages from before a step are sent after it.
        """
        now = time.monotonic()
        origins = [self.origin, *[self._former] * (now - self._set_at < _NEAR_S)]
        distance, origin = min((abs(each + now - moment), each) for each in origins)
        is_final = distance > _NEAR_S or (self._is_right and origin == self.origin)
        return None if is_final else origin
