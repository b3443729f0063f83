"""How fast a history of a million made-up events answers, and what storing one event writes.

    python -m benchmarks.live.history [--events 1000000] [--cycle 10] [--work DIR]

Each time is the best of five, and those of csi-info include starting Python. It exits with 1
if the page or the plain summary takes over 0.5 s of CPU time. The shifts change on the half hour,
which is the worst case for --by shift: the stored sums of those hours are of no use.
"""

import argparse
import random
import resource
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
from csi_edge.history.calendar_text import parse_calendar
from csi_edge.history.database import MAX_ROWS, HistoryDatabase
from csi_edge.history.schema import HOUR, Row
from csi_edge.history.states import RUNNING, STOPPED, Span, in_days
from csi_edge.history.writer import HistoryWriter
from csi_edge.live import Recognizer
from csi_edge.live.outputs.metrics import Metrics
from csi_edge.live.session import Session
from csi_edge.live.web.dashboard import Dashboard

TARGET_MS = 500
LOOPBACK = Address("127.0.0.1", 0)
LABELS = "ABCDEFG"
FAULTY, STALL_S = 0.01, 20.0
ROUTES = "/history", "/history?label=A", "/history?span=month", "/shift.csv?by=part", "/metrics"
SHIFTS = "early=5:30-13:30 break 9:00-9:20; late=13:30-21:30 break 18:00-18:20; night=21:30-05:30"


def rows(events: int, cycle_s: float) -> Iterator[Row]:
    """Of a taught model whose every motion is a part. They end about now."""
    rng = random.Random(0)
    start = began = round(time.time() - events * (cycle_s + FAULTY * STALL_S) - HOUR, 3)
    for number in range(events):
        label, gap = LABELS[number % len(LABELS)], round(rng.gauss(cycle_s, 0.02 * cycle_s), 3)
        start = round(start + gap, 3)
        stall_s = STALL_S * (rng.random() < FAULTY)
        end = round(start + 0.6 * gap + stall_s, 3)
        at = end + 0.5
        yield Row("events", (start, end, label, rng.random(), at, 7 * gap, gap, False, stall_s))
        yield Row("taught_parts", (start, end, label, not stall_s, at, gap, cycle_s))
        if stall_s:
            yield Row("deviations", (start, end, label, "stalled", stall_s, "stalled for 20 s", at))
            yield from state_rows(
                Span(began, start, RUNNING), Span(start, start + stall_s, STOPPED)
            )
            start = began = start + stall_s
    yield from state_rows(Span(began, start + cycle_s, RUNNING))


def state_rows(*spans: Span) -> Iterator[Row]:
    return (Row("states", (*piece, 0)) for each in spans for piece in in_days(each))


def fill(path: Path, waiting: Iterator[Row], at_once: int) -> None:
    with closing(HistoryDatabase(path, {}, parse_calendar(SHIFTS))) as database:
        while some := list(islice(waiting, at_once)):
            database.write(some)


def timed(name: str, work: Callable[[], object], has_target: bool = True) -> list[str]:
    """A row of the table: milliseconds by the wall clock and in CPU time, and the verdict."""

    def clocks() -> tuple[float, float]:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime

    times = []
    for _ in range(5):
        started = clocks()
        work()
        times.append([now - then for now, then in zip(clocks(), started, strict=True)])
    wall_ms, cpu_ms = (1000 * min(each) for each in zip(*times, strict=True))
    return [name, f"{wall_ms:.0f}", f"{cpu_ms:.0f}", "MISSED" * (has_target and cpu_ms > TARGET_MS)]


def fetch(address: Address, path: str) -> None:
    with closing(HTTPConnection(*address)) as connection:
        connection.request("GET", path)
        if connection.getresponse().read() == b"null":
            raise RuntimeError(f"{path} has no answer")


def written_bytes() -> int:
    """What this process has handed to the kernel (Linux)."""
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


def main() -> int:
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
        for options in (
            f"{by} {form}"
            for by in ("", "--by shift", "--by hour")
            for form in ("", "--json", "--csv")
        ):
            command = [sys.executable, "-m", "csi_edge", "info", str(path), *options.split()]
            run = partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)
            table.append(timed(f"csi-info {options}", run, has_target="--by" not in options))
        writer = HistoryWriter(path, {})
        with UdpSource(LOOPBACK) as source:
            session = Session(Recognizer(None), source)
            with Dashboard(session, LOOPBACK, writer, Metrics(None, [], writer)) as page:
                for route in ROUTES:
                    table.append(timed(route, partial(fetch, page.server.address, route)))
        writer.close(10)
        print_table(
            [f"{args.events:,} events, {path.stat().st_size / 1e6:.0f} MB", "ms", "CPU ms", ""],
            table,
        )

        (single := work / "single.db").unlink(missing_ok=True)
        before = written_bytes()
        fill(single, rows(1000, args.cycle), at_once=1)
        print(f"stored one by one, an event writes {(written_bytes() - before) / 1e6:.1f} kB")
    return int(any(row[-1] for row in table))


if __name__ == "__main__":
    sys.exit(main())
