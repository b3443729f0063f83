"""Interleaved timing, so that a change of clock speed or load hits every contender alike."""

import time
from collections.abc import Callable, Mapping
from statistics import median

_BURST_SECONDS = 0.02  # long enough for each contender to have its data back in the caches


def median_seconds(calls: Mapping[str, Callable[[], object]], rounds: int = 15) -> dict[str, float]:
    """Each call's median over bursts of the burst's median."""
    bursts: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            call()
            times: list[float] = []
            deadline = time.perf_counter() + _BURST_SECONDS
            while (start := time.perf_counter()) < deadline or not times:
                call()
                times.append(time.perf_counter() - start)
            bursts[name].append(median(times))
    return {name: median(times) for name, times in bursts.items()}
