"""How fast a history of a million made-up events answers, and what storing one event writes.

    python -m benchmarks.live.history [--events 1000000] [--cycle 10] [--work DIR]

Each time is the best of five, and those of csi-info include starting Python.
"""

import argparse
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path

from benchmarks.live.models import add_work_option, work_folder
from csi_edge.cli.output import print_table
from csi_edge.firmware_tools.address import Address
from csi_edge.firmware_tools.sources import UdpSource
from csi_edge.history.database import MAX_ROWS, HistoryDatabase
from csi_edge.history.schema import Row
from csi_edge.history.writer import HistoryWriter
from csi_edge.live import Recognizer
from csi_edge.live.outputs.metrics import Metrics
from csi_edge.live.session import Session
from csi_edge.live.web.dashboard import Dashboard

LOOPBACK = Address("127.0.0.1", 0)
LABELS = "ABCDEFG"
FAULTY = 0.01


def rows(events: int, cycle_s: float) -> Iterator[Row]:
    """They end about now."""
    rng, start = random.Random(0), time.time() - events * cycle_s
    for number in range(events):
        label, gap = LABELS[number % len(LABELS)], round(rng.gauss(cycle_s, 0.02 * cycle_s), 3)
        start = round(start + gap, 3)
        end = round(start + 0.6 * gap, 3)
        yield Row("events", (start, end, label, rng.random(), end + 0.5, 7 * gap, gap))
        if rng.random() < FAULTY:
            yield Row("deviations", (start, end, label, "slow", 0.3, "30% slow", end + 0.5))


def fill(path: Path, waiting: Iterator[Row], at_once: int) -> None:
    with closing(HistoryDatabase(path, {})) as database:
        while some := list(islice(waiting, at_once)):
            database.write(some)


def best_ms(work: Callable[[], object]) -> str:
    times = []
    for _ in range(5):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return f"{1000 * min(times):.0f}"


def fetch(address: Address, path: str) -> None:
    with closing(HTTPConnection(*address)) as connection:
        connection.request("GET", path)
        if connection.getresponse().read() == b"null":
            raise RuntimeError(f"{path} has no answer")


def written_bytes() -> int:
    """What this process has handed to the kernel (Linux)."""
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--cycle", type=float, default=10.0, help="seconds")
    add_work_option(parser)
    args = parser.parse_args()
    with work_folder(args) as work:
        work.mkdir(parents=True, exist_ok=True)
        if not (path := work / f"{args.events}-{args.cycle:g}.db").exists():
            fill(path, rows(args.events, args.cycle), MAX_ROWS)
        table = []
        for options in ("", "--json", "--by hour", "--by hour --json", "--by hour --csv"):
            command = [sys.executable, "-m", "csi_edge", "info", str(path), *options.split()]
            run = partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)
            table.append([f"csi-info {options}", best_ms(run)])
        writer = HistoryWriter(path, {})
        with UdpSource(LOOPBACK) as source:
            session = Session(Recognizer(None), source)
            with Dashboard(session, LOOPBACK, writer, Metrics(LABELS, [])) as page:
                for query in ("span=cycles", "span=cycles&label=A", "span=week", "span=month"):
                    ask = partial(fetch, page.server.address, f"/history?{query}")
                    table.append([f"the page, {query}", best_ms(ask)])
        writer.close(10)
        print_table([f"{args.events:,} events, {path.stat().st_size / 1e6:.0f} MB", "ms"], table)

        (single := work / "single.db").unlink(missing_ok=True)
        before = written_bytes()
        fill(single, rows(1000, args.cycle), at_once=1)
        print(f"stored one by one, an event writes {(written_bytes() - before) / 1e6:.1f} kB")


if __name__ == "__main__":
    main()
