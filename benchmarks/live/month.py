"""A simulated month through csi-live, as fast as it reads, with every output in use (Linux).

    python -m benchmarks.live.month [--days 30] [--hours 8] [--work DIR]

A model is taught from 20 simulated minutes. Another hour, with faulty cycles and passers-by, is
played over and over with the times running on, and once a day its signal is lost. The first half
of the month is one process, for its memory. After that each day ends with kill -9 or SIGTERM in
turn. Mosquitto is killed or started every day, and the page and /metrics are fetched every hour.
The budgets are small, so that both are reached. It exits with 1 if a promise is broken.
"""

import argparse
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from http.client import HTTPConnection
from itertools import pairwise
from pathlib import Path

import numpy as np
from tqdm import tqdm

from benchmarks.live.models import add_work_option, work_folder
from csi_edge.cli.commands import COMMANDS
from csi_edge.cli.output import print_table
from csi_edge.datasets.simulator import Setup, Shift, write_shift
from csi_edge.firmware_tools.address import Address
from csi_edge.history.clips import list_clips
from csi_edge.history.schema import HOUR, clip_folder, reading
from csi_edge.history.summary import summarise_history

SETUP = Setup(
    "motions", receivers=1, rate_hz=10, bandwidth_mhz=20, classes=("Arc", "Rectangle", "SLFW")
)
LESSON = Shift(SETUP, 1200, seed=1)
WORK = Shift(SETUP, HOUR, seed=2, faults=0.02, walkers_per_hour=2)
HISTORY_MB, CLIPS_MB, MOST_MEMORY_MB = 4, 10, 80
OUTAGE_S = 90
PCAP_HEADER_BYTES = 24

EventKey = tuple[float, float, str]


