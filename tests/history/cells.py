"""Messages of a made-up cell, and ways to store and read them."""

import csv
import io
import json
import sqlite3
import time
from contextlib import closing, contextmanager

from csi_edge.history.writer import HistoryWriter
from csi_edge.live import Event
from csi_edge.live.cell import CellMonitor
from csi_edge.live.outputs.history import HistoryOutput

MIDNIGHT = 1_772_409_600.0  # 2 March 2026, UTC


def cycles(count, first=MIDNIGHT, period=10.0, labels="AB", duration=6.0):
    starts = (first + number * period for number in range(count))
    return [
        Event(start + duration + 0.5, labels[number % len(labels)], start, start + duration, 0.9)
        for number, start in enumerate(starts)
    ]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Keeper(HistoryOutput):
    """Takes a recogniser's messages, as a session does."""

    def __init__(self, path, is_live=False, model=None, calendar=None, **budgets):
        super().__init__(HistoryWriter(path, budgets, calendar), is_live)
        self.cell = CellMonitor(model, is_live)

    def send(self, messages):
        super().send(self.cell.follow(messages))


@contextmanager
def keeping(path, **options):
    with Keeper(path, **options) as history:
        yield history
        wait_until(lambda: not history.backlog)
        history.writer.close(30)


def store(path, messages, **options):
    with keeping(path, **options) as history:
        for first in range(0, len(messages), 5000):
            wait_until(lambda: history.backlog < 0.1)
            history.send(messages[first : first + 5000])
    return path


def query(path, text):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(text).fetchall()


def stored_events(path):
    return query(path, "SELECT count(*) FROM events")[0][0]


def size_on_disk(path):
    """With SQLite's log and its index."""
    return sum(each.stat().st_size for each in path.parent.glob(f"{path.name}*") if each.is_file())


def summary(cli, *arguments):
    outcome = cli("info", *arguments, "--json")
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)["items"][0]


def table(cli, *arguments):
    return list(csv.DictReader(io.StringIO(cli("info", *arguments, "--csv").out)))
