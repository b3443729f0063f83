"""Interleaved timing, so that a change of clock speed or load hits every contender alike."""

import time
from collections.abc import Callable, Mapping
from math import ceil
from statistics import median

_BURST_SECONDS = 0.02  # long enough for each contender to have its data back in the caches
_SHORTEST_SECONDS = 0.001  # quicker calls are timed several at once, as the clock takes time too

# Then this thread's CPU time counts, and the best burst. Calls that use threads cannot be timed so.
on_busy_machine = False


def median_seconds(calls: Mapping[str, Callable[[], object]], rounds: int = 15) -> dict[str, float]:
    """Each call's median over bursts of the burst's median."""
    clock = time.thread_time if on_busy_machine else time.perf_counter
    bursts: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            start = clock()
            call()
            repeats = ceil(_SHORTEST_SECONDS / max(clock() - start, 1e-6))
            times: list[float] = []
            deadline = clock() + _BURST_SECONDS
            while (start := clock()) < deadline or not times:
                for _ in range(repeats):
                    call()
                times.append((clock() - start) / repeats)
            bursts[name].append(median(times))
    return {
        name: min(times) if on_busy_machine else median(times) for name, times in bursts.items()
    }