class LoopedHour:
    """A pcap whose records all have one length."""

    def __init__(self, path: Path) -> None:
        content = path.read_bytes()
        self.header = content[:PCAP_HEADER_BYTES]
        words = np.frombuffer(content, np.uint8, offset=PCAP_HEADER_BYTES)
        self._records = words.reshape(WORK.frames * SETUP.receivers, -1).copy()
        self._seconds = self._records[:, :4].view("<u4")
        self._original = self._seconds.copy()

    def at(self, hour: int, with_outage: bool) -> bytes:
        self._seconds[:] = self._original + hour * HOUR
        return self._records[with_outage * len(self._records) * OUTAGE_S // HOUR :].tobytes()


class FlakyBroker:
    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url, self._configuration = f"mqtt://127.0.0.1:{port}", folder / "mosquitto.conf"
        self._configuration.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
        self._process: subprocess.Popen[bytes] | None = None
        if not (program := shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")):
            raise SystemExit("mosquitto is not installed")
        self._command = [program, "-c", str(self._configuration)]

    def toggle(self) -> None:
        if self._process:
            self.close()
        else:
            self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = None


class CellProcess:
    def __init__(self, model: Path, history: Path, broker: str) -> None:
        options = f"--stdin --events-only --predictions 0.1 --timeout 30 --alarm 60 --mqtt {broker}"
        options += f" --home-assistant --web 0 --history-size {HISTORY_MB} --clips-size {CLIPS_MB}"
        command = [sys.executable, "-m", "csi_edge", "live", str(model), "--history", str(history)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [*command, *options.split()], stdin=pipe, stdout=pipe, stderr=pipe, pipesize=1 << 20
        )
        assert self.process.stderr
        while not (line := self.process.stderr.readline().decode()).startswith("serving "):
            if not line:
                raise RuntimeError("csi-live did not start")
        self._web = Address.parse(line.split("/")[2])
        self.told: dict[EventKey, float] = {}  # when each event was printed
        self.kinds: Counter[str] = Counter()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self) -> None:
        for line in self.process.stdout or ():
            message = json.loads(line)
            self.kinds[message["type"]] += 1
            if message["type"] == "event":
                self.told[message["start"], message["end"], message["label"]] = time.monotonic()

    def feed(self, content: bytes) -> None:
        assert self.process.stdin
        self.process.stdin.write(content)
        self.process.stdin.flush()

    def browse(self) -> None:
        for path in ("/state", "/history", "/metrics"):
            with contextlib.closing(HTTPConnection(*self._web)) as connection:
                connection.request("GET", path)
                connection.getresponse().read()

    def megabytes(self, kind: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{kind}:")[1].split()[0]) * 1024 / 1e6

    def end(self, kill: bool) -> float:
        """In the middle of its work. Returns when."""
        ended_at = time.monotonic()
        (self.process.kill if kill else self.process.terminate)()
        status = self.process.wait()
        self._reader.join()
        if status and not kill:
            raise RuntimeError(f"csi-live ended with status {status}")
        return ended_at


def prepare(work: Path) -> tuple[Path, LoopedHour]:
    model, shift = work / "month.csi", work / "month-shift"
    if not model.exists():
        with tempfile.TemporaryDirectory() as lesson, contextlib.redirect_stdout(sys.stderr):
            if COMMANDS["teach"]([str(write_shift(lesson, LESSON)), "-o", str(model)]):
                raise SystemExit("teaching failed")
    return model, LoopedHour(next(shift.glob("*.pcap"), None) or write_shift(shift, WORK))


def sizes_mb(history: Path) -> tuple[float, float]:
    files = sum(each.stat().st_size for each in history.parent.glob("*") if each.is_file())
    return files / 1e6, sum(list_clips(clip_folder(history)).values()) / 1e6


def audit(history: Path, live: CellProcess) -> tuple[list[float], int, int]:
    """When the events that are missing were told; the rows that were not; those that overlap."""
    with reading(history) as database:
        rows = database.execute("SELECT start, end, label FROM events ORDER BY start").fetchall()
    stored, first = set(rows), min(live.told)
    missing = [at for key, at in live.told.items() if key >= rows[0] and key not in stored]
    untold = sum(key >= first and key not in live.told for key in rows)
    twice = sum(b[0] < (a[0] + a[1]) / 2 for a, b in pairwise(rows))
    return missing, untold, twice


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--hours", type=int, default=8, help="of work in a day")
    add_work_option(parser)
    args = parser.parse_args()
    kinds, ends, memory = Counter[str](), Counter[str](), []
    lost_s, lost_at_stops, untold, twice = list[float](), 0, 0, 0
    peak_mb, most_mb, started = 0.0, np.zeros(2), time.monotonic()
    with (
        work_folder(args) as work,
        tempfile.TemporaryDirectory() as scratch,
        contextlib.ExitStack() as stack,
    ):
        model, hour = prepare(work)
        history, live = Path(scratch, "history", "cell.db"), None
        broker = stack.enter_context(contextlib.closing(FlakyBroker(Path(scratch))))
        for day in tqdm(range(args.days), "days", leave=False):
            broker.toggle()
            if live is None:
                live = CellProcess(model, history, broker.url)
                stack.callback(live.process.kill)
                live.feed(hour.header)
            for number in range(args.hours):
                live.browse()
                live.feed(hour.at(24 * day + number, with_outage=number == args.hours // 2))
                most_mb = np.maximum(most_mb, sizes_mb(history))
            peak_mb = max(peak_mb, live.megabytes("VmHWM"))
            if day < args.days // 2:
                memory.append(f"{live.megabytes('VmRSS'):.1f}")
                continue
            ended_at = live.end(kill := day % 2 == 1)
            missing, more_untold, more_twice = audit(history, live)
            lost_s += [ended_at - at for at in missing if kill]
            lost_at_stops += 0 if kill else len(missing)
            untold, twice = untold + more_untold, max(twice, more_twice)
            ends["kill" if kill else "stop"] += 1
            kinds, live = kinds + live.kinds, None
        summed = summarise_history(history)["events"]

    unaccounted = kinds["event"] + untold - len(lost_s) - lost_at_stops - summed
    oldest_s = max(lost_s, default=0)
    print(
        f"{args.days} days of {args.hours} h in {time.monotonic() - started:.0f} s: {dict(kinds)}"
    )
    print(f"resident MB after each day of the first process: {' '.join(memory)}")
    checks = [
        ("events stored twice", twice, 0),
        (f"events lost to {ends['stop']} stops", lost_at_stops, 0),
        (
            f"age in s of the oldest of {len(lost_s)} events lost to {ends['kill']} kills",
            oldest_s,
            1,
        ),
        ("events by which the hourly sums are off", abs(unaccounted), 0),
        ("peak memory, MB", peak_mb, MOST_MEMORY_MB),
        ("largest history, MB", most_mb[0], HISTORY_MB),
        ("most clips, MB", most_mb[1], CLIPS_MB),
    ]
    print_table(
        ["", "measured", "limit"], [(n, f"{value:.3g}", limit) for n, value, limit in checks]
    )
    return int(any(value > limit for _, value, limit in checks))


if __name__ == "__main__":
    sys.exit(main())
