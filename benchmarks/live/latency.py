"""Three receivers at 1,000 packets a second each, and 30 predictions a second, in real time.

    python -m benchmarks.live.latency [--seconds 30] [--work DIR] [--against PYTHON]

Latency runs from just before the packet that completes a window is sent until another process has
read the prediction from csi-live's stdout. The packets are simulated, 80 MHz wide, and enveloped.
With --web, a browser asks for the page's state.
It needs two idle cores: on busy ones, the latency is mostly the wait for a turn.
The 30 Hz model's window takes 15 s to fill, so a run must be longer than that.
With --against, the csi-edge of another environment runs each case too, on the default model that it
trains itself. This version then runs that model as well as its own.
"""

import argparse
import json
import multiprocessing
import socket
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

import numpy as np
from numpy.typing import NDArray

from benchmarks.live.models import add_work_option, simulated, work_folder
from benchmarks.live.process import LiveProcess
from csi_edge import load
from csi_edge._streams import Grid
from csi_edge.cli.output import print_table
from csi_edge.datasets.simulator import Setup, block_payloads, recordings
from csi_edge.firmware_tools.address import Address
from csi_edge.firmware_tools.envelope import Sealer
from csi_edge.firmware_tools.packet import Packet
from csi_edge.streams.timing import SECOND

RATE_HZ, PREDICTIONS_PER_S = 1000, 30
TRAINING = Setup("digits", receivers=3)
TRAFFIC = replace(TRAINING, rate_hz=RATE_HZ)
ORIGIN_NS = 1_800_000_000 * SECOND
BROWSER_PERIOD_S = 0.15
TARGET_GAIN = 3  # over version 0.1.0, in the median latency and in CPU
CASES = [("30 Hz",), ("30 Hz", "--sliding"), ("30 Hz", "--web", "0"), ("1,000 Hz", "--sliding")]


class Figures(NamedTuple):
    predictions: int
    p50_ms: float
    p99_ms: float
    percent_of_core: float
    peak_mb: float
    lost: int


def send(address: Address, seconds: float) -> NDArray[np.int64]:
    """One take, over and over. Returns when each frame's last datagram was sent."""
    payloads = block_payloads(TRAFFIC, next(recordings(TRAFFIC, 1, seed=1)).block)
    sealer, sent = Sealer(), np.zeros(round(seconds * RATE_HZ), np.int64)
    with socket.socket(type=socket.SOCK_DGRAM) as outlet:
        started = time.monotonic()
        for frame in range(len(sent)):
            time.sleep(max(0.0, started + frame / RATE_HZ - time.monotonic()))
            for receiver, each in zip(TRAFFIC.addresses, payloads, strict=True):
                time_ns = ORIGIN_NS + frame * SECOND // RATE_HZ
                packet = Packet(receiver, time_ns, each[frame % len(each)].tobytes())
                datagram = sealer.seal(packet, recorded=True)
                sent[frame] = time.monotonic_ns()
                outlet.sendto(datagram, address)
    return sent


def latencies_ms(live: LiveProcess, grid: Grid, sent: NDArray[np.int64]) -> NDArray[np.float64]:
    """The first two seconds are left out: a new stream's first one is held back."""
    found = []
    for read_ns, line in live.lines:
        message = json.loads(line)
        if message["type"] == "prediction":
            tick_ns = grid.time(grid.tick(round(message["time"] * SECOND)))
            frame = -(-(tick_ns - ORIGIN_NS) * RATE_HZ // SECOND)
            if frame >= 2 * RATE_HZ:
                found.append((read_ns - sent[frame]) / 1e6)
    return np.array(found)


def measure(model: Path, seconds: float, python: str, *options: str) -> Figures:
    grid = Grid(ORIGIN_NS, load(model).spec.rate_hz or RATE_HZ)
    with (
        LiveProcess(model, "--predictions", PREDICTIONS_PER_S, *options, python=python) as live,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as sender,
    ):
        sending = sender.submit(send, live.address, seconds)
        while not sending.done() and not live.messages("prediction"):
            time.sleep(0.1)
        started, used = time.monotonic(), live.cpu_seconds()
        while not sending.done():
            time.sleep(BROWSER_PERIOD_S)
            if live.web:
                with urlopen(f"http://{live.web}/state") as response:
                    response.read()
        share = (live.cpu_seconds() - used) / (time.monotonic() - started)
        sent, peak, status = sending.result(), live.megabytes("VmHWM"), live.stop()
    delays = latencies_ms(live, grid, sent)
    lost = len(sent) * TRAFFIC.receivers - status["packets"] + sum(status["dropped"].values())
    return Figures(len(delays), *np.percentile(delays, [50, 99]), 100 * share, peak, lost)


def gains(ours: Figures, theirs: Figures) -> str:
    p50, cpu = theirs.p50_ms / ours.p50_ms, theirs.percent_of_core / ours.percent_of_core
    return f"p50 {p50:.1f}x, CPU {cpu:.1f}x" + " MISSED" * int(min(p50, cpu) < TARGET_GAIN)


def default_models(work: Path, python: str = sys.executable) -> dict[str, Path]:
    """Only their sizes matter here: 450 packets, at 30 Hz and at the full rate."""
    brief = replace(TRAFFIC, task="motions", classes=("Arc", "SLFW"))
    return {
        "30 Hz": simulated(work / "three_receivers", TRAINING, 5, "--epochs", 2, python=python),
        "1,000 Hz": simulated(
            work / "full_rate", brief, 3, "--window", 450, "--epochs", 1, python=python
        ),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30.0)
    parser.add_argument("--against", metavar="PYTHON", help="an older version's interpreter")
    parser.add_argument("--only", default="", metavar="TEXT", help="the cases whose name has it")
    add_work_option(parser)
    args, rows = parser.parse_args(), []
    with work_folder(args) as work:
        models = default_models(work)
        others = default_models(work / "other", args.against) if args.against else {}
        for kind, *options in CASES:
            if args.only not in (case := " ".join([f"{kind} model", *options])):
                continue
            runs = {case: (models[kind], sys.executable)}
            if others:
                runs["  on the other's model"] = others[kind], sys.executable
                runs["  the other version"] = others[kind], args.against
            found = {
                name: measure(model, args.seconds, python, *options)
                for name, (model, python) in runs.items()
            }
            for name, figures in found.items():
                ours = others and runs[name][1] == sys.executable
                verdict = gains(figures, found["  the other version"]) if ours else ""
                rows.append([name, *(f"{figure:.3g}" for figure in figures), verdict])
    header = ["case", "predictions", "p50 ms", "p99 ms", "% of a core", "peak MB", "lost", "gain"]
    print_table(header, rows)
    return int(any("MISSED" in row[-1] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
