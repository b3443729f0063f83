"""Time from raw window to label, and the memory that it takes."""

import multiprocessing
import resource
import signal
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from csi_edge.bench.layers import unique_names
from csi_edge.errors import InputError
from csi_edge.runtime import load

_WARM_UP_CALLS = 5


@dataclass(frozen=True)
class Timing:
    isa: str  # the engine's instruction set, or the stock runtime
    latency_ms: dict[str, float]  # p50, p95, p99
    stages_ms: dict[str, float]  # medians, in running order
    peak_memory_mb: float  # of a whole process that has loaded and run this model alone


def time_models(paths: Sequence[Path], threads: int, runs: int) -> list[Timing]:
    """Several models get a fresh process each, or one runtime's memory would count for the next."""
    if len(paths) == 1:
        return [_time_model(paths[0], threads, runs)]
    progress = tqdm(paths, "timing", unit="model", leave=False, disable=None)
    return [_time_in_new_process(path, threads, runs) for path in progress]


def _time_in_new_process(path: Path, threads: int, runs: int) -> Timing:
    context = multiprocessing.get_context("spawn")
    end_quietly = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with ProcessPoolExecutor(1, context, end_quietly) as pool:
        try:
            return pool.submit(_time_model, path, threads, runs).result()
        except BrokenProcessPool as error:
            raise InputError(f"{path}: its runtime crashed or ran out of memory") from error


def _time_model(path: Path, threads: int, runs: int) -> Timing:
    model = load(path, threads)
    pairs = np.random.default_rng(0).integers(-1000, 1000, (*model.input_shape, 2), np.int16)
    window = pairs.astype(np.float32).view(np.complex64)[..., 0]
    seconds = np.empty(_WARM_UP_CALLS + runs)
    for call in range(len(seconds)):
        start = time.perf_counter()
        model.predict(window)
        seconds[call] = time.perf_counter() - start
    stages = [model.stage_seconds(window) for _ in range(1 + runs // 10)]
    memory = _peak_memory_mb()
    latency = np.percentile(seconds[_WARM_UP_CALLS:], (50, 95, 99)) * 1e3
    stages_ms = np.median([[seconds for _, seconds in each] for each in stages], axis=0) * 1e3
    return Timing(
        model.isa,
        dict(zip(("p50", "p95", "p99"), latency.tolist(), strict=True)),
        dict(zip(unique_names(name for name, _ in stages[0]), stages_ms.tolist(), strict=True)),
        memory,
    )


def _peak_memory_mb() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux that figure starts from the peak of whichever process started this one.
    kibibytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return int(kibibytes) * 1024 / 1e6
