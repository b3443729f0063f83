"""A clock that never steps."""

import time

SECOND = 10**9

# A Pi has no battery clock, so its wall clock may leap by days when NTP first answers.
WALL_AT_BOOT_NS = time.time_ns() - time.monotonic_ns()


def now_ns() -> int:
    """Unix time as it was when the program started, plus the time that has passed since."""
    return WALL_AT_BOOT_NS + time.monotonic_ns()
