"""A simulated month through csi-live, as fast as it reads, with every output in use (Linux).

    python -m benchmarks.live.month [--days 30] [--hours 4] [--work DIR]

A model is taught from 20 simulated minutes. It follows a night shift each day, with faulty cycles,
passers-by, a jam, a break, a wait for material and an outage; see workday.py. The first half of
the month is one process, for its memory. After that, csi-live is killed in each shift, once it has
caught up as it has in real time, and each day's overtime ends with kill -9 or SIGTERM in turn, at
full speed. Mosquitto is killed or started every day, and the page and /metrics are fetched between
the pieces. The budgets are small, so that both are reached. It exits with 1 if a promise is broken.
"""

import argparse
import contextlib
import fcntl
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import termios
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from http.client import HTTPConnection
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from benchmarks.live.models import add_work_option, work_folder
from benchmarks.live.workday import TEACHING, WORK, ZONE, Piece, Workdays, calendar
from csi_edge.cli.commands import COMMANDS
from csi_edge.cli.output import print_table
from csi_edge.datasets.simulator import write_shift
from csi_edge.firmware_tools.address import Address
from csi_edge.history.clips import list_clips
from csi_edge.history.reading import reading
from csi_edge.history.schema import clip_folder
from csi_edge.history.states import NOT_WATCHED, STATE_KEYS
from csi_edge.history.summary import Selection, summarise_history

HISTORY_MB, CLIPS_MB, MOST_MEMORY_MB = 4, 10, 80
MOST_ERROR_PERCENT = 1

Check = tuple[str, float, float]  # what, its measure and its limit
EventKey = tuple[float, float, str]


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
    def __init__(self, model: Path, history: Path, broker: str, shifts: str) -> None:
        options = f"--stdin --events-only --predictions 1 --timeout 30 --alarm 60 --mqtt {broker}"
        options += f" --home-assistant --web 0 --history-size {HISTORY_MB} --clips-size {CLIPS_MB}"
        command = [sys.executable, "-m", "csi_edge", "live", str(model), "--history", str(history)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [*command, *options.split(), "--shifts", shifts],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            pipesize=1 << 16,
            env=os.environ | {"TZ": ZONE.key},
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

    def catch_up(self) -> None:
        """Until it has read all that it was fed, and has then had the second that a kill costs."""
        assert self.process.stdin
        while any(fcntl.ioctl(self.process.stdin, termios.FIONREAD, bytes(4))):
            time.sleep(0.05)
        time.sleep(1)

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


def prepare(work: Path) -> tuple[Path, Path]:
    model, shift = work / "month.csi", work / "month-shift"
    if not model.exists():
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
            if COMMANDS["teach"]([str(write_shift(folder, TEACHING)), "-o", str(model)]):
                raise SystemExit("teaching failed")
    return model, next(shift.glob("*.pcap"), None) or write_shift(shift, WORK)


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


class Month:
    def __init__(self, start: Callable[[], CellProcess], history: Path) -> None:
        self.kinds, self.ends = Counter[str](), Counter[str]()
        self.lost_s: list[float] = []  # the ages of the events that kills have cost
        self.lost_at_stops = self.untold = self.twice = 0
        self.peak_mb, self.most_mb = 0.0, np.zeros(2)
        self.live: CellProcess | None = None
        self._start, self._history = start, history

    def play(self, pieces: Iterable[Piece]) -> None:
        for state, records in pieces:
            live = self.live = self.live or self._start()
            if state == NOT_WATCHED:
                live.catch_up()
                self.end(kill=True)
                continue
            live.browse()
            live.feed(records)
            self.most_mb = np.maximum(self.most_mb, sizes_mb(self._history))
            self.peak_mb = max(self.peak_mb, live.megabytes("VmHWM"))

    def end(self, kill: bool) -> None:
        assert self.live
        ended_at = self.live.end(kill)
        missing, untold, twice = audit(self._history, self.live)
        self.lost_s += [ended_at - at for at in missing if kill]
        self.lost_at_stops += 0 if kill else len(missing)
        self.untold, self.twice = self.untold + untold, max(self.twice, twice)
        self.ends["kill" if kill else "stop"] += 1
        self.kinds, self.live = self.kinds + self.live.kinds, None

    def checks(self, summed_events: int) -> list[Check]:
        lost = len(self.lost_s) + self.lost_at_stops
        unaccounted = self.kinds["event"] + self.untold - lost - summed_events
        killed = f"{len(self.lost_s)} events lost to {self.ends['kill']} kills"
        return [
            ("events stored twice", self.twice, 0),
            (f"events lost to {self.ends['stop']} stops", self.lost_at_stops, 0),
            (f"age in s of the oldest of {killed}", max(self.lost_s, default=0), 1),
            ("events by which the hourly sums are off", abs(unaccounted), 0),
            ("peak memory, MB", self.peak_mb, MOST_MEMORY_MB),
            ("largest history, MB", self.most_mb[0], HISTORY_MB),
            ("most clips, MB", self.most_mb[1], CLIPS_MB),
        ]


def state_checks(summary: dict[str, Any], truth: dict[str, float]) -> list[Check]:
    """Within the shifts, since the days between them would hide any error."""
    shifts = [each for each in summary["periods"] if each["shift"]]
    checks = []
    for name, key in (STATE_KEYS | {"downtime": "downtime_s", "parts": "parts"}).items():
        found, true = sum(each[key] for each in shifts), truth[name]
        error = 100 * abs(found / true - 1)
        checks.append(
            (f"{name}: {found:,.0f} for {true:,.0f}; error in %", error, MOST_ERROR_PERCENT)
        )
    wall_s = sum(truth[state] for state in STATE_KEYS)
    off_s = abs(sum(each[key] for each in shifts for key in STATE_KEYS.values()) - wall_s)
    # Each of a shift's figures is rounded to a tenth of a second.
    return [*checks, (f"s by which the states miss {wall_s:,.0f}", off_s, 0.2 * len(shifts))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--hours", type=int, default=4, choices=range(4, 21), help="of a shift")
    add_work_option(parser)
    args = parser.parse_args()
    memory, started = [], time.monotonic()
    with (
        work_folder(args) as work,
        tempfile.TemporaryDirectory() as scratch,
        contextlib.ExitStack() as stack,
    ):
        model, capture = prepare(work)
        history, days = Path(scratch, "history", "cell.db"), Workdays(capture, args.hours)
        broker = stack.enter_context(contextlib.closing(FlakyBroker(Path(scratch))))

        def start() -> CellProcess:
            live = CellProcess(model, history, broker.url, calendar(args.hours))
            stack.callback(live.process.kill)
            live.feed(days.header)
            return live

        month = Month(start, history)
        for day in tqdm(range(args.days), "days", leave=False):
            broker.toggle()
            month.play(days.day(day, with_kill=day >= args.days // 2))
            if day >= args.days // 2:
                month.end(kill=day % 2 == 1)
            elif month.live:
                memory.append(f"{month.live.megabytes('VmRSS'):.1f}")
        summary = summarise_history(history, Selection("shift"))

    took_s = time.monotonic() - started
    print(f"{args.days} shifts of {args.hours} h in {took_s:.0f} s: {dict(month.kinds)}")
    print(f"resident MB after each day of the first process: {' '.join(memory)}")
    checks = state_checks(summary, days.truth) + month.checks(summary["events"])
    rows = [(name, f"{value:.3g}", f"{limit:g}") for name, value, limit in checks]
    print_table(["", "measured", "limit"], rows)
    return int(any(value > limit for _, value, limit in checks))


if __name__ == "__main__":
    sys.exit(main())
